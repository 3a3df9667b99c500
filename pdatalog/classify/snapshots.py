"""From a fitted experiment to what is kept of it, and from that to an experiment over new documents."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Loader
from pdatalog.classify.experiment import Experiment, output_of
from pdatalog.classify.neighbourhoods import Neighbourhoods, Way, ways_of
from pdatalog.classify.saving import Snapshot
from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, raise_first
from pdatalog.common.log import notices
from pdatalog.common.values import Value, from_cell, in_standard_order, plain
from pdatalog.corpus.arrays import Layout
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.folder import blank_table
from pdatalog.corpus.scripts import words_in, words_of_format_1
from pdatalog.data.database import appended, compacted, distinct, table_of_rows
from pdatalog.language.models import CORPUS_RELATIONS, LABELS, LINKS
from pdatalog.language.parser import parse
from pdatalog.language.printing import statement_text
from pdatalog.language.sources import source_of
from pdatalog.language.syntax import Evidence, Exclusive, Facts, Include, Input, Predicate, Statement, Variable
from pdatalog.models.fitting import Fitted
from pdatalog.models.settled import Settled
from pdatalog.models.tokens import Vocabulary


class SavedModel:
    """A snapshot, with its program parsed, its tables as a corpus, and what every call looks up indexed."""

    def __init__(self, snapshot: Snapshot, embed: Embedder | None) -> None:
        self.snapshot, self.definition, self.corpus = snapshot, definition_in(snapshot), corpus_of(snapshot, embed)
        several = snapshot.separator, snapshot.indicators, snapshot.is_sparse
        self.layout = Layout(snapshot.width, snapshot.columns, snapshot.label_column, *several)
        self._fitted = {name: _indexed(fitted) for name, fitted in snapshot.fitted.items()}
        self._numbers = dict(zip(snapshot.documents, count()))
        # The id of the first new document that comes without one.
        self.next_id = max([len(self._numbers), *(each + 1 for each in self._numbers if isinstance(each, int))])
        self._reads_scores = _reads_scores(self.definition, snapshot.fitted)
        ways = _ways(self.definition, snapshot.fitted)
        self._neighbourhoods = None if ways is None else Neighbourhoods(self.corpus, ways)

    def applied_to(self, new: Corpus, radius: int | None) -> tuple[Experiment, Array]:
        """The experiment over the new documents and the old ones that matter, and the new ones' rows in its scores."""
        if new.tables["link"].size and "link" not in self.snapshot.corpus:
            notices.warning("this model has learned nothing from links, so those of the new documents play no part")
        stored, newcomers = self.corpus, set(self.corpus.newcomers(new))
        if newcomers and not new.tables["score"].size and self._reads_scores:
            message = "this model was fitted with another classifier's scores, and these documents have none"
            raise UsageError(message, hint="pass them as `probabilities`, or in a `score` table")
        if self._neighbourhoods:
            stored = self._neighbourhoods.around(newcomers, new.tables["link"])
        corpus = stored.joined(new) if radius is None else stored.joined(new).around(newcomers, radius)
        present = corpus.documents if self._neighbourhoods else self._numbers
        old = {each for each in present if each in self._numbers and each not in newcomers}
        fitted = {name: self._among(each, old) for name, each in self._fitted.items()}
        experiment = Experiment(self.definition, Loader(corpus), corpus, self.snapshot.hidden, fitted=fitted)
        if experiment.hides_by_rules:
            # Whatever the new documents' tables say about their classes is hidden too.
            experiment = experiment.hiding([row[0] for row in experiment.labels if row[0] not in old], fitted)
        asked = [each in newcomers if newcomers else each not in old for each in experiment.scores.documents]
        return experiment, np.flatnonzero(asked)

    def _among(self, fitted: Fitted, old: set[Value]) -> Fitted:
        """With only these documents settled."""
        if fitted.settled is None or not fitted.settled.documents:
            return fitted
        documents, beliefs = fitted.settled
        numbers = self._numbers if documents is self.snapshot.documents else dict(zip(documents, count()))
        kept = [each for each in old if each in numbers]
        return fitted._replace(settled=Settled(kept, beliefs[np.array([numbers[each] for each in kept], int)]))


