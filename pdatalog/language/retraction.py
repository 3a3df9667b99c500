"""Removing statements from a program."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import Place, ProgramError, Source, raise_first
from pdatalog.common.values import composed, from_literal
from pdatalog.language.arithmetic import evaluate_constant
from pdatalog.language.facts import Finder, Row
from pdatalog.language.parser import parse
from pdatalog.language.printing import statement_text
from pdatalog.language.syntax import (
    Atom,
    Clause,
    Constant,
    Evidence,
    Exclusive,
    Expression,
    FactRun,
    Facts,
    Goal,
    Head,
    Include,
    Input,
    Junction,
    Operation,
    Param,
    Parameter,
    Predicate,
    Query,
    Statement,
    Variable,
    children,
    conjuncts,
    observed,
    occurrences,
    open_atom,
    resolve_parameters,
    unnegated,
    variables,
)
from pdatalog.language.weights import Computed

_INDICATOR = re.compile(r"([^\W\d_A-Z]\w*|'(?:[^'\\]|\\.|'')*')\s*/\s*(\d{1,3})\.?")
_CERTAIN = Constant(1)


def retract(statements: Sequence[Statement], unwanted: Unwanted) -> tuple[list[Statement], int]:
    """What is left, and how many statements went."""
    kept, count = list[Statement](), 0
    for statement in statements:
        if isinstance(statement, FactRun):
            places = [place for facts in statement.facts for place in unwanted.places_in(facts)]
            kept += _without(statement, places) if places else [statement]
            count += len(places)
        elif unwanted.includes(statement):
            count += 1
        else:
            kept.append(statement)
    return kept, count


class Unwanted:
    """A fact is a pattern for its instances, of any weight unless it has one. Other statements stand for themselves."""

    def __init__(self, program: Sequence[Statement]) -> None:
        self._parameters = {statement.name for statement in program if isinstance(statement, Param)}
        # A predicate that is to go with its rules and directives.
        self.whole: Predicate | None = None
        self.patterns: dict[Predicate, list[Head]] = {}
        # The arguments of facts that are to go whatever their weights.
        self.rows: dict[Predicate, set[Row]] = {}
        self._signatures: set[object] = set()

    def add_text(self, text: str) -> None:
        """These statements, the facts that match these atoms, or all of a `name/arity`."""
        text = composed(text.strip())
        source = Source("<retract>", text if text.endswith(".") else f"{text}.")
        if indicator := _INDICATOR.fullmatch(text):
            self.whole = whole = Predicate(str(from_literal(indicator[1])), int(indicator[2]))
            for predicate in (whole, observed(whole, True), observed(whole, False)):
                self._add(Head(open_atom(predicate, Place(source, 0, len(text)))))
            return
        statements, errors = parse(source)
        raise_first(errors)
        for statement in statements:
            if isinstance(statement, Include):
                hint = "retract the file's statements, or its predicates as `name/arity`"
                raise ProgramError("an `@include` cannot be retracted", statement.place, hint)
            if isinstance(statement, FactRun):
                for head in _heads(statement):
                    self._add(head)
            elif fact := self._as_fact(statement):
                self._add(fact)
            else:
                self._signatures.add(self._signature(statement))

    def includes(self, statement: Statement) -> bool:
        if self.whole:
            return _is_about(statement, self.whole)
        if fact := self._as_fact(statement):
            atom = fact.atom
            cells = tuple(term.value if isinstance(term, Constant) else term for term in atom.arguments)
            is_row = cells in self.rows.get(atom.predicate, ()) and not fact.inhibits
            return is_row or any(_matches(pattern, fact) for pattern in self.patterns.get(atom.predicate, ()))
        return bool(self._signatures) and self._signature(statement) in self._signatures

    def rows_in(self, facts: Facts, finder: Finder) -> Array:
        found = [_matching_rows(pattern, facts, finder) for pattern in self.patterns.get(facts.predicate, ())]
        found += [finder.equal(facts, self.rows[facts.predicate])] if facts.predicate in self.rows else []
        return np.unique(concatenate(found)) if len(found) > 1 else concatenate(found)

    def places_in(self, facts: Facts) -> list[Place]:
        assert facts.locate
        rows = self.rows_in(facts, Finder()).tolist()
        return [place for row in rows if isinstance(place := facts.locate(row, None), Place)]

    def _add(self, pattern: Head) -> None:
        self.patterns.setdefault(pattern.atom.predicate, []).append(pattern)

    def _as_fact(self, statement: Statement) -> Head | None:
        """Evidence on a ground atom is a fact too, as it is in a run."""
        if isinstance(statement, Clause) and statement.body is None and len(statement.heads) == 1:
            atom, weight, inhibits = statement.heads[0]
        elif isinstance(statement, Evidence) and statement.condition is None:
            goal, truth = unnegated(statement.goal, statement.truth)
            if not isinstance(goal, Atom) or variables(goal):
                return None
            atom, weight, inhibits = replace(goal, predicate=observed(goal.predicate, truth)), None, False
        else:
            return None
        arguments = tuple(map(self._value, atom.arguments))
        return Head(replace(atom, arguments=arguments), None if weight is None else self._value(weight), inhibits)

    def _value(self, term: Expression) -> Expression:
        """With parameters told from text, and arithmetic on numbers done."""
        if isinstance(term, Operation):
            with suppress(ProgramError):
                # A number that is closer to 1 than a double can say must not be taken for 1.
                if not isinstance(value := evaluate_constant(term, {}, term.place), Computed) or float(value) != 1:
                    return Constant(value)
        return resolve_parameters(term, self._parameters)

    def _signature(self, statement: Statement) -> object:
        """Equal for statements that differ only in their layout, their spellings and the names of their variables."""
        names: dict[Variable, int] = {}

        def shape(node: Any) -> object:
            if isinstance(node, Variable):
                return names.setdefault(node, len(names))
            if isinstance(node, Constant | Operation):
                node = self._value(node)
            if node is None or isinstance(node, Constant | Parameter):
                return node
            if isinstance(node, Junction) and node.operator != ";":
                return "&", *map(shape, conjuncts(node))
            labels = [getattr(node, field, None) for field in ("predicate", "operator", "function", "only_compares")]
            return type(node), *labels, *map(shape, children(node))

        if isinstance(statement, Clause):
            heads = [(shape(atom), shape(weight), inhibits) for atom, weight, inhibits in statement.heads]
            return *heads, shape(statement.body)
        if isinstance(statement, Query):
            return Query, shape(statement.goal), shape(statement.given), shape(statement.condition)
        if isinstance(statement, Evidence):
            return Evidence, shape(statement.goal), statement.truth, shape(statement.condition)
        if isinstance(statement, Input) and statement.path:
            statement = replace(statement, path=str(Path(statement.path).absolute()))
        return statement_text(statement, {})


def _heads(run: FactRun) -> Iterator[Head]:
    for facts in run.facts:
        assert facts.locate
        for row, cells in enumerate(zip(*facts.columns)):
            place = facts.locate(row, None)
            assert isinstance(place, Place)
            atom = Atom(facts.predicate, tuple(Constant(facts.values[cell]) for cell in cells), place)
            weight = _CERTAIN if facts.weights is None else Constant(float(facts.weights[row]))
            yield Head(atom, weight if place.text[0].isdigit() else None)


def _is_about(statement: Statement, predicate: Predicate) -> bool:
    if isinstance(statement, Clause):
        defined = {head.atom.predicate for head in statement.heads}
        if predicate in defined and len(defined) > 1:
            hint = "retract this statement first, and add again the heads that should stay"
            raise ProgramError(f"`{predicate}` shares a disjunction with another predicate", statement.place, hint)
        return predicate in defined
    if isinstance(statement, Evidence):
        goal, _ = unnegated(statement.goal, True)
        return isinstance(goal, Atom) and goal.predicate == predicate
    return isinstance(statement, (Input, Exclusive)) and statement.predicate == predicate


def _matches(pattern: Head, fact: Head) -> bool:
    """Whether some values for the pattern's variables turn it into the fact."""
    values: dict[Variable, Goal | Expression] = {}

    def match(wanted: Goal | Expression | None, found: Goal | Expression) -> bool:
        if isinstance(wanted, Variable):
            return values.setdefault(wanted, found) == found
        if isinstance(wanted, Operation) and isinstance(found, Operation) and wanted.operator == found.operator:
            return all(map(match, wanted.arguments, found.arguments))
        return wanted is None or wanted == found

    wanted, found = (pattern.weight, *pattern.atom.arguments), (fact.weight or _CERTAIN, *fact.atom.arguments)
    return pattern.inhibits == fact.inhibits and all(map(match, wanted, found))


