"""Every route against the enumeration of possible worlds."""

import random

import certain
import oracle
import pytest
from hypothesis import given, settings, strategies as st

import pdatalog
from pdatalog.common import kernels
from pdatalog.ground import batches, relation, steps
from pdatalog.infer import solver, strategy
from pdatalog.infer.elimination import factors, network, schedule, wide
from pdatalog.infer.problem import TooHard

seeds = st.integers(0, 2**32)
every_generator = pytest.mark.parametrize("generator", oracle.GENERATORS)


def refuse(*_):
    raise TooHard("another route")


def drawn(seed, generator, weights=oracle.USUAL):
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
def test_default_routes(generator, seed):
    assert_exact(*drawn(seed, generator))


@every_generator
@given(seeds)
def test_precision_with_tiny_weights_and_rare_evidence(generator, seed):
    assert_exact(*drawn(seed, generator, oracle.EXTREME))


# Thresholds that send small programs down the paths of large ones.
AS_IF_LARGE = {
    "bulk grounding": [
        (relation, "_FEW_ROWS", -1),
        (relation, "_DICT_WORK", -1),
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
    "diagrams": [(strategy, "Elimination", refuse)],
    "answers apart": [(strategy, "_SLOW_SECONDS", -1), (strategy, "_COPIED_RULES_PER_SECOND", 1e9)],
}


@every_generator
@pytest.mark.parametrize("route", AS_IF_LARGE)
@given(seeds)
def test_paths_of_large_programs(route, generator, seed):
    with pytest.MonkeyPatch.context() as patch:
        for change in AS_IF_LARGE[route]:
            patch.setattr(*change)
        assert_exact(*drawn(seed, generator))


@every_generator
@given(seeds)
def test_bounds_always_hold(generator, seed):
    text, expected = drawn(seed, generator)
    if expected is None:
        return
    with pytest.MonkeyPatch.context() as patch:
        real = strategy.Elimination
        patch.setattr(strategy, "count_by_diagrams", refuse)
        patch.setattr(
            strategy, "Elimination", lambda p, *rest: (refuse if p.program.rule_count > 5 else real)(p, *rest)
        )
        answers = [answer for table in pdatalog.Program(text).run(method="bounds") for answer in table]
    assert expected.keys() <= {answer.answer for answer in answers}
    for answer in answers:
        assert answer.lower <= expected.get(answer.answer, 0) <= answer.upper, f"{answer} in\n{text}"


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
