"""Variable elimination that records its arithmetic. Independent parts of one shape are eliminated together."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, offsets
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.circuit.folding import folded
from pdatalog.infer.circuit.tables import FALSE, TRUE, Table, product, unit
from pdatalog.infer.circuit.tape import ONE, ZERO, Crowded, Recorder
from pdatalog.infer.elimination.exclusion import Unit, units_of
from pdatalog.infer.elimination.factors import IMPOSSIBLE, Entries, one_fires
from pdatalog.infer.elimination.order_search import find_order, sweeps
from pdatalog.infer.elimination.tables import LEVEL
from pdatalog.infer.elimination.variables import Variables
from pdatalog.infer.problem import UNOBSERVED, Problem, TooHard
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.separation import by_label, copy_cones, independent_parts

# Beyond these, a body or a head is split up, so that it does not tie all its parents together.
_MOST_PARENTS, _MOST_CELLS_OF_A_RULE = 3, 10_000
# What making the table of an atom takes, roughly.
_SECONDS_PER_ATOM = 2e-4
# A part this large is tried case by case, if at most so many atoms are each read by this share of it.
_ATOMS_WORTH_CASES, _MOST_HUBS, _SHARE_READING_A_HUB = 200, 4, 0.05
# The room in the first round of a race of orders, its growth, and the sweeps that take part.
_TERMS_PER_TABLE, _GROWTH, _SWEEPS = 150, 4, 3


class Outputs(NamedTuple):
    # For each independent part, one of its atoms and the node of its evidence's probability.
    atoms: Array
    totals: Array
    # For each asked atom: its part, and the nodes of that evidence with the atom true (row 0) and false.
    parts: Array
    joint: Array


class _Query(NamedTuple):
    """The asked atoms of one variable, with a column for each of some parts of one shape."""

    parts: Array
    atoms: Array
    values: Array
    # A row for each value of the variable.
    indicators: Array


def record(program: GroundProgram, asked: Array, allowed: Array, recorder: Recorder) -> Outputs:
    """`asked` is a mask. `allowed` has each atom's nodes that say whether it may be true (row 0), and false.

    No rule may read its own head.
    """
    atoms, totals, queries = _parts(program, asked, allowed, recorder)
    part_of, joint = np.zeros(len(asked), np.intp), np.zeros((2, len(asked)), np.int32)
    if not queries:
        return Outputs(atoms, totals, part_of, joint)
    # The derivative for a value's indicator is the probability of that value with the evidence.
    shift = recorder.derivatives(totals, np.concatenate([query.indicators.ravel() for query in queries]))
    joint[:, asked], start = recorder.new(2, int(asked.sum())), np.zeros(1, np.intp)
    for parts, members, values, nodes in queries:
        # A last row, of nothing, is that of an atom that is impossible.
        chances = np.vstack([recorder.products(nodes, nodes + shift), np.full_like(nodes[:1], ZERO)])
        below, above = (recorder.running(each, start, multiply=False)[0] for each in (chances, chances[::-1]))
        recorder.add(joint[:, members][[0, 1, 1]], np.array([chances, below, above[::-1]])[:, values], ONE)
        part_of[members] = parts
    return Outputs(atoms, totals, part_of, joint)


def _parts(
    program: GroundProgram, asked: Array, allowed: Array, recorder: Recorder, largest: float = math.inf
) -> tuple[Array, Array, list[_Query]]:
    """An atom of each independent part, and its total. Raises Crowded if one has more than `largest` atoms."""
    marked = asked | (allowed != ONE).any(axis=0)
    program = folded(program, marked, recorder)
    seeds = (marked | (program.choice >= 0)).nonzero()[0]
    order, groups = by_label(independent_parts(program)[seeds])
    whole, _, originals, starts, _ = copy_cones(program, seeds[order], groups)
    if np.diff(starts).max(initial=0) > largest:
        raise Crowded("too large a circuit")
    totals, queries = np.zeros(len(starts) - 1, np.int32), list[_Query]()
    for parts, shape, atoms, rules in _shapes(whole, starts, (asked + 2 * marked)[originals]):
        atoms, first = originals[atoms], originals[atoms[:, 0]]
        if len(parts) == 1 and (hubs := _hubs(shape)):
            with suppress(Crowded), recorder.within(math.inf):
                totals[parts], found = _by_cases(shape, hubs, asked[first], allowed[:, first], recorder)
                queries += [each._replace(parts=parts, atoms=first[each.atoms]) for each in found]
                continue
        fires, fails = whole.fires[rules].astype(np.int32), whole.fails[rules].astype(np.int32)
        network = _Network(shape, fires, fails, marked[first].nonzero()[0], recorder)
        indicated = network.observe(asked[first], allowed[:, atoms])
        totals[parts] = network.total(next(iter(indicated)) if len(indicated) == 1 else None)
        queries += [_Query(parts, atoms[members], values, nodes) for members, values, nodes in indicated.values()]
    return originals[starts[:-1]], totals, queries


def _hubs(program: GroundProgram) -> list[int]:
    """The few atoms that much of a large part reads, if there are such. One in a cycle could support itself."""
    if program.atom_count < _ATOMS_WORTH_CASES:
        return []
    component = structure_of(program).component
    is_hub = np.bincount(program.reads, minlength=program.atom_count) > _SHARE_READING_A_HUB * program.atom_count
    hubs = (is_hub & (np.bincount(component)[component] == 1)).nonzero()[0].tolist()
    return hubs if len(hubs) <= _MOST_HUBS else []


def _by_cases(
    program: GroundProgram, hubs: list[int], asked: Array, allowed: Array, recorder: Recorder
) -> tuple[Array, list[_Query]]:
    """The sum over the truths of the hubs. In each case they are observed, and their readers read constants."""
    size, totals, queries = program.atom_count, [], []
    larger = program.extended(np.array([1, 0]), [], np.ones(1), np.full(2, -1))
    asked, allowed = np.append(asked, [False, False]), np.pad(allowed, [(0, 0), (0, 2)], constant_values=ONE)
    for values in np.array(list(itertools.product([TRUE, FALSE], repeat=len(hubs)))):
        read, given = np.arange(size, dtype=np.int32), allowed.copy()
        read[hubs], given[1 - values, hubs] = size + values, ZERO
        case = larger.changed(literals=2 * read[program.reads] + (program.literals & 1))
        _, parts, found = _parts(case, asked, given, recorder, size / 2)
        totals.append(recorder.running(parts, np.zeros(1, np.intp), multiply=True)[1][-1])
        queries += found
    return recorder.sums(np.zeros(len(totals), np.intp), 1, np.array(totals), np.full(len(totals), ONE)), queries


def _shapes(whole: GroundProgram, starts: Array, marks: Array) -> Iterator[tuple[Array, GroundProgram, Array, Array]]:
    """For each shape: its parts, its program, and their atoms and rules with a column for each part."""
    rule_starts, read_starts = whole.rule_starts[starts], whole.read_starts[starts]
    first = starts[:-1].repeat(np.diff(starts))
    counts, choice = np.diff(whole.rule_starts), np.where(whole.choice < 0, -1, whole.choice - first)
    literals = whole.literals - 2 * first[whole.heads[whole.readers]]
    traits = np.column_stack([counts, choice, whole.kind, marks])
    spans = [
        [slice(*pair) for pair in itertools.pairwise(each.tolist())] for each in (starts, rule_starts, read_starts)
    ]
    alike = defaultdict(list)
    for part, (atoms, rules, reads) in enumerate(zip(*spans)):
        alike[traits[atoms].tobytes(), whole.lengths[rules].tobytes(), literals[reads].tobytes()].append(part)
    for parts in alike.values():
        atoms, rules, reads = (each[parts[0]] for each in spans)
        bodies = offsets(counts[atoms]), offsets(whole.lengths[rules]), literals[reads]
        shape = GroundProgram(*bodies, whole.fires[rules], whole.fails[rules], choice[atoms], whole.kind[atoms])
        every_rule = np.arange(shape.rule_count)[:, None] + rule_starts[parts]
        yield np.array(parts), shape, np.arange(shape.atom_count)[:, None] + starts[parts], every_rule


class _Network:
    """Atoms that exclude each other are the values of one variable. Any other atom is a variable of its own."""

    def __init__(self, program: GroundProgram, fires: Array, fails: Array, marked: Array, recorder: Recorder) -> None:
        recorder.spend(0, program.atom_count * _SECONDS_PER_ATOM / 10)
        self._recorder, self._fires, self._fails, self._marked = recorder, fires, fails, marked
        problem = Problem(program, marked, np.full(program.atom_count, UNOBSERVED, np.int8))
        self._program, self._alternatives, rounds = units_of(problem)
        self._lengths, self._rows = self._program.lengths.astype(np.intp), self._as_rows()
        self._variables, self._sure = Variables(program.atom_count, self._add_choice), unit(fires.shape[1]).nodes
        self._tables: list[Table] = []
        self._cyclic: set[int] = set()
        for units in rounds:
            alike: defaultdict[tuple[int, tuple[int, ...]], list[Unit]] = defaultdict(list)
            for each in units:
                if each.is_cycle:
                    self._add_derived(each.atoms, cyclic=True)
                else:
                    alike[program.kind[each.atoms[0]], self._variables.parents(each.literals)].append(each)
            for (_, parents), group in alike.items():
                if len(group) == 1 or not self._add_exclusive(group, parents):
                    for each in group:
                        if not self._add_exclusive([each], parents):
                            self._add_derived(each.atoms, cyclic=False)

    def observe(self, asked: Array, allowed: Array) -> dict[int, tuple[Array, Array, Array]]:
        """Gives marked variables an indicator for each value. Returns the asked ones' atoms, values and indicators."""
        members, queries = defaultdict(list), {}
        for atom in self._marked.tolist():
            variable, value = self._variables.of(atom)
            members[variable].append((atom, value))
        for variable, pairs in members.items():
            (atoms, values), every = np.array(pairs).T, np.arange(self._variables.sizes[variable])
            nodes = self._sure.repeat(len(every), axis=0)
            for atom, value in pairs:
                if (allowed[:, atom] != ONE).any():
                    nodes = self._recorder.products(nodes, allowed[(every != value).astype(int), atom])
            possible = nodes.any(axis=1)
            if (wanted := asked[atoms]).any():
                self._recorder.add(indicators := self._recorder.new(*nodes.shape), nodes, ONE)
                nodes = indicators
                queries[variable] = atoms[wanted], values[wanted], nodes
            self._tables.append(Table(nodes, {variable: every}, {}, Counter()).take(possible))
        return queries

    def total(self, last: int | None) -> Array:
        """The sum over all worlds. With the only query `last`, hardly anything depends on its indicators."""
        sizes = [LEVEL if variable in self._cyclic else size for variable, size in enumerate(self._variables.sizes)]
        scopes = [list(table.variables) for table in self._tables]
        tree = [variable for variable, _ in find_order(sizes, scopes, last, 0)]
        # What an order costs depends on which entries occur, so orders race, each round with more room.
        room, recorder = _TERMS_PER_TABLE * len(scopes) * self._sure.size, self._recorder
        with suppress(Crowded), recorder.within(room):
            return self._eliminated(tree)
        orders = [*itertools.islice(sweeps(scopes, last), _SWEEPS), tree]
        while True:
            room *= _GROWTH
            for order in orders:
                with suppress(Crowded), recorder.within(room):
                    return self._eliminated(order)
            if room > recorder.room:
                raise TooHard("too large a circuit")

    def _eliminated(self, order: list[int]) -> Array:
        turn, rules = {variable: turn for turn, variable in enumerate(order)}, Counter[int]()
        buckets: list[list[Table]] = [[] for _ in range(len(order) + 1)]

        def file(table: Table) -> None:
            buckets[min(map(turn.__getitem__, table.variables), default=-1)].append(table)

        for table in self._tables:
            rules.update(table.seen)
            file(table)
        for variable, tables in zip([*order, None], buckets):
            # Small tables are multiplied first, unless they would leave many derivations open.
            tables.sort(key=lambda table: len(table.nodes), reverse=any(table.seen for table in tables))
            result, *others = tables if tables[1:] else [unit(self._sure.shape[1]), *tables]
            for table in others:
                result = product(result, table, variable if table is others[-1] else None, rules, self._recorder)
            tables.clear()
            file(result)
        return result.nodes[0] if len(result.nodes) else np.full_like(self._sure[0], ZERO)

    def _as_rows(self) -> tuple[Array, Array, Array]:
        """Each rule's row, which is its disjunction or itself; its chance there; and the row's chance of nothing."""
        rows, fires, nothing = np.arange(len(self._fires)), self._fires.copy(), self._fails.copy()
        if len(rules := (self._alternatives >= 0).nonzero()[0]):
            atoms = self._alternatives[rules]
            _, firsts, groups = np.unique(self._program.choice[atoms], return_index=True, return_inverse=True)
            weights, none = (each[self._program.rule_starts[atoms]] for each in (self._fires, self._fails))
            chances = np.vstack([none[firsts], weights])
            failing = np.vstack([np.full_like(none[firsts], ONE), self._fails[rules]])
            terms, owners = chances.any(axis=1) & failing.any(axis=1), np.append(np.arange(len(firsts)), groups)
            nothing[rules] = self._recorder.sums(owners[terms], len(firsts), chances[terms], failing[terms])[groups]
            rows[rules], fires[rules] = rules[firsts][groups], self._recorder.products(self._fires[rules], weights)
        return rows, fires, nothing

    def _add_choice(self, alternative: int) -> None:
        atoms = (self._program.choice == self._program.choice[alternative]).nonzero()[0]
        rules = self._program.rule_starts[atoms]
        nodes = np.vstack([self._fires[rules], self._fails[rules[0]]])
        self._add_variable(atoms.tolist(), Entries(np.arange(len(nodes)), np.zeros(len(nodes), np.intp), nodes), ())

    def _add_variable(self, atoms: Sequence[int], entries: Entries, parents: Sequence[int]) -> None:
        """Value `i` of the entries is `atoms[i]`, and the last is none of them. Keeps the values that can occur."""
        table, values = self._table(entries, parents)
        possible = np.bincount(values, minlength=len(atoms) + 1) > 0
        numbers = np.where(possible, possible.cumsum() - 1, IMPOSSIBLE)
        table.values[self._variables.new(int(possible.sum()), atoms, numbers.tolist())] = numbers[values]
        self._tables.append(table)

    def _table(self, entries: Entries, parents: Sequence[int]) -> tuple[Table, Array]:
        self._recorder.spend(len(entries.cells), _SECONDS_PER_ATOM)
        values, cells, nodes = (field[entries.chances.any(axis=1)] for field in entries)
        columns = np.unravel_index(cells, [self._variables.sizes[parent] for parent in parents]) if parents else ()
        return Table(nodes.astype(np.int32), dict(zip(parents, columns)), {}, Counter()), values

    def _add_exclusive(self, units: list[Unit], parents: tuple[int, ...]) -> bool:
        """As one variable, if at most one row applies whatever the parents are."""
        atoms, rules = (
            [*itertools.chain(*(each.atoms for each in units))],
            np.concatenate([each.rules for each in units]),
        )
        # One atom with few rules over many parents is an `and` or an `or`, which is better taken apart.
        if len(atoms) == 1 and len(parents) > max(_MOST_PARENTS, len(rules).bit_length()):
            return False
        if not len(rules):
            self._add_variable(atoms, Entries(np.array([len(atoms)]), np.zeros(1, np.intp), self._sure), ())
            return True
        bodies = self._variables.bodies(parents, np.concatenate([e.literals for e in units]), self._lengths[rules])
        members = np.arange(len(atoms)).repeat(np.diff(self._program.rule_starts[np.add.outer(atoms, [0, 1])])[:, 0])
        rows, fires, nothing = self._rows
        if entries := one_fires(bodies, members, rows[rules], fires[rules], nothing[rules], len(atoms)):
            self._add_variable(atoms, entries, parents)
        return entries is not None

    def _add_derived(self, atoms: list[int], cyclic: bool) -> None:
        """A table for each rule, with the clause that it establishes."""
        program, heads = self._program, {atom: self._variables.new(2, [atom], [TRUE]) for atom in atoms}
        self._cyclic.update(heads.values() if cyclic else ())
        for atom, head in heads.items():
            for rule in range(program.rule_starts[atom], program.rule_starts[atom + 1]):
                body = program.body(rule) + [2 * self._alternatives[rule]] * bool(self._alternatives[rule] >= 0)
                inner = [literal for literal in body if cyclic and literal >> 1 in heads]
                weights = self._fires[[rule]], self._fails[[rule]]
                self._add_rule(head, inner, self._shortened([each for each in body if each not in inner]), *weights)

    def _shortened(self, body: list[int]) -> list[int]:
        """A long body is the negation of a new atom that holds if any literal fails."""
        parents = self._variables.parents(np.array(body, np.intp))
        is_small = len(parents) <= _MOST_PARENTS and self._variables.cells(parents) <= _MOST_CELLS_OF_A_RULE
        if is_small or len(parents) <= 1:
            return body
        head = self._variables.new(2, [atom := self._variables.new_atom()], [TRUE])
        for literal in body:
            self._add_rule(head, [], [literal ^ 1], self._sure, 0 * self._sure)
        return [2 * atom + 1]

    def _add_rule(self, head: int, inner: list[int], outer: list[int], fires: Array, fails: Array) -> None:
        literals, zero = np.array(inner + outer, np.intp), np.zeros(1, np.intp)
        parents = self._variables.parents(literals)
        below = frozenset(self._variables.of(literal >> 1)[0] for literal in inner)
        bodies = self._variables.bodies(parents, literals, np.array([len(literals)], np.intp))
        if not (entries := one_fires(bodies, zero, zero, fires, fails, FALSE)):
            raise TooHard("too large a circuit")
        table, values = self._table(entries, parents)
        table = table._replace(clauses={(head, below): values == TRUE}, seen=Counter(below | {head}))
        if head in self._cyclic:
            # The head may be true in any case, and false unless the rule fires.
            rows = np.append(np.arange(len(values)), (values == FALSE).nonzero()[0])
            table = table.take(rows)
            table.values[head] = np.where(np.arange(len(rows)) < len(values), TRUE, FALSE)
        self._tables.append(table)
