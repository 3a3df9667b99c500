"""A classifier in the style of scikit-learn, which it does not need."""

import io
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial, wraps
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Loader
from pdatalog.api.options import settings_of
from pdatalog.classify import saving, snapshots, splits
from pdatalog.classify.experiment import Experiment, corpus_in, default_program, definition_of
from pdatalog.classify.labels import constant_of, hierarchy_table, labels_in
from pdatalog.classify.predictions import check_choice, predictions
from pdatalog.classify.tuning import tuned
from pdatalog.common.arrays import Array
from pdatalog.common.cluster import using
from pdatalog.common.errors import Cell, Error, UsageError, within_limits
from pdatalog.common.files import replacing
from pdatalog.common.log import notices
from pdatalog.common.matrices import with_columns
from pdatalog.common.matrix_relation import in_blocks
from pdatalog.common.values import Number, Value, in_standard_order
from pdatalog.corpus import arrays
from pdatalog.corpus.arrays import BadArgument, Layout
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.explain.classes import explain_document
from pdatalog.explain.explanation import Explanation
from pdatalog.language import lint
from pdatalog.language.sources import ProgramFile
from pdatalog.language.syntax import Facts
from pdatalog.results.reports import Report

_OPTIONS = ("program", "params", "embed", "seed", "learn", "client")


class _Asked(NamedTuple):
    experiment: Experiment
    rows: Array


class _Kept(NamedTuple):
    snapshot: saving.Snapshot
    definition: Definition
    corpus: Corpus


