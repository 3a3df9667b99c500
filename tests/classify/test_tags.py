import csv
import io
import logging
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

import pdatalog
from pdatalog import Classifier
from pdatalog.corpus.lists import separator_of

TAGS = ["art", "food", "news", "sport", "travel"]
FIRST = 300


def sample(size=400, seed=0, least=1):
    """Each tag has its own words, and now and then a document lacks them."""
    random = np.random.default_rng(seed)
    truth = np.zeros((size, len(TAGS)), int)
    for row in truth:
        row[random.choice(len(TAGS), random.integers(least, 4), replace=False)] = 1
    texts = []
    for row in truth:
        words = [f"{tag}{random.integers(3)}" for tag in np.repeat(np.array(TAGS)[row > 0], 2) if random.random() < 0.7]
        texts.append(" ".join(random.permutation([*words, *(f"filler{n}" for n in random.integers(30, size=3))])))
    return texts, truth


TEXTS, TRUTH = sample()
SETS = [np.array(TAGS)[row > 0].tolist() for row in TRUTH]


@pytest.fixture(scope="module")
def fitted():
    return Classifier().fit(TEXTS, SETS[:FIRST] + [None] * (len(SETS) - FIRST))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("tagged")
    tables = {
        "document": [("doc", "text"), *((f"d{n}", text) for n, text in enumerate(TEXTS))],
        "label": [("doc", "class"), *((f"d{n}", tag) for n, tags in enumerate(SETS) for tag in tags)],
        "split": [("doc", "split"), *((f"d{n}", "train" if n < FIRST else "test") for n in range(len(SETS)))],
    }
    for name, rows in tables.items():
        (path / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


def test_tags_are_the_default_only_where_most_documents_have_several(caplog):
    with caplog.at_level(logging.WARNING):
        Classifier().fit(TEXTS[:40], [tags if n < 10 else tags[:1] for n, tags in enumerate(SETS[:40])])
        assert "`tags`" not in caplog.text
        Classifier().fit(TEXTS[:40], SETS[:40])
        assert caplog.text.count("the program is `tags`") == 1


def test_each_tag_has_its_own_calibrated_probability(fitted):
    texts, truth = sample(1000, seed=1)
    chances = fitted.predict_proba(texts)
    assert chances.sum(axis=1).mean() == pytest.approx(truth.sum(axis=1).mean(), abs=0.15)
    bins = (chances * 5).astype(int).ravel()
    assert np.abs(np.bincount(bins, (chances - truth).ravel())).sum() / truth.size < 0.03


def test_classify_gives_sets_the_best_few_or_the_sure(fitted):
    def listed(**choice):
        return fitted.classify(["art0 art1 sport2 sport0"], **choice).column("class").tolist()

    assert sorted(listed()) == fitted.predict(["art0 art1 sport2 sport0"])[0] == ["art", "sport"]
    assert listed(top=1) == listed()[:1] and listed(top=4)[:2] == listed() == listed(sure=0.6)
    assert len(listed(top=4)) == 4 and listed(sure=1) == [""]
    assert fitted.predict()[:FIRST].tolist() == SETS[:FIRST]
    exact = np.mean([found == tags for found, tags in zip(fitted.predict(TEXTS[FIRST:]), SETS[FIRST:])])
    assert fitted.score(TEXTS[FIRST:], SETS[FIRST:]) == pytest.approx(exact) and exact > 0.6


def test_the_measures_are_scikit_learns(folder):
    (found,) = pdatalog.evaluate(folder).programs
    model = Classifier().fit(folder)
    rows = [model.documents_.index(f"d{n}") for n in range(FIRST, len(SETS))]
    put = np.array([[tag in tags for tag in TAGS] for tags in model.predict()[rows]])
    for kind in ("micro", "macro"):
        assert found[f"{kind}_f1"] == pytest.approx(100 * f1_score(TRUTH[FIRST:], put, average=kind), abs=0.01)
    ranked = np.take_along_axis(TRUTH[FIRST:], np.argsort(-model.predict_proba()[rows]), 1)
    for depth in (1, 3, 5):
        assert found[f"precision_at_{depth}"] == pytest.approx(100 * ranked[:, :depth].mean(), abs=0.01)
    assert next(iter(model.evaluate(folder).programs))["micro_f1"] == pytest.approx(found["micro_f1"], abs=0.01)


def test_rules_read_tags_as_independent(tmp_path):
    rows = [f'has(d{n}, "{word}").' for n in range(60) for word in TEXTS[n].split()]
    rows += [f"given(d{n}, {tag})." for n in range(59) for tag in SETS[n]]
    (path := tmp_path / "tags.pdl").write_text(
        """
        @model tag(Doc, Tag) from given with method = tags.
        @feature tag: words(D, W) :- has(D, W).
        both(D) :- tag(D, art) & tag(D, food).
        some(D) :- tag(D, _).
        """
        + "\n".join(rows)
    )
    program = pdatalog.load(path)
    chances = {each.bindings["T"]: each.probability for each in program.query("tag(d59, T)")}
    (both,), (some,) = program.query("both(d59)"), program.query("some(d59)")
    assert both.probability == pytest.approx(chances["art"] * chances["food"])
    assert some.probability == pytest.approx(1 - np.prod([1 - each for each in chances.values()]))
    assert {each.bindings["T"]: each.probability for each in program.query("tag(d0, T)")} == dict.fromkeys(SETS[0], 1)


def test_an_output_that_rules_derive_has_sets_too():
    rules = b"""@include "tags". @output kind(D, C).
        kind(D, C) :- topic(D, C).
        kind(D, trip) :- topic(D, food) & topic(D, travel)."""
    model = Classifier(io.BytesIO(rules)).fit(TEXTS[:FIRST], SETS[:FIRST])
    assert model.predict(["food0 food1 travel0 travel2", "news0 news1"]).tolist() == [
        ["food", "travel", "trip"],
        ["news"],
    ]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_matrix, pd.DataFrame, lambda y: y > 0])
