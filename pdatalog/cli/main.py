"""The `pdatalog` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import pdatalog
from pdatalog.api.options import QUERY_OPTIONS
from pdatalog.cli import process
from pdatalog.cli.arguments import parser
from pdatalog.cli.classifying import classify, evaluate
from pdatalog.cli.console import Console, unforeseen
from pdatalog.cli.process import Status
from pdatalog.common.errors import printable, suggestion, within_limits
from pdatalog.common.files import check_input, writing_later
from pdatalog.results.writers import format_for
lazy from pdatalog.cli.inputs import inputs_of, meant
lazy from pdatalog.cli.prompt import typed_inputs
lazy from pdatalog.cli.shell import Shell


def run_command(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    console = Console()
    try:
        options = parser().parse_args((sys.argv[1:] if arguments is None else arguments) or ["repl"])
        given = vars(options).get
        with (
            within_limits(),
            writing_later({f"--{name}": given(name) for name in ("output", "save")}),
            pdatalog.connect(options.cluster) if given("cluster") else nullcontext() as options.client,
        ):
            # Our readers of programs and tables never see these inputs by name.
            for path in filter(None, (given("model"), given("embed"), "/dev/stdin" * ("-" in given("files", ())))):
                check_input(path)
            status = _COMMANDS[options.command](options, console)
            sys.stdout.flush()
    except pdatalog.Error as error:
        console.report(error)
        statuses = {pdatalog.UsageError: Status.USAGE, pdatalog.BudgetError: Status.OVER_BUDGET}
        return statuses.get(type(error), Status.FAULT)
    except KeyboardInterrupt:
        console.say("interrupted")
        return Status.INTERRUPTED
    except BrokenPipeError:
        return Status.PIPE_CLOSED
    except OSError as fault:
        console.say(f"error: {fault.strerror}")
        return Status.FAULT
    return status


def main() -> None:
    process.prepare()
    try:
        process.leave(run_command())
    except Exception as fault:
        process.leave(Status.FAULT, unforeseen(fault))


def _run(options: argparse.Namespace, console: Console) -> int:
    in_parts = options.output and (options.output.endswith(("/", os.sep)) or os.path.isdir(options.output))
    if in_parts and options.format not in (None, "parquet"):
        raise pdatalog.UsageError("a folder takes Parquet parts only", hint="name a file for the other formats")
    format = "parquet" if in_parts else format_for(options.output, options.format)
    program, tables = _load(options, pdatalog.load), None
    try:
        if in_parts:
            count, estimated = program.write_parts(options.output, options.query, **_chosen(options))
        else:
            tables = program.run(options.query, **_chosen(options))
            count, estimated = sum(map(len, tables)), sum(answers.estimates for answers in tables)
    finally:
        console.warn([] if sys.exc_info()[0] is KeyboardInterrupt else program.warnings)
    if tables == []:
        console.say("note: the program has no query; add one such as `?- p(X).`, or pass it with -q")
    if estimated and options.method == "auto":
        reason = "as exact inference is over the budget; each is marked and has an interval"
        console.say(f"note: {estimated:,} of {count:,} answers are estimates, {reason}")
    console.clear()
    if tables is not None:
        pdatalog.write_answers(tables, options.output or sys.stdout, format)
    return 0


def _explain(options: argparse.Namespace, console: Console) -> int:
    explanation = _load(options, pdatalog.load).explain(options.query, proofs=options.proofs, **_chosen(options))
    console.emit_result(explanation.to_dot() if options.format == "dot" else str(explanation), options.output)
    return 0


def _formula(options: argparse.Namespace, console: Console) -> int:
    program = _load(options, pdatalog.load)
    arguments = {"facts": options.weights, "budget": options.budget}
    if options.gradient:
        slopes = program.gradient(options.query, **arguments)
        text = "\n".join(printable(f"{name}  {slope:.10g}") for name, slope in slopes.items())
    else:
        formula = program.formula(options.query, **arguments)
        text = printable(pdatalog.latex(formula) if options.format == "latex" else str(formula))
    console.emit_result(text, options.output)
    return 0


def _learn(options: argparse.Namespace, console: Console) -> int:
    program = _load(options, pdatalog.load)
    learned = program.fit(options.examples, params=options.param, budget=options.budget)
    console.clear()
    parameters = program.params
    lines = [f"@param {name} = {value!r}." for name, value in learned.items() if name in parameters]
    console.emit_result("\n".join([*lines, *learned.clauses.splitlines()]), None)
    outcome = "converged" if learned.converged else "did not converge"
    console.say(f"the search {outcome}; the log-likelihood is {learned.log_likelihood:.8g}")
    if options.output:
        program.save(options.output)
    return 0


def _repl(options: argparse.Namespace, console: Console) -> int:
    """With piped input, the status is 1 if anything failed."""
    shell, interactive = Shell(options.files, options.facts, dict(options.set), console), sys.stdin.isatty()
    if not interactive:
        sys.stdin.reconfigure(encoding="utf-8-sig")  # type: ignore[union-attr]
    try:
        for text in typed_inputs(shell) if interactive else inputs_of(sys.stdin):
            shell.handle(meant(text, typed=interactive))
            if shell.finished:
                break
    except UnicodeDecodeError:
        raise pdatalog.ProgramError("the input is not UTF-8 text", hint="save it as UTF-8") from None
    return int(shell.failed and not interactive)


def _load[Result](options: argparse.Namespace, read: Callable[..., Result]) -> Result:
    files = [sys.stdin.buffer if name == "-" else name for name in options.files]
    return read(*files, facts=options.facts, params=dict(options.set))


def _chosen(options: argparse.Namespace) -> Any:
    return {name: getattr(options, name) for name in (*QUERY_OPTIONS, "client") if name in options}


def _check(options: argparse.Namespace, console: Console) -> int:
    findings = _load(options, pdatalog.check)
    for finding in findings:
        console.report(finding)
    warnings = sum(isinstance(finding, pdatalog.ProgramWarning) for finding in findings)
    errors = len(findings) - warnings
    console.say(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    return Status.FAULT if errors else 0


def _programs(options: argparse.Namespace, console: Console) -> int:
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


_COMMANDS = {
    command.__name__.lstrip("_"): command
    for command in (_run, _repl, _explain, _formula, _learn, _check, _programs, classify, evaluate)
}
