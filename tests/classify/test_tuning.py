"""The search behind `--learn`, on losses whose minimum is known."""

from itertools import count
from math import log

import pytest

from pdatalog.classify.tuning import minimum
from pdatalog.common.errors import BudgetError, ProgramError


@pytest.mark.parametrize("start", [1e-9, 0.01, 0.5, 0.9999])
def test_it_leaves_a_plateau(start):
    assert minimum(lambda at: min((at["p"] - 0.8) ** 2, 0.03), {"p": start})["p"] == pytest.approx(0.8, abs=0.03)


def test_it_follows_a_narrow_valley_to_its_end():
    found = minimum(lambda at: 30 * log(at["x"] / at["y"]) ** 2 + log(at["x"] / 5000) ** 2, {"x": 1, "y": 1})
    assert found == pytest.approx({"x": 5000, "y": 5000}, rel=0.15)


def test_a_declared_value_stays_unless_it_is_bettered():
    declared = {"best": 0.99996, "idle": 1234.5}
    assert minimum(lambda at: abs(at["best"] - 0.99996), declared) == declared
    assert minimum(lambda at: (at["best"] - 0.5) ** 2, declared) == {"best": 0.5, "idle": 1234.5}


def test_values_that_the_program_refuses_are_passed_over():
    def loss(at):
        if at["p"] > 1:
            raise ProgramError("this is no probability")
        return 10 * (at["p"] - 0.3) ** 2

    assert minimum(loss, {"p": 1})["p"] == pytest.approx(0.3, abs=0.02)
    with pytest.raises(ProgramError):
        minimum(loss, {"p": 2})


def test_a_search_that_does_not_settle_is_an_error():
    calls = count()
    with pytest.raises(BudgetError, match="does not settle"):
        minimum(lambda at: -next(calls), {"x": 0.5, "y": 0.5, "z": 0.5})
