"""A view turns a feature into a score for each document and class. A stage adds views up. All of it is plain data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.matrices import (
    add_product,
    columns_scaled,
    dense,
    largest_per_row,
    mapped,
    row_sums,
    rows_scaled,
    softmax,
    unit_rows,
)
from pdatalog.common.matrix_relation import Matrix
from pdatalog.models.dataset import Dataset

# Features that every model has: a 1 for each document, and the labels as `@spread` carries them.
BIAS, NEARNESS = "@prior", "@spread"
# The name of the support vector machines' views. Each feature has one, and only their sum has a meaning.
LINEAR = "linear"
# What a probability of 0 from outside is taken to be.
_LEAST_GIVEN = 1e-4
# Scores of a walk that are kept for later rounds; more would cost every fold too much memory.
_CELLS_WORTH_KEEPING = 1 << 20


class Weighting(NamedTuple):
    """What a document's counts become before they are scored. `factors` has a number for each token."""

    kind: str = "counts"
    factors: Array | None = None
    most: int = 0

    def __call__(self, counts: Matrix) -> Matrix:
        kind, factors, most = self
        if kind == "centred":
            return unit_rows(rows_scaled(counts - factors, counts.any(axis=1)))
        if kind == "damped":
            return rows_scaled(counts, 1 / np.sqrt(np.maximum(row_sums(counts), 1)))
        if kind == "logarithm":
            return mapped(counts, lambda chances: np.log1p(chances / _LEAST_GIVEN))
        if most and factors is not None:
            counts = largest_per_row(counts, factors, most)
        if kind in ("presence", "tfidf"):
            counts = mapped(counts, np.log1p if kind == "tfidf" else np.sign)
        counts = counts if factors is None else columns_scaled(counts, factors)
        return unit_rows(counts) if kind in ("tfidf", "unit") else counts


class LinearScorer(NamedTuple):
    """Scores are `(tokens @ weights) ** power`, summed along any `paths`, plus `per_token` for each token."""

    weights: Matrix | None = None
    per_token: Array | None = None
    offset: Array | None = None
    paths: Matrix | None = None
    power: float = 1


class TopDownScorer(NamedTuple):
    """A choice at each inner node, and the best path. Edges are sorted by their parent, from the top down."""

    # These have a column for each edge, and `selected` has one for each choice.
    table: LinearScorer
    selected: Matrix
    choice_starts: Array
    # Nodes from `classes` on are the top, and the inner categories on the way through them.
    parents: Array
    children: Array
    level_starts: Array
    classes: int

    def scores(self, tokens: Matrix) -> Array:
        starts, lengths = self.choice_starts[:-1], np.diff(self.choice_starts)
        weights, per_token, offset, *_ = self.table
        edges = dense(tokens @ self.selected).repeat(lengths, axis=1) * per_token + offset
        add_product(edges, tokens, weights)
        edges -= np.maximum.reduceat(edges, starts, axis=1).repeat(lengths, axis=1)
        edges -= np.log(np.add.reduceat(np.exp(edges), starts, axis=1)).repeat(lengths, axis=1)
        best = np.full((2 * self.classes + 1, len(edges)), -np.inf)
        best[-1] = 0
        for level in map(slice, self.level_starts[:-1], self.level_starts[1:]):
            children, reached = self.children[level], best[self.parents[level]] + edges[:, level].T
            while len(children):
                firsts = np.unique(children, return_index=True)[1]
                best[children[firsts]] = np.maximum(best[children[firsts]], reached[firsts])
                children, reached = np.delete(children, firsts), np.delete(reached, firsts, axis=0)
        return best[: self.classes].T


class View(NamedTuple):
    feature: str
    name: str
    weighting: Weighting
    parts: tuple[LinearScorer | TopDownScorer, ...]
    # The weight that it has, at unit spread, until the labels say otherwise; and whether it may be negative.
    prior: float = 0
    signed: bool = False
    spreads: bool = False


class Stage(NamedTuple):
    views: tuple[View, ...]
    weights: Array
    offset: Array
    # What a document's scores are multiplied by, from wholly unsure of its best class to wholly sure.
    sharpness: Sequence[float] = (1, 1)
    # Only where classes are independent: a row of scores over a row of their log-odds, with straight lines between,
    # and the probability from which each class is in a document's set.
    curve: Array | None = None
    cuts: Array | None = None

    def log_odds(self, scores: Array) -> Array:
        assert self.curve is not None
        return np.interp(scores, self.curve[0], self.curve[1])

    def sharpness_of(self, scores: Array) -> Array:
        unsure, sure = self.sharpness
        return np.ones(len(scores)) if unsure == sure == 1 else unsure + (sure - unsure) * softmax(scores).max(axis=1)


def sigmoid(log_odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -log_odds))


