"""An engine for a program with models. Each is fitted when it is first read."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple, override

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.errors import Place, ProgramError
from pdatalog.common.matrices import rows_scaled, without_zeros
from pdatalog.common.matrix_relation import MatrixRelation
from pdatalog.common.values import Value
from pdatalog.data.database import Database, is_among, where
from pdatalog.engine.engine import Engine
from pdatalog.engine.partition import Partitioner
from pdatalog.engine.prob import ProbReader
from pdatalog.infer.settings import Settings
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.chains import Segment
from pdatalog.language.models import DOCUMENTS, LABELS, LINKS, Declaration
from pdatalog.language.syntax import (
    Aggregate,
    Constant,
    Expression,
    Facts,
    Operation,
    Predicate,
    Prob,
    Variable,
    open_atom,
    variables,
)
from pdatalog.models.compiling import Compilation, Schema, pairs_of, schema_of
from pdatalog.models.dataset import Dataset
from pdatalog.models.default import cross_fitting, linear, tags
from pdatalog.models.matrix_compiler import MatrixCompiler
from pdatalog.models.papers import published
from pdatalog.models.relaxation import Posterior, relax
from pdatalog.models.settled import Settled, SettledPosterior, SharedPosterior, isolated, settled_by
from pdatalog.models.views import Stage

_EXACTLY = Settings("exact")


class Fitted(NamedTuple):
    """All that a model has learned."""

    # The saved format fixes this field's name.
    frame: Schema
    stages: list[Stage]
    # With this, the one stage is applied to the other documents alone.
    settled: Settled | None = None
    # What is applied to the new documents that have no links.
    unlinked: Fitted | None = None


class ModelEngine(Engine):
    def __init__(
        self, analysis: CheckedProgram, data: Database, seed: int = 0, fitted: Mapping[str, Fitted] | None = None
    ) -> None:
        """The models that `fitted` names are applied as they are."""
        self._stored, self._seed, self._given = data, seed, fitted or {}
        self.fitted = dict(self._given)
        self._local_stages: dict[Predicate, Callable[[], Stage]] = {}
        self._posteriors: dict[Predicate, Posterior] = {}
        self._models = analysis.models.by_predicate
        self._below = partial(analysis.models.below, rule_set=analysis.rule_set)
        matrices = {model: partial(self._matrix, model) for model in self._models}
        super().__init__(analysis, replace(data, matrices={**data.matrices, **matrices}))

    def posterior(self, predicate: Predicate) -> Posterior:
        if predicate not in self._posteriors:
            self._posteriors[predicate] = self._fit(self._models[predicate])
        return self._posteriors[predicate]

    def settled(self, predicate: Predicate, is_output: bool, keeps_documents: bool) -> Fitted:
        """What it has learned, in the form that needs least of the old documents to classify new ones."""
        posterior, fitted = self.posterior(predicate), self.fitted[predicate.name]
        dataset = posterior.dataset
        knows_enough = is_output or (dataset.scale.is_dense and self._models[predicate].is_probabilistic)
        if predicate not in self._local_stages or not knows_enough or (dataset.spread and not dataset.reads_itself):
            return fitted
        frame, nobody = fitted.frame._replace(spreads=False), Settled([], dataset.labels[:0])
        stage, unlinked = linear.compacted(self._local_stages[predicate]()), None
        if dataset.spread and not dataset.suits_linear_view:
            # No view then leans on the links, and through them the unlabelled documents have taught those of the text.
            unlinked = Fitted(frame, [isolated(posterior.stage)], nobody)
        return Fitted(frame, [stage], settled_by(posterior) if keeps_documents else nobody, unlinked)

    def compiler(self, settings: Settings = _EXACTLY) -> MatrixCompiler:
        """A fresh evaluation. Only a `prob` that is read as a matrix may be an estimate."""
        evaluator = self.evaluator(ProbReader(settings._replace(method="exact")))
        return MatrixCompiler(evaluator, Partitioner(self.analysis, self.data), settings)

    @override
    def _with_output_product(self, settings: Settings) -> Database:
        """The output is stored as a matrix if it is an exact product of a model's scores; else its rule stays."""
        assert self.analysis.models.output
        output, place = self.analysis.models.output
        data, segment = self.data, output_segment(self.analysis, output, place)
        if output.arity == 2 or segment.goals != self.analysis.rule_set.rules[output][0].body:
            return data
        compiler = self.compiler(settings)
        if not any(getattr(goal, "predicate", None) in self._models for goal in compiler.halves(segment)[0].goals):
            return data
        compiler.evaluator.observe(())
        product = compiler.relation(segment, place)
        if compiler.estimates or not product.omits_zeros:
            return data
        return replace(data, matrices={**data.matrices, output: lambda: product}, replaced=data.replaced | {output})

    def hiding(self, documents: Collection[Value]) -> ModelEngine:
        """The same program, in which no relation of labels has these documents."""
        hidden, models = set(documents), self
        for predicate in self._label_relations if hidden else ():
            data, analysis = models._stored, self.analysis
            tables = [table for table in data.tables if table.predicate == predicate]
            if predicate in analysis.rule_set.rules:
                compiler, place = models.compiler(), analysis.rule_set.rules[predicate][0].place
                columns = pairs_of(compiler, predicate, place)
                tables = [Facts(predicate, len(columns[0]), compiler.constants.values, columns, None)]
            elif predicate not in data.replaced:
                tables += [facts for facts in analysis.facts if facts.predicate == predicate]
            visible = [where(table, ~is_among(table, 0, hidden)) for table in tables]
            others = [table for table in data.tables if table.predicate != predicate]
            data = Database([*others, *visible], data.matrices, data.replaced | {predicate})
            models = ModelEngine(analysis, data, self._seed, self._given)
        return models

    @cached_property
    def _label_relations(self) -> list[Predicate]:
        """The `from` relations, and those that their rules copy; sources first."""
        found = [model.labels for model in self._models.values()]
        for predicate in found:
            for rule in self.analysis.rule_set.rules.get(predicate, ()):
                copied = [atom.predicate for _, atom in rule.calls() if atom.arguments == rule.head.arguments]
                found += [source for source in copied if source not in found]
        found += [LABELS] * (LABELS in self.analysis.defined and (self.analysis.uses_corpus or not found))
        return sorted(set(found) - self._models.keys(), key=lambda each: (len(self._below([each])), each))

    def _matrix(self, predicate: Predicate) -> MatrixRelation:
        return self.posterior(predicate).relation(self._models[predicate].is_probabilistic)

    @contextmanager
    def _compilation(self, model: Declaration, schema: Schema | None) -> Iterator[Compilation]:
        compiler = self.compiler()
        with closing(compiler.evaluator) as evaluator:
            evaluator.ignore_evidence()
            yield Compilation(model, compiler, schema)

    def _fit(self, model: Declaration) -> Posterior:
        name, variant = model.predicate.name, model.variant
        if name in self._given:
            return self._applied(model, self._given[name])
        dataset = self._dataset(model, None)
        if variant.method == "fitted":
            without = partial(self._fold, model, dataset)
            stages, posterior, self._local_stages[model.predicate] = cross_fitting.fit(
                dataset, without, variant, self._seed
            )
        elif variant.method == "tags":
            stages = [tags.fit(dataset, self._seed)]
            posterior, self._local_stages[model.predicate] = relax(dataset, stages, variant), lambda: stages[0]
        else:
            stages = published.fit(dataset, variant, self._seed)
            posterior = relax(dataset, stages, variant)
        self.fitted[name] = Fitted(schema_of(dataset), stages)
        return posterior

    def _dataset(self, model: Declaration, schema: Schema | None) -> Dataset:
        with self._compilation(model, schema) as compilation:
            return compilation.dataset(self.analysis.uses_corpus)

    def _applied(self, model: Declaration, given: Fitted) -> Posterior:
        if given.settled is None:
            return relax(self._dataset(model, given.frame), given.stages, model.variant)
        linked = self._linked(model) if given.unlinked else set()
        if given.unlinked and not linked:
            return self._applied(model, given.unlinked._replace(settled=given.settled))
        posterior = SettledPosterior(self._dataset(model, given.frame), given.stages[0], model.variant, given.settled)
        if given.unlinked and (lone := set(compress(posterior.dataset.documents, posterior.is_new)) - linked):
            return SharedPosterior(posterior, self._applied(model, given.unlinked), model.variant, lone)
        return posterior

    def _linked(self, model: Declaration) -> set[Value]:
        """The ends of the links that lead to another document."""
        compiler = self.compiler()
        with closing(compiler.evaluator):
            sources, targets = pairs_of(compiler, LINKS, model.place)
            kept = (sources != targets) & np.isin(targets, pairs_of(compiler, DOCUMENTS, model.place)[0])
        return set(compiler.constants.in_order(np.concatenate([sources[kept], targets[kept]])))

    def _fold(self, model: Declaration, whole: Dataset, held: Array) -> Dataset:
        reads = {
            name: [atom.predicate for each in view.rules for atom in each.others]
            for name, view in model.features.items()
        }
        reads |= {"@spread": [model.edges["@spread"]]} if "@spread" in model.edges else {}
        stale = [name for name, sources in reads.items() if not self._below(sources).isdisjoint(self._label_relations)]
        if not stale:
            return replace(whole, labels=without_zeros(rows_scaled(whole.labels, ~mask_of(held, whole.size))))
        hidden = self.hiding([whole.documents[row] for row in held.tolist()])
        with hidden._compilation(model, schema_of(whole)) as compilation:
            return compilation.refreshed(whole, stale)


