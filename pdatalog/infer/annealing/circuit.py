"""A problem in the form that the kernels read, with every event drawn before any rule is applied."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of, offsets, owners, row_order, run_starts, stable_order
from pdatalog.common.graphs import grouped
from pdatalog.infer.choices import Choices
from pdatalog.infer.problem import ImpossibleEvidence, Problem
from pdatalog.infer.reduce.cycles import structure_of


class Circuit(NamedTuple):
    """Its slots are the alternatives of all choices and then the atoms, bottom-up. Literals are over slots.

    A rule's own event is a choice with one alternative. What is *informed*, or lies below the evidence, comes first
    among the choices and among the components.
    """

    informed_choices: int
    informed_components: int
    # The first slot of each choice, and of each strongly connected component.
    choice_starts: Array
    component_starts: Array
    # A body has its atoms first and its own event last. `own_events` has that slot, or `events` for a sure rule.
    rule_starts: Array
    body_starts: Array
    literals: Array
    heads: Array
    own_events: Array
    # The rules that read an atom: those of its own cycle, or if it is in none, those that are informed.
    watch_starts: Array
    watchers: Array
    is_cyclic: Array
    # The chance of each outcome: the alternatives by slot, and then each choice's none.
    chances: Array
    # The literals that must hold, of which the first `conditions` were added to the evidence.
    observations: Array
    conditions: int
    queries: Array

    @property
    def events(self) -> int:
        return int(self.choice_starts[-1])

    @property
    def slots(self) -> int:
        return len(self.rule_starts) - 1

    @property
    def outcome_choices(self) -> Array:
        return np.append(owners(self.choice_starts), np.arange(len(self.choice_starts) - 1))

    def plainest(self, literals: Array) -> Array:
        """Equivalent literals: a fact's gives way to its event's."""
        starts = self.body_starts[self.rule_starts]
        is_alias = (np.diff(self.rule_starts) == 1) & (np.diff(starts) == 1) & ~self.is_cyclic
        literals = literals.astype(np.int64)
        while (aliased := is_alias[literals >> 1]).any():
            literals[aliased] = self.literals[starts[literals[aliased] >> 1]] ^ literals[aliased] & 1
        return literals

    def given(self, literals: Array) -> tuple[Circuit, float]:
        """The circuit in which these hold too, and the logarithm of the factor that its evidence leaves out."""
        literals, choices = self.plainest(literals), self.outcome_choices
        drawn, derived = literals[literals < 2 * self.events], literals[literals >= 2 * self.events]
        taken = np.unique(drawn[drawn & 1 == 0] >> 1)
        rivals = np.bincount(choices[taken], minlength=len(self.choice_starts))[choices] > mask_of(taken, len(choices))
        chances = np.where(rivals | mask_of(drawn[drawn & 1 == 1] >> 1, len(choices)), 0, self.chances)
        totals = np.bincount(choices, chances)
        observations = np.append(np.setdiff1d(derived, self.observations), self.observations).astype(np.uint32)
        if not totals.all() or len(np.unique(observations >> 1)) < len(observations):
            raise ImpossibleEvidence
        conditions = self.conditions + len(observations) - len(self.observations)
        narrowed = self._replace(chances=chances / totals[choices], observations=observations, conditions=conditions)
        return narrowed, float(np.log(totals).sum())


def circuit_of(problem: Problem) -> tuple[Circuit, float]:
    """Also the logarithm of the chance of the observed events, which are fixed in the circuit."""
    program, informed = problem.program, problem.informed()
    is_derived = program.choice < 0
    noisy = (is_derived[program.heads] & (program.fails > 0)).nonzero()[0]

    # Until they have slots, the rules' own events are numbered after the atoms.
    choices = Choices(program, program.fires[:, None], program.fails[:, None])
    events = np.append(choices.atoms, program.atom_count + np.arange(len(noisy)))
    sizes = np.append(np.diff(choices.starts), np.ones(len(noisy), int))
    is_late = ~informed[np.append(choices.atoms[choices.starts[:-1]], program.heads[noisy])]
    choice_order, event_order = stable_order(is_late.astype(int)), stable_order(is_late.repeat(sizes).astype(int))
    alternatives = np.append(choices.weights, program.fires[noisy])[event_order]
    chances = np.append(alternatives, np.append(choices.none, program.fails[noisy])[choice_order])

    structure = structure_of(program)
    atoms = structure.order[is_derived[structure.order]]
    atoms = atoms[stable_order((~informed[atoms]).astype(int))]
    components = run_starts([structure.component[atoms]], len(atoms))
    slots = len(events) + len(atoms)
    slot = np.empty(slots, np.int64)
    slot[np.append(events[event_order], atoms)] = np.arange(slots)

    rules = is_derived[program.heads].nonzero()[0]
    rules = rules[stable_order(slot[program.heads[rules]])]
    heads, number = slot[program.heads[rules]], np.zeros(program.rule_count, np.int64)
    number[rules] = np.arange(len(rules))
    own_events = np.full(len(rules), len(events))
    own_events[number[noisy]] = slot[program.atom_count :]
    readers = number[np.append(program.readers, noisy)]
    literals = np.append(2 * slot[program.reads] + (program.literals & 1), 2 * slot[program.atom_count :])
    places = np.append(~is_derived[program.reads], np.full(len(noisy), 2))

    inner, reading_heads = structure.inner(program), program.heads[program.readers]
    is_cyclic = mask_of(slot[reading_heads[inner]], slots)
    watching = np.where(is_cyclic[slot[program.reads]], inner, informed[reading_heads] & is_derived[program.reads])
    pairs = np.unique(number[program.readers[watching]] * slots + slot[program.reads[watching]])

    # Unsigned indices spare the kernels a test for negative ones.
    indices = (
        offsets(sizes[choice_order]), len(events) + components, offsets(np.bincount(heads, minlength=slots)),
        offsets(np.bincount(readers, minlength=len(rules))), literals[row_order([readers, places], len(readers))],
        heads, own_events, *grouped(pairs % max(slots, 1), pairs // max(slots, 1), slots),
    )  # fmt: skip
    circuit = Circuit(
        int((~is_late).sum()), int(informed[atoms[components[:-1]]].sum()),
        *[column.astype(np.uint32) for column in indices],  # type: ignore[arg-type, call-arg]
        is_cyclic, chances, np.zeros(0, np.uint32), 0, slot[problem.queries],
    )  # fmt: skip
    observations = problem.observations
    circuit, log_chance = circuit.given(2 * slot[observations >> 1] + (observations & 1))
    return circuit._replace(conditions=0), log_chance
