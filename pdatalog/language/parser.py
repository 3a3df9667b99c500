"""Program text to statements, by way of lark."""

import re
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from threading import Lock
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args
from lark.lexer import PatternRE, TerminalDef

from pdatalog.common import limits
from pdatalog.common.errors import Place, ProgramError, Source
from pdatalog.common.values import QUOTED, composed
from pdatalog.language import bulk, lookalikes, statements
from pdatalog.language.statements import Alternative
from pdatalog.language.syntax import Column, Goal, Include, Param, Query, Setting, Statement, Unreadable, UsesCorpus
from pdatalog.language.terms import GRAMMAR, ParseTree, as_atom, as_expression, as_goal, as_weight
lazy from pdatalog.language.mistakes import explain as explain_mistake

# More than a screenful is not read, and is often the echo of the first.
_MOST_ERRORS = 20
_STATEMENT_END = re.compile(r"\.[ \t\r]*(?:%[^\n]*)?\n|\. |\Z")
_HEAD_NAME = re.compile(r"(?:^|[.;]\s|::|@input|@model)[\s\d.]*(\w+)", re.MULTILINE)
_FLAT_PART = re.compile(r"\w+")


def parse(source: Source, start: int = 0, end: int | None = None) -> tuple[list[Statement], list[ProgramError]]:
    """The statements that could be read, and an error for each one that could not."""
    errors: list[ProgramError] = []
    with _lock:
        _builder.source, _builder.statements = source, []
        position, end = start, len(source.text) if end is None else end
        while position < end and len(errors) < _MOST_ERRORS:
            _builder.offset = position
            try:
                _parser().parse(source.text[position:end])
                break
            except UnexpectedInput as unexpected:
                error, resume = _explain(unexpected, source, position, end)
            except ProgramError as fault:
                assert isinstance(fault.place, Place)
                error, resume = fault, _after_statement(source, fault.place.start)
            errors.append(error)
            assert isinstance(error.place, Place)
            begin = max(position, source.text.rfind(".\n", position, error.place.start))
            _builder.statements.append(Unreadable(_HEAD_NAME.findall(source.text, begin, resume)))
            position = max(resume, position + 1)
        return _builder.statements, errors


def parse_query(text: str, name: str = "<query>") -> Query:
    """A query as people type it, with or without `?-` and the full stop."""
    text = composed(text.strip())
    text = text if text.startswith("?-") else f"?- {text}"
    source = Source(name, text if text.endswith(".") else f"{text}.")
    found, errors = parse(source)
    if errors:
        raise errors[0]
    if len(found) != 1 or not isinstance(found[0], Query):
        raise ProgramError("this is not one query", Place(source, 0, len(text)), "join goals with `&`")
    return found[0]


def _after_statement(source: Source, position: int) -> int:
    match = _STATEMENT_END.search(source.text, position)
    assert match
    return match.end()


