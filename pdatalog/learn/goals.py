"""The goals that examples observe, as few queries: many atoms of one predicate are asked for as a table."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Place, Source
from pdatalog.common.values import Value, from_literal
from pdatalog.data.database import table_of_rows
from pdatalog.engine.provenance import Provenance
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.parser import parse_query
from pdatalog.language.syntax import FactRun, Predicate, Query, open_atom
from pdatalog.learn.examples import PLAIN_ATOM, PLAIN_CELL

_GOALS_WORTH_A_TABLE = 50


class Goals:
    """The `queries` need the `listings` among the program's statements."""

    def __init__(self, texts: Sequence[str], analysis: CheckedProgram) -> None:
        plain: defaultdict[Predicate, dict[tuple[Value, ...], int]] = defaultdict(dict)
        for number, text in enumerate(texts):
            if (atom := PLAIN_ATOM.fullmatch(text)) and atom[2]:
                cells = PLAIN_CELL.findall(atom[2])
                if analysis.parameters.keys().isdisjoint(cells):
                    plain[Predicate(atom[1], len(cells))].setdefault(tuple(map(from_literal, cells)), number)
        tables = {
            predicate: rows
            for predicate, rows in plain.items()
            if len(rows) >= _GOALS_WORTH_A_TABLE and predicate in analysis.defined
        }
        self._tables = list(tables.values())
        self._single = sorted(set(range(len(texts))).difference(*[rows.values() for rows in self._tables]))
        self.queries, self.listings = list[Query](), list[FactRun]()
        for predicate, rows in tables.items():
            text = texts[next(iter(rows.values()))]
            place = Place(Source("<examples>", text), 0, len(text))
            # No text can give a name with a lone surrogate.
            listing = table_of_rows(f"\ud800{predicate.name}", predicate.arity, list(rows))._replace(place=place)
            self.listings.append(FactRun([listing], frozenset(), place))
            self.queries.append(Query(open_atom(predicate, place), None, open_atom(listing.predicate, place), place))
        self.queries += [parse_query(texts[number]) for number in self._single]

    def order(self, provenance: Provenance) -> Array:
        """The number of the text of each of its queries."""
        numbers, values = list[int](), provenance.calculator.constants.values
        for rows, query, match in zip(self._tables, self.queries, provenance.matches):
            columns = [match.bindings.columns[term.name].tolist() for term in query.goal.arguments]  # type: ignore[union-attr]
            numbers += map(rows.__getitem__, zip(*[map(values.__getitem__, column) for column in columns]))
        return np.array(numbers + self._single)
