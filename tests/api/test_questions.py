"""A query leaves its program as it found it."""

import gc
import pickle

import pytest

import pdatalog
from pdatalog.engine import evaluator
from pdatalog.language.rules import Rule

PROGRAM = "0.5::p(1). 0.4::p(2). 0.3::p(3). q(X, P) :- P = prob(p(X)). big(X) :- X > 1."


def test_a_query_does_not_change_the_rules():
    program = pdatalog.Program(PROGRAM)
    analysis = program._definition.analysis
    before = pickle.dumps((analysis.rule_set.rules, analysis.rule_set.risk, analysis.normaliser))
    assert program.probability("p(1) & not p(2)", evidence="p(1) ; p(2)") == pytest.approx(0.3 / 0.7)
    assert len(program.query("p(X) & big(X)")) == 2
    assert pickle.dumps((analysis.rule_set.rules, analysis.rule_set.risk, analysis.normaliser)) == before


def test_the_same_query_twice_in_one_run():
    first, second = pdatalog.Program(PROGRAM).run(["p(1) & p(2)", "p(1) & p(2)"])
    assert first[0].probability == second[0].probability == pytest.approx(0.2)


@pytest.mark.parametrize("goal", ["p(X) & X < {}", "q(X, _) & X < {}"])
def test_old_queries_are_forgotten(monkeypatch, goal):
    monkeypatch.setattr(evaluator, "_MOST_QUERY_PREDICATES", 4)
    monkeypatch.setattr("pdatalog.api.query_cache._REMEMBERED_QUESTIONS", 4)
    program, counts = pdatalog.Program(PROGRAM), []
    for start in (10, 40):
        for limit in range(start, start + 30):
            assert len(program.execute(f"?- {goal.format(limit)}.")[0]) == 3
        gc.collect()
        counts.append(sum(type(each) is Rule for each in gc.get_objects()))
    assert counts[1] - counts[0] < 15


def test_a_parameter_in_a_compound_query_is_followed_or_refused():
    program = pdatalog.Program("@param w = 0.5. w::a. 0.3::b. c :- P = prob(a) & P > 0.1.")
    assert program.gradient("a & b") == pytest.approx({"w": 0.3})
    with pytest.raises(pdatalog.ProgramError, match="through `prob`"):
        program.gradient("b & c")
