"""Compiled queries, against fresh runs and against an enumeration of worlds in exact fractions."""

import pickle
import random
import re
import runpy
from fractions import Fraction
from itertools import repeat

import numpy as np
import oracle
import pytest
from hypothesis import given, settings, strategies as st
from places import ROOT

import pdatalog

STEP = Fraction(1, 10**200)
WEIGHTS = ["0", "1", "0.3", "0.6", "0.125", "1e-40", "0.999999999"]
DIGITS = """
0.5::digit(a,0); 0.3::digit(a,1); 0.2::digit(a,2).
0.1::digit(b,0); 0.1::digit(b,1); 0.8::digit(b,2).
total(S) :- digit(a,X), digit(b,Y), S is X + Y.
big :- total(S), S > 2.
"""


def with_inputs(case):
    """Each weight of a ground clause moves to a fact `w(N)`, so that an input names it. Returns their groups too."""
    strata, groups = [list(stratum) for stratum in case.strata], []
    for stratum in strata:
        for position, clause in enumerate(list(stratum)):
            atoms = [*(atom for _, atom in clause.heads), *clause.positive, *clause.negative]
            is_ground = not any(str(term)[0].isupper() or term == "_" for atom in atoms for term in atom[1:])
            if is_ground and all(weight for weight, _ in clause.heads) and not clause.unequal:
                first = sum(map(len, groups))
                groups.append([("w", f"w{first + n:03}") for n in range(len(clause.heads))])
                rules = [
                    clause._replace(heads=[(None, atom)], positive=(*clause.positive, event))
                    for (_, atom), event in zip(clause.heads, groups[-1])
                ]
                stratum[position], stratum[len(stratum) :] = rules[0], rules[1:]
    return case._replace(strata=strata), groups


def weighted(case, groups, weights, evidence=()):
    weights = iter(weights)
    facts = [oracle.Clause([(str(next(weights)), atom) for atom in group]) for group in groups]
    return case._replace(strata=[facts, *case.strata], evidence=[*case.evidence, *evidence])


def drawn_weights(rng, group):
    while sum(map(Fraction, weights := rng.choices(WEIGHTS, k=len(group)))) > 1:
        pass
    return weights