def _matching_rows(pattern: Head, facts: Facts, finder: Finder) -> Array:
    """`_matches` for many plain facts."""
    terms, weight = pattern.atom.arguments, pattern.weight
    if pattern.inhibits or not all(isinstance(term, Constant | Variable | None) for term in (weight, *terms)):
        return np.arange(0)
    rows = finder.among(facts, [{term.value} if isinstance(term, Constant) else None for term in terms])
    weights = np.ones(len(rows)) if facts.weights is None else facts.weights[rows]
    if isinstance(weight, Constant):
        rows = rows[weights == weight.value]
    for variable, uses in Counter(occurrences(weight, *terms)).items():
        if uses > 1:
            columns = [facts.columns[i][rows].tolist() for i, term in enumerate(terms) if term == variable]
            cells = [list(map(facts.values.__getitem__, column)) for column in columns]
            cells += [[1] * len(rows) if facts.weights is None else facts.weights[rows].tolist()] * (weight == variable)
            rows = rows[np.fromiter((len(set(each)) == 1 for each in zip(*cells)), bool)]
    return rows


def _without(run: FactRun, places: list[Place]) -> list[Statement]:
    """The run read again, on the same lines."""
    source, start, end = run.place
    cuts = [start, *(edge for place in sorted(places) for edge in (place.start, place.end)), end]
    rest = "".join(source.text[begin:stop] for begin, stop in zip(cuts[::2], cuts[1::2]))
    return parse(Source(source.name, "\n" * (run.place.line - 1) + rest))[0]
