"""Random programs, and their answers by enumerating possible worlds in exact arithmetic.

Nothing here uses the engine. An atom is a tuple of a name and arguments; variables are upper-case.
"""

import itertools
import math
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

MOST_WORLDS = 600


class Clause(NamedTuple):
    heads: list  # of (weight or None, atom)
    positive: tuple = ()
    negative: tuple = ()
    unequal: tuple = ()


class Case(NamedTuple):
    """`strata` lists the clauses so that negation only reads earlier lists."""

    constants: list
    strata: list
    queries: list
    evidence: list  # of (atom, truth)

    def text(self, rng=None):
        lines = [_clause_text(clause, rng) for stratum in self.strata for clause in stratum]
        lines += [f"evidence({show(atom)},{str(truth).lower()})." for atom, truth in self.evidence]
        if rng:
            rng.shuffle(lines)
        return "\n".join([":- unknown(fail).", *lines, *(f"query({show(atom)})." for atom in self.queries)])


def show(atom):
    return atom[0] + (f"({','.join(atom[1:])})" if atom[1:] else "")


def _clause_text(clause, rng):
    heads = "; ".join(show(atom) if weight is None else f"{weight}::{show(atom)}" for weight, atom in clause.heads)
    goals = [*map(show, clause.positive), *(f"not {show(atom)}" for atom in clause.negative)]
    goals += [f"{left} != {right}" for left, right in clause.unequal]
    if rng:
        rng.shuffle(goals)
    return heads + (f" :- {' & '.join(goals)}." if goals else ".")


def _instances(atoms, constants):
    names = sorted({term for atom in atoms for term in atom[1:] if term[0].isupper()})
    return [dict(zip(names, values)) for values in itertools.product(constants, repeat=len(names))]


def _filled(atom, binding):
    return (atom[0], *(binding.get(term, term) for term in atom[1:]))


def _ground(case):
    """For each stratum, the instances whose positive goals could all hold."""
    possible, strata = set(), []
    for stratum in case.strata:
        instances = [
            Clause(
                [(weight, _filled(atom, binding)) for weight, atom in clause.heads],
                {_filled(atom, binding) for atom in clause.positive},
                {_filled(atom, binding) for atom in clause.negative},
            )
            for clause in stratum
            for binding in _instances(clause.positive, case.constants)
            if all(binding[left] != binding[right] for left, right in clause.unequal)
        ]
        rules = [(atom, each.positive, set()) for each in instances for _, atom in each.heads]
        _close(possible, rules)
        strata.append([each for each in instances if each.positive <= possible])
    return strata


def _close(model, rules):
    while new := {h for h, pos, neg in rules if h not in model and pos <= model and not neg & model}:
        model |= new


def _outcomes(instance):
    outcomes = [(Fraction(weight or 1), atom) for weight, atom in instance.heads]
    outcomes.append((1 - sum(chance for chance, _ in outcomes), None))
    return [(chance, atom) for chance, atom in outcomes if chance]


def world_count(case):
    return math.prod(len(_outcomes(instance)) for stratum in _ground(case) for instance in stratum)


def solve(case):
    """The probability of each answer above 0, by its text; None if the evidence is impossible."""
    strata = _ground(case)
    instances = [(level, instance) for level, stratum in enumerate(strata) for instance in stratum]
    asked = {_filled(atom, binding) for atom in case.queries for binding in _instances([atom], case.constants)}
    total, weights = Fraction(0), defaultdict(Fraction)
    for world in itertools.product(*(_outcomes(instance) for _, instance in instances)):
        rules, model = [[] for _ in strata], set()
        for (level, instance), (_, head) in zip(instances, world):
            if head:
                rules[level].append((head, instance.positive, instance.negative))
        for own in rules:
            _close(model, own)
        if all((atom in model) == truth for atom, truth in case.evidence):
            chance = math.prod(chance for chance, _ in world)
            total += chance
            for atom in asked & model:
                weights[atom] += chance
    return {show(atom): float(weight / total) for atom, weight in weights.items()} if total else None


USUAL = ["0.1", "0.25", "0.5", "0.6", "0.9", "1.0"]
EXTREME = ["1e-7", "3e-18", "1e-40", "2e-90", "0.5", "0.999"]


def random_case(rng, generator, weights=USUAL):
    """Draws until the worlds are few enough to enumerate."""
    while True:
        case = generator(rng, weights)
        if 4 <= world_count(case) <= MOST_WORLDS:
            return case


def _heads(rng, weights, atom, weighted=0.5, disjunctive=0.15):
    if rng.random() < disjunctive:
        shares = rng.choice([["0.5", "0.5"], ["0.2", "0.3"], ["0.2", "0.7", "0.1"], ["0.25", "0.25", "0.125"]])
        return [(share, atom()) for share in shares]
    return [(rng.choice(weights) if rng.random() < weighted else None, atom())]


def _evidence(rng, atom):
    return [(atom(), rng.random() < 0.6) for _ in range(rng.choice([0, 0, 1, 1, 2]))]


