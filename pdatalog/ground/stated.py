"""The facts of a grounder, loaded when they are first read and kept up to date from then on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.ground.constants import Constants
from pdatalog.ground.derivations import Block
from pdatalog.ground.log import DerivationLog
from pdatalog.ground.relation import Relation
from pdatalog.language.facts import Cut, whole_of
from pdatalog.language.syntax import Facts, Predicate


class _Loaded(NamedTuple):
    """A table, its rows in the relation, its ground rules if they are logged, and the mask of those that count."""

    facts: Facts
    rows: Array | slice
    block: Block | None
    kept: Array | None = None


class StatedFacts:
    def __init__(
        self,
        constants: Constants,
        log: DerivationLog,
        exclusive: Mapping[Predicate, tuple[int, ...]],
        is_logged: Callable[[Predicate], bool],
    ) -> None:
        self._constants, self._log, self._exclusive, self._is_logged = constants, log, exclusive, is_logged
        self.tables: dict[Predicate, list[Facts]] = {}
        self._loaded: dict[Predicate, list[_Loaded]] = {}
        # The rows that have been loaded at first, and by changes.
        self.first_rows = self.later_rows = 0

    def add(self, tables: Iterable[Facts]) -> None:
        for facts in tables:
            self.tables.setdefault(facts.predicate, []).append(facts)

    def load(self, predicate: Predicate, relation: Relation) -> None:
        if predicate in self.tables:
            self._loaded[predicate] = [self._load(facts, relation, counted=True) for facts in self.tables[predicate]]
            self.first_rows += relation.size

    def forget(self, predicate: Predicate) -> None:
        self._loaded.pop(predicate, None)

    def replace(self, tables: Iterable[Facts], relations: Mapping[Predicate, Relation]) -> set[Predicate]:
        """Returns the predicates among these `relations` that have gained or lost a row; a weight is no matter."""
        before, self.tables = self.tables, {}
        self.add(tables)
        changed = set()
        for predicate in (before.keys() | self.tables.keys()) & relations.keys():
            old, new = (list(map(_identity, each.get(predicate, ()))) for each in (before, self.tables))
            if old != new and self._reload(predicate, relations[predicate]):
                changed.add(predicate)
        self._constants.remember_only(facts.values for each in self.tables.values() for facts in each)
        return changed

    def _reload(self, predicate: Predicate, relation: Relation) -> bool:
        before, unused = self._loaded.get(predicate, []), defaultdict[object, list[_Loaded]](list)
        for each in before:
            unused[_identity(each.facts)].append(each)
        after = self._loaded[predicate] = []
        size = relation.size
        for facts in self.tables.get(predicate, ()):
            # One cut of a table is likely to be followed by another, so it is the whole that gets loaded.
            kept = None
            if isinstance(cut := facts.locate, Cut) and not unused[_identity(facts)]:
                facts = whole_of(facts)._replace(predicate=predicate, values=facts.values)
                kept = mask_of(cut.rows, facts.size)
            if same := unused[_identity(facts)]:
                loaded = same.pop()
            else:
                loaded = self._load(facts, relation, counted=False)
                self.later_rows += facts.size
            if loaded.block and kept is not loaded.kept:
                self._log.keep_facts(loaded.block, kept)
            after.append(loaded._replace(kept=kept))
        self._log.remove(predicate, [each.block for same in unused.values() for each in same if each.block])
        self._log.recount(predicate)
        present = _presence(after, relation.size)
        if relation.size == size and np.array_equal(present, _presence(before, size)):
            return False
        relation.present = None if present.all() else present
        return True

    def _load(self, facts: Facts, relation: Relation, counted: bool) -> _Loaded:
        columns = [self._constants.encode_once(facts.values).take(column) for column in facts.columns]
        first, rows, block = relation.size, relation.insert(columns, facts.size), None
        if self._is_logged(facts.predicate):
            key = self._exclusive.get(facts.predicate)
            block = self._log.add_facts(facts, rows, None if key is None else [columns[i] for i in key], counted)
        # Most tables fill their relation in order, and their row numbers need no memory.
        in_order = relation.size - first == facts.size and bool((rows[1:] > rows[:-1]).all())
        return _Loaded(facts, slice(first, relation.size) if in_order else rows, block)


def _identity(facts: Facts) -> object:
    return id(facts.values), id(facts.columns), id(facts.weights)


def _presence(tables: list[_Loaded], size: int) -> Array:
    present = np.zeros(size, bool)
    for _, rows, _, kept in tables:
        if isinstance(rows, slice):
            present[rows] |= True if kept is None else kept
        else:
            present[rows if kept is None else rows[kept]] = True
    return present
