"""`@corpus`, `@model`, `@feature` and the rest, as the language has them."""

import io
import random

import corpora
import numpy as np
import pytest

import pdatalog
from pdatalog.models import dataset

MODEL = "@model topic(Doc, Class) from label.\n"
FACTS = """
label(a, x). label(b, y). label(c, x). label(d, y).
word(a, u). word(b, v). word(c, u). word(d, v). word(e, u). word(f, w).
link(a, c). link(b, d). link(f, b). link(f, d). link(e, f). kind(a, c, k). kind(f, b, m).
"""


def classified(folder, program=None, **options):
    program = io.BytesIO(program.encode()) if program and "\n" in program else program
    return list(pdatalog.Classifier(program, **options).fit(folder).classify(top=3))


def test_a_model_is_an_ordinary_relation():
    program = pdatalog.Program(
        FACTS
        + "@model topic(Doc, Class) from label with method = bayes."
        + "@feature topic: words(D, T) :- word(D, T)."
        + "mislinked(A, B) :- link(A, B) & topic(A, C) & not topic(B, C)."
    )
    assert program.probability("topic(e, x)") == pytest.approx(0.75)
    assert (program.probability("topic(a, x)"), program.probability("topic(a, y)")) == (1, 0)
    assert program.probability("topic(e, x) & topic(e, y)") == 0
    assert program.probability("topic(e, x) & topic(f, x)") == pytest.approx(0.375)
    assert program.probability("mislinked(e, f)") == pytest.approx(0.5)
    assert program.probability("topic(e, y)", evidence="not topic(e, x)") == pytest.approx(1)
    assert program.query("topic(D, y)").column("D").tolist() == ["b", "d", "f", "e"]
    assert program.query("topic(D, C)").probabilities.sum() == pytest.approx(6)
    assert program.probability("topic(nobody, x)") == 0
    assert "0.75 topic(e,x)" in str(program.explain("mislinked(e, f)"))


