"""Accuracy and time of the classifiers beside a GCN, HiClass and LinearSVC, if installed, on a folder of corpora."""

import argparse
import json
import logging
import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import peer_classifiers
from peers import PEER_PYTHON, has_peer
from run import Timed, timed

import pdatalog

LINKED = ("cora", "citeseer", "webkb", "cora_ml")
CATALOGUES = ("awesome", "wordnet-artifact")
# `:text` leaves a corpus's links out.
WITH_TEXTS = ("debian:text", "debian", "java-api", "messages-zh", "messages-hi", "debian-tags")
MEASURES = ("accuracy", "precision_at_1", "micro_f1", "macro_f1")
SHARES = (0.1, 0.3, 0.7)
SEEDS = 10


def linked_accuracy(data: Path) -> None:
    """The standard split is the mean over the seeds of the folds; the others over five splits."""
    corpora = [pdatalog.read_corpus(data / name) for name in LINKED]
    print("| program |", " | ".join(LINKED), "|")
    for program in ["hypertext", *(name for name in pdatalog.shipped_programs() if name.startswith("cdi_"))]:
        cells = []
        for corpus in corpora:
            seeds = range(SEEDS if program == "hypertext" else 1) if corpus.split else ()
            runs = [[{"seed": seed} for seed in seeds], *([{"known": share}] for share in SHARES)]
            means = [
                [pdatalog.evaluate(corpus, [program], **o).programs.column("accuracy")[0] for o in own] for own in runs
            ]
            cells.append(", ".join(f"{np.mean(own):.1f}" for own in means if own))
        print(f"| `{program}` |", " | ".join(cells), "|", flush=True)


def peer(name: str, folder: Path) -> Timed:
    return timed([str(PEER_PYTHON), peer_classifiers.__file__, name, str(folder)], limit=900)


def linked_time(folder: Path) -> None:
    def ours(counts, links, labels):
        return pdatalog.Classifier().fit(counts, np.where(labels < 0, None, labels), links=links).predict()

    print(f"pdatalog on {folder.name}: {peer_classifiers.time_linked(ours, folder)}")
    if has_peer("torch"):
        print(f"GCN: {peer('gcn', folder).output.strip()}")


def catalogues(data: Path, embed: str | None) -> None:
    for name in CATALOGUES:
        print(name, pdatalog.evaluate(data / name, ["catalogue"] + ["taper"] * (not embed), embed=embed), sep="\n")


def catalogue_time(folder: Path) -> None:
    ours = min(timed([sys.executable, "-m", "pdatalog", "classify", str(folder)]) for _ in range(2))
    print(f"pdatalog on {folder.name}: {ours.seconds:.1f} s, {ours.megabytes:.0f} MB")
    if has_peer("hiclass"):
        other = peer("hiclass", folder)
        ratio = other.seconds / ours.seconds
        print(f"HiClass: {other.seconds:.0f} s, {other.megabytes:.0f} MB, {other.output.strip()}, {ratio:.0f}x")


def beside_svc(data: Path, names: list[str]) -> None:
    """The default program on each corpus's split. Ours runs twice, as the first run may compile its kernels."""
    print("| Corpus | Measures | pdatalog | LinearSVC | Calibration error | pdatalog | LinearSVC | Share of its time |")
    print("|---" * 8 + "|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for path in (data / name.removesuffix(":text")).iterdir():
                if not (name.endswith(":text") and path.name.startswith("link.")):
                    Path(folder, path.name).symlink_to(path)
            command = [sys.executable, "-m", "pdatalog", "evaluate", folder, "--format", "jsonl"]
            runs = [min((timed(command, limit=900) for _ in range(2)), key=lambda run: run.seconds)]
            runs += [peer("svc", Path(folder))] if has_peer("sklearn") else []
        if any(run.output is None for run in runs):
            sys.exit(f"{'the peer' if runs[0].output else 'pdatalog'} failed on {name}")
        found = [json.loads(run.output) for run in runs]
        measures = [each for each in MEASURES if each in found[-1]]
        scores = ["; ".join(f"{row.get(each, np.nan):.1f}" for each in measures) for row in found]
        costs = [f"{run.seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs]
        scores, costs = ([*cells, ""][:2] for cells in (scores, costs))
        share = f"{runs[0].seconds / runs[1].seconds:.2f}" if runs[1:] else ""
        cells = [f"`{name}`", "; ".join(measures), *scores, f"{found[0]['calibration_error']:.3f}", *costs, share]
        print("|", " | ".join(cells), "|", flush=True)


def one_prediction(folder: Path) -> None:
    """The median time for one new document from a saved model, without links and with ten."""
    with tempfile.TemporaryDirectory() as scratch:
        pdatalog.Classifier().fit(folder).save(path := Path(scratch, "model"))
        classifier, megabytes = pdatalog.Classifier.load(path), path.stat().st_size / 1e6
    new = len(classifier.documents_)
    old = np.random.default_rng(0).integers(new, size=10).tolist()
    cells = []
    for links in (None, [*((new, each) for each in old[:5]), *((each, new) for each in old[5:])]):
        predict = partial(classifier.predict, ["library for reading and writing XML files"], links=links)
        cells.append(1000 * np.median(timeit.repeat(predict, number=1, repeat=25)))
    print(f"{folder.name}: {cells[0]:.0f} ms, and {cells[1]:.0f} ms with links, from a file of {megabytes:.0f} MB")


def paper(folder: Path) -> None:
    """The findings of Chakrabarti, Dom and Indyk that need a taxonomy, or the links' positions."""
    programs = ["taper", "cdi_link", "cdi_prefix", "cdi_text_prefix", "cdi_bridges", "cdi_bridges_local"]
    for known in (None, *SHARES):
        print(folder.name, pdatalog.evaluate(folder, programs, known=known), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("--embed", metavar="MODEL")
    parser.add_argument("--only", choices=["linked", "catalogues", "times", "paper", "svc", "saved"])
    parser.add_argument("--corpora", nargs="+", default=WITH_TEXTS, metavar="NAME[:text]", help="those for `svc`")
    options = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    if options.only in (None, "linked"):
        linked_accuracy(options.data)
    if options.only in (None, "catalogues"):
        catalogues(options.data, options.embed)
    if options.only in (None, "times"):
        linked_time(options.data / LINKED[0])
        catalogue_time(options.data / CATALOGUES[0])
    if options.only in (None, "paper"):
        paper(options.data / "java-api")
    if options.only in (None, "saved"):
        for name in ("debian", "java-api"):
            one_prediction(options.data / name)
    if options.only in (None, "svc"):
        beside_svc(options.data, options.corpora)
