"""Workbooks as the tables of `@input`, and as a format of answers."""

from datetime import date

import openpyxl
import pytest

import pdatalog

PROGRAM = "@input edge(source, target) weight p."


def folder_with(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "edge.xlsx")
    return folder


def edges(folder, program=PROGRAM):
    answers = pdatalog.Program(program, facts=folder).query("edge(X, Y)")
    return {tuple(answer.bindings.values()): answer.probability for answer in answers}


def test_cells_are_those_of_a_text(tmp_path):
    rows = [
        ["Title"],
        [],
        [None, " P", "Target", "source"],
        [None, 0.5, " 007 ", 3],
        [],
        ["x", 1, True, date(2020, 1, 5)],
    ]
    assert edges(folder_with(tmp_path, notes=[["source"]], data=rows)) == {(3, "007"): 0.5, ("2020-01-05", "true"): 1}


def test_the_sheet_of_that_name_comes_first(tmp_path):
    old, new = ([["source", "target", "p"], ["a", name, 1]] for name in ("old", "new"))
    assert edges(folder_with(tmp_path, old=old, Edge=new)) == {("a", "new"): 1}
    program = pdatalog.Program(PROGRAM + " ?- edge(X, Y).", facts=folder_with(tmp_path, old=old, new=new))
    assert len(program.run()[0]) == 1 and "`new` has these columns too" in str(program.warnings)


def test_without_a_header(tmp_path):
    assert edges(folder_with(tmp_path, data=[[1, 2, 0.25]]), PROGRAM[:-1] + " headerless.") == {(1, 2): 0.25}


@pytest.mark.parametrize(
    ("row", "message"),
    [(["a", None, 1], "empty"), (["a", "#N/A", 1], "the error #N/A"), (["a", "b", 2], "not between 0 and 1")],
)
def test_a_fault_names_its_cell(tmp_path, row, message):
    with pytest.raises(pdatalog.DataError, match=f"(?s){message}.*sheet `data`, row 3, column"):
        edges(folder_with(tmp_path, data=[["source", "target", "p"], [], row]))


def test_a_damaged_file(tmp_path):
    (tmp_path / "edge.xlsx").write_text("source,target,p")
    with pytest.raises(pdatalog.DataError, match="not a readable workbook"):
        edges(tmp_path)


def test_written_text_stays_text(tmp_path):
    answers = pdatalog.Program("0.5 p('=1+1'). 0.25 p('{=A1}'). 0.2 p(7). 0.1 p(12345678901234567).").query("p(X)")
    pdatalog.write_answers(answers, tmp_path / "out.xlsx")
    cells = [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["B"]]
    assert cells == [("X", "s"), ("=1+1", "s"), ("{=A1}", "s"), (7, "n"), ("12345678901234567", "s")]
