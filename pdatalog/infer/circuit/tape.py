"""Arithmetic circuits as tapes of one instruction: add the product of two nodes to a third.

Nothing is subtracted on the way to a probability, so every one keeps its relative precision. The derivatives of a tape
are another tape.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.kernels import Kernel
from pdatalog.infer.problem import TooHard

# The nodes that hold these numbers.
ZERO, ONE = 0, 1
# With their derivatives, and those of the derivatives, these take about a gigabyte.
_MOST_TERMS = 12e6
# Terms that can be recorded in a second, roughly.
_TERMS_PER_SECOND = 3e6
# Cases that run side by side fill the processor's vectors, while their nodes stay within these bytes.
_MOST_LANES, _BYTES_PER_RUN, _DOUBLES_PER_LINE = 64, 2e8, 8
# No product of two numbers above the first underflows, and no underflow matters to a sum above the second.
_SAFE_FACTOR, _SAFE_SUM = 1e-150, 1e-280

# What each output's share is worth in some of the cases, given their shares.
type Worth = Callable[[slice, Array], Array]


class Crowded(TooHard):
    """There is no room for more terms."""


class Recorder:
    """Nodes are numbers, and come in arrays of any shape; the first axis is the one that is summed."""

    def __init__(self, seconds: float) -> None:
        self.size, self._terms = ONE + 1, [np.zeros((0, 3), np.int32)]
        self.room, self._time = _MOST_TERMS, seconds * _TERMS_PER_SECOND

    def new(self, *shape: int) -> Array:
        first, self.size = self.size, self.size + math.prod(shape)
        return np.arange(first, self.size, dtype=np.int32).reshape(shape)

    def spend(self, terms: float, seconds: float = 0) -> None:
        """Raises unless there is room for so many more terms, and time for them and for this other work."""
        self.room -= terms
        if self.room < 0:
            raise Crowded("too large a circuit")
        self._time -= terms + seconds * _TERMS_PER_SECOND
        if self._time < 0:
            raise TooHard("more time for a circuit")

    @contextmanager
    def within(self, terms: float) -> Iterator[None]:
        """Allows only so many more terms, and takes them back if they are not enough."""
        size, count, room = self.size, len(self._terms), self.room
        self.room = min(terms, room)
        try:
            yield
        except Crowded:
            self.size, self._terms[count:], self.room = size, [], room
            raise
        self.room += room - min(terms, room)

    def add(self, targets: Array, left: Array | int, right: Array | int) -> None:
        terms = np.empty((*targets.shape, 3), np.int32)
        terms[..., 0], terms[..., 1], terms[..., 2] = targets, left, right
        terms = terms.reshape(-1, 3)
        self._terms.append(terms if terms.all() else terms[terms.all(axis=1)])

    def products(self, left: Array, right: Array) -> Array:
        is_plain = np.minimum(left, right) <= ONE
        if is_plain.all():
            return left * right
        self.add(nodes := self.new(*is_plain.shape), left, right)
        return np.where(is_plain, left * right, nodes)

    def sums(self, groups: Array, count: int, left: Array, right: Array) -> Array:
        """For each of `count` groups, the sum of its products."""
        nodes, members = self.new(count, *left.shape[1:]), np.bincount(groups, minlength=count)
        nodes[members == 0] = ZERO
        if (alone := members[groups] == 1).any():
            nodes[groups[alone]] = self.products(left[alone], right[alone])
            groups, left, right = groups[~alone], left[~alone], right[~alone]
        self.add(nodes[groups], left, right)
        return nodes

    def running(self, nodes: Array, firsts: Array, multiply: bool) -> tuple[Array, Array]:
        """The products or sums before each node, and up to it. They start afresh at the positions `firsts`."""
        after = self.new(*nodes.shape)
        after[firsts] = nodes[firsts]
        before, later = np.roll(after, 1, axis=0), ~mask_of(firsts, len(nodes))
        before[firsts] = ONE if multiply else ZERO
        if multiply:
            self.add(after[later], before[later], nodes[later])
        else:
            self.add(after[later].repeat(2, axis=0), np.hstack([before, nodes])[later].reshape(-1, nodes.shape[1]), ONE)
        return before, after

    def derivatives(self, totals: Array, nodes: Array) -> int:
        """Records the derivatives of the sum of `totals` for these nodes. Each is so many nodes after its own."""
        tape, shift = self.tape(totals), self.size
        self.add(totals + shift, ONE, ONE)
        self._terms.append(_reversed(tape, nodes, shift))
        self.size *= 2
        return shift

    def tape(self, outputs: Array) -> Array:
        """The terms that these nodes need."""
        self._terms = [tape := np.concatenate(self._terms)]
        needed = mask_of(outputs, self.size)
        _mark_needed(tape, needed)
        return tape[needed[tape[:, 0]]]


class Circuit:
    """Each output is a share of a total, which is another output."""

    def __init__(
        self, recorder: Recorder, constants: tuple[Array, Array], inputs: Array, outputs: Array, totals: Array
    ) -> None:
        """`constants` has nodes and their values, and `totals` where each output's total is; those come first."""
        # Outputs may be one node, and yet each needs a derivative of its own.
        recorder.add(copies := recorder.new(len(outputs)), outputs, ONE)
        outputs = copies
        tape, used = recorder.tape(outputs), np.zeros(recorder.size, bool)
        for nodes in (tape, inputs, outputs, [ZERO, ONE]):
            used[nodes] = True
        number = used.cumsum(dtype=np.int32) - 1
        self._tape, self._inputs, self._outputs, self._totals = number[tape], number[inputs], number[outputs], totals
        self.size, self._count, (nodes, values) = len(tape), totals.max(initial=-1) + 1, constants
        self._start = np.zeros(number[-1] + 1)
        self._start[ONE], self._start[number[nodes[used[nodes]]]] = 1, values[used[nodes]]

    @cached_property
    def _back(self) -> Array:
        return _reversed(self._tape, self._inputs, len(self._start))

    @np.errstate(all="ignore")
    def run(self, inputs: Array, worth: Worth | None = None) -> tuple[Array, Array, Array]:
        """With a column for each case: the shares, the logarithms of the totals, and the slopes for the inputs.

        The slopes are those of the shares times their worth, with the totals held as they are.
        """
        size, cases = len(self._start), inputs.shape[1]
        count = self._count
        shares, logs = np.empty((len(self._outputs), cases)), np.empty((count, cases))
        slopes = np.empty(inputs.shape if worth else 0)
        lanes = max(1, min(_MOST_LANES, int(_BYTES_PER_RUN / 16 / size)))
        for span in (slice(first, first + lanes) for first in range(0, cases, lanes)):
            values, powers = self._loaded(inputs[:, span], bool(worth)), None
            _run(self._tape, values, None)
            outputs, shifts = values.take(self._outputs, axis=0), None
            if outputs.min(initial=1) < _SAFE_SUM and _has_tiny(values[:size]):
                values, powers = np.frexp(self._loaded(inputs[:, span], bool(worth)))
                _run(self._tape, values, powers)
                outputs, shifts = values[self._outputs], powers[self._outputs[self._totals]]
            divisors = outputs.take(self._totals, axis=0)
            shares[:, span], logs[:, span] = outputs / divisors, np.log(outputs[:count])
            if powers is not None and shifts is not None:
                shares[:, span] = np.ldexp(shares[:, span], powers[self._outputs] - shifts)
                logs[:, span] += shifts[:count] * math.log(2)
            if worth:
                values[size + self._outputs] = worth(span, shares[:, span]) / divisors
                if powers is not None and shifts is not None:
                    powers[size + self._outputs] = -shifts
                _run(self._back, values, powers)
                found = values.take(size + self._inputs, axis=0)
                slopes[:, span] = found if powers is None else np.ldexp(found, powers[size + self._inputs])
        return shares, logs, slopes

    def _loaded(self, inputs: Array, with_slopes: bool) -> Array:
        # Rows that start on a cache line run a third faster.
        size = (1 + with_slopes) * len(self._start) * inputs.shape[1]
        memory = np.zeros(size + _DOUBLES_PER_LINE)
        first = -(memory.ctypes.data // 8) % _DOUBLES_PER_LINE
        values = memory[first : first + size].reshape(-1, inputs.shape[1])
        values[self._constants] = self._start[self._constants, None]
        values[self._inputs] = inputs
        return values

    @cached_property
    def _constants(self) -> Array:
        return self._start.nonzero()[0]


def _has_tiny(values: Array) -> bool:
    return bool(((values < _SAFE_FACTOR) & (values > 0)).any())


def _reversed(tape: Array, nodes: Array, shift: int) -> Array:
    """The tape of the derivatives for these nodes. A node's derivative is `shift` nodes after it."""
    varies = mask_of(nodes, shift)
    _mark_varying(tape, varies)
    terms = tape[::-1].take([1, 0, 2, 2, 0, 1], axis=1).reshape(-1, 3)
    terms = terms[varies[terms[:, 0]]]
    terms[:, :2] += shift
    return terms


def _run(tape: Array, values: Array, powers: Array | None) -> None:
    if powers is None:
        _multiply_and_add(values, tape, values.shape[1])
    else:
        _multiply_and_add_widely(values, powers, tape, values.shape[1])


@Kernel
def _multiply_and_add(values: Array, tape: Array, lanes: int) -> None:
    for term in range(len(tape)):
        target, left, right = tape[term, 0], tape[term, 1], tape[term, 2]
        for lane in range(lanes):
            values[target, lane] += values[left, lane] * values[right, lane]


@Kernel
def _multiply_and_add_widely(values: Array, powers: Array, tape: Array, lanes: int) -> None:
    """Each number is its value times 2 to its power, so that none underflows."""
    for term in range(len(tape)):
        target, left, right = tape[term, 0], tape[term, 1], tape[term, 2]
        for lane in range(lanes):
            product, power = values[left, lane] * values[right, lane], powers[left, lane] + powers[right, lane]
            if product:
                earlier = powers[target, lane] if values[target, lane] else power
                larger = max(power, earlier)
                total = math.ldexp(product, power - larger) + math.ldexp(values[target, lane], earlier - larger)
                values[target, lane], carry = math.frexp(total)
                powers[target, lane] = larger + carry


@Kernel
def _mark_needed(tape: Array, needed: Array) -> None:
    for term in range(len(tape) - 1, -1, -1):
        if needed[tape[term, 0]]:
            needed[tape[term, 1]] = needed[tape[term, 2]] = True


@Kernel
def _mark_varying(tape: Array, varies: Array) -> None:
    for term in range(len(tape)):
        if varies[tape[term, 1]] or varies[tape[term, 2]]:
            varies[tape[term, 0]] = True
