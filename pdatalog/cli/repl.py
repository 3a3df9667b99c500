"""Reading the shell's input, from a terminal or a pipe."""

import re
import sys
import threading
from collections.abc import Iterator

import pdatalog
from pdatalog.cli.commands import grammars
from pdatalog.cli.shell import Shell

_IGNORED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|(%.*|/\*[\s\S]*?\*/)""")
_UNFINISHED = re.compile(r"(?:[-+*/&,;|=<>:(]|\b(?:not|is|mod))\Z")


def converse(shell: Shell) -> int:
    """Returns the exit status: for piped input, 1 if anything failed."""
    interactive = sys.stdin.isatty()
    for text in _typed(shell) if interactive else _piped():
        shell.handle(_with_full_stop(text))
        if shell.finished:
            break
    return int(shell.failed and not interactive)


def is_complete(text: str) -> bool:
    code = _code(text)
    if "/*" in code:
        return False
    if not code or code.endswith(".") or re.match(r"\.(?!\d)", code):
        return True
    return code.startswith("?-") and code.count("(") <= code.count(")") and not _UNFINISHED.search(code)


def _code(text: str) -> str:
    """Without comments, and with a letter for each quoted text."""
    return _IGNORED.sub(lambda match: " " if match[1] else "q", text).strip()


def _with_full_stop(text: str) -> str:
    code = _code(text)
    if not code.startswith("?-") or code.endswith("."):
        return text
    return text.rstrip() + ("\n." if "%" in text.rstrip().rpartition("\n")[2] else ".")


def _piped() -> Iterator[str]:
    sys.stdin.reconfigure(encoding="utf-8-sig")  # type: ignore[union-attr]
    text = ""
    try:
        for line in sys.stdin:
            text += line
            if is_complete(text):
                yield text
                text = ""
    except UnicodeDecodeError:
        raise pdatalog.ProgramError("the input is not UTF-8 text", hint="save it as UTF-8") from None
    yield text


def _typed(shell: Shell) -> Iterator[str]:
    from pdatalog.cli.prompt import new_session

    session = new_session(shell, is_complete)
    print("pdatalog: type rules, queries such as `?- path(a, X)`, or .help")
    warming = threading.Thread(target=_warm_up, daemon=True)
    while True:
        try:
            yield session.prompt(pre_run=None if warming.ident else warming.start)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _warm_up() -> None:
    """Loads, while the user types, what the first answer would otherwise wait for."""
    pdatalog.Program("0.5 a. b :- a.").query("b")
    import rich.console
    import rich.table  # noqa: F401

    grammars()
