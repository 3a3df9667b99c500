"""Which slashes and arrows in the names of classes make a hierarchy. Those of `N/A` and `TCP/IP` do not."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

from pdatalog.common.values import Value, composed, from_cell, in_standard_order, plain

# Fewer classes than this share are related by chance, as `C` and `C/C++` are in a list of languages.
_RELATED_SHARE = 0.25
_ARROW = re.compile(r"\s*(?:-?>+|[\u203a»→])\s*")
_SLASH = re.compile(r"\s*/\s*")


def path_edges(classes: Collection[Value], placed: Collection[Value]) -> list[tuple[Value, Value]]:
    """Parent and child, for the classes that no table has `placed`.

    The beginning of a path is a category if it is one already or, in a plain hierarchy, if two classes share it.
    """
    beginnings = {name: list(beginnings_of(name)) for name in classes}
    uses = Counter(chain(map(plain, classes), *beginnings.values()))
    shared = {text for text in chain(*beginnings.values()) if uses[text] > 1}
    paths = {name for name in classes if not shared.isdisjoint(beginnings[name])}
    related = paths | {name for name in classes if plain(name) in shared}
    is_plain = len(paths) > 1 and len(related) >= _RELATED_SHARE * len(classes)
    return edges_up_to({*map(plain, placed), *(shared if is_plain else ())}, classes, placed)


def edges_up_to(
    categories: Collection[str], classes: Collection[Value], placed: Collection[Value]
) -> list[tuple[Value, Value]]:
    """Each class lies under the longest beginning of its name that is among `categories`, and that one likewise."""
    spelled = {plain(name): name for name in in_standard_order({*classes, *placed})}
    done, edges = set(placed), []
    for name in in_standard_order(classes):
        while name not in done and (above := next((text for text in beginnings_of(name) if text in categories), None)):
            done.add(name)
            edges.append((spelled.get(above, from_cell(above)), name))
            name = edges[-1][0]
    return edges


def beginnings_of(name: Value) -> Iterator[str]:
    """What stands before each step of a path, the longest first."""
    return (above for above, _ in _steps(plain(name)))


def path_key(name: Value) -> str:
    """The same for the spellings of a class that differ in case, spaces, or the marks between its steps."""
    return _SLASH.sub("/", _ARROW.sub("/", " ".join(composed(plain(name)).casefold().split())))


def own_names(categories: Collection[Value]) -> dict[Value, str]:
    """Without the path of the category above."""
    texts = set(map(plain, categories))
    names = {
        name: next((rest for above, rest in _steps(plain(name)) if above in texts), plain(name)) for name in categories
    }
    return {name: text.replace("_", " ") for name, text in names.items()}


def _steps(text: str) -> list[tuple[str, str]]:
    """The ways to split it, from the last. Between arrows, a slash is part of a name."""
    marks = list(_ARROW.finditer(text)) or list(_SLASH.finditer(text))
    return [(text[: mark.start()], text[mark.end() :]) for mark in reversed(marks) if text[: mark.start()].strip("/")]
