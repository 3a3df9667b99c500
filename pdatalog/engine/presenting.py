"""From an evaluator's candidates to the answers that a user asked for."""

import numpy as np

from pdatalog.common.probabilities import BOUNDS, THRESHOLD_SLACK
from pdatalog.engine.evaluator import Candidates
from pdatalog.ground.constants import Constants
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.language.syntax import Variable
from pdatalog.results.answers import Answers, Binding


def presented(question: Question, found: Candidates, constants: Constants, settings: Settings) -> Answers:
    """Those that pass the floor and may be among the top, not yet ranked."""
    bindings, result, log_evidence = found
    exact = not result.method.any()
    chances = result.probability if exact else np.where(result.method == BOUNDS, result.upper, result.probability)
    if settings.floor or not question.is_ground:
        kept = (chances >= settings.floor) & ((result.upper > 0) | question.is_ground)
        if settings.top is not None and 0 < settings.top < len(chances):
            least = np.partition(np.where(kept, result.probability, 0), -settings.top)[-settings.top]
            kept &= result.probability >= least * THRESHOLD_SLACK
        if not kept.all():
            bindings, result = bindings.where(kept), result.take(kept)

    wildcards = [variable for variable in question.variables if variable.shown == "_"]
    names = {v: f"_{wildcards.index(v) + 1}" if v in wildcards else v.name for v in question.variables}
    template = [""]
    for piece in question.pieces:
        if isinstance(piece, Variable):
            template += [names[piece], ""]
        else:
            template[-1] += piece
    columns = {name: Binding(*constants.ranks(bindings.columns[variable.name])) for variable, name in names.items()}
    return Answers(template, columns, result, log_evidence.tolist())
