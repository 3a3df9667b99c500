"""A query that is grounded and planned once, and then answered under many weights and observations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import BudgetError, DataError, UsageError, optional_module, within_limits
from pdatalog.engine.compiled import grounded
from pdatalog.engine.engine import Engine
from pdatalog.infer.circuit.cases import Cases
from pdatalog.infer.problem import TooHard
from pdatalog.infer.reduce.separation import by_label
from pdatalog.infer.settings import Settings
from pdatalog.language.parser import parse_query
from pdatalog.language.syntax import Query
lazy from pdatalog.api.torch import Layer

# A softmax in single precision sums to 1 only this nearly.
_SINGLE_ROUNDING = 1e-5


class CompiledQuery:
    """Made by `Program.compile`. It keeps nothing of the program, so later changes there do not reach it.

    Arrays have a row for each case, and a column for each of `inputs`, `observed` or `answers`. A single row stands
    for all cases.
    """

    def __init__(
        self, engine: Engine, query: Query, inputs: Sequence[Query], observe: Sequence[Query], settings: Settings
    ) -> None:
        problem, free, watched, self.answers, self.inputs, self.observed = grounded(
            engine, query, inputs, observe, settings
        )
        program = problem.program
        self.weights: Array = program.fires[free]
        self.weights.flags.writeable = False
        self._cases = Cases(problem, free, watched, settings.seconds, settings.seconds)
        # The inputs that are alternatives, choice by choice, and the room that each choice's other alternatives leave.
        choice, fixed = program.choice[program.heads] + 1, program.fires.copy()
        fixed[free], members = 0, choice[free].nonzero()[0]
        order, self._starts = by_label(choice[free[members]])
        self._rivals = members[order]
        self._room = 1 - np.bincount(choice, fixed)[choice[free[self._rivals[self._starts[:-1]]]], None]

    def __call__(self, weights: Any = None, evidence: Any = None) -> Array:
        """The probability of each answer in each case. Evidence is 1, 0, or NaN for hidden."""
        return _results(self._cases.marginals, self._checked(weights, evidence))

    def gradient(self, weights: Any, upstream: Any, evidence: Any = None) -> Array:
        """In each case, the derivative for each input of the answers' sum, weighted by `upstream`."""
        upstream = _columns("upstream", upstream, self.answers, "answers")
        _refuse(~np.isfinite(upstream), "upstream", upstream, self.answers, "give a finite number")
        return _results(self._cases.gradient, self._checked(weights, evidence, upstream))

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that takes the same arguments as tensors, and has a backward pass for the weights."""
        optional_module("torch", "torch", "`to_torch`")
        return Layer(self)

    def __repr__(self) -> str:
        sizes = f"{len(self.inputs):,} inputs, {len(self.observed):,} observed, {len(self.answers):,} answers"
        return f"<CompiledQuery: {sizes}; {self._cases.description}>"

    def _checked(self, weights: Any, evidence: Any, *upstream: Array) -> list[Array]:
        weights = _columns("weights", self.weights if weights is None else weights, self.inputs, "inputs")
        _refuse(~((weights >= 0) & (weights <= 1)), "weight", weights, self.inputs, "a weight is between 0 and 1")
        if evidence is not None:
            evidence = _columns("evidence", evidence, self.observed, "observed")
            unclear = (evidence != 0) & (evidence != 1) & ~np.isnan(evidence)
            _refuse(unclear, "evidence", evidence, self.observed, "write 1 for true, 0 for false and NaN for hidden")
        else:
            evidence = np.full((len(self.observed), weights.shape[1]), np.nan)
        if len(self._rivals):
            excess = np.add.reduceat(weights.T.take(self._rivals, axis=1), self._starts[:-1], axis=1).T - self._room
            if excess.max(initial=0) > _SINGLE_ROUNDING:
                case, choice = np.argwhere(excess.T > _SINGLE_ROUNDING)[0]
                name, total = self.inputs[self._rivals[self._starts[choice]]], 1 + excess[choice, case]
                message = f"in case {case}, the weights of `{name}` and its alternatives sum to {total:.12g}"
                raise DataError(message, hint="alternatives exclude each other, so they sum to at most 1")
        arrays = [weights, evidence, *upstream]
        if len(counts := {array.shape[1] for array in arrays} - {1}) > 1:
            shown = " and ".join(f"{count:,}" for count in sorted(counts))
            raise UsageError(f"the arrays have {shown} rows", hint="give each a row for each case, or one row for all")
        cases = min(counts, default=1)
        return [array if array.shape[1] == cases else np.broadcast_to(array, (len(array), cases)) for array in arrays]


def patterns(given: str | Sequence[str] | None) -> list[Query]:
    texts = [given] if isinstance(given, str) else () if given is None else given
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise UsageError("a pattern is text", hint='write `inputs="digit(_, _)"`, or give a list of them')
    with within_limits():
        return list(map(parse_query, texts))


def _columns(what: str, given: Any, names: list[str], attribute: str) -> Array:
    """With a column for each case."""
    hint = f"give a row for each case, with a number for each of the query's `{attribute}`"
    try:
        array = np.array(given, float, copy=None, ndmin=2)
    except TypeError, ValueError:
        raise UsageError(f"`{what}` is not an array of numbers", hint=hint) from None
    if array.shape[1:] != (len(names),):
        raise UsageError(f"`{what}` has the shape {np.shape(given)}, and needs (cases, {len(names)})", hint=hint)
    return array.T


def _refuse(wrong: Array, what: str, values: Array, names: list[str], hint: str) -> None:
    if wrong.any():
        case, column = np.argwhere(wrong.T)[0]
        raise DataError(f"in case {case}, the {what} for `{names[column]}` is {values[column, case]:.12g}", hint=hint)


def _results(method: Callable[..., tuple[Array, Array]], arrays: list[Array]) -> Array:
    try:
        with within_limits():
            results, impossible = method(*arrays)
    except TooHard as fault:
        hint = "compile it with a larger `budget`, or ask a narrower query"
        raise BudgetError(f"one case would need {fault}", hint=hint) from None
    if impossible.any():
        others = f", and in {impossible.sum() - 1:,} more" * bool(impossible.sum() > 1)
        hint = "it has probability 0 under these weights; look for observations that contradict each other or the rules"
        raise DataError(f"the evidence is impossible in case {impossible.argmax()}{others}", hint=hint)
    return np.ascontiguousarray(results.T)
