"""The steps of a join. Each turns a batch of bindings into batches that also satisfy one goal."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.ground.batches import BATCH_ROWS, Batch, Key, expansions
from pdatalog.ground.builtins import Calculator
from pdatalog.ground.relation import Relation
from pdatalog.language.rules import pattern_of
from pdatalog.language.syntax import Atom, Variable

# For each goal of a rule, the rows of its relation that this run may read; None for all of them.
type Windows = Sequence[range | None]
type Step = Callable[[Batch, Windows], Iterable[Batch]]

# On fewer, looking for repeats costs more than carrying them.
_ROWS_WORTH_DEDUPLICATING = 100


class Match:
    """Steps that match an atom against its relation. `goal` is its position, and `live` what is read later."""

    def __init__(
        self, atom: Atom, goal: int, relation: Relation, bound: Set[Variable], live: Set[Key], calculator: Calculator
    ) -> None:
        self._goal, self._relation, self._live, self._place = goal, relation, live, atom.place
        self._pattern = pattern_of(atom, bound)
        self._key = calculator.operands(atom.arguments[position] for position in self._pattern)
        first: dict[str, int] = {}
        self._repeats = []
        for position, term in enumerate(atom.arguments):
            if isinstance(term, Variable) and term not in bound and first.setdefault(term.name, position) != position:
                self._repeats.append((first[term.name], position))
        self._outputs = [(name, position) for name, position in first.items() if name in live]
        self._arity = len(atom.arguments)
        self.is_test = not first

    def scan(self, batch: Batch, windows: Windows, whole: bool = False) -> Iterator[Batch]:
        """The first step of a join: the goal's window, slice by slice unless nothing follows."""
        window = windows[self._goal] or range(self._relation.size)
        length = max(len(window), 1) if whole else BATCH_ROWS
        for start in range(window.start, window.stop, length):
            end = min(window.stop, start + length)
            column = [self._relation.column(position)[start:end] for position in range(self._arity)]
            found = Batch(end - start, {name: column[position] for name, position in self._outputs})
            if self._goal in self._live:
                found.columns[self._goal] = np.arange(start, end, dtype=np.int32)
            tests = [column[position] == code for position, code in zip(self._pattern, self._key)]
            tests += [column[first] == column[second] for first, second in self._repeats]
            tests += [] if self._relation.present is None else [self._relation.present[start:end]]
            yield found.where(np.logical_and.reduce(tests)) if tests else found

    def present(self, batch: Batch, windows: Windows) -> Iterable[Batch]:
        rows = self._relation.find(batch.operands(self._key), batch.size)
        window = windows[self._goal]
        # Read as unsigned, the -1 of a missing row is beyond every window.
        found = rows.view(np.uint32) < (self._relation.size if window is None else window.stop)
        return [self._with_rows(batch, rows).where(found)]

    def absent(self, batch: Batch, _: Windows) -> Iterable[Batch]:
        return [batch.where(self._relation.find(batch.operands(self._key), batch.size) < 0)]

    def optional(self, batch: Batch, _: Windows) -> Iterable[Batch]:
        """Keeps every binding, with -1 for a missing row."""
        return [self._with_rows(batch, self._relation.find(batch.operands(self._key), batch.size))]

    def expand(self, batch: Batch, windows: Windows) -> Iterator[Batch]:
        relation, window = self._relation, windows[self._goal]
        index = relation.index(self._pattern)
        starts, counts = index.lookup(batch.operands(self._key), batch.size)
        if not (self._outputs or self._repeats or self._goal in self._live) and relation.present is None:
            counts = np.minimum(counts, 1)  # a group's first row is its oldest, and one witness is enough
        grouped, newest = index.rows, relation.size
        carried = [key for key in batch.columns if key in self._live]
        for parents, places in expansions(starts, counts, self._place):
            rows = grouped.take(places)
            tests = [relation.column(a).take(rows) == relation.column(b).take(rows) for a, b in self._repeats]
            if window is not None and window.stop < newest:
                tests.append(rows < window.stop)
            if relation.present is not None:
                tests.append(relation.present.take(rows))
            if tests:
                passed = np.logical_and.reduce(tests)
                parents, rows = parents[passed], rows[passed]
            found = batch.take(parents, carried)
            for name, position in self._outputs:
                found.columns[name] = relation.column(position).take(rows)
            yield self._with_rows(found, rows)

    def count(self, batch: Batch) -> int:
        """At most the number of rows that `expand` yields."""
        counts = self._relation.index(self._pattern).lookup(batch.operands(self._key), batch.size)[1]
        return 0 if self._repeats or self._relation.present is not None else int(counts.sum())

    def _with_rows(self, batch: Batch, rows: Array) -> Batch:
        return batch.adding(self._goal, rows) if self._goal in self._live else batch


class Distinct:
    """Drops the bindings that repeat earlier ones in the variables that still matter."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._keys = keys
        self._windows: Windows | None = None
        self._seen = Relation(len(keys))

    def __call__(self, batch: Batch, windows: Windows) -> Iterable[Batch]:
        if batch.size < _ROWS_WORTH_DEDUPLICATING:
            return [batch]
        if windows is not self._windows:
            self._windows, self._seen = windows, Relation(len(self._keys))
        before = self._seen.size
        self._seen.insert(batch.operands(self._keys), batch.size)
        fresh = {key: self._seen.column(position)[before:] for position, key in enumerate(self._keys)}
        return [Batch(self._seen.size - before, fresh)]
