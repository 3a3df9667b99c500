"""A program as the text of one file, with the comments of its sources."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from pdatalog.common.values import QUOTED, Number
from pdatalog.language.printing import statement_text
from pdatalog.language.syntax import Statement, Unreadable

# Group 1 is the comment.
QUOTED_OR_COMMENT = re.compile(rf"{QUOTED}|(%.*|/\*[\s\S]*?\*/)")
# A directive's place ends before its full stop.
_REST_OF_STATEMENT = re.compile(r"(?:(?!\.\s).)*\.?[ \t]*")


def comments_in(text: str) -> list[re.Match[str]]:
    return [match for match in QUOTED_OR_COMMENT.finditer(text) if match[1]]


def program_text(statements: Sequence[Statement], parameters: Mapping[str, Number]) -> str:
    """A comment stays beside or above its statement, and outlives one that was retracted."""
    placed = [statement for statement in statements if not isinstance(statement, Unreadable)]
    last = {id(statement.place.source): statement for statement in placed}
    unwritten = {source: deque(comments_in(statement.place.source.text)) for source, statement in last.items()}
    lines = []
    for statement in placed:
        (source, start, end), text = statement.place, statement_text(statement, parameters)
        comments = unwritten[id(source)]
        while comments and comments[0].start() < end:
            comment = comments.popleft()
            # Most statements are written as they were, with the comments inside them.
            if comment.start() < start or comment[0].rstrip() not in text:
                lines.append(comment[0])
        if comments and _REST_OF_STATEMENT.fullmatch(source.text, end, comments[0].start()):
            text += f"  {comments.popleft()[0]}"
        lines.append(text)
        while comments and statement is last[id(source)]:
            lines.append(comments.popleft()[0])
    return "".join(f"{line}\n" for line in lines)
