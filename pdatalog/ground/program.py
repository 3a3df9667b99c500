"""The ground program: what grounding hands to inference."""

from functools import cached_property

import numpy as np

from pdatalog.arrays import Array, offsets, owners


class GroundProgram:
    """Atoms are numbers, and a literal is twice its atom, plus one if it is negated.

    The rules of atom `a` are `rule_starts[a]:rule_starts[a + 1]`, and the body of rule `r` is
    `literals[body_starts[r]:body_starts[r + 1]]`. Each rule has an event of its own, with the
    probabilities `fires` and `fails`; both are kept so that either can be tiny.

    An atom whose `choice` is not -1 is an alternative: it has one rule, without a body, and excludes
    the other atoms of that choice. `kind` numbers the atoms' predicates.
    """

    def __init__(
        self,
        rule_starts: Array,
        body_starts: Array,
        literals: Array,
        fires: Array,
        fails: Array,
        choice: Array,
        kind: Array,
    ) -> None:
        self.rule_starts = rule_starts
        self.body_starts = body_starts
        self.literals = literals
        self.fires = fires
        self.fails = fails
        self.choice = choice
        self.kind = kind
        self.atom_count = len(rule_starts) - 1
        self.rule_count = len(body_starts) - 1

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

    def keeping(self, rules: Array) -> "GroundProgram":
        """The same atoms, with only the rules that the mask selects."""
        if rules.all():
            return self
        kept = rules.nonzero()[0]
        return GroundProgram(
            offsets(rules).take(self.rule_starts),
            offsets(self.lengths.take(kept)),
            self.literals.compress(rules.take(self.readers)),
            self.fires.take(kept),
            self.fails.take(kept),
            self.choice,
            self.kind,
        )

    def rewritten(self, kept: Array, literals: Array, fires: Array, fails: Array) -> "GroundProgram":
        """The same rules with new literals and weights, and only the literals that the mask selects."""
        body_starts = offsets(kept).take(self.body_starts)
        return GroundProgram(
            self.rule_starts, body_starts, literals.compress(kept), fires, fails, self.choice, self.kind
        )
