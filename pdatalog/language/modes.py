"""Which variables a goal needs and which it binds, and so which calls can be answered."""

import threading
from collections.abc import Iterable, Mapping, Sequence, Set

from pdatalog.common.errors import ProgramError
from pdatalog.language.builtins import TESTS
from pdatalog.language.rules import Adornment, Rule, atom_of, bound_by, pattern_of
from pdatalog.language.syntax import Atom, Builtin, Expression, Goal, Not, Predicate, Prob, Variable, variables

# The parts of a query share their program's modes, and must not see each other's assumptions.
_settling = threading.RLock()


def assigned_by(goal: Builtin, bound: Set[Variable]) -> Variable | None:
    """The unbound variable that the built-in leaves one value, or one range, for."""
    for position in TESTS[goal.operator].binds if goal.operator in TESTS else ():
        target = goal.arguments[position]
        others = goal.arguments[:position] + goal.arguments[position + 1 :]
        if isinstance(target, Variable) and target not in bound and bound >= set(variables(*others)):
            return target
    return None


def equated(term: Expression, goals: Sequence[Goal]) -> list[Expression]:
    """The term, and all that the goals' `=` make equal to it."""
    equations = [goal.arguments for goal in goals if isinstance(goal, Builtin) and goal.operator == "="]
    terms = [term]
    for known in terms:
        if isinstance(known, Variable):
            terms += [side for sides in equations if known in sides for side in sides if side not in terms]
    return terms


def builtin_is_ready(goal: Builtin, bound: Set[Variable]) -> bool:
    return bound >= set(variables(goal)) or (not goal.only_compares and assigned_by(goal, bound) is not None)


