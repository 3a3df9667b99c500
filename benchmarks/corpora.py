"""Writes a synthetic corpus as Parquet, from a fixed seed: `linked` documents, or a `catalogue`."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet


def named(prefix: str, numbers: np.ndarray) -> pyarrow.Array:
    return pyarrow.compute.binary_join_element_wise(prefix, pyarrow.array(numbers).cast("string"), "")


def write(folder: Path, name: str, **columns: object) -> None:
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / f"{name}.parquet")


def zipf(random: np.random.Generator, count: int, size: int) -> np.ndarray:
    return (count ** random.random(size)).astype(int) - 1


def write_labels(folder: Path, classes: np.ndarray, known: float, random: np.random.Generator) -> None:
    documents = named("d", np.arange(len(classes)))
    write(folder, "label", doc=documents, **{"class": named("c", classes)})
    write(folder, "split", doc=documents, split=np.where(random.random(len(classes)) < known, "train", "test"))


def linked(folder: Path, size: int, kinds: int = 10) -> None:
    """20 terms and 5 links for each document. One page has a link to every twentieth."""
    random = np.random.default_rng(0)
    classes, owners = np.arange(size) % kinds, np.arange(size).repeat(20)
    topical = random.random(len(owners)) < 0.1
    terms = np.where(
        topical, 500 + zipf(random, 5000, len(owners)) * kinds + classes[owners], zipf(random, 100_000, len(owners))
    )
    write(folder, "term", doc=named("d", owners), term=named("w", terms), count=random.integers(1, 4, len(owners)))
    sources = np.append(random.integers(size, size=5 * size - size // 20), np.zeros(size // 20, int))
    targets = random.integers(size // kinds, size=len(sources)) * kinds
    targets += np.where(random.random(len(sources)) < 0.5, classes[sources], random.integers(kinds, size=len(sources)))
    write(folder, "link", source=named("d", sources), target=named("d", targets))
    write_labels(folder, classes, 0.3, random)


def catalogue(folder: Path, size: int) -> None:
    """A category for every 10 documents, whose 20 words are general or belong to a category on their path."""
    random, count = np.random.default_rng(0), size // 10
    parents = (np.arange(count) * random.random(count) / 4).astype(int)
    write(folder, "subcategory", parent=named("c", parents[1:]), child=named("c", np.arange(1, count)))
    lexicon = np.array(["".join(map(chr, random.integers(97, 123, random.integers(3, 11)))) for _ in range(100_000)])
    classes = random.integers(count, size=size)
    sources = classes.repeat(20)
    for _ in range(4):
        sources = np.where(random.random(len(sources)) < 0.3, parents[sources], sources)
    topical = (sources * 7919 + zipf(random, 40, len(sources)) * 104_729) % len(lexicon)
    words = np.where(random.random(len(sources)) < 0.2, topical, zipf(random, len(lexicon), len(sources)))
    texts = [" ".join(row) for row in lexicon[words].reshape(size, -1).tolist()]
    write(folder, "document", doc=named("d", np.arange(size)), text=texts)
    write_labels(folder, classes, 0.7, random)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["linked", "catalogue"])
    parser.add_argument("documents", type=int)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    {"linked": linked, "catalogue": catalogue}[options.kind](options.folder, options.documents)