def _working[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def wrapped(self: Classifier, *arguments: Any, **options: Any) -> Any:
        with within_limits(), using(self.client):
            return method(self, *arguments, **options)

    return cast(Method, wrapped)


class Classifier:
    """`X` is a corpus or its folder, a list of texts, or a matrix of counts. docs/estimator.md has the rest.

    Without `X`, a method speaks of the documents that `fit` was given.
    """

    _experiment: Experiment | None
    _kept: Callable[[], _Kept]
    _layout: Layout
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
        seed = settings_of({"seed": self.seed}).seed
        definition = None if self.program is None else definition_of(self.program, self.params)
        layout, written = Layout(), dict[Value, Any]()
        if _is_corpus(X):
            corpus = self._read(X, definition, y, links, hierarchy, probabilities)
        else:
            contents = arrays.contents_of(X)
            ids: list[Value] = list(range(contents.size))
            labels = labels_in(y, contents.size)
            layout, written = contents.layout, labels.written
            _check_training(definition, y, written)
            tables = contents.tables(ids) | {"label": labels.table(ids)}
            tables |= _context(links, probabilities, [], ids, in_standard_order(written), written)
            tables |= {} if hierarchy is None else {"subcategory": hierarchy_table(hierarchy)}
            corpus = Corpus(tables, self.embed)
        if hidden is not None:
            hidden = _documents_in(hidden, corpus.documents)
        elif known is None and (hidden := corpus.split.get("test")):
            notices.warning("the split's %s test documents count as unlabelled", f"{len(hidden):,}")
        hidden = list(hidden or ())

        def experiment_hiding(documents: list[Value]) -> Experiment:
            # Labels that are paths call for the catalogue, so even the choice of program must not see hidden ones.
            chosen = definition or definition_of(default_program(corpus.hiding(documents)), self.params)
            return Experiment(chosen, Loader(corpus), corpus, documents, seed)

        experiment = experiment_hiding(hidden)
        if known is not None:
            experiment = experiment_hiding(
                [*hidden, *splits.seeded(splits.labelled_in(experiment), known, seed).hidden]
            )
        experiment = tuned(experiment, self.learn) if self.learn else experiment
        experiment.fit()
        experiment.check_read(link=links, subcategory=hierarchy, score=probabilities, vector=self.embed)
        self._experiment, self._kept = experiment, cache(partial(_kept_of, experiment, layout, written))
        self._describe(
            experiment.definition, experiment.verdicts.documents, experiment.verdicts.taxonomy.classes, layout, written
        )
        self.warnings_ = [*lint.warnings(experiment.definition.analysis), *experiment.warnings]
        return self

    @_working
    def classify(self, X: Any = None, *, top: int = 1, sure: float | None = None, **context: Any) -> Report:
        """The `top` classes of each document without a label, or the deepest category that it is `sure` of."""
        check_choice(top, sure)
        experiment, rows = self._asked(X, **context)
        if X is None:
            labelled = {row[0] for row in experiment.labels}
            rows = rows[[document not in labelled for document in experiment.verdicts.documents]]
        return predictions(experiment.verdicts, experiment.bounds(), rows, top, sure, self._written)

    @_working
    def predict(self, X: Any = None, **context: Any) -> Array:
        """A document that has a label keeps it."""
        experiment, rows = self._asked(X, **context)
        found = predictions(experiment.verdicts, (), rows, 1, None, {}).column("class")
        if X is None:
            labels = {row[0]: row[1] for row in reversed(experiment.labels)}
            found[:] = [labels.get(document, guess) for document, guess in zip(experiment.verdicts.documents, found)]
        return _narrowed([None if guess == "" else self._written.get(guess, guess) for guess in found])

    @_working
    def predict_proba(self, X: Any = None, **context: Any) -> Array:
        """A column for each of `classes_`. A known label has the probability 1."""
        experiment, rows = self._asked(X, **context)
        if not experiment.verdicts.are_probabilities:
            raise UsageError("this program gives scores, not probabilities", hint="call `classify`")
        verdicts, classes = experiment.verdicts, dict(zip(self._classes, count()))
        places = np.array([classes.get(name, -1) for name in verdicts.taxonomy.classes], int)
        found = np.zeros((len(rows), len(classes)))
        for block in in_blocks(np.arange(len(rows)), len(classes)):
            found[block] = with_columns(verdicts.values(rows[block]), places, len(classes))
        if X is None and verdicts.grid.known is not None:
            labelled = np.flatnonzero(np.diff(verdicts.grid.known.indptr))
            found[labelled] = verdicts.grid.known[labelled].toarray()
        return found

    def score(self, X: Any, y: Any, sample_weight: Any = None, **context: Any) -> float:
        """The accuracy on the documents that have a label. Any of a document's several labels is right."""
        guesses = arrays.listed(self.predict(X, **context))
        rows, codes, constants, written = labels_in(y, len(guesses))
        weights = np.ones(len(guesses)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (len(guesses),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise BadArgument(f"`sample_weight` must be {len(guesses):,} numbers from 0")
        pairs = [(row, constants[code]) for row, code in zip(rows, codes) if constants[code] != ""]
        right = {row for row, name in pairs if written[name] == guesses[row] or name == constant_of(guesses[row])}
        if not (total := weights[sorted({row for row, _ in pairs})].sum()):
            raise BadArgument("there is no labelled document to score")
        return float(weights[sorted(right)].sum() / total)

    @_working
    def explain(self, document: Value, X: Any = None, *, as_class: Any = None, **context: Any) -> Explanation:
        """The words and neighbours that decided a document's best class, or this one.

        For a list or matrix `X`, the document is a position in it.
        """
        experiment, rows = self._asked(X, **context)
        if experiment.model is None:
            raise UsageError("this program has no model to explain", hint="use `explain` on one of its goals")
        if X is not None and not _is_corpus(X):
            if not isinstance(document, Integral) or not 0 <= int(document) < len(rows):
                raise UsageError(f"the document must be a position in `X`, from 0 to {len(rows) - 1:,}")
            document = experiment.verdicts.documents[rows[int(document)]]
        as_class = None if as_class is None else constant_of(as_class)
        return explain_document(
            experiment.models.posterior(experiment.model.predicate), experiment.model.predicate, document, as_class
        )

    @_working
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, whole or not at all."""
        with replacing(Path(path)) as unfinished, unfinished.open("wb") as stream:
            saving.write(self._stored().snapshot, stream)

    @classmethod
    @within_limits()
    def load(cls, path: str | os.PathLike[str], *, embed: Embedder | None = None, client: Any = None) -> Self:
        """A function that embedded the training documents has to be passed again."""
        return cls(embed=embed, client=client)._restored(*saving.load(path), {})

    def __getstate__(self) -> tuple[dict[str, Any], bytes, dict[Value, Any]]:
        """For pickle and joblib. A fitted one comes back as if saved and loaded, with labels of any type."""
        stream = io.BytesIO()
        if self.__sklearn_is_fitted__():
            saving.write(self._stored().snapshot, stream)
        return self.get_params() | {"client": None}, stream.getvalue(), getattr(self, "_written", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        # A pickle of format version 1 has no labels.
        options, saved, written, *_ = *state, {}
        self.set_params(**options)
        if saved:
            self._restored(*saving.read(io.BytesIO(saved), Cell("<pickle>")), written)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_experiment")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS}

    def set_params(self, **options: Any) -> Self:
        for name in options.keys() - _OPTIONS:
            raise UsageError(f"there is no option `{name}`", hint=f"the options are {', '.join(_OPTIONS)}")
        vars(self).update(options)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(sparse=True, string=True, positive_only=True)
        # As with naive Bayes, points in a plane are poor counts.
        own = ClassifierTags(poor_score=True)
        return Tags("classifier", TargetTags(required=True), classifier_tags=own, input_tags=inputs)

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if value]
        return f"Classifier({', '.join(changed)})"

    def _restored(self, snapshot: saving.Snapshot, version: int, written: dict[Value, Any]) -> Self:
        kept = _unpacked(snapshots.migrated(snapshot, version, self.embed), self.embed)
        if self.embed is not None and snapshot.embed is None:
            notices.warning("this model was fitted without embeddings, so it uses none")
        self._experiment, self._kept, self.warnings_ = None, lambda: kept, []
        layout = Layout(snapshot.width, snapshot.columns)
        self._describe(kept.definition, snapshot.documents, snapshot.classes, layout, dict(snapshot.labels) | written)
        return self

    def _describe(
        self,
        definition: Definition,
        documents: Sequence[Value],
        classes: Sequence[Value],
        layout: Layout,
        written: dict[Value, Any],
    ) -> None:
        self._classes, self._layout = classes, layout
        self._written = {name: written[name] for name in classes if name in written}
        self.params_ = dict(definition.analysis.parameters)
        self.documents_, self.classes_ = list(documents), _narrowed([written.get(name, name) for name in classes])

    @property
    def n_features_in_(self) -> int:
        if self._layout.width is None:
            raise AttributeError("texts have no number of features")
        return self._layout.width

    @property
    def feature_names_in_(self) -> Array:
        if self._layout.names is None:
            raise AttributeError("this classifier was not fitted on a frame of counts")
        return np.array(self._layout.names, object)

    def _stored(self) -> _Kept:
        if not self.__sklearn_is_fitted__():
            raise _not_fitted()
        return self._kept()

    def _fitted(self) -> Experiment:
        if not self.__sklearn_is_fitted__():
            raise _not_fitted()
        if self._experiment is None:
            raise UsageError("a loaded classifier classifies new documents", hint="pass them as `X`")
        return self._experiment

    def _asked(self, X: Any, *, links: Any = None, probabilities: Any = None, radius: int | None = None) -> _Asked:
        if X is None:
            if links is not None or probabilities is not None or radius is not None:
                raise UsageError("`links`, `probabilities` and `radius` belong to new documents", hint="pass `X` too")
            return _Asked(self._fitted(), np.arange(len(self._fitted().verdicts.documents)))
        if radius is not None and (not isinstance(radius, Integral) or radius < 0):
            raise UsageError(f"`radius` must be a whole number from 0, not {radius!r}")
        snapshot, definition, stored = self._stored()
        if _is_corpus(X):
            new = self._read(X, definition, links, probabilities)
        else:
            contents, earlier = arrays.contents_of(X).laid_out_as(self._layout), self.documents_
            _check_reads_corpus(definition)
            first = max([len(earlier), *(each + 1 for each in earlier if isinstance(each, int))])
            ids: list[Value] = list(range(first, first + contents.size))
            tables = contents.tables(ids) | {"label": labels_in(None, len(ids)).table(ids)}
            tables |= _context(links, probabilities, earlier, ids, list(snapshot.labelled_classes), self._written)
            new = Corpus(tables, self.embed)
        if new.tables["link"].size and "link" not in snapshot.corpus:
            notices.warning("this model has learned nothing from links, so those of the new documents play no part")
        experiment = snapshots.experiment_over(snapshot, definition, stored, new, radius)
        old, wanted = set(snapshot.documents), set(stored.newcomers(new))
        asked = [each in wanted if wanted else each not in old for each in experiment.verdicts.documents]
        return _Asked(experiment, np.flatnonzero(asked))

    def _read(self, source: Any, definition: Definition | None, *others: Any) -> Corpus:
        if any(each is not None for each in others):
            raise UsageError("a corpus has its own labels, links and scores", hint="add them to its tables")
        return corpus_in(source, self.embed, definition is None or definition.analysis.uses_corpus)


def _context(
    links: Any, scores: Any, earlier: list[Value], ids: list[Value], classes: list[Value], written: Mapping[Value, Any]
) -> dict[str, Facts]:
    tables = {} if links is None else {"link": arrays.link_table(links, earlier, ids)}
    return tables if scores is None else tables | {"score": arrays.score_table(scores, ids, classes, written)}


def _check_reads_corpus(definition: Definition | None) -> None:
    if definition and not definition.analysis.uses_corpus:
        raise UsageError("this program reads no corpus", hint="add `@corpus.` to it, or pass the folder of its tables")


def _check_training(definition: Definition | None, y: Any, classes: Collection[Value]) -> None:
    """A program of the user's own may state its labels."""
    _check_reads_corpus(definition)
    if definition is None and y is None:
        raise BadArgument("`fit` requires y to be passed, but the target y is None")
    if definition is None and not classes:
        raise BadArgument("no document has a label")


def _documents_in(hidden: Any, documents: list[Value]) -> list[Value]:
    """A mask stands for the documents that it marks."""
    chosen = [each.item() if isinstance(each, np.generic) else each for each in arrays.listed(hidden)]
    if chosen and all(isinstance(each, bool) for each in chosen):
        if len(chosen) != len(documents):
            raise BadArgument(f"there are {len(documents):,} documents, and the mask `hidden` has {len(chosen):,}")
        return [document for document, is_hidden in zip(documents, chosen) if is_hidden]
    if documents and (unknown := set(chosen).difference(documents)):
        hint = "the documents of a list, matrix or frame are numbered from 0, whatever its index"
        raise BadArgument(f"`hidden` has {min(map(repr, unknown))}, which is no document", hint=hint)
    return chosen


def _not_fitted() -> UsageError:
    """It is also scikit-learn's `NotFittedError`, which nobody can catch without having imported it."""
    kind: Any = UsageError
    if theirs := sys.modules.get("sklearn.exceptions"):
        kind = type("NotFittedError", (UsageError, theirs.NotFittedError), {})
    return cast(UsageError, kind("this classifier has not been fitted", hint="call `fit` first"))


def _kept_of(experiment: Experiment, layout: Layout, written: Mapping[Value, Any]) -> _Kept:
    snapshot = snapshots.snapshot_of(experiment, layout)
    typed = [(name, written[name]) for name in snapshot.classes if type(written.get(name)) in (bool, float)]
    return _unpacked(snapshot._replace(labels=typed), experiment.corpus.embed)


def _unpacked(snapshot: saving.Snapshot, embed: Embedder | None) -> _Kept:
    return _Kept(snapshot, snapshots.definition_in(snapshot), snapshots.corpus_of(snapshot, embed))


def _is_corpus(X: Any) -> bool:
    return isinstance(X, (str, os.PathLike, Corpus))


def _narrowed(values: Sequence[Any]) -> Array:
    """Numbers of one type keep it; anything else is an array of objects."""
    if set(map(type, values)) in ({int}, {float}, {bool}):
        narrow = np.array(values)
        # numpy rounds whole numbers that fit none of its types together.
        if narrow.tolist() == list(values):
            return narrow
    return np.fromiter(values, object, len(values))
