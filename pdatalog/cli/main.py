"""The `pdatalog` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pdatalog
from pdatalog.cli.console import Console, unforeseen
from pdatalog.errors import printable, suggestion
from pdatalog.export import FORMATS, format_for
from pdatalog.files import replacing

_FAULT, _USAGE, _OVER_BUDGET, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 3, 130, 141
_MOST_WARNINGS = 10


def run_command(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    console = Console()
    try:
        options = _parser().parse_args((sys.argv[1:] if arguments is None else arguments) or ["repl"])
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
    try:
        status = run_command()
    except Exception as fault:
        status = _FAULT
        print(unforeseen(fault), file=sys.stderr)
    sys.stderr.flush()
    # Leave without waiting for worker threads, or freeing a large heap object by object.
    os._exit(status)


def _run(options: argparse.Namespace, console: Console) -> int:
    format = format_for(options.output, options.format)
    if options.output and not Path(options.output).absolute().parent.is_dir():
        raise pdatalog.DataError(f"cannot write {options.output}: there is no such folder")
    program = _load(options)
    try:
        tables = program.run(options.query, **_chosen(options))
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


def _explain(options: argparse.Namespace, console: Console) -> int:
    explanation = _load(options).explain(options.query, proofs=options.proofs, **_chosen(options))
    console.clear()
    _emit(explanation.to_dot() if options.format == "dot" else str(explanation), options.output)
    return 0


def _formula(options: argparse.Namespace, console: Console) -> int:
    program = _load(options)
    arguments = {"facts": options.weights, "budget": options.budget}
    if options.gradient:
        slopes = program.gradient(options.query, **arguments)
        text = "\n".join(printable(f"{name}  {slope:.10g}") for name, slope in slopes.items())
    else:
        formula = program.formula(options.query, **arguments)
        text = printable(pdatalog.latex(formula) if options.format == "latex" else str(formula))
    console.clear()
    _emit(text, options.output)
    return 0


def _learn(options: argparse.Namespace, console: Console) -> int:
    program = _load(options)
    learned = program.fit(options.examples, params=options.param, budget=options.budget)
    console.clear()
    print("\n".join(f"@param {name} = {value:.4g}." for name, value in learned.items()))
    if options.output:
        program.save(options.output)
    return 0


def _repl(options: argparse.Namespace, console: Console) -> int:
    from pdatalog.cli.repl import converse
    from pdatalog.cli.shell import Shell

    return converse(Shell(options.files, options.facts, dict(options.set), console))


def _emit(text: str, path: str | None) -> None:
    if path is None:
        print(text)
        return
    with replacing(Path(path)) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def _load(options: argparse.Namespace) -> pdatalog.Program:
    return pdatalog.load(*_files(options), facts=options.facts, params=dict(options.set))


def _chosen(options: argparse.Namespace) -> Any:
    names = ("method", "tolerance", "seed", "budget", "min_probability", "top")
    return {name: getattr(options, name) for name in names if name in options}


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

    def add_command(name: str, command: Any, summary: str, files: str | None = "+") -> Any:
        own = commands.add_parser(name, help=summary, description=summary)
        own.set_defaults(command=command)
        add = own.add_argument
        if files:
            add("files", nargs=files, metavar="FILE", help="a program, a shipped one's name, or - for standard input")
            add("--facts", metavar="DIR", help="the folder with the tables of the @input directives")
            add("--set", action="append", default=[], type=_assignment, metavar="NAME=VALUE", help="set a @param")
        if name in ("run", "explain"):
            add("--method", default="auto", help="auto (the default), exact, sieve, bounds or sample")
            add("--tolerance", type=float, metavar="T", help="the half-width of a sampled interval (default 0.005)")
            add("--seed", type=int, metavar="N", help="the seed for sampling (default 0)")
        if name in ("run", "explain", "formula", "learn"):
            add("--budget", type=float, metavar="SECONDS", help="the time that exact inference may take (default 30)")
            add("--output", metavar="FILE", help="write to this file, whole or not at all")
        return add

    add = add_command("run", _run, "answer a program's queries")
    add("-q", "--query", action="append", metavar="GOAL", help="ask this instead of the program's own queries")
    add("--min-probability", type=float, metavar="P", help="keep the answers of at least P")
    add("--top", type=int, metavar="K", help="keep the K likeliest answers of each query")
    add("--format", choices=FORMATS, help="the default is table, or what the output file's name implies")
    add_command("repl", _repl, "start the interactive shell, as `pdatalog` alone does", files="*")
    add = add_command("explain", _explain, "show where a probability comes from, or why a goal does not hold")
    add("-q", "--query", required=True, metavar="GOAL")
    add("--proofs", type=int, default=3, metavar="K", help="how many proofs to show (default 3)")
    add("--format", choices=("text", "dot"), default="text")
    add = add_command("formula", _formula, "give a probability as a formula in the parameters")
    add("-q", "--query", required=True, metavar="GOAL")
    add("--weights", action="store_true", help="make every other weight a symbol too")
    add("--gradient", action="store_true", help="print the derivatives at the present values instead")
    add("--format", choices=("text", "latex"), default="text")
    add = add_command("learn", _learn, "find the parameters that make some examples most likely")
    add("--examples", required=True, metavar="FILE", help="evidence statements, with --- between examples")
    add("--param", action="append", metavar="NAME", help="learn only this parameter")
    add_command("check", _check, "report all errors and warnings")
    add = add_command("programs", _programs, "list the shipped programs, or print one", files=None)
    add("name", nargs="?", metavar="NAME")
    return parser
