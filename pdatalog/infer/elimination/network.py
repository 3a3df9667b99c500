"""A ground program as variables and factors."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.infer.choices import Choices
from pdatalog.infer.elimination import factors
from pdatalog.infer.elimination.exclusion import Unit, units_of
from pdatalog.infer.elimination.factors import IMPOSSIBLE, MOST_CELLS, Entries, Factor, Sparse, any_fires, one_fires
from pdatalog.infer.elimination.tables import LEVEL
from pdatalog.infer.elimination.variables import Variables
from pdatalog.infer.problem import SMALLEST_PRODUCT, UNOBSERVED, ImpossibleEvidence, Problem, TooHard
from pdatalog.infer.settings import poll

# Beyond these, a body or a head is split up, so that it does not tie all its parents together.
_PARENTS_OF_A_TABLE = 3
_PARENTS_OF_A_BODY = 4
# A rule's factor has a cell for each weak order of its levels, which grow faster than factorially.
_MOST_LEVELS_OF_A_RULE = 6
# The number of a rule that always fires.
_SURE = -1


class Network(NamedTuple):
    """`sizes` has `LEVEL` for a level. A query is true where its variable has its value; of a level, 0 is true."""

    sizes: list[int]
    accumulators: set[int]
    factors: list[Factor]
    queries: list[tuple[int, int]]


class _Rule(NamedTuple):
    number: int
    body: list[int]


class _Definition(NamedTuple):
    """A variable's size, the value of each of its atoms, and its table."""

    size: int
    values: list[int]
    table: Array | Sparse
    has_zeros: bool


