"""Typed tables: a value is the constant that its text in a CSV file is, whichever library holds it."""

import datetime as dt
import random
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.dataframe
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pdatalog

ID = uuid.UUID("12345678-1234-5678-1234-567812345678")
NANOS = ["2020-01-05 10:00:00", "2020-01-05 10:00:00.000000001", "1969-12-31 23:59:59.500000"]
AUTUMN = ["2020-10-25 02:30:00.000000001+02:00", "2020-10-25 02:30:00.000000001+01:00"]
SPANS = ["0 days 00:00:00.000000001", "1 days 02:00:00", "-1 days +23:59:59.500000"]
LONG = ["0.10000000000000000001", "0.10000000000000000002", "12345678901234567.5", "123456789012345678"]
# Arrow columns, and their cells in a CSV file.
TYPED = {
    "int8": (pa.array([-128, 127], "int8"), ["-128", "127"]),
    "uint64": (pa.array([2**64 - 1, 2**64 - 2], "uint64"), [str(2**64 - 1), str(2**64 - 2)]),
    "double": (pa.array([0.1, 2.0, 1e22, np.inf]), ["0.1", "2", "1e+22", "inf"]),
    "float32": (pa.array([0.1, 2.0**30, 123456792.0, 1e30], "float32"), ["0.1", str(2**30), "123456792", "1e+30"]),
    "float16": (pa.array(np.array([0.1, 65504], np.float16)), ["0.1", "65504"]),
    "bool": (pa.array([True, False]), ["true", "false"]),
    "long decimals": (pa.array(map(Decimal, LONG), pa.decimal128(38, 20)), LONG),
    "decimal32": (pa.array([Decimal("2.50"), Decimal("10.00")], pa.decimal32(5, 2)), ["2.5", "10"]),
    "decimal64": (pa.array([Decimal("0.01")], pa.decimal64(12, 2)), ["0.01"]),
    "date": (pa.array([dt.date(2020, 1, 5)]), ["2020-01-05"]),
    "nanoseconds": (pa.array(np.array(NANOS, "M8[ns]")), NANOS),
    "zone": (pa.array(pd.to_datetime(AUTUMN, utc=True).tz_convert("Europe/Berlin")), AUTUMN),
    "time": (pa.array([dt.time(1, 2, 3, 4000)], pa.time32("ms")), ["01:02:03.004000"]),
    "duration": (pa.array(pd.to_timedelta(SPANS)), SPANS),
    "binary": (pa.array(["é".encode(), b"007"]), ["é", "007"]),
    "view": (pa.array(["007", "7"], pa.string_view()), ["007", "7"]),
    "categories": (pa.DictionaryArray.from_arrays([2, 0], ["a", "", "b"]), ["b", "a"]),
    "float32 categories": (pa.array([0.1], "float32").dictionary_encode(), ["0.1"]),
    "uuid": (pa.array([ID.bytes], pa.uuid()), [str(ID)]),
    "json": (pa.array(["[1]", "{}"], pa.json_()), ["[1]", "{}"]),
}


def constants(table):
    program = pdatalog.Program()
    program.add_facts("t", table)
    return [each.bindings["X"] for each in program.query("t(X)")]


def read(path, columns="x", goal="t(X)"):
    answers = pdatalog.Program(f'@input t({columns}) from "{path.as_posix()}".').query(goal)
    return [each.bindings["X"] if len(each.bindings) == 1 else tuple(each.bindings.values()) for each in answers]


