"""Maximum-likelihood parameters from examples that may be partly observed."""

from collections.abc import Sequence
from copy import copy
from itertools import compress

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError, UsageError, suggestion
from pdatalog.common.log import notices, progress
from pdatalog.common.tasks import PROCESSORS, in_parallel
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.elimination.plan import Elimination
from pdatalog.infer.gradient import events_of, per_weight
from pdatalog.infer.method import Batch
from pdatalog.infer.problem import ImpossibleEvidence, Problem
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.reduce.separation import relevant
from pdatalog.infer.settings import Accuracy, Budget, Settings
from pdatalog.language.questions import Question
from pdatalog.learn.ascent import Search, Unsettled
from pdatalog.learn.feasible import Feasible
from pdatalog.learn.weights import followed, free_values, rules_of, weights_at


def learn(
    engine: Engine, goals: Sequence[Question], observations: Array, names: Sequence[str] | None, settings: Settings
) -> dict[str, float]:
    """`observations` has a row for each example and a column for each goal, with 0, 1 or -1 for hidden."""
    values = free_values(engine.analysis)
    for name in names or ():
        if name not in values:
            raise UsageError(f"there is no free parameter `{name}`", hint=suggestion(name, values))
    free = list(dict.fromkeys(names or values))
    provenance = Provenance(engine, goals, settings, as_written=False)
    unpruned = copy(provenance)
    families = [family for family in followed(provenance, goals) if family.parameters.intersection(free)]
    if not families:
        raise _nothing_to_learn()
    order = rules_of(families).argsort()
    with provenance.explaining():
        likelihood = Likelihood(provenance.problem, rules_of(families)[order], observations, settings.seconds)

    def objective(point: Array) -> tuple[float, Array]:
        progress.info("learning: %s", ", ".join(f"{name} = {value:.4g}" for name, value in zip(free, point)))
        weights, derivatives = weights_at(families, values | dict(zip(free, point)), free)
        try:
            logarithm, slopes = likelihood(weights[order].clip(0, 1))
        except (ImpossibleExample, ImpossibleEvidence) as fault:
            faults.append(fault)
            return -np.inf, np.zeros(len(free))
        return logarithm, derivatives[:, order] @ slopes

    faults: list[Exception] = []
    declared = np.array([values[name] for name in free])
    search = Search(objective, Feasible(engine, unpruned, values, free).slack, len(observations))
    try:
        with provenance.explaining():
            point, informed = search.maximum(declared)
    except Unsettled as fault:
        if search.highest > -np.inf or not faults:
            raise DataError(f"learning did not converge: {fault}", hint="start from other values") from None
        if isinstance(faults[0], ImpossibleEvidence):
            with provenance.explaining():
                raise faults[0] from None
        hint = "it contradicts the rules, the fixed weights or the program's own evidence; correct it or leave it out"
        raise DataError(f"example {faults[0].args[0] + 1} is impossible whatever is learned", hint=hint) from None
    if not informed.any():
        raise _nothing_to_learn()
    if not informed.all():
        notices.warning("the examples say nothing about %s", ", ".join(compress(free, ~informed)))
    # One that they say nothing about may still have to make room for a rival.
    return dict(compress(zip(free, point.tolist()), informed | (point != declared)))


def _nothing_to_learn() -> UsageError:
    hint = "declare a weight with `@param p = 0.5.`, use it as in `p::rain.`, and observe what follows from it"
    return UsageError("the examples depend on no parameter", hint=hint)


# The optimiser needs no more, and only sums over the examples matter.
_ACCURACY = Accuracy(absolute=1e-7, true=False)
# Bounds the memory of each thread's tables.
_BYTES_PER_BATCH = 8e7
# On smaller tables, threads would mostly wait for the interpreter's lock.
_BYTES_WORTH_A_THREAD = 8e6


class ImpossibleExample(Exception):
    """The argument is the example's index."""


