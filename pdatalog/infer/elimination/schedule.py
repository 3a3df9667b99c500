"""The products and sums that eliminate a network's variables, with their cost known in advance."""

from collections.abc import Sequence
from typing import NamedTuple

from pdatalog.infer.elimination.network import Network
from pdatalog.infer.elimination.order_search import CELLS_PER_SECOND, Elimination, bag_cells, find_order
from pdatalog.infer.elimination.tables import LEVEL, Scope, scope_of
from pdatalog.infer.problem import TooHard
from pdatalog.infer.settings import poll

# With this many levels a bag's table is never built, if the run is long enough to pay for compiled code.
_WIDE_LEVELS = 7
_CELLS_WORTH_COMPILING = 6e6
# In a smaller bag, grouping the tables costs more than it saves.
_CELLS_WORTH_PACKING = 4096
# A larger bag is not built if it has this many times the cells of the tables that go in and come out.
_CELLS_WORTH_CONTRACTING, _GAIN_WORTH_CONTRACTING = 1e5, 2
# Rough costs for the forecast: the compiled walk, numpy's calls, and a backward step in forward steps.
_WIDE_CELLS_PER_SECOND = 6e8
_SECONDS_PER_STEP = 2e-5
_BACKWARD_COST = 2.5


class Step(NamedTuple):
    """Multiplies tables over `scope`, and sums out `eliminated`, if set. Its result is the next table."""

    inputs: tuple[int, ...]
    scope: Scope
    result: Scope
    eliminated: int | None
    # The accumulators that both inputs have.
    accumulators: tuple[int, ...] = ()
    # The number of entries, if the first input is sparse and is used as such.
    entries: int | None = None
    # The cells that go in and come out, if in doubles the step is a product of matrices.
    contracted: int | None = None

    def cells(self, compiled: bool) -> float:
        """What its time and its memory grow with."""
        return self.entries or (compiled and self.contracted) or self.scope.cells * 1.5 ** len(self.accumulators)