def add_scores(total: Array, terms: Sequence[tuple[Matrix, View, float]]) -> Array:
    """Add each view's scores of its weighted tokens, times its weight. Tables that can be applied as one are."""
    along: dict[int, tuple[Matrix, Array]] = {}
    merged: dict[int, tuple[Matrix, Array]] = {}
    for tokens, view, weight in terms:
        for part in view.parts:
            if isinstance(part, TopDownScorer):
                total += weight * part.scores(tokens)
                continue
            if part.paths is not None and id(part.paths) not in along:
                along[id(part.paths)] = part.paths, np.zeros((len(total), part.paths.shape[1]), total.dtype)
            target = total if part.paths is None else along[id(part.paths)][1]
            if part.weights is not None and part.power != 1:
                target += dense(mapped(tokens @ part.weights, lambda values: weight * values**part.power))  # noqa: B023
            elif isinstance(part.weights, np.ndarray) and part.paths is None and len(part.weights) < tokens.size:
                merged[id(tokens)] = tokens, weight * part.weights + merged.get(id(tokens), (None, 0))[1]
            elif part.weights is not None:
                add_product(target, tokens, part.weights, weight)
            if part.per_token is not None:
                total += np.outer(row_sums(tokens), (weight * part.per_token).astype(total.dtype))
            if part.offset is not None:
                total += (weight * part.offset).astype(total.dtype)
    for tokens, weights in merged.values():
        add_product(total, tokens, weights)
    for paths, nodes in along.values():
        total += (paths @ np.ascontiguousarray(nodes.T)).T
    return total


class Scorer:
    """Scores documents under some beliefs about the classes of all."""

    def __init__(self, dataset: Dataset, beliefs: Matrix, walked: dict[int, tuple[View, Array]] | None = None) -> None:
        self.dataset, self.beliefs = dataset, beliefs
        # The scores of views that spread, which no belief changes, by the view's identity.
        self.walked = walked or {}
        self._memo: dict[object, Matrix] = {}

    def counts(self, name: str) -> Matrix:
        dataset = self.dataset
        if name not in self._memo:
            if name in (BIAS, NEARNESS):
                counts = np.ones((dataset.size, 1), dataset.labels.dtype) if name == BIAS else dataset.nearness
            else:
                counts = dataset.features[name].given(self.beliefs)
            self._memo[name] = counts
        return self._memo[name]

    def tokens(self, name: str, weighting: Weighting, rows: Array | None = None) -> Matrix:
        feature = self.dataset.features.get(name)
        memo, key = feature.memo if feature and not feature.from_neighbours else self._memo, (name, id(weighting))
        if memo.get(key, [None])[0] is not weighting:
            if rows is not None:
                return weighting(self.counts(name)[rows])
            memo[key] = weighting, weighting(self.counts(name))
        return memo[key][1] if rows is None else memo[key][1][rows]

    def scores(self, stage: Stage, rows: Array | None = None) -> Array:
        """A stage with views that spread can only score all rows."""
        used = [(view, float(weight)) for view, weight in zip(stage.views, stage.weights) if weight]
        total, spread = self._zeros(rows), self.dataset.spread
        spreading = [each for each in used if each[0].spreads]
        if all(self.walked.get(id(view), [None])[0] is view for view, _ in spreading):
            total = sum((weight * self.walked[id(view)][1] for view, weight in spreading), total)
        else:
            assert spread
            total = spread.walk(add_scores(total, self._terms(spreading, rows)))
        total += stage.offset.astype(total.dtype)
        return add_scores(total, self._terms([each for each in used if not each[0].spreads], rows))

    def separately(self, views: Sequence[View], rows: Array) -> list[Array]:
        """Each view's scores of these rows."""
        local = iter(self._terms([(view, 1) for view in views if not view.spreads], rows))
        walked = iter(list[Array]())
        if spreading := self._terms([(view, 1) for view in views if view.spreads], None):
            assert self.dataset.spread
            together = np.hstack([add_scores(self._zeros(None), [term]) for term in spreading])
            is_small = together.size <= _CELLS_WORTH_KEEPING
            parts = np.hsplit(self.dataset.spread.walk(together, None if is_small else rows), len(spreading))
            self.walked |= {id(view): (view, part) for (_, view, _), part in zip(spreading, parts) if is_small}
            walked = iter([part[rows] if is_small else part for part in parts])
        return [next(walked) if view.spreads else add_scores(self._zeros(rows), [next(local)]) for view in views]

    def _terms(self, views: Sequence[tuple[View, float]], rows: Array | None) -> list[tuple[Matrix, View, float]]:
        distinct = {(view.feature, id(view.weighting)): view for view, _ in views}
        tokens = {key: self.tokens(view.feature, view.weighting, rows) for key, view in distinct.items()}
        return [(tokens[view.feature, id(view.weighting)], view, weight) for view, weight in views]

    def _zeros(self, rows: Array | None) -> Array:
        dataset = self.dataset
        return np.zeros((dataset.size if rows is None else len(rows), dataset.taxonomy.size), dataset.labels.dtype)
