"""Random certain rules with arithmetic and aggregates, and their rows by trying every binding in exact arithmetic.

Nothing here uses the engine. A term is a variable, a value, or a tuple of an operator and two terms.
"""

import itertools
import operator
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "mod": operator.mod}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
AGGREGATES = ["count", "sum", "min", "max", "avg", "argmax", "top"]
LARGE = 2**53


class Fails(Exception):
    """The program is in error."""


class Rule(NamedTuple):
    tables: dict
    atoms: list  # of (name, variable, ...)
    # Each is (operator, left, right), or ("not", name, variable). One that binds a variable precedes its uses.
    tests: list
    head: list
    # Each is (function, K or None, score, value), and stands after the other arguments of the head.
    aggregates: list

    def text(self, rng):
        facts = [f"{name}({', '.join(map(show, row))})." for name, rows in self.tables.items() for row in rows]
        goals = [f"{name}({', '.join(variables)})" for name, *variables in self.atoms]
        goals += [f"not {a}({b})" if sign == "not" else f"{show(a)} {sign} {show(b)}" for sign, a, b in self.tests]
        head = list(map(show, self.head))
        for function, most, score, value in self.aggregates:
            arguments = {"top": f"{most}, {score}, {value}", "argmax": f"{score}, {value}"}.get(function, value)
            head.append(f"{function}<{arguments}>")
        rng.shuffle(goals)
        asked = ", ".join(f"A{position}" for position in range(len(head)))
        return "\n".join([*facts, f"r({', '.join(head)}) :- {' & '.join(goals)}.", f"?- r({asked})."])


def show(term):
    return f"({show(term[1])} {term[0]} {show(term[2])})" if isinstance(term, tuple) else str(term)


def _number(value):
    if isinstance(value, str):
        raise Fails
    return value


def _value(term, binding):
    """KeyError if it needs a variable whose own computation failed."""
    if not isinstance(term, tuple):
        return binding[term] if isinstance(term, str) and term.isupper() else term
    left, right = _number(_value(term[1], binding)), _number(_value(term[2], binding))
    if term[0] in ("//", "mod") and right == 0:
        raise Fails
    return OPERATORS[term[0]](left, right)


def _comparable(values):
    if len({isinstance(value, str) for value in values}) > 1:
        raise Fails
    return values


def _holds(test, binding, tables):
    sign, left, right = test
    if sign == "not":
        return (binding[right],) not in tables[left]
    if sign == "=" and left in ("U", "V"):
        binding[left] = _value(right, binding)
        return True
    left, right = _value(left, binding), _value(right, binding)
    return ORDERS[sign](*_comparable([left, right])) if sign in ORDERS else (left == right) == (sign == "=")


def _bindings(rule):
    for rows in itertools.product(*(rule.tables[name] for name, *_ in rule.atoms)):
        pairs = {pair for atom, row in zip(rule.atoms, rows) for pair in zip(atom[1:], row)}
        binding, outcomes = dict(pairs), set()
        if len(binding) < len(pairs):
            continue
        for test in rule.tests:
            try:
                outcomes.add(_holds(test, binding, rule.tables))
            except Fails, KeyError:
                outcomes.add(None)
        if False not in outcomes:
            if None in outcomes:
                raise Fails
            yield binding


def _results(aggregate, group):
    function, most, score, value = aggregate
    values = [binding[value] for binding in group]
    if function == "count":
        return [len(values)]
    if function in ("sum", "avg"):
        total = Fraction(sum(map(_number, values)), len(values) if function == "avg" else 1)
        return [int(total) if total.denominator == 1 else float(total)]
    if function in ("min", "max"):
        return [(min if function == "min" else max)(_comparable(values))]
    _comparable([binding[score] for binding in group])
    in_standard_order = sorted(group, key=lambda binding: (isinstance(binding[value], str), binding[value]))
    ranked = sorted(in_standard_order, key=lambda binding: binding[score], reverse=True)
    return [binding[value] for binding in ranked[: most if function == "top" else 1]]


def solve(rule):
    """The set of rows. Raises Fails."""
    groups = defaultdict(list)
    for binding in _bindings(rule):
        groups[tuple(_value(term, binding) for term in rule.head)].append(binding)
    if not rule.head and all(aggregate[0] in ("count", "sum") for aggregate in rule.aggregates):
        groups.setdefault((), [])
    rows = set()
    for key, group in groups.items():
        columns = [_results(aggregate, group) for aggregate in rule.aggregates]
        # Several tops are read rank by rank, and another aggregate stands in each of their rows.
        for rank in range(max(map(len, columns), default=1)):
            rows.add((*key, *(column[min(rank, len(column) - 1)] for column in columns)))
    return rows


def random_rule(rng, aggregating):
    values = rng.choice([[0, 1, 2, 3], [0, 1, -2, 5, "pen"], [1, 2, "ink", "pen"], [1, -1, LARGE + 1, LARGE + 5]])
    tables = {
        name: sorted({tuple(rng.choices(values, k=arity)) for _ in range(rng.randint(1, 3 * arity))}, key=str)
        for name, arity in {"e": 2, "f": 2, "g": 1}.items()
    }
    atoms = [(rng.choice("ef"), "X", "Y"), *rng.sample([("f", "Y", "Z"), ("g", "X"), ("g", "Z")], rng.randint(0, 2))]
    bound = sorted({variable for atom in atoms for variable in atom[1:]})

    def term(depth):
        if rng.random() < 0.45 * depth:
            return rng.choice(list(OPERATORS)), term(depth - 1), rng.choice([*bound, 2])
        return rng.choice([*bound, *bound, 1, 2])

    tests = []
    for variable in ("U", "V")[: rng.randint(0, 2)]:
        tests.append(("=", variable, term(2)))
        bound.append(variable)
    for _ in range(rng.randint(0, 1 if aggregating else 3)):
        sign = rng.choice([*ORDERS, "=", "!=", "not"])
        # `X = U` would be a second way to bind U.
        sides = (rng.choice("XY"), ("+", term(0), 1)) if sign == "=" else (term(1), term(1))
        tests.append(("not", "g", rng.choice(bound)) if sign == "not" else (sign, *sides))
    if not aggregating:
        return Rule(tables, atoms, tests, [term(1) for _ in range(rng.randint(1, 3))], [])
    most = rng.randint(1, 3)
    aggregates = [
        (rng.choice(AGGREGATES), most, rng.choice(bound), rng.choice(bound)) for _ in range(rng.randint(1, 2))
    ]
    return Rule(tables, atoms, tests, rng.sample(bound, rng.randint(0, 1)), aggregates)
