"""Data in: files as people save them, and Python's tables."""

import gzip
import random

import numpy as np
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import pdatalog
from pdatalog.data import delimited

DECLARATION = "@input link(source, target) weight score."
LINKS = {("a", "b c"): 0.5, ("#x", 7): 0.25, ("007", "é"): 1.0}
CLEAN = "source\ttarget\tscore\na\tb c\t0.5\n#x\t7\t0.25\n007\té\t1\n"


def facts(program, goal="link(X,Y)"):
    return {tuple(answer.bindings.values()): answer.probability for answer in program.query(goal)}


def from_file(folder, name, content, declaration=DECLARATION):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return pdatalog.Program(declaration, facts=folder)


SAVED = {
    "clean": ("link.tsv", CLEAN),
    "commas": ("link.csv", CLEAN.replace("\t", ",")),
    "semicolons and a sep line": ("link.csv", "sep=;\n" + CLEAN.replace("\t", ";")),
    "decimal commas": ("link.csv", CLEAN.replace("\t", ";").replace(".", ",").replace(";1", ";1,000")),
    "line breaks in the header": (
        "link.csv",
        '"my\r\nnote",source,"target\n",score' + CLEAN[19:-1].replace("\t", ",").replace("\n", "\n,"),
    ),
    "line break in a tsv's header": ("link.tsv", CLEAN.replace("target", '"target\n"')),
    "tabs in a csv": ("Link.CSV", CLEAN),
    "bom and crlf": ("link.tsv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
    "old line ends": ("link.tsv", CLEAN.replace("\n", "\r")),
    "title and blank rows": ("link.tsv", 'Our "links\n\n' + CLEAN.replace("\n", "\n\t\t\n\n")),
    "header case and padding": ("link.csv", CLEAN.replace("source", " SOURCE ").replace("\t", " , ")),
    "trailing separators": ("link.csv", CLEAN.replace("\t", ",").replace("\n", ",,\n")),
    "all quoted": ("link.tsv", '"' + CLEAN.replace("\t", '"\t"').replace("\n", '"\n"')[:-1]),
    "other columns": ("link.csv", 'score,note,target,source\n.5,"two\nlines",b c,a\n0.25,,7,#x\n1.0,x,é,007'),
    "decomposed accents": ("link.tsv", CLEAN.replace("é", "e\u0301")),
    "gzip": ("link.tsv.gz", gzip.compress(CLEAN.encode())),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, way):
    assert facts(from_file(tmp_path, *SAVED[way])) == LINKS


BROKEN = {
    "ragged first row": ("link.tsv", CLEAN.replace("a\tb c\t0.5", "a\t0.5"), "2 cells, not 3(.|\n)*line 2"),
    "extra cell": ("link.csv", "source,target,score\na,b,0,5\n", "4 cells, not 3"),
    "empty key": ("link.tsv", CLEAN + "\n\tb\t1\n", "empty(.|\n)*line 6, column `source`"),
    "percent": ("link.csv", "source;target;score\na;b;0,5%\n", "`0,5%` is not a number(.|\n)*line 2"),
    "column in two cases": ("link.csv", "source,target,Target,score\n", "named `target`: `target`, `Target`"),
    "weight out of range": ("link.tsv", CLEAN + "a\tb\t30\n", "30 is not between(.|\n)*line 5, column `score`"),
    "nan weight": ("link.tsv", CLEAN + "a\tb\tnan\n", "`nan` is not a number"),
    "missing column": ("link.tsv", CLEAN.replace("target", "to"), "no column `target`.*`source`, `to`, `score`"),
    "repeated column": ("link.csv", "source,target,target,score\n", "2 columns named `target`"),
    "repeated header": ("link.tsv", CLEAN + CLEAN, "repeats the header"),
    "sorted with its header": ("link.csv", "a,b,1\nb,c,1\nsource,target,score\nt,u,1\n", "header is on line 3"),
    "open quote": ("link.csv", 'source,target,score\n"a,b,1\nc,d,1\n', "quotes do not match"),
    "latin-1": ("link.tsv", CLEAN.encode("latin-1"), "not UTF-8"),
    "utf-16": ("link.tsv", CLEAN.encode("utf-16"), "not UTF-8"),
    "cut gzip": ("link.tsv.gz", gzip.compress((CLEAN + "a\tb\t1\n" * 50_000).encode())[:-20], "cut short"),
    "empty file": ("link.tsv", "", "no column `source`"),
    "not parquet": ("link.parquet", CLEAN, "not a readable Parquet"),
}


@pytest.mark.parametrize("way", BROKEN)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, way):
    name, content, message = BROKEN[way]
    with pytest.raises(pdatalog.DataError, match=message):
        facts(from_file(tmp_path, name, content))


