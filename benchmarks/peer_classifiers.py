"""The peers of the classifiers, run in their own environment: `peer_classifiers.py gcn|hiclass|svc FOLDER`."""

import csv
import gzip
import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

# The length of each block of neighbours' features, where a block of the document's own has 1.
NEIGHBOUR_WEIGHT = 0.5


def table(folder: Path, name: str) -> list[list[str]]:
    """Its rows below the header, or none if the corpus lacks it."""
    for path in folder.glob(f"{name}.tsv*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    return []


def time_linked(method: Callable[..., np.ndarray], folder: Path) -> str:
    """The best of five runs on arrays in memory. Unknown labels are -1."""
    documents, classes = zip(*table(folder, "label"))
    number, truth = {name: row for row, name in enumerate(documents)}, np.unique(classes, return_inverse=True)[1]
    owners, terms, amounts = zip(*table(folder, "term"))
    cells = [number[name] for name in owners], np.unique(terms, return_inverse=True)[1]
    counts = sparse.csr_array((np.array(amounts, float), cells))
    ends = np.array([[number[name] for name in link] for link in table(folder, "link")]).T
    links, parts = sparse.csr_array((np.ones(ends.shape[1]), ends), (len(truth),) * 2), dict(table(folder, "split"))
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

    texts, labels, parts = (dict(table(folder, name)) for name in ("document", "label", "split"))
    train, test = ([name for name in parts if parts[name] == part] for part in ("train", "test"))
    vectoriser, paths = TfidfVectorizer(sublinear_tf=True), [labels[name].split("/") for name in train]
    model = LocalClassifierPerParentNode(LogisticRegression(C=10, max_iter=200))
    depth = max(map(len, paths))
    model.fit(
        vectoriser.fit_transform([texts[name] for name in train]), [path + [""] * (depth - len(path)) for path in paths]
    )
    found = model.predict(vectoriser.transform([texts[name] for name in test]))
    print(f"{100 * np.mean(['/'.join(filter(None, path)) == labels[name] for path, name in zip(found, test)]):.1f}%")


def svc(folder: Path) -> dict[str, float]:
    """LinearSVC on the tf-idf of words, pairs and character runs, with the neighbours' labels and text."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import f1_score
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import normalize
    from sklearn.svm import LinearSVC

    texts, parts = dict(table(folder, "document")), dict(table(folder, "split"))
    number, labels = {name: row for row, name in enumerate(texts)}, table(folder, "label")
    cells = [number[name] for name, _ in labels], np.unique([name for _, name in labels], return_inverse=True)[1]
    truth = sparse.csr_array((np.ones(len(labels), bool), cells), (len(texts), cells[1].max() + 1)).toarray()
    train, test = (np.array([parts.get(name) == part for name in texts]) for part in ("train", "test"))
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit_transform(texts.values())
    runs = TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 4), min_df=2)
    blocks = [words, runs.fit_transform(texts.values())]
    if ends := [(number[a], number[b]) for a, b, *_ in table(folder, "link") if a != b and a in number and b in number]:
        links = sparse.csr_array((np.ones(len(ends)), np.array(ends).T), (len(texts),) * 2).sign()
        known = sparse.csr_array(truth & train[:, None], dtype=float)
        blocks += [NEIGHBOUR_WEIGHT * normalize(way @ each) for way in (links, links.T) for each in (known, words)]
    features = sparse.csr_array(sparse.hstack(blocks))
    features.indices, features.indptr = sparse.safely_cast_index_arrays(features)
    if np.median(truth[train].sum(axis=1)) == 1:
        found = LinearSVC(random_state=0).fit(features[train], truth[train].argmax(axis=1)).predict(features[test])
        return {"accuracy": 100 * truth[test, found].mean()}
    seen = truth[train].any(axis=0)
    model = OneVsRestClassifier(LinearSVC(random_state=0)).fit(features[train], truth[train][:, seen])
    margins = np.full(truth[test].shape, -np.inf)
    margins[:, seen] = model.decision_function(features[test])
    measures = {"precision_at_1": 100 * truth[test, margins.argmax(axis=1)].mean()}
    # To the peer's advantage, each F1 is that of the cut that suits the test documents best.
    expected, sets = sparse.csr_array(truth[test]), [sparse.csr_array(margins > cut) for cut in np.linspace(-0.6, 0, 7)]
    for kind in ("micro", "macro"):
        # As in `evaluate`, a tag that no document has or is given does not count.
        measures[f"{kind}_f1"] = 100 * max(f1_score(expected, s, average=kind, zero_division=np.nan) for s in sets)
    return measures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "gcn":
        print(time_linked(gcn, Path(sys.argv[2])))
    elif sys.argv[1] == "svc":
        print(json.dumps(svc(Path(sys.argv[2]))))
    else:
        hiclass(Path(sys.argv[2]))
