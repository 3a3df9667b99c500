"""The best classes of some documents, as a table."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pdatalog.classify.experiment import ScoreMatrix
from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import UsageError
from pdatalog.common.log import progress
from pdatalog.common.matrix_relation import in_blocks
from pdatalog.common.probabilities import THRESHOLD_SLACK
from pdatalog.common.values import Value
from pdatalog.results.answers import Binding
from pdatalog.results.reports import Report


class Predictions(Report):
    """In Python its classes are the labels as they were `written`; a file has their constants."""

    written: Mapping[Value, Any]

    def column(self, name: str) -> Array:
        own = self._columns.get(name)
        if name == "class" and isinstance(own, Binding):
            return own.mapped(lambda value: self.written.get(value, value))[own.codes]
        return super().column(name)


def check_choice(top: int, sure: float | None) -> None:
    if not isinstance(top, Integral) or top < 1:
        raise UsageError(f"`top` must be a whole number from 1, not {top!r}")
    if sure is not None and not (isinstance(sure, Real) and 0 < sure <= 1):
        raise UsageError(f"`sure` must be a probability above 0, not {sure!r}", hint="write 0.8 for 80%")
    if sure is not None and top != 1:
        raise UsageError("`sure` gives one category for each document", hint="leave out `top`")


def predictions(
    verdicts: ScoreMatrix,
    bounds: Sequence[ScoreMatrix],
    rows: Array,
    top: int,
    sure: float | None,
    written: Mapping[Value, Any],
) -> Report:
    """A document that has no class to offer gets an empty one."""
    if sure is not None and not verdicts.are_probabilities:
        raise UsageError("`sure` needs probabilities, and this program gives scores")
    blocks, parts = in_blocks(rows, verdicts.taxonomy.size), []
    for part in verdicts.in_tasks(_chosen, blocks, (verdicts, *bounds), top, sure):
        parts.append(part)
        progress.info("classifying: %d%%", 100 * len(parts) // len(blocks))
    documents, classes, *values = (concatenate([part[field] for part in parts]) for field in range(3 + len(bounds)))
    columns: dict[str, Binding | Array] = {
        "doc": Binding(documents, verdicts.documents),
        "class": Binding(classes, [*verdicts.taxonomy.classes, ""]),
        "probability" if verdicts.are_probabilities else "score": values[0].astype(float),
    }
    if bounds:
        columns |= {"lower": np.min(values, axis=0), "upper": np.max(values, axis=0)}
    report = Predictions(columns)
    report.written = written
    return report


def best_classes(values: Array, count: int) -> Array:
    """For each row, the columns of its largest values, in order. Ties go to the first."""
    if count == 1:
        return values.argmax(axis=1)[:, None]
    if values.shape[1] <= 4 * count:
        return np.argsort(-values, axis=1, kind="stable")[:, :count]
    least = np.partition(values, -count, axis=1)[:, [-count]]
    above, tied = values > least, values == least
    if (tied.sum(axis=1) > 1).any():
        tied &= tied.cumsum(axis=1, dtype=np.int32) <= count - above.sum(axis=1, keepdims=True)
    columns = (above | tied).nonzero()[1].reshape(-1, count)
    return np.take_along_axis(columns, np.argsort(-np.take_along_axis(values, columns, 1), 1, kind="stable"), 1)


def _chosen(versions: Sequence[ScoreMatrix], top: int, sure: float | None, rows: Array) -> list[Array]:
    taxonomy, tables = versions[0].taxonomy, [version.values(rows) for version in versions]
    if not taxonomy.size:
        return [rows, np.zeros(len(rows), int), *[np.zeros(len(rows))] * len(tables)]
    if sure is None:
        columns = best_classes(tables[0], top)
        offered = np.take_along_axis(tables[0], columns, 1) > (0 if versions[0].are_probabilities else -np.inf)
    else:
        tables = [np.minimum(table @ taxonomy.ancestors, 1) for table in tables]
        columns = np.where(tables[0] >= sure * THRESHOLD_SLACK, 2 * taxonomy.depths + tables[0], -1).argmax(axis=1)[
            :, None
        ]
        offered = np.take_along_axis(tables[0], columns, 1) >= sure * THRESHOLD_SLACK
    own, places = (offered | (np.arange(columns.shape[1]) == 0)).nonzero()
    columns, offered = columns[own, places], offered[own, places]
    values = [np.where(offered & np.isfinite(table[own, columns]), table[own, columns], 0) for table in tables]
    return [rows[own], np.where(offered, columns, taxonomy.size), *values]
