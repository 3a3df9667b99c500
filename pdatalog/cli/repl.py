"""Reading the shell's input, from a terminal or a pipe."""

import sys
import threading
from collections.abc import Iterator

import pdatalog
from pdatalog.cli.inputs import grammars, inputs_of, meant
from pdatalog.cli.shell import Shell
lazy from pdatalog.cli.prompt import new_session


def converse(shell: Shell) -> int:
    """Returns the exit status: for piped input, 1 if anything failed."""
    interactive = sys.stdin.isatty()
    for text in _typed(shell) if interactive else _piped():
        shell.handle(meant(text, typed=interactive))
        if shell.finished:
            break
    return int(shell.failed and not interactive)


def _piped() -> Iterator[str]:
    sys.stdin.reconfigure(encoding="utf-8-sig")  # type: ignore[union-attr]
    try:
        yield from inputs_of(sys.stdin)
    except UnicodeDecodeError:
        raise pdatalog.ProgramError("the input is not UTF-8 text", hint="save it as UTF-8") from None


def _typed(shell: Shell) -> Iterator[str]:
    session = new_session(shell)
    print("pdatalog: state facts and rules with a full stop, ask as in `?- path(a, X)`, or type help")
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
    grammars()