def test_quotes_in_a_tsv_never_join_rows(tmp_path):
    program = from_file(tmp_path, "t.tsv", 'x\n"a\nb"\n\'c\n"d ""e"""\n', "@input t(x).")
    assert set(facts(program, "t(X)")) == {('"a',), ('b"',), ("'c",), ('d "e"',)}


def test_a_cell_is_a_number_only_if_it_prints_back_the_same(tmp_path):
    cells = ["42", "0.5", "-3", "007", "1501.00010", "2.0", "1e3", "nan", "inf", "-0", "12345678901234567890"]
    content = "x\ty\n" + "".join(f"{cell}\t1.50\n" for cell in cells)
    found = facts(from_file(tmp_path, "t.tsv", content, "@input t(x, y: number)."), "t(X, 1.5)")
    assert {value for (value,) in found} == {42, 0.5, -3, *cells[3:-1], 12345678901234567890}
    assert ("42",) in facts(from_file(tmp_path, "t.tsv", content, "@input t(x: text)."), "t(X)")


def test_from_paths_are_literal_and_relative_to_the_program(tmp_path):
    (tmp_path / "e[1].csv").write_text("a,b\nb,c\n")
    (tmp_path / "e1.csv").write_text("wrong,file\n")
    (tmp_path / "rules.pdl").write_text('@input link(source, target) from "e[1].csv" headerless.')
    assert facts(pdatalog.load(tmp_path / "rules.pdl")) == {("a", "b"): 1, ("b", "c"): 1}


def test_two_files_for_one_input_are_ambiguous(tmp_path):
    (tmp_path / "link.csv").write_text(CLEAN)
    with pytest.raises(pdatalog.DataError, match="could both be"):
        facts(from_file(tmp_path, "link.tsv", CLEAN))


def test_repeated_weighted_rows_are_separate_events(tmp_path):
    program = from_file(tmp_path, "link.tsv", CLEAN + "a\tb c\t0.5\n")
    assert facts(program)["a", "b c"] == 0.75
    assert "line 5" in str(program.warnings[0])


def test_repeated_rows_may_not_vanish_from_a_sum(tmp_path):
    rules = "@input sale(item, n). amount(I, N) :- sale(I, N). total(I, %s<N>) :- amount(I, N)."
    content = "item,n\npen,2\npen,2\n"
    assert facts(from_file(tmp_path, "sale.csv", content, rules % "max"), "total(I,N)") == {("pen", 2): 1}
    with pytest.raises(pdatalog.DataError, match="key column"):
        facts(from_file(tmp_path, "sale.csv", content, rules % "sum"), "total(I,N)")


COLUMNS = {"source": ["a", "#x", "007"], "target": ["b c", "7", "é"], "score": [0.5, 0.25, 1.0]}
ROWS = list(zip(*COLUMNS.values()))
FRAMES = {
    "rows": lambda: ROWS,
    "generator of rows": lambda: iter(ROWS),
    "records": lambda: [dict(zip(COLUMNS, row)) for row in ROWS],
    "lists": lambda: COLUMNS,
    "arrays": lambda: {name: np.array(column) for name, column in COLUMNS.items()},
    "matrix": lambda: np.array(ROWS),
    "structured": lambda: np.array(ROWS, [("source", "U9"), ("target", "U9"), ("score", "f4")]),
    "pandas": lambda: pandas.DataFrame(COLUMNS, index=[5, 3, 1]),
    "pandas objects": lambda: pandas.DataFrame(COLUMNS, dtype=object),
    "pandas categories": lambda: pandas.DataFrame(COLUMNS).astype("category"),
    "polars": lambda: polars.DataFrame(COLUMNS),
    "polars categories": lambda: polars.DataFrame(COLUMNS).cast({"source": polars.Categorical}),
    "polars columns": lambda: polars.DataFrame(COLUMNS).to_dict(),
    "arrow": lambda: pyarrow.concat_tables([pyarrow.table(COLUMNS)[:1], pyarrow.table(COLUMNS)[1:]]),
}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("declared", [False, True])
def test_tables_from_python(kind, declared):
    program = pdatalog.Program(DECLARATION if declared else "")
    program.add_facts("link", FRAMES[kind](), weight=None if declared else 2)
    assert facts(program) == LINKS


