"""The part of a stored corpus that a model's features can read of new documents."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain, count

import numpy as np

from pdatalog.common.arrays import Array, offsets, ranges, stable_order
from pdatalog.common.values import Value
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.folder import BY_DOCUMENT
from pdatalog.data.database import compacted, distinct, numbers_in, rows_of, where
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.models import CORPUS_RELATIONS, LINKS, SUBCATEGORIES
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Expression, Facts, Not, Predicate, Prob, Variable

# A way along links. Each step is the column in which it finds its document: 0 follows a link, and 1 goes against it.
type Way = tuple[int, ...]

_LINKS = (LINKS, Predicate("link_at", 3))
_WHOLE = {SUBCATEGORIES, Predicate("crosslink", 2), Predicate("stem", 2), Predicate("subword", 3)}


class _Unbounded(Exception):
    """A rule reads documents that no fixed number of links leads to."""


def ways_of(rules: Iterable[Rule], analysis: CheckedProgram) -> set[Way] | None:
    """Every way that these rules go from the document in their head, unless they may read any document."""
    tracer = _Tracer(analysis)
    try:
        for rule in rules:
            tracer.trace(rule, 0, {()}, ())
    except _Unbounded:
        return None
    return tracer.ways


class _Tracer:
    def __init__(self, analysis: CheckedProgram) -> None:
        self._analysis, self.ways = analysis, set[Way]()
        self._by_document = {*CORPUS_RELATIONS, *analysis.models.by_predicate} - _WHOLE
        self._given = {facts.predicate for facts in analysis.facts} | {table.predicate for table in analysis.inputs}

    def trace(self, rule: Rule, position: int, ways: set[Way], callers: tuple[Predicate, ...]) -> list[set[Way] | None]:
        """The ways to each argument of the head, if these lead to the one at `position`."""
        start = rule.head.arguments[position]
        known: dict[Expression, set[Way]] = {start: ways} if isinstance(start, Variable) else {}
        below = self._analysis.models.below
        pending = [
            call for call in rule.calls() if self._by_document & below([call[1].predicate], self._analysis.rule_set)
        ]
        while pending:
            entries = [
                (max(map(len, known[term])), number, place)
                for number, (goal, atom) in enumerate(pending)
                for place, term in enumerate(atom.arguments)
                if term in known and not isinstance(goal, Prob)
            ]
            if not entries:
                raise _Unbounded
            _, number, place = min(entries)
            goal, atom = pending.pop(number)
            found = self._through(atom, place, known[atom.arguments[place]], callers)
            if not isinstance(goal, Not):
                known = {t: own for t, own in zip(atom.arguments, found) if own and isinstance(t, Variable)} | known
        return [known.get(term) for term in rule.head.arguments]

    def _through(self, atom: Atom, place: int, ways: set[Way], callers: tuple[Predicate, ...]) -> list[set[Way] | None]:
        predicate, rules = atom.predicate, self._analysis.rule_set.rules.get(atom.predicate, ())
        if predicate in callers or (predicate in self._by_document and predicate in self._analysis.stated):
            raise _Unbounded
        if predicate in _LINKS and place < 2:
            self.ways |= (further := {(*way, place) for way in ways})
            return [further, None] if place else [None, further]
        if predicate in self._by_document and (place or predicate.name.startswith("category")):
            raise _Unbounded
        heads = [self.trace(rule, place, ways, (*callers, predicate)) for rule in rules]
        if predicate in self._given:
            return []
        return [set(chain.from_iterable(each)) if all(each) else None for each in zip(*heads)]


class Neighbourhoods:
    def __init__(self, corpus: Corpus, ways: Collection[Way]) -> None:
        self._corpus, self._ways = corpus, sorted(ways)
        self._tables, links = corpus.whole_tables(), corpus.tables["link"]
        self._numbers = dict(
            zip(dict.fromkeys(chain(corpus.documents, *map(distinct, (links, links), (0, 1)))), count())
        )
        columns = [("link", 0), ("link", 1), *((name, 0) for name in BY_DOCUMENT)]
        self._indices = {(name, end): self._index(self._tables[name], end) for name, end in columns}

    def around(self, documents: Collection[Value], new_links: Facts) -> Corpus:
        """With all that the ways reach from these documents, along the stored links and the new ones."""
        links, steps = self._tables["link"], defaultdict[tuple[int, Value], list[Value]](list)
        for source, target in rows_of(new_links):
            steps[0, source].append(target)
            steps[1, target].append(source)
        reached: dict[Way, set[Value]] = {(): set(documents)}
        followed = [np.zeros(0, np.int64)]
        for way in self._ways:
            end, starts = way[-1], reached[way[:-1]]
            followed.append(rows := self._rows("link", end, starts))
            reached[way] = {*distinct(where(links, rows), 1 - end), *chain(*[steps.get((end, s), ()) for s in starts])}
        # The ends of the new links are kept too, or they would seem to be no documents.
        near = set().union(*reached.values(), (document for _, document in steps))
        kept = {name: np.sort(self._rows(name, 0, near)) for name in BY_DOCUMENT}
        kept["link"] = np.unique(np.concatenate(followed))
        tables = {name: compacted(where(self._tables[name], own)) for name, own in kept.items() if len(own)}
        whole = {name: table for name, table in self._tables.items() if name not in kept}
        return self._corpus.with_tables(whole | tables, is_settled=True)

    def _index(self, table: Facts, position: int) -> tuple[Array, Array]:
        numbers = numbers_in(table, position, self._numbers)
        return stable_order(numbers), offsets(np.bincount(numbers, minlength=len(self._numbers)))

    def _rows(self, name: str, position: int, values: Collection[Value]) -> Array:
        order, starts = self._indices[name, position]
        numbers = np.array([self._numbers[value] for value in values if value in self._numbers], np.int64)
        return order[ranges(starts[numbers], starts[numbers + 1] - starts[numbers])]