@pytest.mark.parametrize("generator", oracle.GENERATORS)
@settings(max_examples=settings.default.max_examples // 5)
@given(st.integers(0, 2**32))
def test_one_compiled_query_agrees_with_fresh_runs_and_the_oracle(generator, seed):
    rng, atoms = random.Random(seed), []
    while not atoms:
        case, groups = with_inputs(oracle.random_case(rng, generator, most_worlds=64))
        declared = weighted(case, groups, repeat("0.25"))
        atoms = groups and oracle.world_count(declared) <= 64 and sorted(oracle.exact(declared) or ())
    goal, watched = rng.choice(case.queries), rng.sample(atoms, min(len(atoms), rng.randrange(3)))
    case = case._replace(queries=[goal])
    program = pdatalog.Program(declared.text())
    query = program.compile(oracle.show(goal), inputs="w(_)", observe=list(map(oracle.show, watched)))
    assert query.inputs == [oracle.show(atom) for group in groups for atom in group]
    assert "a circuit" in repr(query)
    for _ in range(3):
        weights = [weight for group in groups for weight in drawn_weights(rng, group)]
        truths = [rng.choice([0, 1, np.nan]) for _ in watched]
        seen = [(atom, bool(truth)) for atom, truth in zip(watched, truths) if not np.isnan(truth)]

        def answers(weights, seen=seen):
            found = oracle.exact(weighted(case, groups, weights, seen))
            return found if found is None else {oracle.show(atom): chance for atom, chance in found.items()}

        numbers, text = [list(map(float, weights))], weighted(case, groups, weights, seen).text()
        if (expected := answers(weights)) is None:
            with pytest.raises(pdatalog.DataError, match="impossible in case 0"):
                query(numbers, [truths])
            continue
        fresh = {each.answer: each.probability for each in pdatalog.Program(text).query(oracle.show(goal))}
        assert set(expected) <= set(query.answers)
        for reference in (expected, fresh):
            wanted = [float(reference.get(answer, 0)) for answer in query.answers]
            assert query(numbers, [truths])[0] == pytest.approx(wanted, rel=1e-6, abs=0), text
        upstream = [rng.choice([-1, 0, 2]) for _ in query.answers]
        slopes = query.gradient(numbers, [upstream], [truths])[0]
        for column in rng.sample(range(len(weights)), min(2, len(weights))):
            moved = answers([Fraction(weight) + STEP * (n == column) for n, weight in enumerate(weights)])
            slope = sum(u * (moved.get(a, 0) - expected.get(a, 0)) for u, a in zip(upstream, query.answers)) / STEP
            assert slopes[column] == pytest.approx(float(slope), rel=1e-6, abs=1e-9), (column, upstream, text)


def test_a_sum_of_digits():
    query = pdatalog.Program(DIGITS).compile("total(S)", inputs="digit(_, _)", observe="big")
    assert query.inputs == [f"digit({image},{digit})" for image in "ab" for digit in range(3)]
    assert (query.answers, query.observed) == ([f"total({total})" for total in range(5)], ["big"])
    assert query() == pytest.approx(np.convolve([0.5, 0.3, 0.2], [0.1, 0.1, 0.8])[None])
    rng = np.random.default_rng(0)
    weights, upstream = rng.dirichlet(np.ones(3), (150, 2)), rng.normal(size=(150, 5))
    assert query(weights.reshape(150, 6)) == pytest.approx(np.array([np.convolve(*pair) for pair in weights]))
    slopes = [[*np.correlate(row, b), *np.correlate(row, a)] for row, (a, b) in zip(upstream, weights)]
    assert query.gradient(weights.reshape(150, 6), upstream) == pytest.approx(np.array(slopes))
    assert query(evidence=[[1], [0]])[:, 4] == pytest.approx([0.16 / 0.42, 0])
    assert pickle.loads(pickle.dumps(query))() == pytest.approx(query())
    assert query(np.zeros((0, 6))).shape == (0, 5)


@pytest.mark.parametrize("budget", [None, 1e-9])
def test_evidence_far_below_the_smallest_double(budget):
    text = "0.5::a. 1e-50::s(X) :- between(1,20,X), a. 2e-50::s(X) :- between(1,20,X), not a."
    query = pdatalog.Program(text).compile("a", inputs="a", observe="s(_)", budget=budget)
    assert ("a circuit of" in repr(query)) == (budget is None)
    truths = [[1] * 20, [1] + [np.nan] * 19]
    assert query(evidence=truths)[:, 0] == pytest.approx([1 / (1 + 2**20), 1 / 3], rel=1e-9)
    assert query.gradient(None, [1], truths)[:, 0] == pytest.approx([2**22 / (1 + 2**20) ** 2, 8 / 9], rel=1e-9)


def test_a_rare_observed_input_leaves_no_noise_in_its_slope():
    query = pdatalog.Program("0.5::a. 0.3::b. 0.7::c. q :- a, b. q :- a, c.").compile("q", inputs="a", observe="a")
    assert not query.gradient(np.logspace(-90, -10, 20)[:, None], [1], [1]).any()


def test_inputs_are_every_matching_event():
    program = pdatalog.Program(
        "0.5::e(2,2). 0.4::e(10,10). 0.3::e(2,2). 0.2::e(1,2). 0.1::any(X). q :- e(2,2), any(7)."
    )
    query = program.compile("q", inputs=["e(X, X)", "any(_)"])
    assert query.inputs == ["e(2,2)", "e(2,2)#2", "e(10,10)", "any(7)"]
    program.add("q.")
    assert query([1, 0, 0, 0.25]) == 0.25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": np.zeros((2, 5))}, r"shape \(2, 5\), and needs \(cases, 6\)"),
        ({"weights": [["a"] * 6]}, "not an array of numbers"),
        ({"weights": [[0] * 6, [0, np.nan, 0, 0, 0, 0]]}, r"case 1, the weight for `digit\(a,1\)` is nan"),
        ({"weights": [[0, 0, 0, 0.5, 0.5, 0.5]]}, r"`digit\(b,0\)` and its alternatives sum to 1.5"),
        ({"evidence": [[0.5]]}, "the evidence for `big` is 0.5"),
        ({"weights": np.zeros((2, 6)), "evidence": np.zeros((3, 1))}, "2 and 3 rows"),
        ({"weights": np.zeros((3, 6)), "evidence": [[0], [1], [1]]}, "impossible in case 1, and in 1 more"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    query = pdatalog.Program(DIGITS).compile("total(S)", inputs="digit(_, _)", observe="big")
    with pytest.raises(pdatalog.Error, match=message):
        query(**arguments)


@pytest.mark.parametrize(
    ("goal", "arguments", "message"),
    [
        ("big", {"inputs": "total(_)"}, "nothing with a weight matches"),
        ("big", {"inputs": "digit(c, _)"}, "nothing with a weight matches"),
        ("big", {"inputs": "big & big"}, "an input is an atom"),
        ("big", {"inputs": 3}, "a pattern is text"),
        ("big", {"observe": "digit(c, _)"}, "nothing that could be observed"),
        ("likely", {"inputs": "digit(_, _)"}, "through `prob`"),
        ("likely", {"observe": "total(_)"}, "through `prob`"),
    ],
)
def test_bad_patterns_are_named(goal, arguments, message):
    with pytest.raises(pdatalog.Error, match=message):
        pdatalog.Program(DIGITS + "likely :- P = prob(big), P > 0.1.").compile(goal, **arguments)


def test_the_torch_layer_has_the_right_gradient():
    torch = pytest.importorskip("torch")
    layer = pdatalog.Program(DIGITS).compile("total(S)", inputs="digit(_, _)", observe="big").to_torch()
    evidence = torch.tensor([[1], [0], [torch.nan]])
    for shape in [(3, 6), (1, 6), (6,)]:
        weights = (torch.rand(shape, dtype=torch.float64) / 4 + 0.01).requires_grad_()
        assert torch.autograd.gradcheck(lambda weights: layer(weights, evidence), weights)
    chances = torch.randn(50, 2, 3).softmax(-1).flatten(1)
    assert layer(chances).dtype == torch.float32 and layer(chances).sum(1).allclose(torch.ones(50))
    assert pickle.loads(pickle.dumps(layer))().shape == (1, 5)


@pytest.mark.parametrize("name", ["hmm_6", "bloodtype_8", "dice_3", "smokers_6", "cycgrid_3", "nonlinear_6"])
def test_the_weights_of_rules_and_disjunctions_as_inputs(name):
    text = runpy.run_path(str(ROOT / "benchmarks/workloads.py"))["generate"](name)
    goal, heads = re.search(r"query\((.*)\)\.", text)[1], set(re.findall(r"::(\w+)\(([^)]*)\)", text))
    inputs = sorted({f"{head}({re.sub(r'[^,]+', '_', arguments)})" for head, arguments in heads})
    circuit, solved = (pdatalog.Program(text).compile(goal, inputs=inputs) for _ in range(2))
    solved._cases._plan = None
    rng = np.random.default_rng(0)
    weights = circuit.weights * rng.choice([0, 0.7, 1], (2, len(circuit.inputs)), p=[0.03, 0.47, 0.5])
    upstream = np.eye(len(circuit.answers))[[0, -1]]
    assert circuit(weights) == pytest.approx(solved(weights), rel=1e-9)
    assert circuit.gradient(weights, upstream) == pytest.approx(solved.gradient(weights, upstream), abs=1e-9)


def test_the_example_learns_digits_from_their_sums(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(ROOT / "examples/digit_sums.py"))
    assert float(capsys.readouterr().out.partition("%")[0]) > 90


def test_many_entities_with_a_common_cause():
    text = """0.3::flu. 0.4::cold :- flu. 0.2::cold. 0.1::weak(X) :- between(1,300,X). any :- ill(_).
    0.02::ill(X) :- weak(X), flu. 0.01::ill(X) :- weak(X), not cold. asked(1) :- flu. asked(2) :- ill(7)."""
    for goal, observe, truths in [("asked(_)", "ill(_)", [1, np.nan, 0] * 100), ("any", "cold", [0])]:
        circuit, solved = (pdatalog.Program(text).compile(goal, inputs="weak(_)", observe=observe) for _ in range(2))
        solved._cases._plan, upstream = None, np.ones(len(circuit.answers))
        assert circuit(None, truths) == pytest.approx(solved(None, truths), rel=1e-9)
        assert circuit.gradient(None, upstream, truths) == pytest.approx(solved.gradient(None, upstream, truths))
