"""A classifier in the style of scikit-learn, which it does not need."""

import io
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, wraps
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np

from pdatalog.arrays import Array
from pdatalog.classify import arrays, saving, snapshots, splits
from pdatalog.classify.predictions import check_choice, predictions
from pdatalog.classify.task import Task, corpus_in, default_program, definition_of
from pdatalog.classify.tuning import tuned
from pdatalog.cluster import using
from pdatalog.corpus.columns import distinct
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.definition import Definition
from pdatalog.errors import Cell, DataError, Error, UsageError, within_limits
from pdatalog.files import replacing
from pdatalog.grids import in_blocks
from pdatalog.language import lint
from pdatalog.language.sources import ProgramFile
from pdatalog.matrices import with_columns
from pdatalog.options import settings_of
from pdatalog.progress import notices
from pdatalog.reports import Report
from pdatalog.store import Store
from pdatalog.values import Number, Value, in_standard_order
from pdatalog.why.classes import explain_document
from pdatalog.why.explanation import Explanation

_OPTIONS = ("program", "params", "embed", "seed", "learn", "client")


class _Asked(NamedTuple):
    task: Task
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

    _task: Task | None
    _width: int | None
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
        corpus = self._corpus(X, y, links, hierarchy, probabilities, definition, None)
        if hidden is None and known is None and (hidden := corpus.split.get("test")):
            notices.warning("the split's %s test documents count as unlabelled", f"{len(hidden):,}")
        hidden = [] if hidden is None else [each.item() if isinstance(each, np.generic) else each for each in hidden]

        def task_hiding(documents: list[Value]) -> Task:
            # Labels that are paths call for the catalogue, so even the choice of program must not see hidden ones.
            chosen = definition or definition_of(default_program(corpus.hiding(documents)), self.params)
            return Task(chosen, Store(corpus), corpus, documents, seed)

        task = task_hiding(hidden)
        if known is not None:
            task = task_hiding([*hidden, *splits.seeded(splits.labelled_in(task), known, seed).hidden])
        task = tuned(task, self.learn) if self.learn else task
        task.fit()
        vars(self).pop("_kept", None)
        self._task = task
        self._width = _width_of(X)
        self._describe(task.definition, task.verdicts.documents, task.verdicts.taxonomy.classes)
        self.warnings_ = [*lint.warnings(task.definition.analysis), *task.warnings]
        return self

    @_working
    def classify(self, X: Any = None, *, top: int = 1, sure: float | None = None, **context: Any) -> Report:
        """The `top` classes of each document without a label, or the deepest category that it is `sure` of."""
        check_choice(top, sure)
        task, rows = self._asked(X, **context)
        if X is None:
            labelled = {row[0] for row in task.labels}
            rows = rows[[document not in labelled for document in task.verdicts.documents]]
        return predictions(task.verdicts, task.bounds(), rows, top, sure)

    @_working
    def predict(self, X: Any = None, **context: Any) -> Array:
        """A document that has a label keeps it."""
        task, rows = self._asked(X, **context)
        found = predictions(task.verdicts, (), rows, 1, None).column("class")
        if X is None:
            labels = {row[0]: row[1] for row in reversed(task.labels)}
            found[:] = [labels.get(document, guess) for document, guess in zip(task.verdicts.documents, found)]
        return _narrowed([None if guess == "" else guess for guess in found])

    @_working
    def predict_proba(self, X: Any = None, **context: Any) -> Array:
        """A column for each of `classes_`. A known label has the probability 1."""
        task, rows = self._asked(X, **context)
        if not task.verdicts.are_probabilities:
            raise UsageError("this program gives scores, not probabilities", hint="call `classify`")
        verdicts, classes = task.verdicts, dict(zip(self.classes_.tolist(), count()))
        places = np.array([classes.get(name, -1) for name in verdicts.taxonomy.classes], int)
        found = np.zeros((len(rows), len(classes)))
        for block in in_blocks(np.arange(len(rows)), len(classes)):
            found[block] = with_columns(verdicts.values(rows[block]), places, len(classes))
        if X is None and verdicts.grid.known is not None:
            labelled = np.flatnonzero(np.diff(verdicts.grid.known.indptr))
            found[labelled] = verdicts.grid.known[labelled].toarray()
        return found

    def score(self, X: Any, y: Any, **context: Any) -> float:
        """The accuracy. Any of a document's several labels is right."""
        guesses = self.predict(X, **context).tolist()
        truths = arrays.label_table(y, list(range(len(guesses))), -1 in self.classes_.tolist())
        pairs = [(row, truths.values[code]) for row, code in zip(*truths.columns) if truths.values[code] != ""]
        return len({row for row, name in pairs if guesses[row] == name}) / max(len({row for row, _ in pairs}), 1)

    @_working
    def explain(self, document: Value, X: Any = None, *, as_class: Value | None = None, **context: Any) -> Explanation:
        """The words and neighbours that decided a document's best class, or this one.

        For a list or matrix `X`, the document is a position in it.
        """
        task, rows = self._asked(X, **context)
        if task.model is None:
            raise UsageError("this program has no model to explain", hint="use `explain` on one of its goals")
        if X is not None and not _is_corpus(X) and isinstance(document, Integral) and 0 <= document < len(rows):
            document = task.verdicts.documents[rows[int(document)]]
        return explain_document(task.models.posterior(task.model.predicate), task.model.predicate, document, as_class)

    @_working
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, whole or not at all."""
        with replacing(Path(path)) as partial, partial.open("wb") as stream:
            saving.write(self._kept.snapshot, stream)

    @classmethod
    @within_limits()
    def load(cls, path: str | os.PathLike[str], *, embed: Embedder | None = None, client: Any = None) -> Self:
        """A function that embedded the training documents has to be passed again."""
        return cls(embed=embed, client=client)._restored(saving.load(path))

    def __getstate__(self) -> tuple[dict[str, Any], bytes]:
        """For pickle and joblib. A fitted one comes back as if it had been saved and loaded."""
        stream = io.BytesIO()
        if hasattr(self, "_task"):
            saving.write(self._kept.snapshot, stream)
        return self.get_params() | {"client": None}, stream.getvalue()

    def __setstate__(self, state: tuple[dict[str, Any], bytes]) -> None:
        self.set_params(**state[0])
        if state[1]:
            self._restored(saving.read(io.BytesIO(state[1]), Cell("<pickle>")))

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
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=inputs)

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if value]
        return f"Classifier({', '.join(changed)})"

    def _restored(self, snapshot: saving.Snapshot) -> Self:
        self._task, self._width, self.warnings_ = None, snapshot.width, []
        self._kept = _unpacked(snapshot, self.embed)
        self._describe(self._kept.definition, snapshot.documents, snapshot.classes)
        return self

    def _describe(self, definition: Definition, documents: Sequence[Value], classes: Sequence[Value]) -> None:
        self.params_ = dict(definition.analysis.parameters)
        self.documents_, self.classes_ = list(documents), _narrowed(classes)

    @cached_property
    def _kept(self) -> _Kept:
        return _unpacked(snapshots.snapshot_of(self._fitted(), self._width), self._fitted().corpus.embed)

    def _fitted(self) -> Task:
        if not hasattr(self, "_task"):
            raise UsageError("this classifier has not been fitted", hint="call `fit` first")
        if self._task is None:
            raise UsageError("a loaded classifier classifies new documents", hint="pass them as `X`")
        return self._task

    def _asked(self, X: Any, *, links: Any = None, probabilities: Any = None, radius: int | None = None) -> _Asked:
        if X is None:
            if links is not None or probabilities is not None or radius is not None:
                raise UsageError("`links`, `probabilities` and `radius` belong to new documents", hint="pass `X` too")
            return _Asked(self._fitted(), np.arange(len(self._fitted().verdicts.documents)))
        if radius is not None and (not isinstance(radius, Integral) or radius < 0):
            raise UsageError(f"`radius` must be a whole number from 0, not {radius!r}")
        snapshot, definition, stored = self._kept
        if not _is_corpus(X) and (width := _width_of(X)) != self._width:
            shapes = [f"{each:,} columns" if each is not None else "texts" for each in (self._width, width)]
            raise DataError("this classifier was fitted on {}, and these documents are {}".format(*shapes))
        new = self._corpus(X, None, links, None, probabilities, definition, self.documents_)
        task = snapshots.task_over(snapshot, definition, stored, new, radius)
        old, wanted = set(snapshot.documents), set(stored.newcomers(new))
        asked = [each in wanted if wanted else each not in old for each in task.verdicts.documents]
        return _Asked(task, np.flatnonzero(asked))

    def _corpus(
        self,
        X: Any,
        y: Any,
        links: Any,
        hierarchy: Any,
        scores: Any,
        definition: Definition | None,
        earlier: list[Value] | None,
    ) -> Corpus:
        if _is_corpus(X):
            if any(each is not None for each in (y, links, hierarchy, scores)):
                raise UsageError("a corpus has its own labels, links and scores", hint="add them to its tables")
            return corpus_in(X, self.embed, definition is None or definition.analysis.uses_corpus)
        if definition and not definition.analysis.uses_corpus:
            raise UsageError(
                "this program reads no corpus", hint="add `@corpus.` to it, or pass the folder of its tables"
            )
        first = max([len(earlier), *(each + 1 for each in earlier if isinstance(each, int))]) if earlier else 0
        tables, ids = arrays.contents(X, first)
        tables["label"] = arrays.label_table(y, ids)
        if links is not None:
            tables["link"] = arrays.link_table(links, earlier or [], ids)
        if hierarchy is not None:
            tables["subcategory"] = arrays.hierarchy_table(hierarchy)
        if scores is not None:
            own = in_standard_order(set(distinct(tables["label"], 1)) - {""})
            classes = own if earlier is None else self._kept.snapshot.labelled_classes
            tables["score"] = arrays.score_table(scores, ids, list(classes))
        return Corpus(tables, self.embed)


def _unpacked(snapshot: saving.Snapshot, embed: Embedder | None) -> _Kept:
    return _Kept(snapshot, snapshots.definition_in(snapshot), snapshots.corpus_of(snapshot, embed))


def _is_corpus(X: Any) -> bool:
    return isinstance(X, (str, os.PathLike, Corpus))


def _width_of(X: Any) -> int | None:
    return X.shape[1] if getattr(X, "ndim", 1) == 2 else None


def _narrowed(values: Sequence[Value | None]) -> Array:
    """Numbers of one type keep it; anything else is an array of objects."""
    return np.array(values, None if set(map(type, values)) in ({int}, {float}, {bool}) else object)
