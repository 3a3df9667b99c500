"""One evaluation of a program: grounds questions, and hands them to inference with the evidence."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.deadline import current_call
from pdatalog.common.errors import BudgetError, ProgramError
from pdatalog.common.probabilities import Probabilities
from pdatalog.common.values import spell_atom, spell_cycle
from pdatalog.data.database import Database
from pdatalog.engine.evidence import GroundEvidence, row_values
from pdatalog.ground.batches import Batch
from pdatalog.ground.derivations import UNDERIVED, Assembly
from pdatalog.ground.grounder import Grounder, Matches, Tracing
from pdatalog.infer.problem import UNOBSERVED, ImpossibleEvidence, NegativeCycle, OutOfTime, Problem, TooHard
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.reduce.separation import copy_cones
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import posterior
from pdatalog.infer.strategy import CoreCache
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Facts, Not, Parameter, Predicate, walk
lazy from pdatalog.ground.rule_index import Cone

# Each is a few megabytes: a query's predicate keeps its plans, and any question its constants and its demand.
_MOST_QUERY_PREDICATES, _MOST_QUESTIONS = 256, 20_000
# Changes may leave this many rows and constants behind, or as many as there were rows at first.
_CHANGED_ROWS_TOLERATED = 100_000
# For more, sorting all ground rules by their heads is quicker than following their links.
_MOST_QUERIES_OF_A_CONE = 50_000
# Ranking this many answers needs the memory more than a later query needs the head start.
_QUERIES_WORTH_THEIR_OWN_ASSEMBLY = 1_000_000


class Candidates(NamedTuple):
    """A question's candidates: the codes of its variables' values, and how likely each row is."""

    bindings: Batch
    result: Probabilities
    log_evidence: Array


# Gives the values that `prob` binds, for some rows of a predicate.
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
        self._take(analysis, data, prob_values)
        self.grounder = Grounder(
            [rule for rule in analysis.rules if rule.head.predicate not in data.replaced],
            self.facts,
            data.matrices,
            analysis.rule_set,
            analysis.parameters,
            _exclusive_keys(analysis),
            lambda predicate, rows: self.prob_values(self, predicate, rows),
            tracing,
        )
        self.grounder.extend(list(rules), [], analysis.rule_set, as_written=True)
        # Evaluators that answer the parts of one query share this.
        self.core_cache: CoreCache | None = None
        self._known: set[Predicate] = set()
        self.questions_asked = self._rounds = 0
        self._evidence = GroundEvidence(analysis, self.grounder)

    def _take(self, analysis: CheckedProgram, data: Database, prob_values: ProbValues) -> None:
        stored_as = analysis.normaliser.stored_as
        written = [block for block in analysis.facts if block.predicate not in data.replaced]
        self.facts = [block._replace(predicate=stored_as(block.predicate)) for block in (*written, *data.tables)]
        self.analysis, self.data, self.replaced, self.prob_values = analysis, data, data.replaced, prob_values

    def follow(self, analysis: CheckedProgram, data: Database, prob_values: ProbValues) -> bool:
        """Become an evaluator of this program, keeping what the differences leave valid. If it cannot, drop it."""
        old, facts, grounder = self.analysis, self.facts, self.grounder
        has_old_queries = len(self._known) > _MOST_QUERY_PREDICATES
        if self.questions_asked > _MOST_QUESTIONS:
            return False
        if analysis is old and data is self.data and not has_old_queries:
            return True
        if any(each.matrices or each.replaced for each in (data, self.data)):
            return False
        if analysis is not old and _exclusive_keys(analysis) != _exclusive_keys(old):
            return False
        self._take(analysis, data, prob_values)
        kinds = [{(block.predicate, block.weights is None) for block in each} for each in (facts, self.facts)]
        has_same_rules = analysis is old and kinds[0] == kinds[1] and not has_old_queries
        if not has_same_rules:
            self._known.clear()
        stale = grounder.rule_set.reads_prob | _naming_changed_parameters(grounder.rule_set, old, analysis)
        grounder.calculator.parameters = analysis.parameters
        try:
            grounder.update(None if has_same_rules else analysis.rules, self.facts, analysis.rule_set, stale)
        except ProgramError:
            # It is for a fresh evaluation to say whether the next question meets this fault.
            return False
        self._evidence = GroundEvidence(analysis, grounder)
        self.questions_asked += 1
        return grounder.facts.later_rows <= max(_CHANGED_ROWS_TOLERATED, 2 * grounder.facts.first_rows)

    def answer(self, questions: Sequence[Question], settings: Settings) -> list[Candidates]:
        """The questions must share their evidence."""
        self._rounds += 1
        matches = self.ground(questions)
        undecided = [match for match in matches if match.predicate in self.grounder.rule_set.undecided]
        result, log_evidence = self.infer([(match.predicate, match.rows) for match in undecided], settings)
        found, done = [], 0
        for predicate, rows, bindings in matches:
            if predicate in self.grounder.rule_set.undecided:
                chances = result.take(slice(done, done + len(rows)))
                done += len(rows)
            else:
                truths = (rows >= 0).astype(float) if rows.min(initial=0) < 0 else np.broadcast_to(1.0, len(rows))
                chances = Probabilities(truths, truths, truths, np.zeros(len(rows), np.int8))
            found.append(Candidates(bindings, chances, log_evidence))
        return found

    def infer(
        self, wanted: Sequence[tuple[Predicate, Array]], settings: Settings, given: bool = True
    ) -> tuple[Probabilities, Array]:
        """The probabilities of these rows; `given` the evidence, or else without it."""
        if not wanted and not (given and self._evidence.rows):
            return Probabilities(*np.zeros((4, 0))), np.zeros(3)
        assembly: Assembly | Cone
        if self._rounds > 1 and sum(len(rows) for _, rows in wanted) <= _MOST_QUERIES_OF_A_CONE:
            assembly = self.grounder.derivation_log.cone([*wanted, *(self._evidence.rows if given else ())])
            problem = self._problem_in(assembly, wanted, given)
        else:
            assembly, problem = self.assemble(wanted, given)
        if len(problem.queries) > _QUERIES_WORTH_THEIR_OWN_ASSEMBLY:
            self.grounder.derivation_log.forget_assembly()
        with self.explaining(assembly, settings):
            return posterior(problem, settings, self.core_cache)

    def problem(self, questions: Sequence[Question], given: bool = True) -> tuple[Assembly, Problem]:
        """Its queries are the questions' candidates, one each if they are ground."""
        return self.assemble([(match.predicate, match.rows) for match in self.ground(questions)], given)

    def assemble(self, wanted: Sequence[tuple[Predicate, Array]], given: bool) -> tuple[Assembly, Problem]:
        observed = self._evidence.rows if given else []
        assembly = self.grounder.derivation_log.assembly([predicate for predicate, _ in (*wanted, *observed)])
        return assembly, self._problem_in(assembly, wanted, given)

    def _problem_in(self, assembly: Assembly | Cone, wanted: Sequence[tuple[Predicate, Array]], given: bool) -> Problem:
        queries = concatenate([assembly.atoms(predicate, rows) for predicate, rows in wanted])
        truths = self._evidence.truths(assembly) if given else np.full(assembly.program.atom_count, UNOBSERVED, np.int8)
        return Problem(assembly.program, queries, truths)

    def check_negation(self, question: Question) -> None:
        """Raises if an atom that the question needs depends on its own negation."""
        assembly, problem = self.problem([question], given=False)
        copies = copy_cones(problem.program, problem.queries, np.array([0, len(problem.queries)]))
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

    def close(self) -> None:
        """Free its memory now, and not when Python next looks for cycles."""
        self.grounder.close()

    def ignore_evidence(self) -> None:
        self._evidence.ignore_program()

    def observe(self, evidence: Sequence[tuple[Atom, bool]]) -> None:
        """From now on, infer given this and the program's own evidence."""
        self._evidence.observe(evidence)

    @contextmanager
    def explaining(self, assembly: Assembly | Cone, settings: Settings) -> Iterator[None]:
        """Inference knows only numbers; this gives its failures names and places, and counts its time."""
        try:
            with current_call().stopwatch.running():
                yield
        except ImpossibleEvidence:
            raise self._evidence.contradiction(assembly) from None
        except NegativeCycle as cycle:
            raise self._cycle_error([assembly.locate(atom) for atom in cycle.atoms if atom != UNDERIVED]) from None
        except TooHard as fault:
            if settings.method == "sieve":
                raise BudgetError(f"the sieve would need {fault}", hint="use `--method auto`") from None
            remedies = []
            if settings.method == "exact" and not self.grounder.traced:
                remedies.append("use `--method auto` for estimates with intervals")
            if isinstance(fault, OutOfTime):
                remedies.append(f"raise {'`--tolerance` or ' * (settings.method != 'exact')}`--budget`")
            hint = ", ".join([*remedies, "or " * bool(remedies) + "ask a narrower query"])
            raise BudgetError(f"this would need {fault}", hint=hint) from None

    def _cycle_error(self, cycle: list[tuple[Predicate, int]]) -> ProgramError:
        names = [self.row_text(predicate, row) for predicate, row in cycle if not predicate.role] or [cycle[0][0].name]
        head, negated = cycle[0][0], cycle[1 % len(cycle)][0]
        goals = [pair for rule in self.grounder.rule_set.rules[head] for pair in rule.calls()]
        places = [goal.place for goal, atom in goals if isinstance(goal, Not) and atom.predicate == negated]
        return ProgramError(
            f"there is a cycle through negation: {spell_cycle(names)}",
            places[0] if places else None,
            "no atom may depend on its own negation; negate only what is settled earlier, such as the step before",
        )

    def row_text(self, predicate: Predicate, row: int) -> str:
        return spell_atom(predicate.name, row_values(self.grounder, predicate, row))


def _exclusive_keys(analysis: CheckedProgram) -> dict[Predicate, tuple[int, ...]]:
    return {analysis.normaliser.stored_as(predicate): key for predicate, key in analysis.exclusive.items()}


def _naming_changed_parameters(rule_set: RuleSet, old: CheckedProgram, new: CheckedProgram) -> set[Predicate]:
    if old is new or not old.parameters:
        return set()

    def differ(name: str) -> bool:
        # Two numbers very near 1 may differ in their complements alone.
        first, second = ((value := each.parameters.get(name), getattr(value, "rest", None)) for each in (old, new))
        return first != second

    return {
        predicate
        for predicate, rules in rule_set.rules.items()
        for head, body, _, weight, choice in rules
        for node in walk(head, *body, weight, *(choice.weights if choice else ()))
        if isinstance(node, Parameter) and differ(node.name)
    }
