"""The prompt: history, highlighting and completion."""

import bisect
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer

import pdatalog
from pdatalog.cli.highlighting import PdatalogLexer
from pdatalog.cli.inputs import COMMANDS, grammars, is_bare_goal, is_complete
from pdatalog.cli.shell import Shell
from pdatalog.common.errors import printable
from pdatalog.common.values import QUOTED, UNCLOSED, spell

_MOST_COMPLETIONS = 200
# Complete quoted texts, and then the word or the open quote at the cursor.
_WORD_AT_END = re.compile(rf"""(?:{QUOTED}|[^'"])*?({UNCLOSED}|\w*)\Z""")


def typed_inputs(shell: Shell) -> Iterator[str]:
    session = _new_session(shell)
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


def _new_session(shell: Shell) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("enter")
    def submit_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        # An empty line submits whatever there is, so that a mistake gets its message.
        if is_complete(buffer.text) or is_bare_goal(buffer.text) or buffer.text.endswith("\n"):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    return PromptSession(
        "pdl> ",
        multiline=True,
        prompt_continuation="...> ",
        key_bindings=keys,
        history=_history(),
        lexer=PygmentsLexer(PdatalogLexer),
        completer=_Names(shell),
        complete_while_typing=False,
    )


def _history() -> History:
    try:
        path = Path(os.environ.get("PDATALOG_HISTORY") or Path.home() / ".pdatalog_history")
        path.touch(mode=0o600)
    except OSError, RuntimeError:
        return InMemoryHistory()
    return FileHistory(path)


class _Names(Completer):
    def __init__(self, shell: Shell) -> None:
        self._shell, self._revision = shell, -1
        self._predicates: list[str] = []
        self._constants: list[str] = []

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if path := re.match(r"\s*\.(?:load|save)\s+(?:.*\s)?(\S*)\Z", before):
            yield from PathCompleter().get_completions(Document(path[1]), complete_event)
            return
        match = _WORD_AT_END.match(before)
        word = match[1] if match else ""
        names = sorted(COMMANDS) if before.strip() == f".{word}" else self._names(before.count("(") > before.count(")"))
        for prefix in dict.fromkeys([word, word if word.startswith("'") else f"'{word}"]):
            first = bisect.bisect_left(names, prefix)
            following = names[first : first + _MOST_COMPLETIONS]
            yield from (Completion(name, -len(word), printable(name)) for name in following if name.startswith(prefix))

    def _names(self, in_brackets: bool) -> list[str]:
        if self._revision != self._shell.revision:
            program, self._revision = self._shell.program, self._shell.revision
            names = {spell(each.name) + "(" * bool(each.arity) for each in program.predicates()}
            self._predicates = sorted({*names, *program.params})
            self._constants = sorted(names | {spell(value) for value in program.constants() if isinstance(value, str)})
        return self._constants if in_brackets else self._predicates