def test_parquet_from_elsewhere_follows_the_rule_for_cells(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table(dict(reversed(COLUMNS.items()))), tmp_path / "link.parquet")
    assert facts(pdatalog.Program(DECLARATION, facts=tmp_path)) == LINKS


@pytest.mark.parametrize(
    ("table", "weight", "message"),
    [
        (pandas.DataFrame({"x": [1.0, None]}), None, "empty(.|\n)*row 2"),
        (pandas.DataFrame({"x": ["a", None]}), None, "empty(.|\n)*row 2"),
        (pandas.DataFrame({"x": [1, None]}, dtype="Int64"), None, "empty(.|\n)*row 2"),
        (polars.DataFrame({"x": [1, None]}), None, "empty(.|\n)*row 2"),
        ([("a", "b"), ("c",)], None, "row 2"),
        ({"x": [1, 2], "y": [1]}, None, "one length"),
        ({"x": [[1], [2]]}, None, "neither a number nor text"),
        ({"x": [1], "p": [2]}, "p", "2 is not between"),
        ({"x": [1], "p": [0.5]}, "q", "no column `q`"),
        ("link.csv", None, "@input"),
    ],
)
def test_a_bad_table_changes_nothing(table, weight, message):
    program = pdatalog.Program("t(kept).")
    with pytest.raises(pdatalog.DataError, match=message):
        program.add_facts("t", table, weight=weight)
    assert facts(program, "t(X)") == {("kept",): 1}


def test_an_empty_table_defines_its_predicate():
    program = pdatalog.Program("p(X) :- link(X, _).")
    program.add_facts("link", [])
    assert facts(program, "p(X)") == {}


def test_rows_from_python_can_be_retracted():
    program = pdatalog.Program()
    program.add_facts("link", ROWS, weight=2)
    assert program.retract("link(a, _)") == 1
    assert facts(program) == {row: weight for row, weight in LINKS.items() if row[0] != "a"}
    assert program.retract("link/2") == 2
    assert facts(program) == {}


def test_arrow_reads_large_files_as_we_read_small_ones(tmp_path, monkeypatch):
    def outcome(content, threshold):
        monkeypatch.setattr(delimited, "_BYTES_FOR_ARROW", threshold)
        try:
            return facts(from_file(tmp_path, "link.csv", content, "@input link(a, b)."))
        except pdatalog.DataError as error:
            return str(error)

    taken, plain_columns = [], delimited._plain_columns
    monkeypatch.setattr(delimited, "_plain_columns", lambda *given: taken.append(plain_columns(*given)) or taken[-1])
    odd = ["", " ", "a", '"q"', ' "q,r"', '"open', "x,y", "x\ty", "\ufeffx", "\0", "NA", "null", "\n", "\udcff", "\x0c"]
    for seed in range(150):
        draw = random.Random(seed)
        separator, end = draw.choice(",;\t"), draw.choice(["\n", "\r\n", "\r"])
        cells = [draw.choice(odd if draw.random() < 0.1 else ["1", "007", " x ", "é", "0.5"]) for _ in range(9)]
        rows = [["a", draw.choice(["note", "p"]), "b"], cells[:3], cells[3:6], cells[6:]]
        text = draw.choice(["", "\ufeff", f"Café{end}{end}"]) + end.join(map(separator.join, rows))
        content = (text + end * draw.randrange(3)).encode(errors="surrogateescape")
        assert outcome(content, 0) == outcome(content, 1000), content
    assert sum(map(bool, taken)) > 60
