"""Weights near 0 and 1, against exact fractions."""

import math
import random
import re
from fractions import Fraction

import hypothesis
import numpy as np
import oracle
import pytest
from hypothesis import strategies as st
from methods import only_small
from workloads import generate

import pdatalog
from pdatalog.common import precision
from pdatalog.common.deadline import Call, Stopwatch, now, within
from pdatalog.infer import settings, sieve, strategy
from pdatalog.infer.apart import apart
from pdatalog.infer.bounds import bounds, vacuous
from pdatalog.infer.diagrams import diagrams
from pdatalog.infer.elimination import elimination, network, plan
from pdatalog.infer.elimination.double_double import as_pairs
from pdatalog.infer.problem import OutOfTime, TooHard
from pdatalog.infer.strategy import Order

WEIGHTS = ["1e-7", "3e-18", "2e-60", "0.5", "0.999999999", "0.999999999999997", "0.9999999999999999"]
SHARES = [
    ["0.999999999", "1e-10"],
    ["0.5", "0.499999999999"],
    ["0.999999999999999", "3e-16", "7e-16"],
    ["0.7", "0.2999999", "9.9999e-8"],
]


def drawn(seed, generator):
    """The oracle's programs, with disjunctions that leave almost nothing over."""
    rng = random.Random(seed)

    def extreme(clause):
        if len(clause.heads) < 2:
            return clause
        shares = rng.choice([shares for shares in SHARES if len(shares) == len(clause.heads)])
        return clause._replace(heads=[(share, atom) for share, (_, atom) in zip(shares, clause.heads)])

    case = oracle.random_case(rng, generator, WEIGHTS)
    case = case._replace(strata=[list(map(extreme, stratum)) for stratum in case.strata])
    return case.text(rng), oracle.solve(case)


def assert_right(text, expected, method):
    answers = {each.answer: each for table in pdatalog.Program(text).run(method=method) for each in table}
    assert {atom for atom, right in expected.items() if right > 1e-300} <= answers.keys(), text
    for atom, answer in answers.items():
        right = expected.get(atom, 0)
        if answer.method == "exact":
            assert abs(answer.probability - right) <= max(min(1e-10, 1e-6 * right), 1e-305), f"{answer} in\n{text}"
        else:
            assert answer.lower <= right <= answer.upper + 1e-305, f"{answer} in\n{text}"


def precisions_from_pairs(_, real=plan._precisions):
    return (each for each in real(True) if each.digits > 20)


def only_doubles(_, real=plan._precisions):
    doubles = next(real(False))
    return iter([doubles, doubles._replace(slowdown=1e20)])


def refuse(*_):
    raise TooHard("another method")


# A value of `method`, the order that it stands for, and further changes.
WAYS = [
    ("exact", Order(strategy.EXACT), []),
    ("exact", Order((diagrams,)), []),
    ("exact", Order(strategy.EXACT), [(plan, "_precisions", precisions_from_pairs)]),
    (
        "exact",
        Order(strategy.EXACT),
        [(plan, "_precisions", precisions_from_pairs), (network, "_PARENTS_OF_A_TABLE", 0)],
    ),
    ("bounds", Order((), (bounds,)), [(strategy, "NESTED", Order((), (vacuous,)))]),
    ("bounds", Order((only_small, apart), (bounds,)), [(strategy, "NESTED", Order((only_small,), (vacuous,)))]),
    ("bounds", Order((elimination,), (bounds,)), [(plan, "_precisions", only_doubles)]),
    ("sieve", strategy.ORDERS["sieve"], [(sieve, "MOST_CONJUNCTIONS", 8)]),
]


