"""Drawing the figures."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pdatalog.classify import figures
from pdatalog.classify.evaluation import Entry, splits_for, tasks_for
from pdatalog.classify.task import corpus_in
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.errors import DataError, printable, within_limits
from pdatalog.extras import optional_module
from pdatalog.files import replacing
from pdatalog.language.sources import shipped_programs
from pdatalog.progress import notices, progress
from pdatalog.values import Number

_Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]
_PAPERS_SCHEMES = {"Text": "cdi_text", "Link": "cdi_relaxation_links", "Text+Link": "cdi_relaxation"}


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
    corpus, shipped, drawn = corpus_in(corpus, embed), shipped_programs(), []
    tasks = tasks_for(corpus, {name: shipped[program] for name, program in _PAPERS_SCHEMES.items()}, {}, None, seed)
    tasks |= tasks_for(corpus, programs, params or {}, None, seed)
    split = splits_for(tasks["Text"], known, None, seed)[0][0]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as fault:
        raise DataError(f"cannot make the folder {os.fspath(folder)}: {fault.strerror}") from None

    def draw(name: str, lines: _Lines, **axis: Any) -> None:
        figure = canvas(figsize=(6.4, 4.2), layout="constrained")
        axes = figure.subplots()
        handles = [axes.plot(x, [100 * each for each in y], marker="o", markersize=4)[0] for x, y in lines.values()]
        axes.set(**axis)
        axes.grid(alpha=0.3)
        if len(lines) > 1:
            for text in axes.legend(handles, map(printable, lines)).get_texts():
                text.set_parse_math(False)
        with replacing(Path(folder, name)) as partial:
            figure.savefig(partial, format="png", dpi=110)
        drawn.append(Path(folder, name))

    text = tasks["Text"].hiding(split.hidden)
    curves: Any = {name: figures.errors_by_feature_set(text, name.lower()) for name in ("Bernoulli", "Binary")}
    draw(
        "figure3.png",
        curves,
        xscale="log",
        xlabel="terms kept, by Fisher's score",
        ylabel="error on validation data, %",
    )
    if corpus.tables["link"].size:
        lines = {}
        for name, task in tasks.items():
            progress.info("revealing labels to %s", name)
            lines[name] = [100 * share for share in figures.SHARES], figures.errors_by_revealed_share(task, split)
        draw("figure7.png", lines, xlabel="other documents whose class is revealed, %", ylabel="error, %")
    else:
        notices.warning("Figure 7 needs links")
    if coherence := figures.coherence_by_offset(tasks["Text"]):
        sides = [sorted(offset for offset in coherence if offset * sign > 0) for sign in (-1, 1)]
        points = [*sides[0], 0, *sides[1]]
        line = points, [coherence.get(offset, float("nan")) for offset in points]
        draw(
            "figure9.png",
            {"": line},
            xlabel="offset between two links of one page",
            ylabel="targets of the same class, %",
        )
    else:
        notices.warning("Figure 9 needs the links' positions")
    return drawn
