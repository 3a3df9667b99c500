"""Repeated rows of data: separate events if they have weights, and lost to a sum or a count if they have none."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from pdatalog.common.arrays import Array, Numbering, row_order, run_starts
from pdatalog.common.errors import DataError, Error, ProgramWarning
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Builtin, Facts, Predicate, variables


def repeated_rows(tables: Sequence[Facts], rule_set: RuleSet) -> Iterator[Error]:
    if not tables:
        return
    rules = [rule for defining in rule_set.rules.values() for rule in defining]
    lost_to = {
        predicate: function
        for function in ("top", "count", "avg", "sum")
        for predicate in _feeding([r for r in rules if any(a.function == function for a in r.aggregates)], rule_set)
    }
    weighed = {goal.predicate for rule in rules if rule.weight for goal in rule.body if isinstance(goal, Atom)}
    for predicate in dict.fromkeys(facts.predicate for facts in tables):
        parts = [facts for facts in tables if facts.predicate == predicate]
        weighted = any(facts.weights is not None for facts in parts)
        if not (weighted or predicate in lost_to or predicate in weighed) or not (repeat := _first_repeat(parts)):
            continue
        facts, row, count = repeat
        place = facts.locate(row, None) if facts.locate else None
        message = f"{count:,} row{'s' * (count > 1)} of `{predicate.name}` repeat{'s' * (count == 1)} an earlier one"
        hint = "a relation is a set: declare a key column too, such as an id, or remove the repeats"
        if weighted:
            yield ProgramWarning(f"{message}; each is a separate event", place, "remove repeats that are one event")
        elif predicate in lost_to:
            yield DataError(f"{message}, and would be left out of `{lost_to[predicate]}`", place, hint)
        else:
            yield ProgramWarning(f"{message}; a weighted rule has one event for all copies of a row", place, hint)


def _feeding(aggregating: list[Rule], rule_set: RuleSet) -> set[Predicate]:
    """The predicates whose rows reach these rules.

    A rule that recurses or leaves a variable out makes a set on purpose, and it is that set which is counted or ranked.
    """
    adds = any(each.function in ("sum", "avg") for rule in aggregating for each in rule.aggregates)
    rules, feeding = list(aggregating), set()
    for rule in rules:
        kept = set(variables(rule.head, *[goal for goal in rule.body if isinstance(goal, Builtin)]))
        for goal in rule.body:
            if not isinstance(goal, Atom) or goal.predicate in feeding:
                continue
            if adds or rule.aggregates or kept.issuperset(variables(goal)):
                feeding.add(goal.predicate)
                defining = rule_set.rules.get(goal.predicate, ())
                if adds or not any(rule_set.is_recursive(r, atom.predicate) for r in defining for _, atom in r.calls()):
                    rules += [other for other in defining if not other.aggregates]
    return feeding


def _first_repeat(tables: Sequence[Facts]) -> tuple[Facts, int, int] | None:
    """The table and row of the first repeat, and the number of repeats."""
    if len(tables) == 1 and any(_is_key(tables[0], column) for column in tables[0].columns):
        return None
    numbering, size = Numbering[object](), sum(facts.size for facts in tables)
    numbers = [numbering(facts.values) for facts in tables]
    sides = zip(*[facts.columns for facts in tables])
    columns = [np.concatenate(list(map(np.take, numbers, pieces))) for pieces in sides]
    order = row_order(columns, size)
    repeats = np.delete(order, run_starts([column[order] for column in columns], size)[:-1])
    if not len(repeats):
        return None
    row = int(repeats.min())
    for facts in tables:
        if row < facts.size:
            break
        row -= facts.size
    return facts, row, len(repeats)


def _is_key(facts: Facts, column: Array) -> bool:
    used = np.bincount(column, minlength=len(facts.values))
    return int(used.max(initial=0)) <= 1 and len(set(compress(facts.values, used.tolist()))) == facts.size
