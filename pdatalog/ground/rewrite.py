"""Rewrites that keep a program's meaning and make it cheaper, in the order that they run."""

from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import count
from typing import NamedTuple

from pdatalog.common.arrays import Numbering
from pdatalog.common.values import Value
from pdatalog.ground.closures import Reversal, rewrite_closure
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule, atom_of, auxiliary_atom
from pdatalog.language.syntax import (
    Atom,
    Constant,
    Expression,
    Facts,
    Goal,
    Not,
    Predicate,
    Prob,
    Variable,
    subject_of,
    substitute,
    variables,
)

# Each rule is planned and run alone; fewer do not repay the extra join.
_RULES_WORTH_A_TABLE = 3


class Rewritten(NamedTuple):
    rules: list[Rule]
    # The tables that stand for clauses.
    facts: list[Facts]
    reversals: dict[Predicate, Reversal]
    # The predicate to which the facts of another now belong.
    homes: dict[Predicate, Predicate]


def rewrite(rules: list[Rule], with_facts: Set[Predicate], rule_set: RuleSet, as_written: bool) -> Rewritten:
    """`rule_set` holds the rules as they were written."""
    if as_written:
        return Rewritten([_settled(rule, rule_set) for rule in rules], [], {}, {})
    by_predicate: defaultdict[Predicate, list[Rule]] = defaultdict(list)
    for rule in rules:
        by_predicate[rule.head.predicate].append(rule)
    result = Rewritten([], [], {}, {})
    for predicate, definition in by_predicate.items():
        numbers = count()
        definition = [part for rule in definition for part in _projected(_settled(rule, rule_set), rule_set, numbers)]
        auxiliaries = [rule for rule in definition if rule.head.predicate != predicate]
        definition = [rule for rule in definition if rule.head.predicate == predicate]
        if len(rule_set.component[predicate]) == 1:
            definition, result.homes[predicate], reversal = rewrite_closure(definition, predicate in with_facts)
            if reversal:
                result.reversals[predicate] = reversal
        _tabulate(definition + auxiliaries, result, numbers)
    return result


def _settled(rule: Rule, rule_set: RuleSet) -> Rule:
    """Where certain rows are needed, read those of recursive negation through inference."""
    if not rule.aggregates and not subject_of(rule.head.predicate):
        return rule

    def settle(goal: Goal) -> Goal:
        atom, negated = atom_of(goal), isinstance(goal, Not)
        if atom is None or isinstance(goal, Prob) or atom.predicate not in rule_set.undecided:
            return goal
        return Prob(Constant(0 if negated else 1), atom, goal.place, total=negated)

    return rule._replace(body=tuple(map(settle, rule.body)))


def _projected(rule: Rule, rule_set: RuleSet, numbers: Iterator[int]) -> list[Rule]:
    """Move goals with variables of their own into auxiliaries, which makes a hierarchical join read-once."""
    if rule.head.predicate not in rule_set.undecided or rule.counts_bindings:
        return [rule]
    auxiliaries = []
    while group := _movable(rule, rule_set):
        inside = [rule.body[position] for position in sorted(group)]
        outside = [goal for position, goal in enumerate(rule.body) if position not in group]
        shared = [variable for variable in variables(*inside) if variable in variables(rule.head, *outside)]
        auxiliary = auxiliary_atom(rule.head.predicate, f"projection {next(numbers)}", shared, rule.place)
        auxiliaries.append(Rule(auxiliary, tuple(inside), rule.place))
        rule = rule._replace(body=(*outside, auxiliary))
    return [rule, *auxiliaries]


def _movable(rule: Rule, rule_set: RuleSet) -> set[int] | None:
    """The fewest goals that hold a variable of their own and straddle no other hidden variable."""
    if sum(isinstance(goal, Atom) for goal in rule.body) < 2:
        return None
    goals_of: defaultdict[Variable, set[int]] = defaultdict(set)
    for position, goal in enumerate(rule.body):
        for variable in variables(goal):
            if variable not in rule.head.arguments:
                goals_of[variable].add(position)
    atoms = {position: goal for position, goal in enumerate(rule.body) if isinstance(goal, Atom)}
    for group in sorted(goals_of.values(), key=len):
        if group < atoms.keys() and all(o <= group or o >= group or not o & group for o in goals_of.values()):
            callees = [atoms[position].predicate for position in group]
            if all(rule_set.modes.can_call(c, ()) and not rule_set.is_recursive(rule, c) for c in callees):
                return group
    return None


def _tabulate(rules: list[Rule], result: Rewritten, numbers: Iterator[int]) -> None:
    """Rules that differ only in their constants become one rule over a table of those constants."""
    shapes: defaultdict[object, list[tuple[Rule, list[Value]]]] = defaultdict(list)
    for rule in rules:
        if (taken_apart := _take_apart(rule)) is None:
            result.rules.append(rule)
        else:
            shapes[taken_apart[0]].append((rule, taken_apart[1]))
    for members in shapes.values():
        if len(members) < _RULES_WORTH_A_TABLE:
            result.rules.extend(rule for rule, _ in members)
            continue
        rule, columns = _generalise(members[0][0], list(zip(*[constants for _, constants in members])))
        if any(member.is_random for member, _ in members):
            # Two equal clauses are still two events.
            columns.setdefault(tuple(range(len(members))), Variable("#clause"))
        else:
            rule = rule._replace(weight=None)
        table = auxiliary_atom(rule.head.predicate, f"clauses {next(numbers)}", columns.values(), rule.place)
        numbering = Numbering[Value]()
        cells = tuple(numbering(column) for column in columns)
        result.facts.append(Facts(table.predicate, len(members), numbering.items, cells, None))
        result.rules.append(rule._replace(body=(table, *rule.body)))


def _take_apart(rule: Rule) -> tuple[object, list[Value]] | None:
    """A rule's shape and its constants, or None if an error in it might have to name its line."""
    weight = rule.weight or Constant(1)
    if not isinstance(weight, Constant) or rule.aggregates or (rule.choice and rule.choice.weights):
        return None
    shape: list[object] = [rule.choice and rule.choice.family]
    terms: list[Expression] = [weight, *(rule.choice.key if rule.choice else ())]
    for goal in (rule.head, *rule.body):
        atom = atom_of(goal)
        if atom is None or isinstance(goal, Prob):
            return None
        shape.append((atom.predicate, atom is goal))
        terms += atom.arguments
    names: dict[Expression, int] = {}
    shape += [None if isinstance(term, Constant) else names.setdefault(term, len(names)) for term in terms]
    return tuple(shape), [term.value for term in terms if isinstance(term, Constant)]


def _generalise(rule: Rule, slots: list[tuple[Value, ...]]) -> tuple[Rule, dict[tuple[Value, ...], Variable]]:
    """The rule with a variable for each slot whose constants differ, in the order of `_take_apart`."""
    columns: dict[tuple[Value, ...], Variable] = {}
    remaining = iter(slots)

    def change(term: Expression) -> Expression:
        if not isinstance(term, Constant) or len(set(column := next(remaining))) == 1:
            return term
        return columns.setdefault(column, Variable(f"#column {len(columns)}"))

    weight = change(rule.weight or Constant(1))
    choice = rule.choice and rule.choice._replace(key=tuple(map(change, rule.choice.key)))
    head = substitute(rule.head, change)
    return Rule(head, tuple([substitute(goal, change) for goal in rule.body]), rule.place, weight, choice), columns