class Modes:
    """Knows for each predicate which arguments its callers must bind."""

    def __init__(self, rules: Mapping[Predicate, Sequence[Rule]], below: Modes | None = None) -> None:
        """What is learned of the predicates `below`, such as a program's beneath a query, stays with those."""
        self._rules, self._below = rules, below
        self._unconditional: set[Predicate] = set()
        self._refuted: set[tuple[Predicate, Adornment]] = set()
        # Insertion-ordered, so that whatever rested on a refuted assumption can be withdrawn.
        self._assumed: dict[tuple[Predicate, Adornment], None] = {}
        self._useless: dict[Predicate, set[int]] = dict(below._useless) if below else {}

    def admit(self, component: Sequence[Predicate]) -> None:
        """Take in predicates, callees first. This settles the usual case without recursion."""
        for predicate in component:
            self._useless[predicate] = {i for rule in self._rules[predicate] for i in _needs_all_values(rule)}
        self._unconditional.update(component)
        if not all(self._is_safe(rule, ()) for predicate in component for rule in self._rules[predicate]):
            self._unconditional.difference_update(component)
            self._assumed.clear()

    def usable(self, predicate: Predicate, pattern: Adornment) -> Adornment:
        """The part of a pattern that can restrict the predicate's evaluation."""
        useless = self._useless.get(predicate)
        return tuple([position for position in pattern if position not in useless]) if useless else pattern

    def can_call(self, predicate: Predicate, pattern: Adornment) -> bool:
        if predicate in self._unconditional or predicate not in self._rules:
            return True
        if self._below and predicate in self._below._rules:
            return self._below.can_call(predicate, pattern)
        call = predicate, self.usable(predicate, pattern)
        with _settling:
            if call not in self._assumed and call not in self._refuted:
                before = len(self._assumed)
                self._assumed[call] = None
                if not all(self._is_safe(rule, call[1]) for rule in self._rules[predicate]):
                    self._refuted.add(call)
                    while len(self._assumed) > before:
                        self._assumed.popitem()
            return call in self._assumed

    def is_ready(self, goal: Goal, bound: Set[Variable]) -> bool:
        if isinstance(goal, Builtin):
            return builtin_is_ready(goal, bound)
        atom = atom_of(goal)
        assert atom
        pattern = pattern_of(atom, bound)
        if len(pattern) < len(atom.arguments) and (isinstance(goal, Not) or (isinstance(goal, Prob) and goal.total)):
            return False
        return self.can_call(atom.predicate, pattern)

    def explain(self, call: Atom, bound: Iterable[Variable] = ()) -> ProgramError:
        """Why a call cannot be answered: the variable that nothing binds."""
        pending = [(call.predicate, pattern_of(call, set(bound)))]
        for predicate, pattern in pending:
            for rule in self._rules[predicate]:
                known, stuck = self._settle(rule.body, bound_by(rule.head, self.usable(predicate, pattern)))
                calls = [(atom.predicate, pattern_of(atom, known)) for goal in stuck if (atom := atom_of(goal))]
                calls = [each for each in dict.fromkeys(calls) if not self.can_call(*each)]
                pending += [each for each in calls if each not in pending]
                if not calls and (unbound := _blame(rule, stuck, known)):
                    in_head = unbound in rule.head.arguments and not rule.head.predicate.role
                    return _unbound_error(unbound, stuck, f", or give it a value in the call at {call.place}" * in_head)
        hint = "give them values, or add a goal that lists their values"
        return ProgramError(f"nothing binds the arguments of `{call.predicate.name}`", call.place, hint)

    def binds(self, goals: Sequence[Goal], given: Iterable[Variable], wanted: Iterable[Variable]) -> bool:
        """Whether the goals can all run, and leave these variables bound."""
        bound, stuck = self._settle(goals, set(given))
        return not stuck and bound.issuperset(wanted)

    def unbound(self, rule: Rule) -> ProgramError | None:
        """The fault of a rule that no caller binds, if it has one."""
        known, stuck = self._settle(rule.body, set())
        variable = _blame(rule, stuck, known)
        return _unbound_error(variable, stuck) if variable else None

    def _is_safe(self, rule: Rule, pattern: Adornment) -> bool:
        return self.binds(rule.body, bound_by(rule.head, pattern), _needed(rule))

    def _settle(self, goals: Sequence[Goal], bound: set[Variable]) -> tuple[set[Variable], list[Goal]]:
        """What the goals bind, and those that never become ready."""
        waiting = list(goals)
        while waiting:
            stuck = []
            for goal in waiting:
                if self.is_ready(goal, bound):
                    bound.update(variables(goal))
                else:
                    stuck.append(goal)
            if len(stuck) == len(waiting):
                break
            waiting = stuck
        return bound, waiting


def _unbound_error(variable: Variable, stuck: list[Goal], advice: str = "") -> ProgramError:
    hint = f"check its spelling, or add a goal that lists its values{advice}"
    if any(isinstance(goal, Builtin) and goal.only_compares and variable in goal.arguments for goal in stuck):
        hint = f"`==` only compares; to bind it, write `=`{advice}"
    return ProgramError(f"nothing binds the variable `{variable.shown}`", variable.place, hint)


def _needed(rule: Rule) -> tuple[Variable, ...]:
    choice = rule.choice
    return variables(rule.head, rule.weight, *(choice.key + choice.weights if choice else ()))


def _blame(rule: Rule, stuck: list[Goal], bound: set[Variable]) -> Variable | None:
    """The unbound variable that the others wait for."""
    unbound = [v for v in (*variables(*stuck), *_needed(rule)) if v not in bound and v.shown]
    targets = [goal.arguments[0] for goal in stuck if isinstance(goal, Builtin) and goal.operator in ("=", "=:=")]
    return min(unbound, key=targets.__contains__, default=None)


def _needs_all_values(rule: Rule) -> list[int]:
    """Head positions that cannot be asked for one value at a time: a total or a sum of weights needs all."""
    exclusive = rule.choice.key if rule.choice and rule.choice.family == rule.head.predicate else None
    return [
        position
        for position, term in enumerate(rule.head.arguments)
        if term in rule.aggregates or (exclusive is not None and term not in exclusive)
    ]
