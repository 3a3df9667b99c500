"""Writes Python's standard library as a corpus: a module's text is its source, its links are its imports, and its
class is its package.

    python examples/standard_library.py modules && pdatalog evaluate modules --known 0.2
"""

import ast
import csv
import sys
import sysconfig
import tokenize
import warnings
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

SKIPPED = {"site-packages", "test", "tests", "idle_test", "encodings", "pydoc_data"}
SMALLEST_PACKAGE = 8


def modules(root):
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if len(parts) > 1 and SKIPPED.isdisjoint(parts):
            with tokenize.open(path) as file:
                yield ".".join(parts).removesuffix(".__init__"), ".".join(parts[:-1]), file.read()


def imports(source, package):
    with warnings.catch_warnings(action="ignore"):
        nodes = ast.walk(ast.parse(source))
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def main(folder):
    found = list(modules(Path(sysconfig.get_path("stdlib"))))
    sizes = Counter(name.split(".")[0] for name, _, _ in found)
    found = [each for each in found if sizes[each[0].split(".")[0]] >= SMALLEST_PACKAGE]
    names = {name for name, _, _ in found}
    links = [(name, other) for name, package, source in found for other in imports(source, package) if other in names]
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "document.csv", ["doc", "text"], [(name, source) for name, _, source in found])
    write(folder / "label.csv", ["doc", "class"], [(name, name.split(".")[0]) for name in sorted(names)])
    write(folder / "link.csv", ["source", "target", "position"], [(*link, at) for at, link in enumerate(links)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