def test_an_indicator_matrix_is_answered_in_its_shape(form):
    texts, truth = sample(200, least=0)
    truth = np.insert(truth, 1, 0, axis=1)
    model = pickle.loads(pickle.dumps(Classifier().fit(texts, form(truth))))
    asked, expected = sample(200, seed=1, least=0)
    expected = np.insert(expected, 1, 0, axis=1)
    found, chances = model.predict(asked), model.predict_proba(asked)
    assert sparse.issparse(found) == (form is sparse.csr_matrix)
    found = sparse.csr_array(found).toarray()
    assert found.shape == chances.shape == expected.shape and not chances[:, 1].any()
    assert f1_score(expected, found, average="micro") > 0.85 and found[~expected.any(axis=1)].mean() < 0.02
    assert model.score(asked, form(expected)) == pytest.approx((found == expected).all(axis=1).mean())


def test_a_frame_keeps_the_order_of_its_columns_and_may_lack_rows():
    frame = pd.DataFrame(TRUTH[:100, ::-1].astype(float), columns=TAGS[::-1])
    frame.iloc[90:] = np.nan
    model = Classifier().fit(TEXTS[:100], frame)
    assert model.classes_.tolist() == TAGS[::-1] and set(model.classify().column("doc")) == set(range(90, 100))
    assert (model.predict()[:90] == frame[:90]).all(axis=None) and (model.predict_proba()[:90] == frame[:90]).all(
        axis=None
    )


@pytest.mark.parametrize("y", [[[0, 2], [1, 0]], [[0, np.nan], [1, 0]], [["a", "b"], ["b", "c"]]])
def test_other_matrices_are_refused(y):
    with pytest.raises(ValueError, match="indicator matrix"):
        Classifier().fit(["one", "two"], np.array(y))


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_few_labels_are_enough(size):
    model = Classifier("tags").fit(["red apple", "green pear", "red car"][:size], [["a", "b"], ["b"], ["a"]][:size])
    assert "a" in model.predict(["red apple"])[0]