@pytest.mark.parametrize("generator", oracle.GENERATORS)
@hypothesis.settings(max_examples=hypothesis.settings().max_examples // 3)
@hypothesis.given(st.integers(0, 2**32))
def test_every_method(generator, seed):
    text, expected = drawn(seed, generator)
    for method, order, changes in WAYS if expected is not None else []:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(strategy.ORDERS, method, order)
            # Sampling would only look, for a whole budget, for one world that fits the evidence.
            patch.setattr(strategy, "sampling", refuse)
            for change in changes:
                patch.setattr(*change)
            try:
                assert_right(text, expected, method)
            except pdatalog.BudgetError:
                if method == "exact":
                    raise


@pytest.mark.parametrize("method", ["bounds", "sample"])
def test_the_negation_of_a_nearly_sure_estimate_is_possible(method):
    text = "0.99::e(X,Y) :- between(1,10,X), between(1,10,Y), X != Y. r(1). r(Y) :- r(X), e(X,Y)."
    [answer] = pdatalog.Program(text).query("not r(10)", method=method, budget=0.5, tolerance=0.05)
    assert answer.lower <= 2.0000000000001585e-18 <= answer.upper


@pytest.mark.parametrize(
    ("text", "query", "right"),
    [
        ("0.999999999::a; 1e-10::b.", "b | not a", 0.1),
        ("0.999999999999::a.", "not a", 1e-12),
        ("0.9999999999999999::a.", "not a", 1e-16),
        ("0.99999999999999999999::a.", "not a", 1e-20),
        ("0.99999999999999999999::a(1). 0.5::a(2).", "not a(1)", 1e-20),
        ("0.5::a; 0.499999999999::b.", "not a, not b", 1e-12),
        ("0.5::a; (0.5 - 3e-12)::b.", "not a, not b", 3e-12),
        ("1/3::a; 1/3::b; 1/3::c.", "not a, not b, not c", 0),
        ("1/3::a; 1/3::b; (1/3 - 1e-12)::c.", "not a, not b, not c", 1e-12),
        ("1/3::a; (2/3 - 1e-9)::b; 1e-10::c.", "c | not a, not b", 0.1),
        ("1/7::a; 0.857142857::b.", "not a, not b", 1e-9 / 7),
        ("0.1::a; 0.2::b; 0.7::c.", "not a, not b, not c", 0),
        ("(1/3 + 1/3 + 1/3)::a.", "not a", 0),
        ("(1 - 1e-12)::a.", "not a", 1e-12),
        ("(1 - 1e-20)::a.", "not a", 1e-20),
        ("(1 - 1e-250)::a.", "not a", 1e-250),
        ("(1 - 2 ** (-45))::a.", "not a", 2**-45),
        ("(1 - 1e-20)::a; 1e-21::b.", "b | not a", 0.1),
        ("(1 - 1e-20)::a; 1e-21::b.", "not a, not b", 9e-21),
        ("(1 - 0.999999999999)::a.", "a", 1e-12),
        ("exp(-1e-18)::a.", "not a", 1e-18),
        ("(1 - exp(-1e-18))::a.", "a", 1e-18),
        ("((1 - 1e-20) ** 1000)::a.", "not a", 1e-17),
        ("sqrt(1 - 2e-20)::a.", "not a", 1e-20),
        ("min(1, 1 / (1 + 1e-20))::a.", "not a", 1e-20),
        ("@param p = 0.999999999999. p::a.", "not a", 1e-12),
        ("@param p = 0.999999999999. (1 - p)::a.", "a", 1e-12),
        ("@param q = 1e-30. @param p = 1 - q. p::a.", "not a", 1e-30),
        ("w(0.999999999999). P::a :- w(P).", "not a", 1e-12),
        ("w(1, 1e-30). w(2, 0.5). (1 - Q)::a(X) :- w(X, Q).", "not a(1)", 1e-30),
        ("w(1e-30). (1 - Q)::a; Q::b :- w(Q).", "not a, not b", 0),
        ("w(1e-30). (1 - Q)::a; (Q / 4)::b :- w(Q).", "b | not a", 0.25),
        ("@exclusive c(X). 0.6::c(1). 0.399999999999::c(2).", "not c(1), not c(2)", 1e-12),
    ],
)
@pytest.mark.parametrize("method", ["exact", "sieve"])
def test_complements_come_from_what_was_written(text, query, right, method):
    [answer] = pdatalog.Program(text).query(query, method=method)
    assert answer.probability == pytest.approx(right, rel=1e-11, abs=0)


@pytest.mark.parametrize("unlikely", ["1e-20", "2.551e-15", "1.2355e-14", "7.77777e-13"])
def test_the_gradient_of_a_disjunction_that_leaves_almost_nothing(unlikely):
    chance = float(unlikely) / 2.5
    text = f"@param q = {chance}. (1 - {unlikely})::a; q::b. {unlikely}::z. e :- not a, not b. e :- z."
    z, rest = float(unlikely), float(unlikely) - chance
    slope = z * (1 - z) / (z + rest * (1 - z)) ** 2
    assert pdatalog.Program(text).gradient("z | e")["q"] == pytest.approx(slope, rel=1e-9)


def test_weights_from_a_file(tmp_path):
    (tmp_path / "up.csv").write_text("part,p\npump,0.999999999999\n")
    (tmp_path / "up.pdl").write_text('@input up(part) from "up.csv" weight p.')
    program = pdatalog.Program()
    program.include(tmp_path / "up.pdl")
    assert program.probability("not up(pump)") == 1e-12


def test_a_double_stands_for_its_shortest_decimal():
    rng = random.Random(0)
    weights = [round(1 - 10 ** rng.uniform(-16, -2), rng.randint(3, 17)) for _ in range(2000)]
    written = [Fraction(repr(weight)) for weight in weights]
    assert precision.complement(np.array(weights)) == pytest.approx([float(1 - w) for w in written], rel=1e-13, abs=0)
    lacking = [float(exact - Fraction(weight)) for exact, weight in zip(written, weights)]
    assert precision.residual(np.array(weights)) == pytest.approx(lacking, abs=1e-30)


def test_numerals_that_a_double_cannot_hold():
    assert precision.lost_complement("0." + "9" * 20) == 1e-20
    for text in ("0.999999999", "1.00000000000000000000", "0.99999999900000000000", f"{0.999999999999:.18e}"):
        assert precision.lost_complement(text) is None


def test_the_sieve_keeps_what_evidence_scales_back_up():
    program = pdatalog.Program("1e-190::a. 1e-150::b. c :- a, b.")
    assert program.query("c | a", method="sieve")[0].probability == 1e-150


def test_pairs_have_thirty_digits():
    def exact(numbers):
        return [Fraction(number.real) + Fraction(number.imag) for number in np.asarray(numbers).reshape(-1).tolist()]

    left, right = (as_pairs(row) / as_pairs([7.0]) for row in np.random.default_rng(0).uniform(0.5, 1, (2, 50)))
    for found, operation in ((left * right, math.prod), (left + right, sum), (left / right, lambda p: p[0] / p[1])):
        assert all(abs(f / operation(p) - 1) < 1e-30 for f, *p in zip(exact(found), exact(left), exact(right)))


def test_a_large_cycle_is_exact_without_a_long_double(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    text = re.sub(r"[0-9.]+::", "0.16::", generate("cycgrid_8"))
    [[answer]] = pdatalog.Program(text).run(method="exact", budget=300)
    assert answer.probability == pytest.approx(2.63538727679e-08, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("spent", "seconds", "memory", "words"),
    [
        (0, 450, 0, "about 450 s, which is over the budget of 30 s"),
        (25, 27, 0, "about 27 s, which is over the 5 s left of the budget of 30 s"),
        (0, 7.7, 9e9, "about 9 GB for its tables, and the limit on memory"),
    ],
)
def test_a_refusal_names_the_limit_that_was_hit(spent, seconds, memory, words):
    call = Call.of(30)._replace(stopwatch=Stopwatch(now, spent))
    with within(call), pytest.raises(TooHard, match=words) as refusal:
        settings.Budget(30).require(seconds, memory)
    assert isinstance(refusal.value, OutOfTime) == (not memory)
