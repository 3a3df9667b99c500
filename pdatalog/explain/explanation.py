"""An explanation, as data and as text, DOT or HTML."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pdatalog.common.errors import Cell, Place, printable
from pdatalog.results.answers import Answer

# Levels. The text of a deep proof would otherwise grow with the square of its depth.
_DEEPEST_INDENT = 40
# In characters and lines, since Graphviz refuses too large a box.
_WIDEST_LABEL, _MOST_ROWS_OF_A_LABEL = 160, 1000


class Step(NamedTuple):
    """One line of a tree; its parent is the last line before it that is less deep."""

    depth: int
    text: str
    weight: float | None = None
    rule: str | None = None
    place: Place | Cell | None = None

    @property
    def label(self) -> str:
        return printable(self.text if self.weight is None else f"{self.weight:.6g} {self.text}")

    @property
    def citation(self) -> str:
        place = self.place
        where = f"{Path(place.source.name).name}:{place.line}" if isinstance(place, Place) else str(place or "")
        return printable("  ".join(filter(None, [where, self.rule])))


class Tree(NamedTuple):
    """A proof, and the probability that all of it holds, given the evidence."""

    probability: float
    steps: list[Step]
    is_exact: bool = True


class Sensitivity(NamedTuple):
    """By how much the answer changes per unit of an event's weight."""

    event: Step
    slope: float


@dataclass(repr=False)
class Explanation:
    answer: Answer
    proofs: list[Tree] = field(default_factory=list)
    # If a limit of work stopped the search: how many of the proofs are surely the likeliest.
    ranked: int | None = None
    # The conjunctions of the minimal event expression, with any evidence, and the sieve's terms; if they are few.
    expression: list[list[str]] | None = None
    terms: list[float] | None = None
    evidence_probability: float | None = None
    sensitivities: list[Sensitivity] = field(default_factory=list)
    # Whether those are of the answer itself, and not just of the proofs shown.
    sensitivities_are_exact: bool = True
    # Why the goal does not hold.
    reasons: list[Step] = field(default_factory=list)
    # For a model's class: a title, and the features, words and neighbours that decided it.
    decision: tuple[str, list[Step]] | None = None

    def __str__(self) -> str:
        return "\n\n".join("\n".join([title, *_lines(steps)]) for title, steps in self._sections())

    __repr__ = __str__

    def to_dot(self) -> str:
        lines = ["digraph explanation {", "  rankdir=LR; node [shape=box];"]
        for number, (title, steps) in enumerate(self._trees()):
            lines.append(f"  subgraph cluster_{number} {{ label={_dot_text(title)};")
            above: list[str] = []
            for position, step in enumerate(steps):
                above[step.depth :] = [f"n{number}_{position}"]
                lines.append(f"    {above[-1]} [label={_dot_text(step.label, step.citation)}];")
                lines += [f"    {above[-2]} -> {above[-1]};"] if step.depth else []
            lines.append("  }")
        lines += [f"  label={_dot_text(doubt)};" for doubt in self._doubts()]
        return "\n".join([*lines, "}"])

    def _repr_html_(self) -> str:
        parts = []
        for title, steps in self._sections():
            parts.append(f"<p><b>{html.escape(title)}</b></p>")
            depth = -1
            for step in steps:
                parts.append("<ul>" * (step.depth - depth) + "</ul>" * (depth - step.depth))
                label, citation = html.escape(step.label), html.escape(step.citation)
                parts.append(f"<li><code>{label}</code> <small>{citation}</small></li>")
                depth = step.depth
            parts.append("</ul>" * (depth + 1))
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _trees(self) -> Iterator[tuple[str, list[Step]]]:
        for number, (chance, steps, is_exact) in enumerate(self.proofs, 1):
            yield f"Proof {number}, with probability {'' if is_exact else 'about '}{chance:.6g}", steps
        if self.reasons:
            yield "Why not", self.reasons
        if self.decision:
            yield printable(self.decision[0]), self.decision[1]

    def _doubts(self) -> Iterator[str]:
        if self.ranked is not None:
            which = f"Proofs likelier than those after proof {self.ranked}" if self.ranked else "Likelier proofs"
            which = which if self.ranked < len(self.proofs) else "More proofs"
            yield f"{which} may exist: the search stopped at its limit, which a larger budget raises."

    def _sections(self) -> Iterator[tuple[str, list[Step]]]:
        text, _, probability, lower, upper, method = self.answer
        interval = "" if method == "exact" else f"  [{lower:.4g}, {upper:.4g}] {method}"
        yield printable(f"{text}  {probability:.10g}{interval}"), []
        yield from self._trees()
        yield from ((doubt, []) for doubt in self._doubts())
        given = self.evidence_probability
        if self.expression:
            title = "Event expression" + ("" if given is None else ", with the evidence")
            lines = [("or " if i else "   ") + (" & ".join(each) or "true") for i, each in enumerate(self.expression)]
            yield title, [Step(0, line) for line in lines]
        if self.terms:
            total = " ".join(f"{'-' if term < 0 else '+'} {abs(term):.10g}" for term in self.terms)[2:]
            yield "Sieve", [Step(0, f"{total if given is None else f'({total}) / {given:.10g}'} = {probability:.10g}")]
        if self.sensitivities:
            title = "Most sensitive to" + ("" if self.sensitivities_are_exact else ", within these proofs")
            yield title, [Step(0, f"{s:<+7.4g}  {event.label}", place=event.place) for event, s in self.sensitivities]
        elif not self.sensitivities_are_exact:
            yield "The sensitivities need a larger budget.", []


def _lines(steps: list[Step]) -> list[str]:
    labels = ["  " * (1 + min(step.depth, _DEEPEST_INDENT)) + step.label for step in steps]
    width = min(max(map(len, labels), default=0), 60)
    return [f"{label:{width}}  {step.citation}".rstrip() for label, step in zip(labels, steps)]


def _dot_text(*lines: str) -> str:
    """Graphviz refuses a long string and a wide box, so lines are broken, each a string of its own."""
    rows = [line[at : at + _WIDEST_LABEL] for line in lines for at in range(0, len(line), _WIDEST_LABEL)]
    rows = rows if len(rows) <= _MOST_ROWS_OF_A_LABEL else [*rows[: _MOST_ROWS_OF_A_LABEL - 2], "...", rows[-1]]
    escaped = (html.escape(row, quote=False).replace("\\", "\\\\").replace('"', '\\"') for row in rows)
    return '"' + '\\n" + "'.join(escaped) + '"'