@pytest.mark.parametrize(
    ("compiled", "counted"),
    [
        ("f(D, C) :- link(D, N) & topic(N, C)", "f(D, C) :- link(D, N) & N != D & label(N, C)"),
        (
            "f(D, C) :- link(B, D) & link(B, N) & topic(N, C)",
            "f(D, C) :- link(B, D) & link(B, N) & N != D & label(N, C)",
        ),
        ("f(D, P, C) :- link_at(D, N, P) & topic(N, C)", "f(D, P, C) :- link_at(D, N, P) & N != D & label(N, C)"),
        (
            "f(D, P) :- link_at(D, N, P) & topic(N, cat)",
            "f(D, P) :- link_at(D, N, P) & N != D & label(N, cat)",
        ),
        (
            "f(D, A) * P * 2 :- link_at(D, N, P) & topic(N, C) & subcategory(A, C)",
            "f(D, A) * W :- link_at(D, N, P) & N != D & label(N, C) & subcategory(A, C) & W = 2 * P",
        ),
        (
            "f(D, C) / (K - 1) :- link(B, D) & out(B, K) & link(B, N) & N != D & topic(N, C)",
            "f(D, C) / (K - 1) :- link(B, D) & out(B, K) & link(B, N) & N != D & label(N, C)",
        ),
        ("f(D, T) * N :- term(D, T, N) & N > 1", "f(D, T) * N :- term(D, T, N) & N != 1"),
        ("f(D, T) * N * N :- term(D, T, N)", "f(D, T) :- term(D, T, N) & between(1, N * N, _)"),
    ],
)
def test_each_shape_counts_what_its_rule_says(tmp_path, compiled, counted):
    folder = corpora.write(tmp_path, corpora.linked(2) | {"subcategory": corpora.TREE})
    text = "@corpus.\n@model topic(D, C) from label with method = bayes, relax = none. out(B, count<N>) :- link(B, N)."
    found, expected = (
        pdatalog.Classifier(io.BytesIO(f"{text} @feature topic: {rule}.".encode())).fit(folder).predict_proba()
        for rule in (compiled, counted)
    )
    assert found == pytest.approx(expected, abs=1e-9) and len(np.unique(found.round(6))) > 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "@feature topic: f(D, C) :- link(D, A) & link(D, B) & topic(A, C) & topic(B, C).",
            "cannot read its own model",
        ),
        ("@feature topic: f(D) :- link(D, N) & not topic(N, x).", "cannot read its own model"),
        ("@feature topic: f(D, C) :- topic(D, C).", "never its own neighbour"),
        ("@feature topic: f(D, C) :- word(D, _) & topic(N, C).", "nothing lists the neighbours"),
        ("@feature topic: f(D, C) :- link(D, N) & topic(N, C) & word(D, C).", "ties the neighbour's class"),
        ("g(D, C) :- link(D, N) & topic(N, C). @feature topic: f(D, C) :- g(D, C).", "depends on itself"),
        ("0.5 g(a, b). @feature topic: f(D, T) :- g(D, T).", "needs certain rows"),
        ("@feature topic: f(D, T) * N :- word(D, T).", "nothing binds the variable `N`"),
        ("@feature topic: f(D, T) * T :- word(D, T).", "text"),
        ("@feature topic: f(a, T) :- word(a, T).", "first argument is a variable"),
        ("@feature topik: f(D, T) :- word(D, T).", "did you mean `topic`"),
        ("@feature topic: f(D, T) :- wrd(D, T).", "did you mean `word`"),
        ("@feature topic: f(D, T) with veiw = counts :- word(D, T).", "did you mean `view`"),
        ("@feature topic: f(D, T) with select = 5 :- word(D, T).", "has no use for `select`"),
        ("@feature topic: f(D, C) * -1 :- link(D, N) & topic(N, C).", "counts must lie from 0"),
        ("@spread topic(D, N) :- word(D, _).", "nothing binds the variable `N`"),
        ("@spread topic(D) :- word(D, _).", "relates two things"),
        ("@hierarchy topic(P, C) :- link(P, C) ; link(C, P).", "cycle: "),
        ("topic(a, y).", "is a model, and has clauses too"),
        ("@model topic(D, C) from word.", "declared twice"),
        ("@model flat(D, C) from label with method = megadocument.", "no probabilities"),
        ("@model other(D, C) from label with method = magic.", "it can be fitted, bayes"),
        ("@model other(D, C) from labels.", "did you mean `label`"),
    ],
)
def test_faults(text, message):
    with pytest.raises(pdatalog.Error, match=message) as fault:
        pdatalog.Program(FACTS + MODEL + text).query("topic(D, C)")
    assert fault.value.place is not None


def test_a_cycle_among_subcategories_is_shown(cli, tmp_path):
    tables = corpora.catalogue(0) | {"subcategory": [*corpora.TREE, ("cat", "all")]}
    status, _, error = cli("classify", corpora.write(tmp_path, tables))
    assert status == 1 and "life -> cat -> all -> life" in error


LEAKY = """
@include "hypertext".
@feature topic: own(D, C) :- label(D, C).
@feature topic: next(D, C) :- link(D, N) & label(N, C).
@spread topic(D, N) :- label(D, C) & label(N, C).
"""
DERIVED = """
@corpus. @input truth(doc, class).
known(D, C) :- truth(D, C) & doc(D).
@model topic(D, C) from known.
@feature topic: words(D, T) * N :- term(D, T, N).
@feature topic: peek(D, C) :- truth(D, C) ; known(D, C) ; label(D, C).
"""
STACKED = """
@include "cdi_text".
@model second(D, C) from label.
@feature second: first(D, C) * P with view = given :- P = prob(topic(D, C)).
@output second(D, C).
"""


@pytest.mark.parametrize(
    "program", [LEAKY, DERIVED, STACKED, *sorted(pdatalog.shipped_programs().keys() - {"implication"})]
)
def test_hidden_labels_change_nothing(tmp_path, program):
    tables = corpora.linked(1) | {"subcategory": corpora.TREE}
    hidden, draw = {doc for doc, part in tables["split"] if part == "test"}, random.Random(0)
    scrambled = [(d, draw.choice(["cat", "slate", "new/one"]) if d in hidden else c) for d, c in tables["label"]]
    found = [
        classified(corpora.write(tmp_path, tables | {"label": labels, "truth": ["doc\tclass", *labels]}), program)
        for labels in (tables["label"], scrambled)
    ]
    assert found[0] == found[1] and {row["doc"] for row in found[0]} == hidden


