"""One problem under many weights and observations: on a circuit, or else by solving each case afresh."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.circuit.plan import CircuitPlan, failing
from pdatalog.infer.gradient import exact_marginals, slopes
from pdatalog.infer.problem import ImpossibleEvidence, Problem, TooHard
from pdatalog.infer.settings import Budget


class Cases:
    """Arrays are as for `CircuitPlan`. Each result comes with the mask of the cases whose evidence is impossible."""

    def __init__(self, problem: Problem, free: Array, watched: Array, seconds: float, planning: float) -> None:
        """Making the circuit may take `planning` seconds, and each case that needs solving `seconds`."""
        self._problem, self._free, self._watched, self._seconds = problem, free, watched, seconds
        self._plan: CircuitPlan | None = None
        with suppress(TooHard):
            self._plan = CircuitPlan(problem, free, watched, planning)

    @property
    def description(self) -> str:
        return f"a circuit of {self._plan.size:,} products" if self._plan else "no circuit fits, so each case is solved"

    def marginals(self, weights: Array, evidence: Array) -> tuple[Array, Array]:
        if self._plan:
            return self._plan.marginals(weights, evidence)
        found, cases = np.zeros((len(self._problem.queries), weights.shape[1])), np.arange(weights.shape[1])
        return found, self._afresh(
            weights, evidence, cases, found, lambda problem, _: exact_marginals(problem, Budget(self._seconds)).true
        )

    def gradient(self, weights: Array, evidence: Array, upstream: Array) -> tuple[Array, Array]:
        if self._plan:
            found, impossible, doubtful = self._plan.gradient(weights, evidence, upstream)
            if not doubtful.any():
                return found, impossible
        else:
            found, doubtful = np.zeros(weights.shape), np.ones(weights.shape[1], bool)
            impossible = ~doubtful
        order = self._free.argsort()

        def solved(problem: Problem, case: int) -> Array:
            total = np.zeros(len(order))
            exact_marginals(problem._replace(queries=problem.queries[:0]), Budget(self._seconds))
            for row in upstream[:, case].nonzero()[0]:
                single = problem._replace(queries=problem.queries[[row]])
                total[order] += upstream[row, case] * slopes(single, self._free[order], self._seconds)
            return total

        return found, impossible | self._afresh(weights, evidence, (doubtful & ~impossible).nonzero()[0], found, solved)

    def _afresh(
        self, weights: Array, evidence: Array, cases: Array, found: Array, solve: Callable[[Problem, int], Array]
    ) -> Array:
        impossible = np.zeros(weights.shape[1], bool)
        for case in cases.tolist():
            try:
                problem = reweighted(self._problem, self._free, weights[:, case])
                seen = ~np.isnan(evidence[:, case])
                found[:, case] = solve(observing(problem, self._watched[seen], evidence[seen, case]), case)
            except ImpossibleEvidence:
                impossible[case] = True
        return impossible


def reweighted(problem: Problem, rules: Array, weights: Array) -> Problem:
    fires, fails = problem.program.fires.copy(), problem.program.fails.copy()
    fires[rules], fails[rules] = weights, failing(weights, fires[rules], fails[rules])
    return problem._replace(program=problem.program.changed(fires=fires, fails=fails))


def observing(problem: Problem, atoms: Array, truths: Array) -> Problem:
    evidence = problem.evidence.copy()
    evidence[atoms] = truths
    if (evidence[atoms] != truths).any() or (problem.evidence[atoms] == 1 - truths).any():
        raise ImpossibleEvidence
    return problem._replace(evidence=evidence)
