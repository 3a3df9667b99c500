"""`pdatalog classify` and `pdatalog evaluate`."""

import argparse
import os
import sys
from typing import Any

import pdatalog
from pdatalog.cli.console import Console
from pdatalog.common.values import from_cell
from pdatalog.results.writers import format_for
lazy from pdatalog.classify.predictions import check_choice
lazy from pdatalog.results.sheets import format_of_copy

# The values of the options that are not left empty when they are not given.
_DEFAULTS = {"seed": 0}
_FITTING = ("program", "set", "learn", "known", "seed")


def classify(options: argparse.Namespace, console: Console) -> int:
    check_choice(options.top, options.sure)
    if options.explain:
        _refuse(options, ("top", "sure", "format", "reasons", "misfiled"), "`--explain` writes text")
    if options.misfiled:
        _refuse(
            options, ("top", "sure", "known", "save", "model"), "`--misfiled` judges every label by models of its own"
        )
    if options.radius is not None and not options.model:
        raise pdatalog.UsageError("`--radius` is for new documents", hint="name a saved model with `--model`")
    saved = _saved(options, "save")
    corpus = _corpus(options, saved)
    fills = not (isinstance(corpus, str) or options.misfiled or options.explain)
    if fills:
        format = format_of_copy(corpus.sheet, options.output, options.format)
    elif not options.explain:
        format = format_for(options.output, options.format or (None if options.output else "tsv"))
    destination = options.output or sys.stdout
    classifier = saved or pdatalog.Classifier(options.program, **_chosen(options, "embed", "seed", "learn", "client"))
    new: dict[str, Any] = {"X": corpus, "radius": options.radius} if saved else {}
    if not (saved or options.misfiled):
        console.warn(classifier.fit(corpus, known=options.known).warnings_)
    if options.save:
        classifier.save(options.save)
    if options.explain:
        console.emit_result(str(classifier.explain(from_cell(options.explain), **new)), options.output)
        return 0
    new |= {"top": options.top, "sure": options.sure, "reasons": options.reasons}
    if fills:
        if all(corpus.classes):
            console.say(
                "note: every row has a label; `--misfiled` finds doubtful ones, and `pdatalog evaluate` measures"
            )
        console.clear()
        classifier.fill(destination, format=format, **new)
        return 0
    found = classifier.misfiled(corpus, reasons=options.reasons) if options.misfiled else classifier.classify(**new)
    if not len(found):
        console.say("note: every document has a label; `--known 0.7` hides some, and `pdatalog evaluate` measures")
    console.clear()
    found.write(destination, format)
    return 0


def evaluate(options: argparse.Namespace, console: Console) -> int:
    format = format_for(options.output, options.format)
    saved = _saved(options, "splits", "table1", "plots")
    corpus = _corpus(options, saved)
    programs: Any = {name: name for name in options.program or ()}
    programs = pdatalog.frommholz_table() | programs if options.table1 else programs
    chosen = _chosen(options, "embed", "known", "seed")
    for path in pdatalog.draw_figures(corpus, options.plots, programs, **chosen) if options.plots else ():
        console.say(f"note: drew {path}")
    chosen |= _chosen(options, "splits", "learn", "client") | {"ranks": options.table1 or None}
    found = saved.evaluate(corpus) if saved else pdatalog.evaluate(corpus, programs, **chosen)
    console.say(f"note: {found.method}")
    (found.classes if options.per_class else found.programs).write(options.output or sys.stdout, format)
    return 0


def _saved(options: argparse.Namespace, *needless: str) -> pdatalog.Classifier | None:
    if not options.model:
        return None
    _refuse(
        options, _FITTING + needless, "a saved model is used as it is", "leave out `--model` to fit one on these labels"
    )
    return pdatalog.Classifier.load(options.model, embed=options.embed, client=options.client)


def _corpus(options: argparse.Namespace, saved: pdatalog.Classifier | None) -> Any:
    """A table, or the name of a folder."""
    columns = {
        "text": options.text or (),
        "label": options.label,
        "sheet": options.sheet,
        "separator": options.separator,
    }
    if os.path.isdir(options.corpus) and not (options.corpus.rstrip("/").lower().endswith(".parquet")):
        _refuse(options, tuple(columns), f"{options.corpus} is a folder", "name the file of a table")
        return options.corpus
    if not os.path.exists(options.corpus):
        raise pdatalog.DataError(f"there is no file or folder {options.corpus}")
    return (saved.read_table if saved else pdatalog.read_table)(options.corpus, **columns)


def _chosen(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names} | {"params": dict(options.set)}


def _refuse(
    options: argparse.Namespace, names: tuple[str, ...], reason: str, hint: str = "leave one of them out"
) -> None:
    for name in names:
        if (value := getattr(options, name)) is not False and value not in (_DEFAULTS.get(name), []):
            raise pdatalog.UsageError(f"{reason}, so `--{name}` would have no effect", hint=hint)
