"""Small corpora for the tests, as rows by table."""

import random

HEADERS = {
    "document": "doc\ttext",
    "term": "doc\tterm\tcount",
    "label": "doc\tclass",
    "link": "source\ttarget\tposition",
    "subcategory": "parent\tchild",
    "crosslink": "source\ttarget",
    "category": "category\tname",
    "score": "doc\tclass\tscore",
    "split": "doc\tsplit",
}
TREE = [("all", "life"), ("all", "rock"), ("life", "cat"), ("life", "dog"), ("rock", "flint"), ("rock", "slate")]


def write(folder, tables):
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        lines = [HEADERS.get(name) or rows[0], *("\t".join(map(str, row)) for row in rows[name not in HEADERS :])]
        (folder / f"{name}.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def linked(seed, size=60, classes=("cat", "dog", "flint"), words=6, links=2):
    """Words and links that lean toward a document's class. A third of the documents are for testing."""
    draw = random.Random(seed)
    truth = {f"d{number:03}": classes[number % len(classes)] for number in range(size)}
    names = list(truth)

    def word(name):
        return f"{name}{draw.randrange(4)}" if draw.random() < 0.35 else f"w{draw.randrange(12)}"

    def target(name):
        return draw.choice([other for other in names if truth[other] == name] if draw.random() < 0.7 else names)

    return {
        "document": [(doc, " ".join(word(name) for _ in range(draw.randint(1, words)))) for doc, name in truth.items()],
        "label": list(truth.items()),
        "link": [(doc, target(name), at) for doc, name in truth.items() for at in range(draw.randint(0, 2 * links))],
        "split": [(doc, "test" if number // len(classes) % 3 == 2 else "train") for number, doc in enumerate(truth)],
    }


def catalogue(seed, size=90):
    tables = linked(seed, size, ("cat", "dog", "flint", "slate", "life"), words=9)
    return tables | {"subcategory": TREE, "link": []}


def embed(texts):
    """Counts of some letters."""
    return [[text.count(letter) for letter in "cdfslatog"] for text in texts]
