"""A Pygments lexer for `.pdl` files."""

from typing import Any, ClassVar

from pygments.lexer import RegexLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from pdatalog.common.values import QUOTED, UNCLOSED


class PdatalogLexer(RegexLexer):  # type: ignore[misc]
    name = "pDatalog"
    aliases: ClassVar = ["pdatalog", "pdl"]
    filenames: ClassVar = ["*.pdl"]
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"%.*|/\*[\s\S]*?(\*/|\Z)", Comment),
            (r"^\.[a-z]+|@[a-z]+", Keyword.Declaration),
            (f"{QUOTED}|{UNCLOSED}", String),
            (r"0[xX][0-9a-fA-F]+|\d+(\.\d+)?([eE][-+]?\d+)?", Number),
            (r"(not|is|mod|per|with|from|true|false|fail)\b|(query|evidence|prob|between)(?=\()", Keyword),
            (r"(count|sum|min|max|avg|argmax|top)(?=<)|(abs|min|max|sqrt|exp|log)(?=\()", Name.Builtin),
            (r"[A-Z_]\w*", Name.Variable),
            (r"\w+(?=\()", Name.Function),
            (r"\w+", Name),
            (r"[(),.]", Punctuation),
            (r"[-+*/\\<>=:?!&;|@^]+", Operator),
            (r"\s+|.", Text),
        ]
    }
