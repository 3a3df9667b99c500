"""The forward pass over a schedule, and its derivative, which gives every marginal."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.log import report_progress
from pdatalog.infer.elimination import double_double, weak_orders, wide
from pdatalog.infer.elimination.factors import Cast
from pdatalog.infer.elimination.network import Network
from pdatalog.infer.elimination.schedule import Schedule, Step
from pdatalog.infer.elimination.tables import Scope, Table, contraction, dense, product, sparse_sum, summed
from pdatalog.infer.settings import poll

# Smaller steps are over before progress could be seen.
_CELLS_WORTH_A_REPORT = 1_000_000
# Long chains of small products would underflow, and rescaling them is cheap.
_CELLS_ALWAYS_RESCALED = 64


class Vanished(Exception):
    """A table, or the sum over all worlds, came out as zero."""


class Beliefs(NamedTuple):
    # For each asked variable, the probability of each value; for a level, of true and false.
    marginals: dict[int, Array]
    # The sum, over the levels, of the terms' magnitudes divided by the total: how much rounding errors can grow.
    cancellation: Array
    # Every level's terms should add up to 1. The largest miss shows how much they did grow.
    drift: Array
    # Their product is the probability of the evidence.
    scales: list[Array]


class Passes:
    def __init__(self, network: Network, schedule: Schedule, cast: Cast, batch: int, compiled: bool) -> None:
        self._schedule, self._cast, self._batch, self._compiled = schedule, cast, batch, compiled
        self._tables: dict[int, Table] = {
            table: factor.make([schedule.number[variable] for variable in factor.variables], scope, cast)
            for table, (factor, scope) in enumerate(zip(network.factors, schedule.scopes))
        }
        self._steps = list(enumerate(schedule.steps, len(network.factors)))
        seconds = np.concatenate(schedule.step_seconds(batch, compiled)).cumsum()
        self._shares_done = iter((seconds / seconds[-1:]).tolist())
        self._marginals: dict[int, Array] = {}
        self._cancellation = self._drift = cast(np.zeros(batch))

    def run(self) -> Beliefs:
        tables, backward = self._tables, self._schedule.backward
        constants = [_nonzero(table.values[0]) for table in tables.values() if table.scope.cells == 1]
        scales = {}
        for number, step in self._steps:
            values, reads = self._forward(step, self._inputs(step, keep=number in backward))
            # A plain product is rescaled only while that is cheap; long chains of them are small ones.
            if step.eliminated is not None or values.size <= _CELLS_ALWAYS_RESCALED:
                scales[number] = _largest(values)
                values = values / scales[number]
            tables[number] = Table(step.result, values, reads)
            self._report("forward", number, step)
        adjoints: dict[int, Array] = {}
        for number, step in reversed(self._steps):
            if number in backward:
                adjoint = adjoints.pop(number) if number in adjoints else self._cast(np.ones((1, self._batch)))
                adjoint = adjoint / scales[number] if number in scales else adjoint
                wanted = [source in backward for source in step.inputs]
                found = self._backward(step, self._inputs(step, keep=False), adjoint, wanted)
                for source, derivative in zip(step.inputs, found):
                    if derivative is not None and source in backward:
                        adjoints[source] = derivative
                self._report("backward", number, step)
        marginals = {variable: double_double.rounded(chances) for variable, chances in self._marginals.items()}
        cancellation, drift, *factors = map(
            double_double.rounded, (self._cancellation, self._drift, *constants, *scales.values())
        )
        return Beliefs(marginals, cancellation, drift, factors)

    def _report(self, direction: str, number: int, step: Step) -> None:
        poll(next(self._shares_done))
        if len(step.scope.discrete) + len(step.scope.levels) > 6 and step.scope.cells > _CELLS_WORTH_A_REPORT:
            report_progress(f"eliminating, {direction}", number - self._steps[0][0], len(self._steps), "step")

    def _inputs(self, step: Step, keep: bool) -> list[Table]:
        inputs = [self._tables[source] if keep else self._tables.pop(source) for source in step.inputs]
        return [table if step.entries and table is inputs[0] else dense(table) for table in inputs]

    def _forward(self, step: Step, inputs: list[Table]) -> tuple[Array, frozenset[int]]:
        scope, variable = step.scope, step.eliminated
        reads = inputs[0].reads | inputs[-1].reads
        if step.entries:
            values = sparse_sum(inputs[0], inputs[1:], step.result)
        elif self._compiled and step.contracted:
            values = contraction(inputs[0], inputs[1], step.result)
        elif self._compiled and self._schedule.is_wide(step):
            values = wide.forward(inputs, scope, self._batch)
        else:
            values = product(inputs, scope, step.accumulators)
            if variable in self._schedule.accumulators:
                values, reads = values[0], reads - {variable}
            elif variable is not None and self._schedule.sizes[variable]:
                values = values[0] + values[1] if len(values) == 2 else values.sum(axis=0)
            elif variable is not None:
                layer = weak_orders.layer(len(scope.levels))
                values = np.add.reduceat(values * layer.signs[:, None], layer.firsts, axis=-2)
        return values, reads

    def _backward(self, step: Step, inputs: list[Table], adjoint: Array, wanted: list[bool]) -> list[Array | None]:
        scope, variable, schedule = step.scope, step.eliminated, self._schedule
        if self._compiled and schedule.is_wide(step):
            adjoints, (true, false, magnitude) = wide.backward(inputs, scope, adjoint, wanted)
            self._note_level(step, true, false, magnitude)
            return adjoints
        is_level = variable is not None and not schedule.sizes[variable]
        # The smallest input holds the eliminated variable too, so its adjoint gives the marginal.
        probe = len(inputs) - 1 if step.entries else min(range(len(inputs)), key=lambda i: inputs[i].values.size)
        asked = variable in schedule.asked and not is_level
        outer = self._spread(step, inputs, adjoint)
        if is_level:
            self._weigh_level(step, inputs, outer)
        found: list[Array | None] = []
        for position, table in enumerate(inputs):
            others = inputs[:position] + inputs[position + 1 :]
            if (step.entries and position == 0) or not (wanted[position] or (asked and position == probe)):
                found.append(None)
            elif step.entries:
                found.append(sparse_sum(inputs[0], [outer], table.scope))
            elif self._compiled and step.contracted:
                found.append(contraction(outer, others[0], table.scope))
            else:
                values = product([outer, *others], scope, step.accumulators)
                values = np.broadcast_to(values, (*scope.shape, *values.shape[-2:])) if not others else values
                found.append(summed(values, scope, table.scope))
        if asked and variable is not None:
            alone = Scope((variable,), (), scope.shape[:1])
            if (derivative := found[probe]) is None:
                weights = sparse_sum(inputs[0], [outer], alone)
            else:
                weights = summed(derivative * inputs[probe].values, inputs[probe].scope, alone)
            self._marginals[variable] = weights[:, 0] / _nonzero(weights[:, 0].sum(axis=0))
        return found

    def _spread(self, step: Step, inputs: list[Table], adjoint: Array) -> Table:
        """The adjoint of the product, from that of its sum."""
        scope, variable, accumulators = step.scope, step.eliminated, self._schedule.accumulators
        # An adjoint reads the accumulators that its table does not.
        reads = frozenset(step.accumulators) - inputs[0].reads - inputs[-1].reads
        if variable in accumulators:
            return Table(scope, np.stack([adjoint, np.zeros_like(adjoint)]), reads)
        if variable is None or self._schedule.sizes[variable]:
            return Table(step.result, adjoint, reads)
        layer = weak_orders.layer(len(scope.levels))
        return Table(scope, adjoint.repeat(layer.widths, axis=-2) * layer.signs[:, None], reads)

    def _weigh_level(self, step: Step, inputs: list[Table], outer: Table) -> None:
        terms = outer.values * product(inputs, step.scope, step.accumulators)
        layer = weak_orders.layer(len(step.scope.levels))
        terms = terms.reshape(-1, *terms.shape[-2:])
        magnitude = np.abs(terms).sum(axis=(0, 1))
        tops = layer.firsts + layer.widths - 1
        false = terms[:, tops].sum(axis=(0, 1))
        terms[:, tops] = 0
        self._note_level(step, terms.sum(axis=(0, 1)), false, magnitude)

    def _note_level(self, step: Step, true: Array, false: Array, magnitude: Array) -> None:
        assert step.eliminated is not None
        self._marginals[step.eliminated] = np.stack([true, false]) / _nonzero(true + false)
        self._cancellation = self._cancellation + magnitude / abs(true + false)
        self._drift = np.maximum(self._drift, abs(true + false - 1))


def _largest(values: Array) -> Array:
    flat = values.reshape(-1, values.shape[-1])
    return _nonzero(abs(flat).max(axis=0) if flat.size < 1000 else np.maximum(flat.max(axis=0), -flat.min(axis=0)))


def _nonzero(divisors: Array) -> Array:
    if not divisors.all():
        raise Vanished
    return divisors
