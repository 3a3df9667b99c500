"""A problem as a function of some rules' weights and of what is observed."""

import math

import numpy as np

from pdatalog.common.arrays import Array, mask_of, owners, run_starts
from pdatalog.common.kernels import Kernel
from pdatalog.common.precision import NEAR_ONE, complement
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.choices import Choices
from pdatalog.infer.circuit.compiler import record
from pdatalog.infer.circuit.tape import ONE, ZERO, Circuit, Recorder
from pdatalog.infer.problem import Problem
from pdatalog.infer.reduce.rewrites import pruned
from pdatalog.infer.reduce.separation import by_label

# A slope is held to one of these errors, each a tenth of what is promised for probabilities.
_ABSOLUTE, _RELATIVE = 1e-11, 1e-7
# The error of a sum of products, relative to their sizes; and a probability whose inverse is too small to matter.
_ROUNDING, _HARMLESS = 1e-15, 1e-4
# What a choice leaves over is rounding up to the first for each alternative, and has seven digits from the second.
_ROUNDING_OF_A_WEIGHT, _PLAIN_REMAINDER = 2e-16, 1e-8


class CircuitPlan:
    """All arrays have a column for each case.

    `weights` has a row for each `free` rule. `evidence` has one for each `watched` atom: 1, 0, or NaN if it is hidden.
    """

    def __init__(self, problem: Problem, free: Array, watched: Array, seconds: float) -> None:
        """Raises TooHard if the circuit would take more than about these seconds to make."""
        program, recorder = problem.program, Recorder(seconds)
        # The weight of an alternative comes from the chance that none is chosen, which stands for its failing.
        choices = Choices(program, program.fires[:, None], program.fails[:, None])
        alternatives, groups = program.rule_starts[choices.atoms], owners(choices.starts)
        weights = np.array([program.fires, program.fails])
        weights[:, alternatives] = choices.weights[:, 0], choices.none[groups, 0]
        is_free = mask_of(free, program.rule_count)
        is_free[alternatives] = np.isin(groups, groups[is_free[alternatives]])
        self._rivals = alternatives[is_free[alternatives]]
        self._changing = np.append(free, self._rivals[~mask_of(free, program.rule_count)[self._rivals]])
        self._program = _alternatives_of(program, self._rivals)
        position = np.zeros(program.rule_count, np.intp)
        position[self._changing] = np.arange(len(self._changing))
        self._rival_rows, self._starts = (
            position[self._rivals],
            run_starts([groups[is_free[alternatives]]], len(self._rivals)),
        )
        self._declared = program.fires[self._changing, None], program.fails[self._changing, None]

        nodes = np.where(weights == 0, ZERO, np.where(weights[::-1] == 0, ONE, -1))
        nodes[:, alternatives] = np.where(weights[:, alternatives] == 0, ZERO, -1)
        constant = (nodes < 0) & ~is_free
        nodes[constant] = constants = recorder.new(int(constant.sum()))
        nodes[:, self._changing] = changing = recorder.new(2, len(self._changing))
        # All alternatives of a choice share the node of its first.
        self._against = len(self._changing) + np.arange(len(self._changing))
        self._against[self._rival_rows] = len(self._changing) + self._rival_rows[self._starts[owners(self._starts)]]
        nodes[1, alternatives] = nodes[1, alternatives[choices.starts[groups]]]

        observations = recorder.new(2, len(watched))
        truths = problem.evidence[problem.observed]
        order, starts = by_label(atoms := np.append(watched, problem.observed))
        given = np.hstack([observations, np.array([truths, 1 - truths], np.int32)]).T[order]
        allowed = np.full((2, program.atom_count), ONE, np.int32)
        allowed[:, atoms[order[starts[:-1]]]] = recorder.running(given, starts[:-1], multiply=True)[1][starts[1:] - 1].T

        symbolic = program.changed(fires=nodes[0].astype(float), fails=nodes[1].astype(float))
        # To these rewrites, any node but ZERO is a chance of failing, and a watched atom is one more query.
        symbolic = pruned(problem._replace(program=symbolic, queries=np.append(problem.queries, watched)))[0].program
        self.part_atoms, totals, parts, joint = record(
            symbolic, mask_of(problem.queries, program.atom_count), allowed, recorder
        )
        self._parts = len(totals)
        outputs = np.append(totals, joint[:, problem.queries])
        divisors = np.append(np.arange(len(totals)), np.tile(parts[problem.queries], 2))
        inputs = np.append(changing, observations)
        self._circuit = Circuit(recorder, (constants, weights[constant]), inputs, outputs, divisors)
        self.size = self._circuit.size

    def marginals(self, weights: Array, evidence: Array) -> tuple[Array, Array]:
        """With the mask of the cases whose evidence is impossible."""
        shares, logs, _ = self._circuit.run(self._inputs(weights, evidence))
        true, false = self._chances(shares)
        return true / (true + false), np.isinf(logs).any(axis=0)

    def gradient(self, weights: Array, evidence: Array, upstream: Array) -> tuple[Array, Array, Array]:
        """Of the marginals times `upstream`; then the masks of impossible cases, and of those spoilt by rounding."""
        inputs = self._inputs(weights, evidence)

        def worth(span: slice, shares: Array) -> Array:
            true, false = self._chances(shares)
            return np.concatenate([0 * shares[: self._parts], upstream[:, span] * false, -upstream[:, span] * true])

        _, logs, by_input = self._circuit.run(inputs, worth)
        slopes = self._slopes(by_input, len(weights))
        # The terms of a slope are at most 1 over the evidence's probability, and large ones may cancel.
        doubtful = (logs < math.log(_HARMLESS)).any(axis=0)
        if (
            doubtful.any()
            and (doubtful := doubtful & (inputs[: 2 * len(self._changing)] < _HARMLESS).any(axis=0)).any()
        ):
            sizes = self._circuit.run(inputs, lambda span, shares: abs(worth(span, shares)))[2]
            noise = _ROUNDING * self._slopes(sizes, len(weights), sign=1)
            doubtful &= (noise > np.maximum(_ABSOLUTE * abs(upstream).sum(axis=0), _RELATIVE * abs(slopes))).any(axis=0)
        return slopes, np.isinf(logs).any(axis=0), doubtful

    def log_evidence(self, weights: Array, evidence: Array, counts: Array) -> tuple[Array, Array]:
        """For each of `part_atoms`, of its independent part; and the slopes of their sum, each taken `counts` times."""
        _, logs, by_input = self._circuit.run(self._inputs(weights, evidence), lambda span, _: counts[:, span])
        return logs, self._slopes(by_input, len(weights))

    def _chances(self, shares: Array) -> Array:
        return shares[self._parts :].reshape(2, (len(shares) - self._parts) // 2, shares.shape[1])

    def _inputs(self, weights: Array, evidence: Array) -> Array:
        """`weights` may have one column for all cases."""
        size, seen = len(self._changing), len(evidence)
        inputs = np.empty((2 * size + 2 * seen, evidence.shape[1]))
        fires, fails = inputs[:size], inputs[size : 2 * size]
        fires[: len(weights)], fires[len(weights) :] = weights, self._declared[0][len(weights) :]
        fails[:] = failing(fires, *self._declared)
        if size and _share_out(fires, fails, self._rival_rows, self._starts, fires.shape[1]):
            rows = self._rival_rows
            fires[: len(weights)], fires[len(weights) :] = weights, self._declared[0][len(weights) :]
            choices = Choices(self._program, fires[rows], failing(fires, *self._declared)[rows])
            fires[rows], fails[rows] = choices.weights, choices.none[owners(choices.starts)]
        if seen:
            inputs[2 * size :] = np.concatenate([evidence != 0, evidence != 1])
        return inputs

    def _slopes(self, by_input: Array, count: int, sign: int = -1) -> Array:
        return by_input[:count] + sign * by_input.take(self._against[:count], axis=0)


@Kernel
def _share_out(fires: Array, fails: Array, rows: Array, starts: Array, cases: int) -> bool:
    """Each choice's chance of none, as `Choices` finds it. Returns whether plain doubles leave one in doubt."""
    is_delicate = False
    for choice in range(len(starts) - 1):
        first, end = starts[choice], starts[choice + 1]
        for case in range(cases):
            total = largest = 0.0
            for at in range(first, end):
                total, largest = total + fires[rows[at], case], max(largest, fires[rows[at], case])
            none = 1 - total if 1 - total > _ROUNDING_OF_A_WEIGHT * (end - first) else 0.0
            is_delicate |= none < _PLAIN_REMAINDER and (none > 0 or largest > NEAR_ONE)
            fails[rows[first], case] = none
            for at in range(first, end if total > 1 else first):
                fires[rows[at], case] /= total
    return is_delicate


def failing(weights: Array, fires: Array, fails: Array) -> Array:
    """One minus each weight; where it is as declared, with the digits that the declaration had."""
    return np.where(weights == fires, fails, complement(weights))


def _alternatives_of(program: GroundProgram, rules: Array) -> GroundProgram:
    """A program of just these alternatives."""
    starts, heads = np.arange(len(rules) + 1, dtype=np.int32), program.heads[rules]
    weights = program.fires[rules], program.fails[rules]
    return GroundProgram(starts, 0 * starts, starts[:0], *weights, program.choice[heads], program.kind[heads])
