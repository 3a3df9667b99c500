"""What inference is asked, what it answers, and how it fails."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.graphs import reachable
from pdatalog.ground.program import GroundProgram

# Arrays that a kernel takes as one argument.
type Arrays = tuple[Array, ...]

UNOBSERVED = -1
# Products are kept above this where evidence could later scale them back up.
SMALLEST_PRODUCT = 1e-120
# More than the relative error of a few operations on doubles.
OUTWARDS = 1e-15
# As `Marginals.log_evidence`, where a method cannot tell.
UNKNOWN_EVIDENCE = np.array([np.nan, -np.inf, 0])


def rules_of(program: GroundProgram) -> Arrays:
    return program.rule_starts, program.body_starts, program.literals, program.fires, program.fails


class Problem(NamedTuple):
    """`evidence` holds 0, 1 or `UNOBSERVED` for each atom."""

    program: GroundProgram
    queries: Array
    evidence: Array
    # The logarithm of the probability of the observations that rewrites have taken out of `evidence`.
    log_weight: float = 0

    @property
    def observed(self) -> Array:
        return (self.evidence != UNOBSERVED).nonzero()[0].astype(np.int32)

    @property
    def seeds(self) -> Array:
        return np.concatenate([self.queries, self.observed])

    @property
    def observations(self) -> Array:
        """The literals that the evidence says are true."""
        observed = self.observed
        return 2 * observed + (self.evidence[observed] == 0)

    def over(self, larger: GroundProgram) -> Problem:
        """The same problem in a program with more atoms."""
        unobserved = np.full(larger.atom_count - len(self.evidence), UNOBSERVED, np.int8)
        return self._replace(program=larger, evidence=np.append(self.evidence, unobserved))

    def given(self, atom: int, truth: bool) -> Problem:
        evidence = self.evidence.copy()
        evidence[atom] = truth
        return self._replace(evidence=evidence)

    def informed(self) -> Array:
        """The mask of the atoms whose own events the evidence says something about."""
        program = self.program
        informed = reachable(program.read_starts, program.reads, self.evidence != UNOBSERVED)
        choices = program.choice[informed]
        if choices.max(initial=-1) >= 0:
            informed |= np.isin(program.choice, choices[choices >= 0])
        return informed


class Marginals(NamedTuple):
    """For each query: how likely it is true and false, an interval around `true`, and the method."""

    true: Array
    false: Array
    lower: Array
    upper: Array
    method: Array
    # The natural logarithm of the evidence's probability, and the ends of an interval, which meet if it is exact.
    # A method leaves out the `log_weight` of the problem that it is given.
    log_evidence: Array

    @classmethod
    def exact(cls, true: Array, false: Array, log_evidence: Array | float) -> Marginals:
        return cls(true, false, true, true, np.zeros(true.shape, np.int8), np.array([log_evidence] * 3, float))

    @classmethod
    def estimated(
        cls, true: Array, lower: Array, upper: Array, method: int, log_evidence: Array = UNKNOWN_EVIDENCE
    ) -> Marginals:
        """The ends move outwards by more than their rounding, which a negation would make the whole answer."""
        lower, upper = (lower * (1 - OUTWARDS)).clip(0, 1), (upper * (1 + OUTWARDS)).clip(0, 1)
        return cls(true, 1 - true, lower, upper, np.full(true.shape, method, np.int8), log_evidence)

    @classmethod
    def zeros(cls, size: int) -> Marginals:
        return cls(np.zeros(size), np.ones(size), np.zeros(size), np.zeros(size), np.zeros(size, np.int8), np.zeros(3))

    @classmethod
    def mixed(cls, cases: Sequence[Marginals]) -> Marginals:
        """From exact answers in cases that exclude each other, and together cover the evidence."""
        if not cases:
            raise ImpossibleEvidence
        logs = np.array([case.log_evidence[0] for case in cases])
        shares = np.exp(logs - logs.max())
        true, false = np.tensordot(shares / shares.sum(), [(case.true, case.false) for case in cases], 1)
        return cls.exact(true, false, logs.max() + np.log(shares.sum()))

    @property
    def columns(self) -> Arrays:
        """The fields with a row for each query."""
        return self.true, self.false, self.lower, self.upper, self.method

    def if_exact(self) -> Marginals:
        if self.method.any() or self.log_evidence[1] != self.log_evidence[2]:
            raise TooHard("a narrower program")
        return self

    def take(self, rows: Array) -> Marginals:
        return Marginals._make([*(column[rows] for column in self.columns), self.log_evidence])

    def put(self, rows: Array, values: Marginals) -> None:
        for column, value in zip(self.columns, values.columns):
            column[rows] = value


class ImpossibleEvidence(Exception):
    """No world satisfies the evidence."""


class NegativeCycle(Exception):
    """Each atom reads the next, and the last reads the first; the first does so under negation."""

    def __init__(self, atoms: list[int]) -> None:
        self.atoms = atoms


class TooHard(Exception):
    """A method cannot answer within its allowance. The argument says what it would need, and names the limit."""


class OutOfTime(TooHard):
    """A larger budget would do."""


class Imprecise(TooHard):
    """The digits needed are over the budget; `marginals` has the intervals that the affordable ones give."""

    def __init__(self, reason: TooHard, marginals: Marginals) -> None:
        super().__init__(*reason.args)
        self.reason, self.marginals = reason, marginals
