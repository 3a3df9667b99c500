"""Every method against the enumeration of possible worlds."""

import random
from contextlib import suppress
from functools import cache

import certain
import oracle
import pytest
from hypothesis import given, settings, strategies as st
from methods import Counted, only_small

import pdatalog
from pdatalog.common import kernels
from pdatalog.ground import batches, relation, steps
from pdatalog.infer import solver, strategy
from pdatalog.infer.apart import apart
from pdatalog.infer.bounds import bounds, vacuous
from pdatalog.infer.diagrams import diagrams
from pdatalog.infer.elimination import elimination, factors, network, schedule, tables, wide
from pdatalog.infer.strategy import Order

seeds = st.integers(0, 2**32)
every_generator = pytest.mark.parametrize("generator", oracle.GENERATORS)


@cache
def drawn(seed, generator, weights=tuple(oracle.USUAL)):
    rng = random.Random(seed)
    case = oracle.random_case(rng, generator, weights)
    return case.text(rng), oracle.solve(case)


def assert_exact(text, expected):
    program = pdatalog.Program(text)
    if expected is None:
        with pytest.raises(pdatalog.ProgramError, match="evidence is impossible"):
            program.run(method="exact")
        return
    answers = [answer for table in program.run(method="exact") for answer in table]
    assert {answer.method for answer in answers} <= {"exact"}, text
    found = {answer.answer: answer.probability for answer in answers}
    for atom in found.keys() | expected.keys():
        right = expected.get(atom, 0)
        assert abs(found.get(atom, 0) - right) <= max(min(1e-10, 1e-6 * right), 1e-305), f"{atom} in\n{text}"


@pytest.mark.parametrize("generator", oracle.CONSTRUCTS)
@given(seeds)
def test_constructs(generator, seed):
    assert_exact(*drawn(seed, generator))


@every_generator
@settings(max_examples=3 * settings().max_examples)
@given(seeds)
def test_the_default_order(generator, seed):
    assert_exact(*drawn(seed, generator))


@every_generator
@given(seeds)
def test_precision_with_tiny_weights_and_rare_evidence(generator, seed):
    assert_exact(*drawn(seed, generator, tuple(oracle.EXTREME)))


# Thresholds that send small programs down the paths of large ones.
AS_IF_LARGE = {
    "bulk grounding": [
        (relation, "_FEW_ROWS", -1),
        (relation, "_DICT_WORK", -1),
        (relation, "_FIRST_DICT_WORK", -1),
        (batches, "BATCH_ROWS", 2),
        (steps, "BATCH_ROWS", 2),
        (steps, "_ROWS_WORTH_DEDUPLICATING", 0),
    ],
    "compiled kernels, in chunks": [
        (kernels, "_LARGE_CALL", -1),
        (kernels, "_WORTH_LOADING_A_KERNEL", -1),
        (solver, "_QUERIES_PER_CHUNK", 1),
    ],
    "accumulators": [(network, "_PARENTS_OF_A_TABLE", 0), (network, "_PARENTS_OF_A_BODY", 1)],
    "sparse tables": [(factors, "_LARGEST_DENSE_BY_DEFAULT", 1), (factors, "_CELLS_PER_ENTRY", 0)],
    "wide bags": [
        (schedule, "_WIDE_LEVELS", 2),
        (schedule, "_CELLS_WORTH_COMPILING", -1),
        (schedule, "_CELLS_WORTH_PACKING", 0),
        (strategy, "_SLOW_SECONDS", 3),
        (wide, "_ORDERS_PER_CALL", 50_000),
        (wide, "_ORDERS_WORTH_A_THREAD", 20),
    ],
}
# For each path, a function that small programs would not call otherwise.
WITNESSES = {
    "bulk grounding": (relation.Relation, "_probe"),
    "compiled kernels, in chunks": (solver, "report_progress"),
    "accumulators": (tables, "_combine"),
    "sparse tables": (factors.Sparse, "__new__"),
    "wide bags": (wide._Walk, "run"),
}


def for_each_program(check, generators=oracle.GENERATORS):
    for generator in generators:
        for seed in range(settings().max_examples):
            check(*drawn(seed, generator))


@pytest.mark.parametrize("path", AS_IF_LARGE)
def test_paths_of_large_programs(path, monkeypatch):
    for change in AS_IF_LARGE[path]:
        monkeypatch.setattr(*change)
    real, calls = getattr(*WITNESSES[path]), []
    monkeypatch.setattr(*WITNESSES[path], lambda *plain, **named: calls.append(None) or real(*plain, **named))
    for_each_program(assert_exact)
    assert len(calls) >= 10


