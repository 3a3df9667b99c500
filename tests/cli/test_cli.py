import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest

import pdatalog
from pdatalog.common.values import spell
from pdatalog.results import writers

COMMAND = [sys.executable, "-m", "pdatalog"]
AWKWARD = ["=1+1", "@cmd", "-x", "a,b", 'say "hi"', "tab\there", "two\nlines", "\x1b[31m", "42", "", -3, 2.5, 2**70]


@pytest.fixture
def write(tmp_path):
    def write(text, name="program.pdl"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def awkward(write):
    return write("".join(f"0.5 t({spell(value)}).\n" for value in AWKWARD) + "?- t(X).")


def test_jsonl(cli, write):
    status, out, _ = cli("run", write("0.5 p(a, 'B c'). ?- p(z, z)."), "-q", "p(a, X)", "--format", "jsonl")
    line = {"answer": "p(a,'B c')", "bindings": {"X": "B c"}, "probability": 0.5, "lower": 0.5, "upper": 0.5}
    assert (status, out) == (0, json.dumps(line | {"method": "exact"}) + "\n")


def test_csv_has_a_column_for_each_variable_of_any_query(cli, write):
    assert cli("run", write("0.5 p(a). q(1,2). ?- p(X). ?- q(Y,_). ?- p(b)."), "--format", "csv")[1].splitlines() == [
        "answer,X,Y,_1,probability,lower,upper,method",
        "p(a),a,,,0.5,0.5,0.5,exact",
        '"q(1,2)",,1,2,1.0,1.0,1.0,exact',
        "p(b),,,,0.0,0.0,0.0,exact",
    ]


@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_text_stays_text_in_a_spreadsheet(cli, awkward, format, separator):
    _, out, err = cli("run", awkward, "--format", format)
    cells = [row["X"] for row in csv.DictReader(io.StringIO(out), delimiter=separator)]
    assert len(cells) == len(AWKWARD)
    assert {"'=1+1", "'@cmd", "'-x", "-3", "a,b", 'say "hi"'} <= set(cells)
    assert err.count("formula") == 1


def test_text_stays_text_in_a_terminal(cli, awkward, write):
    assert "\x1b" not in cli("run", awkward)[1]
    assert "\x1b" not in cli("run", write("p(\x1b[2J)."))[2]


@pytest.mark.parametrize("values", [AWKWARD, ["42", "007"], [1, 2**62], [1, 0.5], [2**62 + 1, 0.5], []])
def test_parquet_reads_back_as_the_same_facts(cli, write, tmp_path, values):
    text = "t(X) :- fail, X = 1. " + "".join(f"0.25 t({spell(value)}).\n" for value in values)
    assert cli("run", write(text), "-q", "t(X)", "--output", tmp_path / "t.parquet")[0] == 0
    answers = pdatalog.Program("@input t(x) weight probability.", facts=tmp_path).query("t(X)")
    assert {answer.bindings["X"]: answer.probability for answer in answers} == dict.fromkeys(values, 0.25)


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_an_output_file_is_whole_or_untouched(cli, awkward, write, monkeypatch, fault):
    def fail(_):
        yield ["half"]
        raise fault

    monkeypatch.setattr(writers, "_json_lines", fail)
    output = write("precious", "out.jsonl")
    assert cli("run", awkward, "--output", output)[0] in (1, 130)
    assert output.read_text() == "precious"
    assert len(list(output.parent.iterdir())) == 2


def test_exit_statuses(cli, write):
    tangle = write("n(X) :- between(1,30,X). 0.03 e(X,Y) :- n(X), n(Y). r(1). r(Y) :- r(X), e(X,Y). ?- r(2).")
    assert cli("run", "no such file")[0] == 1
    assert cli("run", tangle, "--top", "x")[0] == 2
    assert cli("run", tangle, "--set", "down=0.1")[0] == 2
    assert cli("run", tangle, "--output", "out.ods")[0] == 2
    assert cli("run", tangle, "--method", "exact")[0] == 3
    status, out, err = cli("run", tangle)
    assert (status, "sample" in out, err.count("estimate")) == (0, True, 1)


def test_check_reports_everything_at_once(cli, write):
    text = """edge(a,b)
1.3 edge(b,c).
path(X,Y) :- edge(X,Y).
pth(X,Y) :- path(X,Z), edge(Z,Y).
far(X) :- egde(X,_), path(X).
big(X) :- edge(X,_), X > Limit.
on :- not off. off :- not on.
?- path(a,X).
"""
    status, out, err = cli("check", write(text))
    assert (status, out) == (1, "")
    assert [line.split(": ", 1)[1] for line in err.splitlines() if line.startswith(("error", "warning"))] == [
        "a full stop is missing",
        "the weight 1.3 is not between 0 and 1",
        "`egde/2` is not defined",
        "`path` takes 2 arguments, but here it has 1",
        "nothing binds the variable `Limit`",
        "there is a cycle through negation: off -> on -> off",
        "nothing uses `pth/2`",
        "the variable `Limit` is used only once",
    ]
    assert cli("check", "implication") == (0, "", "0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    "save", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), lambda t: t.replace("\n", "\r")]
)
def test_a_program_as_editors_save_it(cli, write, save):
    assert cli("run", write(save("% note\n0.5\u00a0p(é).\n\n?- p(X). % end")))[:2] == (0, "p('é')  0.5\n")


def test_a_program_in_another_encoding_is_named(cli, write):
    assert "not UTF-8" in cli("run", write("p(a).".encode("utf-16")))[2]


def test_an_include_is_read_once(cli, write):
    write('@include "program". 0.5 a.', "part.pdl")
    assert cli("run", write('@include "part". @include "part.pdl". ?- a.'))[1] == "a  0.5\n"


def test_programs(cli):
    assert cli("programs")[1].startswith("catalogue")
    assert "@param down" in cli("programs", "implication")[1]


def test_standard_input_and_a_closed_pipe():
    text = b"n(X) :- between(1, 100000, X). ?- n(X)."
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "run", "-"], **pipes) as process:
        process.stdin.write(text)
        process.stdin.close()
        assert process.stdout.readline().split() == [b"n(1)", b"1"]
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_and_stops_at_ctrl_c(write):
    import pty

    terminal, inside = pty.openpty()
    text = "0.5 e(X,Y) :- between(1,50,X), between(1,50,Y). r(1). r(Y) :- r(X), e(X,Y). ?- r(2)."
    arguments = ["run", write(text), "--method", "sample", "--tolerance", "0.00001", "--budget", "1000000"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=inside) as process:
        seen = b""
        while b"sampling: " not in seen:
            seen += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert b"Traceback" not in seen + os.read(terminal, 10_000)
