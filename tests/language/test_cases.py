"""The programs in cases/. `%%%` starts one; `%=` gives an answer, `%!` part of the error, `%?` part of a warning."""

import re

import pytest

import pdatalog
from programs import CASES


def marked(text, mark):
    return re.findall(rf"^%{re.escape(mark)} (.*)$", text, re.M)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    text = CASES[name]
    code = re.sub(r"^%[=!?] .*\n", "", text, flags=re.M)
    if errors := marked(text, "!"):
        with pytest.raises(pdatalog.Error) as raised:
            pdatalog.Program(code).run()
        assert raised.value.place is not None
        assert [part for part in errors if part not in str(raised.value)] == [], str(raised.value)
        assert "#" not in raised.value.message
        return
    program = pdatalog.Program(code)
    answers = [answer for table in program.run() for answer in table]
    expected = {answer: float(chance) for answer, chance in (line.rsplit(" ", 1) for line in marked(text, "="))}
    found = {each.answer: each.probability for each in answers if each.probability or each.answer in expected}
    assert found == pytest.approx(expected, rel=1e-9, abs=0)
    assert {answer.method for answer in answers} <= {"exact"}
    warnings = "\n".join(map(str, program.warnings))
    assert [part for part in marked(text, "?") if part not in warnings] == [], warnings
