"""A classifier in the style of scikit-learn, which it does not need."""

import io
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial, wraps
from numbers import Integral
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Loader
from pdatalog.api.options import checked, settings_of
from pdatalog.classify import arguments, saving, snapshots
from pdatalog.classify.conventions import Estimator
from pdatalog.classify.evaluation import Evaluation, evaluate_saved
from pdatalog.classify.experiment import (
    TAGS_BY_DEFAULT,
    Experiment,
    ScoreMatrix,
    default_program,
    definition_of,
    gives_sets,
    seeded,
)
from pdatalog.classify.filling import write_filled
from pdatalog.classify.labels import constant_of, labels_in, narrowed
from pdatalog.classify.misfiled import doubted
from pdatalog.classify.predictions import check_choice, places_among, predictions, probability_table, set_table
from pdatalog.classify.snapshots import SavedModel, saved_from
from pdatalog.classify.tuning import tuned
from pdatalog.common.arrays import Array
from pdatalog.common.cluster import using
from pdatalog.common.errors import Cell, Error, UsageError, within_limits
from pdatalog.common.files import replacing
from pdatalog.common.log import notices
from pdatalog.common.matrices import with_columns
from pdatalog.common.matrix_relation import Matrix
from pdatalog.common.values import Number, Value
from pdatalog.corpus import arrays
from pdatalog.corpus.arrays import Layout
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.single_table import TableCorpus, read_table
from pdatalog.explain.classes import explain_document
from pdatalog.explain.explanation import Explanation
from pdatalog.language import lint
from pdatalog.language.sources import ProgramFile, shipped_programs
from pdatalog.results.answers import Binding
from pdatalog.results.reports import Report
from pdatalog.results.writers import Destination


