"""The estimator, its saved form, and the commands over it."""

import io
import json
import pickle
import sys
import zipfile
from collections import Counter

import corpora
import numpy as np
import pytest
from places import FIXTURES
from scipy import sparse

import pdatalog
from pdatalog.infer.settings import Settings


@pytest.fixture
def arrays():
    tables = corpora.linked(0, 120, words=10)
    texts, labels = [text for _, text in tables["document"]], [name for _, name in tables["label"]]
    return texts, labels, np.array([(int(source[1:]), int(target[1:])) for source, target, _ in tables["link"]])


def test_it_works_inside_scikit_learn(arrays):
    from sklearn.base import clone, is_classifier
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline

    texts, labels, _ = arrays
    assert is_classifier(pdatalog.Classifier()) and clone(pdatalog.Classifier("taper", seed=3)).seed == 3
    for estimator in (pdatalog.Classifier(), make_pipeline(CountVectorizer(), pdatalog.Classifier())):
        assert cross_val_score(estimator, texts, labels, cv=2).min() > 0.7
        assert cross_val_score(estimator, texts, labels, cv=2, scoring="neg_log_loss").min() > -0.7


def test_matrices_and_lists_agree(arrays):
    from sklearn.feature_extraction.text import CountVectorizer

    texts, labels, links = arrays
    numbers = np.where(np.arange(120) < 60, np.unique(labels, return_inverse=True)[1], None)
    counts, graph = (
        CountVectorizer().fit_transform(texts),
        sparse.coo_matrix((np.ones(len(links)), links.T), (120, 120)),
    )
    listed = pdatalog.Classifier().fit(texts, labels[:60] + [None] * 60, links=links)
    for matrix in (counts, counts.toarray()):
        found = pdatalog.Classifier().fit(matrix, numbers, links=graph)
        assert found.predict_proba() == pytest.approx(listed.predict_proba(), abs=1e-4)
        assert found.predict().dtype.kind == "i" and (listed.classes_[found.predict()] == listed.predict()).all()


def test_another_models_probabilities(arrays):
    _, labels, links = arrays
    truth = np.unique(labels, return_inverse=True)[1]
    chances = np.eye(3)[np.where(np.arange(120) % 7, truth, (truth + 1) % 3)] * 0.7 + 0.1
    known, inside = labels[:60] + [None] * 40, links[(links < 100).all(axis=1)]
    classifier = pdatalog.Classifier().fit([""] * 100, known, links=inside, probabilities=chances[:100])
    assert classifier.score(None, [None] * 60 + labels[60:100]) > 0.85
    assert classifier.score([""] * 20, labels[100:], links=links, probabilities=chances[100:]) > 0.85


def halves(tmp_path, tables):
    new = {doc for doc, part in tables["split"] if part == "test"}
    old = {name: [row for row in rows if new.isdisjoint(row)] for name, rows in tables.items()}
    later = {name: [row for row in tables[name] if not new.isdisjoint(row)] for name in ("document", "link", "label")}
    return corpora.write(tmp_path / "old", old), corpora.write(tmp_path / "new", later)


@pytest.mark.parametrize("program", ["catalogue", "taper", "frommholz_terms", "cdi_relaxation_best", "cdi_bridges"])
@pytest.mark.parametrize("links", [0, 3])
def test_a_saved_model_classifies_new_documents(cli, tmp_path, program, links):
    old, new = halves(tmp_path, corpora.linked(0, 120, words=12, links=links) | {"subcategory": corpora.TREE})
    assert cli("classify", old, "--program", program, "--save", tmp_path / "model")[0] == 0
    status, output, _ = cli("classify", new, "--model", tmp_path / "model", "--top", 2, "--format", "jsonl")
    expected = list(pdatalog.Classifier(program).fit(old).classify(new, top=2))
    assert (status, list(map(json.loads, output.splitlines()))) == (0, expected)
    best, truth = {row["doc"]: row["class"] for row in reversed(expected)}, dict(pdatalog.read_corpus(new).labels)
    assert best.keys() == truth.keys()
    if links or program != "cdi_bridges":
        assert sum(best[doc] == name for doc, name in truth.items()) > 25
    else:
        # Without links it has no feature, so each document gets the classes' shares of the labels.
        shares = Counter(name for _, name in pdatalog.read_corpus(old).labels)
        assert all(row["probability"] == pytest.approx(shares[row["class"]] / shares.total()) for row in expected)


