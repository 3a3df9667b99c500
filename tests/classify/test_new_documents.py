"""New documents beside settled ones: what is read of those, and what decides without links."""

import io

import corpora
import numpy as np
import pytest

import pdatalog
from pdatalog.classify import saving, snapshots
from pdatalog.models import dataset

MODEL = "@corpus. @model topic(D, C) from label. @feature topic: words(D, T) * N :- term(D, T, N).\n"


@pytest.fixture(autouse=True)
def few_labels_are_enough(monkeypatch):
    monkeypatch.setattr(dataset, "FEW_LABELS", 0)


def arrays():
    tables = corpora.linked(0, 60, words=10)
    labels = [name if number % 4 else None for number, (_, name) in enumerate(tables["label"])]
    links = [(int(source[1:]), int(target[1:])) for source, target, _ in tables["link"]]
    return [text for _, text in tables["document"]], labels, links


def test_without_links_it_is_the_model_of_the_text_alone(tmp_path):
    texts, labels, links = arrays()
    pdatalog.Classifier().fit(texts, labels, links=links).save(tmp_path / "model")
    linked, new = pdatalog.Classifier.load(tmp_path / "model"), ["cat1 w2", "w3 dog0", "w1"]
    alone = pdatalog.Classifier().fit(texts, labels).predict_proba(new)
    assert linked.predict_proba(new) == pytest.approx(alone)
    to_dogs = [(62, 1), (62, 7), (10, 62), (60, 60)]
    mixed = linked.predict_proba(new, links=to_dogs)
    assert mixed[:2] == pytest.approx(alone[:2]) and mixed[2, 1] > alone[2, 1] + 0.2
    assert linked.predict_proba(new, links=to_dogs, radius=0) == pytest.approx(alone)
    reasons = [str(linked.explain(number, new, links=to_dogs)) for number in (0, 2)]
    assert ["labelled dog" in text for text in reasons] == [False, True]


def test_new_documents_relabel_each_other():
    texts, labels, links = arrays()
    classifier = pdatalog.Classifier().fit(texts, labels, links=links)
    for word in ("cat", "dog", "flint"):
        assert classifier.predict([f"{word}1 {word}2", ""], links=[(61, 60), (60, 61)]).tolist() == [word, word]


@pytest.mark.parametrize(
    ("rules", "ways"),
    [
        ('@include "hypertext".', {(0,), (1,), (1, 0)}),
        ("@feature topic: f(D, C) :- link(D, A) & link(A, B) & topic(B, C).", {(0,), (0, 0)}),
        ("@feature topic: f(D, T) :- link(N, D) & term(N, T, _) & not link(_, N).", {(1,), (1, 1)}),
        ("n(A, count<B>) :- link(B, A). @feature topic: f(D, K) :- link(D, N) & n(N, K).", {(0,), (0, 1)}),
        ("r(A, B) :- link(A, B). r(A, C) :- r(A, B) & link(B, C). @feature topic: f(D, N) :- r(D, N).", None),
        ("@feature topic: f(D, C) :- term(D, T, _) & term(N, T, _) & topic(N, C).", None),
        ("e(60, 5). e(2, 9). e(A, B) :- link(A, B). @feature topic: f(D, T) :- e(D, N) & term(N, T, _).", None),
    ],
)
def test_the_neighbourhood_gives_what_the_whole_corpus_does(rules, ways):
    texts, labels, links = arrays()
    program = io.BytesIO((rules if "@include" in rules else MODEL + rules).encode())
    classifier = pdatalog.Classifier(program).fit(texts, labels, links=links)
    saved, asked = classifier._saved_model(), {"links": [(60, 3), (60, 14), (8, 60), (61, 60), (9, 61), (4, 5)]}
    assert snapshots._ways(saved.definition, saved.snapshot.fitted) == ways
    near = classifier.predict_proba(["w1 cat2", "w4"], **asked)
    saved._neighbourhoods = None
    assert near == pytest.approx(classifier.predict_proba(["w1 cat2", "w4"], **asked), abs=1e-5)


def test_rules_read_what_was_believed_of_the_old_documents():
    texts, labels, links = arrays()
    rules = b'@include "hypertext". next(D, C) :- link(D, N) & topic(N, C). @output next(D, C).'
    believed = pdatalog.Classifier().fit(texts, labels, links=links).predict_proba()[4]
    classifier = pdatalog.Classifier(io.BytesIO(rules)).fit(texts, labels, links=links)
    assert classifier.predict_proba([""], links=[(60, 4)])[0] == pytest.approx(believed, abs=0.003)
    assert classifier._saved_model().snapshot.corpus.keys().isdisjoint({"word_pair", "character_run"})


def test_no_pair_or_run_gives_one_document_away(tmp_path):
    texts, labels, links = arrays()
    fitted = pdatalog.Classifier().fit([*texts, "cat1 w2 quiz vex w1 w3"], [*labels, "secret"], links=links)
    fitted.save(tmp_path / "model")
    snapshot, content = saving.load(tmp_path / "model")[0], (tmp_path / "model").read_bytes()
    assert b"quiz vex" not in content and b"z ve" not in content
    assert snapshot.corpus.keys().isdisjoint({"word_pair", "character_run"})
    for each in (snapshot.fitted["topic"], snapshot.fitted["topic"].unlinked):
        tables = [view.parts[0].weights for view in each.stages[0].views if view.feature in ("phrases", "spelling")]
        assert [np.sign(table.toarray().max(axis=0)).tolist() for table in tables] == [[1, 1, 1, 0]] * 2
