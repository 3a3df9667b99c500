"""One table in, the same table out."""

import csv
import io
import shlex
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

import pdatalog

BAKING, SOUP, TOOLS = "Food > Baking", "Food > Soup", "Home/Garden > Tools"
HEADER = ["id", "title", "description", "category", "price"]
ROWS = [
    ["007", "Rye loaf", "flour, yeast and an oven", BAKING, "2.50"],
    ["008", "Buns", 'sweet "yeast" dough', BAKING, "-1.0"],
    ["009", "Leek broth", "simmer in a pot", SOUP, ""],
    ["010", "Flatbread", "flour and yeast", "", "=1+1"],
    ["011", "Miso broth", "ladle from the pot", SOUP, "3"],
    ["012", "Spade", "steel with a handle", TOOLS, "30"],
    ["013", "Rake", "long handle of steel", TOOLS, "25"],
    ["014", "Pot of broth", "", "", "4"],
]
FILLED = [row[3] or guess for row, guess in zip(ROWS, [0, 0, 0, BAKING, 0, 0, 0, SOUP])]
COLUMNS = ["--text", "title", "--text", "description", "--label", "category"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, rows=(HEADER, *ROWS), **dialect):
    with open(name, "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, **dialect).writerows(rows)
    return name


def read(name, **dialect):
    with open(name, encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, **dialect))


def workbook(name, rows=(HEADER, *ROWS)):
    with xlsxwriter.Workbook(name, {"strings_to_formulas": False}) as book:
        book.add_worksheet("Notes").write("A1", "kept")
        sheet, bold = book.add_worksheet("Links"), book.add_format({"bold": True})
        sheet.write("A1", "My links")
        for number, row in enumerate(rows, 2):
            sheet.write_row(number, 0, row, bold if number == 2 else None)
        sheet.write("F3", "twice", bold)
        sheet.write_formula("F4", "=2*21", None, 42)
        sheet.write_datetime("F5", datetime(2020, 1, 5), book.add_format({"num_format": "d mmm"}))
        sheet.add_sparkline("F6", {"range": "E4:E9"})
    return name


@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("t.csv", {}),
        ("t.csv", {"delimiter": ";", "quoting": csv.QUOTE_ALL, "lineterminator": "\n"}),
        ("t.tsv", {"delimiter": "\t"}),
    ],
)
def test_a_text_keeps_every_other_byte(cli, tmp_path, name, dialect):
    rows = [["My links"], [], HEADER, *ROWS[:3], [], *ROWS[3:]]
    rows[3] = [*ROWS[0][:2], "flour\nyeast" if name == "t.csv" else "flour yeast", *ROWS[0][3:]]
    (tmp_path / name).write_bytes(before := b"\xef\xbb\xbf" + (tmp_path / saved(name, rows, **dialect)).read_bytes())
    assert cli("classify", name, *COLUMNS, "--output", f"out{name}") == (0, "", "")
    _, _, header, *rows = read(f"out{name}", **dialect)
    rows.remove([])
    assert header == [*HEADER, "probability"] and [row[3] for row in rows] == FILLED
    assert [bool(row[5]) and 0.34 < float(row[5]) <= 1 for row in rows] == [not row[3] for row in ROWS]
    assert [row[::4] for row in rows] == [row[::4] for row in ROWS]
    separator = dialect.get("delimiter", ",").encode()
    for old, new in zip(before.splitlines(), (tmp_path / f"out{name}").read_bytes().splitlines(), strict=True):
        assert new in (old, old + separator, old + separator + b"probability") or b"010" in old or b"014" in old


@pytest.mark.filterwarnings("ignore:Sparkline")
def test_a_workbook_keeps_all_else(cli):
    assert cli("classify", workbook("t.xlsx"), *COLUMNS, "--output", "out.xlsx") == (0, "", "")
    old, new = zipfile.ZipFile("t.xlsx"), zipfile.ZipFile("out.xlsx")
    changed = {name for name in old.namelist() if old.read(name) != new.read(name)}
    assert changed <= {"xl/worksheets/sheet2.xml", "xl/workbook.xml"}
    assert b"sparkline" in new.read("xl/worksheets/sheet2.xml")
    before, sheet = (openpyxl.load_workbook(name)["Links"] for name in ("t.xlsx", "out.xlsx"))
    assert [cell.value for cell in sheet["D"][3:]] == FILLED and sheet["G3"].value == "probability"
    assert sheet["G3"].font.b and 0.34 < sheet["G7"].value <= 1 and sheet["G4"].value is None
    for cell in (cell for column in "ABCEF" for cell in before[column]):
        now = sheet[cell.coordinate]
        assert (now.value, now.data_type, now.number_format) == (cell.value, cell.data_type, cell.number_format)
    values = list(openpyxl.load_workbook("out.xlsx", data_only=True, read_only=True)["Links"].values)
    assert (values[3][5], values[2][6]) == (42, "probability")


