"""The shipped programs against literal implementations of the papers' equations."""

import io
from collections import Counter, defaultdict

import corpora
import literal
import numpy as np
import pytest
from hypothesis import given, settings, strategies

import pdatalog
from pdatalog.classify import measures
from pdatalog.common.matrices import summed

SEEDS = strategies.integers(0, 10_000)
FEW = settings(max_examples=max(4, settings().max_examples // 15))


def scores_of(tables, folder, program, **params):
    if "\n" in program:
        program = io.BytesIO(program.encode())
    found = defaultdict(dict)
    for row in pdatalog.Classifier(program, params=params).fit(corpora.write(folder, tables)).classify(top=99):
        if row["class"]:
            found[row["doc"]][row["class"]] = row.get("probability", row.get("score"))
    return found


def assert_same(found, expected):
    for doc, own in expected.items():
        names = own.keys() | found[doc].keys()
        assert {c: found[doc].get(c, 0) for c in names} == pytest.approx({c: own.get(c, 0) for c in names}, abs=1e-7)


def tagged(paper, doc, far):
    bag = Counter({("", word): count for word, count in paper.words[doc].items()})
    ways = {"o": paper.cites, "i": paper.cited}
    for tag, way in ways.items():
        bag += paper.text_of(way(doc), tag)
        for second, onward in ways.items() if far else ():
            bag += paper.text_of([n for step in way(doc) for n in onward(step) if n != doc], tag + second)
    return bag


def shipped(name):
    return pdatalog.shipped_programs()[name].read_text()


def by_known_classes(paper, prefixes):
    def feature(doc):
        ways = {"out": paper.cites(doc), "in": paper.cited(doc)}
        return Counter({(way, c): n for way in ways for c, n in paper.classes_of(ways[way], prefixes).items()})

    return {doc: paper.taper(doc, None, feature) for doc in paper.unknown}


def by_text_and_prefixes(paper):
    """The product of two posteriors, with the prior counted once."""
    priors = Counter(paper.known.values())
    return {
        doc: literal.normalised({c: np.log(paper.taper(doc, None)[c] * chances[c] / priors[c]) for c in paper.classes})
        for doc, chances in by_known_classes(paper, True).items()
    }


def unselective(name):
    return shipped(name).replace('@include "cdi_prefix".', shipped("cdi_prefix")).replace("= fisher", "= all")


VARIANTS = {
    "cdi_text": lambda p: p.static(p.words.get),
    "cdi_binary": lambda p: p.static(p.words.get, model=literal.binary),
    shipped("cdi_fisher").replace("= fisher", "= 7"): lambda p: p.static(p.words.get, keep=7),
    "cdi_neighbour_text": lambda p: p.static(lambda d: p.text_of([d, *{*p.cites(d), *p.cited(d)}])),
    "cdi_tagged_text": lambda p: p.static(lambda d: tagged(p, d, False)),
    "cdi_radius_two": lambda p: p.static(lambda d: tagged(p, d, True)),
    unselective("cdi_link"): lambda p: by_known_classes(p, False),
    unselective("cdi_prefix"): lambda p: by_known_classes(p, True),
    unselective("cdi_text_prefix"): by_text_and_prefixes,
    "cdi_bridges": lambda p: p.static(lambda d: p.classes_of(p.bridged(d), True)),
    "cdi_bridges_local": lambda p: p.static(p.flanking),
    "cdi_relaxation": lambda p: p.relaxed("mean_field"),
    "cdi_relaxation_hard": lambda p: p.relaxed("hard"),
    "cdi_relaxation_links": lambda p: p.relaxed("mean_field", with_text=False),
}


@pytest.mark.parametrize("program", VARIANTS, ids=lambda program: program[:20])
@FEW
@given(SEEDS)
def test_chakrabarti(tmp_path, program, seed):
    tables = corpora.linked(seed, 27) | {"subcategory": corpora.TREE}
    assert_same(scores_of(tables, tmp_path, program), VARIANTS[program](literal.Paper(tables)))


@pytest.mark.parametrize("paths", [1, 4, 100])
@FEW
@given(SEEDS)
def test_the_best_configurations(tmp_path, paths, seed):
    tables = corpora.linked(seed, 18, links=1)
    found = scores_of(tables, tmp_path, "cdi_relaxation_best", paths=paths)
    assert_same(found, literal.Paper(tables).relaxed("best", paths=paths))


@pytest.mark.parametrize("view", ["bernoulli", "binary"])
def test_each_prefix_of_the_validation_curve(view):
    from pdatalog.language.variants import FeatureVariant
    from pdatalog.models.papers import bayes

    paper = literal.Paper(corpora.linked(3, 120))
    documents, words = list(paper.known), sorted(paper.text_of(paper.words))
    counts = np.array([[paper.words[doc][word] for word in words] for doc in documents])
    counts = summed(*counts.nonzero(), counts[counts > 0], counts.shape)
    classes = np.array([paper.classes.index(paper.known[doc]) for doc in documents])
    curve = bayes.validation_curve(counts, summed(np.arange(81), classes, None, (81, 3)), FeatureVariant(view), 0)
    held = [documents[row] for row in np.random.default_rng(0).permutation(81)[:20]]
    truths = {doc: paper.known.pop(doc) for doc in held}
    order = literal.fisher([(paper.words[doc], name) for doc, name in paper.known.items()])
    paper.unknown = held
    for size, error in zip(*curve):
        kept = {doc: Counter({w: n for w, n in bag.items() if w in order[:size]}) for doc, bag in paper.words.items()}
        found = paper.static(kept.get, model=getattr(literal, view))
        ties = sum(sorted(own.values())[-1] - sorted(own.values())[-2] < 1e-9 for own in found.values())
        assert abs(20 * error - sum(max(own, key=own.get) != truths[doc] for doc, own in found.items())) <= ties + 1e-9


@pytest.mark.parametrize("more", [[], [("rock", "cat"), ("other", "slate"), ("dog", "empty")]])
@FEW
@given(SEEDS)
def test_taper(tmp_path, more, seed):
    tables = corpora.catalogue(seed, 45) | {"subcategory": corpora.TREE + more}
    paper, found = literal.Paper(tables), scores_of(tables, tmp_path, shipped("taper").replace("= fisher", "= 9"))
    assert_same(found, {doc: paper.taper(doc, 9) for doc in paper.unknown})


EDGES = [("life", "cat"), ("life", "dog"), ("dog", "flint")]
CROSSLINK = ("cat", "flint")


def local_implications(paper, program, adapt):
    rarity = Counter(word for name in paper.classes for word in members(paper, name))
    rarest = {c: set(sorted(members(paper, c), key=lambda word: (rarity[word], word))[:12]) for c in paper.classes}
    edges, weights = [*EDGES, CROSSLINK], {}
    for parent, child in edges:
        down, up = 0.1, 0.6
        if program == "frommholz_terms":
            down, up = (len(rarest[parent] & rarest[child]) / len(rarest[end]) for end in (parent, child))
        weights[parent, child] = down / sum(above == parent for above, _ in edges) ** adapt
        weights[child, parent] = up / sum(below == child for _, below in edges) ** adapt
    return weights


def members(paper, name):
    return set(paper.text_of([doc for doc, own in paper.known.items() if own == name]))


@pytest.mark.parametrize("adapt", [0, 1])
@pytest.mark.parametrize(("program", "params"), [("frommholz", {"up": 0.6}), ("frommholz_terms", {"rarest": 12})])
def test_the_hierarchical_score(tmp_path, program, params, adapt):
    tables = corpora.linked(5, 36, ("life", "cat", "dog", "flint")) | {"subcategory": EDGES, "crosslink": [CROSSLINK]}
    paper, found = literal.Paper(tables), scores_of(tables, tmp_path, program, adapt=adapt, terms=3, **params)
    weights = local_implications(paper, program, adapt)
    implied = {(a, b): literal.implication(weights, a, b) for a in paper.classes for b in paper.classes}
    expected = {}
    for doc in paper.unknown:
        flat = paper.megadocument_scores(doc, 3)
        expected[doc] = {
            c: sum(flat[a] * implied[a, c] / 4 for a in flat if implied[a, c] > 0.01 + 1e-12) for c in flat
        }
    assert_same(found, expected)
    corpus = pdatalog.read_corpus(tmp_path).hiding(paper.unknown)
    program = pdatalog.load(program, facts=corpus, params={"adapt": adapt, "terms": 3, **params})
    # With evidence the rule is evaluated as it stands, and without it as a product.
    for evidence in (None, "category(cat)"):
        by_rules = defaultdict(dict)
        for answer in program.query("ranked(D, C, S)", evidence=evidence):
            by_rules[answer.bindings["D"]][answer.bindings["C"]] = answer.bindings["S"]
        assert_same(by_rules, expected)


def test_outside_scores_edge_weights_and_the_threshold(tmp_path):
    tables = {"document": [("x", "")], "label": [("y", "a")], "subcategory": [("a", "b"), ("b", "c")]}
    tables["score"] = [("x", "a", 0.6)]
    # 0.1 * 0.1 is above 0.01 in floating point, and not on paper.
    assert scores_of(tables, tmp_path, "frommholz")["x"] == pytest.approx({"a": 0.2, "b": 0.02})
    tables["edge_weight"] = ["source\ttarget\tprobability", ("b", "c", 0.5)]
    assert scores_of(tables, tmp_path, "frommholz")["x"] == pytest.approx({"a": 0.2, "b": 0.02, "c": 0.01})


def test_document_overlap(tmp_path):
    labels = [("x", "a"), ("x", "b"), ("y", "a"), ("z", "a"), ("v", "b")]
    program = pdatalog.load(
        "frommholz_documents", facts=corpora.write(tmp_path, {"label": labels, "subcategory": ["ab"]})
    )
    assert [program.probability(f"localimply({pair})") for pair in ("a, b", "b, a")] == pytest.approx([1 / 3, 1 / 2])


def test_the_worked_examples_of_section_4_2_1():
    # The merged ranking is C1, C3, C2, C4, C4, C3, C2, C4, C1, C3, C2, C1, with its third, sixth and tenth relevant.
    ranking = np.arange(12.0, 0, -1)
    relevant = ranking[[2, 5, 9]]
    assert measures.precisions([np.sort(ranking)], relevant, points=3) == pytest.approx([1 / 3, 2 / 6, 3 / 10])
    # R1 = (C1, C4, C3, C2), R2 = (C3, C2, C4, C1) and R3 = (C3, C2, C4, C1), where C3, C2 and C3 are relevant.
    scores = np.array([[4, 1, 2, 3], [1, 3, 4, 2], [1, 3, 4, 2.0]])
    assert measures.top_ranked(scores, np.eye(4, dtype=bool)[[2, 1, 2]]) == (1, 3)


def test_equation_6():
    top_level = summed(np.arange(4), np.array([0, 1, 1, 1]), None, (4, 2))
    assert measures.nearest_top_level(np.array([[0.9, 0.6, 0.6, 0.3]]), top_level, 3)[0] == pytest.approx([0.3, 0.4])


@pytest.mark.parametrize("trunk", [[], [("top", "all")], [("top", "middle"), ("middle", "all")]])
def test_the_measures_of_a_small_catalogue(tmp_path, trunk):
    """They start at the first fork."""
    tables = {"subcategory": corpora.TREE + trunk, "label": [("t", "cat"), ("x", "cat"), ("y", "cat"), ("z", "slate")]}
    tables |= {"split": [("t", "train"), *[(doc, "test") for doc in "xyz"]]}
    tables |= {"score": [("x", "cat", 0.9), ("y", "dog", 0.8), ("y", "cat", 0.2), ("z", "life", 0.5)]}
    program = io.BytesIO(b"@corpus. @output score(Doc, Class, Score).")
    (row,) = pdatalog.evaluate(corpora.write(tmp_path, tables), [program]).programs
    assert (row["accuracy"], row["top_level"], row["hierarchical_f1"], row["TR"]) == (33.33, 66.67, 54.55, 33.33)
    assert row["AV"] == pytest.approx(33 * 1 + 33 * 2 / 4 + 34 * 3 / (21 + 3 * len(trunk)), abs=0.01)


def test_table_1_has_nine_rows(cli, tmp_path):
    status, output, _ = cli("evaluate", corpora.write(tmp_path, corpora.catalogue(1)), "--table1", "--format", "tsv")
    names = ["OH", *(name + adapt for name in ("IDF50", "0102", "0208", "0708") for adapt in ("", " adapt"))]
    assert (status, [line.split("\t")[0] for line in output.splitlines()[1:]]) == (0, names)


def test_learning_down_and_up(tmp_path, monkeypatch):
    """The outside classifier always names the parent of the true class."""
    # Each try collects garbage, which takes long in a process that has run many tests.
    monkeypatch.setattr("gc.collect", lambda: 0)
    labels = [(f"d{number}", ("cat", "flint")[number % 2]) for number in range(20)]
    scores = [(doc, {"cat": "life", "flint": "rock"}[name], 1) for doc, name in labels]
    folder = corpora.write(tmp_path, {"label": labels, "score": scores, "subcategory": corpora.TREE})
    learned = pdatalog.Classifier("frommholz", learn=["down", "up"]).fit(folder).params_
    assert learned["down"] > 0.8 and learned["up"] < 0.2
