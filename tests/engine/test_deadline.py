"""One deadline for a call, and `top` on wide programs."""

import math
import pickle
import time

import numpy as np
import pytest
from workloads import generate

import pdatalog
from pdatalog.common import deadline
from pdatalog.common.tasks import parallel_map
from pdatalog.infer import contenders, settings
from pdatalog.infer.problem import OutOfTime

NOTE = "ran out, so some intervals are wider"
NO_TIME = 1e-9


@pytest.fixture
def clock(monkeypatch):
    """Its one element is the time."""
    seconds = [0.0]
    for module in (deadline, settings):
        monkeypatch.setattr(module, "now", lambda: seconds[0])
    return seconds


def test_only_inference_uses_up_the_budget(clock):
    with deadline.one_call(10):
        clock[0] += 100
        with deadline.current_call().stopwatch.running(), deadline.one_call(50):
            clock[0] += 4
        clock[0] += 100
        assert settings.Budget(10).left == 6
        assert settings.Budget(2).left == 2
        assert settings.Budget(10, reserved=0.3).remaining == 3
    assert settings.Budget(10).left == 10


def test_compiling_stops_the_clock():
    with deadline.compiling.running():
        before = deadline.now()
        time.sleep(0.2)
    assert deadline.now() - before < 0.1


def test_a_worker_gets_what_is_left(clock):
    budget = settings.Budget(10)
    clock[0] += 4
    sent = pickle.dumps(budget)
    clock[0] = 1000
    assert pickle.loads(sent).left == 6


def test_tasks_share_the_end_of_the_budget(clock):
    with deadline.one_call(10):
        ends = list(parallel_map(lambda _: deadline.current_call().share_left, range(300)))
    assert ends == sorted(ends) and 7 < ends[0] < 9 and ends[-1] == 10


def test_a_forecast_that_is_too_high_gets_a_trial(clock):
    with deadline.one_call(10):
        budget = settings.Budget(10)
        assert budget.allows(40) and not settings.Budget(10, reserved=0.3).allows(8)
        with budget.enforced():
            clock[0] += 2
            settings.poll(0.3)
            with pytest.raises(OutOfTime, match="about 40 s"):
                settings.poll(0.05)


@pytest.mark.parametrize("name", ["cycgrid_12", "smokers_200", "packages_300"])
def test_the_deadline_gives_the_intervals_reached(name, caplog):
    program = pdatalog.Program(generate(name))
    [rough] = program.run(budget=NO_TIME)
    assert caplog.text.count(NOTE) == 1
    [fine] = program.run(method="sample", seed=7, tolerance=0.02)
    assert caplog.text.count(NOTE) == 1
    assert 0.01 < (rough.upper - rough.lower).max() < 0.2
    ends = {answer[0]: (answer.lower, answer.upper) for answer in fine}
    assert all(each.lower <= ends[each[0]][1] and ends[each[0]][0] <= each.upper for each in rough)


def test_what_was_cut_short_is_not_remembered(caplog):
    program = pdatalog.Program(generate("smokers_200") + "risk(P) :- P = prob(smokes(p3)).")
    for goal in ["smokes(X)", "risk(P)"] * 2:
        assert program.query(goal, budget=NO_TIME).estimates
    assert caplog.text.count(NOTE) == 4


def test_the_command_line_says_so(cli, tmp_path):
    (path := tmp_path / "wide.pl").write_text(generate("cycgrid_12"))
    assert NOTE in str(cli("run", path, "--budget", NO_TIME))


def test_small_work_is_exact_however_late(caplog):
    assert pdatalog.Program(generate("cycgrid_3")).run(budget=NO_TIME)[0].is_exact
    assert NOTE not in caplog.text


def test_useless_samples_are_refused():
    program = pdatalog.Program("1e-9::a. 1e-9::b. c :- a. c :- b.")
    with pytest.raises(pdatalog.BudgetError, match=r"only \d of [\d,]+ worlds fit"):
        program.query("a", evidence="c", method="sample", budget=0.1)


@pytest.mark.parametrize("evidence", [None, "not fails(7)"])
def test_the_top_is_that_of_all_answers(monkeypatch, evidence):
    program, solved, choose = pdatalog.Program(generate("packages_60")), [], contenders._may_pass
    everything = program.query("fails(P)", evidence=evidence, method="exact")
    monkeypatch.setattr(contenders, "_RULES_WORTH_SAMPLING", 0)
    monkeypatch.setattr(contenders, "_may_pass", lambda *given: solved.append(choose(*given)) or solved[-1])
    top = program.query("fails(P)", evidence=evidence, top=3)
    assert top.is_exact and top.probabilities == pytest.approx(everything.probabilities[:3])
    assert len(solved) > 1 and solved[-1].sum() < 20


def test_an_exact_top_never_samples(monkeypatch):
    monkeypatch.setattr(contenders, "_RULES_WORTH_SAMPLING", 0)
    monkeypatch.setattr(contenders, "Sampler", None)
    assert len(pdatalog.Program(generate("packages_60")).query("fails(P)", top=3, method="exact")) == 3


@pytest.mark.parametrize("chance", [0.002, 0.3, 0.5, 0.99])
def test_the_intervals_that_rule_out_hold_as_often_as_they_claim(chance):
    counts = np.random.default_rng(0).binomial(1000, chance, 100_000)
    lower, upper = contenders._chernoff_intervals(counts, 1000, math.log(100))
    assert (lower > chance).mean() < 0.01 and (upper < chance).mean() < 0.01
    assert (upper - lower).max() < 0.14
