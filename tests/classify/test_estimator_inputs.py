"""What users pass to `Classifier`: labels of any type, frames, and all that scikit-learn tries."""

import datetime
import enum
import pickle
from decimal import Decimal

import corpora
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import pdatalog
from pdatalog.corpus.paths import own_names, path_edges

WORDS = ["awful", "fine", "great"]
TEXTS = ["awful bad", "ok fine", "great good"] * 4
COUNTS = {"a": [3, 0, 0] * 4, "b": [0, 2, 0] * 4, "c": [0, 0, 4] * 4}
LABELS = ["x", "y", "z"] * 4
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
Mood = enum.Enum("Mood", "SAD CALM GLAD")


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
def test_scikit_learns_checks():
    excused = {"check_supervised_y_2d": "a list of one label for each document is valid, and gets no warning"}
    results = check_estimator(pdatalog.Classifier(), expected_failed_checks=excused, on_skip=None)
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == excused.keys()
    assert sum(each["status"] == "passed" for each in results) > 50


@pytest.mark.parametrize(
    ("classes", "is_saved"),
    [
        ([-1, 0, 1], True),
        ([-1.0, 0.0, 2.0], True),
        ([0.5, 1.0, 1.5], True),
        ([False, True, True], True),
        ([1, "1", True], True),
        ([-1, 2**63 + 1, 2**63 + 2], True),
        (["007", "7", "7.0"], True),
        (["N/A", "TCP/IP", "I/O"], True),
        (["nan", "None", "-1"], True),
        ([datetime.date(2020, 1, day) for day in (1, 2, 3)], False),
        ([Decimal("9.90"), Decimal("10.00"), Decimal("2.50")], False),
        ([b"a", b"b", b"c"], False),
        (list(Mood), False),
    ],
    ids=str,
)
def test_labels_come_back_as_they_were_written(tmp_path, classes, is_saved):
    fitted = pdatalog.Classifier().fit(TEXTS, classes * 4)
    fitted.save(tmp_path / "model")
    for each in [fitted, pickle.loads(pickle.dumps(fitted))] + [
        pdatalog.Classifier.load(tmp_path / "model")
    ] * is_saved:
        assert typed(each.predict(WORDS).tolist()) == typed(classes)
        assert typed(row["class"] for row in each.classify(WORDS)) == typed(classes)
        assert typed(each.classes_[each.predict_proba(WORDS).argmax(axis=1)].tolist()) == typed(classes)
        assert set(typed(each.classes_.tolist())) == set(typed(classes)) and each.score(WORDS, classes) == 1
    assert "Its lead over" in str(fitted.explain(0, WORDS, as_class=classes[1]))


@pytest.mark.parametrize(
    "column",
    [
        list,
        iter,
        lambda values: np.array(values, object)[:, None],
        lambda values: pd.Series(values, index=range(99, 99 - len(values), -1)).convert_dtypes(),
        lambda values: pd.Series(values, index=["same"] * len(values), dtype="category"),
        lambda values: pd.DataFrame({"only": values}),
        lambda values: pl.DataFrame({"only": values}),
        lambda values: pa.table({"only": values}),
        pl.Series,
        pa.array,
    ],
)
@pytest.mark.parametrize("classes", [["x", "y", "z"], [-1, 0, 1], [True, False, False]], ids=str)
def test_any_column_with_gaps(column, classes):
    found = pdatalog.Classifier().fit(column([*TEXTS, "fine", None]), column([*classes * 4, None, classes[0]]))
    assert found.predict().tolist() == [*classes * 4, classes[1], classes[0]]
    assert found.classes_.tolist() == sorted(set(classes))
    assert found.predict(column(WORDS)).tolist() == classes


@pytest.mark.parametrize(
    "gap", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), "", []], ids=repr
)
def test_no_label(gap):
    found = pdatalog.Classifier().fit([*TEXTS, "fine"], [*LABELS, gap])
    assert found.classes_.tolist() == ["x", "y", "z"] and found.predict()[-1] == "y"


def test_several_labels_in_arrays():
    found = pdatalog.Classifier().fit(TEXTS, pd.Series([np.array(["x", "w"]), np.array(["y"]), {"z"}] * 4))
    assert found.classes_.tolist() == ["w", "x", "y", "z"]


@pytest.mark.parametrize(
    "form", [np.array, list, sparse.csr_matrix, pd.DataFrame, pl.DataFrame, lambda y: y.tolist(), lambda y: y > 0]
)
def test_an_indicator_matrix_gives_a_column_for_each_class(form):
    truth = np.eye(3, dtype=int)[[0, 1, 2] * 4]
    found = pdatalog.Classifier().fit(TEXTS, form(truth)).predict()
    assert sparse.csr_array(found).toarray().tolist() == truth.tolist()


@pytest.mark.parametrize("first", FRAMES)
@pytest.mark.parametrize("second", FRAMES)
def test_a_frames_columns_are_matched_by_name(first, second):
    found = pickle.loads(pickle.dumps(pdatalog.Classifier().fit(first(COUNTS), LABELS)))
    assert found.feature_names_in_.tolist() == ["a", "b", "c"]
    assert found.predict(second({"c": [0, 0, 1], "a": [0, 1, 0], "b": [1, 0, 0]})).tolist() == ["y", "x", "z"]
    assert found.predict([[0, 1, 0]]).tolist() == ["y"]
    with pytest.raises(ValueError, match="`b` is missing"):
        found.predict(second({"a": [1], "B": [0], "c": [0]}))
    with pytest.raises(ValueError, match="`id` is new"):
        found.predict(second({"id": [5], "a": [1], "b": [0], "c": [0]}))


