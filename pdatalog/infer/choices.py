"""The distributions of a program's choices, in the forms that the routes need."""

import numpy as np

from pdatalog.arrays import Array, owners
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.separation import by_label

# By how much each weight may leave the total short of 1 through rounding alone.
_ROUNDING = 2e-16


class Choices:
    """`fires` has a column for each problem of a batch."""

    def __init__(self, program: GroundProgram, fires: Array) -> None:
        members = (program.choice >= 0).nonzero()[0]
        order, self.starts = by_label(program.choice[members])
        # The alternatives, choice by choice, with their weights; and each choice's chance of none.
        self.atoms = members[order]
        weights = fires[program.rule_starts[self.atoms]]
        totals = np.add.reduceat(weights, self.starts[:-1])
        self.weights = weights / np.maximum(totals, 1)[owners(self.starts)]
        self.none = np.where(1 - totals > _ROUNDING * np.diff(self.starts)[:, None], 1 - totals, 0)
        self._position, self._number = np.zeros((2, program.atom_count), np.intp)
        self._position[self.atoms], self._number[self.atoms] = np.arange(len(members)), owners(self.starts)

    def distribution(self, alternative: int) -> tuple[list[int], Array]:
        """The atoms of this one's choice, and the chance of each and then of none."""
        number = self._number[alternative]
        start, end = self.starts[number : number + 2]
        return self.atoms[start:end].tolist(), np.vstack([self.weights[start:end], self.none[number]])

    def rows(self, alternatives: Array, fires: Array, fails: Array) -> tuple[Array, Array, Array]:
        """For rules that each need one alternative, or -1: their row, their chance, and the row's chance of nothing."""
        rules = (alternatives >= 0).nonzero()[0]
        numbers, weights = (self._number[alternatives[rules]], self.weights[self._position[alternatives[rules]]])
        nothing = self.none.copy()
        np.add.at(nothing, numbers, weights * fails[rules])
        one_rule = np.zeros(len(nothing), np.intp)
        one_rule[numbers] = rules
        rows, fires, fails = np.arange(len(alternatives)), fires.copy(), fails.copy()
        rows[rules], fires[rules], fails[rules] = one_rule[numbers], fires[rules] * weights, nothing[numbers]
        return rows, fires, fails


def as_coins(program: GroundProgram) -> tuple[Array, Array]:
    """Each rule's weights, where an alternative's are given that no earlier one of its choice was taken."""
    fires, fails = program.fires.copy(), program.fails.copy()
    choices = Choices(program, program.fires[:, None])
    weights, rules = choices.weights[:, 0].tolist(), program.rule_starts[choices.atoms].tolist()
    bounds = choices.starts.tolist()
    for start, end, later in zip(bounds, bounds[1:], choices.none[:, 0].tolist()):
        for position in range(end - 1, start - 1, -1):
            total = later + weights[position]
            fires[rules[position]], fails[rules[position]] = weights[position] / total, later / total
            later = total
    return fires, fails