def saved_from(experiment: Experiment, layout: Layout, written: Mapping[Value, Any]) -> SavedModel:
    definition, corpus = experiment.definition, experiment.corpus
    statements = [_portable(statement) for statement in definition.statements]
    program = "".join(f"{statement_text(statement, definition.parameters)}\n" for statement in statements)
    is_local = _is_local(experiment)
    fitted = _settled(experiment, keeps_documents=not is_local)
    if corpus.tables["link"].size and not is_local:
        fitted = _with_unlinked(fitted, experiment)
    tables, texts, vectors = _kept_of(corpus.around([], 0) if is_local else corpus, definition, fitted)
    embed = None if corpus.embed is None else "" if callable(corpus.embed) else os.fspath(corpus.embed)
    inputs = list(map(compacted, experiment.loader.files(definition)))
    hidden = list(experiment.hidden) if experiment.hides_by_rules else []
    classes = experiment.scores.taxonomy.classes, in_standard_order({row[1] for row in experiment.labels})
    # The list of a model that is the output is saved only once.
    is_shared = experiment.outputs_model
    documents = (
        experiment.models.posterior(experiment.output).dataset.documents if is_shared else experiment.scores.documents
    )
    learned = program, fitted, inputs, tables, documents, hidden
    typed = [(name, written[name]) for name in classes[0] if type(written.get(name)) in (bool, float)]
    snapshot = Snapshot(*learned, *classes, layout.width, embed, texts, vectors, layout.names, typed, layout.label)
    snapshot = snapshot._replace(separator=layout.separator, indicators=layout.indicators, is_sparse=layout.is_sparse)
    return SavedModel(snapshot, corpus.embed)


def _settled(experiment: Experiment, keeps_documents: bool) -> dict[str, Fitted]:
    models, declared = experiment.models, experiment.definition.analysis.models.by_predicate
    return {
        model.name: models.settled(model, model == experiment.output, keeps_documents)
        for model in declared
        if model.name in models.fitted
    }


def _with_unlinked(fitted: dict[str, Fitted], experiment: Experiment) -> dict[str, Fitted]:
    """A linear view that has learned beside links leans on them, so documents without any get their own model."""
    analysis, corpus = experiment.definition.analysis, experiment.corpus
    reads_links = LINKS in analysis.models.below([experiment.output], analysis.rule_set)
    if LINKS in analysis.stated or not reads_links or not any(each.settled for each in fitted.values()):
        return {name: each._replace(unlinked=None) for name, each in fitted.items()}
    bare = corpus.with_tables(corpus.whole_tables() | {"link": blank_table("link")}, is_settled=False)
    other = Experiment(experiment.definition, experiment.loader, bare, experiment.hidden, experiment.seed)
    for predicate in analysis.models.by_predicate:
        if (own := fitted.get(predicate.name)) and own.settled:
            dataset = other.models.posterior(predicate).dataset
            knows_more = any(feature.variant.view == "linear" for feature in dataset.features.values())
            if (knows_more or not own.unlinked) and not (dataset.reads_itself or dataset.spread):
                unlinked = other.models.settled(predicate, is_output=True, keeps_documents=False)
                fitted = fitted | {predicate.name: own._replace(unlinked=unlinked)}
    return fitted


def _indexed(fitted: Fitted) -> Fitted:
    frame = fitted.frame._replace(tokens={name: Vocabulary(tokens) for name, tokens in fitted.frame.tokens.items()})
    return fitted._replace(frame=frame, unlinked=fitted.unlinked and _indexed(fitted.unlinked))


def _ways(definition: Definition, fitted: Mapping[str, Fitted]) -> set[Way] | None:
    """The links along which a new document's prediction reads, if it is that of one settled model."""
    analysis = definition.analysis
    model = analysis.models.by_predicate.get(output_of(definition)[0])
    if not model or len(fitted) > 1 or model.labels != LABELS or LABELS in analysis.stated or not analysis.uses_corpus:
        return None
    (own,) = fitted.values()
    names = {*own.frame.tokens, *(own.unlinked.frame.tokens if own.unlinked else ())}
    rules = [each.rule for name in names for each in model.features[name].rules if not each.describes_classes]
    return ways_of(rules, analysis) if own.settled else None


def migrated(snapshot: Snapshot, version: int, embed: Embedder | None) -> Snapshot:
    """Version 1 held the texts, and took every slash in a label for a step of a path."""
    if version > 1:
        return snapshot
    snapshot = snapshot._replace(has_words_of_format_1=True)
    corpus = corpus_of(snapshot, embed)
    table, edges = corpus.subcategories, []
    placed = {*distinct(table, 0), *distinct(table, 1)}
    for name in in_standard_order({name for _, name in corpus.labels}):
        while name not in placed and (above := plain(name).rpartition("/")[0]).strip("/"):
            placed.add(name)
            edges.append((from_cell(above), name))
            name = edges[-1][0]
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
    vectors = dict(zip(snapshot.texts, snapshot.vectors))
    splitter = words_of_format_1 if snapshot.has_words_of_format_1 else words_in
    return Corpus(snapshot.corpus, chosen, None, vectors, is_settled=True, splitter=splitter)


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
        if (model := analysis.models.by_predicate.get(predicate)) and (is_own or not fitted[predicate.name].settled):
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
