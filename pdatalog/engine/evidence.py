"""What has been observed, as rows of a grounder's relations, and the errors that say why it is impossible."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import Cell, Place, ProgramError
from pdatalog.common.values import Value, spell_atom
from pdatalog.ground.derivations import Assembly
from pdatalog.ground.grounder import Grounder
from pdatalog.infer.problem import UNOBSERVED
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.syntax import Atom, Predicate, open_atom
lazy from pdatalog.engine.contradictions import place_of_evidence, smallest_contradiction
lazy from pdatalog.ground.rule_index import Cone

# More would make the message too long to read.
_MOST_OBSERVATIONS_SHOWN = 8


class Contradiction(ProgramError):
    """Evidence that no world satisfies. It is found when grounding is at rest, so that stays valid."""


class _Observation(NamedTuple):
    predicate: Predicate
    rows: Array
    truth: bool
    # What is observed, and the relation that lists its instances if it is the program's own evidence.
    atom: Atom
    listing: Atom | None


class GroundEvidence:
    def __init__(self, analysis: CheckedProgram, grounder: Grounder) -> None:
        self._analysis, self._grounder = analysis, grounder
        self._of_program: list[_Observation | None] | None = None
        self._observations: list[_Observation] = []

    @property
    def rows(self) -> list[tuple[Predicate, Array]]:
        """The observed rows that are uncertain."""
        return [(each.predicate, each.rows) for each in self._observations]

    def ignore_program(self) -> None:
        self._of_program = []

    def observe(self, evidence: Sequence[tuple[Atom, bool]]) -> None:
        """Ground this evidence, in place of the last, and the program's own if that is still to do."""
        if self._of_program is None:
            self._of_program = [
                self._observe(open_atom(subject, place), open_atom(listing, place), truth)
                for listing, subject, truth, place, _ in reversed(self._analysis.evidence)
            ]
        given = [self._observe(atom, None, truth) for atom, truth in evidence]
        self._observations = [each for each in (*self._of_program, *given) if each]

    def _observe(self, atom: Atom, asked: Atom | None, truth: bool) -> _Observation | None:
        """None if grounding alone shows that the evidence holds."""
        predicate, rows, bindings = self._grounder.match(atom, asked, keep_missing=True)
        undecided = predicate in self._grounder.rule_set.undecided
        refuted = rows < 0 if truth else (rows >= 0) & (not undecided)
        observation = _Observation(predicate, rows[rows >= 0], truth, atom, asked)
        if refuted.any():
            arguments = bindings.operands(self._grounder.calculator.operands(atom.arguments))
            values = [self._grounder.constants.values[column[refuted.argmax()]] for column in arguments]
            text, place = self._written(observation, values)
            what = f"`{text}`" if text else "this goal"
            message = f"the evidence is impossible: {what} is {'never' if truth else 'always'} true"
            raise Contradiction(message, place, "check the spelling of its constants, and the rules that derive it")
        return observation if undecided else None

    def _written(self, observation: _Observation, values: list[Value]) -> tuple[str | None, Place | Cell | None]:
        """The text of one instance, unless it is a compound goal, and the place where it is observed."""
        atom, listing = observation.atom, observation.listing
        place = place_of_evidence(self._analysis, listing.predicate, values) if listing else atom.place
        return None if atom.predicate.role else spell_atom(atom.predicate.name, values), place

    def contradiction(self, assembly: Assembly | Cone) -> ProgramError:
        evidence = [each for each in self._observations if assembly.has(each.predicate)]
        sources = np.arange(len(evidence)).repeat([len(each.rows) for each in evidence] or 0)
        rows = concatenate([each.rows for each in evidence])
        atoms = concatenate([assembly.atoms(each.predicate, each.rows) for each in evidence])
        truths = np.array([each.truth for each in evidence], np.int8)[sources]
        culprits = smallest_contradiction(assembly.program, atoms, truths)
        if not culprits:
            hint = "look for observations that contradict each other or the rules"
            return Contradiction("the evidence is impossible: it has probability 0", hint=hint)
        names, place = [], None
        for position in culprits[-_MOST_OBSERVATIONS_SHOWN:]:
            each = evidence[sources[position]]
            text, place = self._written(each, row_values(self._grounder, each.predicate, rows[position]))
            what = f"`{text}`" if text else "the goal"
            names.append(f"{what} is {str(each.truth).lower()}" + f" ({place})" * bool(place))
        if len(culprits) > len(names):
            names.append(f"{len(culprits) - len(names):,} more observations hold")
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        hint = f"remove or correct {'one of these' if len(names) > 1 else 'it'}, or check the rules and their weights"
        return Contradiction(f"the evidence is impossible: it cannot be that {listed}", place, hint)

    def truths(self, assembly: Assembly | Cone) -> Array:
        """For each atom: 0, 1 or `UNOBSERVED`."""
        truths = np.full(assembly.program.atom_count, UNOBSERVED, np.int8)
        for predicate, rows, truth, *_ in self._observations:
            atoms = assembly.atoms(predicate, rows)
            if (truths[atoms] == (not truth)).any():
                raise self.contradiction(assembly)
            truths[atoms] = truth
        return truths


def row_values(grounder: Grounder, predicate: Predicate, row: int) -> list[Value]:
    relation = grounder.relation(predicate)
    return [grounder.constants.values[relation.column(position)[row]] for position in range(predicate.arity)]
