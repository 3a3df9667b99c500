"""Which labels are hidden, and which of those documents are scored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.api.options import checked
from pdatalog.classify.experiment import Experiment
from pdatalog.common.errors import DataError
from pdatalog.common.values import Value


class Split(NamedTuple):
    hidden: Sequence[Value]
    scored: Sequence[Value]


def labelled_in(experiment: Experiment) -> list[Value]:
    return list(dict.fromkeys([row[0] for row in experiment.labels]))


def seeded(labelled: Sequence[Value], known: float, seed: int) -> Split:
    """The first share of a seeded permutation keeps its labels."""
    known = checked("known", known, "the known share")
    order = np.random.default_rng(seed).permutation(len(labelled))
    hidden = [labelled[row] for row in np.sort(order[max(1, round(known * len(labelled))) :]).tolist()]
    return Split(hidden, hidden)


def published(experiment: Experiment) -> Split:
    """Only `train` is known, and `test` is scored."""
    split, labelled = experiment.corpus.split, labelled_in(experiment)
    training, testing = (set(split.get(part, ())) for part in ("train", "test"))
    if both := training & testing:
        raise DataError(
            f"`{min(map(str, both))}` is in both `train` and `test`", hint="keep one row in the split table"
        )
    for name, part in (("train", training), ("test", testing)):
        if part.isdisjoint(labelled):
            raise DataError(f"the split has no labelled `{name}` document", hint="use `--known` for seeded splits")
    return Split([each for each in labelled if each not in training], [each for each in labelled if each in testing])