@pytest.mark.parametrize("program", [LEAKY, DERIVED, STACKED])
def test_a_fold_does_not_see_its_own_labels(tmp_path, program):
    """If it did, the feature that copies the label would get all the weight."""
    tables = corpora.linked(1, 150, words=12)
    folder = corpora.write(tmp_path, tables | {"truth": ["doc\tclass", *tables["label"]]})
    (row,) = pdatalog.evaluate(folder, [io.BytesIO(program.encode())]).programs
    assert row["accuracy"] > 75 and row["calibration_error"] < 0.15


def test_untidy_links_and_the_order_of_rows_change_nothing(tmp_path):
    tables = corpora.linked(4)
    clean = classified(corpora.write(tmp_path, tables))
    tables["link"] += [*tables["link"][:9], ("d001", "d001", 7), ("d002", "gone", 8), ("gone", "d003", 1)]
    for rows in tables.values():
        random.Random(0).shuffle(rows)
    assert classified(corpora.write(tmp_path, tables)) == [pytest.approx(row, abs=1e-4) for row in clean]


ODD = {
    "no links": {"link": []},
    "empty documents": {"document": [(f"d{number:03}", "" if number % 2 else "w1") for number in range(60)]},
    "no text": {"document": []},
    "one example": {"label": [("d000", "cat"), ("d001", "dog"), ("d003", "cat"), ("d002", "")]},
    "one label": {"label": [("d000", "cat")]},
    "several labels": {"label": [("d000", "cat"), ("d000", "dog"), ("d001", "dog"), ("d003", "cat")]},
    "numbers": {"label": [("d000", 1), ("d001", 2.5), ("d003", "1x")]},
    "paths": {"label": [("d000", "a/b/c"), ("d001", "a/d"), ("d003", "e"), ("d004", "a")]},
    "several parents": {"subcategory": [*corpora.TREE, ("rock", "cat"), ("other", "dog"), ("dog", "puppy")]},
    "many classes": {"label": [(f"d{number:03}", f"c{number % 45}") for number in range(60)], "split": []},
}


@pytest.mark.parametrize("change", ODD)
@pytest.mark.parametrize("program", ["catalogue", "hypertext", "taper", "cdi_relaxation_best", "cdi_text_prefix"])
def test_odd_corpora(tmp_path, program, change):
    folder = corpora.write(tmp_path, corpora.linked(0) | ODD[change])
    classifier = pdatalog.Classifier(program).fit(folder, hidden=["d006", "d007"])
    rows = np.isin(classifier.documents_, classifier.classify().column("doc"))
    assert rows.sum() >= 2 and classifier.predict_proba()[rows].sum(axis=1) == pytest.approx(1)
    assert str(classifier.explain("d006")).startswith("topic(d006,")


def test_two_labels_are_enough():
    texts, links = ["cheap pills", "meeting agenda", "pills", "agenda", "", ""], [(4, 2), (5, 3)]
    found = pdatalog.Classifier().fit(texts, ["spam", "ham", None, None, None, None], links=links).predict()
    assert found.tolist() == ["spam", "ham"] * 3


def test_a_name_files_a_document_into_an_empty_category(tmp_path):
    tables = corpora.catalogue(0) | {"category": [("c7", "Granite")], "subcategory": [*corpora.TREE, ("rock", "c7")]}
    tables["document"].append(("new", "granite"))
    found = classified(corpora.write(tmp_path, tables))
    assert next(row["class"] for row in found if row["doc"] == "new") == "c7"


