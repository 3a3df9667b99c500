"""One evaluation of a program: grounds questions, and hands them to inference with the evidence."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import BudgetError, Cell, Place, ProgramError
from pdatalog.common.probabilities import Probabilities
from pdatalog.common.values import spell
from pdatalog.data.database import Database
from pdatalog.ground.batches import Batch
from pdatalog.ground.derivations import UNDERIVED, Assembly
from pdatalog.ground.grounder import Grounder, Matches, Tracing
from pdatalog.infer.problem import UNOBSERVED, ImpossibleEvidence, NegativeCycle, OutOfTime, Problem, TooHard
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.reduce.separation import copy_cones
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import solve
from pdatalog.infer.strategy import CoreCache
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Facts, Not, Predicate, open_atom, subject_of
lazy from pdatalog.engine.contradictions import place_of_evidence, smallest_contradiction

_LONGEST_CYCLE_SHOWN, _MOST_OBSERVATIONS_SHOWN = 12, 8
# Each is a few megabytes: a query's predicate keeps its plans, and any question its constants and its demand.
_MOST_QUERY_PREDICATES, _MOST_QUESTIONS = 256, 50_000
# Ranking this many answers needs the memory more than a later query needs the head start.
_QUERIES_WORTH_THEIR_OWN_ASSEMBLY = 1_000_000


class Candidates(NamedTuple):
    """A question's candidates: the codes of its variables' values, and how likely each row is."""

    bindings: Batch
    result: Probabilities


class _Observation(NamedTuple):
    predicate: Predicate
    rows: Array
    truth: bool
    # What is observed, and the relation that lists its instances if it is the program's own evidence.
    atom: Atom
    listing: Atom | None


# Gives the values that `prob` binds, from a predicate, some of its rows, and the evidence to take into account.
type ProbValues = Callable[[Evaluator, Predicate, Array], Array]


class Evaluator:
    """It keeps what it has grounded. After an exception its state is undefined, so drop it."""

    def __init__(
        self,
        analysis: CheckedProgram,
        data: Database,
        prob_values: ProbValues,
        tracing: Tracing,
        rules: Sequence[Rule] = (),
    ) -> None:
        """`rules` are added as they are, to stand for a predicate that the data replaces."""
        stored_as = analysis.normaliser.stored_as
        written = [block for block in analysis.facts if block.predicate not in data.replaced]
        facts = [block._replace(predicate=stored_as(block.predicate)) for block in (*written, *data.tables)]
        exclusive = {stored_as(predicate): key for predicate, key in analysis.exclusive.items()}
        self.facts, self.replaced = facts, data.replaced
        self.grounder = Grounder(
            [rule for rule in analysis.rules if rule.head.predicate not in data.replaced],
            facts,
            data.matrices,
            analysis.rule_set,
            analysis.parameters,
            exclusive,
            lambda predicate, rows: prob_values(self, predicate, rows),
            tracing,
        )
        self.grounder.extend(list(rules), [], analysis.rule_set, as_written=True)
        self.analysis = analysis
        # Sessions that answer the parts of one query share this.
        self.core_cache: CoreCache | None = None
        self._known: set[Predicate] = set()
        self.questions_asked = 0
        self._own_evidence: list[_Observation] | None = None
        self._evidence: list[_Observation] = []

    def answer(self, questions: Sequence[Question], settings: Settings) -> list[Candidates]:
        """The questions must share their evidence."""
        matches = self.ground(questions)
        undecided = [match for match in matches if match.predicate in self.grounder.rule_set.undecided]
        result = self.infer([(match.predicate, match.rows) for match in undecided], settings)
        found, done = [], 0
        for predicate, rows, bindings in matches:
            if predicate in self.grounder.rule_set.undecided:
                own = result.take(slice(done, done + len(rows)))
                done += len(rows)
            else:
                truths = (rows >= 0).astype(float) if rows.min(initial=0) < 0 else np.broadcast_to(1.0, len(rows))
                own = Probabilities(truths, truths, truths, np.zeros(len(rows), np.int8))
            found.append(Candidates(bindings, own))
        return found

    def infer(self, wanted: Sequence[tuple[Predicate, Array]], settings: Settings, given: bool = True) -> Probabilities:
        evidence = self._evidence if given else []
        if not wanted and not evidence:
            return Probabilities(*np.zeros((4, 0)))
        assembly = self.grounder.derivation_log.assembly(
            [each[0] for each in wanted] + [each.predicate for each in evidence]
        )
        queries = concatenate([assembly.atoms(predicate, rows) for predicate, rows in wanted])
        if len(queries) > _QUERIES_WORTH_THEIR_OWN_ASSEMBLY:
            self.grounder.derivation_log.forget_assembly()
        with self.explaining(assembly, settings):
            return solve(
                Problem(assembly.program, queries, self._truths(assembly, evidence)), settings, self.core_cache
            )

    def problem(self, questions: Sequence[Question]) -> tuple[Assembly, Problem]:
        """For a traced session: the questions' candidates, one each if they are ground, and their evidence."""
        matches = self.ground(questions)
        assembly = self.grounder.derivation_log.assembly(
            [m.predicate for m in matches] + [e.predicate for e in self._evidence]
        )
        queries = concatenate([assembly.atoms(match.predicate, match.rows) for match in matches])
        with self.explaining(assembly, Settings()):
            return assembly, Problem(assembly.program, queries, self._truths(assembly, self._evidence))

    def check_negation(self, question: Question) -> None:
        """Raises if an atom that the question needs depends on its own negation."""
        predicate, rows, _ = self.ground([question])[0]
        assembly = self.grounder.derivation_log.assembly([predicate])
        copies = copy_cones(assembly.program, assembly.atoms(predicate, rows), np.array([0, len(rows)]))
        with self.explaining(assembly, Settings()):
            refuse_negative_cycles(copies.program, copies.originals)

    def ground(self, questions: Sequence[Question]) -> list[Matches]:
        self.questions_asked += len(questions)
        if new := [q for q in questions if q.rules and q.rules[0].head.predicate not in self._known]:
            rule_set = self.analysis.asking(new).rule_set
            heads = dict.fromkeys(rule.head.predicate for question in new for rule in question.rules)
            self.extend([rule for head in heads for rule in rule_set.rules[head]], [], rule_set)
        self.observe(questions[0].evidence)
        return self.grounder.match_all([(q.atom, q.asked, q.is_ground) for q in questions])

    def extend(self, rules: list[Rule], facts: list[Facts], rule_set: RuleSet) -> None:
        """Add those of these predicates that are new. `rule_set` has them, and all that they read."""
        rules = [rule for rule in rules if rule.head.predicate not in self._known]
        facts = [block for block in facts if block.predicate not in self._known]
        self._known.update([rule.head.predicate for rule in rules], [block.predicate for block in facts])
        self.grounder.extend(rules, facts, rule_set)

    @property
    def is_cluttered(self) -> bool:
        """Whether past questions have left so much behind that it is time to start afresh."""
        return len(self._known) > _MOST_QUERY_PREDICATES or self.questions_asked > _MOST_QUESTIONS

    def close(self) -> None:
        """Free its memory now, and not when Python next looks for cycles."""
        vars(self.grounder).clear()

    def ignore_evidence(self) -> None:
        self._own_evidence = []

    def observe(self, evidence: Sequence[tuple[Atom, bool]]) -> None:
        """From now on, infer given this and the program's own evidence."""
        if self._own_evidence is None:
            self._own_evidence = list(self._program_evidence())
        given = [self._observe(atom, None, truth) for atom, truth in evidence]
        self._evidence = [each for each in (*self._own_evidence, *given) if each]

    def _program_evidence(self) -> Iterator[_Observation]:
        sources = [(rule.head.predicate, rule.place) for rule in self.analysis.rules]
        sources += [(facts.predicate, facts.place) for facts in self.analysis.facts if facts.place]
        for listing, place in dict(reversed(sources)).items():
            if subject := subject_of(listing):
                atom, asked = open_atom(subject[0], place), open_atom(listing, place)
                if observation := self._observe(atom, asked, subject[1]):
                    yield observation

    def _observe(self, atom: Atom, asked: Atom | None, truth: bool) -> _Observation | None:
        """None if grounding alone shows that the evidence holds."""
        predicate, rows, bindings = self.grounder.match(atom, asked, keep_missing=True)
        undecided = predicate in self.grounder.rule_set.undecided
        refuted = rows < 0 if truth else (rows >= 0) & (not undecided)
        observation = _Observation(predicate, rows[rows >= 0], truth, atom, asked)
        if refuted.any():
            arguments = bindings.operands(self.grounder.calculator.operands(atom.arguments))
            text, place = self._written(observation, [column[refuted.argmax()] for column in arguments])
            what = f"`{text}`" if text else "this goal"
            message = f"the evidence is impossible: {what} is {'never' if truth else 'always'} true"
            raise ProgramError(message, place, "check the spelling of its constants, and the rules that derive it")
        return observation if undecided else None

    def _written(self, observation: _Observation, codes: Sequence[int]) -> tuple[str | None, Place | Cell | None]:
        """The text of one instance, unless it is a compound goal, and the place where it is observed."""
        atom, listing = observation.atom, observation.listing
        values = [self.grounder.constants.values[code] for code in codes]
        place = place_of_evidence(self.analysis, listing.predicate, values) if listing else atom.place
        return None if atom.predicate.role else self._spelled(atom.predicate, codes), place

    def _contradiction(self, assembly: Assembly) -> ProgramError:
        evidence = [each for each in self._evidence if each.predicate in assembly.first_atoms]
        sources = np.arange(len(evidence)).repeat([len(each.rows) for each in evidence] or 0)
        rows = concatenate([each.rows for each in evidence])
        atoms = concatenate([assembly.atoms(each.predicate, each.rows) for each in evidence])
        truths = np.array([each.truth for each in evidence], np.int8)[sources]
        culprits = smallest_contradiction(assembly.program, atoms, truths)
        if not culprits:
            hint = "look for observations that contradict each other or the rules"
            return ProgramError("the evidence is impossible: it has probability 0", hint=hint)
        names, place = [], None
        for position in culprits[-_MOST_OBSERVATIONS_SHOWN:]:
            each = evidence[sources[position]]
            text, place = self._written(each, self._codes(each.predicate, rows[position]))
            names.append(
                f"{f'`{text}`' if text else 'the goal'} is {str(each.truth).lower()}" + f" ({place})" * bool(place)
            )
        if len(culprits) > len(names):
            names.append(f"{len(culprits) - len(names):,} more observations hold")
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        hint = f"remove or correct {'one of these' if len(names) > 1 else 'it'}, or check the rules and their weights"
        return ProgramError(f"the evidence is impossible: it cannot be that {listed}", place, hint)

    def _truths(self, assembly: Assembly, evidence: Sequence[_Observation]) -> Array:
        truths = np.full(assembly.program.atom_count, UNOBSERVED, np.int8)
        for predicate, rows, truth, *_ in evidence:
            atoms = assembly.atoms(predicate, rows)
            if (truths[atoms] == (not truth)).any():
                raise ImpossibleEvidence
            truths[atoms] = truth
        return truths

    @contextmanager
    def explaining(self, assembly: Assembly, settings: Settings) -> Iterator[None]:
        """Inference knows only numbers; this gives its failures names and places."""
        try:
            yield
        except ImpossibleEvidence:
            raise self._contradiction(assembly) from None
        except NegativeCycle as cycle:
            raise self._cycle_error([assembly.locate(atom) for atom in cycle.atoms if atom != UNDERIVED]) from None
        except TooHard as fault:
            if settings.method == "sieve":
                raise BudgetError(f"the sieve would need {fault}", hint="use `--method auto`") from None
            remedies = []
            if settings.method == "exact" and not self.grounder.traced:
                remedies.append("use `--method auto` for estimates with intervals")
            if isinstance(fault, OutOfTime):
                remedies.append(
                    "raise `--budget`" if settings.method == "exact" else "raise `--tolerance` or `--budget`"
                )
            hint = ", ".join([*remedies, "or " * bool(remedies) + "ask a narrower query"])
            raise BudgetError(f"this would need {fault}", hint=hint) from None

    def _cycle_error(self, cycle: list[tuple[Predicate, int]]) -> ProgramError:
        grounder = self.grounder
        names = [self.row_text(predicate, row) for predicate, row in cycle if not predicate.role] or [cycle[0][0].name]
        if len(names) > _LONGEST_CYCLE_SHOWN:
            names[_LONGEST_CYCLE_SHOWN // 2 : -_LONGEST_CYCLE_SHOWN // 2] = ["..."]
        head, negated = cycle[0][0], cycle[1 % len(cycle)][0]
        goals = [pair for rule in grounder.rule_set.rules[head] for pair in rule.calls()]
        places = [goal.place for goal, atom in goals if isinstance(goal, Not) and atom.predicate == negated]
        return ProgramError(
            f"there is a cycle through negation: {' -> '.join([*names, names[0]])}",
            places[0] if places else None,
            "no atom may depend on its own negation; negate only what is settled earlier, such as the step before",
        )

    def row_text(self, predicate: Predicate, row: int) -> str:
        return self._spelled(predicate, self._codes(predicate, row))

    def _codes(self, predicate: Predicate, row: int) -> list[int]:
        return [self.grounder.relation(predicate).column(position)[row] for position in range(predicate.arity)]

    def _spelled(self, predicate: Predicate, codes: Sequence[int]) -> str:
        arguments = ",".join(spell(self.grounder.constants.values[code]) for code in codes)
        return spell(predicate.name) + (f"({arguments})" if codes else "")