@pytest.mark.filterwarnings("ignore:Sparkline")
def test_a_formula_is_never_overwritten(cli, tmp_path):
    book = openpyxl.load_workbook(workbook("t.xlsx"))
    book["Links"]["D7"] = '=IF(1, "", "")'
    book.save("t.xlsx")
    status, _, errors = cli("classify", "t.xlsx", *COLUMNS, "--output", "out.xlsx")
    assert status == 1 and "cell D7" in errors and not (tmp_path / "out.xlsx").exists()


@pytest.mark.parametrize(
    ("labels", "kind"),
    [((1, 2, 3), pyarrow.int8()), ((0.5, 2.0, 3.0), pyarrow.float64()), ("abc", pyarrow.dictionary("int8", "string"))],
)
def test_parquet_keeps_its_types(cli, labels, kind):
    names = dict(zip([BAKING, SOUP, TOOLS], labels))
    columns = dict(zip(HEADER, map(list, zip(*ROWS))))
    columns |= {"category": pyarrow.array(map(names.get, columns["category"]), kind), "price": [[1]] * len(ROWS)}
    pyarrow.parquet.write_table(pyarrow.table(columns), "t.parquet")
    assert cli("classify", "t.parquet", *COLUMNS, "--output", "out.parquet")[0] == 0
    old, new = map(pyarrow.parquet.read_table, ("t.parquet", "out.parquet"))
    assert new.drop_columns(["category", "probability"]) == old.drop_columns("category")
    assert new["category"].type == old["category"].type and new["category"].to_pylist() == list(map(names.get, FILLED))


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", "out.jsonl"])
def test_another_format_has_the_same_values(cli, name):
    assert cli("classify", saved("t.csv"), *COLUMNS, "--output", name)[0] == 0
    readers = {"xlsx": lambda path: pd.read_excel(path, dtype=object, engine="openpyxl"), "parquet": pd.read_parquet}
    found = readers.get(name[4:], lambda path: pd.read_json(path, lines=True, dtype=False))(name)
    assert found["category"].tolist() == FILLED and found["probability"].notna().sum() == 2
    assert found[["id", "price"]].fillna("").values.tolist() == [row[::4] for row in ROWS]


def test_a_column_of_probabilities_that_is_there_already(cli):
    saved("t.csv", [[*HEADER, "Probability"], *([*row, "0.5"] for row in ROWS)])
    cli("classify", "t.csv", *COLUMNS, "--output", "own.csv")
    header, *rows = read("own.csv")
    assert header[5:] == ["Probability", "probability (2)"] and {row[5] for row in rows} == {"0.5"}
    saved("again.csv", [header, *rows, ["015", "Hoe", "steel handle", "", "", "0.5", ""]])
    cli("classify", "again.csv", *COLUMNS, "--output", "out.csv")
    *same, last = read("out.csv")
    assert same == [header, *rows] and last[3] == TOOLS and float(last[6]) > 0.34


def test_spellings_paths_and_choices(cli):
    rows = [HEADER, *ROWS, ["015", "Scones", "flour and oven", " food>baking", ""], ["", "", "", "", "64"]]
    status, output, errors = cli("classify", saved("t.csv", rows), *COLUMNS, "--top", 2, "--reasons")
    header, *found = csv.reader(io.StringIO(output))
    assert header[5:] == ["probability", "reasons", "category 2", "probability 2", "reasons 2"]
    assert [row[3] for row in found] == [*FILLED, " food>baking", ""]
    assert "`food>baking` counts as" in errors and "row 11 has no text" in errors
    assert status == 0 and {"flour", "yeast"} <= set(found[3][6].split(", ")) <= {"flour", "and", "yeast"}
    corpus = pdatalog.read_table("t.csv", text="title", label="category")
    assert corpus.category_names == {"Food": "Food", BAKING: "Baking", SOUP: "Soup", TOOLS: TOOLS}


