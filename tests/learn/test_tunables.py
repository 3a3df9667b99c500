"""`t(_)` weights, tables of examples and soft labels, against maxima that are known in closed form."""

import math
import pickle
import random
import re

import pandas as pd
import pytest

import pdatalog
from pdatalog.learn import fit


def tosses(true, false, goal="a"):
    return [{goal: True}] * true + [{goal: False}] * false


@pytest.mark.parametrize("start", ["_", "0.5", "0", "1", "P", "1/3"])
def test_the_start_does_not_matter(start):
    program = pdatalog.Program(f"% a coin\nt({start})::a.  % bent\n% next\nb :- a.")
    learned = pickle.loads(pickle.dumps(program.fit(tosses(3, 7, "b"))))
    assert learned == {"a": 0.3} and learned.converged
    assert learned.log_likelihood == pytest.approx(3 * math.log(0.3) + 7 * math.log(0.7))
    assert program.text == "% a coin\n0.3::a.  % bent\n% next\nb :- a.\n" and program.params == {}


def test_a_weight_runs_at_its_start_and_is_refused_without_one():
    assert pdatalog.Program("t(0.3)::a.").probability("a") == 0.3
    with pytest.raises(pdatalog.ProgramError, match="not been learned"):
        pdatalog.Program("t(_)::a.").probability("a")
    assert pdatalog.Program("@param t = 0.2. t::a. t(1). b :- a, t(1).").probability("b") == 0.2


@pytest.mark.parametrize(
    ("rules", "examples", "expected"),
    [
        ("t(_)::a; t(_)::b.", tosses(6, 4), "0.6::a; 0.4::b."),
        ("t(0.1)::a; t(0.1)::b; 0.3::c.", tosses(6, 4), "0.6::a; 0.1::b; 0.3::c."),
        ("t(0)::a; t(0)::b.", tosses(1, 3) + tosses(1, 3, "b"), "0.5::a; 0.5::b."),
        ("@param p = 0.2. t(p)::a. t(p)::b.", tosses(1, 3), "0.25::a. 0.2::b."),
        ("t(_)::a; 0.4::b.", tosses(9, 1), "0.6::a; 0.4::b."),
        ("t(_)::a; t(_)::b.", [{"a": 1}, {"b": 1}, *[{"a": 0, "b": 0}] * 2], "0.25::a; 0.25::b."),
        ("t(_)::a; t(_)::b; t(_)::c.", [{"a": 1}, {"b": 1}, {"c": 1}], "0.333333::a; 0.333333::b; 0.333333::c."),
        ("t(_,X)::p(X).", tosses(1, 3, "p(1)") + tosses(1, 0, "p('A b')"), "0.25::p(1). 1.0::p('A b')."),
        ("t(_)::p(_,X).", tosses(1, 2, "p(1,1)") + tosses(0, 1, "p(1,2)"), "0.25::p(_,X)."),
        ("n(1). n(2). t(0.1,X)::p(X) :- n(X).", tosses(1, 3, "p(2)"), "n(1). n(2). 0.1::p(1). 0.25::p(2)."),
        ("t(_,X)::a(X); t(_,X)::b(X).", tosses(1, 3, "a(1)"), "0.25::a(1); 0.75::b(1)."),
        ("n(1,0.2). n(2,0.3). t(W,X)::p(X) :- n(X,W).", tosses(1, 1, "p(1)"), "0.5::p(1). 0.3::p(2)."),
        ("n(1). 0.5::n(2). t(_,X)::a :- n(X).", [{"a": 0.2, "n(2)": 0}, {"a": 0.6, "n(2)": 1}], "0.4::a."),
        ("t(_)::a(W,X); t(_)::b(X,Y) :- W=X, X=Y.", tosses(1, 3, "a(1,1)"), "0.25::a(1,1); 0.75::b(1,1)."),
        ("@exclusive c(V). t(_,V)::c(V) :- between(1,3,V).", tosses(8, 2, "c(1)"), "0.8::c(1). 0.1::c(2)."),
        ("@param p = 0.2. t(_)::a; p::b.", tosses(3, 0) + tosses(1, 0, "b"), "0.75::a; 0.25::b."),
        ("@param p = 0.2. t(_)::a. p*p::b :- a.", tosses(1, 1) + tosses(1, 7, "b"), "0.5::a. 0.125::b."),
        ("t(_)::x. t(_)::y. a :- x, not y. a :- y, not x.", tosses(18, 82), "0.18::a."),
        ("t(_)::a. t(_,X)::b(X).", tosses(1, 3), "0.25::a. 0::b(1)."),
    ],
)
def test_what_is_saved_runs(rules, examples, expected):
    program = pdatalog.Program(rules)
    program.fit(examples)
    goals = [goal.replace("_,X", "5,5") for goal in re.findall(r"::(.*?)[.;](?: |$)", expected)]
    saved, wanted = pdatalog.Program(program.text), pdatalog.Program(expected)
    assert list(map(saved.probability, goals)) == pytest.approx(list(map(wanted.probability, goals)), abs=1e-5)


