"""Impossible evidence names the observations that contradict each other, and no other."""

import random
import re
from itertools import combinations, product

import pytest

import pdatalog
from pdatalog.engine import contradictions


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(contradictions, "_SECONDS", 60)


def refusal(text, goal="other", **options):
    with pytest.raises(pdatalog.ProgramError, match="the evidence is impossible") as fault:
        pdatalog.Program(f"0.5::other.\n{text}").query(goal, **options)
    return fault.value


def blamed(error):
    return {(atom, int(line)) for atom, line in re.findall(r"`(\S+)` is \w+ \(\S+:(\d+):\d+\)", error.message)}


@pytest.mark.parametrize("method", ["auto", "exact", "bounds", "sieve"])
def test_the_first_observation_is_innocent(method):
    text = "0.1::flu. 0.3::rain. ill :- flu.\nevidence(rain).\nevidence(ill).\nevidence(flu, false)."
    error = refusal(text, method=method)
    assert blamed(error) == {("ill", 4), ("flu", 5)} and error.place.line in (4, 5)


def test_among_thousands_of_one_predicate():
    rules = "0.5::up(X) :- between(1, 3000, X). ok(X) :- up(X).\n"
    error = refusal(rules + "".join(f"evidence(ok({n})).\n" for n in range(1, 3001)) + "evidence(up(1234), false).")
    assert blamed(error) == {("ok(1234)", 1236), ("up(1234)", 3003)}


def test_an_atom_that_nothing_derives():
    assert refusal("0.5::p(1).\nevidence(p(1)).\nevidence(p(2)).").place.line == 4
    assert refusal("0.5::p(1). q(2).\nevidence(p(1)).\nevidence(p(X)) :- q(X).").place.line == 4


def test_a_querys_own_evidence():
    error = refusal("0.5::a. 0.5::b. 0.5::c.\nevidence(c).", evidence="(a ; b) & other & not a & not b")
    assert blamed(error) == {("a", 1), ("b", 1)} and "the goal is true (<evidence>:1:5)" in error.message


def test_nothing_is_blamed_without_proof(monkeypatch):
    monkeypatch.setattr(contradictions, "_SECONDS", -1)
    assert refusal("0.5::a. b :- a. evidence(other). evidence(b). evidence(a, false).").place is None


@pytest.mark.parametrize("seed", range(12))
def test_no_smaller_set_is_impossible(monkeypatch, seed):
    monkeypatch.setattr(contradictions, "_SECONDS_FOR_A_SMALLER", 60)
    draw, worlds = random.Random(seed), list(product([False, True], repeat=3))

    def is_possible(chosen):
        return any(all(any(world[e] == sign for e, sign in clauses[n]) for n in chosen) for world in worlds)

    clauses = []
    while is_possible(range(len(clauses))):
        clauses = [[(e, draw.random() < 0.5) for e in draw.sample(range(3), draw.choice([1, 2, 2]))] for _ in range(6)]
    rules = [f"c{n} :- {'not ' * (not sign)}e{e}." for n, clause in enumerate(clauses) for e, sign in clause]
    error = refusal(" ".join(["0.5::e0. 0.5::e1. 0.5::e2.", *rules, *(f"evidence(c{n})." for n in range(6))]))
    named = [int(atom[1:]) for atom, _ in blamed(error)]
    assert not is_possible(named) and all(map(is_possible, combinations(range(6), len(named) - 1)))