class Schedule:
    """Variables are renumbered in the order of their elimination. Tables are the factors, then the results."""

    def __init__(self, network: Network, seconds: float) -> None:
        sizes = network.sizes
        asked = {variable for variable, _ in network.queries if sizes[variable] != 1}
        # With its one query last, an acyclic network needs no backward pass.
        last = min(asked) if len(asked) == 1 and LEVEL not in sizes else None
        scopes = [factor.variables for factor in network.factors]
        elimination = find_order(sizes, scopes, last, seconds * CELLS_PER_SECOND)
        order = [variable for variable, _ in elimination]
        self.compiled = _wide_cells(elimination, sizes) > _CELLS_WORTH_COMPILING
        self.number = {variable: turn for turn, variable in enumerate(order)}
        self.sizes = [sizes[variable] for variable in order]
        self.accumulators = {self.number[variable] for variable in network.accumulators}
        self.asked = {self.number[variable] for variable in asked}
        self._is_signed = LEVEL in sizes
        self.steps: list[Step] = []
        self._variables = [frozenset(map(self.number.__getitem__, scope)) for scope in scopes]
        self.scopes = [scope_of(variables, self.sizes) for variables in self._variables]
        self._cells = [scope.cells for scope in self.scopes]
        self._entries = {table: f.entries for table, f in enumerate(network.factors) if f.entries}
        self._first_result = len(scopes)

        buckets: list[list[int]] = [[] for _ in order]
        for table, variables in enumerate(self._variables):
            if variables:
                buckets[min(variables)].append(table)
        for variable, tables in enumerate(buckets):
            poll()
            self._add_bucket(variable, tables)
            if rest := self._variables[-1]:
                buckets[min(rest)].append(len(self.scopes) - 1)
        self._mark_backward()

    def is_wide(self, step: Step) -> bool:
        return self.compiled and _can_be_wide(step.scope, step.eliminated) and not step.accumulators

    def seconds(self, batch: int, compiled: bool = True) -> float:
        return sum(map(sum, self.step_seconds(batch, compiled)))

    def step_seconds(self, batch: int, compiled: bool) -> tuple[list[float], list[float]]:
        """For the forward pass and the backward one, in the order of their steps."""
        forward = []
        for step in self.steps:
            cells = batch * step.cells(compiled) * max(1, len(step.inputs) - 1)
            rate = _WIDE_CELLS_PER_SECOND if compiled and self.is_wide(step) else CELLS_PER_SECOND
            forward.append(cells / rate + _SECONDS_PER_STEP)
        numbered = enumerate(forward, self._first_result)
        return forward, [_BACKWARD_COST * seconds for table, seconds in numbered if table in self.backward][::-1]

    def peak_cells(self, compiled: bool = True) -> float:
        """The most cells alive at once, for one problem of a batch."""
        alive = peak = float(sum(self._entries.get(t, self._cells[t]) for t in range(self._first_result)))
        for table, step in enumerate(self.steps, self._first_result):
            inputs = sum(self._cells[source] for source in step.inputs if source not in self._entries)
            working = 3.0 * inputs if compiled and self.is_wide(step) else 4 * step.cells(compiled)
            alive += self._cells[table]
            peak = max(peak, alive + working)
            alive -= 0 if table in self.backward else inputs
        return peak

    def _add_bucket(self, variable: int, tables: list[int]) -> None:
        variables = frozenset().union(*[self._variables[table] for table in tables])
        tables.sort(key=self._cells.__getitem__)
        largest = tables[-1]
        if largest in self._entries and self._variables[largest] == variables:
            self._add_step([largest, *([self._chain(tables[:-1])] if tables[1:] else [])], variable, sparse=True)
            return
        if not self.accumulators.isdisjoint(variables):
            # Small tables go into a large one singly: each shared accumulator makes a product half as dear again.
            tables.reverse()
        elif len(tables) > 2 and (cells := bag_cells(variables, self.sizes)) > _CELLS_WORTH_PACKING:
            tables = self._packed(tables, cells)
            if self.compiled and _can_be_wide(scope_of(variables, self.sizes), variable):
                self._add_step(tables, variable)
                return
        self._add_step([self._chain(tables[:-1]), tables[-1]] if tables[1:] else tables, variable)

    def _packed(self, tables: list[int], cells: int) -> list[int]:
        """Multiply tables in groups that stay much smaller than the bag, or no larger than one member."""
        groups: list[tuple[frozenset[int], list[int]]] = []
        limit = min(cells // 8, 200_000)
        for table in reversed(tables):
            variables = self._variables[table]
            for index, (held, members) in enumerate(groups):
                if bag_cells(held | variables, self.sizes) <= limit or variables == held:
                    groups[index] = held | variables, [table, *members]
                    break
            else:
                groups.append((variables, [table]))
        return sorted([self._chain(members) for _, members in groups], key=self._cells.__getitem__)

    def _chain(self, tables: Sequence[int]) -> int:
        result = tables[0]
        for table in tables[1:]:
            result = self._add_step([result, table], None)
        return result

    def _add_step(self, inputs: list[int], eliminated: int | None, sparse: bool = False) -> int:
        first, last = self._variables[inputs[0]], self._variables[inputs[-1]]
        variables = first.union(*[self._variables[table] for table in inputs[1:]])
        scope = self.scopes[inputs[-1]] if variables == last else scope_of(variables, self.sizes)
        shared = tuple(sorted(first & last & self.accumulators)) if self.accumulators and inputs[1:] else ()
        result = scope
        if eliminated is not None:
            variables -= {eliminated}
            axis = int(self.sizes[eliminated] != LEVEL)
            result = Scope(scope.discrete[axis:], scope.levels if axis else scope.levels[:-1], scope.shape[axis:])
        entries = self._entries[inputs[0]] if sparse else None
        step = Step(tuple(inputs), scope, result, eliminated, shared, entries)
        self.steps.append(
            step if self._is_signed or scope.cells <= _CELLS_WORTH_CONTRACTING else self._contracted(step)
        )
        for table in inputs[sparse:]:
            self._entries.pop(table, None)
        self._variables.append(variables)
        self.scopes.append(result)
        self._cells.append(result.cells)
        return len(self.scopes) - 1

    def _contracted(self, step: Step) -> Step:
        is_plain = not (step.entries or step.accumulators or step.eliminated in self.accumulators)
        cells = step.result.cells + sum(self._cells[table] for table in step.inputs)
        pays = len(step.inputs) == 2 and step.scope.cells > _GAIN_WORTH_CONTRACTING * cells
        return step._replace(contracted=cells) if is_plain and step.eliminated is not None and pays else step

    def _mark_backward(self) -> None:
        """The steps that the backward pass visits: on the way to a query, or to a level, for the guard."""
        self.backward: set[int] = set()
        for table, step in enumerate(self.steps, self._first_result):
            wanted = step.eliminated is not None and (step.eliminated in self.asked or not self.sizes[step.eliminated])
            if wanted or not self.backward.isdisjoint(step.inputs):
                self.backward.add(table)


def _wide_cells(elimination: Elimination, sizes: Sequence[int]) -> int:
    """In all bags with many levels. Gives up on a bag that no budget allows."""
    bags = [(variable, *rest) for variable, rest in elimination if len(rest) + 1 >= _WIDE_LEVELS]
    if (cells := max((bag_cells(bag, sizes) for bag in bags), default=0)) > 10**15:
        raise TooHard(f"a table of about 10^{len(str(cells)) - 1} cells, which no memory holds")
    return sum(bag_cells(bag, sizes) for bag in bags if sum(not sizes[member] for member in bag) >= _WIDE_LEVELS)


def _can_be_wide(scope: Scope, eliminated: int | None) -> bool:
    return len(scope.levels) >= _WIDE_LEVELS and eliminated == scope.levels[-1]
