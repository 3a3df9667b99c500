"""Formulas and gradients, against an enumeration of worlds in exact fractions and against closed forms."""

import math
import random
from fractions import Fraction

import oracle
import pytest
import sympy
from hypothesis import given, settings, strategies as st

import pdatalog

# Each parameter takes the place of one of the generators' weights.
NAMES = {"0.25": "low", "0.5": "half", "1.0": "sure", "0.2": "fifth", "0.9": "high"}
STEP = Fraction(1, 10**200)


def reweighted(case, weights):
    def clause(own):
        return own._replace(heads=[(weights.get(NAMES.get(weight), weight), atom) for weight, atom in own.heads])

    return case._replace(strata=[list(map(clause, stratum)) for stratum in case.strata])


def drawn(rng, generator):
    """A valid case, one of its answers, and values for the parameters, often at or near 0 and 1."""
    while True:
        case = oracle.random_case(rng, generator)
        values = {name: rng.choice([was, was, "0", "1", "1e-40", "0.999999999"]) for was, name in NAMES.items()}
        changed = reweighted(case, values)
        totals = [sum(Fraction(weight or 1) for weight, _ in own.heads) for part in changed.strata for own in part]
        if max(totals) <= 1 and oracle.is_valid(changed) and (answers := oracle.exact(case)):
            return case._replace(queries=[rng.choice(sorted(answers))]), values


@pytest.mark.parametrize("generator", [*oracle.GENERATORS, oracle.exclusive, oracle.inhibited, oracle.game])
@settings(max_examples=settings.default.max_examples // 4)
@given(st.integers(0, 2**32))
def test_gradients_and_formulas_agree_with_the_oracle(generator, seed):
    case, values = drawn(random.Random(seed), generator)
    text = "".join(f"@param {name} = {value}.\n" for name, value in values.items())
    text += reweighted(case, {name: name for name in values}).text()
    program, [atom] = pdatalog.Program(text), case.queries
    goal = oracle.show(atom)
    if (answers := oracle.exact(reweighted(case, values))) is None:
        for ask in (program.gradient, program.formula):
            with pytest.raises(pdatalog.ProgramError, match="impossible"):
                ask(goal)
        return
    formula, gradient = program.formula(goal), program.gradient(goal)
    at = {sympy.Symbol(name): sympy.Rational(value) for name, value in values.items()}
    assert formula.subs(at) == sympy.Rational(answers.get(atom, 0)), text
    for name, value in values.items():
        moved = (
            oracle.exact(reweighted(case, values | {name: str(Fraction(value) + STEP)}))
            if f"{name}::" in text
            else answers
        )
        slope = float((moved.get(atom, 0) - answers.get(atom, 0)) / STEP)
        assert gradient[name] == pytest.approx(slope, rel=1e-6, abs=1e-9), (name, goal, text)
        assert float(formula.diff(name).subs(at)) == pytest.approx(slope, rel=1e-12, abs=1e-60), text


@pytest.mark.parametrize(("size", "p"), [(20_001, 0.99995), (300, 1), (300, 0)])
def test_a_gradient_over_many_events(size, p):
    rules = f"p::ok(X) :- between(1,{size},X). down :- between(1,{size},X) & not ok(X). up :- not down."
    assert pdatalog.Program(f"@param p = {p}. {rules}").gradient("up")["p"] == pytest.approx(size * p ** (size - 1))


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("@param p = 0.5. p::a; 0.5::b. q :- not a, not b.", -1),
        ("@param p = 0.5. @exclusive c(X). p::c(1). 0.5::c(2). q :- not c(_).", -1),
        ("@param p = 0. 0.5::a; 0.5::b; p::q. evidence(a ; b ; q).", 1),
        ("@param p = 0. p::a. p::b. q :- a, b.", 0),
        ("@param p = 0. p::q. 1e-60::b. e :- q. e :- b. evidence(e).", 1e60),
        ("@param p = 1e-50. p::a. p::b. q :- a, b.", 2e-50),
        ("@param p = 0.5. p::a(X) :- between(1,100,X). q :- a(_).", 100 * 0.5**99),
        ("@param p = 0.5. @param r = p * p. @param s = r / 2. s::q.", 0.5),
    ],
)
def test_slopes_keep_their_digits_at_the_ends_of_the_range(text, slope):
    program = pdatalog.Program(text)
    assert program.gradient("q") == {"p": pytest.approx(slope, rel=1e-9, abs=0)}
    derivative = program.formula("q").diff("p").subs("p", sympy.Rational(str(program.params["p"])))
    assert float(derivative) == pytest.approx(slope, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("weight", "p", "slope"),
    [
        ("S ** p", 2, 0),
        ("(S + 0.5) ** p", 2, 0.25 * math.log(0.5)),
        ("p ** (S + 2)", 0, 0),
        ("p ** (S + 1)", 0, 1),
        ("p ** S", 0, 0),
        ("sqrt(S * p)", 0.5, 0),
        ("sqrt(max(p, 0))", -1, 0),
        ("min(2 * p, 1)", 0.25, 2),
        ("min(2 * p, 1)", 0.75, 0),
        ("max(p, p * p)", 0.5, 1),
        ("abs(p)", -0.5, -1),
        ("p * abs(p)", 0, 0),
        ("min(p, 0.5) / 2 + max(p, 0.5) / 2", 0.5, 0.5),
        ("log(1 + p) / (2 + S mod 2)", 1, 0.25),
        *[(weight, 0, None) for weight in ("sqrt(p)", "abs(p)", "sqrt(p * p)", "S ** p", "p // 1")],
        ("min(p, 0.5)", 0.5, None),
    ],
)
def test_a_weight_has_its_derivative_or_is_refused(weight, p, slope):
    program = pdatalog.Program(f"@param p = {p}. s(0). {weight} :: q :- s(S).")
    if slope is None:
        with pytest.raises(pdatalog.ProgramError, match="no derivative"):
            program.gradient("q")
    else:
        assert program.gradient("q") == pytest.approx({"p": slope})


@pytest.mark.parametrize("ask", ["gradient", "formula"])
def test_evidence_given_with_the_question(ask):
    with pytest.raises(pdatalog.ProgramError, match="impossible"):
        getattr(pdatalog.Program("@param p = 0. p::a. 0.5::b."), ask)("b", evidence="a")
    program = pdatalog.Program("@param p = 0.5. p::a. 0.5::b. e :- a. e :- b. P::c :- P = prob(b).")
    with pytest.raises(pdatalog.ProgramError, match="cannot be followed"):
        getattr(program, ask)("c", evidence="e")


def test_a_formula_over_many_long_weights_can_be_printed_and_read():
    rng = random.Random(0)
    facts = "".join(f"{rng.uniform(0, 0.01)!r}::a({number}). " for number in range(400))
    program = pdatalog.Program(facts + "@param p = 0.5. p::b. q :- a(_), b.")
    formula = program.formula("q")
    assert float(sympy.sympify(str(formula)).subs("p", 0.5)) == pytest.approx(program.probability("q"), rel=1e-12)
    assert pdatalog.latex(formula).endswith(r"\text{p}")


@pytest.mark.parametrize(
    ("name", "typeset"),
    [("chat", "chat"), ("alpha", "alpha"), ("x1", "x1"), ("is_red", r"is\_red"), ("'5% <'", r"'5\% \textless{}'")],
)
def test_names_stay_text_in_formulas(name, typeset):
    formula = pdatalog.Program(f"0.5::{name}.").formula(name, facts=True)
    assert (str(formula), pdatalog.latex(formula)) == (name, f"\\text{{{typeset}}}")
