"""A ground program as variables and factors."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from pdatalog.arrays import Array
from pdatalog.infer import factors
from pdatalog.infer.choices import Choices
from pdatalog.infer.conditionals import IMPOSSIBLE, MOST_CELLS, Bodies, Entries, any_fires, one_fires
from pdatalog.infer.cycles import cyclic_atoms, structure_of
from pdatalog.infer.exclusion import units_of
from pdatalog.infer.factors import Factor, Sparse
from pdatalog.infer.problem import SMALLEST_PRODUCT, UNOBSERVED, ImpossibleEvidence, Problem, TooHard
from pdatalog.infer.tables import LEVEL

# Beyond these, a body or a head is split up, so that it does not tie all its parents together.
_PARENTS_OF_A_TABLE = 3
_PARENTS_OF_A_BODY = 4
_MOST_LEVELS_OF_A_RULE = 6
_UNSET = -1
_SURE_RULE = -1


class Network(NamedTuple):
    """`sizes` has `LEVEL` for a level. Each query is true where a variable has a value; a level, unless it is top."""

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


def build_network(problem: Problem, fires: Array, fails: Array) -> Network:
    """The weights have a column for each problem of a batch."""
    return _Builder(problem, fires, fails).network


class _Builder:
    def __init__(self, problem: Problem, fires: Array, fails: Array) -> None:
        structure = structure_of(problem.program)
        program, alternatives, rounds = units_of(problem, structure)
        self._rule_starts, self._body_starts = program.rule_starts.tolist(), program.body_starts.tolist()
        self._literals, self._lengths = program.literals.tolist(), program.lengths.tolist()
        self._alternatives = alternatives.tolist()
        self._evidence, self._kind = problem.evidence.tolist(), program.kind.tolist()
        sure = np.ones(fires.shape[1])
        self._fires, self._fails = np.vstack([fires, sure]), np.vstack([fails, 1 - sure])
        self._least_fails = np.where(self._fails > 0, self._fails, 1).min(axis=1).tolist()
        self._choices = Choices(program, fires)
        self._rows, self._row_fires, self._row_left = self._choices.rows(alternatives, fires, fails)
        # The variable and the value of each atom, by literal.
        self._variable = [_UNSET] * (2 * program.atom_count)
        self._value = [IMPOSSIBLE] * (2 * program.atom_count)
        self._level: dict[int, int] = {}
        self._definitions: dict[object, _Definition | None] = {}
        self.network = Network([], set(), [], [])

        cyclic = cyclic_atoms(problem.program, structure).tolist()
        for units in rounds:
            alike: defaultdict[object, list[list[int]]] = defaultdict(list)
            for unit in units:
                if cyclic[unit[0]]:
                    self._add_cycle(unit)
                else:
                    alike[self._kind[unit[0]], *self._parents(self._read_by(unit))].append(unit)
            for group in alike.values():
                self._add_group(group)
        self._parents([2 * atom for atom in problem.observed.tolist() if atom not in self._level])
        for atom in problem.queries.tolist():
            level = self._level.get(atom)
            self.network.queries.append(
                (self._parents([2 * atom])[0], self._value[2 * atom]) if level is None else (level, 0)
            )

    def _new_variable(self, size: int) -> int:
        self.network.sizes.append(size)
        return len(self.network.sizes) - 1

    def _assign(self, atoms: Sequence[int], variable: int, values: Sequence[int]) -> None:
        for atom, value in zip(atoms, values):
            self._variable[2 * atom] = self._variable[2 * atom + 1] = variable
            self._value[2 * atom] = self._value[2 * atom + 1] = value

    def _read_by(self, atoms: Sequence[int]) -> list[int]:
        rules, bodies, literals = self._rule_starts, self._body_starts, []
        for atom in atoms:
            literals += self._literals[bodies[rules[atom]] : bodies[rules[atom + 1]]]
        return literals

    def _parents(self, literals: Sequence[int]) -> list[int]:
        """The variables of these literals. Choices, and Booleans for levels, are made when first read."""
        parents = set(map(self._variable.__getitem__, literals))
        if _UNSET not in parents:
            return sorted(parents)
        for literal in literals:
            if self._variable[literal] == _UNSET:
                if literal >> 1 in self._level:
                    self._add_truth(literal >> 1)
                else:
                    self._add_choice(literal >> 1)
        return self._parents(literals)

    def _bodies(self, parents: Sequence[int], literals: Sequence[int], lengths: Sequence[int]) -> Bodies:
        position = {parent: index for index, parent in enumerate(parents)}
        return Bodies(
            tuple([self.network.sizes[parent] for parent in parents]),
            tuple(lengths),
            tuple(map(position.__getitem__, map(self._variable.__getitem__, literals))),
            tuple(map(self._value.__getitem__, literals)),
            tuple([literal & 1 for literal in literals]),
        )

    def _varying(self, variables: Sequence[int]) -> list[int]:
        return [variable for variable in variables if self.network.sizes[variable] > 1]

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
        return _Definition(size, numbers[:-1].tolist(), factors.conditional(entries, (size, *sizes)))

    def _add_variable(self, atoms: Sequence[int], definition: _Definition, parents: Sequence[int]) -> None:
        variable = self._new_variable(definition.size)
        self._assign(atoms, variable, definition.values)
        self.network.factors.append(factors.discrete(self._varying([variable, *parents]), definition.table))

    def _add_choice(self, alternative: int) -> None:
        atoms, chances = self._choices.distribution(alternative)
        entries = Entries(np.arange(len(chances)), np.zeros(len(chances), np.intp), chances)
        self._add_variable(atoms, self._define(atoms, entries, ()), ())

    def _add_group(self, units: list[list[int]]) -> None:
        """Units of one predicate with the same parents: as one variable if they exclude each other."""
        atoms = list(chain.from_iterable(units))
        if not self._add_exclusive(atoms):
            for unit in units:
                if len(units) == 1 or not self._add_exclusive(unit):
                    for atom in unit:
                        self._add_any(atom, self._rules_of(atom))

    def _add_exclusive(self, atoms: list[int]) -> bool:
        literals = self._read_by(atoms)
        parents = self._parents(literals)
        starts = self._rule_starts
        counts = [starts[atom + 1] - starts[atom] for atom in atoms]
        rules = [rule for atom in atoms for rule in range(starts[atom], starts[atom + 1])]
        if len(atoms) == 1 and len(parents) > _PARENTS_OF_A_TABLE and len(rules) < len(parents):
            return False
        if math.prod([self.network.sizes[parent] for parent in parents]) > MOST_CELLS:
            return False
        bodies = self._bodies(parents, literals, [self._lengths[rule] for rule in rules])
        numbers = np.array(rules, np.intp)
        rows, fires, left = self._rows[numbers], self._row_fires[numbers], self._row_left[numbers]
        first_seen: dict[int, int] = {}
        pattern = tuple([first_seen.setdefault(row, len(first_seen)) for row in rows.tolist()])
        key = (
            bodies,
            *counts,
            pattern,
            fires.tobytes(),
            left.tobytes(),
            *[self._evidence[atom] for atom in atoms],
        )
        definition = self._definitions.get(key, False)
        if definition is False:
            members = np.arange(len(atoms)).repeat(counts)
            entries = one_fires(bodies, members, rows, fires, left, len(atoms)) if rules else None
            definition = self._definitions[key] = entries and self._define(atoms, entries, bodies.sizes)
        if definition:
            self._add_variable(atoms, definition, parents)
        return bool(definition)

    def _rules_of(self, atom: int) -> list[_Rule]:
        rules = []
        for rule in range(self._rule_starts[atom], self._rule_starts[atom + 1]):
            body = self._literals[self._body_starts[rule] : self._body_starts[rule + 1]]
            alternative = self._alternatives[rule]
            rules.append(_Rule(rule, body if alternative < 0 else [*body, 2 * alternative]))
        return rules

    def _shortened(self, body: list[int]) -> list[int]:
        """A long conjunction is the negation of a new atom that holds if any of its literals fails."""
        parents = self._varying(self._parents(body))
        if len(parents) <= _PARENTS_OF_A_BODY and math.prod(self.network.sizes[p] for p in parents) <= MOST_CELLS:
            return body
        atom = len(self._evidence)
        self._evidence.append(UNOBSERVED)
        self._variable += [_UNSET, _UNSET]
        self._value += [IMPOSSIBLE, IMPOSSIBLE]
        self._add_any(atom, [_Rule(_SURE_RULE, [literal ^ 1]) for literal in body])
        return [2 * atom + 1]

    def _any_table(self, rules: Sequence[_Rule]) -> Array:
        literals = [literal for rule in rules for literal in rule.body]
        bodies = self._bodies(self._parents(literals), literals, [len(rule.body) for rule in rules])
        numbers = [rule.number for rule in rules]
        table = any_fires(bodies, self._fires[numbers], self._fails[numbers])
        return table.reshape(2, *[size for size in bodies.sizes if size > 1], -1)

    def _add_any(self, atom: int, rules: list[_Rule]) -> None:
        """A Boolean variable, true first, that holds if any of the rules fires."""
        by_parents: defaultdict[tuple[int, ...], list[_Rule]] = defaultdict(list)
        for number, body in rules:
            body = self._shortened(body)
            by_parents[tuple(self._varying(self._parents(body)))].append(_Rule(number, body))
        parents = sorted(set(chain.from_iterable(by_parents)))
        observed = self._evidence[atom]
        allowed = slice(None) if observed == UNOBSERVED else 1 - observed
        variable = self._new_variable(2 if observed == UNOBSERVED else 1)
        self._assign([atom], variable, [IMPOSSIBLE if observed == 0 else 0])
        widest = max(map(len, by_parents), default=0)
        small = len(parents) <= max(_PARENTS_OF_A_TABLE, widest)
        small &= len(rules) * math.prod(self.network.sizes[parent] for parent in parents) <= 16 * len(rules) + 4096
        parts = [(own, part) for own, group in by_parents.items() for part in self._safe_parts(group, own)]
        add = self.network.factors.append
        if small and len(parts) == len(by_parents):
            table = self._any_table([rule for _, part in parts for rule in part])[allowed]
            add(factors.discrete(self._varying([variable, *parents]), table))
        elif observed == 0:
            for own, part in parts:
                add(factors.discrete(own, partial(lambda part: self._any_table(part)[1], part)))
        else:
            # An accumulator has false first.
            accumulator = self._new_variable(2)
            self.network.accumulators.add(accumulator)
            final = np.array([[0.0, 1], [1, 0]])[:, allowed, None]
            add(factors.discrete([accumulator, *self._varying([variable])], final, reads=True))
            for own, part in parts:
                add(factors.discrete([accumulator, *own], partial(lambda part: self._any_table(part)[::-1], part)))

    def _safe_parts(self, rules: list[_Rule], parents: Sequence[int]) -> list[list[_Rule]]:
        """Parts small enough that no table is too large, and no product of failures underflows."""
        cells = math.prod(self.network.sizes[parent] for parent in parents)
        parts, product = list[list[_Rule]](), 0.0
        for rule in rules:
            fails = self._least_fails[rule.number]
            product *= fails
            if product < SMALLEST_PRODUCT or len(parts[-1]) * cells >= MOST_CELLS:
                parts.append([])
                product = fails
            parts[-1].append(rule)
        return parts

    def _add_cycle(self, atoms: list[int]) -> None:
        levels = {atom: self._new_variable(LEVEL) for atom in atoms}
        for atom, level in levels.items():
            for number, body in self._rules_of(atom):
                inner = [levels[literal >> 1] for literal in body if literal >> 1 in levels]
                if level in inner:
                    continue
                if len(inner) > _MOST_LEVELS_OF_A_RULE:
                    raise TooHard(f"a table over the {len(inner)} recursive goals of one rule")
                outer = self._shortened([literal for literal in body if literal >> 1 not in levels])
                holds = partial(lambda outer: self._any_table([_Rule(_SURE_RULE, outer)])[0, ..., 0] > 0, outer)
                conditions = self._varying(self._parents(outer))
                if conditions or not outer or holds():
                    scope = [level, *dict.fromkeys(inner)]
                    rule = factors.cyclic_rule(scope, conditions, holds, self._fires[number], self._fails[number])
                    self.network.factors.append(rule)
            if self._evidence[atom] != UNOBSERVED:
                self.network.factors.append(factors.truth_of_level(level, None, bool(self._evidence[atom])))
        self._level |= levels

    def _add_truth(self, atom: int) -> None:
        observed = self._evidence[atom]
        variable = self._new_variable(2 if observed == UNOBSERVED else 1)
        self._assign([atom], variable, [IMPOSSIBLE if observed == 0 else 0])
        if observed == UNOBSERVED:
            self.network.factors.append(factors.truth_of_level(self._level[atom], variable))
