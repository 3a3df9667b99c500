"""What every writer takes: named columns, which become text in blocks of rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.probabilities import METHOD_NAMES, Probabilities
from pdatalog.common.values import Value
from pdatalog.results.answers import Answers, Binding, blocks

# Constants; numbers, where NaN does not apply; the texts of some answers; or a variable that the query lacks.
type Column = Binding | Array | Answers | None
type Table = Mapping[str, Column]

MEASURES = ("probability", "lower", "upper", "method")


def table_of(answers: Answers, variables: Sequence[str] | None = None) -> Table:
    """With a column for each of the `variables`, which are by default those of its own query."""
    bindings = {name: answers.bindings.get(name) for name in variables or answers.variables}
    probabilities, lower, upper, methods = answers.result
    interval = (probabilities, probabilities) if answers.is_exact else (lower, upper)
    measures: list[Column] = [probabilities, *interval, Binding(methods, list(METHOD_NAMES))]
    return {"answer": answers, **bindings, **dict(zip(MEASURES, measures))}


NO_ANSWERS = table_of(Answers([""], {}, Probabilities(np.empty(0), np.empty(0), np.empty(0), np.empty(0, np.int8))))


def size_of(table: Table) -> int:
    first = next(column for column in table.values() if column is not None)
    return len(first.codes if isinstance(first, Binding) else first)


def rows_as_text(
    table: Table, constant: Callable[[Value], str], number: Callable[[float], str] = repr, missing: str = ""
) -> Iterator[Iterator[tuple[str, ...]]]:
    """In blocks. Each distinct constant is converted once, and so is a column that has several names."""
    size = size_of(table)

    def cells(column: Column) -> Iterator[list[str]]:
        if isinstance(column, Answers):
            return (list(map(constant, texts)) for texts in column.texts())
        if isinstance(column, Binding):
            shown = column.mapped(constant)
            return (shown.take(column.codes[rows]).tolist() for rows in blocks(size))
        if column is None:
            return ([missing] * (rows.stop - rows.start) for rows in blocks(size))
        return (numbers_as_text(column[rows], number, missing) for rows in blocks(size))

    distinct = {id(column): column for column in table.values()}
    sources = [list(distinct).index(id(column)) for column in table.values()]
    for block in zip(*map(cells, distinct.values())):
        yield zip(*[block[source] for source in sources])


def numbers_as_text(column: Array, show: Callable[[float], str], missing: str = "") -> list[str]:
    distinct, positions = np.unique(column, return_inverse=True)
    texts = np.array(list(map(show, distinct.tolist())), object)
    texts[np.isnan(distinct)] = missing
    return texts.take(positions).tolist()
