"""The best classes of some documents, as a table."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy import sparse

from pdatalog.api.options import checked
from pdatalog.classify.experiment import Experiment, ScoreMatrix
from pdatalog.classify.reasons import main_reasons
from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import UsageError
from pdatalog.common.log import report_progress
from pdatalog.common.matrices import rows_scaled, with_columns, without_zeros
from pdatalog.common.matrix_relation import Matrix, in_blocks
from pdatalog.common.probabilities import THRESHOLD_SLACK
from pdatalog.common.values import Value
from pdatalog.language.syntax import Predicate
from pdatalog.models.default.tags import sets_of
from pdatalog.results.answers import Binding
from pdatalog.results.reports import Columns


def check_choice(top: int | None, sure: float | None) -> None:
    if top is not None:
        checked("top_classes", top, "`top`")
    if sure is not None and checked("sure", sure) and top not in (None, 1):
        raise UsageError("`sure` gives one category for each document, or its sure tags", hint="leave out `top`")


def predictions(
    experiment: Experiment, rows: Array, top: int | None = None, sure: float | None = None, reasons: bool = False
) -> Columns:
    """By default a document gets its best class, or its set of tags. One that has none to offer gets an empty one."""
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
    columns = np.append(places_among(scores.taxonomy.classes, posterior.dataset.taxonomy.classes), -1)[classes]
    terms = experiment.models.data.matrices.get(Predicate("term", 3))
    texts = main_reasons(posterior, terms() if terms else None, rows, columns.clip(0)) if len(rows) else []
    return [text if column >= 0 else "" for text, column in zip(texts, columns.tolist())]


def places_among(names: Sequence[Value], classes: Sequence[Value]) -> Array:
    """Where each name is, or -1."""
    numbers = dict(zip(classes, count()))
    return np.array([numbers.get(name, -1) for name in names], int)


def probability_table(scores: ScoreMatrix, rows: Array, classes: Sequence[Value], with_labels: bool) -> Array:
    """A column for each of these classes. `with_labels`, the rows are all documents, and a known label is certain."""
    if not scores.are_probabilities:
        raise UsageError("this program gives scores, not probabilities", hint="call `classify`")
    places = places_among(scores.taxonomy.classes, classes)
    table = np.zeros((len(rows), len(classes)))
    for block in in_blocks(np.arange(len(rows)), len(classes)):
        table[block] = with_columns(scores.values(rows[block]), places, len(classes))
    if with_labels and (known := scores.relation.known) is not None:
        labelled = np.flatnonzero(np.diff(known.indptr))
        table[labelled] = with_columns(known[labelled], places, len(classes)).toarray()
    return table


def set_table(scores: ScoreMatrix, rows: Array, with_labels: bool) -> Matrix:
    """A 1 for each tag in a document's set. `with_labels`, the rows are all documents, and known labels stay."""
    assert scores.cuts is not None
    blocks = in_blocks(rows, scores.taxonomy.size) or [rows]
    table = sparse.vstack([sparse.csr_array(sets_of(scores.values(each), scores.cuts)) for each in blocks], "csr", int)
    if with_labels and (known := scores.relation.known) is not None:
        return without_zeros(rows_scaled(table, np.diff(known.indptr) == 0)) + known.astype(int)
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


def _chosen(versions: Sequence[ScoreMatrix], top: int | None, sure: float | None, rows: Array) -> list[Array]:
    taxonomy, tables = versions[0].taxonomy, [version.values(rows) for version in versions]
    if not taxonomy.size:
        return [rows, np.zeros(len(rows), int), *[np.zeros(len(rows))] * len(tables)]
    if (cuts := versions[0].cuts) is not None and (top is None or sure is not None):
        is_put = sets_of(tables[0], cuts) if sure is None else tables[0] >= sure * THRESHOLD_SLACK
        columns = best_classes(np.where(is_put, tables[0], -1), top or max(1, int(is_put.sum(axis=1).max())))
        offered = np.take_along_axis(is_put, columns, 1)
    elif sure is None:
        columns = best_classes(tables[0], top or 1)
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
