"""The best classes of some documents, as a table."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from pdatalog.api.options import checked
from pdatalog.classify.experiment import Experiment, ScoreMatrix
from pdatalog.classify.reasons import main_reasons
from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import UsageError
from pdatalog.common.log import report_progress
from pdatalog.common.matrices import with_columns
from pdatalog.common.matrix_relation import in_blocks
from pdatalog.common.probabilities import THRESHOLD_SLACK
from pdatalog.common.values import Value
from pdatalog.language.syntax import Predicate
from pdatalog.results.answers import Binding
from pdatalog.results.reports import Columns


def check_choice(top: int, sure: float | None) -> None:
    checked("top_classes", top, "`top`")
    if sure is not None and checked("sure", sure) and top != 1:
        raise UsageError("`sure` gives one category for each document", hint="leave out `top`")


def predictions(
    experiment: Experiment, rows: Array, top: int = 1, sure: float | None = None, reasons: bool = False
) -> Columns:
    """A document that has no class to offer gets an empty one."""
    scores, bounds = experiment.scores, experiment.bounds()
    if sure is not None and not scores.are_probabilities:
        raise UsageError("`sure` needs probabilities, and this program gives scores")
    blocks, parts = in_blocks(rows, scores.taxonomy.size), []
    for part in scores.in_tasks(_chosen, blocks, (scores, *bounds), top, sure):
        parts.append(part)
        report_progress("classifying", len(parts), len(blocks))
    documents, classes, *values = (concatenate([part[field] for part in parts]) for field in range(3 + len(bounds)))
    columns: Columns = {
        "doc": Binding(documents, scores.documents),
        "class": Binding(classes, [*scores.taxonomy.classes, ""]),
        "probability" if scores.are_probabilities else "score": values[0].astype(float),
    }
    if bounds:
        columns |= {"lower": np.min(values, axis=0), "upper": np.max(values, axis=0)}
    if reasons:
        columns["reasons"] = Binding(np.arange(len(documents)), list(reasons_for(experiment, documents, classes)))
    return columns


def reasons_for(experiment: Experiment, rows: Array, classes: Array) -> list[str]:
    """For these rows and columns of its scores. A column beyond the last stands for no class."""
    scores, model = experiment.scores, experiment.model
    if model is None:
        raise UsageError("this program has no model to give reasons", hint="use `explain` on one of its goals")
    posterior = experiment.models.posterior(model.predicate)
    numbers = dict(zip(posterior.dataset.taxonomy.classes, count()))
    columns = np.array([*(numbers.get(name, -1) for name in scores.taxonomy.classes), -1])[classes]
    terms = experiment.models.data.matrices.get(Predicate("term", 3))
    texts = main_reasons(posterior, terms() if terms else None, rows, columns.clip(0)) if len(rows) else []
    return [text if column >= 0 else "" for text, column in zip(texts, columns.tolist())]


def probability_table(scores: ScoreMatrix, rows: Array, classes: Sequence[Value], with_labels: bool) -> Array:
    """A column for each of these classes. `with_labels`, the rows are all documents, and a known label is certain."""
    if not scores.are_probabilities:
        raise UsageError("this program gives scores, not probabilities", hint="call `classify`")
    numbers = {name: number for number, name in enumerate(classes)}
    places = np.array([numbers.get(name, -1) for name in scores.taxonomy.classes], int)
    table = np.zeros((len(rows), len(classes)))
    for block in in_blocks(np.arange(len(rows)), len(classes)):
        table[block] = with_columns(scores.values(rows[block]), places, len(classes))
    if with_labels and (known := scores.relation.known) is not None:
        labelled = np.flatnonzero(np.diff(known.indptr))
        table[labelled] = known[labelled].toarray()
    return table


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
        offered = np.take_along_axis(tables[0], columns, 1) > versions[0].absent
    else:
        tables = [np.minimum(table @ taxonomy.ancestors, 1) for table in tables]
        is_sure = tables[0] >= sure * THRESHOLD_SLACK
        columns = best_classes(np.where(is_sure, 2 * taxonomy.depths + tables[0], -1), 1)
        offered = np.take_along_axis(is_sure, columns, 1)
    owners, places = (offered | (np.arange(columns.shape[1]) == 0)).nonzero()
    columns, offered = columns[owners, places], offered[owners, places]
    values = [np.where(offered & np.isfinite(table[owners, columns]), table[owners, columns], 0) for table in tables]
    return [rows[owners], np.where(offered, columns, taxonomy.size), *values]