def test_a_program_over_its_own_tables(cli, tmp_path):
    text = """@input word(item, word). @input tag(item, tag).
    @model kind(I, T) from tag. @feature kind: w(I, W) :- word(I, W)."""
    (tmp_path / "own.pdl").write_text(text)
    old = {"word": ["item\tword", "ax", "by", "cx"], "tag": ["item\ttag", "ap", "bq"]}
    new = {"word": ["item\tword", "dy"], "tag": ["item\ttag", "dp"]}
    first = cli(
        "classify", corpora.write(tmp_path / "a", old), "--program", tmp_path / "own.pdl", "--save", tmp_path / "m"
    )
    second = cli("classify", corpora.write(tmp_path / "b", new), "--model", tmp_path / "m")
    assert [[line[:3] for line in output.splitlines()[1:]] for _, output, _ in (first, second)] == [["c\tp"], ["d\tq"]]


def test_a_radius_limits_what_is_read():
    """Only a document three links away has a class."""
    texts, links = ["x", "x", "y", "y", "", ""], [(0, 1), (1, 0), (2, 3), (3, 2), (4, 5), (5, 2)]
    classifier = pdatalog.Classifier("cdi_relaxation").fit(texts, ["a", "a", "b", "b", None, None], links=links)
    near, far, whole = (classifier.predict_proba([""], links=[(6, 4)], radius=r)[0, 1] for r in (2, 4, None))
    assert near == pytest.approx(0.5) and far > 0.51 and far == pytest.approx(whole)


def test_embeddings(tmp_path):
    tables = corpora.catalogue(0)
    old, new = halves(tmp_path, tables)
    corpora.write(new, {"document": [("n", "dog_dog_dog"), ("m", "")]})
    classifier = pdatalog.Classifier(embed=corpora.embed).fit(old)
    assert "meaning" in str(classifier.explain("n", new))
    classifier.save(tmp_path / "model")
    loaded = pdatalog.Classifier.load(tmp_path / "model", embed=corpora.embed)
    assert list(loaded.classify(new)) == list(classifier.classify(new))
    with pytest.raises(pdatalog.UsageError, match="embedding function"):
        pdatalog.Classifier.load(tmp_path / "model")
    program = pdatalog.Program("@corpus.", facts=pdatalog.read_corpus(new, embed=corpora.embed))
    assert program.query("vector(n, 1, V)").column("V").tolist() == [3]


@pytest.mark.parametrize(
    "path", sorted([*FIXTURES.glob("*.model"), *FIXTURES.glob("*.pickle")]), ids=lambda path: path.stem
)
def test_every_format_version_still_opens(path):
    if path.suffix == ".pickle":
        classifier = pickle.loads(path.read_bytes())
        assert classifier.seed == 2
    else:
        classifier = pdatalog.Classifier.load(path, embed=corpora.embed)
    expected = [pytest.approx(row, abs=1e-5) for row in json.loads(path.with_suffix(".json").read_text())]
    for each in (classifier, pickle.loads(pickle.dumps(classifier))):
        assert list(each.classify(["cat1 w2 dog0", "flint3 slate1 w7"], links=[(30, 1), (2, 31)])) == expected


def test_damaged_and_newer_models(cli, tmp_path):
    whole, path = (FIXTURES / "catalogue_1.model").read_bytes(), tmp_path / "model"
    for content in (b"", b"text", whole[:-50], whole[:3000] + b"x" * 2000 + whole[5000:]):
        path.write_bytes(content)
        assert "not a saved classifier" in cli("classify", tmp_path, "--model", path)[2]
    with path.open("wb") as stream:
        np.savez(stream, header=np.frombuffer(b'{"format": "pdatalog classifier", "version": 3}', np.uint8))
    assert "upgrade pdatalog" in cli("classify", tmp_path, "--model", path)[2]
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(io.BytesIO(whole)).namelist())