def output_segment(analysis: CheckedProgram, output: Predicate, place: Place) -> Segment:
    """A sum of products, such as Frommholz's equation 1, is a product of matrices."""
    atom = open_atom(output, place)
    document, name, *score = variables(atom)
    if not score:
        return Segment(document, (name,), (Prob(Variable("#p"), atom, place),), (Variable("#p"),))
    if output in analysis.rule_set.undecided:
        hint = "leave the score out to read its probabilities, or bind them with `prob`"
        raise ProgramError(f"the scores of `{output.name}` are uncertain", place, hint)
    rule, *others = analysis.rule_set.rules.get(output, [None])
    if rule and not others and not any(facts.predicate == output for facts in analysis.facts):
        first, second, total = rule.head.arguments
        if isinstance(total, Aggregate) and total.function == "sum" and len(keys := variables(first, second)) == 2:
            return Segment(keys[0], keys[1:], rule.body, _factors(total.arguments[0]))
    return Segment(document, (name,), (atom,), tuple(score))


def _factors(expression: Expression) -> tuple[Expression, ...]:
    if not isinstance(expression, Operation) or expression.operator not in ("*", "/"):
        return (expression,)
    left, right = expression.arguments
    if expression.operator == "*":
        return (*_factors(left), *_factors(right))
    return (*_factors(left), Operation("/", (Constant(1), right), expression.place))