def test_without_options_it_suggests_a_command_that_works(cli):
    status, _, errors = cli("classify", workbook("my links.xlsx"))
    assert status == 2 and "`id`, `title`, `description`, `category`, `price`" in errors
    command = shlex.split(errors.partition("try pdatalog")[2])
    assert command[2:8] == COLUMNS and cli(*command)[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--text titel --label category", "did you mean `title`"),
        ("--text title --label Title", "both a text and the label"),
        ("--text title --label category", "text in `description` too"),
        ("--text title --label category --output t.csv", "which this command reads"),
        ("--text title --label category --sheet x", "no workbook"),
        ("--text title --label category --misfiled --top 2", "`--top` would have no effect"),
    ],
)
def test_what_is_pointed_out(cli, options, message):
    assert message in cli("classify", saved("t.csv"), *options.split())[2]


def test_a_saved_model_knows_its_columns(cli):
    cli("classify", saved("t.csv"), *COLUMNS, "--save", "model")
    saved("new.csv", [["description", "title"], ["steel", "Hoe"], ["a pot", "Fish broth"]])
    status, output, _ = cli("classify", "new.csv", "--model", "model")
    assert status == 0 and [row[2] for row in csv.reader(io.StringIO(output))] == ["category", TOOLS, SOUP]
    assert "steel" in cli("classify", "new.csv", "--model", "model", "--explain", 2)[1]
    assert pdatalog.Classifier.load("model").classify("new.csv").column("doc").tolist() == [2, 3]
    saved("new.csv", [HEADER[1:4], ["Hoe", "steel", TOOLS.upper()], ["Fish broth", "pot", TOOLS], ["Bun", "", ""]])
    status, output, errors = cli("evaluate", "new.csv", "--model", "model", "--format", "csv")
    assert "scored on 2 documents" in errors and next(csv.DictReader(io.StringIO(output)))["accuracy"] == "50.0"


def test_an_empty_column_takes_the_type_of_the_classes(cli):
    cli("classify", saved("t.csv"), *COLUMNS, "--save", "model")
    frame = pd.DataFrame({"title": ["broth"], "description": [""], "category": pd.array([None], "Int64")}, index=["x"])
    frame.to_parquet("new.parquet")
    cli("classify", "new.parquet", "--model", "model", "--output", "out.parquet")
    assert pd.read_parquet("out.parquet")["category"].to_dict() == {"x": SOUP}


@pytest.mark.filterwarnings("ignore:Sparkline")
def test_merged_labels_and_formulas_that_read_them(cli):
    book = openpyxl.load_workbook(workbook("t.xlsx"))
    book["Links"].merge_cells("D6:D7")
    book.calculation.fullCalcOnLoad = False
    book.save("t.xlsx")
    assert pdatalog.read_table("t.xlsx", text="title", label="category").classes[3] == [SOUP]
    cli("classify", "t.xlsx", *COLUMNS, "--output", "out.xlsx")
    assert b'fullCalcOnLoad="1"' in zipfile.ZipFile("out.xlsx").read("xl/workbook.xml")


def test_evaluate_and_misfiled(cli):
    rows = [HEADER, *[row for row in ROWS if row[3]] * 3, ["015", "Scones", "flour, yeast, oven", TOOLS, ""]]
    assert "trained on 13 documents" in cli("evaluate", saved("t.csv", rows), *COLUMNS, "--splits", 1)[2]
    output = cli("classify", "t.csv", *COLUMNS, "--misfiled", "--reasons")[1]
    first, *others = csv.DictReader(io.StringIO(output), delimiter="\t")
    assert (first["doc"], first["label"], first["class"]) == ("20", TOOLS, BAKING) and "yeast" in first["reasons"]
    assert len(others) == 18 and float(first["doubt"]) > 0.5 > max(float(row["doubt"]) for row in others)


def test_a_frame_of_texts():
    frame = pd.DataFrame([row[1:3] for row in ROWS], columns=HEADER[1:3]).replace("", None)
    classifier = pdatalog.Classifier().fit(frame, [row[3] for row in ROWS])
    assert classifier.predict().tolist() == FILLED
    assert classifier.predict(pd.DataFrame({"description": [None, "steel"], "title": ["broth", 1984]})).tolist() == [
        SOUP,
        TOOLS,
    ]
    with pytest.raises(pdatalog.DataError, match="`description` is missing"):
        classifier.predict(frame[["title"]])
    with pytest.raises(pdatalog.DataError, match="`price` holds no texts"):
        classifier.fit(frame.assign(price=1.5), FILLED)
