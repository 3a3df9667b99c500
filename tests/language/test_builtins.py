"""What each row of the table of built-ins claims is true of its function."""

import itertools

import numpy as np
import pytest

from pdatalog.language.builtins import FUNCTIONS, PARTIAL

POINTS = np.array([-3.0, -1, 0, 1, 2, 3])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_as_its_row_says(name):
    function = FUNCTIONS[name]
    columns = np.meshgrid(*[POINTS] * function.arity, indexing="ij")
    with np.errstate(all="ignore"):
        results = function.on_doubles(*columns)
        steps = [np.diff(results, axis=axis) for axis in range(function.arity)]
    defined = np.isfinite(results)
    assert defined.all() or function.risk == PARTIAL
    if function.extremes == "rising":
        assert not any((step < 0).any() for step in steps)
    if function.on_integers:
        rows = itertools.compress(itertools.product(map(int, POINTS), repeat=function.arity), defined.flat)
        assert [function.on_integers(*row) for row in rows] == pytest.approx(results[defined])