def _working[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def wrapped(self: Classifier, *args: Any, **kwargs: Any) -> Any:
        with within_limits(), using(self.client):
            return method(self, *args, **kwargs)

    return cast(Method, wrapped)


class Classifier(Estimator):
    """`X` is a corpus or its folder, a table, texts, or a matrix of counts. docs/estimator.md has the rest.

    Without `X`, a method speaks of the documents that `fit` was given.
    """

    _experiment: Experiment | None
    _saved_model: Callable[[], SavedModel]
    _table: TableCorpus | None = None
    # The label that the user wrote for each class.
    _written: dict[Value, Any]
    warnings_: list[Error]

    def __init__(
        self,
        program: ProgramFile | None = None,
        *,
        params: Mapping[str, Number] | None = None,
        embed: Embedder | None = None,
        seed: int = 0,
        learn: Sequence[str] = (),
        client: Any = None,
    ) -> None:
        self.program, self.params, self.embed, self.seed, self.learn = program, params, embed, seed, learn
        self.client = client

    @_working
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        links: Any = None,
        hierarchy: Any = None,
        probabilities: Any = None,
        hidden: Collection[Value] | None = None,
        known: float | None = None,
    ) -> Self:
        """The labels of `hidden`, of all but a `known` share, or else of a split's test documents, are not used."""
        corpus, layout, written, experiment_hiding = self._prepared(X, y, links, hierarchy, probabilities)
        if hidden is not None:
            hidden = arguments.documents_in(hidden, corpus.documents)
        elif known is None and (hidden := corpus.split.get("test")):
            notices.warning("the split's %s test documents count as unlabelled", f"{len(hidden):,}")
        experiment = experiment_hiding(hidden := list(hidden or ()))
        if known is not None:
            experiment = experiment_hiding([*hidden, *seeded(experiment.labelled, known, experiment.seed).hidden])
        experiment = tuned(experiment, self.learn) if self.learn else experiment
        if self.program is None and not layout.indicators and gives_sets(experiment.definition):
            notices.warning(TAGS_BY_DEFAULT)
        experiment.fit()
        experiment.check_read(link=links, subcategory=hierarchy, score=probabilities, vector=self.embed)
        self._experiment, self._saved_model = experiment, cache(partial(saved_from, experiment, layout, written))
        scores, self._layout, self._table = experiment.scores, layout, X if isinstance(X, TableCorpus) else None
        self._describe(experiment.definition, scores.documents, scores.taxonomy.classes, written)
        self.warnings_ = [*lint.warnings(experiment.definition.analysis), *experiment.warnings]
        return self

    @_working
    def classify(
        self, X: Any = None, *, top: int | None = None, sure: float | None = None, reasons: bool = False, **context: Any
    ) -> Report:
        """For each document without a label its best class or its tags, its `top` classes, or what it is `sure` of."""
        check_choice(top, sure)
        X = self._tabled(X)
        experiment, rows = self._asked(X, **context)
        if X is None:
            labelled = set(experiment.labelled)
            rows = rows[[document not in labelled for document in experiment.scores.documents]]
        columns = predictions(experiment, rows, top, sure, reasons)
        if isinstance(X, TableCorpus) and isinstance(documents := columns["doc"], Binding):
            columns["doc"] = Binding(rows.searchsorted(documents.codes), list(X.sheet.rows))
        return Report(columns, {"class": self._written})

    @_working
    def fill(self, destination: Destination, X: Any = None, *, format: str | None = None, **choice: Any) -> None:
        """Write the table that `fit` was given, or this one, with its blank labels filled in as by `classify`."""
        self._check_fitted()
        table = self._table if X is None else (X := self._tabled(X))
        if not isinstance(table, TableCorpus):
            raise UsageError("only a table can be filled in", hint="pass one from `read_table`, or call `classify`")
        has_sets = gives_sets((self._experiment or self._saved_model()).definition)
        separator = (table.layout.separator or self._layout.separator or "; ") if has_sets else ""
        write_filled(table, self.classify(X, **choice), destination, format, separator)

    @_working
    def misfiled(self, X: Any, y: Any = None, *, reasons: bool = False, **context: Any) -> Report:
        """The labelled documents, the most doubted first. It takes what `fit` does, and fits models of its own."""
        _, _, written, experiment_hiding = self._prepared(X, y, **context)
        experiment = experiment_hiding([])
        columns = doubted(tuned(experiment, self.learn) if self.learn else experiment, reasons)
        if isinstance(X, TableCorpus) and isinstance(documents := columns["doc"], Binding):
            texts = dict(zip(X.documents, X.texts))
            columns["text"] = documents._replace(values=[texts[each] for each in documents.values])
        return Report(columns, {"label": written, "class": written})

    def read_table(self, path: str | os.PathLike[str], **columns: Any) -> TableCorpus:
        """New documents, by default in the columns that it was fitted on. The column of labels may be missing."""
        self._check_fitted()
        width, names, label, *_ = self._layout
        fitted: dict[str, Any] = {"text": names if width is None and names else (), "label": label or "class"}
        given = {key: value for key, value in columns.items() if value not in (None, (), [])}
        fitted["separator"] = self._layout.separator or None
        return read_table(path, **fitted | given, needs_labels=False)

    @_working
    def predict(self, X: Any = None, **context: Any) -> Any:
        """A document that has a label keeps it. Tags come as an indicator matrix if `y` was one, or else as lists."""
        experiment, rows = self._asked(X, **context)
        if experiment.scores.cuts is not None:
            table = self._sets(experiment.scores, rows, with_labels=X is None)
            if self._layout.indicators:
                return table if self._layout.is_sparse else table.toarray()
            return np.fromiter(self._listed(table), object, len(rows))
        found = Report(predictions(experiment, rows)).column("class")
        if X is None:
            labels = {row[0]: row[1] for row in reversed(experiment.labels)}
            found[:] = [labels.get(document, guess) for document, guess in zip(experiment.scores.documents, found)]
        return narrowed([None if guess == "" else self._written.get(guess, guess) for guess in found])

    @_working
    def predict_proba(self, X: Any = None, **context: Any) -> Array:
        """A column for each of `classes_`. A known label has the probability 1."""
        experiment, rows = self._asked(X, **context)
        return probability_table(experiment.scores, rows, self._classes, with_labels=X is None)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **context: Any) -> float:
        """The accuracy on the documents that have a label. Any of several labels is right, but a set must have all."""
        guesses = self.predict(X, **context)
        guesses = self._listed(guesses) if arrays.is_two_dimensional(guesses) else arrays.listed(guesses)
        return labels_in(y, len(guesses)).accuracy(guesses, sample_weight)

    @_working
    def evaluate(self, X: Any, *, ranks: bool | None = None) -> Evaluation:
        """Its measures on the labels of a corpus or a table, or on the test documents of a split."""
        self._check_fitted()
        saved = self._saved_model()
        return evaluate_saved(saved, arguments.new_documents(self._tabled(X), None, None, saved, {}, self.embed), ranks)

    @_working
    def explain(self, document: Value, X: Any = None, *, as_class: Any = None, **context: Any) -> Explanation:
        """The words and neighbours that decided a document's best class, or this one.

        For a list or matrix `X`, the document is a position in it, and for a table the number of a row.
        """
        X = self._tabled(X)
        experiment, rows = self._asked(X, **context)
        if experiment.model is None:
            raise UsageError("this program has no model to explain", hint="use `explain` on one of its goals")
        if isinstance(X, TableCorpus):
            if document not in X.documents:
                raise UsageError(f"there is no document in row {document!r}")
            document = experiment.scores.documents[rows[X.documents.index(document)]]
        elif X is not None and not arguments.is_corpus(X):
            if not isinstance(document, Integral) or not 0 <= int(document) < len(rows):
                raise UsageError(f"the document must be a position in `X`, from 0 to {len(rows) - 1:,}")
            document = experiment.scores.documents[rows[int(document)]]
        as_class = None if as_class is None else constant_of(as_class)
        predicate = experiment.model.predicate
        return explain_document(experiment.models.posterior(predicate), predicate, document, as_class)

    @_working
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, whole or not at all."""
        self._check_fitted()
        with replacing(Path(path)) as unfinished, unfinished.open("wb") as stream:
            saving.write(self._saved_model().snapshot, stream)

    @classmethod
    @within_limits()
    def load(cls, path: str | os.PathLike[str], *, embed: Embedder | None = None, client: Any = None) -> Self:
        """A function that embedded the training documents has to be passed again."""
        return cls(embed=embed, client=client)._restored(*saving.load(path), {})

    def __getstate__(self) -> tuple[dict[str, Any], bytes, dict[Value, Any]]:
        """For pickle and joblib. A fitted one comes back as if saved and loaded, with labels of any type."""
        stream = io.BytesIO()
        if self.__sklearn_is_fitted__():
            saving.write(self._saved_model().snapshot, stream)
        return self.get_params() | {"client": None}, stream.getvalue(), getattr(self, "_written", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        # A pickle of format version 1 has no labels.
        options, saved, written, *_ = *state, {}
        self.set_params(**options)
        if saved:
            self._restored(*saving.read(io.BytesIO(saved), Cell("<pickle>")), written)

    def _prepared(
        self, X: Any, y: Any, links: Any = None, hierarchy: Any = None, probabilities: Any = None
    ) -> tuple[Corpus, Layout, dict[Value, Any], Callable[[list[Value]], Experiment]]:
        """What `arguments.training` gives, and what makes an experiment in which some labels are hidden."""
        seed = settings_of({"seed": self.seed}).seed
        definition = None if self.program is None else definition_of(self.program, self.params)
        corpus, layout, written = arguments.training(X, y, links, hierarchy, probabilities, definition, self.embed)

        if layout.indicators:
            definition = definition or definition_of(shipped_programs()["tags"], self.params)

        def experiment_hiding(documents: list[Value]) -> Experiment:
            # Labels that are paths call for the catalogue, so even the choice of program must not see hidden ones.
            chosen = definition or definition_of(default_program(corpus.hiding(documents)), self.params)
            return Experiment(chosen, Loader(corpus), corpus, documents, seed)

        return corpus, layout, written, experiment_hiding

    def _sets(self, scores: ScoreMatrix, rows: Array, with_labels: bool) -> Matrix:
        places = places_among(scores.taxonomy.classes, self._classes)
        return with_columns(set_table(scores, rows, with_labels), places, len(self._classes))

    def _listed(self, table: Matrix) -> list[list[Any]]:
        names = [self._written.get(name, name) for name in self._classes]
        return [[names[column] for column in row] for row in sparse.csr_array(table).sorted_indices().tolil().rows]

    def _tabled(self, X: Any) -> Any:
        return self.read_table(X) if isinstance(X, (str, os.PathLike)) and os.path.isfile(X) else X

    def _restored(self, snapshot: saving.Snapshot, version: int, written: dict[Value, Any]) -> Self:
        saved = SavedModel(snapshots.migrated(snapshot, version, self.embed), self.embed)
        if self.embed is not None and snapshot.embed is None:
            notices.warning("this model was fitted without embeddings, so it uses none")
        self._experiment, self._saved_model, self._layout, self.warnings_ = None, lambda: saved, saved.layout, []
        self._describe(saved.definition, snapshot.documents, snapshot.classes, dict(snapshot.labels) | written)
        return self

    def _describe(
        self, definition: Definition, documents: Sequence[Value], classes: Sequence[Value], written: dict[Value, Any]
    ) -> None:
        classes = self._layout.indicators or classes
        self._classes, self._written = classes, {name: written[name] for name in classes if name in written}
        self.params_ = dict(definition.analysis.parameters)
        self.documents_, self.classes_ = list(documents), narrowed([written.get(name, name) for name in classes])

    def _asked(
        self, X: Any, *, links: Any = None, probabilities: Any = None, radius: int | None = None
    ) -> tuple[Experiment, Array]:
        """The experiment that holds the documents of `X`, and their rows in its scores."""
        self._check_fitted()
        if X is None:
            if links is not None or probabilities is not None or radius is not None:
                raise UsageError("`links`, `probabilities` and `radius` belong to new documents", hint="pass `X` too")
            if self._experiment is None:
                raise UsageError("a loaded classifier classifies new documents", hint="pass them as `X`")
            return self._experiment, np.arange(len(self.documents_))
        radius = None if radius is None else checked("radius", radius)
        saved = self._saved_model()
        new = arguments.new_documents(self._tabled(X), links, probabilities, saved, self._written, self.embed)
        return saved.applied_to(new, radius)
