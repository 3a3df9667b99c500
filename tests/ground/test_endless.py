import pytest

import pdatalog
from pdatalog.common import limits


def test_endless_grounding_names_its_rule(monkeypatch):
    monkeypatch.setattr(limits, "GROUNDING_SECONDS", 0.2)
    text = "n(X) :- between(1, 300, X).\nodd :- n(A) & n(B) & n(C) & n(D) & n(E) & A * B * C * D * E < 0."
    with pytest.raises(pdatalog.BudgetError, match=r"over 0\.2 s, and is still at this rule for `odd`") as refusal:
        pdatalog.Program(text).query("odd", budget=0.01)
    assert refusal.value.place.line == 2