def test_links_help_a_catalogue_too_large_for_relaxation(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_MOST_DENSE_CELLS", 0)
    tables = corpora.linked(0, 900, [f"t{number % 5}/c{number}x" for number in range(50)], words=1, links=3)
    linked, alone = (
        pdatalog.evaluate(corpora.write(tmp_path, own)).programs.column("accuracy")[0]
        for own in (tables, tables | {"link": []})
    )
    assert linked > alone + 30
    assert "labelled" in str(pdatalog.Classifier().fit(corpora.write(tmp_path, tables)).explain("d100"))


def test_a_walk_to_a_few_rows(monkeypatch):
    monkeypatch.setattr(dataset, "_LARGE", 0)
    draw = np.random.default_rng(0)
    edges = dataset.sparse.random_array((900, 900), density=0.002, rng=draw, format="csr")
    spread, values, rows = (
        dataset.LabelPropagation(edges, dataset.Scale(True, True)),
        draw.random((900, 2)),
        np.array([3, 3, 70]),
    )
    assert spread.walk(values, rows) == pytest.approx(spread.walk(values)[rows])


def test_the_relations_of_a_corpus(tmp_path):
    tables = {
        "document": [("a", "Café café_au LAIT, 42"), ("b", "")],
        "label": [("a", "x/y_z")],
        "subcategory": [("top", "x")],
        "link": [("a", "c", 3)],
    }
    program = pdatalog.Program("@corpus. term(n, new, 2).", facts=corpora.write(tmp_path, tables))
    goals = "doc(_) term(_,_,_) link_at(_,_,_) subcategory(_,_) category_term(_,_,_) vector(_,_,_) word_pair(_,_,_)"
    assert " ".join(answer.answer for goal in goals.split() for answer in program.query(goal)) == (
        "doc(a) doc(b) doc(n) term(a,42,1) term(a,au,1) term(a,'café',2) term(a,lait,1) term(n,new,2) link_at(a,c,3) "
        "subcategory(top,x) subcategory(x,'x/y_z') category_term(top,top,1) "
        "category_term(x,x,1) category_term('x/y_z',y,1) category_term('x/y_z',z,1) "
        "word_pair(a,'au lait',1) word_pair(a,'café au',1) word_pair(a,'café café',1) word_pair(a,'lait 42',1)"
    )


def test_html_pages(tmp_path):
    pages = {
        "index.html": '<title>Home</title><script>no</script><a href="pets/">x</a>'
        '<a href="#top"></a><a href="a%20b.htm#s">',
        "a b.htm": '<meta charset="latin-1"><p>caf\xe9</p><p>two</p><a href="http://example.invalid/p#s"></a>',
        "pets/index.html": '<a href="/index.html?q"></a><a href="../../outside.html"></a><a href="http://[">',
    }
    (tmp_path / "pets").mkdir()
    for name, text in pages.items():
        (tmp_path / name).write_bytes(text.encode("latin-1"))
    program = pdatalog.Program("@corpus.", facts=tmp_path)
    assert [tuple(answer.bindings.values()) for answer in program.query("link_at(A, B, P)")] == [
        ("a b.htm", "http://example.invalid/p", 1),
        ("index.html", "a b.htm", 2),
        ("index.html", "pets/index.html", 1),
        ("pets/index.html", "../outside.html", 2),
        ("pets/index.html", "index.html", 1),
    ]
    assert program.query("term(_, T, _)").column("T").tolist() == ["café", "two", "home", "x"]
    assert program.query("label(D, C)")[0].answer == "label('pets/index.html',pets)"


def test_the_reasons_add_up_to_the_odds(tmp_path):
    folder = corpora.write(tmp_path, corpora.linked(1))
    for program in ("hypertext", "catalogue", "cdi_relaxation"):
        classifier = pdatalog.Classifier(program).fit(folder)
        second, first = np.sort(classifier.predict_proba()[classifier.documents_.index("d006")])[-2:]
        _, steps = classifier.explain("d006").decision
        total = sum(float(step.text.split()[0]) for step in steps if not step.depth)
        assert total == pytest.approx(np.log(first / second), abs=0.01)
        assert any("labelled" in step.text for step in steps) and any(step.text.endswith("words") for step in steps)


def test_a_gradient_passes_over_a_model_but_not_through_it():
    text = FACTS + "@param p = 0.5. @model topic(D, C) from label with method = bayes. p :: q :- topic(e, x)."
    assert pdatalog.Program(text + "@feature topic: f(D, T) :- word(D, T).").gradient("q") == pytest.approx({"p": 0.75})
    for rule in ("f(D, T) * p :- word(D, T)", "f(D, T) with smoothing = p :- word(D, T)", "f(D, T) * N :- w(D, T, N)"):
        with pytest.raises(pdatalog.ProgramError, match="through a model"):
            pdatalog.Program(f"{text} w(D, T, N) :- word(D, T) & N = p. @feature topic: {rule}.").gradient("q")
