"""Which variables and arguments can hold a value of `prob`, or a number that is computed from one."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from itertools import combinations
from typing import NamedTuple

from pdatalog.language.builtins import NAMED_TESTS
from pdatalog.language.modes import Modes
from pdatalog.language.rules import Rule, atom_of
from pdatalog.language.syntax import (
    Aggregate,
    Atom,
    Builtin,
    Constant,
    Expression,
    Goal,
    Not,
    Predicate,
    Prob,
    Variable,
    variables,
)

CHOOSING = ("argmax", "top")


class Flow(NamedTuple):
    """Goals are given by their positions in the body."""

    # Each estimated variable, and the goal that binds it. For the other goals it is a test.
    binders: dict[Variable, int]
    # The goals that cannot be run without knowing the value of an estimate.
    opaque: set[int]


class Estimated:
    def __init__(self, modes: Modes, stated: Collection[Predicate]) -> None:
        """`stated` are the predicates that have facts."""
        self._modes, self._stated = modes, stated
        self.positions: defaultdict[Predicate, set[int]] = defaultdict(set)
        # Predicates in which two rows may turn out to be one, and in which one may turn out to be many.
        self._merging: set[Predicate] = set()
        self._splitting: set[Predicate] = set()

    def admit(self, rules: Mapping[Predicate, Sequence[Rule]]) -> None:
        """Take in predicates that the earlier ones do not call."""
        size = -1
        while size < (size := sum(map(len, self.positions.values())) + len(self._merging) + len(self._splitting)):
            for predicate, definition in rules.items():
                flows = list(map(self.flow, definition))
                for rule, flow in zip(definition, flows):
                    terms = enumerate(rule.head.arguments)
                    self.positions[predicate].update(i for i, term in terms if _is_estimated(term, flow))
                if not self.positions[predicate]:
                    continue
                if any(map(self.may_split, definition, flows)):
                    self._splitting.add(predicate)
                if not (self._are_apart(predicate, definition) and all(map(self._has_one_value, definition, flows))):
                    self._merging.add(predicate)

    def flow(self, rule: Rule) -> Flow:
        listed = {term for goal in rule.body for term in self._listed_by(goal)}
        flow, size = Flow({}, set()), -1
        while size < (size := len(flow.binders) + len(flow.opaque)):
            for position, goal in enumerate(rule.body):
                if self._is_opaque(goal, flow.binders.keys()):
                    flow.opaque.add(position)
                    bound: Sequence[Expression] = () if isinstance(goal, Not) else variables(goal)
                else:
                    bound = self._bound_by(goal, flow.binders.keys())
                for term in bound:
                    if isinstance(term, Variable) and term not in listed:
                        flow.binders.setdefault(term, position)
        return flow

    def loose(self, atom: Atom, estimated: Set[Variable]) -> set[int]:
        """The arguments that cannot be looked up, as one side or the other may be an estimate."""
        return self.positions[atom.predicate] | {i for i, term in enumerate(atom.arguments) if term in estimated}

    def may_merge(self, rule: Rule) -> bool:
        """Whether two bindings of the body may be one, once the estimates are known."""
        return any(isinstance(goal, Atom) and goal.predicate in self._merging for goal in rule.body)

    def may_split(self, rule: Rule, flow: Flow) -> bool:
        """Whether one binding of the body may stand for many."""
        reads = any(isinstance(goal, Atom) and goal.predicate in self._splitting for goal in rule.body)
        return reads or not flow.opaque.isdisjoint(flow.binders.values())

    def _listed_by(self, goal: Goal) -> list[Expression]:
        atom = atom_of(goal)
        if atom is None or isinstance(goal, Not) or not self._modes.can_call(atom.predicate, ()):
            return []
        if isinstance(goal, Prob) and (goal.total or self.positions[atom.predicate]):
            return []
        return [term for i, term in enumerate(atom.arguments) if i not in self.positions[atom.predicate]]

    def _is_opaque(self, goal: Goal, estimated: Set[Variable]) -> bool:
        if (atom := atom_of(goal)) is None:
            # Only comparisons know intervals.
            is_named = isinstance(goal, Builtin) and (goal.operator, len(goal.arguments)) in NAMED_TESTS
            return is_named and not estimated.isdisjoint(variables(goal))
        loose = self.loose(atom, estimated)
        if isinstance(goal, Prob):
            return bool(loose)
        return not self._modes.can_call(atom.predicate, tuple(i for i in range(len(atom.arguments)) if i not in loose))

    def _bound_by(self, goal: Goal, estimated: Set[Variable]) -> list[Expression]:
        if isinstance(goal, Atom):
            return [goal.arguments[position] for position in self.positions[goal.predicate]]
        if isinstance(goal, Builtin) and goal.operator in ("=", "=:=") and not goal.only_compares:
            return [side for side, other in (goal.arguments, goal.arguments[::-1]) if estimated & set(variables(other))]
        return [goal.result] if isinstance(goal, Prob) else []

    def _key(self, head: Atom) -> list[Expression]:
        return [term for i, term in enumerate(head.arguments) if i not in self.positions[head.predicate]]

    def _are_apart(self, predicate: Predicate, rules: Sequence[Rule]) -> bool:
        """Whether no two clauses derive rows with the same key."""
        return predicate not in self._stated and all(
            any(isinstance(a, Constant) and isinstance(b, Constant) and a != b for a, b in zip(*pair))
            for pair in combinations([self._key(rule.head) for rule in rules], 2)
        )

    def _has_one_value(self, rule: Rule, flow: Flow) -> bool:
        """Whether the rest of the head determines its estimated arguments."""
        if rule.aggregates:
            return all(each.function != "top" for each in rule.aggregates)
        inputs = {*variables(rule.head, *[rule.body[position] for position in flow.binders.values()])}
        return not self.may_merge(rule) and inputs <= {*flow.binders, *self._key(rule.head)}


def _is_estimated(term: Expression, flow: Flow) -> bool:
    """A total is, since it may be in doubt which rows it has."""
    if isinstance(term, Aggregate):
        return term.function not in CHOOSING or not flow.binders.keys().isdisjoint(variables(term.arguments[-1]))
    return term in flow.binders
