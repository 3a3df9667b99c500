"""The ground program: what grounding hands to inference."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdatalog.common.arrays import Array, owners
from pdatalog.common.kernels import Kernel
from pdatalog.common.precision import complement


@dataclass(eq=False, repr=False)
class GroundProgram:
    """Atoms are numbers, and a literal is twice its atom, plus one if it is negated.

    The rules of atom `a` are `rule_starts[a]:rule_starts[a + 1]`, and the body of rule `r` is
    `literals[body_starts[r]:body_starts[r + 1]]`. Each rule has an event of its own, with the
    probabilities `fires` and `fails`; both are kept so that either can be tiny.

    An atom whose `choice` is not -1 is an alternative: it has one rule, without a body, and excludes
    the other atoms of that choice. `kind` numbers the atoms' predicates.
    """

    rule_starts: Array
    body_starts: Array
    literals: Array
    fires: Array
    fails: Array
    choice: Array
    kind: Array

    def __post_init__(self) -> None:
        self.atom_count, self.rule_count = len(self.rule_starts) - 1, len(self.body_starts) - 1
        self._spare: list[tuple[Array, Array]] = []

    @cached_property
    def heads(self) -> Array:
        return owners(self.rule_starts)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.body_starts)

    @cached_property
    def readers(self) -> Array:
        """The rule that each literal stands in."""
        return owners(self.body_starts)

    @cached_property
    def reads(self) -> Array:
        """The atom of each literal."""
        return self.literals >> 1

    @cached_property
    def read_starts(self) -> Array:
        """Where the literals of all rules of each atom start."""
        return self.body_starts.take(self.rule_starts)

    def body(self, rule: int) -> list[int]:
        return self.literals[self.body_starts[rule] : self.body_starts[rule + 1]].tolist()

    @contextmanager
    def scratch(self) -> Iterator[tuple[Array, Array]]:
        """Zeros for each atom and each choice, to be left as found. Reuse keeps small walks cheap."""
        try:
            arrays = self._spare.pop()
        except IndexError:
            arrays = np.zeros(self.atom_count, np.int32), np.zeros(self.choice.max(initial=0) + 1, np.int32)
        yield arrays
        self._spare.append(arrays)

    def keeping(self, rules: Array) -> GroundProgram:
        """The same atoms, with only the rules that the mask selects, and without the literals set to -1."""
        rule_starts, body_starts = np.empty_like(self.rule_starts), np.empty_like(self.body_starts)
        literals, fires, fails = map(np.empty_like, (self.literals, self.fires, self.fails))
        count = _compact(
            rules, self.rule_starts, self.body_starts, self.literals, self.fires, self.fails,
            rule_starts, body_starts, literals, fires, fails,
        )  # fmt: skip
        bodies = body_starts[: count + 1], literals[: body_starts[count]]
        return GroundProgram(rule_starts, *bodies, fires[:count], fails[:count], self.choice, self.kind)

    def extended(self, rule_counts: Array, bodies: Sequence[Array], fires: Array, choice: Array) -> GroundProgram:
        """With more atoms. `bodies` has a column for each literal of their rules."""
        body_ends = len(self.literals) + len(bodies) * np.arange(1, len(fires) + 1)
        return GroundProgram(
            np.append(self.rule_starts, self.rule_count + rule_counts.cumsum()).astype(np.int32),
            np.append(self.body_starts, body_ends).astype(np.int32),
            np.append(self.literals, np.ravel(bodies, order="F")).astype(np.int32),
            np.append(self.fires, fires),
            np.append(self.fails, complement(fires)),
            np.append(self.choice, choice).astype(np.int32),
            np.append(self.kind, np.full(len(choice), -1)).astype(np.int32),
        )

    def changed(self, **columns: Array) -> GroundProgram:
        return replace(self, **columns)


@Kernel
def _compact(
    kept: Array,
    rule_starts: Array,
    body_starts: Array,
    literals: Array,
    fires: Array,
    fails: Array,
    new_rule_starts: Array,
    new_body_starts: Array,
    new_literals: Array,
    new_fires: Array,
    new_fails: Array,
) -> int:
    rules = length = new_rule_starts[0] = new_body_starts[0] = 0
    for atom in range(len(rule_starts) - 1):
        for rule in range(rule_starts[atom], rule_starts[atom + 1]):
            if kept[rule]:
                for at in range(body_starts[rule], body_starts[rule + 1]):
                    if literals[at] >= 0:
                        new_literals[length] = literals[at]
                        length += 1
                new_fires[rules], new_fails[rules] = fires[rule], fails[rule]
                rules += 1
                new_body_starts[rules] = length
        new_rule_starts[atom + 1] = rules
    return rules
