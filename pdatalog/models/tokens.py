"""The tokens of a feature, which all its rules share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, repeat
from typing import Any, override

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.matrix_relation import Lazy
from pdatalog.common.values import Value
from pdatalog.language.models import FeatureRule
from pdatalog.language.syntax import Constant, Variable
from pdatalog.models.matrix_compiler import Coded

type Token = tuple[Value, ...]


class Tokens(Lazy[Token]):
    """The rest of a feature's head, for each column of its relation."""

    def __init__(self, rule: FeatureRule, ends: Sequence[Variable], columns: Sequence[Any], tag: Mapping[Any, Value]):
        terms = rule.rule.head.arguments[1:]
        # Each argument's place among the ends, or else its value.
        fixed: dict[Any, Value] = {term: term.value for term in terms if isinstance(term, Constant)} | dict(tag)
        self.shape = [(ends.index(term), None) if term in ends else (None, fixed[term]) for term in terms]
        self.columns, self.is_single = columns, len(ends) == 1

        def token(position: int) -> Token:
            values = (columns[position],) if self.is_single else columns[position]
            return tuple([value if end is None else values[end] for end, value in self.shape])  # type: ignore[misc]

        super().__init__(len(columns), token)

    @override
    def __iter__(self) -> Iterator[Token]:
        return zip(self.columns) if self.is_single and self.shape == [(0, None)] else super().__iter__()


class Vocabulary(list[Token]):
    """The tokens that a model has learned, among which those of new documents are looked up call after call."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        super().__init__(tokens)
        self.numbers = dict(zip(self, count()))


def vocabulary(parts: Sequence[Any], given: Sequence[Token] | None) -> tuple[Sequence[Token], list[Array]]:
    """The tokens of all parts, and each one's place there. Those of one relation are in order, and stay unread."""
    first: Any = parts[0] if given is None and parts else given
    from_a_matrix = isinstance(first, Tokens) and not isinstance(first.columns, Coded) and first.is_single
    if from_a_matrix and all(part.columns is first.columns and part.shape == first.shape for part in parts):
        return first, [np.arange(len(first))] * len(parts)
    listed = list(map(list, parts))
    if given is None:
        given = _in_order(set(chain(*listed)))
    numbers = given.numbers if isinstance(given, Vocabulary) else dict(zip(given, count()))
    return given, [np.fromiter(map(numbers.get, tokens, repeat(-1)), np.int32, len(tokens)) for tokens in listed]


def _in_order(tokens: set[Token]) -> list[Token]:
    try:
        return sorted(tokens)
    except TypeError:  # numbers come before text
        return sorted(tokens, key=lambda token: [(isinstance(value, str), value) for value in token])
