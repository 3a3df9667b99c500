"""The numbers behind Figures 3, 7 and 9 of Chakrabarti, Dom and Indyk, for any corpus."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np

from pdatalog.arrays import Array, row_order
from pdatalog.classify.evaluation import score
from pdatalog.classify.splits import Split, labelled_in
from pdatalog.classify.task import Task
from pdatalog.corpus.columns import numbers_in
from pdatalog.matrices import mapped, row_sums, summed
from pdatalog.models import bayes

SHARES = (0, 0.25, 0.5, 0.75, 1)
_FARTHEST_OFFSET = 15
# So few documents are scored at a time that nearly all of their neighbours can be revealed.
_SCORED_SHARE, _MOST_GROUPS = 0.05, 8


def errors_by_feature_set(task: Task, view: str) -> bayes.Curve:
    """Figure 3, for the first feature of a model."""
    material = task.models.posterior(task.output).material
    feature = next(iter(material.features.values()), None)
    if feature is None or feature.counts is None:
        return bayes.Curve(np.zeros(0), np.zeros(0))
    counts, labels = feature.counts[material.labelled], material.labels[material.labelled]
    return bayes.validation_curve(counts, labels, feature.variant._replace(view=view), task.seed)


def errors_by_revealed_share(task: Task, split: Split, shares: Sequence[float] = SHARES) -> list[float]:
    """Figure 7. The model is trained once; then a share of all other labels is revealed to it, trained on or not."""
    trained, random = task.hiding(split.hidden), np.random.default_rng(task.seed)
    trained.fit()
    labelled, scored = labelled_in(task), [split.scored[row] for row in random.permutation(len(split.scored))]
    size = max(1, round(_SCORED_SHARE * len(labelled)))
    groups = [scored[start : start + size] for start in range(0, len(scored), size)][:_MOST_GROUPS]
    wrong = np.zeros(len(shares))
    for group in groups:
        draws = random.random(len(labelled))
        for number, share in enumerate(shares):
            hidden = [*group, *(each for each, draw in zip(labelled, draws) if draw >= share)]
            wrong[number] += len(group) * (
                1 - score(task, task.hiding(hidden, trained.models.fitted), group).measures["accuracy"]
            )
    return (wrong / sum(map(len, groups))).tolist()


def coherence_by_offset(task: Task) -> dict[int, float]:
    """Figure 9: how often two labelled targets of one page share a class, by how far apart their links are."""
    links, labels = task.corpus.tables["link"], task.labels
    if links.weights is None:
        return {}
    documents, classes = (dict(zip(dict.fromkeys(row[end] for row in labels), count())) for end in (0, 1))
    cells = np.array([(documents[document], classes[name]) for document, name in labels]).T
    members = mapped(summed(*cells, None, (len(documents), len(classes))), np.sign)  # type: ignore[call-arg]
    order = row_order([links.columns[0], np.unique(links.weights, return_inverse=True)[1]], links.size)
    sources, targets = links.columns[0][order], numbers_in(links, 1, documents)[order]
    positions: Array = links.weights[order]
    pairs, coherent = Counter[int](), Counter[int]()
    for step in range(1, _FARTHEST_OFFSET + 1):
        one, other, offsets = targets[:-step], targets[step:], np.rint(positions[step:] - positions[:-step])
        kept = (sources[:-step] == sources[step:]) & (one >= 0) & (other >= 0) & (one != other)
        kept &= (offsets > 0) & (offsets <= _FARTHEST_OFFSET)
        offsets = offsets[kept].astype(int)
        pairs.update(offsets.tolist())
        coherent.update(offsets[row_sums(members[one[kept]] * members[other[kept]]) > 0].tolist())
    return {sign * offset: coherent[offset] / pairs[offset] for offset in pairs for sign in (-1, 1)}