def test_backing_off(tmp_path):
    tables = corpora.catalogue(0, 300)
    tables["document"] += [("x", "cat1 cat2 cat3 cat0"), ("y", "cat1 dog1 cat2 dog2"), ("z", "")]
    classifier = pdatalog.Classifier().fit(corpora.write(tmp_path, tables))
    rows = list(classifier.classify(sure=0.9))
    assert [row["class"] for row in rows[-3:]] == ["cat", "life", "all"]
    assert min(row["probability"] for row in rows) >= 0.9
    below = np.isin(classifier.classes_, ["life", "cat", "dog"])
    assert rows[-2]["probability"] == pytest.approx(classifier.predict_proba()[-2, below].sum())


def test_classify_and_its_formats(cli, tmp_path):
    import pyarrow.parquet

    tables = corpora.linked(0)
    tables["document"].append(("=1+1", "cat1"))
    folder = corpora.write(tmp_path / "corpus", tables)
    status, output, error = cli("classify", folder)
    assert (status, len(output.splitlines())) == (0, 20) and output.startswith("doc\tclass\tprobability\n'=1+1\tcat\t")
    assert "18 test documents count as unlabelled" in error and "leading '" in error
    assert len(cli("classify", folder, "--known", 0.25, "--top", 2)[1].splitlines()) == 1 + 2 * 46
    assert cli("classify", folder, "--output", tmp_path / "out.parquet")[:2] == (0, "")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == list(
        pdatalog.Classifier().fit(folder).classify()
    )
    assert "Its lead over" in cli("classify", folder, "--explain", "d006")[1]
    assert "Its label is known" in cli("explain", "hypertext", "--facts", folder, "-q", "topic(d006, C)")[1]


@pytest.mark.parametrize(
    ("tables", "options", "status", "message"),
    [
        ({}, ["--known", 30], 2, "write 0.3 for 30%"),
        ({}, ["--top", 0], 2, "`top` must be"),
        ({}, ["--explain", "D006"], 2, "did you mean `d006`"),
        ({}, ["--program", "implication"], 1, "no subcategory.tsv"),
        ({}, ["--program", "frommholz", "--sure", 0.5], 2, "needs probabilities"),
        ({}, ["--set", "down=0.1"], 2, "no parameter `down`"),
        ({"label": []}, [], 1, "no `label` to learn from"),
        ({"split": [("d000", "tets")]}, [], 1, "split.tsv, line 2"),
        ({"term": [("d000", "w", -1)]}, [], 1, "term.tsv, line 2"),
        ({"term": [("d000", "w", "many")]}, [], 1, "`many` is not a number"),
    ],
)
def test_bad_input(cli, tmp_path, tables, options, status, message):
    found = cli("classify", corpora.write(tmp_path, corpora.linked(0) | tables), *options)
    assert found[:2] == (status, "") and message in found[2]


def test_evaluate_with_plots(cli, tmp_path):
    folder = corpora.write(tmp_path / "corpus", corpora.linked(0, 150, links=4))
    both = ["--program", "cdi_text", "--program", "hypertext"]
    status, output, error = cli("evaluate", folder, *both, "--known", 0.3, "--splits", 2, "--format", "jsonl")
    text, default = map(json.loads, output.splitlines())
    assert status == 0 and "2 seeded splits: trained on 45" in error and default["accuracy"] > text["accuracy"] + 10
    status, output, _ = cli("evaluate", folder, "--per-class", "--plots", tmp_path / "plots")
    assert [line.split()[1:3] for line in output.splitlines()] == [
        ["class", "documents"],
        *([c, "16"] for c in ("cat", "dog", "flint")),
    ]
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["figure3.png", "figure7.png", "figure9.png"]


