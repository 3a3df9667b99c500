"""Explains the class that a model gives a document."""

import numpy as np

from pdatalog.common.errors import UsageError, suggestion
from pdatalog.common.values import Value, spell
from pdatalog.engine.engine import Engine
from pdatalog.explain.explanation import Explanation, Step
from pdatalog.explain.reasons import Margin
from pdatalog.language.syntax import Atom, Constant, Predicate
from pdatalog.models.fitting import ModelEngine
from pdatalog.models.relaxation import Posterior
from pdatalog.results.answers import Answer

_PARTS_SHOWN = 5
_NAMES_COMPARED = 5000


def explain_document(posterior: Posterior, model: Predicate, document: Value, name: Value | None) -> Explanation:
    """Of this class, or else of its best one."""
    dataset, probabilistic = posterior.dataset, model.arity == 2
    documents, classes = dataset.documents, dataset.taxonomy.classes
    for what, value, known in (("document", document, documents), ("class", name, classes)):
        if value is not None and value not in known:
            hint = suggestion(str(value), map(str, known[:_NAMES_COMPARED]))
            raise UsageError(f"there is no {what} {value!r}", hint=hint)
    rows = np.array([documents.index(document)])
    is_known = probabilistic and dataset.labels[rows].nnz
    values = (dataset.labels[rows].toarray() if is_known else posterior.grid(probabilistic).block(rows))[0]
    chosen = int(values.argmax()) if name is None else classes.index(name)
    arguments = [document, classes[chosen], float(values[chosen])][: model.arity]
    chance = float(values[chosen]) if probabilistic else 1.0
    answer = Answer(f"{spell(model.name)}({','.join(map(spell, arguments))})", {}, chance, chance, chance, "exact")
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
    if document not in dataset.documents or name not in classes:
        missing = f"document {spell(document)}" if document not in dataset.documents else f"class {spell(name)}"
        explanation.reasons = [Step(0, f"the model has no {missing}")]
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
