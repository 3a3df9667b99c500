"""The linear view, its solver, and the runs of characters that it reads."""

import random
from collections import Counter

import numpy as np
import pytest
from scipy import optimize, sparse

import pdatalog
from pdatalog.corpus.runs import character_runs
from pdatalog.models import compiling
from pdatalog.models.default import linear, svm


def inflected(size, classes=("ung", "ation", "ismo"), seed=0):
    """No word comes twice, and only its ending tells the class."""
    draw = random.Random(seed)
    labels = [classes[number % len(classes)] for number in range(size)]
    return ["".join(draw.choices("bcdfhjk", k=7)) + ending for ending in labels], labels


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_solver_finds_the_least_squared_hinge(monkeypatch, is_compiled):
    monkeypatch.setattr(svm, "_WORTH_THE_KERNEL", 0 if is_compiled else 1000)
    draw = np.random.default_rng(0)
    tokens = sparse.random_array((40, 15), density=0.3, rng=draw, format="csr", dtype=np.float32)
    truths, cost = draw.random((40, 3)) < 0.3, 2
    machines = svm.Machines(tokens, truths, cost)
    machines.train(np.arange(40), [1] * 40)
    for signs, found in zip(2 * truths.T - 1, machines.weights.T):

        def loss(weights, signs=signs):
            shortfalls = np.maximum(1 - signs * (tokens @ weights + svm.INTERCEPT), 0)
            return weights @ weights / 2 + cost * shortfalls @ shortfalls

        assert loss(found) == pytest.approx(optimize.minimize(loss, np.zeros(15)).fun, rel=0.002)


def test_runs_are_those_that_slicing_gives():
    draw = random.Random(0)
    texts = ["".join(draw.choices("aB 中😀<", k=draw.choice([0, 1, 2, 30, 200]))) for _ in range(60)]
    rows = np.arange(60) // 2
    names, counts = character_runs(texts, rows, 31)
    expected = [Counter() for _ in range(31)]
    for row, text in zip(rows, texts):
        marked = f"<{' '.join(text.lower().split())}>"[:128] if text.strip() else ""
        expected[row].update(marked[at : at + n] for n in (2, 3, 4) for at in range(len(marked) + 1 - n))
    assert [{names[column]: row[column] for column in row.nonzero()[0]} for row in counts.toarray()] == expected


def test_endings_classify_words_never_seen(tmp_path):
    pdatalog.Classifier().fit(*inflected(60)).save(tmp_path / "model")
    classifier, (texts, labels) = pdatalog.Classifier.load(tmp_path / "model"), inflected(30, seed=1)
    assert classifier.score(texts, labels) == 1
    second, first = np.sort(classifier.predict_proba(texts[:1])[0])[-2:]
    _, steps = classifier.explain(0, texts).decision
    leads = [float(step.text.split()[0]) for step in steps if not step.depth]
    assert sum(leads) == pytest.approx(np.log(first / second), abs=0.01)
    assert steps[0].text.endswith("spelling") and steps[1].text.split()[1].strip("'") in "ung>"


def test_many_classes_in_blocks_and_with_sparse_weights(monkeypatch):
    classes = [one + other for one in "aeiouyz" for other in "lmnprst"]
    training, (texts, labels) = inflected(8 * 49, classes), inflected(49, classes, seed=1)
    monkeypatch.setattr(linear, "_BLOCK", 32)
    monkeypatch.setattr(linear, "_MOST_DENSE_WEIGHTS", 0)
    assert pdatalog.Classifier().fit(*training).score(texts, labels) > 0.95


def test_a_weight_decides_between_features_that_disagree():
    facts = "".join(f"label({n}, {c}). one({n}, {c}). two({n}, {c})." for n, c in enumerate("xy" * 8))
    text = f"""{facts} one(new, x). two(new, y). @model topic(D, C) from label. @param w = 1.
    @feature topic: f(D, T) with view = linear, weight = w :- one(D, T).
    @feature topic: g(D, T) with view = linear :- two(D, T)."""
    low, high = (pdatalog.Program(text.replace("w = 1", f"w = {w}")).probability("topic(new, x)") for w in (0.5, 2))
    assert low < 0.3 and high > 0.7


@pytest.mark.parametrize(("size", "cells", "is_read"), [(24, 500, True), (21, 500, False), (24, 5, False)])
def test_its_features_need_enough_labels_and_few_enough_cells(monkeypatch, size, cells, is_read):
    monkeypatch.setattr(compiling, "_FEW_CELLS", 0)
    monkeypatch.setattr(compiling, "_MOST_CELLS_OF_A_DOCUMENT", cells)
    fitted = pdatalog.Classifier().fit(*inflected(size))._experiment.models.fitted["topic"]
    assert ("spelling" in fitted.frame.tokens) == is_read
