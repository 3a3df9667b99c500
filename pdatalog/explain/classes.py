"""Explains the class that a model gives a document."""

from collections.abc import Sequence

import numpy as np

from pdatalog.common.errors import UsageError, suggestion
from pdatalog.common.spelling import spell_atom
from pdatalog.common.values import Value, spell
from pdatalog.engine.engine import Engine
from pdatalog.explain.explanation import Explanation, Step
from pdatalog.explain.reasons import Margin
from pdatalog.language.syntax import Atom, Constant, Predicate
from pdatalog.models.dataset import Dataset
from pdatalog.models.fitting import ModelEngine
from pdatalog.models.relaxation import Posterior
from pdatalog.results.answers import Answer

# Words or neighbours for each feature, so that an explanation fits a screen.
_PARTS_SHOWN = 5
# Names searched for a spelling suggestion, which is slow on a whole corpus.
_NAMES_COMPARED = 5000


def explain_document(posterior: Posterior, model: Predicate, document: Value, name: Value | None) -> Explanation:
    """Of this class, or else of its best one."""
    dataset, probabilistic = posterior.dataset, model.arity == 2
    documents, classes = dataset.documents, dataset.taxonomy.classes
    if missing := _missing(dataset, document, name):
        what, value, known = missing
        hint = suggestion(str(value), map(str, known[:_NAMES_COMPARED]))
        raise UsageError(f"there is no {what} {value!r}", hint=hint)
    rows = np.array([documents.index(document)])
    is_known = probabilistic and dataset.labels[rows].nnz
    values = (dataset.labels[rows].toarray() if is_known else posterior.relation(probabilistic).block(rows))[0]
    chosen = int(values.argmax()) if name is None else classes.index(name)
    arguments = [document, classes[chosen], float(values[chosen])][: model.arity]
    chance = float(values[chosen]) if probabilistic else 1.0
    answer = Answer(spell_atom(model.name, arguments), {}, chance, chance, chance, "exact")
    return explain_class(posterior, answer, document, classes[chosen], probabilistic)


def explain_model_atom(engine: Engine, atom: Atom, answer: Answer) -> Explanation:
    """Of a ground atom of one of the engine's models."""
    assert isinstance(engine, ModelEngine)
    document, name, *_ = (term.value for term in atom.arguments if isinstance(term, Constant))
    return explain_class(engine.posterior(atom.predicate), answer, document, name, atom.predicate.arity == 2)


def explain_class(
    posterior: Posterior, answer: Answer, document: Value, name: Value, probabilistic: bool
) -> Explanation:
    dataset, explanation = posterior.dataset, Explanation(answer)
    classes = dataset.taxonomy.classes
    if missing := _missing(dataset, document, name):
        explanation.reasons = [Step(0, f"the model has no {missing[0]} {spell(missing[1])}")]
        return explanation
    rows = np.array([dataset.documents.index(document)])
    if probabilistic and len(known := dataset.labels[rows].indices):
        explanation.decision = "Its label is known", [Step(0, spell(classes[each])) for each in known]
        return explanation
    margin = Margin(posterior, rows[0], classes.index(name))
    value = (posterior.probabilities if probabilistic else posterior.scores)(rows)[0, margin.rival]
    steps = []
    for reason in margin.reasons(_PARTS_SHOWN):
        steps.append(Step(0, f"{reason.lead:+.3f}  {reason.text}"))
        steps += [Step(1, f"{part.lead:+.3f}  {part.text}") for part in reason.parts]
    title = f"Its lead over {spell(classes[margin.rival])} ({value:.3g}), in {'log-odds' if probabilistic else 'score'}"
    explanation.decision = title, steps
    return explanation


def _missing(dataset: Dataset, document: Value, name: Value | None) -> tuple[str, Value, Sequence[Value]] | None:
    """What the model lacks, its name, and the names that there are."""
    if document not in dataset.documents:
        return "document", document, dataset.documents
    return None if name is None or name in dataset.taxonomy.classes else ("class", name, dataset.taxonomy.classes)
