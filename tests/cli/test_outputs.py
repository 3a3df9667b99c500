"""An output replaces nothing that its command reads, loses no file of the user's, and never commands a terminal."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

import pdatalog
from pdatalog.common.files import replacing_folder

FILES = {
    "p.pdl": '% Mine.\n@include "rules.pdl". @input edge(a, b) from "data/edge.csv". ?- path(X, Y).',
    "rules.pdl": "@param w = 0.5. w :: path(X, Y) :- edge(X, Y).",
    "parts.pdl": "@input parts('X'). ?- parts(X).",
    "data/edge.csv": "a,b\nx,y\n",
    "seen.txt": "evidence(path(x, y)).\n---\nevidence(path(x, y), false).",
    "corpus/label.tsv": "doc\tclass\na\tsport\nb\tmusic\n",
    "corpus/document.tsv": "doc\ttext\na\tgoal\nb\tsong\nc\tgoal\n",
    "site/sport/a.html": "<p>goal",
    "model": "never opened",
    "embedder/config.json": "{}",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("link.csv").symlink_to("data/edge.csv")
    Path("linked").symlink_to("data")
    Path("hard.csv").hardlink_to("data/edge.csv")
    pdatalog.Program("t(a).").write_parts("parts.parquet", ["t(X)"])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        *(f"run p.pdl --output {name}.csv" for name in ("data/edge", "link", "hard", "linked/edge", "site/../link")),
        "run p.pdl --format csv --output rules.pdl",
        "run parts.pdl --facts . --output parts.parquet/",
        "run parts.pdl --facts . --output parts.parquet/part-000000.parquet",
        "explain p -q path(x,y) --output p.pdl",
        "formula p.pdl -q path(x,y) --output data/edge.csv",
        *(f"learn p.pdl --examples seen.txt --output {name}" for name in ("seen.txt", "p.pdl", "link.csv")),
        "classify corpus --output corpus/label.tsv",
        "classify corpus --save corpus/document.tsv",
        "classify corpus --program rules.pdl --save rules.pdl",
        "classify corpus --model model --format csv --output model",
        "classify corpus --embed embedder --save embedder/config.json",
        "classify site --save site/sport/a.html",
        "evaluate corpus --output corpus/label.tsv",
    ],
)
def test_an_input_is_never_replaced(cli, command):
    before = contents()
    status, out, err = cli(*command.split())
    assert (status, out, contents()) == (2, "", before)
    assert "which this command reads" in err


def test_nor_is_the_file_behind_standard_input():
    with open("rules.pdl") as program:
        command = [sys.executable, "-m", "pdatalog", "run", "-", "--format", "csv", "--output", "rules.pdl"]
        assert subprocess.run(command, stdin=program, capture_output=True).returncode == 2
    assert Path("rules.pdl").read_text() == FILES["rules.pdl"]


def test_two_outputs_are_two_files(cli):
    assert "the same file" in cli("classify", "corpus", "--save", "out.csv", "--output", "./out.csv")[2]


def test_an_earlier_output_beside_the_inputs_is_replaced_and_can_be_read(cli):
    for _ in range(2):
        assert cli("run", "p.pdl", "--facts", "data", "--output", "data/out.csv")[0] == 0
    assert len(pdatalog.Program('@input t(answer, probability) from "data/out.csv".').query("t(A, P)")) == 1


def test_clutter_stays_in_a_folder_of_parts(cli):
    names = [".DS_Store", "Thumbs.db", "desktop.ini", "._part-000000.parquet", ".gitignore"]
    for name in names:
        Path("parts.parquet", name).write_text(name)
    assert cli("run", "p.pdl", "--output", "parts.parquet")[0] == 0
    assert [Path("parts.parquet", name).read_text() for name in names] == names
    program = pdatalog.Program("@input parts('X') weight probability.", facts=".")
    assert program.probability("parts(x)") == 0.5


@pytest.mark.parametrize("name", ["notes.txt", "part-0.parquet", "part-00000-a1.snappy.parquet", ".git/HEAD"])
def test_a_folder_with_other_files_is_refused(cli, name):
    (path := Path("parts.parquet", name)).parent.mkdir(exist_ok=True)
    path.write_text("mine")
    before = contents()
    assert f"such as {Path(name).parts[0]}" in cli("run", "p.pdl", "--output", "parts.parquet")[2]
    assert contents() == before


def test_a_file_that_comes_during_the_work_is_not_lost():
    with pytest.raises(pdatalog.DataError, match="other files"), replacing_folder(Path("parts.parquet"), "*.parquet"):
        Path("parts.parquet/notes.txt").write_text("mine")
    assert Path("parts.parquet/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "command",
    [
        *(f"run e.pdl -q t(X) --format {format}" for format in ("table", "csv", "tsv", "jsonl")),
        *(f"explain e.pdl -q p --format {format}" for format in ("text", "dot")),
        *(f"formula e.pdl -q p --weights {option}" for option in ("", "--gradient", "--format latex")),
        "classify corpus --format csv",
        "classify corpus --explain c",
        "evaluate corpus --per-class --known 0.5 --splits 1 --format csv",
    ],
)
def test_no_output_holds_control_characters(cli, command):
    text = "a\x1b[2J\x07\x9b\u202eb"
    Path("e.pdl").write_text(f"0.5 t('{text}\\rc'). p :- t(_).", encoding="utf-8")
    Path("corpus/label.tsv").write_text(f"doc\tclass\na\t{text}\nb\tmusic\nd\t{text}\ne\tmusic\n", encoding="utf-8")
    Path("corpus/document.tsv").write_text(FILES["corpus/document.tsv"] + "d\tgoal\ne\tsong\n")
    status, out, err = cli(*command.split())
    assert status == cli(*command.split(), "--output", "out.txt")[0] == 0
    assert "2J" in out
    assert not set("\x1b\x07\x9b\u202e\r") & set(out + err + Path("out.txt").read_bytes().decode())


def test_csv_keeps_line_breaks_and_tabs():
    program, stream = pdatalog.Program(), io.StringIO(newline="")
    program.add_facts("t", ["a\r\nb\n\tc\xa0\x1b"])
    pdatalog.write_answers(program.query("t(X)"), stream, "csv")
    assert next(csv.DictReader(io.StringIO(stream.getvalue(), newline="")))["X"] == "a\r\nb\n\tc\xa0\\x1b"
