"""A goal, its evidence and the values of its variables, as one query. No value is ever spliced into text."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from pdatalog.common.errors import DataError, UsageError, suggestion, within_limits
from pdatalog.common.values import Value, from_cell
from pdatalog.data.reading import Reading, as_number
from pdatalog.language.parser import parse_query
from pdatalog.language.syntax import Atom, Builtin, Goal, Junction, Not, Prob, Query, Variable, filled, variables, walk
lazy from pdatalog.data.frames import read_frame

# Text; goals that hold; or goals with whether they hold, as pairs or a dict. None stands for unknown.
type Evidence = str | Iterable[str | tuple[str, bool | None]] | Mapping[str, bool | None] | None
type Bind = Mapping[str, Any] | None

_REMEMBERED_TEXTS = 1000
_parsed = lru_cache(_REMEMBERED_TEXTS)(within_limits()(parse_query))


def query_of(goal: str, evidence: Evidence = None) -> Query:
    if not isinstance(goal, str):
        raise UsageError(f"a goal is text, not a {type(goal).__name__} object", hint='write `query("p(X)")`')
    query = _parsed(goal)
    if evidence is None or not (observed := list(_observed(evidence))):
        return query
    goals = (query.given, *observed) if query.given else tuple(observed)
    return query._replace(given=Junction("&", goals, observed[0].place))


def bound(query: Query, bind: Bind, reading: Callable[[], Reading]) -> Query:
    """With each value as the constant that it would be in a table's cell at its variable's place."""
    if bind is None:
        return query
    if not isinstance(bind, Mapping):
        raise UsageError(f"`bind` is a dict, not a {type(bind).__name__} object", hint='write `bind={"X": value}`')
    names = [variable.name for variable in variables(query.goal, query.given) if variable.shown != "_"]
    nodes, values = list(walk(query.goal, query.given)), {}
    for name, value in bind.items():
        if name not in names:
            hint = suggestion(str(name), names) or f"its variables are: {', '.join(names) or 'none'}"
            raise UsageError(f"this query has no variable `{name}` to bind", query.place, hint)
        values[name] = _constant(Variable(name), _cell(name, value), nodes, reading())
    # Whether `prob` may give 0 depends on which of its arguments are written as constants.
    template = None if any(isinstance(node, Prob) for node in nodes) else (query, tuple(values.items()))
    given = query.given and filled(query.given, values)
    return query._replace(goal=filled(query.goal, values), given=given, template=template)


def _observed(evidence: Any) -> Iterable[Goal]:
    hint = 'write `"a & not b"`, `["a", "not b"]` or `{"a": True, "b": False}`'
    if isinstance(evidence, str):
        evidence = [evidence] if evidence else []
    elif not isinstance(evidence, Iterable):
        raise UsageError(f"evidence is text, a list or a dict, not a {type(evidence).__name__} object", hint=hint)
    for item in evidence.items() if hasattr(evidence, "items") else evidence:
        text, truth = item if isinstance(item, tuple | list) and len(item) == 2 else (item, True)
        if not isinstance(text, str):
            raise UsageError(f"an observation is text, not {text!r}", hint=hint)
        if truth is None or (isinstance(truth, float | np.floating) and np.isnan(truth)):
            continue
        if not isinstance(truth, int | float | np.bool | np.number) or truth not in (0, 1):
            raise UsageError(f"`{text}` is observed as True or False, not {truth!r}", hint=hint)
        query = _parsed(text, "<evidence>")
        goal = Junction("&", (query.goal, query.given), query.place) if query.given else query.goal
        yield goal if truth else Not(goal, goal.place)


def _cell(name: str, value: Any) -> Value:
    if type(value) is str:
        return from_cell(value)
    try:
        facts = read_frame(name, {name: [value]}, None, None, "`bind`")
    except DataError:
        raise UsageError(f"`{name}` can be bound to one number or text, not to {value!r:.60}") from None
    assert facts
    return facts.values[0]


def _constant(variable: Variable, cell: Value, nodes: list[Any], reading: Reading) -> Value:
    """A variable that stands in no atom is read like one that it is compared with."""
    tests = [node for node in nodes if isinstance(node, Builtin) and variable in variables(node)]
    for term in (variable, *(side for test in tests if variable in test.arguments for side in test.arguments)):
        for atom in nodes:
            if isinstance(atom, Atom) and isinstance(term, Variable) and term in atom.arguments:
                value = reading.value_at((atom.predicate, atom.arguments.index(term)), cell)
                is_ordered = any(test.operator not in ("=", "!=") for test in tests)
                return as_number(value) if is_ordered and value == cell else value
    return as_number(cell)
