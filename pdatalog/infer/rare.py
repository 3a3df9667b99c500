"""Tiny probabilities, to a relative precision: that of a query with the evidence, over that of the evidence."""

from contextlib import suppress
from functools import cache

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import portion
from pdatalog.common.probabilities import ANNEAL, SAMPLE
from pdatalog.infer.annealing import annealed
from pdatalog.infer.bounds import propagated
from pdatalog.infer.method import Batch, Solver
from pdatalog.infer.problem import UNOBSERVED, ImpossibleEvidence, Marginals, Problem, TooHard
from pdatalog.infer.reduce.observations import narrowed
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.reduce.separation import independent_parts, relevant
from pdatalog.infer.sampling import sample
from pdatalog.infer.settings import RELATIVE_ERROR

# Each takes a run of its own, so only the answers of a query with this few are refined.
_FEW_ANSWERS = 10
# An estimate is refined if its interval reaches this many times above it, as it does with under 100 hits.
_VAGUE = 1.35
# The relative half-width wanted, in tolerances: 10% by default.
_RELATIVE_PER_TOLERANCE = 20
# Larger probabilities are served well enough by the tolerance.
_LARGEST_RARE = 0.01


def refined(problem: Problem, found: Marginals, solver: Solver) -> Marginals:
    """An answer that cannot be refined, or whose refinement contradicts a surer interval, stays as it is."""
    settings = solver.settings
    if len(problem.queries) > _FEW_ANSWERS:
        return found
    is_vague = (found.method >= SAMPLE) & (found.upper > _VAGUE * found.true) & (found.true < _LARGEST_RARE)
    rows = (is_vague & (found.upper >= settings.floor) & (problem.evidence[problem.queries] == UNOBSERVED)).nonzero()[0]
    if not len(rows):
        return found
    parts, relative = independent_parts(problem.program), min(_RELATIVE_PER_TOLERANCE * settings.tolerance, 0.5)
    if not len(problem.observed):
        # The best proofs give bounds that always hold.
        least, most, _ = propagated(problem)
        found.lower[rows] = np.maximum(found.lower, least[problem.queries])[rows]
        found.upper[rows] = np.maximum(np.minimum(found.upper, most[problem.queries]), found.lower)[rows]
        found.true[rows] = found.true.clip(found.lower, found.upper)[rows]

    def bearing_on(part: int) -> Problem:
        return Problem(problem.program, problem.queries[:0], np.where(parts == part, problem.evidence, UNOBSERVED))

    @cache
    def evidence_of(part: int) -> tuple[Array, int]:
        return _weighed(bearing_on(part), solver, relative / 2)

    for done, row in enumerate(rows):
        atom = problem.queries[row]
        given = bearing_on(parts[atom])
        with portion(1 / (len(rows) - done)), suppress(TooHard):
            try:
                with portion(0.5 if len(given.observed) else 1):
                    joint, method = _weighed(given.given(atom, True), solver, relative)
            except ImpossibleEvidence:
                found.put(row, Marginals.zeros(1).take(np.array(0)))
                continue
            alone, other_method = evidence_of(parts[atom])
            chance, lower, upper = np.exp(joint - alone[[0, 2, 1]])
            lower, upper = max(lower, found.lower[row]), min(upper, found.upper[row])
            if lower <= upper and np.isfinite(chance):
                found.put(row, Marginals.estimated(chance.clip(lower, upper), lower, upper, max(method, other_method)))
    return found


def _weighed(problem: Problem, solver: Solver, relative: float) -> tuple[Array, int]:
    """The `log_evidence` of a problem without queries, and the method that found it."""
    problem = relevant(simplified(narrowed(relevant(problem)))[0])
    if not len(problem.observed):
        return problem.log_weight + np.array([0, -RELATIVE_ERROR, RELATIVE_ERROR]), SAMPLE
    with suppress(TooHard):
        return problem.log_weight + sample(Batch.of(problem), solver, relative, is_impatient=True).log_evidence, SAMPLE
    return problem.log_weight + annealed(Batch.of(problem), solver, relative).log_evidence, ANNEAL
