"""Moves some labels of a corpus at random, and counts the moved ones among as many of the most doubted.

python benchmarks/misfiled.py CORPUS [SHARE]
"""

import sys
import time

import numpy as np

import pdatalog
from pdatalog.data.database import table_of_rows


def with_moved(corpus, share, like_the_labels):
    """A label goes to any other class alike, or to the class of some other document."""
    random, labels = np.random.default_rng(0), corpus.labels
    names = [name for _, name in labels]
    targets = names if like_the_labels else list(dict.fromkeys(names))
    moved = random.choice(len(labels), round(share * len(labels)), replace=False).tolist()
    for row in moved:
        while labels[row][1] == names[row]:
            labels[row] = labels[row][0], targets[random.integers(len(targets))]
    tables = corpus.tables | {"label": table_of_rows("label", 2, labels)}
    return pdatalog.Corpus(tables), {labels[row][0] for row in moved}


if __name__ == "__main__":
    whole, share = pdatalog.read_corpus(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0.03
    for like_the_labels, way in enumerate(["to any class", "in proportion to the classes' sizes"]):
        corpus, moved = with_moved(whole, share, like_the_labels)
        started = time.perf_counter()
        doubted = pdatalog.Classifier().misfiled(corpus).column("doc")[: len(moved)]
        found = len(moved.intersection(doubted)) / len(moved)
        print(f"moved {way}: {found:.1%} of the {len(moved):,} most doubted, {time.perf_counter() - started:.1f} s")
