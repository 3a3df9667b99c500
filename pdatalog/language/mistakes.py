"""Says what a syntax error most likely is, and what to write instead."""

import re

from pdatalog.common.errors import Place, ProgramError, Source, suggestion
from pdatalog.common.values import QUOTED
from pdatalog.language.terms import GRAMMAR

_DIRECTIVES = re.findall(r'"(@\w+)"', GRAMMAR)

# What the text at the error looks like, the message, and the hint.
_AT_THE_ERROR = [
    (
        r"\[",
        "this is Datalog: there are no lists",
        "state one fact for each element, as in `member(team, ann). member(team, bob).`",
    ),
    (r"!\s*[A-Za-z(]", "`!` does not negate here", "write `not p(X)`"),
    (
        r"!|(?<=-)>|->",
        "this is Datalog: there is no cut and no if-then-else",
        "write a rule for each case, and keep them apart with `not`",
    ),
    (
        r"\.?(?:decl|input|output|type|printsize)\s+\w",
        "this is a Soufflé directive",
        "declare data with `@input edge(source, target).`, ask with `?- path(X, Y).`, and drop the others",
    ),
    (r"//|#", "this does not start a comment", "write `% a line` or `/* a block */`"),
    (r"/\*", "this comment is never closed", "end it with `*/`"),
    (r"""['"](?![^\n]*['"])""", "this quote is not closed on its line", "close it, or write `\\n` in it"),
    ("[\u2018\u2019\u201c\u201d`]", "this is a typographic quote", "use a straight quote, ' or \""),
    (r"\.[0-9]", "a decimal point needs a digit on both sides", "write `0.5`"),
    (r"(?<=[0-9]):[0-9]|://", "a time or an address needs quotes", "quote it, as in `'12:30'`"),
    (r":(?![-:])", "one colon cannot stand here", "a weight has two, as in `p::a.`, and a rule has `:-`"),
    (r"=>", "`=>` is not a comparison", "write `>=`"),
    (r"\|", "`|` only brings evidence into a query", "write `;` for `or`"),
    (r"(?:and|AND|or|OR)\b", "goals are not joined by words", "write `&` for `and`, and `;` for `or`"),
]

# Times, versions, addresses, amounts with a unit: a whole argument that starts like a number and is none.
_TEXT_WITH_DIGITS = re.compile(r"[(,]\s*(\+?[0-9][\w.:/+-]*\w|[a-z]\w*(?:[.:@-]\w+)+)(?=\s*[,)])")
_ATOM = rf"(?:\\\+\s*|not\s+)?(?:[a-z]\w*|{QUOTED})(?:\((?:{QUOTED}|[^()'\"\n])*+\))?"
_WEIGHT = r"(?:[0-9A-Z(](?:[\w ()*/+-]|\.[0-9])*?)"
_WEIGHTED_HEAD = re.compile(
    rf"(?:(?P<weight>{_WEIGHT})\s*::?\s*(?P<atom>{_ATOM})|(?P<first>{_ATOM})\s*::?\s*(?P<last>{_WEIGHT}))"
    r"\s*(?P<next>;\s*|:-|<-|\.(?![0-9])|\Z)"
)
_STATEMENT_START = re.compile(r"(?:^|(?<=\.)\s|(?<=\)\.))[ \t]*", re.MULTILINE)
# Characters searched around an error, so that a huge line is as quick as a short one.
_LONGEST_LINE = 500


