"""From a fitted task to what is kept of it, and from that to a task over new documents."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np

from pdatalog.classify.saving import Snapshot
from pdatalog.classify.task import Task
from pdatalog.corpus.columns import compacted
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.definition import Definition
from pdatalog.errors import UsageError, raise_first
from pdatalog.language.parser import parse
from pdatalog.language.printing import statement_text
from pdatalog.language.sources import source_of
from pdatalog.language.syntax import Include, Input, Statement
from pdatalog.store import Store
from pdatalog.values import in_standard_order


def snapshot_of(task: Task, width: int | None) -> Snapshot:
    definition, corpus = task.definition, task.corpus
    statements = [_portable(statement) for statement in definition.statements]
    program = "".join(f"{statement_text(statement, definition.parameters)}\n" for statement in statements)
    kept = corpus.around([], 0) if _is_local(task) else corpus
    tables = {name: compacted(table) for name, table in kept.whole_tables().items() if table.size and name != "split"}
    texts = [] if kept is not corpus else list(corpus.vectors)
    vectors = np.array([corpus.vectors[text] for text in texts], np.float32)
    embed = None if corpus.embed is None else "" if callable(corpus.embed) else os.fspath(corpus.embed)
    inputs = list(map(compacted, task.store.files(definition)))
    hidden = list(task.hidden) if task.hides_by_rules else []
    classes = task.verdicts.taxonomy.classes, in_standard_order({row[1] for row in task.labels})
    learned = program, task.models.fitted, inputs, tables, task.verdicts.documents, hidden
    return Snapshot(*learned, *classes, width, embed, texts, vectors)


def definition_in(snapshot: Snapshot) -> Definition:
    statements, errors = parse(source_of(snapshot.program, "<saved program>"))
    raise_first(errors)
    kept = tuple(_portable(statement) for statement in statements if not isinstance(statement, Include))
    return Definition({}, kept, given=tuple(snapshot.inputs))


def corpus_of(snapshot: Snapshot, embed: Embedder | None) -> Corpus:
    if snapshot.embed == "" and embed is None:
        raise UsageError("this classifier was fitted with an embedding function", hint="pass the same one as `embed`")
    chosen = None if snapshot.embed is None else embed or snapshot.embed
    return Corpus(snapshot.corpus, chosen, None, dict(zip(snapshot.texts, snapshot.vectors)))


def task_over(snapshot: Snapshot, definition: Definition, stored: Corpus, new: Corpus, radius: int | None) -> Task:
    corpus, newcomers = stored.joined(new), stored.newcomers(new)
    if radius is not None:
        corpus = corpus.around(newcomers, radius)
    task = Task(definition, Store(corpus), corpus, snapshot.hidden, fitted=snapshot.fitted)
    if not task.hides_by_rules:
        return task
    # Whatever the new documents' tables say about their classes is hidden too.
    old = set(snapshot.documents).difference(newcomers)
    return task.hiding([row[0] for row in task.labels if row[0] not in old], snapshot.fitted)


def _portable(statement: Statement) -> Statement:
    """A table's rows are stored. The folder of new documents may add to them, and no other path is ever read."""
    return replace(statement, path=None, optional=True) if isinstance(statement, Input) else statement


def _is_local(task: Task) -> bool:
    """Whether a document's verdict needs nothing of the other documents but what has been learned."""
    analysis = task.definition.analysis
    if not task.model or task.model.predicate != task.output or task.hides_by_rules:
        return False
    frame = task.models.fitted[task.output.name].frame
    rules = [each for name in frame.tokens for each in task.model.features[name].rules if not each.describes_classes]
    reads = [Counter(atom.predicate for _, atom in each.rule.calls()) for each in rules]
    supplied = task.models.data.grids.keys() - analysis.models.by_predicate.keys()
    return not frame.spreads and all(own.keys() <= supplied and max(own.values(), default=1) == 1 for own in reads)