@pytest.mark.parametrize(("method", "fewest"), [(elimination, 40), (diagrams, 40), (apart, 10)])
def test_each_exact_method_alone(method, fewest, monkeypatch):
    counted, answered = Counted(method), []
    monkeypatch.setitem(strategy.ORDERS, "exact", Order((counted,)))

    def check(text, expected):
        before = counted.answered
        # Not every core can be split.
        with suppress(*[pdatalog.BudgetError] * (method is apart)):
            if expected is not None or method is not apart:
                assert_exact(text, expected)
            answered.append(counted.answered > before)

    for_each_program(check)
    assert sum(answered) >= fewest


def test_a_slow_plan_gives_way_to_other_exact_methods(monkeypatch):
    slow, other = Counted(elimination), Counted(diagrams)
    monkeypatch.setitem(strategy.ORDERS, "exact", Order((slow, other)))
    monkeypatch.setattr(strategy, "_SLOW_SECONDS", -1)
    for_each_program(assert_exact, [oracle.propositional])
    assert other.answered >= 10


def test_open_rows_go_to_the_next_method(monkeypatch):
    split, shares = Counted(apart), []

    def second(batch, solver):
        shares.append(split.answered)
        return elimination(batch, solver)

    monkeypatch.setitem(strategy.ORDERS, "exact", Order((split,), (second,)))
    monkeypatch.setattr(strategy, "NESTED", Order((only_small,), (vacuous,)))
    for_each_program(lambda text, expected: expected is None or assert_exact(text, expected))
    assert split.answered >= 10
    assert len(set(shares)) >= 5


def test_bounds_hold_and_say_something(monkeypatch):
    monkeypatch.setitem(strategy.ORDERS, "bounds", Order((), (bounds,)))
    monkeypatch.setattr(strategy, "NESTED", Order((only_small,), (vacuous,)))
    intervals = []

    def check(text, expected):
        if expected is None:
            return
        answers = [answer for table in pdatalog.Program(text).run(method="bounds") for answer in table]
        assert expected.keys() <= {answer.answer for answer in answers}
        for answer in answers:
            assert answer.lower <= expected.get(answer.answer, 0) <= answer.upper, f"{answer} in\n{text}"
        intervals.extend((answer.lower, answer.upper) for answer in answers if answer.upper - answer.lower > 1e-5)

    for_each_program(check)
    assert sum(lower > 0.01 and upper < 0.99 for lower, upper in intervals) >= 20


def test_bounds_meet_where_the_best_proofs_are_all_that_matters(monkeypatch):
    monkeypatch.setitem(strategy.ORDERS, "bounds", Order((), (bounds,)))
    edges = [(a, b) for a in range(5) for b in range(5) if a != b]
    text = "".join(f"{0.8 if b == a + 1 else 0.001}::e({a},{b}). " for a, b in edges)
    program = pdatalog.Program(text + "r(0). r(Y) :- r(X), e(X,Y).")
    [answer] = program.query("r(4)", method="bounds", tolerance=1e-4)
    assert 0.8**4 < answer.lower <= program.probability("r(4)") <= answer.upper < 0.42


@every_generator
def test_sampled_intervals_cover_as_often_as_they_claim(generator):
    intervals = misses = 0
    for seed in range(150):
        text, expected = drawn(seed, generator)
        if expected is None:
            continue
        for table in pdatalog.Program(text).run(method="sample", tolerance=0.02, seed=seed):
            for answer in table:
                assert max(answer.upper - answer.probability, answer.probability - answer.lower) <= 0.02
                intervals += answer.method == "sample"
                misses += not answer.lower <= expected.get(answer.answer, 0) <= answer.upper
    assert intervals > 100
    assert misses <= 1 + 0.001 * intervals


@every_generator
@given(seeds, st.sampled_from([0.1, 0.25, 0.5]))
def test_thresholds_only_cut_the_ranking(generator, seed, floor):
    text, expected = drawn(seed, generator)
    if expected is None:
        return
    program = pdatalog.Program(text)
    for whole in program.run():
        query = whole.query
        kept = [each.probability for each in whole if each.probability >= floor * (1 - 1e-9)]
        assert program.query(query, min_probability=floor).probabilities == pytest.approx(kept)
        assert program.query(query, top=2).probabilities == pytest.approx(whole.probabilities[:2])


@pytest.mark.parametrize("aggregating", [False, True])
@settings(max_examples=8 * settings().max_examples)
@given(seeds)
def test_arithmetic_and_aggregates(aggregating, seed):
    rng = random.Random(seed)
    rule = certain.random_rule(rng, aggregating)
    text = rule.text(rng)
    try:
        expected = certain.solve(rule)
    except certain.Fails:
        expected = None
    try:
        found = {tuple(answer.bindings.values()) for answer in pdatalog.Program(text).run()[0]}
    except pdatalog.ProgramError:
        found = None
    assert found == expected, text
