"""A folder of HTML pages, Markdown and plain text as tables. A page's id is its path, and its class is its folder."""

import os
import posixpath
from functools import lru_cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
from selectolax.lexbor import LexborHTMLParser
lazy from markdown_it import MarkdownIt

from pdatalog.common.arrays import Numbering, offsets, owners
from pdatalog.common.errors import Cell, DataError
from pdatalog.common.files import check_input
from pdatalog.common.tasks import in_parallel
from pdatalog.common.values import composed, from_cell
from pdatalog.data.database import table_of, table_of_rows
from pdatalog.language.syntax import Facts

_HTML, _MARKDOWN, _PLAIN = (".html", ".htm", ".xhtml"), (".md", ".markdown"), (".txt",)
_NOT_CONTENT = ["script", "style", "template", "noscript", "nav"]


def is_text_file(name: str) -> bool:
    return name.lower().endswith(_MARKDOWN + _PLAIN)


def read_pages(folder: Path, with_texts: bool) -> dict[str, Facts]:
    paths, suffixes = [], _HTML + (_MARKDOWN + _PLAIN) * with_texts
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        pages = (Path(parent, name) for name in sorted(files) if name.lower().endswith(suffixes) and name[0] != ".")
        paths += [page for page in pages if page.is_file()]
    if not all(is_text_file(path.name) for path in paths):
        # Generated sites keep a copy of each page's source in a folder such as `_sources`.
        paths = [
            path
            for path in paths
            if not (is_text_file(path.name) and "/_" in f"/{path.parent.relative_to(folder).as_posix()}")
        ]
    if not paths:
        return {}
    ids = [composed(path.relative_to(folder).as_posix()) for path in paths]
    texts, links = zip(*in_parallel(lambda pair: _read(*pair), zip(paths, ids)))
    numbering = Numbering[str]()
    targets = numbering(chain.from_iterable(links))
    indexes = {posixpath.dirname(page) or ".": page for page in ids if posixpath.basename(page) == "index.html"}
    names = [indexes.get(name, name) for name in numbering.items]
    starts = offsets(np.array(list(map(len, links))))
    sources = owners(starts)
    positions = np.arange(1.0, len(sources) + 1) - starts[sources]
    labels = [(page, from_cell(posixpath.dirname(page))) for page in ids if "/" in page]
    return {
        "document": table_of_rows("document", 2, list(zip(ids, texts))),
        "label": table_of_rows("label", 2, labels),
        "link": table_of("link", (sources, ids), (targets, names), amounts=positions),
    }


def _read(path: Path, page: str) -> tuple[str, list[str]]:
    check_input(path)
    try:
        content = path.read_text("utf-8-sig") if is_text_file(page) else path.read_bytes()
    except OSError as fault:
        raise DataError(f"this file cannot be read: {fault.strerror}", Cell(str(path))) from None
    except UnicodeDecodeError:
        raise DataError("this file is not UTF-8 text", Cell(str(path)), "save it as UTF-8") from None
    if isinstance(content, bytes):
        tree = LexborHTMLParser(content, encoding=True)
    elif page.lower().endswith(_MARKDOWN):
        tree = LexborHTMLParser(MarkdownIt().render(content))
    else:
        return content, []
    folder = posixpath.dirname(page)
    targets = [_target(folder, anchor.attrs.get("href") or "") for anchor in tree.css("a[href]")]
    tree.strip_tags(_NOT_CONTENT, recursive=True)
    return tree.text(separator=" "), list(filter(None, targets))


@lru_cache(1 << 14)
def _target(folder: str, reference: str) -> str | None:
    """A path from the top folder, or the address of something outside; None for a place on the page itself."""
    try:
        address = urlsplit(reference.strip())
    except ValueError:
        return None
    if address.scheme or address.netloc:
        return address._replace(fragment="").geturl()
    path = composed(unquote(address.path))
    return posixpath.normpath(posixpath.join(folder, path)).lstrip("/") or "." if path else None
