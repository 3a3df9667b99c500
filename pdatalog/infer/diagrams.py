"""Binary decision diagrams, for programs that are too wide to eliminate but regular."""

import os
import time
from collections import deque
from typing import Any, NamedTuple
lazy import tempfile
lazy from concurrent.futures import ThreadPoolExecutor
lazy from pathlib import Path

import numpy as np
lazy from oxidd.bdd import BDDManager
lazy from oxidd.util import DDMemoryError

from pdatalog.common.arrays import Array
from pdatalog.common.graphs import grouped
from pdatalog.common.log import progress
from pdatalog.common.memory import address_space_left
from pdatalog.infer.choices import as_coins
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import ImpossibleEvidence, Marginals, Problem, TooHard
from pdatalog.infer.reduce.cycles import structure_of

# The library recurses once for each variable, and overflows its stack somewhere beyond this.
MOST_EVENTS = 1500
# A diagram is either small or hopeless, so more time would mostly be lost.
_SHARE_OF_THE_BUDGET = 1 / 30
# The room for nodes is reserved at the start, so it follows the time allowed, within bounds on its memory.
_NODES_PER_SECOND = 1_000_000
_FEWEST_NODES, _MOST_NODES = 20_000, 2_000_000
# However late it is, a small diagram is built.
_SHORTEST_TRY_SECONDS = 0.05
# The address space of the library's thread, and of a node with its share of the cache.
_STACK_BYTES, _BYTES_PER_NODE = 1 << 27, 300
# With too small a cache an operation repeats its own work exponentially often.
_CACHE_ENTRIES_PER_NODE = 8
_FEWEST_CACHE_ENTRIES = 1 << 20


class Diagram(NamedTuple):
    """Nodes by number, with 0 unused. The roots are the evidence, then each query with it and its negation with it."""

    size: int
    true: Array
    # Bottom up: the rule whose event is tested, the nodes that test it, and their children if it fires or fails.
    layers: list[tuple[int, Array, Array, Array]]
    roots: list[int]


def diagrams(batch: Batch, solver: Solver) -> Plan:
    problem, seconds = batch.first(), solver.budget.remaining * _SHARE_OF_THE_BUDGET
    fires, fails = as_coins(problem.program)
    description = f"a short try of a decision diagram over {_count_events(fails > 0):,} events"
    return Attempt(description, lambda: _weighted_count(problem, fires, fails, seconds))


def _count_events(uncertain: Array) -> int:
    if (events := int(np.count_nonzero(uncertain))) > MOST_EVENTS:
        raise TooHard(f"a decision diagram over {events:,} events")
    return events


def _weighted_count(problem: Problem, fires: Array, fails: Array, seconds: float) -> Marginals:
    """In logarithms, since evidence can be rare."""
    diagram = build_diagram(problem, fails > 0, seconds)
    logs = np.full(diagram.size, -np.inf)
    logs[diagram.true] = 0
    for rule, nodes, high, low in diagram.layers:
        logs[nodes] = np.logaddexp(logs[high] + np.log(fires[rule]), logs[low] + np.log(fails[rule]))
    evidence, *joint = logs[diagram.roots]
    if np.isneginf(evidence):
        raise ImpossibleEvidence
    true, false = np.exp(np.array(joint) - evidence).reshape(-1, 2).T
    return Marginals.exact(true, false, evidence)


def build_diagram(problem: Problem, uncertain: Array, seconds: float) -> Diagram:
    """The mask selects the rules that have an event. An alternative's is that it is taken if no earlier one is."""
    _count_events(uncertain)
    # oxidd aborts the process if it cannot allocate, and by default reserves a gigabyte for its thread's stack.
    os.environ.setdefault("OXIDD_STACK_SIZE", str(_STACK_BYTES))
    room = (address_space_left() - 2 * _STACK_BYTES) / _BYTES_PER_NODE
    if (nodes := int(min(_MOST_NODES, max(_FEWEST_NODES, seconds * _NODES_PER_SECOND), room))) < _FEWEST_NODES:
        raise TooHard("a decision diagram, for which there is no memory")
    manager = BDDManager(nodes, max(_CACHE_ENTRIES_PER_NODE * nodes, _FEWEST_CACHE_ENTRIES), 1)
    seconds = max(seconds, _SHORTEST_TRY_SECONDS)
    builder = _Builder(problem, uncertain, manager, time.monotonic() + seconds)
    # One operation can take long and cannot be stopped, so it runs in a thread that can be left behind.
    pool = ThreadPoolExecutor(1)
    try:
        roots = pool.submit(builder.roots).result(seconds)
    except DDMemoryError:
        raise TooHard(f"a decision diagram of more than {nodes:,} nodes") from None
    except TimeoutError:
        raise TooHard("a decision diagram that takes too long to build") from None
    finally:
        builder.deadline = 0
        pool.shutdown(wait=False)
    return _exported(manager, roots, builder.event_rules)


