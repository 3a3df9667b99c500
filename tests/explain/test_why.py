"""The sieve, explanations, formulas, gradients and learning."""

import itertools
import math
import random
import re

import oracle
import pytest
import sympy
from hypothesis import given, reject, strategies as st
from places import EXAMPLES

import pdatalog

seeds = st.integers(0, 2**32)
every_generator = pytest.mark.parametrize("generator", oracle.GENERATORS)


def drawn(seed, generator):
    """A case with possible evidence and an answer, the answers, and one of them."""
    rng = random.Random(seed)
    while not (expected := oracle.solve(case := oracle.random_case(rng, generator))):
        pass
    return case, expected, rng.choice(sorted(expected))


@every_generator
@given(seeds)
def test_the_sieve_agrees_with_the_oracle(generator, seed):
    case, expected, _ = drawn(seed, generator)
    try:
        answers = [answer for table in pdatalog.Program(case.text()).run(method="sieve") for answer in table]
    except pdatalog.BudgetError:
        reject()
    assert {each.answer: each.probability for each in answers if each.probability} == pytest.approx(expected, abs=1e-12)


def test_the_sieve_refuses_too_many_terms():
    program = pdatalog.Program("0.1 a(N) :- between(1,17,N). any :- a(_). most :- a(N), N > 1.")
    assert program.probability("most", method="sieve") == pytest.approx(1 - 0.9**16)
    with pytest.raises(pdatalog.BudgetError, match="auto"):
        program.query("any", method="sieve")


@every_generator
@given(seeds)
def test_proofs_are_ranked_and_never_likelier_than_their_answer(generator, seed):
    case, expected, goal = drawn(seed, generator)
    explanation = pdatalog.Program(case.text()).explain(goal)
    chances = [proof.probability for proof in explanation.proofs]
    assert chances == sorted(chances, reverse=True) and 0 < chances[0] <= expected[goal] + 1e-12, case.text()
    assert all(proof.steps[0].text == goal for proof in explanation.proofs)
    if explanation.terms:
        assert math.fsum(explanation.terms) / (explanation.evidence_probability or 1) == pytest.approx(expected[goal])


@every_generator
@given(seeds)
def test_every_failure_has_a_reason(generator, seed):
    case, _, goal = drawn(seed, generator)
    program = pdatalog.Program(case.text())
    unknown = re.sub(r"\(\w+", "(z", goal) if "(" in goal else "z"
    assert program.explain(unknown).reasons[0].text.startswith(unknown)


def test_figure_5():
    explanation = pdatalog.load(EXAMPLES / "frommholz_figure5.pdl").explain("globalimply(c1,c6)")
    assert "0.045 + 0.09 - 0.00405 = 0.13095" in str(explanation)
    assert [(step.depth, step.text, step.place.line) for step in explanation.proofs[0].steps] == [
        (0, "globalimply(c1,c6)", 10),
        (1, "globalimply(c1,c3)", 8),
        (2, "localimply_o(c1,c3)", 5),
        (1, "localimply_o(c3,c6)", 6),
    ]
    assert explanation.sensitivities[0].slope == pytest.approx(0.3 * (1 - 0.045))
    formula = pdatalog.load(EXAMPLES / "figure5_parameters.pdl").formula("globalimply(c1,c6)")
    assert formula == sympy.sympify("down**2*up + down**2 - down**4*up")


def test_the_best_proofs_among_very_many():
    rng = random.Random(1)
    weights = {edge: round(rng.uniform(0.1, 0.9), 3) for edge in itertools.permutations(range(7), 2)}
    facts = "".join(f"{weight} e({a},{b}). " for (a, b), weight in weights.items())
    program = pdatalog.Program(facts + "r(0). r(Y) :- r(X), e(X,Y).")
    paths = [(0, *middle, 6) for length in range(6) for middle in itertools.permutations(range(1, 6), length)]
    chances = sorted(math.prod(weights[edge] for edge in itertools.pairwise(path)) for path in paths)
    assert [proof.probability for proof in program.explain("r(6)", proofs=8).proofs] == pytest.approx(chances[:-9:-1])


def test_evidence_changes_the_proofs():
    program = pdatalog.Program("0.9 a. 0.1 b. 0.5 c. p :- a. p :- b, not c. seen :- b.")
    [proof] = program.explain("p", evidence="not a & seen").proofs
    assert (proof.probability, [step.text for step in proof.steps]) == (0.5, ["p", "b", "not c"])


def test_a_proof_that_no_world_has_is_not_shown():
    program = pdatalog.Program("0.5 a; 0.5 b. p :- a, not a. p :- b, not a, not b. p :- not a, not b. p :- b.")
    assert [proof.probability for proof in program.explain("p").proofs] == [0.5]


def test_proofs_show_no_helper():
    program = pdatalog.Program("""
        n(1). n(2). 0.5 m(2). 0.5::\\+p(3). total(sum<X>) :- n(X).
        p(X + 1) :- n(X), (m(X) ; X > 5), not (n(Y), Y > X), total(3), P = prob(m(_)), P > 0.
    """)
    assert [step.text for step in program.explain("p(X)").proofs[0].steps] == [
        *("p(3)", "n(2)", "m(2)", "not (n(Y), Y > X), with X = 2", "total(3)", "P = prob(m(_)), with P = 0.5"),
        *("0.5 > 0", "3 = 2+1", "nothing inhibits it"),
    ]