def explain(
    source: Source, position: int, previous_end: int, could_end: bool, open_brackets: list[int]
) -> ProgramError:
    """The error for text that cannot go on at `position`, where the last good token ended earlier."""
    text = source.text
    before, rest = text[max(0, previous_end - 80) : previous_end], text[position : position + 200]
    word = re.match(r"@?\w+|\S?", rest)
    assert word
    place = Place(source, position, position + len(word[0]))
    if error := _unquoted_text(place) if open_brackets else _misplaced_weight(place):
        return error
    for pattern, message, hint in _AT_THE_ERROR:
        if re.compile(pattern).match(text, position, position + len(rest)):
            return ProgramError(message, place, hint)
    if re.fullmatch(r"@\w+", word[0]) and word[0] not in _DIRECTIVES:
        hint = suggestion(word[0], _DIRECTIVES) or f"the directives are {', '.join(_DIRECTIVES)}"
        return ProgramError(f"`{word[0]}` is not a directive", place, hint)
    if rest.startswith("(") and (name := re.search(r"\b[A-Z_]\w*\Z", before)):
        hint = f"predicates start with a lower-case letter; or quote it: `'{name[0]}'(...)`"
        place = Place(source, previous_end - len(name[0]), previous_end)
        return ProgramError(f"`{name[0]}` is a variable, and cannot name a predicate", place, hint)
    new_line = "\n" in text[previous_end:position]
    if could_end and (new_line or not rest or re.match(r"[\w'\"@?]", rest)):
        hint = "end the statement with `.`" + (", or join the goals with `&`" if rest else "")
        if lone := re.search(rf"(?:\A|\.\s)\s*({_ATOM})\Z", before):
            hint = f"end a fact with `.`; to ask, write `?- {lone[1]}.`"
        return ProgramError("a full stop is missing", Place(source, previous_end, previous_end + 1), hint)
    if open_brackets and (not rest or rest.startswith((".", ":-"))) and re.search(r"""[\w)'"]\Z""", before):
        bracket = Place(source, open_brackets[-1], open_brackets[-1] + 1)
        return ProgramError("this bracket is never closed", bracket, "add the matching `)`")
    if could_end and rest.startswith((":-", "::")):
        return ProgramError(f"`{rest[:2]}` cannot stand here", place, "end the statement before with `.`")
    if could_end and rest.startswith((",", "&")):
        hint = "end each fact with `.`, and write a rule for each head; a decimal point is `.`"
        return ProgramError("a clause has one head", place, hint)
    if not rest:
        end = Place(source, previous_end, previous_end + 1)
        return ProgramError("the text ends in the middle of a statement", end, "finish it and add `.`")
    if open_brackets and re.match(r"[\w'\"]", rest):
        hint = "separate arguments with `,`, and quote text that holds spaces: `'New York'`"
    else:
        hint = "a statement looks like `0.5 p(a).`, `q(X) :- p(X) & not r(X).` or `?- q(X).`"
    return ProgramError(f"unexpected `{word[0]}`", place, hint)


def _unquoted_text(place: Place) -> ProgramError | None:
    source, position, _ = place
    for match in _TEXT_WITH_DIGITS.finditer(source.text, max(0, position - _LONGEST_LINE), position + _LONGEST_LINE):
        if match.start(1) < position < match.end(1):
            message = f"`{match[1]}` is neither a number nor a name"
            return ProgramError(message, Place(source, *match.span(1)), f"quote it: `'{match[1]}'`")
    return None


def _misplaced_weight(place: Place) -> ProgramError | None:
    """For `0.5:a.` and cplint's `a:0.5; b:0.5 :- c.`, an error that shows the statement as it should be."""
    text, position = place.source.text, place.start
    starts = [match.end() for match in _STATEMENT_START.finditer(text, max(0, position - _LONGEST_LINE), position)]
    start = end = starts[-1] if starts else position
    heads, follows = [], ";"
    while follows == ";" and (head := _WEIGHTED_HEAD.match(text, end, end + _LONGEST_LINE)):
        heads.append(f"{head['weight'] or head['last']}::{head['atom'] or head['first']}")
        end, follows = head.end(), head["next"].strip()
    if follows == ";" or not start < position < end:
        return None
    body = re.compile(r".*?(?=\.\s|\.?\Z)").match(text, end, end + _LONGEST_LINE)
    ending = f" :- {body[0].strip() if body else '...'}" if follows in (":-", "<-") else ""
    hint = f"write `{'; '.join(heads)}{ending}.`"
    return ProgramError("a weight stands before its head, with two colons", place, hint)
