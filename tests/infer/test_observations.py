"""Programs with much evidence, against the enumeration of possible worlds."""

import itertools
import math
import random
import runpy
from collections import Counter
from contextlib import suppress
from functools import cache, partial

import numpy as np
import oracle
import pytest
from hypothesis import settings
from methods import Counted
from observed import generate

import pdatalog
from pdatalog.infer import conditioning, shortcuts, strategy
from pdatalog.infer.apart import apart
from pdatalog.infer.diagrams import diagrams
from pdatalog.infer.elimination import factors, order_search, passes, schedule, support
from pdatalog.infer.reduce import observations
from pdatalog.infer.strategy import Order

GENERATORS = [oracle.propositional, oracle.closure, oracle.categorical, oracle.noisy_ors, oracle.dependencies]


@cache
def drawn(seed, generator):
    """A random program with what some world shows of it: its text, the evidence's logarithm, and the answers."""
    rng = random.Random(seed)
    case = oracle.random_case(rng, generator, oracle.EXTREME if seed % 3 == 0 else oracle.USUAL, most_worlds=200)
    models = [model for _, model in oracle.worlds(case)]
    atoms, model = sorted(set().union(*models)), rng.choice(models)
    visible = [atom for atom in atoms if not atom[0].startswith(("fault", "not "))]
    seen = rng.sample(visible, min(len(visible), rng.randint(1, 2 if generator is oracle.dependencies else 4)))
    case = case._replace(evidence=[(atom, atom in model) for atom in seen])
    total, chances = oracle.posterior(case)
    log_total = math.log(total.numerator) - math.log(total.denominator)
    return case.text(rng), log_total, {oracle.show(atom): float(chance) for atom, chance in chances.items()}


def programs(generators=GENERATORS):
    return (drawn(seed, generator) for generator in generators for seed in range(settings().max_examples))


def assert_exact(text, log_evidence, expected, method="exact"):
    tables = pdatalog.Program(text).run(method=method)
    for table in tables:
        assert table.is_exact, text
        assert table.log_evidence == pytest.approx(log_evidence, rel=1e-12, abs=1e-9), text
        assert table.log_evidence_interval == (table.log_evidence, table.log_evidence), text
    found = {answer.answer: answer.probability for table in tables for answer in table}
    for atom in found.keys() | expected.keys():
        right = expected.get(atom, 0)
        assert abs(found.get(atom, 0) - right) <= max(min(1e-10, 1e-6 * right), 1e-305), f"{atom} in\n{text}"


def test_each_rewrite_keeps_the_answers_and_the_probability_of_the_evidence(monkeypatch):
    changes = Counter()

    def counted(rewrite, problem):
        rewritten = rewrite(problem)
        changes[rewrite] += rewritten.program is not problem.program
        return rewritten

    for name in ("_propagated", "_absorbed", "_split"):
        monkeypatch.setattr(observations, name, partial(counted, getattr(observations, name)))
    for program in programs():
        assert_exact(*program)
    assert min(changes.values()) >= 8, changes


def network(seed, size=9):
    """A Bayesian network whose tables have many zeros, with some nodes observed; solved by one sum over its joint."""
    rng = np.random.default_rng(seed)
    sizes, world, lines = rng.integers(3, 5, size), [], []
    joint = np.ones(sizes)
    for node in range(size):
        parents = sorted(rng.choice(node, min(node, 3), replace=False))
        table = np.zeros([sizes[each] if each in (*parents, node) else 1 for each in range(size)])
        rows = table.reshape(*sizes[parents], -1)
        for row in itertools.product(*map(range, sizes[parents])):
            values = rng.choice(sizes[node], 2, replace=False)
            rows[row][values] = 0.25, 0.75
            body = ", ".join(f"n{parent}({value})" for parent, value in zip(parents, row))
            lines.append(f"0.25::n{node}({values[0]}); 0.75::n{node}({values[1]}){' :- ' * bool(body)}{body}.")
        world.append(rng.choice(sizes[node], p=rows[tuple(world[parent] for parent in parents)]))
        joint = joint * table
        if node >= size - 3:
            lines.append(f"evidence(n{node}({world[node]})).")
            np.moveaxis(joint, node, 0)[np.arange(sizes[node]) != world[node]] = 0
    expected = {
        f"n{node}({value})": part.sum() / joint.sum()
        for node in range(size)
        for value, part in enumerate(np.moveaxis(joint, node, 0))
    }
    return "\n".join(lines + [f"query(n{node}(_))." for node in range(size)]), math.log(joint.sum()), expected


