"""From a fitted experiment to what is kept of it, and from that to an experiment over new documents."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Loader
from pdatalog.classify.experiment import Experiment, output_of
from pdatalog.classify.saving import Snapshot
from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, raise_first
from pdatalog.common.log import notices
from pdatalog.common.values import Value, in_standard_order
from pdatalog.corpus.arrays import Layout
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.paths import beginnings_of, edges_up_to
from pdatalog.data.database import appended, compacted, distinct, table_of_rows
from pdatalog.language.models import CORPUS_RELATIONS
from pdatalog.language.parser import parse
from pdatalog.language.printing import statement_text
from pdatalog.language.sources import source_of
from pdatalog.language.syntax import Evidence, Exclusive, Facts, Include, Input, Predicate, Statement, Variable
from pdatalog.models.fitting import Fitted


class SavedModel(NamedTuple):
    """A snapshot, with its program parsed and its tables as a corpus."""

    snapshot: Snapshot
    definition: Definition
    corpus: Corpus

    @classmethod
    def unpacked(cls, snapshot: Snapshot, embed: Embedder | None) -> Self:
        return cls(snapshot, definition_in(snapshot), corpus_of(snapshot, embed))

    @property
    def layout(self) -> Layout:
        return Layout(self.snapshot.width, self.snapshot.columns)

    def applied_to(self, new: Corpus, radius: int | None) -> tuple[Experiment, Array]:
        """The experiment over the old and the new documents, and the rows of the new ones in its scores."""
        snapshot, definition, stored = self
        if new.tables["link"].size and "link" not in snapshot.corpus:
            notices.warning("this model has learned nothing from links, so those of the new documents play no part")
        corpus, newcomers = stored.joined(new), set(stored.newcomers(new))
        if radius is not None:
            corpus = corpus.around(newcomers, radius)
        experiment = Experiment(definition, Loader(corpus), corpus, snapshot.hidden, fitted=snapshot.fitted)
        if newcomers and not new.tables["score"].size and _reads_scores(definition, snapshot.fitted):
            message = "this model was fitted with another classifier's scores, and these documents have none"
            raise UsageError(message, hint="pass them as `probabilities`, or in a `score` table")
        old = set(snapshot.documents) - newcomers
        if experiment.hides_by_rules:
            # Whatever the new documents' tables say about their classes is hidden too.
            experiment = experiment.hiding([row[0] for row in experiment.labels if row[0] not in old], snapshot.fitted)
        asked = [each in newcomers if newcomers else each not in old for each in experiment.scores.documents]
        return experiment, np.flatnonzero(asked)


def saved_from(experiment: Experiment, layout: Layout, written: Mapping[Value, Any]) -> SavedModel:
    definition, corpus = experiment.definition, experiment.corpus
    statements = [_portable(statement) for statement in definition.statements]
    program = "".join(f"{statement_text(statement, definition.parameters)}\n" for statement in statements)
    needed = corpus.around([], 0) if _is_local(experiment) else corpus
    tables, texts, vectors = _kept_of(needed, definition, experiment.models.fitted)
    embed = None if corpus.embed is None else "" if callable(corpus.embed) else os.fspath(corpus.embed)
    inputs = list(map(compacted, experiment.loader.files(definition)))
    hidden = list(experiment.hidden) if experiment.hides_by_rules else []
    classes = experiment.scores.taxonomy.classes, in_standard_order({row[1] for row in experiment.labels})
    learned = program, experiment.models.fitted, inputs, tables, experiment.scores.documents, hidden
    typed = [(name, written[name]) for name in classes[0] if type(written.get(name)) in (bool, float)]
    snapshot = Snapshot(*learned, *classes, layout.width, embed, texts, vectors, layout.names, typed)
    return SavedModel.unpacked(snapshot, corpus.embed)


def migrated(snapshot: Snapshot, version: int, embed: Embedder | None) -> Snapshot:
    """Version 1 held the texts, and took every slash in a label for a step of a path."""
    if version > 1:
        return snapshot
    corpus = corpus_of(snapshot, embed)
    table, classes = corpus.subcategories, {name for _, name in corpus.labels}
    placed = {*distinct(table, 0), *distinct(table, 1)}
    edges = edges_up_to(set(chain.from_iterable(map(beginnings_of, classes))), classes, placed)
    tables = {**snapshot.corpus, "subcategory": appended(table, table_of_rows("subcategory", 2, edges))}
    corpus = corpus_of(snapshot._replace(corpus=tables), embed)
    tables, texts, vectors = _kept_of(corpus, definition_in(snapshot), snapshot.fitted)
    return snapshot._replace(corpus=tables, texts=texts, vectors=vectors)


def definition_in(snapshot: Snapshot) -> Definition:
    statements, errors = parse(source_of(snapshot.program, "<saved program>"))
    raise_first(errors)
    kept = tuple(_portable(statement) for statement in statements if not isinstance(statement, Include))
    return Definition({}, kept, given=tuple(snapshot.inputs))


def corpus_of(snapshot: Snapshot, embed: Embedder | None) -> Corpus:
    if snapshot.embed == "" and embed is None:
        raise UsageError("this classifier was fitted with an embedding function", hint="pass the same one as `embed`")
    chosen = None if snapshot.embed is None else embed or snapshot.embed
    return Corpus(snapshot.corpus, chosen, None, dict(zip(snapshot.texts, snapshot.vectors)), is_settled=True)


def _reads_scores(definition: Definition, fitted: Mapping[str, Fitted]) -> bool:
    models = [each for each in definition.analysis.models.by_predicate.values() if each.predicate.name in fitted]
    features = [model.features[name] for model in models for name in fitted[model.predicate.name].frame.tokens]
    read = {atom.predicate for feature in features for rule in feature.rules for atom in rule.others}
    return Predicate("score", 3) in read - definition.analysis.stated


def _portable(statement: Statement) -> Statement:
    """A table's rows are stored. The folder of new documents may add to them, and no other path is ever read."""
    return replace(statement, path=None, optional=True) if isinstance(statement, Input) else statement


