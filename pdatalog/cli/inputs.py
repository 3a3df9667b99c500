"""The inputs of the shell: where one ends, the dot commands, and what is meant by one that is no statement."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

lazy from pyparsing import Empty, Opt, ParseException, QuotedString, Regex, Suppress, common, one_of

from pdatalog import Error, UsageError
from pdatalog.api.options import QUERY_OPTIONS
from pdatalog.common.errors import suggestion
from pdatalog.language.parser import parse_query
from pdatalog.results.programs import QUOTED_OR_COMMENT

_UNFINISHED = re.compile(r"(?:[-+*/&,;|=<>:(]|\b(?:not|is|mod))\Z")
_WORDS = {"help": ".help", "?": ".help", "undo": ".undo", **dict.fromkeys(["exit", ".exit", "quit", "halt"], ".quit")}


def is_command(text: str) -> bool:
    return bool(re.match(r"\s*\.(?!\d)", text))


def is_complete(text: str) -> bool:
    code = _code(text)
    if is_command(text) or "/*" in code:
        return is_command(text)
    if not code or code.endswith(".") or _as_word(code):
        return True
    return code.startswith("?-") and code.count("(") <= code.count(")") and not _UNFINISHED.search(code)


def is_bare_goal(text: str) -> bool:
    """Such as `path(a, X)`, which could also be the start of a clause."""
    code = _code(text)
    return not code.endswith(".") and reads_as_goal(code.removesuffix("?"))


def reads_as_goal(text: str) -> bool:
    if re.search(r":-|::|\?-|\A(?:query|evidence)\b", code := _code(text)):
        return False
    try:
        parse_query(code)
    except Error:
        return False
    return True


def inputs_of(lines: Iterable[str]) -> Iterator[str]:
    text = ""
    for line in lines:
        if text and _starts_anew(line, text):
            yield text
            text = ""
        text += line
        if is_complete(text):
            yield text
            text = ""
    yield text


def _starts_anew(line: str, before: str) -> bool:
    """Only the next line tells a bare goal from the head of a clause."""
    if not (code := _code(line)) or "/*" in code or "/*" in _code(before):
        return False
    if code.startswith("."):
        return code.split()[0][1:] in COMMANDS
    return not re.match(r":-|<-|::|[,;&|]", code) and is_bare_goal(before)


def meant(text: str, typed: bool) -> str:
    """The command or the statements. In a file `exit.` is a fact, but nobody types it as one."""
    code = _code(text)
    return _as_word(code.removesuffix(".") if typed else code) or (text if is_command(text) else completed(text))


def completed(text: str) -> str:
    """With the `?-` and the full stop that a query may lack."""
    if is_bare_goal(text):
        text = f"?- {text.strip().removesuffix('?')}"
    elif not (code := _code(text)).startswith("?-") or code.endswith("."):
        return text
    return text.rstrip() + ("." if _code(f"{text.rstrip()}.").endswith(".") else "\n.")


def _as_word(code: str) -> str | None:
    return _WORDS.get(code.removesuffix("()").lower())


def _code(text: str) -> str:
    """Without comments, and with a letter for each quoted text."""
    return QUOTED_OR_COMMENT.sub(lambda match: " " if match[1] else "q", text).strip()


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
        usage = f".{name} {COMMANDS[name][0]}".strip()
        raise UsageError(f"`.{name}` cannot take this", hint=f"write `{usage}`") from None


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