class NetworkBuilder:
    """The weights have a column for each problem of a batch."""

    def __init__(self, problem: Problem, fires: Array, fails: Array) -> None:
        self._program, self._alternatives, rounds = units_of(problem)
        self._lengths = self._program.lengths.astype(np.intp)
        self._evidence, kinds = problem.evidence.tolist(), problem.program.kind.tolist()
        sure = np.ones(fires.shape[1])
        self._fires, self._fails = np.vstack([fires, sure]), np.vstack([fails, 1 - sure])
        self._least_fails = np.where(self._fails > 0, self._fails, 1).min(axis=1)
        self._choices = Choices(self._program, fires, fails)
        self._rows, self._row_fires, self._row_left = self._choices.rows(self._alternatives, fires, fails)
        # All that a table takes from a rule besides its body, so that equal tables are made once.
        heads, numbers = self._program.heads, np.arange(len(fires))
        turn = np.zeros(len(fires), np.intp)
        in_order = concatenate([unit.rules for units in rounds for unit in units])
        turn[in_order] = np.arange(len(in_order))
        places = turn[self._rows] - turn, numbers - self._program.rule_starts[heads], problem.evidence[heads]
        self._traits = np.column_stack([*places, self._row_fires, self._row_left])
        self._definitions: dict[object, _Definition | None] = {}
        self._level: dict[int, int] = {}
        self.variables = variables = Variables(self._program.atom_count, self._provide)
        self.network = Network(variables.sizes, set(), [], [])
        # The tables that have zeros, with their variables.
        self.constraints: list[tuple[Sequence[int], Array | Sparse]] = []

        for units in rounds:
            alike: defaultdict[tuple[int, tuple[int, ...]], list[Unit]] = defaultdict(list)
            for unit in units:
                if unit.is_cycle:
                    self._add_cycle(unit.atoms)
                elif not len(unit.rules):
                    self._add_any(unit.atoms[0], [])
                else:
                    alike[kinds[unit.atoms[0]], variables.parents(unit.literals)].append(unit)
            for (_, parents), group in alike.items():
                poll()
                self._add_group(group, parents)
        for atom in problem.observed.tolist():
            variables.of(atom)
        for atom in problem.queries.tolist():
            self.network.queries.append((self._level[atom], 0) if atom in self._level else variables.of(atom))

    def _provide(self, atom: int) -> None:
        """Choices, and Booleans for levels, get a variable only if something reads them."""
        if atom not in self._level:
            atoms, chances = self._choices.distribution(atom)
            entries = Entries(np.arange(len(chances)), np.zeros(len(chances), np.intp), chances)
            self._add_variable(atoms, self._define(atoms, entries, ()), ())
        elif self.variables.sizes[boolean := self._new_boolean(atom)] > 1:
            self.network.factors.append(factors.truth_of_level(self._level[atom], boolean))

    def _new_boolean(self, atom: int) -> int:
        """True is its first value."""
        observed = self._evidence[atom]
        return self.variables.new(2 if observed == UNOBSERVED else 1, [atom], [IMPOSSIBLE if observed == 0 else 0])

    def _define(self, atoms: Sequence[int], entries: Entries, sizes: Sequence[int]) -> _Definition:
        """Value `i` is `atoms[i]`, and the last is none of them. Keeps the values that can occur."""
        possible = np.zeros(len(atoms) + 1, bool)
        possible[entries.values[entries.chances.any(axis=1)]] = True
        for value, atom in enumerate(atoms):
            if self._evidence[atom] != UNOBSERVED:
                possible &= (np.arange(len(possible)) == value) == self._evidence[atom]
        if not possible.any():
            raise ImpossibleEvidence
        numbers = np.where(possible, possible.cumsum() - 1, IMPOSSIBLE)
        kept = possible[entries.values]
        entries = Entries(numbers[entries.values[kept]], entries.cells[kept], entries.chances[kept])
        size = int(possible.sum())
        table = factors.conditional(entries, (size, *sizes))
        return _Definition(size, numbers[:-1].tolist(), table, isinstance(table, Sparse) or not table.all())

    def _add_variable(self, atoms: Sequence[int], definition: _Definition, parents: Sequence[int]) -> None:
        variable = self.variables.new(definition.size, atoms, definition.values)
        varying = self.variables.varying([variable, *parents])
        self.network.factors.append(factors.discrete(varying, definition.table))
        if varying and definition.has_zeros:
            self.constraints.append((varying, definition.table))

    def _add_group(self, units: list[Unit], parents: tuple[int, ...]) -> None:
        """Units of one predicate with the same parents: as one variable if they exclude each other."""
        if len(units) > 1:
            atoms, rules, literals, _ = zip(*units)
            together = Unit([*chain(*atoms)], np.concatenate(rules), np.concatenate(literals), False)
            if self._add_exclusive(together, parents):
                return
        for unit in units:
            if not self._add_exclusive(unit, parents):
                for atom in unit.atoms:
                    self._add_any(atom, self._rules_of(atom))

    def _add_exclusive(self, unit: Unit, parents: tuple[int, ...]) -> bool:
        atoms, rules, literals, _ = unit
        cells = self.variables.cells(parents)
        # One atom with few rules over many parents is an `and` or an `or`, which is better taken apart.
        if cells > MOST_CELLS or (len(atoms) == 1 and len(parents) > max(_PARENTS_OF_A_TABLE, len(rules).bit_length())):
            return False
        bodies = self.variables.bodies(parents, literals, self._lengths.take(rules))
        key = bodies, self._traits.take(rules, axis=0).tobytes()
        if key not in self._definitions:
            starts = self._program.rule_starts
            members = np.arange(len(atoms)).repeat(starts[1:][atoms] - starts[atoms])
            weights = self._row_fires[rules], self._row_left[rules]
            entries = one_fires(bodies, members, self._rows[rules], *weights, len(atoms))
            self._definitions[key] = entries and self._define(atoms, entries, bodies.sizes)
        if definition := self._definitions[key]:
            self._add_variable(atoms, definition, parents)
        return definition is not None

    def _rules_of(self, atom: int) -> list[_Rule]:
        program, rules = self._program, []
        for rule in range(program.rule_starts[atom], program.rule_starts[atom + 1]):
            poll()
            body = program.body(rule)
            alternative = int(self._alternatives[rule])
            rules.append(_Rule(rule, body if alternative < 0 else [*body, 2 * alternative]))
        return rules

    def _shortened(self, body: list[int]) -> tuple[list[int], tuple[int, ...]]:
        """A body and its parents. A long one is the negation of a new atom that holds if any literal fails."""
        variables = self.variables
        parents = variables.varying(sorted({variables.of(literal >> 1)[0] for literal in body}))
        if len(parents) <= 1 or (len(parents) <= _PARENTS_OF_A_BODY and variables.cells(parents) <= MOST_CELLS):
            return body, parents
        atom = variables.new_atom()
        self._evidence.append(UNOBSERVED)
        self._add_any(atom, [_Rule(_SURE, [literal ^ 1]) for literal in body])
        return self._shortened([2 * atom + 1])

    def _any_table(self, rules: Sequence[_Rule], values: slice | int) -> Array:
        """`values` picks from the chances that some rule fires and that none does."""
        literals = np.array([literal for rule in rules for literal in rule.body], np.intp)
        lengths = np.array([len(rule.body) for rule in rules], np.intp)
        bodies = self.variables.bodies(self.variables.parents(literals), literals, lengths)
        numbers = [rule.number for rule in rules]
        table = any_fires(bodies, self._fires[numbers], self._fails[numbers])
        return table.reshape(2, *[size for size in bodies.sizes if size > 1], -1)[values]

    def _add_any(self, atom: int, rules: list[_Rule]) -> None:
        """A Boolean variable that holds if any of the rules fires."""
        variables, add = self.variables, self.network.factors.append
        by_parents: defaultdict[tuple[int, ...], list[_Rule]] = defaultdict(list)
        for number, body in rules:
            poll()
            body, parents = self._shortened(body)
            by_parents[parents].append(_Rule(number, body))
        parts = [
            (part_parents, part)
            for part_parents, group in by_parents.items()
            for part in self._safe_parts(group, part_parents)
        ]
        parents = tuple(sorted(set(chain(*by_parents))))
        small = len(parents) <= max([_PARENTS_OF_A_TABLE, *map(len, by_parents)]) and len(parts) == len(by_parents)
        observed = self._evidence[atom]
        allowed = slice(None) if observed == UNOBSERVED else 1 - observed
        head_axis = variables.varying([self._new_boolean(atom)])
        if small and len(rules) * variables.cells(parents) <= MOST_CELLS // 8:
            everything = [rule for _, part in parts for rule in part]
            add(factors.discrete(head_axis + parents, partial(self._any_table, everything, allowed)))
        elif observed == 0:
            for part_parents, part in parts:
                add(factors.discrete(part_parents, partial(self._any_table, part, 1)))
        else:
            # False is an accumulator's first value.
            self.network.accumulators.add(accumulator := variables.new(2))
            add(factors.discrete((accumulator, *head_axis), np.array([[0.0, 1], [1, 0]])[:, allowed, None], reads=True))
            for part_parents, part in parts:
                table = partial(self._any_table, part, slice(None, None, -1))
                add(factors.discrete((accumulator, *part_parents), table))

    def _safe_parts(self, rules: list[_Rule], parents: Sequence[int]) -> list[list[_Rule]]:
        """Parts small enough that no table is too much work, and no product of failures underflows."""
        cells = self.variables.cells(parents)
        parts, product = list[list[_Rule]](), 0.0
        for rule in rules:
            fails = float(self._least_fails[rule.number])
            product *= fails
            if product < SMALLEST_PRODUCT or (len(parts[-1]) + 1) * cells > MOST_CELLS:
                parts.append([])
                product = fails
            parts[-1].append(rule)
        return parts

    def _add_cycle(self, atoms: list[int]) -> None:
        levels = {atom: self.variables.new(LEVEL) for atom in atoms}
        for atom, level in levels.items():
            poll()
            for number, body in self._rules_of(atom):
                inner = dict.fromkeys(levels[literal >> 1] for literal in body if literal >> 1 in levels)
                if len(inner) > _MOST_LEVELS_OF_A_RULE:
                    limit = f"the limit is {_MOST_LEVELS_OF_A_RULE}"
                    raise TooHard(f"a table over the {len(inner)} recursive goals of one rule, and {limit}")
                outer, conditions = self._shortened([literal for literal in body if literal >> 1 not in levels])
                holds = partial(self._any_table, [_Rule(_SURE, outer)], 0)
                if level not in inner and (conditions or not outer or holds().all()):
                    weights = self._fires[number], self._fails[number]
                    self.network.factors.append(factors.cyclic_rule([level, *inner], conditions, holds, *weights))
            if self._evidence[atom] != UNOBSERVED:
                self.network.factors.append(factors.truth_of_level(level, None, bool(self._evidence[atom])))
        self._level |= levels
