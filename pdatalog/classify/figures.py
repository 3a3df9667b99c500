"""The numbers behind Figures 3, 7 and 9 of Chakrabarti, Dom and Indyk, for any corpus."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import batched, count
from pathlib import Path
from typing import Any

import numpy as np

from pdatalog.classify.evaluation import Entry, experiments_for, score, splits_for
from pdatalog.classify.experiment import Experiment, Split, corpus_in
from pdatalog.common.arrays import Array, row_order
from pdatalog.common.errors import DataError, optional_module, printable, within_limits
from pdatalog.common.files import replacing
from pdatalog.common.log import notices, progress
from pdatalog.common.matrices import mapped, row_sums, summed
from pdatalog.common.values import Number
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.data.database import numbers_in
from pdatalog.language.sources import shipped_programs
from pdatalog.models.papers import bayes

# Shares of the other labels that Figure 7 reveals, from none to all.
SHARES = (0, 0.25, 0.5, 0.75, 1)
# In links along a page: where the axis of Figure 9 ends.
_FARTHEST_OFFSET = 15
# So few documents are scored at a time that nearly all of their neighbours can be revealed.
_SCORED_SHARE, _MOST_GROUPS = 0.05, 8


def errors_by_feature_set(experiment: Experiment, view: str) -> bayes.Curve:
    """Figure 3, for the first feature of a model."""
    dataset = experiment.models.posterior(experiment.output).dataset
    feature = next(iter(dataset.features.values()), None)
    if feature is None or feature.counts is None:
        return bayes.Curve(np.zeros(0), np.zeros(0))
    counts, labels = feature.counts[dataset.labelled], dataset.labels[dataset.labelled]
    return bayes.validation_curve(counts, labels, feature.variant._replace(view=view), experiment.seed)


def errors_by_revealed_share(experiment: Experiment, split: Split, shares: Sequence[float] = SHARES) -> list[float]:
    """Figure 7. The model is trained once; then a share of all other labels is revealed to it, trained on or not."""
    trained, random = experiment.hiding(split.hidden), np.random.default_rng(experiment.seed)
    trained.fit()
    labelled, scored = experiment.labelled, [split.scored[row] for row in random.permutation(len(split.scored))]
    size = max(1, round(_SCORED_SHARE * len(labelled)))
    groups, wrong = list(batched(scored, size, strict=False))[:_MOST_GROUPS], np.zeros(len(shares))
    for group in groups:
        draws = random.random(len(labelled))
        for number, share in enumerate(shares):
            hidden = [*group, *(each for each, draw in zip(labelled, draws) if draw >= share)]
            revealed = experiment.hiding(hidden, trained.models.fitted)
            wrong[number] += len(group) * (1 - score(experiment, revealed, group).measures["accuracy"])
    return (wrong / sum(map(len, groups))).tolist()


def coherence_by_offset(experiment: Experiment) -> dict[int, float]:
    """Figure 9: how often two labelled targets of one page share a class, by how far apart their links are."""
    links, labels = experiment.corpus.tables["link"], experiment.labels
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


type _Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]
_SCHEMES = ("Text", "cdi_text"), ("Link", "cdi_relaxation_links"), ("Text+Link", "cdi_relaxation")


@within_limits()
def draw_figures(
    corpus: str | os.PathLike[str] | Corpus,
    folder: str | os.PathLike[str],
    programs: Sequence[Entry] | Mapping[str, Entry] | None = None,
    *,
    params: Mapping[str, Number] | None = None,
    embed: Embedder | None = None,
    known: float | None = None,
    seed: int = 0,
) -> list[Path]:
    """Figures 3, 7 and 9 as PNG files. Figure 7 shows the paper's three schemes, and these programs."""
    canvas = optional_module("matplotlib.figure", "plots", "plotting").Figure
    corpus, drawn = corpus_in(corpus, embed), []
    experiments = experiments_for(corpus, {name: shipped_programs()[each] for name, each in _SCHEMES}, {}, None, seed)
    experiments |= experiments_for(corpus, programs, params or {}, None, seed)
    split = splits_for(experiments["Text"], known, None, seed)[0][0]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as fault:
        raise DataError(f"cannot make the folder {os.fspath(folder)}: {fault.strerror}") from None

    def draw(name: str, lines: _Lines, xlabel: str, ylabel: str, xscale: str = "linear") -> None:
        figure = canvas(figsize=(6.4, 4.2), layout="constrained")
        axes = figure.subplots()
        handles = [axes.plot(x, [100 * each for each in y], marker="o", markersize=4)[0] for x, y in lines.values()]
        axes.set(xlabel=xlabel, ylabel=ylabel, xscale=xscale)
        axes.grid(alpha=0.3)
        if len(lines) > 1:
            for text in axes.legend(handles, map(printable, lines)).get_texts():
                text.set_parse_math(False)
        with replacing(Path(folder, name)) as partial:
            figure.savefig(partial, format="png", dpi=110)
        drawn.append(Path(folder, name))

    text = experiments["Text"].hiding(split.hidden)
    curves: Any = {name: errors_by_feature_set(text, name.lower()) for name in ("Bernoulli", "Binary")}
    draw("figure3.png", curves, "terms kept, by Fisher's score", "error on validation data, %", "log")
    if corpus.tables["link"].size:
        lines = {}
        for name, experiment in experiments.items():
            progress.info("revealing labels to %s", name)
            lines[name] = [100 * share for share in SHARES], errors_by_revealed_share(experiment, split)
        draw("figure7.png", lines, "other documents whose class is revealed, %", "error, %")
    else:
        notices.warning("Figure 7 needs links")
    if coherence := coherence_by_offset(experiments["Text"]):
        offsets = sorted([0, *coherence])
        line = offsets, [coherence.get(offset, np.nan) for offset in offsets]
        draw("figure9.png", {"": line}, "offset between two links of one page", "targets of the same class, %")
    else:
        notices.warning("Figure 9 needs the links' positions")
    return drawn