@pytest.mark.parametrize("name", TYPED)
def test_every_holder_gives_the_constants_of_a_csv_file(tmp_path, name):
    column, texts = TYPED[name]
    (tmp_path / "t.csv").write_text("\n".join(["x", *texts]), encoding="utf-8")
    expected, table = read(tmp_path / "t.csv"), pa.table({"x": column})
    assert len(expected) == len(column)
    pq.write_table(table, tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == expected
    frame = table.to_pandas()
    holders = [table, column, table.to_reader(), table.to_batches()[0], table.to_struct_array(), frame, frame["x"]]
    holders += [table.to_pandas(types_mapper=pd.ArrowDtype), list(column)]
    if "float" not in name:
        holders += [
            frame.astype(object),
            frame.astype("category"),
            pd.Index(frame["x"]),
            frame.to_numpy(),
            column.to_pylist(),
        ]
    if name not in ("uuid", "json", "float32 categories"):
        holders += [pl.from_arrow(table), pl.from_arrow(table).lazy(), pl.from_arrow(table)["x"]]
    for number, holder in enumerate(holders):
        assert constants(holder) == expected, number


@pytest.mark.parametrize("name", TYPED)
def test_a_null_of_any_type_is_an_empty_cell(name):
    column = pa.chunked_array([TYPED[name][0][:1], pa.nulls(1, TYPED[name][0].type)])
    for table in (pa.table({"x": column}), pa.table({"x": column}).to_pandas()):
        with pytest.raises(pdatalog.DataError, match=r"empty(.|\n)*row 2"):
            constants(table)
    assert constants(pa.table({"x": column}).slice(0, 0)) == []


@pytest.mark.parametrize(
    "column",
    [
        *(["a", missing] for missing in (pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.ma.masked, Decimal("NaN"))),
        *(pd.Series([1, None], dtype=kind) for kind in ("Int64", "Float32", "boolean", "string", "category")),
        *(np.ma.array(np.array([1, 2], kind), mask=[0, 1]) for kind in (int, "float32", str, "M8[D]")),
        np.array([1, "NaT"], "m8[h]"),
        pd.Series(["2020-01", None], dtype="period[M]"),
    ],
)
def test_a_missing_value_is_named_by_its_row(column):
    with pytest.raises(pdatalog.DataError, match=r"empty(.|\n)*row 2"):
        constants({"x": column})


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([True, 1, 1.0, 0, np.False_], [0, 1, "false", "true"]),
        ([1, True], [1, "true"]),
        (pd.Series([1, True, "a"]), [1, "a", "true"]),
        ([np.float32(0.1), 0.1, Decimal("0.10"), float(np.float32(0.1))], [0.1, float(np.float32(0.1))]),
        ([Decimal("1E+3"), np.int8(3)], [3, 1000]),
        (
            [dt.datetime(2020, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=fold) for fold in (0, 1)],
            ["2020-10-25 02:30:00+01:00", "2020-10-25 02:30:00+02:00"],
        ),
        (list(np.array(NANOS, "M8[ns]")), sorted(NANOS)),
        (np.array(["2020-01"], "M8[M]"), ["2020-01-01"]),
        (np.array(["2020-01-05T10"], "M8[h]"), NANOS[:1]),
        (np.array([26], "m8[h]"), ["1 days 02:00:00"]),
        (np.array([b"a"]), ["a"]),
        (np.array(["a"], np.dtypes.StringDType()), ["a"]),
        (np.array([0.5], np.longdouble), [0.5]),
        (np.array([1, 2], ">i4"), [1, 2]),
        (np.ma.array([1, 2]), [1, 2]),
        (pd.Series(["2020-01"], dtype="period[M]"), ["2020-01"]),
        (pd.cut(pd.Series([1]), [0, 5]), ["(0, 5]"]),
        (pd.Series([0, 1], dtype="Sparse[int]"), [0, 1]),
        (pd.Categorical(["a"], ["a", ""]), ["a"]),
        (pd.array([2**63 + 1], "UInt64"), [2**63 + 1]),
        (pl.Series([2**100 + 1], dtype=pl.Int128), [2**100 + 1]),
        (pl.Series([ID], dtype=pl.Object), [str(ID)]),
        (pl.Series(["b"], dtype=pl.Enum(["a", "b"])), ["b"]),
        (pa.array([1, 2], pa.time64("ns")), ["00:00:00.000000001", "00:00:00.000000002"]),
        (pa.RunEndEncodedArray.from_arrays([2, 3], ["a", "b"]), ["a", "b"]),
    ],
)
def test_the_values_of_one_library(column, expected):
    assert constants({"x": column}) == expected


@pytest.mark.parametrize("column", [[[1]], [np.zeros(2)], [b"\xff"], pa.array([[1]]), pl.Series([{"a": 1}])])
def test_what_is_no_constant_is_named_by_its_row(column):
    with pytest.raises(pdatalog.DataError, match=r"this cell holds(.|\n)*row 1"):
        constants({"x": column})


