"""Whatever rules read an estimated `prob`, their answers' intervals hold the exact probabilities."""

import random

import pytest

import pdatalog

BASE = """
0.5::a. 0.502::b. 0.2::c. 0.00001::rare. 0.7::coin.
0.5::t(d1). 0.502::t(d2). 0.2::t(d3). 0.9::t(d4). 0.498::t(d5).
s(D, P) :- P = prob(t(D)).
label(4, low). label(5, mid). label(9, high).
"""
RULES = [
    "r :- P = prob(a) & P > 0.499 & P < 0.501.",
    "r :- P = prob(a) & P = 0.5.",
    "r :- 0.5 = prob(a).",
    "r :- P = prob(a) & P != 0.5.",
    "r :- P = prob(a) & abs(P - 0.5) < 0.0001.",
    "r :- P = prob(a) & (P - 0.5) ** 2 < 0.0000001.",
    "r :- P = prob(a) & 1 / (P - 0.49999) > 10000.",
    "r :- P = prob(a) & P * 1000 mod 2 < 0.1.",
    "r :- P = prob(a) & Q = prob(b) & abs(Q - P - 0.002) < 0.00001.",
    "r :- P = prob(a) & Q = prob(b) & P < Q.",
    "4 * P * (1 - P)::r :- P = prob(a).",
    "P::x :- P = prob(a). r :- coin & not x.",
    "P::x :- P = prob(a). y :- x & coin. r :- x & not y.",
    "P::x :- P = prob(a). r :- Q = prob(x) & Q > 0.4999 & Q < 0.5001.",
    "P::r(1); 1 - P::r(2) :- P = prob(c).",
    "P::r(1); 0.1::r(2) :- P = prob(a).",
    "0.2::r(1); 0.3::r(2) :- P = prob(a) & P >= 0.5.",
    "@exclusive r(D). P / 3::r(D) :- s(D, P). 0.1::r(none).",
    "0.3::r. P::r :- P = prob(c).",
    "r :- P = prob(a) & P >= 0.5. \\+r :- Q = prob(b) & Q < 0.502.",
    "r(D) :- s(D, 0.5).",
    "r(D) :- s(D, _) & not s(D, 0.5).",
    "r(D) :- s(D, P) & not (s(_, Q) & Q > P & Q < 0.6).",
    "r(L) :- s(_, P) & B = P * 10 // 1 & label(B, L).",
    "r(D) :- s(D, P) & B = P * 10 // 1 & not label(B, low).",
    "r(count<D>) :- s(D, P) & P >= 0.5.",
    "n(count<D>) :- s(D, P) & P >= 0.5. r :- n(3).",
    "n(sum<P>) :- s(_, P). r :- n(S) & abs(S - 2.6) < 0.0001.",
    "n(avg<P>) :- s(_, P) & P >= 0.5. r :- n(S) & abs(S - 0.634) < 0.0001.",
    "n(min<P>) :- s(_, P) & P >= 0.5. r :- n(0.5).",
    "n(max<P>) :- s(_, P) & P < 0.6. r(D) :- n(P) & s(D, P).",
    "r(argmax<P, D>) :- s(D, P) & P < 0.6.",
    "r(top<3, P, D>) :- s(D, P).",
    "r(top<2, P, D>, top<2, 0 - P, D>) :- s(D, P).",
    "n(B, count<D>) :- s(D, P) & B = P * 10 // 1. r :- n(5, 2).",
    "v(P) :- P = prob(a). v(P) :- P = prob(t(d1)). 0.5::r :- v(P).",
    "v(P) :- P = prob(a) ; P = prob(t(d1)). n(count<P>) :- v(P). r :- n(1).",
    "near(X) :- abs(X - 0.5) < 0.0001. r :- P = prob(a) & near(P).",
    "k(X) :- P = prob(a) & between(1, P * 10, X). 0.5::r :- k(X).",
    "r :- P = prob(rare) & P > 0.",
    "0.5::w(0.5). r :- P = prob(a) & Q = prob(w(P)) & Q > 0.1.",
    "d(0, 1). d(N + 1, S * P) :- d(N, S) & N < 3 & P = prob(a). r :- d(3, 0.125).",
]


def sampled(program, goal, seed=0):
    return {each.answer: each for each in program.query(goal, method="sample", tolerance=0.02, seed=seed)}


