"""What the shell does with each input."""

import re
import sys
import time
from collections.abc import Callable
from typing import Any

import pdatalog
from pdatalog.cli import display
from pdatalog.cli.commands import COMMANDS, OPTIONS, parse_command
from pdatalog.cli.console import Console, unforeseen
from pdatalog.errors import printable

Change = Callable[[pdatalog.Program], object]


class Shell:
    def __init__(self, files: list[str], facts: str | None, params: dict[str, float], console: Console) -> None:
        self._facts, self._params, self._console = facts, params, console
        self.program = pdatalog.load(*files, facts=facts, params=params)
        # What `.reload` does again.
        self._changes: list[Change] = [lambda program: program.include(*files)]
        self._options: dict[str, Any] = {}
        self._format, self._timed = "table", False
        self._warned: set[str] = set()
        self.failed = self.finished = False
        # Grows whenever the program may have changed.
        self.revision = 0

    def handle(self, text: str) -> None:
        started = time.perf_counter()
        try:
            if re.match(r"\s*\.(?!\d)", text):
                name, arguments = parse_command(text)
                getattr(self, f"_{name}")(*arguments)
            elif text.strip():
                self._execute(text)
        except pdatalog.Error as error:
            self.failed = True
            self._console.report(error)
        except KeyboardInterrupt:
            self._console.say("interrupted")
        except OSError:
            raise
        except Exception as fault:  # losing what was typed would be worse
            self.failed = True
            self._console.say(unforeseen(fault))
        sys.stdout.flush()
        if self._timed and text.strip():
            self._console.say(f"{1000 * (time.perf_counter() - started):.1f} ms")

    def _execute(self, text: str) -> None:
        before = len(self.program.statements)
        tables = self.program.execute(text, **self._options)
        if added := self.program.statements[before:]:
            self._remember(lambda program: program.execute("\n".join(added)))
        self._show(tables)

    def _change(self, change: Change) -> Any:
        result = change(self.program)
        self._remember(change)
        return result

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
            display.show_answers(tables)
        elif tables:
            pdatalog.write_answers(tables, sys.stdout, self._format)

    def _say(self, *lines: str) -> None:
        self._console.clear()
        for line in lines:
            print("\n".join(map(printable, line.expandtabs().split("\n"))))

    def _help(self) -> None:
        self._say("Type facts and rules as in a file, and queries as `?- path(a, X)`.", "")
        self._say(*(f"{f'.{name} {arguments}':28}{purpose}" for name, (arguments, purpose) in COMMANDS.items()))

    def _load(self, *files: str) -> None:
        before = len(self.program.statements)
        self._change(lambda program: program.include(*files))
        queries = [text for text in self.program.statements[before:] if re.match(r"\?-|query\s*\(", text)]
        self._show(self.program.execute("\n".join(queries), **self._options))

    def _reload(self) -> None:
        program = pdatalog.Program(facts=self._facts, params=self._params)
        for change in self._changes:
            change(program)
        self.program = program
        self.revision += 1

    def _save(self, path: str) -> None:
        self.program.save(path)

    def _rules(self, name: str = "") -> None:
        mentions = re.compile(rf"\b{name}\b")
        self._say(*filter(mentions.search, self.program.statements))

    def _tables(self) -> None:
        rows = [
            [
                f"{name}/{arity}",
                "on demand" if facts is None else f"{facts:,}",
                f"{rules:,}",
                "uncertain" if is_uncertain else "certain",
            ]
            for name, arity, facts, rules, is_uncertain in self.program.predicates()
        ]
        display.show_table(["predicate", "facts", "rules", ""], rows)

    def _retract(self, pattern: str) -> None:
        count = self._change(lambda program: program.retract(pattern))
        self._say(f"removed {count:,} statement{'s' * (count != 1)}")

    def _set(self, name: str = "", value: Any = None) -> None:
        if not name:
            settings = {**dict.fromkeys(OPTIONS, "default"), **self._options, **self.program.params}
            self._say(*(f"{key} = {setting}" for key, setting in settings.items()))
        elif name in OPTIONS and name not in self.program.params:
            options = {key: setting for key, setting in {**self._options, name: value}.items() if setting != "default"}
            self.program.execute("", **options)
            self._options = options
        else:
            self._change(lambda program: program.set_params({name: value}))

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
