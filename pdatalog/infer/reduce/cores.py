"""What is left after simplifying, as independent parts; those of one shape are taken together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, Numbering, mask_of, offsets, row_order, run_starts
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.problem import UNOBSERVED, Problem
from pdatalog.infer.reduce.separation import by_label, end_to_end, independent_parts


class Cores(NamedTuple):
    """Parts of one shape. The weights have a column for each distinct part; `problem` has those of the first."""

    problem: Problem
    shape: bytes
    fires: Array
    fails: Array
    # For each part: its column, the factor on its answers, and the atom of each query in the whole.
    columns: Array
    scales: Array
    atoms: Array


def cores_of(problem: Problem) -> tuple[Problem, list[Cores]]:
    """The problem with its parts laid end to end, and those parts, small ones first."""
    whole, copies = end_to_end(problem, independent_parts(problem.program))
    program = whole.program
    bounds = [copies.starts, program.rule_starts[copies.starts], program.read_starts[copies.starts]]
    sizes = [np.diff(each) for each in bounds]
    parts = row_order(sizes[::-1], len(sizes[0]))
    runs = run_starts([size[parts] for size in sizes], len(parts))
    asked = mask_of(whole.queries, program.atom_count)
    cores: list[Cores] = []
    for alike in np.split(parts, runs[1:-1]) if len(parts) else []:
        spans = [starts[alike, None] + np.arange(size[alike[0]]) for starts, size in zip(bounds, sizes)]
        cores += _by_shape(whole, asked, *spans)
    return whole, cores


def _by_shape(whole: Problem, asked: Array, atoms: Array, rules: Array, literals: Array) -> Iterator[Cores]:
    """The spans have a row for each part."""
    program, first = whole.program, atoms[:, :1]
    choice = program.choice[atoms]
    fields = [
        program.rule_starts[atoms + 1] - program.rule_starts[atoms],
        program.lengths[rules],
        program.literals[literals] - 2 * first,
        np.where(choice < 0, -1, choice - first),
        program.kind[atoms],
        whole.evidence[atoms],
        asked[atoms],
    ]
    shapes = Numbering[bytes]()
    order, starts = by_label(shapes(map(bytes, np.hstack(fields, dtype=np.int32))))
    for shape, parts in zip(shapes.items, np.split(order, starts[1:-1])):
        counts, lengths, bodies, choice, kind, evidence, is_asked = (field[parts[0]] for field in fields)
        fires, fails = program.fires[rules[parts]], program.fails[rules[parts]]
        scales = np.stack([np.ones(len(parts)), np.zeros(len(parts))])
        sources = (lengths == 0).nonzero()[0]
        if len(sources) == 1 and (evidence == UNOBSERVED).all() and not (bodies & 1).any():
            # Everything needs this one event, so parts that differ only in its weight are the same part.
            scales = np.stack([fires[:, sources[0]], fails[:, sources[0]]])
            fires[:, sources[0]], fails[:, sources[0]] = 1, 0
        columns = Numbering[bytes]()(map(bytes, np.hstack([fires, fails])))
        distinct = np.unique(columns, return_index=True)[1]
        part = GroundProgram(
            offsets(counts), offsets(lengths), bodies.astype(np.int32), fires[0], fails[0],
            choice.astype(np.int32), kind,
        )  # fmt: skip
        problem = Problem(part, is_asked.nonzero()[0].astype(np.int32), evidence)
        yield Cores(problem, shape, fires[distinct].T, fails[distinct].T, columns, scales, atoms[parts][:, is_asked])