@pytest.mark.parametrize(
    ("changes", "witness"),
    [
        ([(support, "_CELLS_WORTH_NARROWING", 0)], (support, "_supported")),
        (
            [
                (support, "_CELLS_WORTH_NARROWING", 0),
                (factors, "_LARGEST_DENSE_BY_DEFAULT", 1),
                (factors, "_CELLS_PER_ENTRY", 0),
            ],
            (support, "_supported"),
        ),
        (
            [(schedule, "_CELLS_WORTH_CONTRACTING", 0), (schedule, "_GAIN_WORTH_CONTRACTING", 0)],
            (passes, "contraction"),
        ),
        (
            [(order_search, "_CELLS_NOT_WORTH_A_SEARCH", 0), (order_search, "_FEWEST_ATTEMPTS", 0)],
            (order_search, "_refilled"),
        ),
    ],
    ids=["impossible values", "impossible values of sparse tables", "products of matrices", "weighted min-fill"],
)
def test_paths_of_large_networks(changes, witness, monkeypatch):
    for change in [*changes, (support, "_FEWEST_LOOPS", -math.inf)]:
        monkeypatch.setattr(*change)
    real, calls = getattr(*witness), []
    monkeypatch.setattr(*witness, lambda *arguments: calls.append(None) or real(*arguments))
    for program in [*map(network, range(6)), *programs([oracle.categorical])]:
        assert_exact(*program)
    assert len(calls) >= 5


def test_a_product_of_matrices_does_not_underflow_unseen(monkeypatch):
    monkeypatch.setattr(schedule, "_CELLS_WORTH_CONTRACTING", 0)
    monkeypatch.setattr(schedule, "_GAIN_WORTH_CONTRACTING", 0)
    text = "1e-200::a. 1e-200::b :- a. 0.5::c :- not a. 0.25::q :- b. seen :- b, not c. seen :- q, c."
    answers = pdatalog.Program(text).query("q | seen")
    assert answers.probabilities == pytest.approx([0.25])
    assert answers.log_evidence == pytest.approx(-400 * math.log(10))


@pytest.mark.parametrize(
    ("method", "generators", "fewest"),
    [
        (diagrams, [oracle.propositional], 10),
        (apart, [oracle.noisy_ors], 2),
        (shortcuts.shortcuts, [oracle.dependencies], 10),
        (conditioning.conditioning, [oracle.categorical, oracle.noisy_ors, oracle.dependencies], 60),
    ],
)
def test_each_exact_method_first(method, generators, fewest, monkeypatch):
    monkeypatch.setitem(strategy.ORDERS, "exact", Order((counted := Counted(method), *strategy.EXACT)))
    monkeypatch.setattr(shortcuts, "_LEAST_SHARE_BYPASSED", 0)
    for name, value in {"_FEWEST_READERS": 1, "_NARROW_RULES": 3, "_NARROW_CELLS": 12}.items():
        monkeypatch.setattr(conditioning, name, value)
    for program in programs(generators):
        assert_exact(*program)
    assert counted.answered >= fewest


def answered_by(method, text, goal, monkeypatch):
    """The answers under the default order of exact methods, once it is sure that this one gave them."""
    counted = Counted(method)
    order = Order(tuple(counted if each is method else each for each in strategy.EXACT if each is not diagrams))
    monkeypatch.setitem(strategy.ORDERS, "exact", order)
    answers = pdatalog.Program(text).query(goal, method="exact", budget=200)
    assert counted.answered
    return answers


def test_conditioning_counts_faults_that_are_alike(monkeypatch):
    text = """0.001::fault(I) :- between(1, 30, I). 0.5::alarm(J) :- fault(_), between(1, 30, J).
              quiet :- between(1, 30, J), not alarm(J)."""
    answers = answered_by(conditioning.conditioning, text, "fault(1) | not quiet", monkeypatch)
    joint = [math.comb(30, k) * 0.001**k * 0.999 ** (30 - k) * (1 - 0.5**k) ** 30 for k in range(31)]
    assert answers.probabilities == pytest.approx([np.average(range(31), weights=joint) / 30], abs=1e-12)
    assert answers.log_evidence == pytest.approx(math.log(sum(joint)), abs=1e-12)


def test_conditioning_gives_up_when_the_cases_only_double(monkeypatch):
    real, splits = conditioning._cases_of, []
    monkeypatch.setattr(conditioning, "_cases_of", lambda problem: splits.append(None) or real(problem))
    with pytest.raises(pdatalog.BudgetError):
        pdatalog.Program(generate("diagnosis_300_45")).run(method="exact", budget=200)
    assert 1 <= len(splits) <= 7


def test_shortcuts_find_the_causes_of_failures_in_a_wide_web(monkeypatch):
    rng, below = random.Random(2), {}
    needs = {part: rng.sample(range(part), min(part, 4)) for part in range(400)}
    for part, needed in needs.items():
        below[part] = {part}.union(*map(below.get, needed))
    text = "".join(f"needs({part},{each}). " for part in needs for each in needs[part])
    text += "0.001::broken(P) :- between(0,399,P). fails(P) :- broken(P). fails(P) :- needs(P,Q), fails(Q)."
    answers = answered_by(shortcuts.shortcuts, text, "broken(P) | fails(398), fails(399)", monkeypatch)

    def all_fail(*sets):
        subsets = (subset for size in range(3) for subset in itertools.combinations(sets, size))
        return sum((-1) ** len(subset) * 0.999 ** len(set().union(*subset)) for subset in subsets)

    seen = below[398], below[399]
    for answer in answers:
        unexplained = [causes for causes in seen if answer.bindings["P"] not in causes]
        assert answer.probability == pytest.approx(0.001 * all_fail(*unexplained) / all_fail(*seen), rel=1e-9)
    assert len(answers) == 400