class _Builder:
    def __init__(self, problem: Problem, uncertain: Array, manager: Any, deadline: float) -> None:
        self._problem, self._manager, self.deadline = problem, manager, deadline
        self._uncertain = uncertain.tolist()
        self._holds: dict[int, Any] = {}
        self._events: dict[int, Any] = {}
        # An event gets its variable when first read, which keeps related ones close. Each goes above the earlier
        # ones, so that what is built so far is reused and not copied.
        self._unused = list(manager.add_vars(int(uncertain.sum())))
        self.event_rules: dict[int, int] = {}

    def roots(self) -> list[Any]:
        """The evidence, and for each query the evidence with it and without it."""
        problem, program = self._problem, self._problem.program
        structure = structure_of(program)
        inner = structure.inner(program)
        starts, readers = grouped(program.reads[inner], program.heads[program.readers[inner]], program.atom_count)
        is_leaf = np.diff(program.read_starts) == 0
        for members in structure.groups(~is_leaf):
            waiting = deque(members.tolist())
            self._holds.update(dict.fromkeys(waiting, self._manager.false()))
            queued = set(waiting)
            while waiting:
                queued.remove(atom := waiting.popleft())
                if (derived := self._derive(atom)) != self._holds[atom]:
                    self._holds[atom] = derived
                    woken = dict.fromkeys(readers[starts[atom] : starts[atom + 1]].tolist())
                    waiting += [other for other in woken if other not in queued]
                    queued.update(woken)
        evidence = self._manager.true()
        for literal in problem.observations.tolist():
            evidence &= self._literal(literal)
        literals = [2 * atom + negated for atom in problem.queries.tolist() for negated in (0, 1)]
        return [evidence, *(evidence & self._literal(literal) for literal in literals)]

    def _derive(self, atom: int) -> Any:
        program, result = self._problem.program, self._manager.false()
        for rule in range(program.rule_starts[atom], program.rule_starts[atom + 1]):
            body = program.body(rule)
            if all(
                literal & 1 or literal >> 1 not in self._holds or self._holds[literal >> 1].satisfiable()
                for literal in body
            ):
                fired = self._event(rule)
                for literal in body:
                    fired &= self._literal(literal)
                result |= fired
        return result

    def _literal(self, literal: int) -> Any:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        program, atom = self._problem.program, literal >> 1
        if atom not in self._holds and program.choice[atom] < 0:
            self._holds[atom] = self._derive(atom)
        elif atom not in self._holds:
            untaken = self._manager.true()
            for alternative in (program.choice == program.choice[atom]).nonzero()[0].tolist():
                event = self._event(program.rule_starts[alternative])
                self._holds[alternative], untaken = untaken & event, untaken & ~event
        return ~self._holds[atom] if literal & 1 else self._holds[atom]

    def _event(self, rule: int) -> Any:
        if not self._uncertain[rule]:
            return self._manager.true()
        if rule not in self._events:
            self._events[rule] = self._manager.var(variable := self._unused.pop())
            self.event_rules[variable] = rule
            progress.info("building a decision diagram: %d events", len(self.event_rules))
        return self._events[rule]


def _exported(manager: Any, roots: list[Any], event_rules: dict[int, int]) -> Diagram:
    """Reading the library's text export is much faster than visiting its nodes from Python."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "diagram")
        manager.export_dddmp(path, roots, ascii=True)
        header, _, body = path.read_text(encoding="ascii").partition(".nodes\n")
    fields = {name: rest for name, *rest in map(str.split, header.splitlines())}
    body = body.removesuffix(".end\n").replace("T", "-1").replace("F", "-2")
    nodes, support, high, low = np.loadtxt(body.splitlines(), np.int64, ndmin=2).T
    order = support.argsort(kind="stable")
    bounds = support[order].searchsorted(np.arange(len(fields[".ids"]) + 1))
    layers = [
        (event_rules[int(variable)], nodes[layer], high[layer], low[layer])
        for variable, layer in zip(fields[".ids"], np.split(order, bounds)[1:])
    ]
    return Diagram(len(nodes) + 1, nodes[support == -1], layers[::-1], list(map(int, fields[".rootids"])))
