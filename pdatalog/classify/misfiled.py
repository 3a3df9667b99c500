"""How much each label is doubted by a model that has not seen it."""

from collections import Counter, defaultdict
from itertools import count

import numpy as np

from pdatalog.classify.experiment import Experiment
from pdatalog.classify.predictions import reasons_for
from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError, UsageError
from pdatalog.common.log import notices, report_progress
from pdatalog.common.matrix_relation import in_blocks
from pdatalog.common.values import Value, in_standard_order
from pdatalog.corpus.folder import and_more
from pdatalog.results.answers import Binding
from pdatalog.results.reports import Columns

# Each fold costs a fit. Few labels are soon fitted, and would miss a fifth of their number.
_FOLDS, _FOLDS_OF_FEW, _FEW_LABELS = 5, 10, 1000

# A document, its likeliest label, the likeliest other class and its probability, the doubt, and the reasons.
type _Doubt = tuple[Value, Value, Value, float, float, str]


def doubted(experiment: Experiment, reasons: bool) -> Columns:
    """The labelled documents, the most doubted first. The doubt is the other class's share of the two."""
    labels = defaultdict[Value, list[Value]](list)
    for document, name in experiment.labels:
        labels[document].append(name)
    sizes = Counter(name for names in labels.values() for name in set(names))
    documents = [each for each, names in labels.items() if max(map(sizes.__getitem__, names)) > 1]
    if len(sizes) < 2 or not documents:
        raise DataError("there are too few labels to doubt any", hint="label two classes, with several documents each")
    if lonely := len(labels) - len(documents):
        first = next(names[0] for names in labels.values() if max(map(sizes.__getitem__, names)) == 1)
        notices.warning("`%s` has one document, which is not judged for lack of others%s", first, and_more(lonely))
    # Dealing in the order of the classes leaves every fold some examples of each.
    shuffled = [documents[row] for row in np.random.default_rng(experiment.seed).permutation(len(documents))]
    shuffled.sort(key=lambda document: str(labels[document][0]))
    folds, found = min(len(documents), _FOLDS_OF_FEW if len(documents) < _FEW_LABELS else _FOLDS), list[_Doubt]()
    for fold in range(folds):
        report_progress("doubting", fold + 1, folds, "fold")
        held = {document: labels[document] for document in shuffled[fold::folds]}
        found += _doubts(experiment.hiding(held), held, reasons)
    places = dict(zip(in_standard_order(documents), count()))
    found.sort(key=lambda row: (-row[4], places[row[0]]))
    columns: Columns = {}
    for position, name in enumerate(["doc", "label", "class", "probability", "doubt", "reasons"][: 5 + reasons]):
        cells = [row[position] for row in found]
        columns[name] = np.array(cells, float) if position in (3, 4) else Binding(np.arange(len(cells)), cells)
    return columns


def _doubts(trial: Experiment, held: dict[Value, list[Value]], reasons: bool) -> list[_Doubt]:
    scores = trial.scores
    if not scores.are_probabilities:
        raise UsageError("doubting labels needs probabilities, and this program gives scores")
    classes = scores.taxonomy.classes
    rows = np.flatnonzero([document in held for document in scores.documents])
    numbers, found, others = dict(zip(classes, count())), [], list[int]()
    for block in in_blocks(rows, len(classes)):
        for row, chances in zip(block.tolist(), scores.values(block)):
            names = held[document := scores.documents[row]]
            given: Array = np.array([chances[numbers[name]] if name in numbers else 0 for name in names])
            chances[[numbers[name] for name in names if name in numbers]] = 0
            others.append(other := int(chances.argmax()))
            doubt = chances[other] / (chances[other] + given.max()) if chances[other] else 0
            better = classes[other] if chances[other] else ""
            found.append((document, names[given.argmax()], better, float(chances[other]), float(doubt)))
    texts = reasons_for(trial, rows, np.array(others, int)) if reasons else [""] * len(found)
    return [(*row, text) for row, text in zip(found, texts)]
