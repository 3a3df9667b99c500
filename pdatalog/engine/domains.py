"""The values that an argument can have, found without evaluating any rule."""

from collections.abc import Sequence

from pdatalog.common.arrays import mask_of
from pdatalog.common.values import Value
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.syntax import Atom, Constant, Facts, Predicate


def domain(predicate: Predicate, position: int, rule_set: RuleSet, facts: Sequence[Facts]) -> list[Value] | None:
    """All of them and perhaps more, in the order of the data; None if a rule computes them."""
    reached, values = [(predicate, position)], dict[Value, None]()
    seen = set(reached)
    for predicate, position in reached:
        for rule in rule_set.rules.get(predicate, ()):
            term = rule.head.arguments[position]
            if isinstance(term, Constant):
                values[term.value] = None
                continue
            atoms = (goal for goal in rule.body if isinstance(goal, Atom) and term in goal.arguments)
            if (source := next(atoms, None)) is None:
                return None
            if (place := (source.predicate, source.arguments.index(term))) not in seen:
                seen.add(place)
                reached.append(place)
    for table in facts:
        for position, column in enumerate(table.columns):
            if (table.predicate, position) in seen:
                used = mask_of(column, len(table.values)).nonzero()[0].tolist()
                values.update(dict.fromkeys(map(table.values.__getitem__, used)))
    return list(values)
