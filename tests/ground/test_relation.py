"""Relations and their indexes against dicts and lists, at sizes that pass through every way of finding rows."""

from collections import defaultdict

import numpy as np
from hypothesis import given, settings, strategies as st

from pdatalog.ground.relation import Relation


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([3, 200, 10**9]))
def test_rows_keep_their_numbers(seed, arity, spread):
    rng = np.random.default_rng(seed)
    relation, numbers, by_first = Relation(arity), {}, defaultdict(list)
    for step, count in enumerate(rng.choice([1, 50, 3000, 15_000], 5).tolist(), 1):
        # Codes grow as a run goes on.
        columns = list(rng.integers(0, spread * step // 3 + 1, (arity, count), np.int32))
        rows = list(zip(*[column.tolist() for column in columns]))
        assert relation.find(columns, count).tolist() == [numbers.get(row, -1) for row in rows]
        for row, number in zip(rows, relation.insert(columns, count).tolist()):
            if row not in numbers:
                by_first[row[0]].append(number)
            assert numbers.setdefault(row, number) == number
        stored = zip(*[relation.column(position).tolist() for position in range(arity)])
        assert {row: number for number, row in enumerate(stored)} == numbers

        index, keys = relation.index((0,)), columns[0][:40] + np.int32(step % 2)
        for key, start, length in zip(keys.tolist(), *index.lookup([keys], len(keys))):
            assert index.rows[start : start + length].tolist() == sorted(by_first[key])
