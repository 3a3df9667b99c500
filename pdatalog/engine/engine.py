"""From questions to ranked answers, reusing what earlier questions have grounded."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np

from pdatalog.common.deadline import current_call, portion
from pdatalog.common.probabilities import THRESHOLD_SLACK
from pdatalog.data.database import Database
from pdatalog.engine.evaluator import Candidates, Evaluator
from pdatalog.engine.evidence import Contradiction
from pdatalog.engine.presenting import presented
from pdatalog.engine.prob import ProbReader, widened
from pdatalog.ground.constants import Constants
from pdatalog.ground.derivations import UNDERIVED
from pdatalog.ground.grounder import Tracing
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.settings import Settings
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question
from pdatalog.language.syntax import Constant, Prob
from pdatalog.results.answers import Answers, ranked
lazy from pdatalog.engine.partition import Partitioner
lazy from pdatalog.infer.solver import outline

# The last evaluator for questions that do not read `prob`, and for those that do, with what it depends on.
type Evaluators = dict[str, tuple[object, Evaluator]]


class Engine:
    def __init__(self, analysis: CheckedProgram, data: Database, kept: Evaluators | None = None) -> None:
        """Engines that take turns may share what is `kept`. Each then regrounds only where its program differs."""
        self.analysis, self.data = analysis, data
        self._kept = {} if kept is None else kept

    @cached_property
    def _partitioner(self) -> Partitioner:
        return Partitioner(self.analysis, self.data)

    def evaluator(self, reader: ProbReader | None = None, tracing: Tracing = Tracing.NONE) -> Evaluator:
        return Evaluator(self.analysis, self.data, reader or ProbReader(Settings()), tracing)

    def answer(self, questions: Sequence[Question], settings: Settings) -> list[Answers]:
        return [ranked(parts, settings.top) for parts in self.in_parts(questions, settings, held=True)]

    def in_parts(self, questions: Sequence[Question], settings: Settings, held: bool) -> list[Iterator[Answers]]:
        """Unranked. The parts of a large open query are evaluated as they are taken, apart from this engine."""
        settings = settings._replace(floor=settings.floor * THRESHOLD_SLACK)
        together: defaultdict[tuple[object, bool], list[int]] = defaultdict(list)
        answers: dict[int, Iterator[Answers]] = {}
        try:
            for position, question in enumerate(questions):
                is_open = len(question.variables) > 1 and not (held and self._is_lookup(question))
                if is_open and (parts := self._partitioner.parts(question, settings, self._plain(), held)):
                    answers[position] = parts
                else:
                    together[question.evidence, self._reads_prob(question)].append(position)
            pieces = len(together) + len(answers)
            for done, ((_, reads_prob), positions) in enumerate(together.items()):
                with portion(1 / (pieces - done)):
                    found, constants = self._evaluate([questions[each] for each in positions], reads_prob, settings)
                for position in reversed(positions):
                    answers[position] = iter([presented(questions[position], found.pop(), constants, settings)])
        except BaseException as fault:
            for use in self._kept.keys() - ({"plain"} if isinstance(fault, Contradiction) else set()):
                self._kept.pop(use)[1].close()
            raise
        return [answers[position] for position in range(len(questions))]

    def can_derive(self, question: Question) -> bool:
        """Whether some choice of events would derive an answer, whatever their weights and the evidence."""
        return bool((self.evaluator(tracing=Tracing.ORIGINS).problem([question])[1].queries != UNDERIVED).any())

    def outline(self, question: Question, settings: Settings) -> list[str]:
        evaluator = self.evaluator(tracing=Tracing.ORIGINS)
        assembly, problem = evaluator.problem([question])
        with evaluator.explaining(assembly, settings):
            refuse_negative_cycles(problem.program, np.arange(problem.program.atom_count))
            return outline(problem, settings.seconds)

    def _is_lookup(self, question: Question) -> bool:
        """A later question that names a constant builds on the earlier ones, and is not worth measuring for parts."""
        has_constant = any(isinstance(term, Constant) for atom in question.atoms for term in atom.arguments)
        return has_constant and "plain" in self._kept and self._kept["plain"][1].questions_asked > 0

    def _reads_prob(self, question: Question) -> bool:
        has_prob = any(isinstance(goal, Prob) for rule in question.rules for goal in rule.body)
        return has_prob or any(atom.predicate in self.analysis.rule_set.reads_prob for atom in question.atoms)

    def _evaluate(
        self, group: list[Question], reads_prob: bool, settings: Settings
    ) -> tuple[list[Candidates], Constants]:
        if not reads_prob:
            evaluator = self._plain()
            found = evaluator.answer(group, settings if len(group) == 1 else settings._replace(top=None))
            return found, evaluator.grounder.constants
        evaluator = self._with_prob(group, unranked := settings._replace(floor=0.0, top=None))
        found = widened(group, evaluator.answer(group, unranked), evaluator)
        if current_call().shortfalls:
            del self._kept["prob"]
        return found, evaluator.grounder.constants

    def _plain(self) -> Evaluator:
        return self._evaluator_for("plain", None, Settings(), lambda: self.data)

    def _evaluator_for(self, use: str, context: object, settings: Settings, data: Callable[[], Database]) -> Evaluator:
        """The one that is kept for this use, if it was made in the same context and can follow the program."""
        reader = ProbReader(settings)
        known, evaluator = self._kept.pop(use, (None, None))
        if evaluator and known == context:
            is_current = evaluator.analysis is self.analysis and evaluator.data.tables is self.data.tables
            # Estimates leave spans and their rules behind, which hold for one program only.
            may_follow = is_current or not cast(ProbReader, evaluator.prob_values).methods
            if may_follow and evaluator.follow(self.analysis, evaluator.data if is_current else data(), reader):
                self._kept[use] = context, evaluator
                return evaluator
        if evaluator:
            evaluator.close()
        self._kept[use] = context, Evaluator(self.analysis, data(), reader, Tracing.NONE)
        return self._kept[use][1]

    def _with_output_product(self, settings: Settings) -> Database:
        """The data for questions that read the `@output`. An engine with models can store that as a matrix."""
        return self.data

    def _with_prob(self, questions: list[Question], settings: Settings) -> Evaluator:
        models, rule_set = self.analysis.models, self.analysis.asking(questions).rule_set
        evidence, output = questions[0].evidence, models.output and models.output.predicate
        may_multiply = output in rule_set.reads_prob and not evidence
        multiplies = may_multiply and output in models.below([each.atom.predicate for each in questions], rule_set)
        data = partial(self._with_output_product, settings) if multiplies else lambda: self.data
        return self._evaluator_for("prob", (evidence, settings, multiplies), settings, data)
