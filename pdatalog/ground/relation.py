"""Sets of rows of codes, which only grow, and their indexes. A row's number never changes."""

import math
import weakref
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from pdatalog.common.arrays import Array, mask_of, ranges, run_starts, stable_order, with_room

# A dict beats numpy on a few rows at a time, which is what deep recursion brings.
_FEW_ROWS = 64
# After this many such calls, more are likely to follow.
_SMALL_CALLS = 16
# Rows of large calls that a dict may serve, before and after that, until numpy would have been quicker.
_FIRST_DICT_WORK, _DICT_WORK = 1_000, 20_000
# An untouched page of a direct-address table costs nothing, so it may be far larger than its contents.
_DIRECT_SLOTS_PER_ROW = 512
# 128 MB of addresses.
_MOST_DIRECT_SLOTS = 1 << 25
# 4 MB, which even a small relation can afford.
_SLOTS_TOUCHED_FREELY = 1 << 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Relation:
    """Finds rows through a dict at first, then through a table of slots: direct if the codes allow, or hashed."""

    def __init__(self, arity: int) -> None:
        self.size = 0
        # The mask of the rows that count, if some facts have been removed. It must be renewed after an `insert`.
        self.present: Array | None = None
        self._columns = [np.zeros(4, np.int32) for _ in range(arity)]
        self._indexes: dict[tuple[int, ...], Index] = {}
        self._dict: dict[object, int] | None = {}
        self._dict_work = self._small_calls = 0
        # A slot holds a row's number plus one. `_radices` is None when the slots are hashed.
        self._slots = np.zeros(0, np.int32)
        self._radices: list[int] | None = None

    def column(self, position: int) -> Array:
        return self._columns[position][: self.size]

    def index(self, positions: tuple[int, ...]) -> Index:
        if positions not in self._indexes:
            self._indexes[positions] = Index(self, positions)
        return self._indexes[positions]

    def find(self, columns: Sequence[Array], count: int) -> Array:
        """The number of each row, or -1."""
        rows = self._find(columns, count)
        return rows if self.present is None else np.where(self.present.take(rows), rows, -1)

    def _find(self, columns: Sequence[Array], count: int) -> Array:
        if (known := self._dict_for(count)) is not None:
            return np.fromiter(map(known.get, _keys(columns, count), repeat(-1)), np.int32, count)
        if not len(self._slots):
            self._rebuild([column[:0] for column in columns], 0)
        if self._radices is None or self._in_range(columns):
            return self._probe(columns, count, adding=False)
        inside = np.all([column < radix for column, radix in zip(columns, self._radices)], axis=0)
        return np.where(inside, self._probe([column * inside for column in columns], count, adding=False), -1)

    def insert(self, columns: Sequence[Array], count: int) -> Array:
        """The number of each row, adding those that are new."""
        if (known := self._dict_for(count)) is not None:
            rows = np.array([known.setdefault(key, len(known)) for key in _keys(columns, count)], np.int32)
            if len(known) > self.size:
                self._store(rows, columns, len(known))
            return rows
        fits = 2 * (self.size + count) <= len(self._slots) if self._radices is None else self._in_range(columns)
        if not fits:
            self._rebuild(columns, count)
        return self._probe(columns, count, adding=True)

    def _dict_for(self, count: int) -> dict[object, int] | None:
        if count > _FEW_ROWS and self._dict is not None:
            self._dict_work += count
            if self._dict_work > (_DICT_WORK if self._small_calls > _SMALL_CALLS else _FIRST_DICT_WORK):
                self._dict = None
        elif count <= _FEW_ROWS:
            self._small_calls += 1
            if self._small_calls == _SMALL_CALLS + 1 and self._dict is None and self.size <= _DICT_WORK:
                stored = [self.column(position) for position in range(len(self._columns))]
                self._dict, self._dict_work = dict(zip(_keys(stored, self.size), range(self.size))), 0
                self._slots, self._radices = np.zeros(0, np.int32), None
        return self._dict

    def _in_range(self, columns: Sequence[Array]) -> bool:
        return all(column.max(initial=0) < radix for column, radix in zip(columns, self._radices or ()))

    def _store(self, rows: Array | slice, columns: Sequence[Array], size: int) -> None:
        if self._columns and size > len(self._columns[0]):
            self._columns = [with_room(column, size) for column in self._columns]
        for stored, column in zip(self._columns, columns):
            stored[rows] = column
        self.size = size

    def _rebuild(self, coming: Sequence[Array], count: int) -> None:
        stored = [self.column(position) for position in range(len(coming))]
        largest = [int(max(old.max(initial=0), new.max(initial=0))) for old, new in zip(stored, coming)]
        radices = [code + code // 4 + 1 for code in largest]
        rows = self.size + count
        slots = math.prod(radices)
        spare = _DIRECT_SLOTS_PER_ROW * rows
        if rows < _DICT_WORK and coming:
            # Few rows are worth only few pages, and the first column decides which are touched.
            firsts = int(mask_of(np.append(stored[0], coming[0]), radices[0]).sum())
            spare = _SLOTS_TOUCHED_FREELY * radices[0] // max(firsts, 1)
        direct = slots <= max(min(spare, _MOST_DIRECT_SLOTS), 8 * rows)
        self._radices = radices if direct else None
        self._slots = np.zeros(slots if direct else 1 << (3 * rows + 4).bit_length(), np.int32)
        tickets = np.arange(1, self.size + 1, dtype=np.int32)
        places = self._home(stored, self.size)
        while len(tickets):
            free = self._slots.take(places) == 0
            self._slots[places[free]] = tickets[free]
            lost = self._slots.take(places) != tickets
            tickets, places = tickets[lost], (places[lost] + 1) & (len(self._slots) - 1)

    def _home(self, columns: Sequence[Array], count: int) -> Array:
        if not columns:
            return np.zeros(count, np.int64)
        places = columns[0].astype(np.int64)
        if self._radices is not None:
            for column, radix in zip(columns[1:], self._radices[1:]):
                places *= radix
                places += column
            return places
        bits = places.view(np.uint64)
        for column in columns[1:]:
            bits *= _MIXER
            bits ^= bits >> np.uint64(29)
            places += column
        bits *= _MIXER
        bits >>= np.uint64(65 - len(self._slots).bit_length())
        return places

    def _probe(self, columns: Sequence[Array], count: int, adding: bool) -> Array:
        """Linear probing, a step for all rows at a time."""
        places = self._home(columns, count)
        result = found = self._occupants(places, columns, adding)
        pending: Array | None = None
        while self._radices is None:
            clash = np.zeros(len(found), bool)
            for stored, column in zip(self._columns, columns):
                clash |= stored.take(found) != column
            clashes = (clash & (found >= 0)).nonzero()[0]
            if not len(clashes):
                break
            pending = clashes if pending is None else pending.take(clashes)
            columns = [column.take(clashes) for column in columns]
            places = (places.take(clashes) + 1) & (len(self._slots) - 1)
            result[pending] = found = self._occupants(places, columns, adding)
        return result

    def _occupants(self, places: Array, columns: Sequence[Array], adding: bool) -> Array:
        """The row in each slot. When adding, one of the rows that reach an empty slot takes it."""
        found = self._slots.take(places)
        if adding and len(empty := (found == 0).nonzero()[0]):
            wanted = places.take(empty)
            self._slots[wanted] = empty
            winners = empty.compress(self._slots.take(wanted) == empty)
            start, end = self.size, self.size + len(winners)
            self._slots[places.take(winners)] = np.arange(start + 1, end + 1, dtype=np.int32)
            self._store(slice(start, end), [column.take(winners) for column in columns], end)
            found[empty] = self._slots.take(wanted)
        found -= 1
        return found


class Index:
    """The rows of a relation, grouped by some columns. Each group is a segment of `rows` with room to grow."""

    def __init__(self, relation: Relation, positions: tuple[int, ...]) -> None:
        self.rows = np.zeros(0, np.int32)
        # Without a cycle, both are freed as soon as they are dropped.
        self._relation: Relation = weakref.proxy(relation)
        self._positions = positions
        self._groups = Relation(len(positions))
        self._covered = self._used = 0
        # One entry more than there are groups, so that group -1 is empty.
        self._starts, self._counts, self._room = np.zeros((3, 1), np.int64)

    def fan_out(self) -> float:
        self._catch_up()
        return self._covered / max(1, self._groups.size)

    def lookup(self, columns: Sequence[Array], count: int) -> tuple[Array, Array]:
        """Where each key's segment starts, and its length."""
        self._catch_up()
        groups = self._groups.find(columns, count)
        return self._starts.take(groups), self._counts.take(groups)

    def _catch_up(self) -> None:
        first, count = self._covered, self._relation.size - self._covered
        if not count:
            return
        self._covered += count
        groups = self._groups.insert([self._relation.column(p)[first:] for p in self._positions], count)
        if self._groups.size >= len(self._starts):
            tables = self._starts, self._counts, self._room
            self._starts, self._counts, self._room = (with_room(t, self._groups.size + 1) for t in tables)
        order = stable_order(groups)
        groups = groups.take(order)
        bounds = run_starts([groups], count)
        touched, added = groups.take(bounds[:-1]), bounds[1:] - bounds[:-1]
        held = self._counts.take(touched)
        full = held + added > self._room.take(touched)
        if full.any():
            self._move(touched[full], held[full], (2 * held + added)[full])
        self.rows[ranges(self._starts.take(touched) + held, added)] = order + first
        self._counts[touched] = held + added

    def _move(self, groups: Array, held: Array, room: Array) -> None:
        ends = self._used + room.cumsum()
        self._used = int(ends[-1])
        self.rows = with_room(self.rows, self._used)
        if held.any():
            self.rows[ranges(ends - room, held)] = self.rows[ranges(self._starts[groups], held)]
        self._starts[groups], self._room[groups] = ends - room, room


def _keys(columns: Sequence[Array], count: int) -> Iterable[object]:
    if len(columns) == 1:
        return columns[0].tolist()
    return zip(*[column.tolist() for column in columns]) if columns else repeat((), count)
