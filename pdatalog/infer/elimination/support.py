"""Drops the values that the evidence leaves no support for, which makes every table over their variables smaller."""

from collections.abc import Sequence

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.infer.elimination.factors import IMPOSSIBLE, Sparse
from pdatalog.infer.elimination.network import Network, NetworkBuilder
from pdatalog.infer.elimination.order_search import rough_cells
from pdatalog.infer.problem import UNOBSERVED, ImpossibleEvidence, Problem
from pdatalog.infer.settings import poll

# Fewer cells are summed sooner than the network is built again.
_CELLS_WORTH_NARROWING = 1e7
# With fewer, the network is so nearly a tree that its width need not be measured.
_FEWEST_LOOPS = 4


def narrowest_network(problem: Problem, fires: Array, fails: Array) -> Network:
    """The weights have a column for each problem of a batch."""
    builder = NetworkBuilder(problem, fires, fails)
    sizes, _, factors, _ = network = builder.network
    # Unit propagation has seen to Boolean variables.
    if not len(problem.observed) or not builder.constraints or max(sizes) <= 2:
        return network
    scopes = [factor.variables for factor in factors if factor.variables]
    loops = sum(map(len, scopes)) - len(scopes) - sum(size != 1 for size in sizes) + 1
    if loops < _FEWEST_LOOPS or rough_cells(sizes, scopes) < _CELLS_WORTH_NARROWING:
        return network
    possible, evidence = _supported(sizes, builder.constraints), problem.evidence.copy()
    for atom in (evidence == UNOBSERVED).nonzero()[0].tolist():
        variable, value = builder.variables.known(atom)
        if value != IMPOSSIBLE and (not possible[variable][value] or possible[variable].sum() == 1):
            evidence[atom] = possible[variable][value]
    if (evidence == problem.evidence).all():
        return network
    return NetworkBuilder(problem._replace(evidence=evidence), fires, fails).network


def _supported(sizes: Sequence[int], constraints: Sequence[tuple[Sequence[int], Array | Sparse]]) -> list[Array]:
    """For each variable, the mask of the values that every table has a cell for: arc consistency."""
    possible = [np.ones(size, bool) for size in sizes]
    cells = [
        (variables, table.coordinates if isinstance(table, Sparse) else table.any(axis=-1).nonzero())
        for variables, table in constraints
    ]
    left = None
    while left != (left := sum(map(np.count_nonzero, possible))):
        # Back and forth, as news travels both ways.
        cells.reverse()
        for variables, coordinates in cells:
            poll()
            alive = np.all([possible[variable][values] for variable, values in zip(variables, coordinates)], axis=0)
            if not alive.any():
                raise ImpossibleEvidence
            for variable, values in zip(variables, coordinates):
                possible[variable] = mask_of(values[alive], sizes[variable])
    return possible