def test_observed_blood_types_leave_a_pedigree_narrow():
    program = pdatalog.Program(generate("pedigree_6_30"))
    [answers] = program.run(method="exact", budget=5)
    # From annealing, which shares no code with elimination; its standard error is 0.009.
    assert answers.log_evidence == pytest.approx(-59.891, abs=0.03)


def test_a_wide_bayesian_network(shared):
    family = runpy.run_path(shared / "workloads" / "observed.py")["munin1"]
    tables = pdatalog.Program(family(25)).run(method="exact", budget=100)
    found = {answer.answer: answer.probability for table in tables for answer in table}
    for atom, right in map(
        str.split, (shared / "workloads" / "observed" / "munin1_25.expected").read_text().splitlines()
    ):
        assert found.get(atom, 0) == pytest.approx(float(right), abs=1e-9), atom
    assert tables[0].log_evidence == pytest.approx(-33.94534, abs=1e-5)


def test_debian(shared):
    program = pdatalog.load(shared / "workloads" / "debian.pdl", facts=shared / "data" / "debian-depends")
    [answers] = program.run()
    assert answers.is_exact
    assert answers[0].answer == "broken(ncdu)"
    assert answers.probabilities[:8] == pytest.approx([1, *[0.001 / (1 - 0.999**3)] * 6, 0.001], rel=1e-3)


def test_the_sieve_gives_the_probability_of_the_evidence():
    answered = 0
    for seed in range(1, 30, 3):
        with suppress(pdatalog.BudgetError):
            assert_exact(*drawn(seed, oracle.categorical), method="sieve")
            answered += 1
    assert answered >= 5


@pytest.mark.parametrize("method", ["bounds", "sample"])
def test_estimates_have_an_interval_around_the_probability_of_the_evidence(method):
    for seed in range(1, 60, 3):
        text, log_evidence, _ = drawn(seed, oracle.noisy_ors)
        lower, upper = pdatalog.Program(text).run(method=method, tolerance=0.1)[0].log_evidence_interval
        assert lower - 1e-9 <= log_evidence <= upper + 1e-9, text


@pytest.mark.parametrize(
    ("goal", "options", "chance"),
    [
        ("a(X)", {}, 1),
        ("sure | sure", {}, 1),
        ("sure | a(1)", {}, 0.2),
        ("a(X) | not a(1), b", {}, 0.8 * 0.3 * 0.5),
        ("c(X) | a(1)", {"top": 1}, 0.2),
        ("a(X) | b", {"min_probability": 0.99}, 0.3 - 0.5 * 0.3 * 0.8),
        ("none(X) | a(2)", {}, 0.3),
    ],
)
def test_answers_carry_the_probability_of_the_evidence(goal, options, chance):
    program = pdatalog.Program(
        "sure. 0.2::a(1). 0.3::a(2). 0.5::b :- a(2). b :- a(1), a(2). 0.5::e(1). 0.5::e(2). none(X) :- a(X), X > 5."
        "c(1) :- e(1), e(2). c(2) :- e(1). c(2) :- e(2). c(3) :- c(1), a(2), e(1)."
    )
    answers = program.query(goal, **options)
    assert answers.log_evidence == answers[:1].log_evidence == pytest.approx(math.log(chance), abs=1e-14)


def test_evidence_may_be_rarer_than_any_double():
    text = "1e-9::e(I) :- between(1, 500, I). all :- not some. some :- between(1, 500, I), not e(I). 0.5::q."
    assert pdatalog.Program(text).query("q | all").log_evidence == pytest.approx(500 * math.log(1e-9), rel=1e-13)


def test_an_atom_observed_false_decides_a_wide_program():
    rng = random.Random(1)
    needs = {(rng.randrange(300), rng.randrange(300)) for _ in range(1500)} | {(n, n + 1) for n in range(299)}
    text = "".join(f"needs({a},{b}). " for a, b in needs) + "needs(x,0). needs(x,y). needs(x,z). part(y). part(z)."
    text += "part(N) :- between(0,299,N). 0.01::broken(P) :- part(P). fails(P) :- broken(P)."
    program = pdatalog.Program(text + "fails(P) :- needs(P,Q), fails(Q).")
    assert "direct" in program.plan("broken(0) | not fails(0)")[1]
    answers = program.query("broken(P) | fails(x), not fails(0)", method="exact")
    assert {each.answer: each.probability for each in answers} == pytest.approx(
        dict.fromkeys(["broken(y)", "broken(z)"], 1 / 1.99)
    )
    assert answers.log_evidence == pytest.approx(math.log(0.99**300 * 0.0199))
