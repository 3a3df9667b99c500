"""Annealing against enumeration and closed forms, and on programs made to mislead it."""

import itertools
import math
import random

import numpy as np
import observed
import oracle
import pytest
from hypothesis import settings

import pdatalog
from pdatalog.common import tasks
from pdatalog.infer import strategy


def answers_of(text, **options):
    return {answer.answer: answer for table in pdatalog.Program(text).run(**options) for answer in table}


def assert_within(answer, right, half_width):
    assert answer.lower <= right <= answer.upper, answer
    assert answer.upper - answer.lower <= 2.001 * half_width, answer


@pytest.fixture
def as_if_wide(monkeypatch):
    """`auto` without its exact methods."""
    monkeypatch.setitem(strategy.ORDERS, "auto", strategy.ORDERS["auto"]._replace(exact=()))


def cases_with_evidence(generator, weights):
    for seed in itertools.count():
        rng = random.Random(seed)
        case = oracle.random_case(rng, generator, weights, most_worlds=200)
        if case.evidence and any(0 < chance < 1 for chance in (oracle.solve(case) or {}).values()):
            yield seed, case.text(rng), oracle.solve(case)


@pytest.mark.parametrize("weights", [oracle.USUAL, ["0.001", "0.02", "0.5", "0.999"]], ids=["usual", "lopsided"])
@pytest.mark.parametrize("generator", [*oracle.GENERATORS, oracle.exclusive, oracle.inhibited, oracle.game])
def test_intervals_cover_as_often_as_they_claim(generator, weights):
    intervals = misses = 0
    for seed, text, expected in itertools.islice(
        cases_with_evidence(generator, weights), settings().max_examples // 12
    ):
        answers = answers_of(text, method="anneal", tolerance=0.02, seed=seed)
        assert expected.keys() <= answers.keys(), text
        for atom, answer in answers.items():
            assert max(answer.upper - answer.probability, answer.probability - answer.lower) <= 0.02001, text
            intervals += answer.method == "anneal"
            misses += not answer.lower <= expected.get(atom, 0) <= answer.upper
    assert intervals and misses <= 1 + intervals / 500


@pytest.mark.parametrize(
    "name", ["outbreak_14_3", "hardoutbreak_14_3", "coupled_4_6", "pedigree_3_4", "diagnosis_20_4", "blame_4"]
)
def test_families_agree_with_elimination(name):
    program = pdatalog.Program(observed.generate(name))
    [exact], [annealed] = program.run(method="exact"), program.run(method="anneal", tolerance=0.03)
    right = {answer.answer: answer.probability for answer in exact}
    assert sum(not answer.lower <= right.get(answer.answer, 0) <= answer.upper for answer in annealed) <= 1
    assert annealed.log_evidence_interval[0] <= exact.log_evidence <= annealed.log_evidence_interval[1]


def conjunction(name, n):
    return ", ".join(f"{name}({i})" for i in range(n))


def coins(name, chance, n):
    return f"{chance}::{name}(I) :- between(0,{n - 1},I). query({name}(_)).\n"


ALARM = "evidence(alarm). query(it).\n"
TRAPS = {
    "one rare fault beside many coins": (observed.needle(30), "fault", 0.1),
    "a cause that fits worse while the evidence is soft": (observed.modes(40, 1, 1), "left", 0.3),
    "a common cause": (observed.commoncause(10), "cause", 0.3),
    "a likelier common cause": (observed.commoncause(20, 90), "cause", 0.9),
    "a switch that is derived": (
        observed.modes(40, 1, 1).replace("0.3::left.", "0.5::x. 0.6::y. left :- x, y. query(x). query(y)."),
        "left",
        0.3,
    ),
    "coins beside two faults, each likelier": (
        coins("c", 0.5, 30)
        + f"{2 * 0.5**30}::f. {2 * 0.5**30}::g. query(f). query(g). it :- {conjunction('c', 30)}."
        + f"alarm :- f. alarm :- g. alarm :- it. {ALARM}",
        "it",
        0.2,
    ),
    "two long conjunctions": (
        coins("a", 0.5, 20)
        + coins("b", 0.25, 10)
        + f"it :- {conjunction('a', 20)}. alarm :- it. alarm :- {conjunction('b', 10)}. {ALARM}",
        "it",
        0.5,
    ),
    "coins that could help either way": (
        coins("c", 0.5, 30)
        + f"{0.5**30 / 2}::it. some :- c(_). alarm :- it. alarm :- {conjunction('c', 30)}. alarm :- not some. {ALARM}",
        "it",
        0.2,
    ),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_distant_explanation_is_found_and_weighed(trap):
    text, atom, right = TRAPS[trap]
    assert_within(answers_of(text, method="anneal", tolerance=0.05)[atom], right, 0.05)


def test_evidence_whose_worlds_are_far_apart_is_refused():
    with pytest.raises(pdatalog.BudgetError, match="annealing"):
        answers_of(observed.parity(100, 70), method="anneal", budget=1)


def test_impossible_evidence_is_named():
    with pytest.raises(pdatalog.ProgramError, match="evidence is impossible"):
        answers_of("0.5::a; 0.5::b. 0.5::c. d :- a, c. evidence(d). evidence(b). query(c).", method="anneal")


def test_a_seed_repeats_a_run_on_any_number_of_processors(monkeypatch):
    def chances(seed):
        [answers] = pdatalog.Program(observed.outbreak(14, 3)).run(method="anneal", tolerance=0.03, seed=seed)
        return [(answer.probability, answer.upper) for answer in answers]

    first = chances(1)
    monkeypatch.setattr(tasks, "PROCESSORS", 1)
    assert chances(1) == first != chances(2)


def test_rejection_hands_over_only_if_the_evidence_is_unlikely(as_if_wide):
    def text(alarms):
        return (
            f"0.001::fault(I) :- between(1,12,I). 0.5::alarm(J) :- fault(_), between(1,{alarms},J)."
            f"quiet :- between(1,{alarms},J), not alarm(J). evidence(quiet,false). query(fault(1))."
        )

    for alarms, method in (1, "sample"), (14, "anneal"):
        weights = np.array([math.comb(12, k) * (1 / 999) ** k * (1 - 0.5**k) ** alarms for k in range(13)])
        [answers] = pdatalog.Program(text(alarms)).run(tolerance=0.01)
        [answer] = answers
        assert answer.method == method
        assert_within(answer, weights @ np.arange(13) / 12 / weights.sum(), 0.01)
        lower, upper = answers.log_evidence_interval
        assert lower <= math.log(weights.sum() * 0.999**12) <= upper < lower + 1


@pytest.mark.parametrize(
    "text",
    [
        observed.outage(5),
        observed.faint(5),
        observed.faint(4).replace("0.", "0.00"),
        observed.outage(5) + "evidence(reach(n4_4)).",
    ],
    ids=["a cut", "within reach of sampling", "a path", "given evidence"],
)
def test_a_tiny_answer_has_a_relative_precision(text, request):
    [exact] = answers_of(text).values()
    request.getfixturevalue("as_if_wide")
    [answer] = answers_of(text, tolerance=0.01).values()
    assert exact.probability < 1e-3 and answer.method != "exact"
    assert_within(answer, exact.probability, 0.35 * exact.probability)
