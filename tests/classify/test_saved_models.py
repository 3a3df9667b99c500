"""A saved model has all that prediction needs, and no text."""

import pickle
import random

import corpora
import numpy as np
import pytest
from places import FIXTURES

import pdatalog
from pdatalog.api.loader import Loader
from pdatalog.classify import saving, snapshots
from pdatalog.classify.experiment import Experiment
from pdatalog.models.settled import Settled

TEXTS = ["the vault code is blue heron seven", "song of the sea", "vault door", "sea song"]
LABELS, LINKS = ["bank", "music", None, None], [(2, 0), (3, 1)]
NEIGHBOURS = """@corpus. @model flat(D, C, S) from label with method = megadocument.
@feature flat: words(D, T) * N :- term(D, T, N).
near(D, C, sum<S>) :- link(D, N) & flat(N, C, S). @output near(D, C, S)."""


def saved(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return saving.load(tmp_path / "model")[0]


@pytest.mark.parametrize("program", [None, "catalogue", "frommholz", "cdi_neighbour_text"])
@pytest.mark.parametrize("embed", [None, corpora.embed])
def test_no_text_is_saved_or_pickled(tmp_path, program, embed):
    classifier = pdatalog.Classifier(program, embed=embed).fit(TEXTS, LABELS, links=LINKS)
    classifier.save(tmp_path / "model")
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(classifier)):
        assert b"heron" in content and b"blue heron seven" not in content


def test_the_order_of_words_leaves_no_trace():
    shuffled = [" ".join(random.Random(1).sample(text.split(), len(text.split()))) for text in TEXTS]
    one, other = (pickle.dumps(pdatalog.Classifier().fit(each, LABELS, links=LINKS)) for each in (TEXTS, shuffled))
    assert shuffled != TEXTS and one == other


@pytest.mark.parametrize(
    ("program", "kept"),
    [
        ("hypertext", set()),
        ("catalogue", set()),
        ("frommholz_terms", {"term"}),
        ("frommholz", set()),
        ("cdi_text_prefix", set()),
        ("taper", set()),
    ],
)
def test_only_what_a_prediction_reads_is_kept(tmp_path, program, kept):
    snapshot = saved(pdatalog.Classifier(program, embed=corpora.embed).fit(TEXTS, LABELS, links=LINKS), tmp_path)
    assert snapshot.corpus.keys() & {"term", "vector", "word_pair"} == kept


@pytest.mark.parametrize(
    "program", [NEIGHBOURS, *sorted(pdatalog.shipped_programs().keys() - {"implication"})], ids=lambda text: text[:24]
)
def test_it_predicts_as_with_the_whole_corpus(tmp_path, program):
    if program == NEIGHBOURS:
        (program := tmp_path / "own.pdl").write_text(NEIGHBOURS)
    tables = corpora.linked(2, 45) | {"subcategory": corpora.TREE, "term": [("d003", "cat1", 2.5)]}
    tables["link"].append(("d001", "elsewhere", 9))
    old = pdatalog.read_corpus(corpora.write(tmp_path / "old", tables), embed=corpora.embed)
    later = {
        "document": [("n", "w1 cat1 w2"), ("d004", "dog1")],
        "link": [("n", "d006", 1), ("d007", "n", 7), ("n", "d001", 2)],
    }
    new = pdatalog.read_corpus(corpora.write(tmp_path / "new", later))
    fitted = pdatalog.Classifier(program).fit(old)
    snapshot, experiment = saved(fitted, tmp_path), fitted._experiment
    corpus, learned = experiment.corpus.joined(new), dict(snapshot.fitted)
    for name, each in learned.items():
        if each.settled:
            rows = [row for row, document in enumerate(each.settled.documents) if document != "d004"]
            others = Settled([each.settled.documents[row] for row in rows], each.settled.beliefs[rows])
            learned[name] = each._replace(settled=others)
    whole = Experiment(snapshots.definition_in(snapshot), Loader(corpus), corpus, fitted=learned).scores
    found = list(pdatalog.Classifier.load(tmp_path / "model", embed=corpora.embed).classify(new, top=3))
    assert {row["doc"] for row in found} == {"n", "d004"}
    values = whole.values(np.arange(len(whole.documents)))
    for document, name, value in (row.values() for row in found if row["class"]):
        assert value == pytest.approx(values[whole.documents.index(document), whole.taxonomy.classes.index(name)], 1e-4)


def test_saving_a_model_of_version_one_drops_its_texts(tmp_path):
    text = max((text for _, text in corpora.linked(3, 30, words=10)["document"]), key=len).encode()
    pdatalog.Classifier.load(FIXTURES / "paths_1.model", embed=corpora.embed).save(tmp_path / "model")
    assert text in (FIXTURES / "paths_1.model").read_bytes() and text not in (tmp_path / "model").read_bytes()
