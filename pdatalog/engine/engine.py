"""From questions to ranked answers, reusing what earlier questions have grounded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdatalog.common.probabilities import THRESHOLD_SLACK
from pdatalog.data.database import Database
from pdatalog.engine.evaluator import Candidates, Evaluator
from pdatalog.engine.presenting import presented
from pdatalog.engine.prob import ProbReader, widened
from pdatalog.ground.constants import Constants
from pdatalog.ground.derivations import UNDERIVED
from pdatalog.ground.grounder import Tracing
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.settings import Settings
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question
from pdatalog.results.answers import Answers, ranked
lazy from pdatalog.engine.partition import Partitioner
lazy from pdatalog.infer.solver import outline


class _Context(NamedTuple):
    """What the values of `prob` depend on."""

    evidence: object
    settings: Settings
    # Whether the `@output` may be taken as a product of matrices.
    multiplies: bool


class Engine:
    def __init__(self, analysis: CheckedProgram, data: Database) -> None:
        self.analysis, self.data = analysis, data
        self._plain: Evaluator | None = None
        self._with_prob: tuple[_Context, ProbReader, Evaluator] | None = None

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
        if self._plain and self._plain.is_cluttered:
            self._plain = None
        if self._with_prob and self._with_prob[2].is_cluttered:
            self._with_prob = None
        rule_set = self.analysis.asking(questions).rule_set
        try:
            for position, question in enumerate(questions):
                atoms = [question.atom, *([question.asked] if question.asked else [])]
                reads_prob = any(atom.predicate in rule_set.reads_prob for atom in atoms)
                is_open = len(question.variables) > 1
                if is_open and (parts := self._partitioner.parts(question, settings, self._plain_evaluator(), held)):
                    answers[position] = parts
                else:
                    together[question.evidence, reads_prob].append(position)
            for (_, reads_prob), positions in together.items():
                group = [questions[position] for position in positions]
                evaluate = self._through_prob if reads_prob else self._plainly
                found, constants = evaluate(group, settings if len(group) == 1 else settings._replace(top=None))
                for position in reversed(positions):
                    answers[position] = iter([presented(questions[position], found.pop(), constants, settings)])
        except BaseException:
            self._plain = self._with_prob = None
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

    def _plainly(self, questions: list[Question], settings: Settings) -> tuple[list[Candidates], Constants]:
        return self._plain_evaluator().answer(questions, settings), self._plain_evaluator().grounder.constants

    def _plain_evaluator(self) -> Evaluator:
        self._plain = self._plain or self.evaluator()
        return self._plain

    def _with_output_product(self, settings: Settings) -> Database:
        """The data for questions that read the `@output`. An engine with models can store that as a matrix."""
        return self.data

    def _through_prob(self, questions: list[Question], settings: Settings) -> tuple[list[Candidates], Constants]:
        output, rule_set = self.analysis.models.output, self.analysis.asking(questions).rule_set
        reads = (
            self.analysis.models.below([question.atom.predicate for question in questions], rule_set) if output else ()
        )
        multiplies = (
            output is not None
            and output.predicate in rule_set.reads_prob.intersection(reads)
            and not questions[0].evidence
        )
        context = _Context(questions[0].evidence, settings._replace(floor=0.0, top=None), multiplies)
        if self._with_prob is None or self._with_prob[0] != context:
            reader = ProbReader(context.settings)
            data = self._with_output_product(context.settings) if multiplies else self.data
            self._with_prob = context, reader, Evaluator(self.analysis, data, reader, Tracing.NONE)
        _, reader, evaluator = self._with_prob
        found = evaluator.answer(questions, context.settings)
        if reader.methods:
            found = widened(questions, found, reader, evaluator)
        return found, evaluator.grounder.constants
