"""Magic sets: the rules that pass a caller's bindings down through a recursion."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from pdatalog.language.rulebook import Rulebook
from pdatalog.language.rules import Pattern, Rule, atom_of, bound_by, helper_atom, pattern_of
from pdatalog.language.syntax import Atom, Builtin, Goal, Not, Predicate, Variable, variables


class Guarded(NamedTuple):
    """A rule whose last goal is the demand that it serves."""

    rule: Rule
    # The user's rule, if this one derives its head and not just more demand.
    original: Rule | None
    # Goals of the user's rule that may still rule out a row whose arithmetic fails here.
    guards: tuple[Goal, ...] = ()
    # The call that this rule's head asks for.
    asks: tuple[Predicate, Pattern] | None = None


def demand_predicate(predicate: Predicate, pattern: Pattern) -> Predicate:
    return Predicate(predicate.name, len(pattern), f"{predicate.role}/{predicate.arity} demand {pattern}")


def demand_atom(atom: Atom, pattern: Pattern) -> Atom:
    arguments = tuple([atom.arguments[position] for position in pattern])
    return Atom(demand_predicate(atom.predicate, pattern), arguments, atom.place)


def effective_pattern(predicate: Predicate, pattern: Pattern, book: Rulebook) -> Pattern:
    """The bindings worth passing on. Those that a recursion keeps fixed are enough, if there are any."""
    pattern = book.modes.usable(predicate, pattern)
    if len(pattern) < 2:
        return pattern
    kept = pattern
    for rule in book.rules[predicate]:
        for _, atom in rule.calls():
            if atom.predicate == predicate:
                kept = tuple(i for i in kept if atom.arguments[i] == rule.head.arguments[i])
    return kept if kept and book.modes.can_call(predicate, kept) else pattern


def guarded_rules(rule: Rule, number: int, pattern: Pattern, book: Rulebook) -> Iterator[Guarded]:
    """The rule for callers that bind `pattern`, and the rules that ask for its recursive goals."""

    def is_recursive(goal: Goal) -> bool:
        atom = atom_of(goal)
        return atom is not None and book.is_recursive(rule, atom.predicate)

    guard = demand_atom(rule.head, pattern)
    bound, waiting = bound_by(rule.head, pattern), list(rule.body)
    before: list[Goal] = []
    shortcuts: list[Goal] = []
    while any(map(is_recursive, waiting)):
        ready = [goal for goal in waiting if book.modes.is_ready(goal, bound)]
        goal = min(ready, key=lambda goal: _urgency(goal, bound, is_recursive(goal)))
        waiting.remove(goal)
        if is_recursive(goal) and (atom := atom_of(goal)):
            callee = atom.predicate
            whole = not pattern and book.modes.can_call(callee, ())
            passed = () if whole else effective_pattern(callee, pattern_of(atom, bound), book)
            wanted, body = demand_atom(atom, passed), (*before, *shortcuts, guard) if passed else (guard,)
            guards = tuple(other for other in waiting if not is_recursive(other))
            if _computes(wanted, body):
                # Arithmetic cannot be run backwards from the callee's answer, so keep who asked for it.
                role = f"asked {pattern} {number} {len(before)}"
                shortcut = helper_atom(rule.head.predicate, role, variables(*body), rule.place)
                yield Guarded(Rule(shortcut, body, rule.place), None, guards)
                shortcuts.append(shortcut)
                body = (shortcut,)
            if wanted != guard:
                yield Guarded(Rule(wanted, body, rule.place), None, guards, (callee, passed))
        bound.update(variables(goal))
        if not (isinstance(goal, Not) and is_recursive(goal)):
            before.append(goal)
    yield Guarded(rule._replace(body=(*rule.body, *shortcuts, guard)), rule)


def _urgency(goal: Goal, bound: Set[Variable], recursive: bool) -> tuple[int, int]:
    """Tests first, and a recursive goal only when all that could narrow it has been read."""
    own = variables(goal)
    free = sum(variable not in bound for variable in own)
    if not free:
        return (1 if recursive else 0), 0
    atom = atom_of(goal)
    connected = atom is None or bool(pattern_of(atom, bound))
    return (2 if connected else 4) + recursive, free


def _computes(wanted: Atom, body: tuple[Goal, ...]) -> bool:
    read = variables(*[goal for goal in body if isinstance(goal, Atom)])
    return any(isinstance(goal, Builtin) for goal in body) and not set(variables(wanted)) <= set(read)