def _explain(unexpected: Any, source: Source, offset: int, end: int) -> tuple[ProgramError, int]:
    """The error, and where reading can go on."""
    token = getattr(unexpected, "token", None)
    at_end = token is not None and token.type == "$END"
    position = end if at_end else offset + unexpected.pos_in_stream
    parser = unexpected.interactive_parser
    stack = parser.parser_state.value_stack
    lexed = parser.lexer_thread.state.last_token
    previous = getattr(unexpected, "token_history", None) or [lexed]
    previous_end = offset + (previous[-1].end_pos if previous[-1] else 0)
    if previous_end > position:
        previous_end = len(source.text[:position].rstrip())
    brackets = [offset + (item.start_pos or 0) for item in stack if isinstance(item, Token) and item.type == "LPAR"]
    try:
        parser.feed_token(Token("DOT", ".", position - offset, end_pos=position - offset))
        could_end = True
    except UnexpectedInput:
        could_end = False
    error = explain_mistake(source, position, previous_end, could_end, brackets)
    assert isinstance(error.place, Place)
    stop_is_missing = could_end and error.place.start < position
    return error, position if stop_is_missing else _after_statement(source, position)


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """Builds each statement as soon as it has been read, so that a later error loses none."""

    source: Source
    offset: int
    statements: list[Statement]

    def _place(self, first: Token | ParseTree, last: Token | ParseTree) -> Place:
        start = first.place.start if isinstance(first, ParseTree) else self.offset + (first.start_pos or 0)
        end = last.place.end if isinstance(last, ParseTree) else self.offset + (last.end_pos or 0)
        return Place(self.source, start, end)

    def _term(self, kind: str, text: str, arguments: tuple[ParseTree, ...], place: Place) -> ParseTree:
        depth = 1 + max([argument.depth for argument in arguments], default=0)
        if depth > limits.NESTING:
            hint = "name the inner parts with rules or variables"
            raise ProgramError(f"this is nested more than {limits.NESTING} deep", place, hint)
        return ParseTree(kind, str(text), arguments, place, depth)

    def token(self, token: Token) -> ParseTree:
        return ParseTree("token", token.value, (), self._place(token, token))

    def bare_weight(self, token: Token) -> ParseTree:
        lookalikes.check_bare_weight(self._place(token, token))
        return self.token(token)

    def flat_call(self, token: Token) -> ParseTree:
        place = self._place(token, token)
        name, *arguments = [
            ParseTree("token", match[0], (), Place(self.source, *match.span()))
            for match in _FLAT_PART.finditer(self.source.text, place.start, place.end)
        ]
        return ParseTree("call", name.text, tuple(arguments), place, 1)

    def call(self, name: Token, _: Token, inside: ParseTree | None, close: Token) -> ParseTree:
        arguments = () if inside is None else inside.arguments if inside.text == "," else (inside,)
        return self._term("call", name, arguments, self._place(name, close))

    def brackets(self, opening: Token, inside: ParseTree, close: Token) -> ParseTree:
        return self._term("brackets", "()", (inside,), self._place(opening, close))

    def aggregate(self, name: Token, *rest: Any) -> ParseTree:
        return self._term("aggregate", name[:-1], rest[::2], self._place(name, rest[-1]))

    def prefix(self, operator: Token, operand: ParseTree) -> ParseTree:
        return self._term("operator", operator, (operand,), self._place(operator, operand))

    def infix(self, left: ParseTree, operator: str, right: ParseTree) -> ParseTree:
        return self._term("operator", operator, (left, right), self._place(left, right))

    def less_than_minus(self, left: ParseTree, right: ParseTree) -> ParseTree:
        def negate_first(term: ParseTree) -> ParseTree:
            if term.kind == "operator" and len(term.arguments) == 2 and term.text not in ("**", "^"):
                return term._replace(arguments=(negate_first(term.arguments[0]), term.arguments[1]))
            return self._term("operator", "-", (term,), term.place)

        return self.infix(left, "<", negate_first(right))

    def conjunction(self, *parts: Any) -> ParseTree:
        operator = "&" if "&" in parts[1::2] else ","
        return self._term("operator", operator, parts[::2], self._place(parts[0], parts[-1]))

    def disjunction(self, *parts: ParseTree) -> ParseTree:
        return self._term("operator", ";", parts, self._place(parts[0], parts[-1]))

    def alternative(self, weight: ParseTree | None, negation: Token | None, *rest: Any) -> Alternative:
        atom = next(part for part in rest if isinstance(part, ParseTree))
        return Alternative(weight, negation is not None, atom)

    def head(self, *alternatives: Alternative) -> tuple[Alternative, ...]:
        return alternatives

    def column(self, name: Token, kind: Token | None) -> Column:
        return statements.column(self.token(name), self.token(kind) if kind else None)

    def facts(self, run: Token) -> None:
        self.statements.append(bulk.read_facts(self._place(run, run)))

    def observations(self, run: Token) -> None:
        self.statements.append(bulk.read_observations(self._place(run, run)))

    def clause(self, heads: tuple[Alternative, ...], body: ParseTree | None, stop: Token) -> None:
        place = self._place(heads[0].weight or heads[0].atom, stop)
        self.statements.append(statements.clause(heads, _optional_goal(body), place))

    def query(self, mark: Token, goal: ParseTree, given: ParseTree | None, stop: Token) -> None:
        self.statements.append(Query(as_goal(goal), _optional_goal(given), None, self._place(mark, stop)))

    def pragma(self, term: ParseTree, _: Token) -> None:
        self.statements.append(statements.pragma(term))

    def param(self, name: Token, _: Token, value: ParseTree, stop: Token) -> None:
        self.statements.append(Param(name.value, as_weight(value), self._place(name, value)))

    def include(self, name: Token, _: Token) -> None:
        self.statements.append(Include(statements.path(self.token(name)), self._place(name, name)))

    def input(self, name: Token, *rest: Any) -> None:
        columns = tuple(part for part in rest if isinstance(part, Column))
        options = [self.token(word) for word in rest[2 * len(columns) + 1 : -1]]
        self.statements.append(statements.input(self.token(name), columns, options))

    def exclusive(self, atom: ParseTree, key: ParseTree | None, _: Token) -> None:
        self.statements.append(statements.exclusive(as_atom(atom), key))

    def corpus(self, first: Token, stop: Token) -> None:
        self.statements.append(UsesCorpus(self._place(first, stop)))

    def settings(self, *parts: Any) -> tuple[Setting, ...]:
        pairs = zip(parts[::4], parts[2::4])
        return tuple(Setting(name.value, as_expression(value), self._place(name, value)) for name, value in pairs)

    def model(self, first: Token, atom: ParseTree, labels: Token, settings: tuple[Setting, ...], stop: Token) -> None:
        self.statements.append(statements.model(as_atom(atom), self.token(labels), settings, self._place(first, stop)))

    def feature(
        self, first: Token, model: Token, head: ParseTree, settings: tuple[Setting, ...], body: ParseTree, stop: Token
    ) -> None:
        place = self._place(first, stop)
        self.statements.append(statements.feature(self.token(model), head, settings, as_goal(body), place))

    def edges(self, first: Token, head: ParseTree, body: ParseTree, stop: Token) -> None:
        self.statements.append(statements.edges(first.value, as_atom(head), as_goal(body), self._place(first, stop)))

    def output(self, first: Token, atom: ParseTree, stop: Token) -> None:
        self.statements.append(statements.output(as_atom(atom), self._place(first, stop)))


def _optional_goal(term: ParseTree | None) -> Goal | None:
    return None if term is None else as_goal(term)


_builder = _Builder()
_lock = Lock()
_PATTERNS = {**bulk.TERMINALS, "QUOTED": QUOTED}


def _fill_in(terminal: TerminalDef) -> None:
    if terminal.name in _PATTERNS:
        terminal.pattern = PatternRE(_PATTERNS[terminal.name])


@cache
def _parser() -> Lark:
    # Building the tables is much of a small program's time. They are a pickle, so they lie with the bytecode,
    # never in a shared folder. Lark builds them anew when the text changes, and goes on if it cannot write.
    tables = Path(cache_from_source(__file__)).with_suffix(".lark")
    text = f"{GRAMMAR}\n// {_PATTERNS!r}\n"
    return Lark(text, parser="lalr", transformer=_builder, edit_terminals=_fill_in, cache=str(tables))