def test_a_saved_model_reads_links_and_does_without(tmp_path):
    twins = {tuple(tags): n for n, tags in enumerate(SETS[:FIRST])}
    links = [(n, twins[tuple(tags)]) for n, tags in enumerate(SETS[:FIRST]) if n != twins[tuple(tags)]]
    Classifier().fit(TEXTS[:FIRST], SETS[:FIRST], links=links).save(tmp_path / "tags.model")
    model, text_alone = Classifier.load(tmp_path / "tags.model"), Classifier().fit(TEXTS[:FIRST], SETS[:FIRST])
    link = [(FIRST, twins["art", "news"])]
    assert model.predict(["filler1"], links=link)[0] == ["art", "news"]
    assert "labelled news" in str(model.explain(0, ["filler1"], links=link, as_class="news"))
    assert model.predict_proba(TEXTS[FIRST:]) == pytest.approx(text_alone.predict_proba(TEXTS[FIRST:]), abs=1e-4)


def test_the_reasons_for_a_tag_add_up_to_its_log_odds(fitted):
    for text, tag in product(["art0 food1 filler2", "unheard"], ["art", "news"]):
        explanation, chance = fitted.explain(0, [text], as_class=tag), fitted.predict_proba([text])[0, TAGS.index(tag)]
        leads = [float(step.text.split()[0]) for step in explanation.decision[1] if not step.depth]
        assert sum(leads) == pytest.approx(np.log(chance / (1 - chance)), abs=0.01)


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["a, b", "b, c", "a", "c, a"], ", "),
        (["a|b", "b|c", "a|c", "rare|a"], "|"),
        (["x, y; b", "b; c", "c; x, y"], "; "),
        (["Food, Drink > Tea", "Food, Drink > Coffee", "Tea"], ""),
        (["Paris, France", "Lyon, France", "France", "Rome, Italy"], ""),
        (["Home, Garden, Tools > Saws", "Home, Garden, Tools > Axes", 7], ""),
    ],
)
def test_lists_are_told_from_names(cells, separator):
    assert separator_of(cells) == separator


def test_a_table_gets_its_sets_in_its_own_way(tmp_path):
    cells = [", ".join(tags) for tags in SETS[:FIRST]]
    frame = pd.DataFrame({"text": [*TEXTS[:FIRST], "art0 art1 sport2 sport0"], "tags": [*cells, ""]})
    frame.to_csv(tmp_path / "in.csv", index=False)
    model = Classifier().fit(pdatalog.read_table(tmp_path / "in.csv", text="text", label="tags"))
    model.fill(tmp_path / "out.csv")
    *known, last = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["tags"] for row in known] == cells and sorted(last["tags"].split(", ")) == ["art", "sport"]
    assert [float(each) > 0.6 for each in last["probability"].split("; ")] == [True, True]
    (tmp_path / "new.csv").write_text("text\nnews0 news1 food0 food1\n")
    pickle.loads(pickle.dumps(model)).fill(stream := io.StringIO(), tmp_path / "new.csv")
    assert '"food, news"' in stream.getvalue() or '"news, food"' in stream.getvalue()
    whole = pdatalog.read_table(tmp_path / "in.csv", text="text", label="tags", separator="")
    assert whole.classes[:FIRST] == [[cell] for cell in cells]


def test_a_parquet_column_of_lists_stays_one(tmp_path):
    table = pyarrow.table({"text": [*TEXTS[:FIRST], "art0 art1 sport2 sport0"], "tags": [*SETS[:FIRST], None]})
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    Classifier().fit(pdatalog.read_table(tmp_path / "in.parquet", text="text", label="tags")).fill(
        tmp_path / "o.parquet"
    )
    *known, last = pyarrow.parquet.read_table(tmp_path / "o.parquet")["tags"].to_pylist()
    assert known == SETS[:FIRST] and sorted(last) == ["art", "sport"]
