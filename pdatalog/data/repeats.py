"""Repeated rows of data: separate events if they have weights, and lost to a sum or a count if they have none."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from pdatalog.common.arrays import Array, Numbering, row_order, run_starts
from pdatalog.common.errors import DataError, Error, ProgramWarning
from pdatalog.data.reading import Reading
from pdatalog.language.facts import cells_in, whole_of
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Builtin, Facts, Predicate, variables

# Other tables with this share of the largest one's rows are looked up in it, and not sorted with it.
_SHARE_LOOKED_UP = 0.05


def repeated_rows(tables: Sequence[Facts], rule_set: RuleSet, reading: Reading, warn: bool) -> Iterator[Error]:
    """The errors, and the warnings if it is to `warn`."""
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
        matters = (predicate in lost_to and not weighted) or (warn and (weighted or predicate in weighed))
        if not matters or _are_apart(parts, reading) or not (repeat := _first_repeat(parts)):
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


def _are_apart(tables: list[Facts], reading: Reading) -> bool:
    """True if a quick look finds no repeats: one large table that is known to have none, and a few more rows."""
    *others, largest = sorted(tables, key=lambda facts: facts.size)
    if sum(facts.size for facts in others) > _SHARE_LOOKED_UP * largest.size or not largest.columns:
        return False
    whole, known = whole_of(largest)._replace(values=largest.values), reading.searched.get(largest.predicate)
    if not known or known[0].columns is not whole.columns or known[0].values is not whole.values:
        known = reading.searched[largest.predicate] = whole, not _first_repeat([whole])
    rows = [row for facts in others for row in cells_in(facts)]
    return known[1] and len(rows) == len(distinct := set(rows)) and not len(reading.finder.equal(largest, distinct))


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
