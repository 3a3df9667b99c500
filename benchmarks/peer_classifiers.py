"""The peers of the classifiers, run in their own environment: `peer_classifiers.py gcn|hiclass FOLDER`."""

import csv
import gzip
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse


def rows(path: Path) -> list[list[str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]


def time_linked(method: Callable[..., np.ndarray], folder: Path) -> str:
    """The best of five runs on arrays in memory. Unknown labels are -1."""
    documents, classes = zip(*rows(folder / "label.tsv"))
    number, truth = {name: row for row, name in enumerate(documents)}, np.unique(classes, return_inverse=True)[1]
    owners, terms, amounts = zip(*rows(folder / "term.tsv.gz"))
    cells = [number[name] for name in owners], np.unique(terms, return_inverse=True)[1]
    counts = sparse.csr_array((np.array(amounts, float), cells))
    ends = np.array([[number[name] for name in link] for link in rows(folder / "link.tsv")]).T
    links, parts = sparse.csr_array((np.ones(ends.shape[1]), ends), (len(truth),) * 2), dict(rows(folder / "split.tsv"))
    part = np.array([parts.get(name) for name in documents])
    labels = np.where(part == "train", truth, -1)
    times = []
    for _ in range(5):
        started, found = time.perf_counter(), method(counts, links, labels)
        times.append(time.perf_counter() - started)
    return f"{1000 * min(times):.0f} ms, {100 * (found == truth)[part == 'test'].mean():.1f}%"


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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "gcn":
        print(time_linked(gcn, Path(sys.argv[2])))
    else:
        hiclass(Path(sys.argv[2]))
