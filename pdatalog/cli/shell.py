"""What the shell does with each input."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

import pdatalog
from pdatalog.api.options import QUERY_OPTIONS
from pdatalog.cli.console import Console, unforeseen
from pdatalog.cli.inputs import COMMANDS, is_command, parse_command, reads_as_goal
from pdatalog.common.errors import printable
from pdatalog.common.values import spell
from pdatalog.language.sources import source_of
from pdatalog.results.programs import comments_in
from pdatalog.results.writers import aligned

type Change = Callable[[pdatalog.Program], object]

# Inputs: each keeps a program alive.
_MOST_UNDONE = 200
# Characters and rows, to fit a line and a screen.
_LONGEST_ECHO, _MOST_ROWS = 70, 40


class _State(NamedTuple):
    """All that an input can change."""

    program: pdatalog.Program
    changes: int
    options: dict[str, Any]
    format: str
    timed: bool


class Shell:
    def __init__(self, files: list[str], facts: str | None, params: dict[str, float], console: Console) -> None:
        self._facts, self._params, self._console = facts, params, console
        self.program = pdatalog.load(*files, facts=facts, params=params)
        # What `.reload` does again.
        self._changes: list[Change] = [lambda program: program.include(*files)]
        self._options: dict[str, Any] = {}
        self._format, self._timed = "table", False
        self._warned: set[str] = set()
        # Each input that changed something, with the state before it.
        self._history: deque[tuple[str, _State]] = deque(maxlen=_MOST_UNDONE)
        self.failed = self.finished = False
        # Grows whenever the program may have changed.
        self.revision = 0

    def handle(self, text: str) -> None:
        started, before, revision = time.perf_counter(), self._state(), self.revision
        self._console.start_job()
        try:
            if is_command(text):
                name, arguments = parse_command(text)
                getattr(self, f"_{name}")(*arguments)
            elif text.strip():
                self._execute(text)
        except pdatalog.Error as error:
            self.failed = True
            self._console.report(error)
            if not is_command(text) and reads_as_goal(text):
                self._console.say(f" hint: to ask this, write `?- {_brief(text).rstrip('.')}`")
        except KeyboardInterrupt:
            self._console.say("interrupted")
        except OSError:
            raise
        except Exception as fault:  # losing what was typed would be worse
            self.failed = True
            self._console.say(unforeseen(fault))
        if text.split() != [".undo"] and (self.revision != revision or before[2:] != self._state()[2:]):
            self._history.append((_brief(text), before))
        self._console.clear()
        sys.stdout.flush()
        if self._timed and text.strip():
            self._console.say(f"{1000 * (time.perf_counter() - started):.1f} ms")

    def _state(self) -> _State:
        return _State(copy(self.program), len(self._changes), self._options, self._format, self._timed)

    def _execute(self, text: str) -> None:
        before, is_goal = len(self.program.statements), reads_as_goal(text)
        looks_asked = is_goal and self._is_inferred(text)
        tables = self.program.execute(text, **self._options)
        if added := self.program.statements[before:]:
            self._remember(lambda program: program.execute("\n".join(added)))
            if looks_asked:
                advice = f"to ask instead, `.undo` and write `?- {_brief(text).rstrip('.')}`"
                self._console.say(f"note: added `{_brief(text)}` as a certain fact; {advice}")
            elif sys.stdin.isatty():
                self._say(f"added {_brief(' '.join(added))}")
        self._show(tables)

    def _is_inferred(self, atom: str) -> bool:
        """Whether its predicate has rules or weights so far, so that a user may well have meant to ask."""
        start = atom.partition("(")[0].strip().removesuffix(".")
        return any(each.name == start and (each.rules or each.is_uncertain) for each in self.program.predicates())

    def _remember(self, change: Change) -> None:
        self._changes.append(change)
        self.revision += 1
        for warning in self.program.warnings:
            # While a program is being typed, it is no surprise that nothing uses its newest part yet.
            if str(warning) not in self._warned and not warning.message.startswith("nothing uses"):
                self._warned.add(str(warning))
                self._console.report(warning)

    def _show(self, tables: list[pdatalog.Answers]) -> None:
        self._console.clear()
        if self._format == "table" and sys.stdout.isatty():
            for number, answers in enumerate(tables):
                self._say(*[""] * bool(number), *_first_rows(answers))
        elif tables:
            pdatalog.write_answers(tables, sys.stdout, self._format)

    def _say(self, *lines: str) -> None:
        for line in lines:
            self._console.emit_result(line.expandtabs(), None)

    def _help(self) -> None:
        self._say("To add a fact or rule, end it with a full stop:  0.5 edge(a, b).", "To ask:  ?- edge(a, X)", "")
        self._say(*(f"{f'.{name} {arguments}':28}{purpose}" for name, (arguments, purpose) in COMMANDS.items()))

    def _load(self, *files: str) -> None:
        before = len(self.program.statements)
        self.program.include(*files)
        self._remember(lambda program: program.include(*files))
        queries = [text for text in self.program.statements[before:] if re.match(r"\?-|query\s*\(", text)]
        self._show(self.program.execute("\n".join(queries), **self._options))

    def _reload(self) -> None:
        program = pdatalog.Program(facts=self._facts, params=self._params)
        for change in self._changes:
            change(program)
        self.program = program
        self.revision += 1

    def _save(self, path: str) -> None:
        if os.path.isfile(path) and os.access(path, os.R_OK):
            old = source_of(Path(path).read_text(encoding="utf-8", errors="replace"), path).text
            kept = {comment[0].rstrip() for comment in comments_in(self.program.text)}
            for lost in (comment[0] for comment in comments_in(old) if comment[0].rstrip() not in kept):
                hint = "`.reload` if the file has changed, or save under another name"
                raise pdatalog.UsageError(f"saving over {path} would lose its comment `{_brief(lost)}`", hint=hint)
        self.program.save(path)

    def _rules(self, name: str = "") -> None:
        self._say(*filter(re.compile(rf"\b{name}\b").search, self.program.statements))

    def _tables(self) -> None:
        rows = []
        for name, arity, facts, rules, is_uncertain in self.program.predicates():
            count = "on demand" if facts is None else f"{facts:,}"
            rows.append([f"{name}/{arity}", count, f"{rules:,}", "uncertain" if is_uncertain else "certain"])
        self._say(*aligned(["predicate", "facts", "rules", ""], rows))

    def _retract(self, pattern: str) -> None:
        if count := self.program.retract(pattern):
            self._remember(lambda program: program.retract(pattern))
        self._say(f"removed {count:,} statement{'s' * (count != 1)}")

    def _undo(self) -> None:
        if not self._history:
            raise pdatalog.UsageError("there is nothing to undo")
        text, (self.program, changes, self._options, self._format, self._timed) = self._history.pop()
        del self._changes[changes:]
        self.revision += 1
        self._say(f"took back {text}")

    def _set(self, name: str = "", value: Any = None) -> None:
        if not name:
            settings = {**dict.fromkeys(QUERY_OPTIONS, "default"), **self._options, **self.program.params}
            self._say(*(f"{key} = {setting}" for key, setting in settings.items()))
        elif name in QUERY_OPTIONS and name not in self.program.params:
            options = {key: setting for key, setting in {**self._options, name: value}.items() if setting != "default"}
            self.program.execute("", **options)
            self._options = options
        else:
            self.program.set_params({name: value})
            self._remember(lambda program: program.set_params({name: value}))

    def _why(self, goal: str) -> None:
        self._say(str(self.program.explain(goal, **self._options)))

    def _formula(self, goal: str) -> None:
        self._say(str(self.program.formula(goal, budget=self._options.get("budget"))))

    def _plan(self, goal: str) -> None:
        self._say(*self.program.plan(goal, budget=self._options.get("budget")))

    def _timer(self, state: str) -> None:
        self._timed = state == "on"

    def _mode(self, format: str) -> None:
        self._format = format

    def _quit(self) -> None:
        self.finished = True


def _first_rows(answers: pdatalog.Answers) -> list[str]:
    if not answers:
        return [printable(f"no answers to {answers.query}")]
    header = [*(answers.variables or ["answer"]), "probability", *([] if answers.is_exact else ["interval", "method"])]
    rows = [
        [*(list(map(spell, bindings.values())) or [text]), f"{chance:.10g}", f"[{lower:.4g}, {upper:.4g}]", method]
        for text, bindings, chance, lower, upper, method in answers[:_MOST_ROWS]
    ]
    lines = aligned(header, [row[: len(header)] for row in rows])
    return lines + [f"and {len(answers) - _MOST_ROWS:,} more; `.mode tsv` prints all"] * (len(answers) > _MOST_ROWS)


def _brief(text: str) -> str:
    line = printable(" ".join(text[: 10 * _LONGEST_ECHO].split()))
    return line if len(line) <= _LONGEST_ECHO else f"{line[:_LONGEST_ECHO]}..."
