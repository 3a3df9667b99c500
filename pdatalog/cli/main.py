"""The `pdatalog` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pdatalog
from pdatalog.cli.console import Console
from pdatalog.errors import suggestion
from pdatalog.export import FORMATS, format_for

_FAULT, _USAGE, _OVER_BUDGET, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 3, 130, 141
_MOST_WARNINGS = 10


def run_command(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    console = Console()
    try:
        options = _parser().parse_args(arguments)
        status: int = options.command(options, console)
        sys.stdout.flush()
    except pdatalog.Error as error:
        console.report(error)
        statuses = {pdatalog.UsageError: _USAGE, pdatalog.BudgetError: _OVER_BUDGET}
        return statuses.get(type(error), _FAULT)
    except KeyboardInterrupt:
        console.say("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except OSError as fault:
        console.say(f"error: {fault.strerror}")
        return _FAULT
    return status


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Our many small objects live to the end, so frequent collections would only walk them again and again.
    gc.set_threshold(1_000_000)
    status = run_command()
    sys.stderr.flush()
    # Leave without waiting for worker threads, or freeing a large heap object by object.
    os._exit(status)


def _run(options: argparse.Namespace, console: Console) -> int:
    format = format_for(options.output, options.format)
    if options.output and not Path(options.output).absolute().parent.is_dir():
        raise pdatalog.DataError(f"cannot write {options.output}: there is no such folder")
    program = pdatalog.load(*_files(options), facts=options.facts, params=dict(options.set))
    names = ("method", "tolerance", "seed", "budget", "min_probability", "top")
    try:
        tables = program.run(options.query, **{name: getattr(options, name) for name in names})
    finally:
        warnings = [] if sys.exc_info()[0] is KeyboardInterrupt else program.warnings
        for warning in warnings[:_MOST_WARNINGS]:
            console.report(warning)
        if len(warnings) > _MOST_WARNINGS:
            console.say(f"note: `pdatalog check` lists {len(warnings) - _MOST_WARNINGS} more warnings")
    if not tables:
        console.say("note: the program has no query; add one such as `?- p(X).`, or pass it with -q")
    estimated = sum(int((answers.methods != "exact").sum()) for answers in tables if not answers.is_exact)
    if estimated and options.method == "auto":
        console.say(
            f"note: {estimated:,} of {sum(map(len, tables)):,} answers are estimates, as exact inference is over the "
            "budget; each is marked and has an interval"
        )
    console.clear()
    pdatalog.write_answers(tables, options.output or sys.stdout, format)
    return 0


def _check(options: argparse.Namespace, console: Console) -> int:
    findings = pdatalog.check(*_files(options), facts=options.facts, params=dict(options.set))
    for finding in findings:
        console.report(finding)
    warnings = sum(isinstance(finding, pdatalog.ProgramWarning) for finding in findings)
    errors = len(findings) - warnings
    console.say(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    return _FAULT if errors else 0


def _programs(options: argparse.Namespace, _: Console) -> int:
    texts = {name: path.read_text(encoding="utf-8") for name, path in pdatalog.shipped_programs().items()}
    if options.name is None:
        for name, text in texts.items():
            print(f"{name:{max(map(len, texts))}}  {text.splitlines()[0].lstrip('% ')}")
    elif (name := options.name.removesuffix(".pdl")) in texts:
        print(texts[name], end="")
    else:
        hint = suggestion(name, texts) or f"the shipped programs are: {', '.join(texts)}"
        raise pdatalog.UsageError(f"there is no shipped program `{name}`", hint=hint)
    return 0


def _files(options: argparse.Namespace) -> list[Any]:
    return [sys.stdin.buffer if name == "-" else name for name in options.files]


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name, int(value) if value.lstrip("-").isdigit() else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=NUMBER, as in down=0.1, not {text!r}") from None


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print("pdatalog", version("pdatalog"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pdatalog", description="Probabilistic Datalog with exact answers.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(name: str, command: Any, summary: str, reads_programs: bool = True) -> Any:
        own = commands.add_parser(name, help=summary, description=summary)
        own.set_defaults(command=command)
        add = own.add_argument
        if reads_programs:
            add(
                "files",
                nargs="+",
                metavar="FILE",
                help="a program, a shipped program's name, or - for standard input",
            )
            add("--facts", metavar="DIR", help="the folder with the tables of the @input directives")
            add(
                "--set",
                action="append",
                default=[],
                type=_assignment,
                metavar="NAME=VALUE",
                help="set a @param",
            )
        return add

    add = add_command("run", _run, "answer a program's queries")
    add("-q", "--query", action="append", metavar="GOAL", help="ask this instead of the program's own queries")
    add("--method", default="auto", help="auto (the default), exact, bounds or sample")
    add("--tolerance", type=float, metavar="T", help="the half-width of a sampled interval (default 0.005)")
    add("--seed", type=int, metavar="N", help="the seed for sampling (default 0)")
    add("--budget", type=float, metavar="SECONDS", help="the time that exact inference may take (default 30)")
    add("--min-probability", type=float, metavar="P", help="keep the answers of at least P")
    add("--top", type=int, metavar="K", help="keep the K likeliest answers of each query")
    add("--format", choices=FORMATS, help="the default is table, or what the output file's name implies")
    add("--output", metavar="FILE", help="write to this file, whole or not at all")
    add_command("check", _check, "report all errors and warnings")
    add = add_command("programs", _programs, "list the shipped programs, or print one", reads_programs=False)
    add("name", nargs="?", metavar="NAME")
    return parser
