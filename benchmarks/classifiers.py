"""Accuracy and time of the classifiers beside a GCN and HiClass, on a folder of corpora. Peers run if installed."""

import argparse
import csv
import gzip
import logging
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from run import timed
from scipy import sparse

import pdatalog

LINKED = ("cora", "citeseer", "webkb", "cora_ml")
CATALOGUES = ("awesome", "wordnet-artifact")
SHARES = (0.1, 0.3, 0.7)
SEEDS = 10


def rows(path: Path) -> list[list[str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]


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


def gcn(counts: sparse.csr_array, links: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Two layers, 64 hidden units, 200 epochs, sparse features."""
    import torch

    def tensor(matrix):
        matrix = matrix.tocoo()
        return torch.sparse_coo_tensor(
            np.array(matrix.coords), matrix.data, matrix.shape, dtype=torch.float32
        ).coalesce()

    torch.manual_seed(0)
    graph = ((links + links.T + sparse.eye_array(len(labels))) > 0).astype(float)
    scale = graph.sum(axis=1) ** -0.5
    graph, features = (
        tensor(graph * scale * scale[:, None]).to_sparse_csr(),
        tensor(counts / counts.sum(axis=1)[:, None]).to_sparse_csr(),
    )
    first, second = torch.nn.Linear(counts.shape[1], 64), torch.nn.Linear(64, labels.max() + 1)
    optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()], 0.01, weight_decay=5e-4)

    def scores(training):
        hidden = torch.relu(graph @ (features @ first.weight.T) + first.bias)
        return graph @ second(torch.nn.functional.dropout(hidden, 0.5, training))

    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(scores(True), torch.tensor(labels), ignore_index=-1).backward()
        optimiser.step()
    return scores(False).argmax(dim=1).numpy()


def linked_time(folder: Path) -> None:
    documents, classes = zip(*rows(folder / "label.tsv"))
    number, truth = {name: row for row, name in enumerate(documents)}, np.unique(classes, return_inverse=True)[1]
    owners, terms, amounts = zip(*rows(folder / "term.tsv.gz"))
    cells = [number[name] for name in owners], np.unique(terms, return_inverse=True)[1]
    counts = sparse.csr_array((np.array(amounts, float), cells))
    ends = np.array([[number[name] for name in link] for link in rows(folder / "link.tsv")]).T
    links, parts = sparse.csr_array((np.ones(ends.shape[1]), ends), (len(truth),) * 2), dict(rows(folder / "split.tsv"))
    part = np.array([parts.get(name) for name in documents])
    labels = np.where(part == "train", truth, -1)
    methods = {"pdatalog": lambda: pdatalog.Classifier().fit(counts, labels, links=links).predict()}
    methods |= {"GCN": lambda: gcn(counts, links, labels)} if find_spec("torch") else {}
    for name, method in methods.items():
        times = []
        for _ in range(5):
            started, found = time.perf_counter(), method()
            times.append(time.perf_counter() - started)
        print(
            f"{name} on {folder.name}: {1000 * min(times):.0f} ms, {100 * (found == truth)[part == 'test'].mean():.1f}%"
        )


def hiclass(folder: Path) -> None:
    """Logistic regression at each parent, over tf-idf. The labels must be paths."""
    from hiclass import LocalClassifierPerParentNode
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    texts, labels, parts = (dict(rows(folder / name)) for name in ("document.tsv.gz", "label.tsv", "split.tsv"))
    train, test = ([name for name in parts if parts[name] == part] for part in ("train", "test"))
    vectoriser, paths = TfidfVectorizer(sublinear_tf=True), [labels[name].split("/") for name in train]
    model = LocalClassifierPerParentNode(LogisticRegression(C=10, max_iter=200))
    depth = max(map(len, paths))
    model.fit(
        vectoriser.fit_transform([texts[name] for name in train]), [path + [""] * (depth - len(path)) for path in paths]
    )
    found = model.predict(vectoriser.transform([texts[name] for name in test]))
    print(f"{100 * np.mean(['/'.join(filter(None, path)) == labels[name] for path, name in zip(found, test)]):.1f}%")


def catalogues(data: Path, embed: str | None) -> None:
    for name in CATALOGUES:
        print(name, pdatalog.evaluate(data / name, ["catalogue"] + ["taper"] * (not embed), embed=embed), sep="\n")


def catalogue_time(folder: Path) -> None:
    ours = min(timed([sys.executable, "-m", "pdatalog", "classify", str(folder)]) for _ in range(2))
    print(f"pdatalog on {folder.name}: {ours.seconds:.1f} s, {ours.megabytes:.0f} MB")
    if find_spec("hiclass"):
        peer = timed([sys.executable, __file__, str(folder.parent), "--only", "hiclass"], limit=900)
        ratio = peer.seconds / ours.seconds
        print(f"HiClass: {peer.seconds:.0f} s, {peer.megabytes:.0f} MB, {peer.output.strip()}, {ratio:.0f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("--embed", metavar="MODEL")
    parser.add_argument("--only", choices=["linked", "catalogues", "times", "hiclass"])
    options = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    if options.only == "hiclass":
        hiclass(options.data / CATALOGUES[0])
    if options.only in (None, "linked"):
        linked_accuracy(options.data)
    if options.only in (None, "catalogues"):
        catalogues(options.data, options.embed)
    if options.only in (None, "times"):
        linked_time(options.data / LINKED[0])
        catalogue_time(options.data / CATALOGUES[0])
