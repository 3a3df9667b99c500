"""The likelihood of examples as a function of some rules' weights."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pdatalog.common.arrays import Array, Numbering, offsets, owners, ranges
from pdatalog.common.graphs import grouped
from pdatalog.infer.circuit.batches import Batches, evidence_plan
from pdatalog.infer.circuit.cases import observing, reweighted
from pdatalog.infer.circuit.plan import CircuitPlan
from pdatalog.infer.gradient import log_evidence_slopes
from pdatalog.infer.problem import ImpossibleEvidence, Problem, TooHard
from pdatalog.infer.reduce.separation import copy_cones, independent_parts
from pdatalog.infer.settings import Budget

# A sparse matrix with a row for each example and a column for each query: 1 for true, -1 for false, nothing if hidden.
type Observations = Any

# If examples read less than this share of the program, each gets a copy of its own part. So many are measured.
_SHARE_WORTH_A_COPY, _EXAMPLES_PROBED = 0.05, 32
# A circuit that takes more of the budget than this to make is too slow to run at every step.
_SHARE_OF_THE_BUDGET = 0.3


class ImpossibleExample(Exception):
    """The argument is the example's index."""


class Likelihood:
    """Each example is conditioned on the program's own evidence."""

    def __init__(
        self, problem: Problem, rules: Array, observations: Observations, seconds: float, counts: Array
    ) -> None:
        """Each example is taken `counts` times, which may be a fraction or negative."""
        self._problem, self._rules, self._seconds = problem, rules, seconds
        cells = (2 * observations.indices + (observations.data > 0)).astype(np.int64).tobytes()
        bounds = (8 * observations.indptr.astype(np.int64)).tolist()
        kinds = Numbering[bytes]()(cells[start:end] for start, end in pairwise(bounds))
        self._examples, self._counts = np.unique(kinds, return_index=True)[1], np.bincount(kinds, counts)
        self._seen = observations[self._examples]
        self._plan: CircuitPlan | Batches | None = None
        probes = self._seen[:: -(-len(self._counts) // _EXAMPLES_PROBED)]
        read = copy_cones(problem.program, problem.queries[probes.indices], probes.indptr).program.rule_count
        with suppress(TooHard):
            if read < _SHARE_WORTH_A_COPY * probes.shape[0] * problem.program.rule_count:
                self._plan_copies()
            else:
                self._plan_cases()

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """The logarithm of the likelihood, and its slope for each weight."""
        if not self._plan:
            return self._afresh(weights)
        logs, slopes = self._plan.log_evidence(weights[self._sources, None], self._evidence, self._times)
        if (impossible := np.isinf(logs)).any():
            first = np.broadcast_to(self._blamed, logs.shape)[impossible].min()
            raise ImpossibleEvidence if first < 0 else ImpossibleExample(int(first))
        return float((logs * self._times).sum()), np.bincount(self._sources, slopes.sum(axis=1), len(weights))

    def _plan_cases(self) -> None:
        """Each example is a case of the whole program. A last one observes nothing, and divides the others."""
        problem, truths = self._problem, np.vstack([self._seen.toarray(), np.zeros(self._seen.shape[1])]).T
        unasked = problem._replace(queries=problem.queries[:0])
        self._plan = evidence_plan(unasked, self._rules, problem.queries, self._seconds)
        self._sources, self._evidence = np.arange(len(self._rules)), np.where(truths, truths > 0, np.nan)
        self._times = np.tile(np.append(self._counts, -self._counts.sum()), (len(self._plan.part_atoms), 1))
        self._blamed = np.append(self._examples, -1)

    def _plan_copies(self) -> None:
        """One case: a copy of what each example reads, with the evidence that bears on it, and one of that evidence."""
        problem, seen, count = self._problem, self._seen, len(self._counts)
        program, atoms, examples = problem.program, problem.queries[seen.indices], owners(seen.indptr)
        parts = independent_parts(program)
        starts, observed = grouped(parts[problem.observed], problem.observed, program.atom_count)
        touches = csr_array((np.ones(len(atoms), bool), (examples, parts[atoms])), (count, program.atom_count))
        sizes, informed = np.diff(starts)[touches.indices], np.diff(starts).nonzero()[0]
        seeds = np.concatenate([atoms, observed[ranges(starts[touches.indices], sizes)], observed])
        divisors = count + np.arange(len(informed)).repeat(np.diff(starts)[informed])
        groups = np.concatenate([examples, owners(touches.indptr).repeat(sizes), divisors])
        order = groups.argsort(kind="stable")
        copies = copy_cones(program, seeds[order], offsets(np.bincount(groups, minlength=count + len(informed))))

        position = np.full(program.rule_count, -1)
        position[self._rules] = np.arange(len(self._rules))
        free, watched = (position[copies.rules] >= 0).nonzero()[0], copies.seeds[order.argsort()[: len(atoms)]]
        copied = Problem(copies.program, watched[:0], problem.evidence[copies.originals])
        self._plan = CircuitPlan(copied, free, watched, self._seconds * _SHARE_OF_THE_BUDGET)
        self._sources, self._evidence = position[copies.rules[free]], (seen.data[:, None] > 0).astype(float)
        group = owners(copies.starts)[self._plan.part_atoms, None]
        self._times = np.append(self._counts, -(self._counts @ touches)[informed])[group]
        self._blamed = np.append(self._examples, np.full(len(informed), -1))[group]

    def _afresh(self, weights: Array) -> tuple[float, Array]:
        problem, seen, order = reweighted(self._problem, self._rules, weights), self._seen, self._rules.argsort()
        prior = log_evidence_slopes(problem, self._rules[order], Budget(self._seconds))
        total = -self._counts.sum() * np.append(*prior)
        for example, count, start, end in zip(self._examples, self._counts, seen.indptr, seen.indptr[1:]):
            try:
                given = observing(problem, problem.queries[seen.indices[start:end]], seen.data[start:end] > 0)
                total += count * np.append(*log_evidence_slopes(given, self._rules[order], Budget(self._seconds)))
            except ImpossibleEvidence:
                raise ImpossibleExample(int(example)) from None
        return float(total[0]), total[1:][order.argsort()]