def test_coverage_and_coherence(tmp_path):
    from pdatalog.classify import evaluation, figures

    labels = list(zip("abcdxy", "ppqqpq"))
    tables = {"label": labels, "link": [("s", doc, at) for at, doc in enumerate("abxc")]}
    folder = corpora.write(
        tmp_path, tables | {"split": [(doc, "test" if doc in "xy" else "train") for doc, _ in labels]}
    )
    assert pdatalog.evaluate(folder, ["cdi_bridges"]).programs.column("coverage").tolist() == [50]
    experiment = evaluation.experiments_for(folder, ["cdi_text"], {}, None, 0)["cdi_text"]
    assert figures.coherence_by_offset(experiment) == {-1: 2 / 3, 1: 2 / 3, -2: 0.5, 2: 0.5, -3: 0, 3: 0}


@pytest.mark.parametrize(
    ("corpus", "known", "least"),
    [("cora", None, 83), ("citeseer", None, 72), ("cora", 0.3, 87.5), ("webkb", 0.7, 86.5)],
)
def test_linked_corpora(shared, corpus, known, least):
    assert pdatalog.evaluate(shared / "data" / corpus, known=known).programs.column("accuracy")[0] >= least


def test_a_real_catalogue(shared):
    default, flat = pdatalog.evaluate(shared / "data" / "awesome", ["catalogue", "frommholz_flat"]).programs
    assert default["accuracy"] >= 42.8 and default["top_level"] >= 80.5 and default["hierarchical_f1"] >= 65.5
    assert default["calibration_error"] <= 0.05
    assert (flat["TR"], flat["AV"], flat["knn_AV"]) == pytest.approx((18.27, 8.17, 72.92), abs=0.3)


@pytest.mark.parametrize(
    ("row", "note"),
    [
        (("d001", "Dog."), "`dog` and `Dog.` count as different classes"),
        (("d001", "cow\x1b"), "the class `cow\\x1b` is not among the subcategories"),
        (("D001", "dog"), "`D001` has a label but no text"),
    ],
)
def test_slips_in_the_labels_are_pointed_out(cli, tmp_path, row, note):
    tables = corpora.catalogue(0)
    tables["label"].append(row)
    assert f"note: {note}\n" in cli("classify", corpora.write(tmp_path, tables))[2]


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("sentence_transformers", "embed", ["classify", "--embed", "any"]),
        ("matplotlib.figure", "plots", ["evaluate", "--plots", "any"]),
        ("distributed", "cluster", ["classify", "--cluster", "local"]),
    ],
)
def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch, module, extra, arguments):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, error = cli(*arguments, corpora.write(tmp_path, corpora.linked(0)))
    assert status == 2 and f'pip install ".[{extra}]"' in error


def test_pickling(arrays):
    texts, labels, links = arrays
    assert pickle.loads(pickle.dumps(pdatalog.Classifier("taper"))).program == "taper"
    fitted = pdatalog.Classifier().fit(texts, labels, links=links)
    assert (pickle.loads(pickle.dumps(fitted)).predict_proba(texts[:5]) == fitted.predict_proba(texts[:5])).all()


def test_a_new_document_that_is_only_a_link(tmp_path):
    old = corpora.write(tmp_path / "old", corpora.linked(0, 120, links=4))
    new = corpora.write(tmp_path / "new", {"link": [("new", "d001", 1), ("new", "d004", 2)]})
    assert [(row["doc"], row["class"]) for row in pdatalog.Classifier().fit(old).classify(new)] == [("new", "dog")]


def test_scores_from_sampled_implications_have_intervals(tmp_path, monkeypatch):
    folder = corpora.write(tmp_path, corpora.catalogue(0) | {"crosslink": [("cat", "flint")]})
    exact = pdatalog.Classifier("frommholz", params={"up": 0.5}).fit(folder).classify(top=9)
    scores = {(row["doc"], row["class"]): row["score"] for row in exact}
    monkeypatch.setattr("pdatalog.classify.experiment.Settings", lambda seed: Settings("sample", seed=seed))
    found = pdatalog.Classifier("frommholz", params={"up": 0.5}).fit(folder).classify()
    assert exact.names == ["doc", "class", "score"] and (found.column("lower") < found.column("upper")).any()
    assert all(row["lower"] <= scores[row["doc"], row["class"]] <= row["upper"] for row in found)
