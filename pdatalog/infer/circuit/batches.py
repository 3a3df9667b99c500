"""The evidence's probability in many cases by batches of dense elimination, which on wide cycles beats a circuit."""

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.circuit.cases import reweighted
from pdatalog.infer.circuit.plan import CircuitPlan
from pdatalog.infer.elimination.plan import Elimination
from pdatalog.infer.gradient import events_of, per_weight
from pdatalog.infer.method import Batch
from pdatalog.infer.problem import ImpossibleEvidence, Problem, TooHard
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.reduce.separation import relevant
from pdatalog.infer.settings import Accuracy, Budget

# A circuit that takes longer to make, unless the program is just large, runs slower than elimination.
_SECONDS, _SECONDS_PER_ATOM = 0.5, 2e-3
# A search for a maximum needs no more.
_ACCURACY = Accuracy(absolute=1e-7, true=False)
# Each batch is planned anew, so they are as large as is safe.
_BYTES_PER_BATCH = 3e8


def evidence_plan(problem: Problem, free: Array, watched: Array, seconds: float) -> CircuitPlan | Batches:
    """For `log_evidence`, under weights that all cases share. Raises TooHard if neither plan fits."""
    try:
        return CircuitPlan(problem, free, watched, min(seconds, _SECONDS + _SECONDS_PER_ATOM * len(watched)))
    except TooHard:
        return Batches(problem, free, watched, seconds)


class Batches:
    """Each watched atom has two events that allow it to be true and false, so cases differ only in their weights."""

    part_atoms = np.zeros(1, np.intp)

    def __init__(self, problem: Problem, free: Array, watched: Array, seconds: float) -> None:
        self._original, self._free, self._order, self._seconds = problem, free, free.argsort(), seconds
        explicit, count = events_of(problem, free[self._order]).problem, len(watched)
        program = explicit.program
        # Simplifying must not take a weight that will change for a certainty.
        changing = program.rule_starts[explicit.queries]
        program.fires[changing] = program.fails[changing] = 0.5
        allowing = program.atom_count + np.arange(2 * count)
        program = program.extended(np.ones(2 * count, int), [], np.full(2 * count, 0.5), np.full(2 * count, -1))
        bodies = [2 * watched.repeat(2) + np.tile([0, 1], count), 2 * allowing]
        whole = explicit.over(program.extended(np.full(count, 2), bodies, np.ones(2 * count), np.full(count, -1)))
        whole.evidence[program.atom_count :] = 1
        whole = whole._replace(queries=np.append(whole.queries, allowing))
        self._problem = relevant(simplified(relevant(simplified(whole)[0]))[0])
        cost = self._plan(np.full((2, len(explicit.queries)), 0.5), np.full((count, 1), np.nan)).cost
        Budget(seconds).require(*cost)
        self._size = max(1, int(_BYTES_PER_BATCH // cost.bytes))

    def log_evidence(self, weights: Array, evidence: Array, counts: Array) -> tuple[Array, Array]:
        """As `CircuitPlan` has it, with all atoms in one part."""
        events = events_of(reweighted(self._original, self._free, weights[:, 0]), self._free[self._order])
        program, cases = events.problem.program, evidence.shape[1]
        chances = np.array([program.fires, program.fails])[:, program.rule_starts[events.problem.queries]]
        logs, expected = np.full((1, cases), -np.inf), np.zeros(chances.shape)
        pending = np.array_split(np.arange(cases), -(-cases // self._size))
        for batch in pending:
            try:
                found = self._plan(chances, evidence[:, batch]).evaluate()
            except ImpossibleEvidence:
                pending += np.array_split(batch, 2) if len(batch) > 1 else []
            else:
                logs[0, batch] = found.log_evidence[0]
                expected += np.array([found.true, found.false]) @ counts[0, batch]
        return logs, events.slopes(per_weight(expected, chances))[self._order.argsort(), None]

    def _plan(self, chances: Array, evidence: Array) -> Elimination:
        program, queries, cases = self._problem.program, self._problem.queries, evidence.shape[1]
        events, allowing = np.split(program.rule_starts[queries], [chances.shape[1]])
        fires, fails = (np.tile(column[:, None], cases) for column in (program.fires, program.fails))
        fires[events], fails[events] = chances[:, :, None]
        fires[allowing] = np.stack([evidence != 0, evidence != 1], axis=1).reshape(-1, cases)
        fails[allowing] = 1 - fires[allowing]
        batch = Batch(self._problem._replace(queries=queries[: len(events)]), fires, fails)
        return Elimination(batch, Budget(self._seconds), _ACCURACY)
