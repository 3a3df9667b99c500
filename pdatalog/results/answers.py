"""The answers to one query, as columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload
lazy import html

import numpy as np

from pdatalog.common.arrays import Array, Numbering, factorised, row_order, sorted_rows
from pdatalog.common.errors import UsageError, optional_module, printable, suggestion
from pdatalog.common.probabilities import METHOD_NAMES, Probabilities, rounded
from pdatalog.common.values import Value, in_standard_order, plain, spell

# Distinct probabilities: up to here a binary search stays in the cache, and beats a second sort.
_FEW_DISTINCT = 20_000
# Enough to spread numpy's cost for each call, while the text of a block stays small.
_ROWS_PER_BLOCK = 50_000
# What fits a screen.
_ROWS_SHOWN, _ROWS_IN_A_NOTEBOOK = 10, 50


def blocks(size: int, rows: int = _ROWS_PER_BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + rows, size)) for start in range(0, size, rows))


class Answer(NamedTuple):
    """`lower` and `upper` equal `probability` when `method` is "exact"."""

    answer: str
    bindings: dict[str, Value]
    probability: float
    lower: float
    upper: float
    method: str


class Binding(NamedTuple):
    """One variable in every answer: row `r` has `values[codes[r]]`. The values are in the standard order."""

    codes: Array
    values: list[Value]

    def mapped(self, function: Callable[[Value], Any]) -> Array:
        """The function's result for each value, ready to be indexed by `codes`."""
        return np.fromiter(map(function, self.values), object, len(self.values))

    def taken(self, rows: slice) -> Binding:
        """With only the values that these rows have."""
        used, codes = factorised(self.codes[rows])
        return Binding(codes, [self.values[code] for code in used.tolist()])


class Answers(Sequence[Answer]):
    """Ranked by probability, and then by their values. No object is made for an answer until you iterate."""

    def __init__(
        self,
        template: list[str],
        bindings: dict[str, Binding],
        result: Probabilities,
        logs: Sequence[float] = (0.0,) * 3,
    ) -> None:
        """`template` is the goal's text, with a variable's name at each odd position.

        `logs` has the logarithm of the evidence's probability, and the ends of its interval.
        """
        self.template, self.bindings, self.result = template, bindings, result
        self.probabilities, self.lower, self.upper, self._methods = result
        self._logs, self.log_evidence, self.log_evidence_interval = logs, logs[0], (logs[1], logs[2])

    @property
    def query(self) -> str:
        return "".join(self.template)

    @property
    def variables(self) -> list[str]:
        return list(self.bindings)

    @property
    def methods(self) -> Array:
        return np.array(METHOD_NAMES, object).take(self._methods)

    @property
    def is_exact(self) -> bool:
        return not self._methods.any()

    @property
    def estimates(self) -> int:
        """How many answers are not exact."""
        return int(np.count_nonzero(self._methods))

    def column(self, variable: str) -> Array:
        """Integers or floats if the values allow it, and otherwise Python objects."""
        if variable not in self.bindings:
            hint = suggestion(variable, self.bindings) or f"its variables are {self.variables}"
            raise UsageError(f"`{self.query}` has no variable `{variable}`", hint=hint)
        codes, values = self.bindings[variable]
        kinds = set(map(type, values))
        limit = 2**63 if kinds == {int} else 2**53
        fits = str not in kinds and all(isinstance(v, float) or -limit <= v < limit for v in values)  # type: ignore[operator]
        return np.array(values, (np.int64 if kinds == {int} else float) if fits and values else object).take(codes)

    def texts(self) -> Iterator[list[str]]:
        """The goal with its variables filled in, for each answer, in blocks."""
        spelled = {name: binding.mapped(spell) for name, binding in self.bindings.items()}
        pattern = "%s".join(text.replace("%", "%%") for text in self.template[::2])
        for block in blocks(len(self)):
            columns = [spelled[name].take(self.bindings[name].codes[block]).tolist() for name in self.template[1::2]]
            yield list(map(pattern.__mod__, zip(*columns))) if columns else [self.query] * len(self)

    def to_pandas(self) -> Any:
        pandas = optional_module("pandas", "pandas", "`to_pandas`")
        columns = {name: self.column(name) for name in self.bindings}
        chances = {"probability": self.probabilities, "lower": self.lower, "upper": self.upper}
        return pandas.DataFrame({**columns, **chances, "method": self.methods})

    def __len__(self) -> int:
        return len(self.probabilities)

    def __iter__(self) -> Iterator[Answer]:
        names = self.variables
        values = [(binding.mapped(lambda value: value), binding.codes) for binding in self.bindings.values()]
        for block, texts in zip(blocks(len(self)), self.texts()):
            rows = zip(*[items.take(codes[block]).tolist() for items, codes in values]) if names else [()] * len(texts)
            chances = [column[block].tolist() for column in (self.probabilities, self.lower, self.upper)]
            methods = map(METHOD_NAMES.__getitem__, self._methods[block].tolist())
            yield from map(Answer, texts, [dict(zip(names, row)) for row in rows], *chances, methods)

    @overload
    def __getitem__(self, index: int) -> Answer: ...
    @overload
    def __getitem__(self, index: slice) -> Answers: ...
    def __getitem__(self, index: int | slice) -> Answer | Answers:
        if not isinstance(index, slice):
            row = range(len(self))[index]
            return next(iter(self[row : row + 1]))
        bindings = {name: binding.taken(index) for name, binding in self.bindings.items()}
        return Answers(self.template, bindings, self.result.take(index), self._logs)

    def _repr_html_(self) -> str:
        names = [*self.variables, "probability", *([] if self.is_exact else ["lower", "upper", "method"])]
        lines = ["<tr>" + "".join(f"<th>{html.escape(name)}</th>" for name in names) + "</tr>"]
        for each in self[:_ROWS_IN_A_NOTEBOOK]:
            chances = [f"{chance:.6g}" for chance in (each.probability, each.lower, each.upper)]
            cells = [*map(plain, each.bindings.values()), *chances, each.method][: len(names)]
            lines.append("<tr>" + "".join(f"<td>{html.escape(printable(cell))}</td>" for cell in cells) + "</tr>")
        part = f", the first {_ROWS_IN_A_NOTEBOOK} of {len(self):,}" * (len(self) > _ROWS_IN_A_NOTEBOOK)
        caption = f"<caption>{html.escape(printable(self.query))}{part}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{"".join(lines)}</table>'

    def __repr__(self) -> str:
        lines = [f"{len(self):,} answer{'s' * (len(self) != 1)} to {self.query}"]
        for each in self[:_ROWS_SHOWN]:
            interval = "" if each.method == "exact" else f"  [{each.lower:.6g}, {each.upper:.6g}] {each.method}"
            lines.append(f"  {each.probability:<12.6g}{each.answer}{interval}")
        return "\n".join(map(printable, [*lines, *["  ..."] * (len(self) > _ROWS_SHOWN)]))


