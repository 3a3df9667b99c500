"""Random programs, and their answers by enumerating possible worlds in exact arithmetic.

Nothing here uses the engine. An atom is a tuple of a name and arguments; variables are upper-case. A head whose name
starts with "not " inhibits.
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
    # An atom whose probability is P, and the band that P must lie in. A head's weight may then be "P".
    prob: tuple | None = None


class Case(NamedTuple):
    """`strata` lists the clauses so that each list reads only itself and earlier ones, and `prob` earlier ones."""

    constants: list
    strata: list
    queries: list
    evidence: list  # of (atom, truth)
    # Predicates of arity 2 whose instances exclude each other if they agree on the first argument.
    exclusive: tuple = ()

    def text(self, rng=None):
        lines = [_clause_text(clause, rng) for stratum in self.strata for clause in stratum]
        lines += [f"evidence({show(atom)},{str(truth).lower()})." for atom, truth in self.evidence]
        lines += [f"@exclusive {name}(K, V) per K." for name in self.exclusive]
        if rng:
            rng.shuffle(lines)
        return "\n".join([":- unknown(fail).", *lines, *(f"query({show(atom)})." for atom in self.queries)])


def show(atom):
    return atom[0] + (f"({','.join(atom[1:])})" if atom[1:] else "")


def _clause_text(clause, rng):
    heads = "; ".join(show(atom) if weight is None else f"{weight}::{show(atom)}" for weight, atom in clause.heads)
    goals = [*map(show, clause.positive), *(f"not {show(atom)}" for atom in clause.negative)]
    goals += [f"{left} != {right}" for left, right in clause.unequal]
    if clause.prob:
        goals += [f"P = prob({show(clause.prob[0])})", f"P > {clause.prob[1]}", f"P < {clause.prob[2]}"]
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
    for level, stratum in enumerate(case.strata):
        instances = []
        for clause in stratum:
            asked = [clause.prob[0]] if clause.prob else []
            below = exact(case._replace(strata=case.strata[:level], queries=asked)) or {} if asked else {}
            for binding in _instances([*clause.positive, *asked], case.constants):
                chance = below.get(_filled(asked[0], binding), 0) if asked else None
                if any(binding[left] == binding[right] for left, right in clause.unequal):
                    continue
                if asked and not Fraction(clause.prob[1]) < chance < Fraction(clause.prob[2]):
                    continue
                heads = [(chance if weight == "P" else weight, _filled(atom, binding)) for weight, atom in clause.heads]
                goals = [{_filled(atom, binding) for atom in atoms} for atoms in (clause.positive, clause.negative)]
                instances.append(Clause(heads, *goals))
        rules = [(atom, each.positive, set()) for each in instances for _, atom in each.heads]
        possible = _least_model(possible, rules, set())
        strata.append([each for each in instances if each.positive <= possible])
    return strata


def _least_model(facts, rules, assumed):
    """A negated atom holds unless it is among the `assumed`."""
    model, rules = set(facts), [(head, positive) for head, positive, negative in rules if not negative & assumed]
    while new := {head for head, positive in rules if head not in model and positive <= model}:
        model |= new
    return model


def _well_founded_model(facts, rules):
    true = facts
    while (possible := _least_model(facts, rules, true)) != (truer := _least_model(facts, rules, possible)):
        assert truer != true, "an atom is neither true nor false"
        true = truer
    return truer


def _choices(case):
    """The independent choices. Each lists its outcomes: a chance, and the level and rule that it enables, if any."""
    groups = defaultdict(list)
    for level, stratum in enumerate(_ground(case)):
        for number, (heads, positive, negative, *_) in enumerate(stratum):
            for weight, head in heads:
                rule = head, positive, negative | {(f"not {head[0]}", *head[1:])}
                key = head[:2] if head[0] in case.exclusive else (level, number)
                groups[key].append((Fraction(weight or 1), level, rule))
    choices = [[*group, (1 - sum(outcome[0] for outcome in group), 0, None)] for group in groups.values()]
    return [[outcome for outcome in choice if outcome[0]] for choice in choices]


def world_count(case):
    return math.prod(map(len, _choices(case)))


def is_valid(case):
    """Whether no alternatives sum to over 1, and no ground atom depends on its own negation."""
    outcomes = [outcome for choice in _choices(case) for outcome in choice]
    rules = [rule for _, _, rule in outcomes if rule]
    steps = [(read, {head}, set()) for head, positive, negative in rules for read in positive | negative]
    negates_itself = any(head in _least_model(negative, steps, set()) for head, _, negative in rules)
    return not negates_itself and all(chance > 0 for chance, _, _ in outcomes)


def worlds(case):
    """The chance of each, and the atoms that hold in it."""
    for world in itertools.product(*_choices(case)):
        model = set()
        for level in range(len(case.strata)):
            model = _well_founded_model(model, [rule for _, stratum, rule in world if rule and stratum == level])
        yield math.prod(outcome[0] for outcome in world), model


def posterior(case):
    """The probability of the evidence and, given it, of each atom that is asked and above 0; as fractions."""
    asked = {_filled(atom, binding) for atom in case.queries for binding in _instances([atom], case.constants)}
    total, weights = Fraction(0), defaultdict(Fraction)
    for chance, model in worlds(case):
        if all((atom in model) == truth for atom, truth in case.evidence):
            total += chance
            for atom in asked & model:
                weights[atom] += chance
    return total, {atom: weight / total for atom, weight in weights.items()}


def exact(case):
    """The answers of `posterior`, or None if the evidence is impossible."""
    total, chances = posterior(case)
    return chances if total else None


def solve(case):
    """`exact`, by the answers' texts and as floats."""
    chances = exact(case)
    return None if chances is None else {show(atom): float(chance) for atom, chance in chances.items()}