def _kept_of(
    corpus: Corpus, definition: Definition, fitted: Mapping[str, Fitted]
) -> tuple[dict[str, Facts], list[str], Array]:
    """The tables, and the categories' names with their embeddings."""
    read = _read_of_other_documents(definition, fitted) if corpus.documents else ()
    tables = corpus.without_texts({predicate.name for predicate in read if predicate in CORPUS_RELATIONS})
    names = [name for name in dict.fromkeys(corpus.category_names.values()) if name in corpus.vectors]
    kept = {name: compacted(table) for name, table in tables.items() if table.size and name != "split"}
    return kept, names, np.array([corpus.vectors[name] for name in names], np.float32)


def _read_of_other_documents(definition: Definition, fitted: Mapping[str, Fitted]) -> set[Predicate]:
    """The relations of which a prediction may read more than the rows that begin with its own document."""
    analysis = definition.analysis
    if any(isinstance(statement, (Evidence, Exclusive)) for statement in definition.statements):
        # These tie any documents together.
        return {predicate for predicate, _ in analysis.uses()}
    reached = [(output_of(definition)[0], True)]
    for predicate, is_own in reached:
        rules, found = [(rule, is_own) for rule in analysis.rule_set.rules.get(predicate, ())], []
        if model := analysis.models.by_predicate.get(predicate):
            schema = fitted[predicate.name].frame
            features = [each for name in schema.tokens for each in model.features[name].rules]
            rules += [(each.rule, is_own and not schema.spreads and not each.describes_classes) for each in features]
            found += [(each, False) for each in (model.labels, *model.edges.values())]
        for rule, keeps_own in rules:
            first = rule.head.arguments[:1]
            keeps_own = keeps_own and any(isinstance(term, Variable) for term in first)
            found += [(atom.predicate, keeps_own and atom.arguments[:1] == first) for _, atom in rule.calls()]
        reached += [each for each in dict.fromkeys(found) if each not in reached]
    return {predicate for predicate, is_own in reached if not is_own}


def _is_local(experiment: Experiment) -> bool:
    """Whether a document's prediction needs nothing of the other documents but what has been learned."""
    analysis = experiment.definition.analysis
    if not (experiment.model and experiment.outputs_model) or experiment.hides_by_rules:
        return False
    schema = experiment.models.fitted[experiment.output.name].frame
    rules = [each for name in schema.tokens for each in experiment.model.features[name].rules]
    reads = [[atom.predicate for _, atom in each.rule.calls()] for each in rules if not each.describes_classes]
    supplied = experiment.models.data.matrices.keys() - analysis.models.by_predicate.keys()
    return not schema.spreads and all(len(supplied.intersection(calls)) == len(calls) for calls in reads)
