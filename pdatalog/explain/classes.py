"""Explains the class that a model gives a document."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, suggestion
from pdatalog.common.matrices import columns_scaled, dense, inverse, rows_scaled, summed
from pdatalog.common.matrix_relation import Matrix, cells_of, in_blocks
from pdatalog.common.values import Value, spell, spell_atom
from pdatalog.engine.engine import Engine
from pdatalog.explain.explanation import Explanation, Step
from pdatalog.language.syntax import Atom, Constant, Predicate
from pdatalog.models.dataset import Dataset
from pdatalog.models.fitting import ModelEngine
from pdatalog.models.relaxation import Posterior
from pdatalog.models.views import BIAS, NEARNESS, View, add_scores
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
    posterior, _ = next(posterior.split(rows))
    margin = Margin(posterior, rows[0], classes.index(name), probabilistic)
    steps = []
    for reason in margin.reasons(_PARTS_SHOWN):
        steps.append(Step(0, f"{reason.lead:+.3f}  {reason.text}"))
        steps += [Step(1, f"{part.lead:+.3f}  {part.text}") for part in reason.parts]
    unit = "log-odds" if probabilistic else "score"
    if margin.rival is None:
        explanation.decision = f"Its {unit}", steps
    else:
        value = (posterior.probabilities if probabilistic else posterior.scores)(rows)[0, margin.rival]
        explanation.decision = f"Its lead over {spell(classes[margin.rival])} ({value:.3g}), in {unit}", steps
    return explanation


def _missing(dataset: Dataset, document: Value, name: Value | None) -> tuple[str, Value, Sequence[Value]] | None:
    """What the model lacks, its name, and the names that there are."""
    if document not in dataset.documents:
        return "document", document, dataset.documents
    return None if name is None or name in dataset.taxonomy.classes else ("class", name, dataset.taxonomy.classes)


class Reason(NamedTuple):
    text: str
    lead: float
    parts: list[Reason]


class Margin:
    """One class of one document against the best of the others. A tag has no rival."""

    def __init__(self, posterior: Posterior, document: int, chosen: int, probabilistic: bool) -> None:
        self._posterior, self._scorer, self._dataset = posterior, posterior.scorer, posterior.dataset
        self._rows = np.array([document])
        stage, scores = posterior.stage, posterior.scores(self._rows)
        self._sharpness = float(stage.sharpness_of(scores)[0])
        order, is_tag = np.argsort(-scores[0], kind="stable"), stage.curve is not None
        self.chosen, self.rival = chosen, None if is_tag else int(order[int(order[0] == chosen and len(order) > 1)])
        self._start = float(self._lead(stage.offset[None])[0])
        if is_tag and probabilistic:
            # The curve's slope between no evidence and this document's turns each part of the score into log-odds.
            ends = np.array([stage.offset[chosen], scores[0, chosen]])
            self._start, end = stage.log_odds(ends).tolist()
            self._sharpness = (end - self._start) / (float(ends[1] - ends[0]) or 1)

    def reasons(self, most: int) -> list[Reason]:
        """Strongest first. Their leads add up to the difference of the two scores."""
        stage = self._posterior.stage
        used = [(view, float(weight)) for view, weight in zip(stage.views, stage.weights) if weight]
        totals = defaultdict[str, float](float, {BIAS: self._start})
        details = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
        for (view, weight), scores in zip(used, self._scorer.separately([view for view, _ in used], self._rows)):
            group = NEARNESS if view.spreads else view.feature
            totals[group] += weight * float(self._lead(scores)[0])
            for text, lead in self._details(view, 4 * most):
                details[group][text] += weight * lead
        start = "without any evidence" if self.rival is None else "the sizes of the classes"
        titles = {BIAS: start, NEARNESS: "linked documents, by @spread"}
        return _strongest(
            Reason(
                titles.get(group, group), total, _strongest(Reason(*pair, []) for pair in details[group].items())[:most]
            )
            for group, total in totals.items()
        )

    def _details(self, view: View, most: int) -> Iterator[tuple[str, float]]:
        feature = self._dataset.features.get(view.feature)
        if view.spreads or view.feature == NEARNESS:
            yield from self._documents(np.arange(self._dataset.size), self._spread_leads(view), most)
        if view.spreads or feature is None or feature.is_signed:
            return
        weighted = dense(self._scorer.tokens(view.feature, view.weighting, self._rows))[0]
        scale = weighted * inverse(dense(self._scorer.counts(view.feature)[self._rows])[0])
        if feature.counts is not None:
            _, tokens, counts = cells_of(feature.counts[self._rows])
            each = summed(
                np.arange(len(tokens)), tokens, counts * scale[tokens], (len(tokens), len(scale)), scale.dtype
            )
            for token, lead in zip(tokens.tolist(), self._leads(view, each).tolist()):
                yield ", ".join(map(spell, feature.tokens[token])), lead
        for part in feature.from_neighbours:
            _, neighbours, strengths = cells_of(part.pairs(self._rows))
            each = dense(rows_scaled(self._scorer.beliefs[neighbours], strengths) @ part.tail) * scale
            yield from self._documents(neighbours, self._leads(view, each), most)

    def _spread_leads(self, view: View) -> Array:
        """The graph is symmetric, so a walk from the document says how much reaches it from each other one."""
        dataset, start = self._dataset, np.zeros((self._dataset.size, 1), self._dataset.labels.dtype)
        assert dataset.spread
        start[self._rows] = 1
        reach = (dataset.spread.walk(start) if dataset.scale.is_dense else dataset.spread.step @ start)[:, 0]
        if view.feature == NEARNESS:
            roots = dense(dataset.nearness[self._rows])[0]
            return reach * self._lead(columns_scaled(dataset.labels, inverse(roots)))
        return reach * self._leads(view, self._scorer.tokens(view.feature, view.weighting))

    def _documents(self, rows: Array, leads: Array, most: int) -> Iterator[tuple[str, float]]:
        for position in np.argsort(-np.abs(leads), kind="stable")[:most]:
            yield self._described(rows[position]), leads[position]

    def _described(self, row: int) -> str:
        if row == self._rows[0]:
            return "the document itself"
        dataset, belief = self._dataset, dense(self._scorer.beliefs[[row]])[0]
        standing = "labelled" if dataset.labels[[row]].nnz else "probably"
        best = self.chosen if belief[self.chosen] == belief.max() else belief.argmax()
        name = f"{standing} {spell(dataset.taxonomy.classes[best])}" if belief.any() else "unlabelled"
        return f"{spell(dataset.documents[row])}, {name}"

    def _leads(self, view: View, tokens: Matrix) -> Array:
        def lead(block: Matrix) -> Array:
            return self._lead(add_scores(np.zeros((block.shape[0], size), block.dtype), [(block, view, 1)]))

        size = self._dataset.taxonomy.size
        found = [lead(tokens[rows]) for rows in in_blocks(np.arange(tokens.shape[0]), size)]
        return np.concatenate(found) - lead(tokens[:1] * 0) if found else np.zeros(0)

    def _lead(self, scores: Matrix) -> Array:
        if self.rival is None:
            return self._sharpness * dense(scores[:, [self.chosen]])[:, 0]
        pair = dense(scores[:, [self.chosen, self.rival]])
        with np.errstate(invalid="ignore"):
            return np.where(pair[:, 0] == pair[:, 1], 0, self._sharpness * (pair[:, 0] - pair[:, 1]))


def _strongest(reasons: Iterator[Reason]) -> list[Reason]:
    return sorted((reason for reason in reasons if abs(reason.lead) > 1e-9), key=lambda reason: -abs(reason.lead))
