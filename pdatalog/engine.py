"""From questions to ranked answers, reusing what earlier questions have grounded."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pdatalog.answers import Answers, Binding, ranked
from pdatalog.estimates import ProbReader, across_corners
from pdatalog.ground.constants import Constants
from pdatalog.ground.derivations import UNDERIVED
from pdatalog.ground.grounder import Tracing
from pdatalog.infer.cycles import refuse_negative_cycles
from pdatalog.infer.outline import outline
from pdatalog.infer.problem import BOUNDS
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import Result
from pdatalog.language.analysis import Analysis
from pdatalog.language.questions import Question
from pdatalog.language.syntax import Variable
from pdatalog.session import Found, Session
from pdatalog.tables.data import Data

if TYPE_CHECKING:
    from pdatalog.models.fitting import FittedModels

# Rounding must not drop an answer that is exactly at the threshold.
_THRESHOLD_SLACK = 1 - 1e-9


class _Context(NamedTuple):
    """What the values of `prob` depend on."""

    evidence: object
    settings: Settings


class Engine:
    def __init__(self, analysis: Analysis, data: Data) -> None:
        self.analysis, self._data = analysis, data
        self._plain: Session | None = None
        self._with_prob: tuple[_Context, ProbReader, Session] | None = None

    @cached_property
    def models(self) -> "FittedModels":
        from pdatalog.models.fitting import FittedModels

        return FittedModels(self.analysis, self._data)

    def session(self, reader: ProbReader | None = None, tracing: Tracing = Tracing.NONE) -> Session:
        data = self.models.data if self.analysis.models.by_predicate else self._data
        return Session(self.analysis, data, reader or ProbReader(Settings()), tracing)

    def answer(self, questions: Sequence[Question], settings: Settings) -> list[Answers]:
        settings = settings._replace(floor=settings.floor * _THRESHOLD_SLACK)
        together: defaultdict[tuple[object, bool], list[int]] = defaultdict(list)
        for position, question in enumerate(questions):
            atoms = [question.atom, *([question.asked] if question.asked else [])]
            reads_prob = any(atom.predicate in self.analysis.book.reads_prob for atom in atoms)
            together[question.evidence, reads_prob].append(position)
        answers = {}
        try:
            for (_, reads_prob), positions in together.items():
                own = [questions[position] for position in positions]
                evaluate = self._through_prob if reads_prob else self._plainly
                found, constants = evaluate(own, settings if len(own) == 1 else settings._replace(top=None))
                for position in reversed(positions):
                    answers[position] = _presented(questions[position], found.pop(), constants, settings)
        except BaseException:
            self._plain = self._with_prob = None
            raise
        return [answers[position] for position in range(len(questions))]

    def can_derive(self, question: Question) -> bool:
        """Whether some choice of events would derive an answer, whatever their weights and the evidence."""
        return bool((self.session(tracing=Tracing.ORIGINS).problem([question])[1].queries != UNDERIVED).any())

    def outline(self, question: Question, settings: Settings) -> list[str]:
        session = self.session(tracing=Tracing.ORIGINS)
        assembly, problem = session.problem([question])
        with session.explaining(assembly, settings):
            refuse_negative_cycles(problem.program, np.arange(problem.program.atom_count))
            return outline(problem, settings.seconds)

    def _plainly(self, questions: list[Question], settings: Settings) -> tuple[list[Found], Constants]:
        self._plain = self._plain or self.session()
        return self._plain.answer(questions, settings), self._plain.grounder.constants

    def _through_prob(self, questions: list[Question], settings: Settings) -> tuple[list[Found], Constants]:
        context = _Context(questions[0].evidence, settings._replace(floor=0.0, top=None))
        if self._with_prob is None or self._with_prob[0] != context:
            reader = ProbReader(context.settings)
            self._with_prob = context, reader, self.session(reader)
        _, reader, session = self._with_prob
        found = session.answer(questions, context.settings)
        if reader.estimates:
            found = across_corners(questions, found, reader, session, self.session, self.analysis.book)
        return found, session.grounder.constants


def _presented(question: Question, found: Found, constants: Constants, settings: Settings) -> Answers:
    bindings, result = found
    exact = not result.method.any()
    chances = result.probability if exact else np.where(result.method == BOUNDS, result.upper, result.probability)
    if settings.floor or not question.is_ground:
        kept = (chances >= settings.floor) & ((result.upper > 0) | question.is_ground)
        if settings.top is not None and 0 < settings.top < len(chances):
            least = np.partition(np.where(kept, result.probability, 0), -settings.top)[-settings.top]
            kept &= result.probability >= least * _THRESHOLD_SLACK
        if not kept.all():
            bindings, result = bindings.where(kept), Result(*[column[kept] for column in result])

    wildcards = [variable for variable in question.variables if variable.shown == "_"]
    names = {v: f"_{wildcards.index(v) + 1}" if v in wildcards else v.name for v in question.variables}
    template = [""]
    for piece in question.pieces:
        if isinstance(piece, Variable):
            template += [names[piece], ""]
        else:
            template[-1] += piece
    columns = {name: Binding(*constants.ranks(bindings.columns[variable.name])) for variable, name in names.items()}
    return ranked(template, columns, result, settings.top)
