"""Learning, against maxima that are known in closed form."""

import math

import pytest

import pdatalog


def tosses(true, false, goal="a"):
    return [{goal: True}] * true + [{goal: False}] * false


@pytest.mark.parametrize(
    "rules",
    [
        "r::colour(B,red); b::colour(B,blue) :- between(1,3,B).",
        "r::colour(B,red); b::colour(B,blue).",
        "ball(1,1). ball(2,1). ball(3,1). r/N::colour(B,red); b/N::colour(B,blue) :- ball(B,N).",
        "@exclusive colour(B,C) per B. r::colour(B,red) :- between(1,3,B). b::colour(B,blue) :- between(1,3,B).",
        "@exclusive colour(B,C) per B. r::colour(B,red). b::colour(B,blue).",
    ],
)
def test_alternatives_that_no_example_observes_together_sum_to_one(rules):
    program = pdatalog.Program("@param r = 0.3. @param b = 0.3. " + rules)
    seen = [{"colour(1,red)": True, "colour(2,blue)": True, "colour(3,red)": True}]
    assert program.fit(seen) == pytest.approx({"r": 2 / 3, "b": 1 / 3}, abs=1e-5)


@pytest.mark.parametrize(
    ("rules", "most"),
    [
        ("p::a; 0.4::b.", 0.6),
        ("p::a. p::b; 0.3::c.", 0.7),
        ("p::a. 2*p::b.", 0.5),
        ("p::a. @param twice = 2 * p. twice::b.", 0.5),
        ("p::a. n(1). n(4). p*N::b(N) :- n(N).", 0.25),
        ("p::a. @exclusive c(X). p::c(X) :- between(1,3,X). 0.1::c(9).", 0.3),
        ("a :- c(1,1). @exclusive c(K,V) per K. p::c(1,1). p::c(2,1). 0.6::c(2,2).", 0.4),
    ],
)
def test_the_whole_program_stays_valid(rules, most):
    program = pdatalog.Program("@param p = 0.1. " + rules)
    assert program.fit(tosses(9, 1)) == {"p": most}


@pytest.mark.parametrize(
    ("start", "weight"),
    [
        *[(start, "p") for start in (0, 1e-12, 0.5, 1)],
        *[(start, "p * p") for start in (0, -1)],
        *[(start, "p / 1000000") for start in (0, 500000, 1000000)],
        *[(start, "1 / (1 + exp(-p))") for start in (0, 60, -60)],
        (1e-10, "p * 1e9"),
        (0, "sqrt(p)"),
        (0, "abs(p)"),
        (3, "min(p, 1)"),
        (0, "max(p, 0.1)"),
        (1, "1000 / (1000 + p)"),
        (0, "exp(-p * 86400)"),
    ],
)
def test_neither_the_scale_nor_the_start_matters(start, weight):
    program = pdatalog.Program(f"@param p = {start}. {weight} :: a.")
    program.fit(tosses(3, 7))
    assert program.probability("a") == pytest.approx(0.3, abs=1e-5)


@pytest.mark.parametrize("second", ["p", "q"])
def test_a_minimum_or_a_saddle_is_left(second):
    program = pdatalog.Program(f"@param p = 0.5. @param q = 0.5. p::x. {second}::y. a :- x, not y. a :- y, not x.")
    program.fit(tosses(18, 82))
    assert program.probability("a") == pytest.approx(0.18, abs=1e-5)


def test_parameters_of_different_scales():
    program = pdatalog.Program("@param k = 1e8. @param e = 1e-9. k/1e9::a. e*1e7::b.")
    assert program.fit(tosses(3, 7) + tosses(1, 4, "b")) == pytest.approx({"k": 3e8, "e": 2e-8}, rel=1e-5, abs=0)


def test_weights_reach_the_ends_and_come_as_near_as_they_should():
    program = pdatalog.Program("@param p = 0.5. @param q = 0.5. p::a. q::b.")
    assert program.fit([{"a": True, "b": False}]) == {"p": 1, "q": 0}
    program = pdatalog.Program("@param p = 0.5. n(1e8). 1 - (1 - p) ** N :: a :- n(N).", params={"p": 1e-9})
    assert program.fit(tosses(1, 1))["p"] == pytest.approx(math.log(2) / 1e8, rel=1e-3, abs=0)


def test_a_full_disjunction_is_shared_out():
    program = pdatalog.Program("@param p = 1. @param q = 0. p::a; q::b; 1-p-q::c.")
    assert program.fit(tosses(1, 0) + tosses(2, 0, "b") + tosses(5, 0, "c")) == pytest.approx({"p": 1 / 8, "q": 2 / 8})


def test_what_the_examples_say_nothing_about_is_not_learned(caplog):
    program = pdatalog.Program("@param p = 0.5. @param q = 0.4. @param r = 0.123456789. p::a. q::b :- a. r::c.")
    assert program.fit([{"a": False, "b": False}, {"a": True}]) == {"p": 0.5}
    assert program.params == {"p": 0.5, "q": 0.4, "r": 0.123456789} and "nothing about q, r" in caplog.text
    with pytest.raises(pdatalog.UsageError, match="depend on no parameter"):
        program.fit([{"a": False, "b": False}], params=["q"])


def test_an_unobserved_rival_makes_room_unless_it_is_fixed():
    text = "@param p = 0.3. @param q = 0.3. p::a; q::b."
    assert pdatalog.Program(text).fit(tosses(9, 1)) == pytest.approx({"p": 0.9, "q": 0.1})
    assert pdatalog.Program(text).fit(tosses(9, 1), params=["p"]) == {"p": 0.7}
    assert pdatalog.Program(text).fit(tosses(5, 5)) == {"p": 0.5}


@pytest.mark.parametrize(
    "rules", ["p::a; 1-p::c. b :- not a, not c.", "p::a. q::b.", "p::a. s(0). S*p::b :- s(S).", "p::a. b :- a, not a."]
)
def test_an_example_that_no_values_allow_is_named(rules):
    program = pdatalog.Program("@param p = 0.5. @param q = 0. " + rules)
    with pytest.raises(pdatalog.DataError, match="example 2 is impossible"):
        program.fit([{"a": True}, {"b": True}], params=["p"])
    assert program.params["p"] == 0.5


def test_impossible_evidence_is_not_blamed_on_an_example():
    program = pdatalog.Program("@param p = 0.5. p::a; 1-p::b. evidence(a, false). evidence(b, false). p::c.")
    with pytest.raises(pdatalog.ProgramError, match="evidence is impossible"):
        program.fit(tosses(1, 1, "c"))


def test_the_command_prints_values_that_are_valid(tmp_path, cli):
    faces, rules = range(6), "; ".join(f"p{face}::die({face})" for face in range(6)) + "."
    (tmp_path / "die.pdl").write_text("".join(f"@param p{face} = 0.1. " for face in faces) + rules)
    (tmp_path / "throws").write_text("---\n".join(f"evidence(die({face})).\n" for face in faces))
    _, printed, _ = cli("learn", tmp_path / "die.pdl", "--examples", tmp_path / "throws")
    assert pdatalog.Program(printed + rules).probability("die(5)") == pytest.approx(1 / 6, abs=1e-6)


def test_an_example_that_only_the_start_rules_out_is_not_blamed():
    program = pdatalog.Program("@param p = 0. p::a. b :- a, not a.")
    with pytest.raises(pdatalog.DataError, match="example 2 is impossible"):
        program.fit([{"a": True}, {"b": True}])
