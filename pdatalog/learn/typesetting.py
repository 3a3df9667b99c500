"""Formulas as LaTeX."""

from typing import Any

import sympy

_NAMES = {
    "\\": "backslash",
    "$": "dollar",
    "^": "asciicircum",
    "~": "asciitilde",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
_ESCAPES = {ord(special): f"\\{special}" for special in "{}&#_%"}
_ESCAPES |= {ord(special): f"\\text{name}{{}}" for special, name in _NAMES.items()}
# Two hyphens would be set as one dash.
_ESCAPES[ord("-")] = "-{}"


def latex(expression: Any) -> str:
    """A formula as LaTeX. Every name is set as text, as sympy would read `chat` as a `c` with a hat."""
    names = {symbol: f"\\text{{{symbol.name.translate(_ESCAPES)}}}" for symbol in expression.free_symbols}
    return sympy.latex(expression, symbol_names=names, mul_symbol="dot")
