"""`pdatalog classify` and `pdatalog evaluate`."""

import argparse
import sys
from typing import Any

import pdatalog
from pdatalog.cli.console import Console
from pdatalog.common.values import from_cell
from pdatalog.results.writers import format_for
lazy from pdatalog.classify.predictions import check_choice


def classify(options: argparse.Namespace, console: Console) -> int:
    format = options.format or (None if options.output else "tsv")
    format = None if options.explain else format_for(options.output, format)
    check_choice(options.top, options.sure)
    if options.explain:
        _refuse(options, {"top": 1, "sure": None, "format": None}, "`--explain` writes text", "leave one of them out")
    new: dict[str, Any] = {}
    if options.model:
        fitting: Any = {"program": None, "set": [], "learn": [], "known": None, "seed": 0, "save": None}
        _refuse(options, fitting, "a saved model is used as it is", "leave out `--model` to fit one on these labels")
        classifier = pdatalog.Classifier.load(options.model, embed=options.embed, client=options.client)
        new = {"X": options.folder, "radius": options.radius}
    elif options.radius is not None:
        raise pdatalog.UsageError("`--radius` is for new documents", hint="name a saved model with `--model`")
    else:
        classifier = pdatalog.Classifier(options.program, **_chosen(options, "embed", "seed", "learn", "client"))
        classifier.fit(options.folder, known=options.known)
        console.warn(classifier.warnings_)
    if options.save:
        classifier.save(options.save)
    if options.explain:
        console.emit_result(str(classifier.explain(from_cell(options.explain), **new)), options.output)
        return 0
    found = classifier.classify(top=options.top, sure=options.sure, **new)
    if not len(found):
        console.say("note: every document has a label; `--known 0.7` hides some, and `pdatalog evaluate` measures")
    console.clear()
    found.write(options.output or sys.stdout, format)
    return 0


def _chosen(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names} | {"params": dict(options.set)}


def _refuse(options: argparse.Namespace, defaults: dict[str, Any], reason: str, hint: str) -> None:
    for name, default in defaults.items():
        if getattr(options, name) != default:
            raise pdatalog.UsageError(f"{reason}, so `--{name}` would have no effect", hint=hint)


def evaluate(options: argparse.Namespace, console: Console) -> int:
    format = format_for(options.output, options.format)
    programs: Any = {name: name for name in options.program or ()}
    programs = pdatalog.frommholz_table() | programs if options.table1 else programs
    chosen = _chosen(options, "embed", "known", "seed")
    for path in pdatalog.draw_figures(options.folder, options.plots, programs, **chosen) if options.plots else ():
        console.say(f"note: drew {path}")
    chosen |= _chosen(options, "splits", "learn", "client")
    found = pdatalog.evaluate(options.folder, programs, ranks=options.table1 or None, **chosen)
    console.say(f"note: {found.method}")
    (found.classes if options.per_class else found.programs).write(options.output or sys.stdout, format)
    return 0