def test_times_read_as_pandas_prints_them():
    chance = random.Random(0)
    ticks = [chance.randrange(-(10**9), 10**9) * 10**power for power in (0, 3, 6, 9) for _ in range(50)]
    stamps = pd.Series(np.array(ticks, "M8[ns]"))
    for column in (stamps, stamps.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns"), stamps - stamps[0]):
        assert constants(column) == constants(list(column)) == sorted(set(map(str, column)))


def test_neighbouring_floats_stay_apart():
    starts = np.random.default_rng(0).integers(0, 0x7F000000, 500, np.int32)
    floats = np.unique(np.concatenate([starts, starts + 1])).view(np.float32)
    assert np.array_equal(np.array(constants(floats), float).astype(np.float32), floats)


def test_a_named_index_is_found_like_a_column():
    frame = pd.DataFrame({"a": ["x"], "b": ["y"], "p": np.float32([0.1])})
    for table in (frame.set_index("a"), frame.set_index("a", drop=False), frame.groupby(["b", "a"])["p"].max()):
        program = pdatalog.Program("@input t(a, b) weight p.")
        program.add_facts("t", table)
        assert program.probability("t(x, y)") == 0.1


def test_periods_in_parquet_are_not_taken_for_their_counts(tmp_path):
    pd.DataFrame({"x": pd.period_range("2020-01", periods=1, freq="M"), "y": 1}).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet", "y") == [1]
    with pytest.raises(pdatalog.DataError, match="this cell holds"):
        read(tmp_path / "t.parquet")


def test_a_forgotten_weight():
    with pytest.raises(pdatalog.DataError, match="add `weight probability`"):
        pdatalog.Program("@input t(x).").add_facts("t", pl.DataFrame({"x": ["a"], "probability": [0.5]}))


def test_a_variable_named_like_a_measure_reads_back(tmp_path):
    pdatalog.write_answers(pdatalog.Program("0.5 t(a).").query("t(Probability)"), path := tmp_path / "t.parquet")
    program = pdatalog.Program(f"@input t('Probability') from '{path.as_posix()}' weight probability.")
    assert program.probability("t(a)") == 0.5


def test_other_shapes_of_table():
    frame = pd.DataFrame({"x": [7]})
    for table in (list(frame.to_records(index=False)), dask.dataframe.from_pandas(frame), {"x": {7}}):
        assert constants(table) == [7]
    with pytest.raises(pdatalog.DataError, match="`x` is not a column"):
        constants(frame.to_dict())


def test_duckdb_relations():
    cells = {f"'{ID}'::uuid": str(ID), "'[1]'::json": "[1]", "2.50": 2.5, "sum(2)": 2, "interval 26 hours": SPANS[1]}
    with duckdb.connect() as database:
        for cell, expected in cells.items():
            assert constants(database.sql(f"select {cell} as iloc")) == [expected]
        assert constants(database.sql("select 1 where false")) == []
        program = pdatalog.Program()
        program.add_facts("t", database.sql("select 0.25 as p, 'a' as x"), weight="p")
    assert program.probability("t(a)") == 0.25


def test_the_keys_of_partitions_are_cells(tmp_path):
    table = pa.table({"x": ["007", "7", "a/b c"], "y": [1, 2, 3]})
    pq.write_to_dataset(table, tmp_path / "a.parquet", partition_cols=["x"])
    pq.write_to_dataset(table[:2], tmp_path / "b.parquet", partition_cols=["x"])
    pl.from_arrow(table).write_parquet(tmp_path / "c.parquet", partition_by="x")
    for name in (".DS_Store", "Thumbs.db", "_SUCCESS", "x=7/desktop.ini", "x=7/._part.parquet"):
        (tmp_path / "a.parquet" / name).write_text("clutter")
    rows = [(7, 2), ("007", 1), ("a/b c", 3)]
    assert [read(tmp_path / f"{name}.parquet", "x, y", "t(X, Y)") for name in "abc"] == [rows, rows[:2], rows]
    pq.write_to_dataset(pa.table({"x": ["a", None], "y": [1, 2]}), tmp_path / "d.parquet", partition_cols=["x"])
    with pytest.raises(pdatalog.DataError, match="empty"):
        read(tmp_path / "d.parquet")


def test_parts_keep_their_own_types(tmp_path):
    (folder := tmp_path / "t.parquet").mkdir()
    for number, column in enumerate([np.float32([0.1]), [2**53 + 1], [0.123456789012, 2.0], ["007"]]):
        pq.write_table(pa.table({"x": column}), folder / f"{number}.parquet")
    assert read(folder) == [0.1, 0.123456789012, 2, 2**53 + 1, "007"]