class Likelihood:
    """`observations` has a row for each example and a column for each query, with 0, 1 or -1 for hidden.

    A query is observed through an atom that the evidence says is true. That atom holds if the query is true and
    the example allows that, or likewise for false; so examples differ only in the weights of their permissions.
    """

    def __init__(self, problem: Problem, rules: Array, observations: Array, seconds: float) -> None:
        self._seconds = seconds
        rows, self._examples, counts = np.unique(observations, axis=0, return_index=True, return_counts=True)
        # Each example is conditioned on the program's own evidence, whose probability is that of observing nothing.
        self._counts = np.append(counts, -len(observations))
        rows = np.vstack([rows, np.full(rows.shape[1], -1)])
        self._allowed = np.stack([rows != 0, rows != 1], axis=-1).reshape(len(rows), -1).T.astype(float)

        self._events = events_of(problem, rules)
        program, count = self._events.problem.program, len(problem.queries)
        pinned = program.rule_starts[self._events.problem.queries]
        # Simplifying must not take a weight that will change for a certainty.
        program.fails[pinned], program.fires[pinned] = 0.5, 0.5
        permissions = program.atom_count + np.arange(2 * count)
        program = program.extended(np.ones(2 * count, int), [], np.full(2 * count, 0.5), np.full(2 * count, -1))
        literals = 2 * problem.queries.repeat(2) + np.tile([0, 1], count)
        program = program.extended(
            np.full(count, 2), [literals, 2 * permissions], np.ones(2 * count), np.full(count, -1)
        )
        whole = self._events.problem.over(program)
        whole.evidence[program.atom_count - count :] = 1
        whole = whole._replace(queries=np.append(whole.queries, permissions))
        self._problem = relevant(simplified(relevant(simplified(whole)[0]))[0])
        self._plans: dict[int, Elimination] = {}
        self._batch: int | None = None

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """The logarithm of the likelihood, up to a constant, and its slope for each weight that is not 0 or 1."""
        chances, size = self._events.chances(weights), len(self._counts)
        if self._batch is None:
            memory = self._plan(range(size - 1, size), chances, None).cost.bytes
            shares = PROCESSORS if memory * size > _BYTES_WORTH_A_THREAD else 1
            self._batch = max(1, min(int(_BYTES_PER_BATCH // memory), -(-size // shares)))
        spans = [range(first, min(first + self._batch, size)) for first in range(0, size, self._batch)]
        parts = in_parallel(lambda span: self._solve(span, chances), spans)
        logs, true, false = (np.hstack(columns) @ self._counts for columns in zip(*parts))
        return float(logs), self._events.slopes(per_weight(np.array([true, false]), np.array(chances)))

    def _plan(self, span: range, chances: tuple[Array, Array], earlier: Elimination | None) -> Elimination:
        program, queries = self._problem.program, self._problem.queries
        events, permissions = np.split(program.rule_starts[queries], [len(chances[0])])
        fires, fails = (np.tile(column[:, None], len(span)) for column in (program.fires, program.fails))
        fires[events], fails[events] = chances[0][:, None], chances[1][:, None]
        fires[permissions], fails[permissions] = self._allowed[:, span], 1 - self._allowed[:, span]
        problem = self._problem._replace(queries=queries[: len(events)])
        return Elimination(Batch(problem, fires, fails), Budget(self._seconds), _ACCURACY, earlier)

    def _solve(self, span: range, chances: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        try:
            plan = self._plans[span.start] = self._plan(span, chances, self._plans.get(span.start))
            marginals = plan.evaluate()
        except ImpossibleEvidence:
            if len(span) > 1:
                self._solve(span[: len(span) // 2], chances)
                self._solve(span[len(span) // 2 :], chances)
            elif span.start < len(self._examples):
                # The program's own evidence may be at fault.
                self._solve(range(len(self._examples), len(self._counts)), chances)
                raise ImpossibleExample(int(self._examples[span.start])) from None
            raise
        return plan.log_evidence(), marginals.true, marginals.false
