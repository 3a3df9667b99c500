"""The four ways to the likelihood of examples, against probabilities from fresh runs."""

import math
import random

import numpy as np
import pytest

import pdatalog
from pdatalog.infer.circuit import batches
from pdatalog.infer.problem import TooHard
from pdatalog.learn import fit
from pdatalog.learn.likelihood import Likelihood

RULES = """
@param p = {}. @param q = {}.
person(X) :- between(1, 200, X).
p::ill(X) :- person(X).
0.3::epidemic.
0.5::ill(X) :- between(1, 2, X), epidemic.
q::sign(X,cough); 0.2::sign(X,fever) :- ill(X).
0.1::sign(X,cough) :- person(X).
0.4::ill(3) :- ill(4). 0.4::ill(4) :- ill(3).
evidence(sign(1,cough)). evidence(sign(4,fever), false).
"""


def refuse(*_):
    raise TooHard


class Made(Exception):
    pass


@pytest.mark.parametrize(
    ("people", "budget", "way"), [(4, None, "cases"), (60, None, "copies"), (4, 1e-9, "batches"), (4, 1e-9, "afresh")]
)
def test_the_likelihood_and_its_slopes(monkeypatch, people, budget, way):
    rng = random.Random(people)
    goals = [[f"ill({n})", f"sign({n},cough)"] for n in [*range(2, people + 1), 2, 3, 3]]
    examples = [{goal: rng.random() < 0.5 for goal in pair if rng.random() < 0.8} for pair in goals]
    seen = [" & ".join("not " * (not truth) + goal for goal, truth in each.items()) for each in examples if each]

    def expected(p):
        return sum(math.log(answers[0].probability) for answers in pdatalog.Program(RULES.format(p, 0.6)).run(seen))

    def capture(problem, rules, observations, seconds, counts):
        raise Made(Likelihood(problem, rules, observations, budget or seconds, counts), len(rules))

    if way == "afresh":
        monkeypatch.setattr(batches, "Batches", refuse)
    monkeypatch.setattr(fit, "Likelihood", capture)
    with pytest.raises(Made) as made:
        pdatalog.Program(RULES.format(0.5, 0.6)).fit(examples, params=["p"])
    likelihood, count = made.value.args
    plan = type(likelihood._plan).__name__
    assert plan == {"afresh": "NoneType", "batches": "Batches"}.get(way, "CircuitPlan")
    assert way == "afresh" or (likelihood._evidence.shape[1] == 1) == (way == "copies")
    if way == "batches":
        likelihood._plan._seconds = 30
    likelihood._seconds = 30
    logarithm, slopes = likelihood(np.full(count, 0.2))
    assert logarithm == pytest.approx(expected(0.2), rel=1e-9)
    assert slopes.sum() == pytest.approx((expected(0.2 + 1e-6) - expected(0.2 - 1e-6)) / 2e-6, rel=1e-6)


def test_an_impossible_example_among_many_entities_is_named():
    program = pdatalog.Program("@param p = 0.5. p::a(X) :- between(1,99,X). b(X) :- a(X).")
    examples = [{f"a({n})": True, f"b({n})": n != 42} for n in range(1, 100)]
    with pytest.raises(pdatalog.DataError, match="example 42 is impossible"):
        program.fit(examples)