def test_why_not_finds_the_missing_fact():
    program = pdatalog.Program("e(a,b). 0.5 open(a). p(X,Y) :- e(X,Y), open(X), open(Y).")
    assert [step.text for step in program.explain("p(a,b)").reasons] == [
        "p(a,b) does not follow",
        "open(b) fails after, for one, e(a,b) & open(a)",
        "open(b): no fact or rule head matches it",
    ]
    assert "evidence" in program.explain("open(a)", evidence="not open(a)").reasons[0].text


def test_a_deep_proof():
    program = pdatalog.Program("0.999 e(A,B) :- between(1,3000,B), A = B - 1. r(0). r(B) :- r(A), e(A,B).")
    assert program.explain("r(3000)").proofs[0].probability == pytest.approx(0.999**3000)


def test_text_stays_text_in_graphs_pages_and_formulas():
    program = pdatalog.Program(r"""0.5 t('<b>"\\x$}\x1b\'). p :- t(_).""")
    explanation = program.explain("p")
    assert '<b>"' not in explanation._repr_html_() + program.query("t(X)")._repr_html_() + explanation.to_dot()
    assert "\x1b" not in str(explanation)
    assert "$" not in pdatalog.latex(program.formula("p", facts=True))


def test_weights_as_expressions_and_facts_as_symbols():
    program = pdatalog.Program("""
        @param down = 0.4. @param half = down / 2. @param w = 0.
        size(a,2). down / N :: p(X) :- size(X,N). half :: q. 1 / (1 + exp(-w)) :: r. 0.5 s. 0.1 s.
    """)
    assert program.formula("p(a) & q & r").equals(sympy.sympify("down**2 / (4 * (1 + exp(-w)))"))
    assert program.gradient("p(a) & q & r") == pytest.approx({"down": 0.1, "w": 0.01})
    assert {symbol.name for symbol in program.formula("s & q", facts=True).free_symbols} == {"down", "s", "s#2"}
    assert program.gradient("s", facts=True) == pytest.approx({"down": 0, "w": 0, "s": 0.9, "s#2": 0.5})


@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_gradients_at_the_ends_of_the_range(value):
    program = pdatalog.Program(f"@param p = {value}. p::a. p::b :- a. p::a :- b. 0.5 b.")
    assert program.gradient("a & b")["p"] == pytest.approx(float(program.formula("a & b").diff("p").subs("p", value)))


@pytest.mark.parametrize("rule", ["P::b :- P = prob(a).", "w(X) :- X = p. s(sum<X>) :- w(X). S::b :- s(S)."])
def test_a_parameter_is_never_silently_lost(rule):
    program = pdatalog.Program("@param p = 0.5. p::a. " + rule)
    for call in (program.formula, program.gradient, lambda goal: program.fit([{goal: True}])):
        with pytest.raises(pdatalog.ProgramError, match="cannot be followed"):
            call("b")


def test_fully_observed_weights_are_frequencies():
    program = pdatalog.Program("@param p = 0.2. @param q = 0.2. @param r = 1. p::a; q::b. r::c :- a.")
    examples = [{"a": True, "c": True}, *[{"a": True, "c": False}] * 3, *[{"b": True}] * 5, {"a": False, "b": False}]
    assert program.fit(examples) == pytest.approx({"p": 0.4, "q": 0.5, "r": 0.25}, abs=1e-4)
    assert program.probability("c") == pytest.approx(0.1, abs=1e-4)


def test_learning_stays_within_the_range():
    program = pdatalog.Program("@param p = 0.2. @param q = 0.2. @param r = 0.5. p::a; q::b. r::c.")
    examples = [{"a": True, "c": False}, *[{"b": True}] * 3]
    assert program.fit(examples) == pytest.approx({"p": 0.25, "q": 0.75, "r": 0}, abs=1e-4)


@pytest.mark.parametrize("evidence", ["", "evidence(smokes(bob) ; not smokes(cat) ; smokes(ann))."])
def test_learning_finds_the_maximum_with_hidden_atoms(evidence):
    rows = ["FFF", "TTF", "FFF", "T-T", "FF-", "TTT", "-FF", "TF-", "--T"]
    examples = [
        {f"smokes({who})": {"T": True, "F": False}.get(v) for who, v in zip(["ann", "bob", "cat"], row)} for row in rows
    ]
    program = pdatalog.load(EXAMPLES / "smokers.pdl")
    program.add(evidence)
    best = program.fit(examples)

    def likelihood(values):
        program.set_params(values)
        goals = [" & ".join("not " * (not t) + g for g, t in each.items() if t is not None) for each in examples]
        return math.prod(map(program.probability, goals))

    for name, step in itertools.product(best, (-0.002, 0.002)):
        assert likelihood(best | {name: best[name] + step}) < likelihood(best)


def test_an_impossible_example_is_named():
    program = pdatalog.Program("@param p = 0.5. p::a. b :- a.")
    with pytest.raises(pdatalog.DataError, match="example 2 is impossible"):
        program.fit([{"a": True}, {"a": True, "b": False}, {"b": False}])
    assert program.params == {"p": 0.5}
