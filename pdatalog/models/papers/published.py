"""The papers' methods: every view has the weight 1, and only the labels are learned from."""

import numpy as np
from scipy import sparse

from pdatalog.common.errors import DataError
from pdatalog.common.matrices import columns_scaled, holders, inverse, mapped, transposed, unit_rows
from pdatalog.language.variants import ModelVariant
from pdatalog.models.dataset import Dataset, Feature
from pdatalog.models.default.few_classes import given_view
from pdatalog.models.papers import bayes, taper
from pdatalog.models.views import LinearScorer, Scorer, Stage, View, Weighting

# Rounds of relaxation, unless the program says otherwise: a bound, as beliefs need not settle.
_ROUNDS = 10


def fit(dataset: Dataset, variant: ModelVariant, seed: int) -> list[Stage]:
    """If a feature reads the model, a first stage seeds the beliefs and the others relax them."""
    features = list(dataset.features.values())
    if variant.method == "megadocument":
        given = [given_view(each, dataset, as_logarithms=False) for each in features if each.variant.view == "given"]
        views = given or [_megadocuments(feature, dataset) for feature in features]
        return [Stage(tuple(views), np.ones(len(views)), np.zeros(dataset.taxonomy.size))]
    views = [_bayes(feature, dataset, variant, seed) for feature in features]
    if not dataset.reads_itself or variant.relax == "none":
        return [_stage(views, dataset)]
    seeding = _stage([view for view, feature in zip(views, features) if not feature.from_neighbours], dataset)
    relaxing = _stage([view for view, feature in zip(views, features) if feature.variant.use != "seed"], dataset)
    return [seeding, *[relaxing] * (variant.rounds or _ROUNDS)]


def _stage(views: list[View], dataset: Dataset) -> Stage:
    """The prior counts once, however many views have it within them already."""
    priors = bayes.log_priors(dataset.labels)
    missing = 1 - sum(view.name in ("taper", "given") for view in views)
    offset = np.where(np.isinf(priors), -np.inf, missing * np.nan_to_num(priors, neginf=0))
    return Stage(tuple(views), np.ones(len(views)), offset)


def _training(feature: Feature, dataset: Dataset) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The counts and the labels of the training documents."""
    if feature.is_signed:
        hint = "use the default method for embeddings and other coordinates"
        raise DataError(f"the papers' methods need counts, and `{feature.name}` has negative numbers", hint=hint)
    rows = dataset.labelled
    counts, labels = Scorer(dataset, dataset.labels).counts(feature.name)[rows], dataset.labels[rows]
    if feature.descriptions is not None:
        described = np.flatnonzero(np.diff(feature.descriptions.indptr))
        counts = sparse.vstack([counts, feature.descriptions[described]], format="csr")
        labels = sparse.vstack([labels, sparse.eye_array(labels.shape[1], format="csr")[described]], format="csr")
    return counts, labels


def _bayes(feature: Feature, dataset: Dataset, model: ModelVariant, seed: int) -> View:
    variant = feature.variant
    if variant.view == "given":
        return given_view(feature, dataset)
    counts, labels = _training(feature, dataset)
    if model.method == "taper":
        descent = taper.learn(counts, labels, dataset.taxonomy, variant, seed)
        return View(feature.name, "taper", bayes.weighting_for(variant), (descent,))
    selected, table = bayes.learn(counts, labels, variant, seed)
    return View(feature.name, "bayes", bayes.weighting_for(variant, selected), (table,))


def _megadocuments(feature: Feature, dataset: Dataset) -> View:
    """Frommholz (2001, section 2): the cosine of a document's rarest terms and a category's merged documents."""
    counts, labels = _training(feature, dataset)
    merged = transposed(labels) @ counts
    rarity = np.log(np.maximum(np.count_nonzero(np.diff(merged.indptr)) * inverse(holders(merged)), 1))
    damped = mapped(merged, lambda counts: np.minimum(counts, 1 + np.log(np.maximum(counts, 1))))
    weights = unit_rows(columns_scaled(damped, rarity))
    most = feature.variant.select if isinstance(feature.variant.select, int) else 0
    return View(feature.name, "megadocument", Weighting("tfidf", rarity, most), (LinearScorer(transposed(weights)),))