@pytest.mark.parametrize(
    ("rules", "message"),
    [("t(0.7)::a; t(0.7)::b.", "more than 1"), ("t(2)::a.", "2"), ("t(_,Y)::a.", "no `Y`"), ("t(_)/2::a.", "whole")],
)
def test_bad_weights(rules, message):
    with pytest.raises(pdatalog.ProgramError, match=message):
        pdatalog.Program(rules).fit(tosses(1, 1))


@pytest.mark.parametrize("named", [False, True])
def test_a_weight_for_each_row(named):
    rng = random.Random(0)
    counts = [(rng.randrange(9), rng.randrange(1, 50)) for _ in range(80)]
    rules = "".join(f"@param w{n} = 0.5. w{n}::on({n}). " for n in range(80)) if named else "t(_,X)::on(X) :- row(X)."
    program = pdatalog.Program(rules)
    program.add_facts("row", range(80))
    learned = program.fit([each for n, pair in enumerate(counts) for each in tosses(*pair, f"on({n})")])
    expected = {f"w{n}" if named else f"on({n})": true / (true + false) for n, (true, false) in enumerate(counts)}
    assert learned == pytest.approx(expected, abs=2e-6)


def test_soft_labels_are_matched():
    program = pdatalog.Program("t(_)::a; t(_)::b. t(_)::c :- a.")
    assert program.fit([{"a": 0.7, "b": 0.3}, {"a": 0.5, "b": 0.5}, {"c": 0.3}]) == {"a": 0.6, "b": 0.4, "c": 0.5}
    with pytest.raises(pdatalog.DataError, match="a probability"):
        program.fit([{"a": 1.5}])


def test_tables_of_examples(tmp_path):
    table = {"Person": ["Ann", "bo", "007", "cy"], "ill(Person)": [True, False, None, True], "rain": [1, 0, 0.5, None]}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame(table).to_csv(
        tmp_path / "b.CSV", index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    )
    for examples in (table, pd.DataFrame(table), tmp_path / "a.csv", tmp_path / "b.CSV"):
        program = pdatalog.Program("t(_)::ill(P) :- person(P). t(_)::rain.")
        program.add_facts("person", table["Person"])
        assert program.fit(examples) == {"ill(P)": 0.666667, "rain": 0.5}
    with pytest.raises(pdatalog.DataError, match="`maybe` is not a truth value"):
        program.fit({"rain": ["yes", "maybe"]})


def test_the_command(tmp_path, cli):
    (tmp_path / "m.pl").write_text("t(_)::a.\nquery(a).\n")
    (tmp_path / "m.ev").write_text("evidence(a).\n---\nevidence(\\+a).\n----- %\n% no\nevidence(a,false).\n---\n\n")
    _, out, err = cli("learn", tmp_path / "m.pl", "--examples", tmp_path / "m.ev", "--output", tmp_path / "o.pl")
    assert out == "0.333333::a.\n" and "converged; the log-likelihood is -1.90954" in err
    assert (tmp_path / "o.pl").read_text() == "0.333333::a.\nquery(a).\n"


def test_the_deadline_keeps_the_best_point(monkeypatch, caplog):
    calls, call = iter(range(6, -99, -1)), fit.current_call

    class Hurried:
        left = property(lambda _: next(calls))
        shortfalls = property(lambda _: call().shortfalls)

    monkeypatch.setattr(fit, "current_call", Hurried)
    learned = pdatalog.Program("t(_)::a.").fit(tosses(1, 9))
    assert not learned.converged and learned["a"] < 0.5 and "may not have settled" in caplog.text
