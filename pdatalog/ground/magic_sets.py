"""Magic sets: the rules that pass a caller's bindings down through a recursion."""

from collections.abc import Collection, Iterator, Set
from typing import NamedTuple

from pdatalog.language.builtins import PARTIAL
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Adornment, Rule, atom_of, auxiliary_atom, bound_by, pattern_of
from pdatalog.language.syntax import Atom, Builtin, Constant, Goal, Not, Operation, Predicate, Variable, variables

# Listing this many numbers is cheaper than tracking the demand for them.
_LONGEST_CHEAP_RANGE = 200_000


class MagicRule(NamedTuple):
    """A rule whose last goal is the demand that it serves, or what was computed from it."""

    rule: Rule
    # The user's rule, if this one derives its head and not just more demand.
    original: Rule | None
    # Goals of the user's rule that may still rule out a row whose arithmetic fails here.
    guards: tuple[Goal, ...] = ()
    # The call that this rule's head asks for.
    asks: tuple[Predicate, Adornment] | None = None
    # The positions of the goals that another goal makes redundant.
    implied: frozenset[int] = frozenset()


def demand_predicate(predicate: Predicate, pattern: Adornment) -> Predicate:
    return predicate.auxiliary(f"demand {pattern}", len(pattern))


def demand_atom(atom: Atom, pattern: Adornment) -> Atom:
    arguments = tuple([atom.arguments[position] for position in pattern])
    return Atom(demand_predicate(atom.predicate, pattern), arguments, atom.place)


def effective_pattern(predicate: Predicate, pattern: Adornment, rule_set: RuleSet) -> Adornment:
    """The bindings worth passing on. Those that a recursion keeps fixed are enough, if there are any."""
    rules, pattern = rule_set.rules[predicate], rule_set.modes.usable(predicate, pattern)
    if pattern and all(_ignores(rule, pattern) for rule in rules) and rule_set.modes.can_call(predicate, ()):
        return ()
    if len(pattern) < 2:
        return pattern
    steps = [(atom, rule.head) for rule in rules for _, atom in rule.calls() if atom.predicate == predicate]
    kept = tuple(i for i in pattern if all(call.arguments[i] == head.arguments[i] for call, head in steps))
    return kept if kept and rule_set.modes.can_call(predicate, kept) else pattern


def is_cheap(predicate: Predicate, rule_set: RuleSet, cheap: Set[Predicate], computed: Collection[Predicate]) -> bool:
    """Whether evaluating all of it cannot fail and is little more work than reading the input."""

    def is_short(source: Goal) -> bool:
        if isinstance(source, Atom):
            read = source.predicate
            is_at_hand = read in cheap or read not in rule_set.rules
            return is_at_hand and read not in computed and not rule_set.risk[predicate]
        match source:
            case Builtin(_, (Constant(int(low)), Constant(int(high)), _)):
                return high - low <= _LONGEST_CHEAP_RANGE
        return False

    for rule in rule_set.rules[predicate]:
        sources = [goal for goal in rule.body if not isinstance(goal, Builtin) or goal.operator == "between"]
        if len(sources) > 1 or rule.aggregates or not all(map(is_short, sources)):
            return False
    return rule_set.risk[predicate] < PARTIAL and rule_set.modes.can_call(predicate, ())


def magic_rules(rule: Rule, number: int, pattern: Adornment, rule_set: RuleSet) -> Iterator[MagicRule]:
    """The rule for callers that bind `pattern`, and the rules that ask for its recursive goals."""

    def is_recursive(goal: Goal) -> bool:
        atom = atom_of(goal)
        return atom is not None and rule_set.is_recursive(rule, atom.predicate)

    guard = demand = demand_atom(rule.head, pattern)
    bound, waiting = bound_by(rule.head, pattern), list(rule.body)
    before: list[Goal] = []
    implied: list[Goal] = []
    while any(map(is_recursive, waiting)):
        ready = [goal for goal in waiting if rule_set.modes.is_ready(goal, bound)]
        goal = min(ready, key=lambda goal: _urgency(goal, bound, is_recursive(goal), waiting))
        waiting.remove(goal)
        if is_recursive(goal) and (atom := atom_of(goal)):
            callee = atom.predicate
            whole = not pattern and rule_set.modes.can_call(callee, ())
            passed = () if whole else effective_pattern(callee, pattern_of(atom, bound), rule_set)
            wanted, body = demand_atom(atom, passed), (*(goal for goal in before if goal not in implied), guard)
            guards = tuple(other for other in waiting if not is_recursive(other))
            if _computes(atom, body):
                # Arithmetic cannot be run backwards from the callee's answer, so keep who asked for it.
                purpose = f"asked {pattern} {number} {len(before)}"
                shortcut = auxiliary_atom(rule.head.predicate, purpose, variables(*body), rule.place)
                yield MagicRule(Rule(shortcut, body, rule.place), None, guards)
                implied += [goal for goal in body if isinstance(goal, Builtin)]
                guard, body = shortcut, (shortcut,)
            if wanted != demand:
                yield MagicRule(Rule(wanted, body if passed else (demand,), rule.place), None, guards, (callee, passed))
        bound.update(variables(goal))
        if not (isinstance(goal, Not) and is_recursive(goal)):
            before.append(goal)
    redundant = frozenset(position for position, goal in enumerate(rule.body) if goal in implied)
    yield MagicRule(rule._replace(body=(*rule.body, guard)), rule, implied=redundant)


def _urgency(goal: Goal, bound: Set[Variable], recursive: bool, waiting: list[Goal]) -> tuple[int, int]:
    """Tests first, and a recursive goal only when all that could narrow it has been read."""
    free = [variable for variable in variables(goal) if variable not in bound]
    if not free:
        return (1 if recursive else 0), 0
    atom = atom_of(goal)
    connected = atom is None or bool(pattern_of(atom, bound))
    if recursive and any(_is_formula_for(other, free) for other in waiting):
        connected = False
    return (2 if connected else 4) + recursive, len(free)


def _is_formula_for(goal: Goal, targets: list[Variable]) -> bool:
    if not isinstance(goal, Builtin) or goal.operator not in ("=", "=:="):
        return False
    return any(side in targets for side in goal.arguments) and Operation in map(type, goal.arguments)


def _computes(call: Atom, body: tuple[Goal, ...]) -> bool:
    """Whether the body binds an argument of the call by arithmetic alone."""
    read = variables(*[goal for goal in body if isinstance(goal, Atom)])
    return any(_is_formula_for(goal, [v for v in variables(call) if v not in read]) for goal in body)


def _ignores(rule: Rule, pattern: Adornment) -> bool:
    """Whether the rule enumerates all its rows whatever these arguments are, and only then computes them."""
    given = bound_by(rule.head, pattern)
    formulas = [goal for goal in rule.body if _is_formula_for(goal, list(given))]
    others = [goal for goal in rule.body if goal not in formulas]
    return bool(formulas) and given.isdisjoint(variables(*others))
