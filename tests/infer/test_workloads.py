"""Programs far beyond the oracle, against answers that other methods found."""

from itertools import islice

import pytest
from methods import Counted
from workloads import generate

import pdatalog
from pdatalog.infer import strategy
from pdatalog.infer.apart import apart
from pdatalog.infer.diagrams import diagrams
from pdatalog.infer.elimination import plan


def assert_answers(text, expected):
    answers = [answer for table in pdatalog.Program(text).run(method="exact") for answer in table]
    found = {answer.answer: answer.probability for answer in answers}
    right = {atom: float(chance) for atom, chance in map(str.split, expected.read_text().splitlines())}
    for atom in found.keys() | right.keys():
        allowed = min(1e-10, 1e-6 * right[atom]) if atom in right else 1e-14
        assert abs(found.get(atom, 0) - right.get(atom, 0)) <= allowed, atom


@pytest.mark.parametrize(
    "name",
    [
        *("bloodtype_500", "clique_10", "crosslinks_500_50", "cycgrid_8", "daggrid_16", "densesmokers_12"),
        *("diagnosis_200_15", "dice_100", "hmm_10000", "network_60", "nonlinear_80", "retrieval_10000"),
        *("safejoin_100000", "smokers_50", "threehop_300_6", "tree_30", "unsafejoin_20"),
    ],
)
def test_family(shared, name):
    assert_answers(generate(name), shared / "workloads" / "answers" / f"{name}.expected")


@pytest.mark.parametrize("name", ["alarm", "andes", "child", "hailfinder", "hepar2", "insurance", "pigs", "win95pts"])
def test_bayesian_network(shared, name):
    folder = shared / "workloads" / "bayes"
    assert_answers((folder / f"{name}.pl").read_text(), folder / f"{name}.expected")


def test_small_weights_on_wide_cycles_stay_exact(monkeypatch):
    """Doubles are enough, though it takes a second run to show it."""
    precisions = plan._precisions
    monkeypatch.setattr(plan, "_precisions", lambda in_pairs: islice(precisions(in_pairs), 1 if in_pairs else None))
    text = generate("crosslinks_500_50").replace("0.3::", "0.1::").replace("0.5::", "0.2::")
    program = pdatalog.Program(text)
    [exact], [bounded] = program.run(method="exact", budget=300), program.run(method="sample", seed=3)
    intervals = {answer.answer: (answer.lower, answer.upper) for answer in bounded}
    assert sum(not intervals[each.answer][0] <= each.probability <= intervals[each.answer][1] for each in exact) <= 2


def test_a_wide_but_regular_program_is_exact():
    facts = "".join(f"0.2::s({i}). " for i in range(30))
    program = pdatalog.Program(facts + "n(X) :- between(0,29,X). r(X) :- s(X). r(Z) :- r(X), r(Y), X < Y, n(Z).")
    assert program.probability("r(0)") == pytest.approx(1 - 0.8 * (0.8**29 + 29 * 0.2 * 0.8**28), abs=1e-10)


@pytest.mark.parametrize(
    ("name", "goal", "method", "words"),
    [("anytwo_60", "t", diagrams, "decision diagram over 60"), ("ancestry_150", "reach(X)", apart, "answers apart")],
)
def test_what_is_too_wide_to_eliminate_is_still_exact(name, goal, method, words, monkeypatch):
    program, counted = pdatalog.Program(generate(name)), Counted(method)
    assert "elimination would need" in (line := program.plan(goal)[1])
    assert words in line
    order = strategy.Order(tuple(counted if each is method else each for each in strategy.EXACT))
    monkeypatch.setitem(strategy.ORDERS, "exact", order)
    assert {answer.method for answer in program.query(goal, method="exact")} == {"exact"}
    assert counted.answered