USUAL = ["0.1", "0.25", "0.5", "0.6", "0.9", "1.0"]
EXTREME = ["1e-7", "3e-18", "1e-40", "2e-90", "0.5", "0.999"]


def random_case(rng, generator, weights=USUAL, most_worlds=MOST_WORLDS):
    """Draws until the worlds are few enough to enumerate."""
    while True:
        case = generator(rng, weights)
        if 4 <= world_count(case) <= most_worlds and is_valid(case):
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


def noisy_ors(rng, weights):
    """Faults, and two layers of signs that several faults or earlier signs can cause."""
    faults = [("fault", f"c{i}") for i in range(rng.randint(4, 5))]
    strata, known = [[Clause([(rng.choice(weights[:4]), fault)]) for fault in faults]], faults
    for level in range(2):
        signs, clauses = [(f"sign{level}", f"c{i}") for i in range(rng.randint(1, 2))], []
        for sign in signs * rng.randint(2, 3):
            goals = rng.choice([faults[:2], faults[2:4], known[-2:], [rng.choice(known)]])
            negated = int(rng.random() < 0.2)
            clauses.append(Clause(_heads(rng, weights, lambda s=sign: s, 0.4, 0), goals[negated:], goals[:negated]))
        strata.append(clauses)
        known = known + signs
    return Case([], strata, faults + rng.sample(known[len(faults) :], 1), _evidence(rng, lambda: rng.choice(known)))


def dependencies(rng, weights):
    """Parts that fail if they are broken or if what they need fails, which may be either of two."""
    parts = [f"c{i}" for i in range(rng.randint(8, 12))]
    causes = [("fault", part) for part in rng.sample(parts, 4)]
    facts = [Clause(_heads(rng, weights[:4], lambda cause=cause: rng.choice([cause, *causes]), 1)) for cause in causes]
    rules = [Clause([(None, ("fails", cause[1]))], [cause]) for cause in causes]
    for _ in range(2 * len(parts)):
        head, *needed = [("fails", part) for part in rng.sample(parts, rng.choice([2, 2, 2, 2, 3]))]
        spared = [rng.choice(causes)] * (rng.random() < 0.1)
        rules.append(Clause(_heads(rng, weights, lambda head=head: head, 0.1, 0), needed, spared))
    queries = causes + [("fails", part) for part in rng.sample(parts, rng.randint(0, 1))]
    return Case([], [facts, rules], queries, _evidence(rng, lambda: ("fails", rng.choice(parts))))


