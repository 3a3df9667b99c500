"""The dot commands of the shell: what they look like, and how they are parsed."""

from functools import cache
from typing import Any

lazy from pyparsing import Empty, Opt, ParseException, QuotedString, Regex, Suppress, common, one_of

from pdatalog import UsageError
from pdatalog.api.options import QUERY_OPTIONS
from pdatalog.common.errors import suggestion

MODES = ("table", "csv", "tsv", "jsonl")
# Each command's arguments and purpose.
COMMANDS = {
    "help": ("", "list these commands"),
    "load": ("FILE...", "add programs, and answer their queries"),
    "reload": ("", "read the loaded files again, and keep what you typed"),
    "save": ("FILE", "write the whole program"),
    "rules": ("[NAME]", "print the program, or the statements that mention NAME"),
    "tables": ("", "list the predicates"),
    "retract": ("WHAT", "remove a statement, the facts that match an atom, or all of NAME/ARITY"),
    "undo": ("", "take back the last change"),
    "set": ("[NAME VALUE]", f"set a parameter or one of {', '.join(QUERY_OPTIONS)}; or list them"),
    "why": ("GOAL", "explain an answer, or why there is none"),
    "formula": ("GOAL", "give its probability as a formula in the parameters"),
    "plan": ("GOAL", "say what answering it would take"),
    "timer": ("on|off", "show how long each input takes"),
    "mode": ("|".join(MODES), "choose how answers are printed"),
    "quit": ("", "leave; so do exit and Ctrl-D"),
}


def parse_command(line: str) -> tuple[str, list[Any]]:
    name, *rest = line.strip()[1:].split(None, 1) or [""]
    if name not in COMMANDS:
        raise UsageError(f"there is no command `.{name}`", hint=suggestion(name, COMMANDS) or "`.help` lists them")
    try:
        return name, grammars()[COMMANDS[name][0]].parse_string("".join(rest), parse_all=True).as_list()
    except ParseException:
        raise UsageError(
            f"`.{name}` cannot take this", hint=f"write `.{name} {COMMANDS[name][0]}".strip() + "`"
        ) from None


@cache
def grammars() -> dict[str, Any]:
    """By the way that the help shows the arguments."""
    quoted = [QuotedString(quote, convert_whitespace_escapes=False) for quote in "\"'"]
    path, name, text = quoted[0] | quoted[1] | Regex(r"\S+"), Regex(r"\w+"), Regex(r"(?s).+")
    return {
        "": Empty(),
        "FILE": path,
        "FILE...": path[1, ...],
        "[NAME]": Opt(name),
        "[NAME VALUE]": Opt(name + Opt(Suppress("=")) + (common.number | name)),
        "WHAT": text.parse_with_tabs(),
        "GOAL": text,
        **{choices: one_of(choices.split("|")) for choices in ("on|off", "|".join(MODES))},
    }
