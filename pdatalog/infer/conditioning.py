"""Conditioning: solves a core once with a much-read atom true and once with it false, and so on within each case.

That pays where a case simplifies to little, or where many cases leave the same core. Otherwise the cases double at
every step, so the search soon gives up.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import UNOBSERVED, ImpossibleEvidence, Marginals, OutOfTime, Problem, TooHard
from pdatalog.infer.reduce.cores import Cores
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.direct import find_direct
from pdatalog.infer.reduce.reduction import Reduction
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.settings import poll
lazy from pdatalog.infer.elimination.network import NetworkBuilder
lazy from pdatalog.infer.elimination.order_search import CELLS_PER_SECOND, rough_cells

# The first atom must have this many readers, or it is no more in the way than any other.
_FEWEST_READERS = 8
# At depth d the search goes on with at most d and this many cores: as many as it takes to count the true atoms.
_SPARE_CORES = 2
# The answers are put together by recursion.
_DEEPEST = 100
# Such a core is eliminated sooner than it is split.
_NARROW_CELLS, _NARROW_RULES = 1e6, 15
# Measuring a core's width costs more than splitting it, so that waits until it has shrunk to this share.
_SHARE_WORTH_MEASURING = 0.8
# For the search, and again for the cores that are still wide at its end.
_SHARE_OF_THE_BUDGET = 0.1
# The search counts its work, so that runs repeat: rough seconds for a split, for each of its rules, and to measure one.
_SPLIT_SECONDS, _RULE_SECONDS, _MEASURING_SECONDS = 3e-3, 1e-6, 3e-5
# The errors of the cases' weights add to those of their answers.
_MARGIN_ON_THE_ERROR = 10


def conditioning(batch: Batch, solver: Solver) -> Plan:
    problem = batch.first()
    if (readers := _most_read(problem)[1]) < _FEWEST_READERS:
        raise TooHard("an atom that many rules read")
    return Attempt(f"conditioning, first on an atom with {readers:,} readers", lambda: _Search(solver).run(problem))


def _most_read(problem: Problem) -> tuple[int, int]:
    """An atom that is not observed, and its readers outside its cycle, which are those that knowing it cuts off."""
    program = problem.program
    readers = np.bincount(program.reads[~structure_of(program).inner(program)], minlength=program.atom_count)
    readers[problem.evidence != UNOBSERVED] = 0
    return int(readers.argmax()), int(readers.max())


def _each(cores: Cores) -> Iterator[tuple[bytes, Batch]]:
    """The distinct cores of one shape, each with a key."""
    for column in range(cores.fires.shape[1]):
        batch = Batch(cores.problem, cores.fires, cores.fails).columns(column, 1)
        yield cores.shape + batch.fires.tobytes() + batch.fails.tobytes(), batch


class _Search:
    def __init__(self, solver: Solver) -> None:
        self._nested, self._seconds = solver.nested(solver.budget), solver.budget.remaining * _SHARE_OF_THE_BUDGET
        self._nested.accuracy = solver.accuracy._replace(absolute=solver.accuracy.absolute / _MARGIN_ON_THE_ERROR)
        # By the key of a core: its possible cases if it has been split, and its answers.
        self._cases: dict[bytes, list[Reduction]] = {}
        self._answers: dict[bytes, Marginals] = {}
        self._cells: dict[bytes, float] = {}
        self._spent = 0.0

    def run(self, problem: Problem) -> Marginals:
        with self._nested.budget.enforced():
            self._split_all(problem)
        return self._answer(b"", Batch.of(problem))

    def _split_all(self, problem: Problem) -> None:
        """Breadth first, and before anything is solved. Each open core has its size when it was last found wide."""
        wide = {b"": (Batch.of(problem), problem.program.rule_count)}
        for depth in range(_DEEPEST):
            if not wide or len(wide) > depth + _SPARE_CORES:
                break
            parents, wide = wide, {}
            for key, (batch, measured) in parents.items():
                self._spend(_SPLIT_SECONDS + _RULE_SECONDS * batch.problem.program.rule_count)
                self._cases[key] = cases = list(_cases_of(batch.first()))
                for cores in (cores for case in cases for cores in case.cores):
                    size = cores.problem.program.rule_count
                    is_due = size <= _SHARE_WORTH_MEASURING * measured
                    if not is_due or not self._is_narrow(cores):
                        wide |= {name: (part, size if is_due else measured) for name, part in _each(cores)}
            wide = {key: core for key, core in wide.items() if key not in self._cases}
        cells = 0.0
        for batch, _ in wide.values():
            if (cells := cells + _cells_of(batch)) > self._seconds * CELLS_PER_SECOND:
                raise TooHard("too many cases")

    def _spend(self, seconds: float) -> None:
        self._spent += seconds
        if self._spent > self._seconds:
            raise OutOfTime("more time for its cases")

    def _is_narrow(self, cores: Cores) -> bool:
        if cores.problem.program.rule_count <= _NARROW_RULES:
            return True
        if cores.shape not in self._cells:
            self._spend(_MEASURING_SECONDS * cores.problem.program.rule_count)
            self._cells[cores.shape] = _cells_of(Batch.of(cores.problem))
        return self._cells[cores.shape] <= _NARROW_CELLS

    def _answer(self, key: bytes, batch: Batch) -> Marginals:
        if key not in self._cases:
            return self._nested.marginals(batch.first()).if_exact()
        found = []
        for case in self._cases[key]:
            with suppress(ImpossibleEvidence):
                found.append(case.marginals(map(self._solve, case.cores)))
        return Marginals.mixed(found)

    def _solve(self, cores: Cores) -> Marginals:
        for key, batch in (parts := dict(_each(cores))).items():
            if key not in self._answers:
                self._answers[key] = self._answer(key, batch)
        return Marginals(*map(np.column_stack, zip(*map(self._answers.__getitem__, parts))))


def _cases_of(problem: Problem) -> Iterator[Reduction]:
    atom, readers = _most_read(problem)
    if not readers:
        raise TooHard("an atom to condition on")
    for truth in (True, False):
        poll()
        with suppress(ImpossibleEvidence):
            yield Reduction(find_direct(*simplified(problem.given(atom, truth))))


def _cells_of(batch: Batch) -> float:
    try:
        network = NetworkBuilder(batch.problem, batch.fires, batch.fails).network
    except ImpossibleEvidence:
        # That is true of this case alone, and solving it will tell.
        return 0
    return rough_cells(network.sizes, [factor.variables for factor in network.factors])
