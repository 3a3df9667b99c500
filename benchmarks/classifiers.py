"""Accuracy and time of the classifiers beside a GCN and HiClass, on a folder of corpora. Peers run if installed."""

import argparse
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import peer_classifiers
from peers import PEER_PYTHON, has_peer
from run import Timed, timed

import pdatalog

LINKED = ("cora", "citeseer", "webkb", "cora_ml")
CATALOGUES = ("awesome", "wordnet-artifact")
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("--embed", metavar="MODEL")
    parser.add_argument("--only", choices=["linked", "catalogues", "times"])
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