def merged(parts: list[Answers]) -> Answers:
    """It empties the list, so that each part is freed once it has been copied."""
    if len(parts) == 1:
        return parts.pop()
    template, exact, size = parts[0].template, all(part.is_exact for part in parts), sum(map(len, parts))
    numberings = {name: Numbering[Value]() for name in parts[0].bindings}
    for name, numbering in numberings.items():
        numbering(in_standard_order({value for part in parts for value in part.bindings[name].values}))
    bindings = {name: Binding(np.empty(size, np.int32), numbering.items) for name, numbering in numberings.items()}
    certain = exact and all(part.probabilities.min(initial=1) == 1 for part in parts)
    chances = np.broadcast_to(1.0, size) if certain else np.empty(size)
    lower, upper = (chances, chances) if exact else np.empty((2, size))
    result = Probabilities(chances, lower, upper, np.zeros(size, np.int8))
    while parts:
        part = parts.pop()
        rows, size = slice(size - len(part), size), size - len(part)
        for name, (codes, values) in part.bindings.items():
            bindings[name].codes[rows] = numberings[name](values)[codes]
        for column, piece in zip(result[: 0 if certain else 1 if exact else None], part.result):
            column[rows] = piece
    return Answers(template, bindings, result)


def ranked(parts: Iterable[Answers], top: int | None) -> Answers:
    """It uses up the parts."""
    whole = merged(list(parts))
    template, bindings, result = whole.template, whole.bindings, whole.result
    ranks, descending = _ranks(result.probability)
    columns = [ranks, *(binding.codes for binding in bindings.values())]
    radices = [len(descending), *(len(binding.values) for binding in bindings.values())]
    if not result.method.any():
        ranks, *columns = sorted_rows(columns, radices, top)
        probability = descending.take(ranks) if len(descending) > 1 else np.broadcast_to(descending, len(ranks))
        result = Probabilities(probability, probability, probability, result.method[:top])
    else:
        order = row_order(columns, len(ranks))[:top]
        ranks, *columns = (column.take(order) for column in columns)
        probability, (_, lower, upper, method) = descending.take(ranks), (column.take(order) for column in result)
        lower = np.where(method, np.minimum(lower, probability).clip(0), probability)
        result = Probabilities(probability, lower, np.where(method, upper.clip(probability, 1), probability), method)
    ordered = {name: Binding(codes, old.values) for (name, old), codes in zip(bindings.items(), columns)}
    for column in (*result, *columns):
        column.flags.writeable = False
    return Answers(template, ordered, result, whole._logs)


def _ranks(probabilities: Array) -> tuple[Array, Array]:
    """Each one's index among the distinct rounded probabilities, and those, largest first."""
    if not len(probabilities) or probabilities.min() == probabilities.max():
        return np.zeros(len(probabilities), np.int8), rounded(probabilities[:1])
    distinct = np.unique(probabilities)
    few = len(distinct) <= _FEW_DISTINCT
    positions = distinct.searchsorted(probabilities) if few else np.unique(probabilities, return_inverse=True)[1]
    negated, merged = np.unique(-rounded(distinct), return_inverse=True)
    return merged.astype(np.int32).take(positions), 0.0 - negated
