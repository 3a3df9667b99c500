"""The commands and their options."""

import argparse
from typing import Any
lazy from importlib.metadata import version

from pdatalog.results.writers import FORMATS


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name, int(value) if value.lstrip("-").isdigit() else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=NUMBER, as in down=0.1, not {text!r}") from None


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        print("pdatalog", version("pdatalog"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="pdatalog", description="Probabilistic Datalog with exact answers.")
    top.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str, files: str | None = "+") -> Any:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=name)
        add = command.add_argument
        if files:
            add("files", nargs=files, metavar="FILE", help="a program, a shipped one's name, or - for standard input")
            add("--facts", metavar="DIR", help="the folder with the tables of the @input directives")
            add("--set", action="append", default=[], type=_assignment, metavar="NAME=VALUE", help="set a @param")
        if name in ("run", "explain"):
            add("--method", default="auto", help="auto (the default), exact, sieve, bounds or sample")
            add("--tolerance", type=float, metavar="T", help="the half-width of a sampled interval (default 0.005)")
            add("--seed", type=int, metavar="N", help="the seed for sampling (default 0)")
        if name in ("run", "explain", "formula", "learn"):
            add("--budget", type=float, metavar="SECONDS", help="the deadline for all inference (default 30)")
            parts = "; FOLDER/ gets Parquet parts" * (name == "run")
            add("--output", metavar="FILE", help=f"write to this file, whole or not at all{parts}")
        if name in ("run", "classify", "evaluate"):
            add("--cluster", metavar="ADDRESS", help="split the work among a Dask scheduler's workers, or `local` ones")
        return add

    add = add_command("run", "answer a program's queries")
    add("-q", "--query", action="append", metavar="GOAL", help="ask this instead of the program's own queries")
    add("--min-probability", type=float, metavar="P", help="keep the answers of at least P")
    add("--top", type=int, metavar="K", help="keep the K likeliest answers of each query")
    add("--format", choices=FORMATS, help="the default is table, or what the output file's name implies")
    add_command("repl", "start the interactive shell, as `pdatalog` alone does", files="*")
    add = add_command("explain", "show where a probability comes from, or why a goal does not hold")
    add("-q", "--query", required=True, metavar="GOAL")
    add("--proofs", type=int, default=3, metavar="K", help="how many proofs to show (default 3)")
    add("--format", choices=("text", "dot"), default="text")
    add = add_command("formula", "give a probability as a formula in the parameters")
    add("-q", "--query", required=True, metavar="GOAL")
    add("--weights", action="store_true", help="make every other weight a symbol too")
    add("--gradient", action="store_true", help="print the derivatives at the present values instead")
    add("--format", choices=("text", "latex"), default="text")
    add = add_command("learn", "find the parameters that make some examples most likely")
    add("--examples", required=True, metavar="FILE", help="evidence statements with --- between examples, or a table")
    add("--param", action="append", metavar="NAME", help="learn only this parameter")
    add_command("check", "report all errors and warnings")
    add = add_command("programs", "list the shipped programs, or print one", files=None)
    add("name", nargs="?", metavar="NAME")
    _add_classifying(
        add_command("classify", "classify the unlabelled documents of a corpus, or rows of a table", files=None), True
    )
    _add_classifying(add_command("evaluate", "measure programs on the labels of a corpus", files=None), False)
    return top


def _add_classifying(add: Any, classifies: bool) -> None:
    add(
        "corpus", metavar="CORPUS", help="a folder of tables, pages or text files; or an xlsx, CSV, TSV or Parquet file"
    )
    add("--text", action="append", metavar="COLUMN", help="a table's column of text; repeat it for each")
    add("--label", metavar="COLUMN", help="a table's column of labels")
    add("--separator", metavar="MARK", help="what stands between several labels in a cell; by default it is guessed")
    add("--sheet", metavar="NAME", help="a workbook's sheet; by default the first that has these columns")
    add("--model", metavar="FILE", help="use this saved model, and fit none")
    several = {} if classifies else {"action": "append"}
    add("--program", metavar="NAME|FILE", help="the default is hypertext, catalogue or tags, by the labels", **several)
    add("--embed", metavar="MODEL", help="add the embeddings of this sentence-transformers model")
    add("--set", action="append", default=[], type=_assignment, metavar="NAME=VALUE", help="set a @param")
    add("--learn", action="append", default=[], metavar="NAME", help="learn this @param on held-out labels")
    add("--known", type=float, metavar="SHARE", help="keep this seeded share of the labels, whatever the split says")
    add("--seed", type=int, default=0, metavar="N", help="the seed for splits and folds (default 0)")
    add("--output", metavar="FILE", help="write to this file, whole or not at all")
    add("--format", choices=FORMATS, help="the default is what the output file's name implies")
    if classifies:
        add("--top", type=int, metavar="K", help="give the K best classes of each document, not its best or its tags")
        add("--sure", type=float, metavar="P", help="give the deepest category, or the tags, with the probability P")
        add("--reasons", action="store_true", help="add a column with the words and links that speak for each class")
        add("--misfiled", action="store_true", help="rank the labelled documents by doubt instead, with a better class")
        add("--explain", metavar="DOC", help="show the words and neighbours that decided this document instead")
        add("--save", metavar="FILE", help="also write the fitted model")
        add("--radius", type=int, metavar="R", help="with --model, read only the documents within R links")
    else:
        add("--splits", type=int, metavar="N", help="the number of seeded splits (default 5)")
        add("--per-class", action="store_true", help="give precision and recall for each class")
        add("--table1", action="store_true", help="run the nine experiments of Frommholz's Table 1")
        add("--plots", metavar="DIR", help="draw Figures 3, 7 and 9 of Chakrabarti, Dom and Indyk into this folder")