def assert_enclosed(rules, seeds):
    program = pdatalog.Program(BASE + rules)
    arity = next(each.arity for each in program.predicates() if each.name == "r")
    goal = f"r({', '.join('XY'[:arity])})" if arity else "r"
    exact = {each.answer: each.probability for each in program.query(goal, method="exact")}
    for seed in seeds:
        found = sampled(program, goal, seed)
        for answer in found.keys() | exact.keys():
            if answer not in found and "count" in rules:
                # Other counts are not listed, so the one that is must be in doubt.
                assert all(each.lower == 0 for each in found.values())
            else:
                assert found[answer].lower - 1e-12 <= exact.get(answer, 0) <= found[answer].upper + 1e-12, rules


@pytest.mark.parametrize("rules", RULES)
def test_the_interval_holds(rules):
    assert_enclosed(rules, range(3))


@pytest.mark.parametrize("seed", range(20))
def test_random_arithmetic(seed):
    draw = random.Random(seed)

    def expression(depth):
        if not depth:
            return draw.choice(["P", "Q", "(P - 0.5)", "0.5", "2"])
        shapes = [
            "({} + {})",
            "({} - {})",
            "({} * {})",
            "min({}, {})",
            "max({}, {})",
            "abs({})",
            "({} ** 2)",
            "exp({})",
        ]
        shapes += ["({} / (abs({}) + 0.01))", "({} // 0.25)", "({} mod 0.25)", "sqrt(abs({}))", "log(abs({}) + 0.1)"]
        return draw.choice(shapes).format(expression(depth - 1), expression(depth - 1))

    rules = f"v(D, V) :- s(D, P) & Q = prob(b) & V = {expression(3)}. "
    values = [each.bindings for each in pdatalog.Program(BASE + rules).query("v(D, V)")]
    assert_enclosed(rules + " ".join(f"r({each['D']}) :- v({each['D']}, {each['V']!r})." for each in values), [seed])


@pytest.mark.parametrize(
    ("rules", "goal", "expected"),
    [
        ("r(D) :- s(D, P) & P > 0.7.", "r(D)", {"r(d4)": 1}),
        ("r :- P = prob(a) & P > 0.4 & P < 0.6.", "r", {"r": 1}),
        ("r :- P = prob(a) & P > 0.6 & P < 0.7.", "r", {"r": 0}),
        ("P::r :- P = prob(c).", "r", {"r": 0.2}),
        ("P::r :- s(_, P) & P < 0.3.", "not r", {"not r": 0.8}),
        ("P * (1 - P)::r :- P = prob(c).", "r", {"r": 0.16}),
        ("P::r(1); 1 - P::r(2) :- P = prob(c).", "r(X)", {"r(1)": 0.2, "r(2)": 0.8}),
        ("r(argmax<P, D>) :- s(D, P).", "r(D)", {"r(d4)": 1}),
        ("n(max<P>) :- s(_, P). r(D) :- n(P) & s(D, P).", "r(D)", {"r(d4)": 1}),
        ("r(count<D>) :- s(D, P) & P > 0.3.", "r(N)", {"r(4)": 1}),
        ("n(count<D>) :- s(D, P) & P >= 0.5. r :- n(N) & N > 0.", "r", {"r": 1}),
    ],
)
def test_the_interval_is_narrow_where_it_can_be(rules, goal, expected):
    found = sampled(pdatalog.Program(BASE + rules), goal)
    for end in ("lower", "upper"):
        assert {answer: getattr(each, end) for answer, each in found.items()} == pytest.approx(expected, abs=0.07)


def test_a_query_can_read_prob_itself_and_be_given_by_a_rule():
    program = pdatalog.Program(BASE + "query(t(D)) :- s(D, P) & P > 0.7.")
    assert [each[3:] for each in sampled(program, "P = prob(a) & P = 0.5").values()] == [(0, 1, "sample")]
    assert [each[3:] for each in sampled(program, "s(d1, 0.5)").values()] == [(0, 1, "sample")]
    ((answer,),) = program.run(method="sample")
    assert answer.answer == "t(d4)" and 0.89 < answer.lower < 0.9 < answer.upper < 0.91


def test_a_number_without_bounds_does_not_name_its_answer():
    found = sampled(pdatalog.Program(BASE + "r(Y) :- P = prob(a) & Y = 1 / (P - 0.50001)."), "r(Y)")
    assert [each[3:] for each in found.values()] == [(0, 1, "sample")]


def test_only_queries_above_an_estimate_are_marked():
    program = pdatalog.Program(BASE + "sure. r :- P = prob(a) & P > 0.1. q :- P = prob(sure) & P > 0.1.")
    assert [answers[0].method for answers in program.run(["r", "q"], method="sample")] == ["sample", "exact"]