def exclusive(rng, weights):
    """`@exclusive` over facts and over rules, whose bodies may be uncertain or recursive."""
    constants, shares = ["a", "b", "c"], ["0.125", "0.25", "0.25", "0.5", min(weights, key=float)]

    def ground(name, arity=2):
        return (name, *rng.choices(constants, k=arity))

    facts = [Clause(_heads(rng, weights, lambda: ground("e"), 0.4, 0)) for _ in range(rng.randint(2, 4))]
    bodies = [[("e", "X", "Y")], [("e", "Y", "X")], [("x", "X", "Z"), ("e", "Z", "Y")], [("x", "Y", "X")]]
    choices = [Clause([(rng.choice(shares), ground("x"))]) for _ in range(rng.randint(1, 4))]
    choices += [Clause([(rng.choice(shares), ("x", "X", "Y"))], body) for body in rng.sample(bodies, rng.randint(0, 2))]
    above = [
        Clause([(None, ("some", "X"))], [("x", "X", "Y")]),
        Clause([(None, ("pair", "X", "Y"))], [("x", "X", "Z"), ("x", "Y", "W")], [], [("Z", "W")]),
        Clause([(None, ("free", "X"))], [("e", "X", "Y")], [("x", "X", "Y")]),
    ]
    queries = rng.sample([("x", "X", "Y"), ground("x"), ("some", "X"), ("pair", "X", "Y"), ("free", "X")], 2)
    evidence = _evidence(rng, lambda: rng.choice([ground("x"), ground("some", 1)]))
    return Case(constants, [facts, choices, above], queries, evidence, ("x",))


def inhibited(rng, weights):
    """Another generator's program, in which some clauses inhibit."""
    case = rng.choice([propositional, relational, closure])(rng, weights)
    strata = [list(stratum) for stratum in case.strata]
    for _ in range(rng.randint(1, 3)):
        stratum = rng.choice(strata)
        clause = rng.choice(stratum)
        name, *arguments = clause.heads[0][1]
        if not any(term.isupper() for term in arguments):
            clause = rng.choice(stratum)
        head = (name if name.startswith("not ") else f"not {name}", *arguments)
        stratum.append(clause._replace(heads=[(rng.choice([*weights, None]), head)]))
    return case._replace(strata=strata)


def game(rng, weights):
    """Negation within a recursion, along moves that go one way."""
    constants = list("abcde")
    moves = [(rng.choice("mmn"), *sorted(rng.sample(constants, 2))) for _ in range(rng.randint(3, 8))]
    facts = [Clause(_heads(rng, weights, lambda move=move: move, 0.6, 0)) for move in moves]
    bodies = [
        ("win", [("m", "X", "Y")], [("win", "Y")]),
        ("win", [("n", "X", "Y"), ("safe", "Y")], []),
        ("win", [("m", "X", "Y"), ("safe", "X")], [("safe", "Y")]),
        ("safe", [("n", "X", "Y")], [("win", "Y"), ("safe", "Y")]),
        ("safe", [("m", "X", "Y"), ("win", "Y")], []),
        ("safe", [("win", "X")], []),
    ]
    rules = [
        Clause(_heads(rng, weights, lambda name=name: (name, "X"), 0.2, 0), positive, negative)
        for name, positive, negative in [bodies[0], *rng.sample(bodies[1:], rng.randint(0, 3))]
    ]
    queries = [(rng.choice(["win", "win", "safe"]), rng.choice("XXab")) for _ in range(rng.randint(1, 2))]
    return Case(constants, [facts, rules], queries, _evidence(rng, lambda: ("win", rng.choice("abc"))))


def through_prob(rng, weights):
    """Rules that select by a probability or take it as their weight, above another generator's program."""
    case = random_case(rng, rng.choice([propositional, closure, categorical, game]), weights, most_worlds=32)
    rules, queries = [], []
    for number, atom in enumerate(case.queries[:2]):
        head = (f"r{number}", *atom[1:])
        band = rng.choice(["0", "0.1037", "0.3713"]), rng.choice(["0.6131", "0.9173", "2"])
        rules.append(Clause([(rng.choice([None, "P"]), head)], [atom] * (rng.random() < 0.3), prob=(atom, *band)))
        queries.append(head)
    return case._replace(strata=[*case.strata, rules], queries=queries)


GENERATORS = [propositional, relational, closure, categorical]
# These add constructs of the language, and nothing that inference has not met in the others.
CONSTRUCTS = [exclusive, inhibited, game, through_prob]