def propositional(rng, weights):
    """Tangled ground rules, with cycles, negation and disjunctions."""
    strata, known = [], []
    for level in range(rng.randint(1, 3)):
        own = [(f"p{level}", f"c{i}") for i in range(rng.randint(2, 5))]
        clauses = [Clause(_heads(rng, weights, lambda own=own: rng.choice(own), 0.95)) for _ in range(2 - bool(level))]
        for _ in range(rng.randint(2, 9)):
            positive = rng.choices(own + known, k=rng.choice([1, 1, 1, 2, 2, 3, 6]))
            negative = rng.choices(known, k=rng.choice([0, 0, 1, 2])) if known else []
            heads = _heads(rng, weights, lambda own=own: rng.choice(own), 0.35, 0.08)
            clauses.append(Clause(heads, positive[rng.random() < 0.1 :], negative))
        strata.append(clauses)
        known += own
    queries = rng.sample(known, rng.choice([1, 2, len(known)]))
    return Case([], strata, queries, _evidence(rng, lambda: rng.choice(known)))


def relational(rng, weights):
    """Rules with variables over a few constants, asked with any arguments bound."""
    constants, strata, known = ["a", "b", "c"], [], []

    def atom(predicates, terms):
        name, arity = rng.choice(predicates)
        return (name, *rng.choices(terms, k=arity))

    known = [("e", 2), ("f", 2), ("g", 1)]
    strata.append([Clause(_heads(rng, weights, lambda: atom(known, constants), 0.5, 0.05)) for _ in range(9)])
    for level in range(rng.randint(1, 2)):
        own, clauses = [(f"p{level}", 2), (f"q{level}", rng.randint(0, 2))], []
        for _ in range(rng.randint(2, 5)):
            positive = [atom(known + own, [*"XXYYZZW", "a"]) for _ in range(rng.randint(1, 3))]
            bound = [term for each in positive for term in each[1:] if term.isupper()]
            negative = [atom(known, bound + constants)] if rng.random() < 0.25 else []
            unequal = [rng.choices(bound, k=2)] if bound and rng.random() < 0.15 else []
            heads = _heads(rng, weights, lambda o=own, b=bound: atom(o, b * 3 + constants), 0.15, 0.05)
            clauses.append(Clause(heads, positive, negative, unequal))
        strata.append(clauses)
        known = known + own
    queries = [atom(known[3:], [*"XYY", *constants]) for _ in range(rng.randint(1, 3))]
    return Case(constants, strata, queries, _evidence(rng, lambda: atom(known, constants))[:1])


def closure(rng, weights):
    """Reachability, written in the many ways that people write it."""
    constants = list("abcde"[: rng.randint(3, 5)])
    edges = [(rng.choice("eef"), *rng.choices(constants, k=2)) for _ in range(rng.randint(4, 10))]
    facts = [Clause([(rng.choice(weights), edge)]) for edge in edges]
    starts = [[("e", "X", "Y")], [("f", "X", "Y")], [("e", "Y", "X")], [("e", "X", "Y"), ("f", "Y", "W")]]
    steps = [
        [("p", "X", "Z"), ("e", "Z", "Y")],
        [("p", "X", "Z"), ("f", "Z", "Y")],
        [("p", "X", "Z"), ("e", "Y", "Z")],
        [("e", "X", "Z"), ("p", "Z", "Y")],
        [("p", "X", "Z"), ("p", "Z", "Y")],
        [("p", "X", "Z"), ("p", "Z", "Y")],
        [("p", "Y", "X")],
        [("e", "X", "Z"), ("p", "Z", "W"), ("e", "Y", "W")],
    ]
    bodies = starts[: rng.randint(1, 2)] + rng.sample(starts, rng.randint(0, 1)) + rng.sample(steps, rng.randint(1, 2))
    rules = [Clause([("0.5" if rng.random() < 0.05 else None, ("p", "X", "Y"))], body) for body in bodies]
    rules += [Clause([("0.5", ("p", *rng.choices(constants, k=2)))]) for _ in range(rng.random() < 0.2)]
    above = [Clause([(None, ("cut", "X", "Y"))], [("e", "X", "Y")], [("p", "Y", "X")])]
    queries = [
        (rng.choice(["p", "p", "p", "cut"]), rng.choice(["X", "a"]), rng.choice(["Y", "b"]))
        for _ in range(rng.randint(1, 2))
    ]
    evidence = _evidence(rng, lambda: ("p", *rng.choices(constants, k=2)))
    return Case(constants, [facts, rules, above], queries, evidence)


def categorical(rng, weights):
    """A Bayesian network, with some rows missing, overlapping, negated or deterministic."""
    strata, nodes = [], []
    for number in range(rng.randint(2, 4)):
        values = [(f"n{number}", f"v{i}") for i in range(rng.randint(2, 3))]
        clauses = []
        for row in itertools.product(*rng.sample(nodes, min(len(nodes), rng.randint(1, 2)))):
            heads = _heads(rng, weights, lambda values=values: rng.choice(values), 0.1, 0.3 if row else 1)
            positive, negative = list(row), []
            if row and rng.random() < 0.15:
                negative = [positive.pop()][: rng.randint(0, 1)]
            clauses += [Clause(heads, positive, negative)] * (rng.random() < 0.93)
        strata.append(clauses)
        nodes.append(values)
    atoms = [atom for values in nodes for atom in values]
    return Case([], strata, rng.sample(atoms, rng.choice([1, len(atoms)])), _evidence(rng, lambda: rng.choice(atoms)))


GENERATORS = [propositional, relational, closure, categorical]