@pytest.mark.parametrize("frame", FRAMES)
def test_links_hierarchies_and_probabilities_in_frames(frame):
    chances = np.eye(3)[[0, 1, 2] * 4] * 0.7 + 0.1
    plain = {"links": [(0, 3), (1, 4), (9, 0)], "hierarchy": [("p", "x"), ("p", "y")], "probabilities": chances}
    framed = {
        "links": frame({"target": [3, 4, 0], "source": [0, 1, 9]}),
        "hierarchy": frame({"child": ["x", "y"], "parent": ["p", "p"]}),
        "probabilities": frame({"z": chances[:, 2], "x": chances[:, 0], "y": chances[:, 1]}),
    }
    one, other = (pdatalog.Classifier().fit([""] * 12, LABELS[:9] + [None] * 3, **each) for each in (plain, framed))
    assert (one.predict_proba() == other.predict_proba()).all()
    with pytest.raises(pdatalog.UsageError, match="these documents have none"):
        other.predict([""])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": set(map(str, range(12)))}, "a list of texts"),
        ({"X": [["1", "2"]] * 12}, "a frame of them"),
        ({"y": "xyzxyzxyzxyz"}, "not be a str"),
        ({"y": dict(enumerate(LABELS))}, "not be a dict"),
        ({"y": [{"a": 1}] * 12}, "a single value"),
        ({"y": [True, "true"] * 6}, "cannot be told apart"),
        ({"y": [1, np.inf] * 6}, "is no class"),
        ({"hidden": [12]}, "12, which is no document"),
        ({"hidden": [True, False]}, "the mask"),
        ({"hierarchy": {"ab": "x", "cd": "y"}}, "pairs of parent and child"),
    ],
)
def test_what_would_be_misread_is_refused(arguments, message):
    with pytest.raises(pdatalog.DataError, match=message):
        pdatalog.Classifier().fit(**{"X": TEXTS, "y": LABELS} | arguments)


def test_masks_weights_and_no_documents():
    found = pdatalog.Classifier().fit(TEXTS, LABELS, hidden=np.arange(12) >= 10)
    assert found.classify().column("doc").tolist() == [10, 11]
    assert found.score(WORDS, ["x", "x", None], sample_weight=[3, 1, 9]) == 0.75
    assert found.predict([]).tolist() == [] and found.predict_proba([]).shape == (0, 3)
    with pytest.raises(ValueError, match="no labelled document"):
        found.score(WORDS, [None] * 3)
    with pytest.raises(pdatalog.UsageError, match="a position in `X`"):
        found.explain(5, WORDS)


@pytest.mark.parametrize(
    ("classes", "placed", "edges"),
    [
        (["N/A", "TCP/IP", "I/O", "1/2", "and/or"], [], []),
        (["C", "C/C++", "Java"], [], []),
        (["A/V", "A/B testing", *"bcdefghij"], [], []),
        (["net/DNS", "net/TCP/IP", "N/A"], [], [("net", "net/DNS"), ("net", "net/TCP/IP")]),
        (["a/b/c", "a/b/d"], [], [("a", "a/b"), ("a/b", "a/b/c"), ("a/b", "a/b/d")]),
        (["a", "a/b", "c", "c/d"], [], [("a", "a/b"), ("c", "c/d")]),
        (["20", "20/a", "20/b"], [], [("20", "20/a"), ("20", "20/b")]),
        (["life/puppy", "N/A"], ["all", "life"], [("life", "life/puppy")]),
    ],
)
def test_which_slashes_make_paths(classes, placed, edges):
    assert sorted(path_edges(classes, placed)) == edges


def test_a_name_keeps_its_own_slash():
    assert list(own_names(["net", "net/TCP/IP", "N/A"]).values()) == ["net", "TCP/IP", "N/A"]


def test_labels_in_files(cli, tmp_path):
    names = ["N/A", "TCP/IP", "007"]
    tables = {"document": list(enumerate(TEXTS + WORDS)), "label": list(enumerate(names * 4))}
    folder = corpora.write(tmp_path, tables)
    assert [line.split("\t")[1] for line in cli("classify", folder)[1].splitlines()[1:]] == names
    assert pdatalog.Classifier().fit(folder).classes_.tolist() == sorted(names)


@pytest.mark.parametrize(
    "arguments",
    [
        ["classify", "--model", "m", "--save", "other"],
        ["classify", "--model", "m", "--seed", 1],
        ["classify", "--explain", "d001", "--top", 2],
        ["classify", "--explain", "d001", "--format", "csv"],
        ["evaluate", "--learn", "down"],
        ["evaluate", "--table1", "--set", "down=0.5"],
    ],
    ids=str,
)
def test_an_option_without_effect_is_refused(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    status, output, error = cli(*arguments, corpora.write(tmp_path / "corpus", corpora.linked(0)))
    assert (status, output) == (2, "") and any(words in error for words in ("no effect", "`down`"))
    assert not (tmp_path / "other").exists()
