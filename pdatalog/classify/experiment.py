"""A program over a corpus, and the relation that holds its scores."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Loader, open_engine
from pdatalog.api.options import checked, parameters_of
from pdatalog.common.arrays import Array
from pdatalog.common.errors import Place, ProgramError
from pdatalog.common.log import notices
from pdatalog.common.matrices import rearranged
from pdatalog.common.matrix_relation import MatrixRelation, cells_of
from pdatalog.common.tasks import has_cluster, in_threads, parallel_map
from pdatalog.common.values import Number, Value
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.folder import TABLES, read_folder
from pdatalog.corpus.single_table import read_table
from pdatalog.infer.settings import Settings
from pdatalog.language.models import LABELS, SUBCATEGORIES, Declaration
from pdatalog.language.sources import ProgramFile, Reader, shipped_programs
from pdatalog.language.syntax import Predicate
from pdatalog.models.compiling import pairs_of, taxonomy_of
from pdatalog.models.fitting import Fitted, ModelEngine, output_segment
from pdatalog.models.matrix_compiler import MatrixCompiler
from pdatalog.models.taxonomy import Taxonomy

# Blocks of rows: a single one is too little work to send to a cluster.
_BLOCKS_PER_TASK = 8
TAGS_BY_DEFAULT = "most labelled documents have several labels, so the program is `tags`; `hypertext` gives one class"


class ScoreMatrix(NamedTuple):
    """Probabilities or scores, with a row for each document and a column for each class of the taxonomy."""

    documents: list[Value]
    taxonomy: Taxonomy
    relation: MatrixRelation
    are_probabilities: bool
    # Where the relation has each document, or -1, and where the taxonomy has each of its columns.
    rows: Array
    columns: Array
    # Whether the values are all worked out, so that sending them to a cluster would only cost time.
    are_ready: bool = False
    # If a document has a set of classes, the probability from which each belongs to it.
    cuts: Array | None = None

    @property
    def absent(self) -> float:
        """The value of a class that a document has no score for."""
        return 0.0 if self.are_probabilities else -np.inf

    def in_tasks[Result](self, function: Callable[..., Result], blocks: list[Array], *shared: Any) -> Iterator[Result]:
        """`function(*shared, block)` for each block. Blocks are small, so a task has several."""
        groups = [blocks[start : start + _BLOCKS_PER_TASK] for start in range(0, len(blocks), _BLOCKS_PER_TASK)]
        if self.are_ready or not has_cluster():
            return in_threads(partial(function, *shared), blocks)
        return chain.from_iterable(parallel_map(_each, groups, function, shared))

    def values(self, rows: Array) -> Array:
        places = self.rows[rows]
        wanted = np.unique(places[places >= 0])
        block, omits_zeros = self.relation.block(wanted), self.relation.omits_zeros
        block = rearranged(block, np.where(places < 0, -1, wanted.searchsorted(places)))
        if isinstance(block, np.ndarray) and np.array_equal(self.columns, np.arange(self.taxonomy.size)):
            return block if self.are_probabilities or not omits_zeros else np.where(block == 0, -np.inf, block)
        values = np.full((len(rows), self.taxonomy.size), self.absent)
        owners, columns, numbers = cells_of(block, omits_zeros)
        kept = self.columns[columns] >= 0
        values[owners[kept], self.columns[columns[kept]]] = numbers[kept]
        return values


def _each[Result](function: Callable[..., Result], shared: tuple[Any, ...], blocks: list[Array]) -> list[Result]:
    return [function(*shared, block) for block in blocks]


def definition_of(program: ProgramFile, params: Mapping[str, Number] | None) -> Definition:
    definition = Definition(parameters_of(params)).extended(Reader([program]), keep_queries=False)
    definition.refuse_unknown_parameters()
    return definition


def default_program(corpus: Corpus) -> Path:
    if corpus.has_tags:
        return shipped_programs()["tags"]
    return shipped_programs()["catalogue" if corpus.subcategories.size else "hypertext"]


def gives_sets(definition: Definition) -> bool:
    """Whether the output is the probabilities of a model of tags, or is derived from them."""
    model = model_of(definition)
    return model is not None and model.variant.method == "tags" and output_of(definition)[0].arity == 2


def model_of(definition: Definition) -> Declaration | None:
    """The one that the output is, or else the last that it is derived from."""
    analysis, output = definition.analysis, output_of(definition)[0]
    models, below = analysis.models.by_predicate, analysis.models.below([output], analysis.rule_set)
    return models.get(output) or next((models[each] for each in reversed(models) if each in below), None)


def corpus_in(source: str | os.PathLike[str] | Corpus, embed: Embedder | None, whole: bool = True) -> Corpus:
    """A program without `@corpus` has its own idea of the folder's tables, and shares only the split."""
    if isinstance(source, Corpus):
        return source.embedded_by(embed)
    if os.path.isfile(source):
        # It says which columns there are to choose from.
        return read_table(source)
    return Corpus(read_folder(Path(source), TABLES if whole else ["split"]), embed, Path(source))


class Experiment:
    """The labels of the `hidden` documents are not there for any rule or model."""

    def __init__(
        self,
        definition: Definition,
        loader: Loader,
        corpus: Corpus,
        hidden: Collection[Value] = (),
        seed: int = 0,
        fitted: Mapping[str, Fitted] | None = None,
    ) -> None:
        self.definition, self.hidden, self.seed, self._given = definition, hidden, seed, fitted
        self.corpus = corpus.hiding(hidden) if hidden else corpus
        self.loader, self._whole = loader.over(self.corpus), corpus
        analysis = definition.analysis
        data, self.warnings = self.loader.checked(definition)
        (self.output, self._place), self.model = output_of(definition), model_of(definition)
        # Whether the output is a model itself, and not derived by rules.
        self.outputs_model = self.output in analysis.models.by_predicate
        # The predicates that the output is derived from.
        self._below = analysis.models.below([self.output], analysis.rule_set)
        self.models = cast(ModelEngine, open_engine(analysis, data, seed, fitted))
        other_labels = {model.labels for model in analysis.models.by_predicate.values()} - {LABELS}
        # Whether any labels come from elsewhere than the corpus.
        self.hides_by_rules = bool(other_labels) or LABELS in analysis.stated
        if self.hides_by_rules:
            self.models = self.models.hiding(hidden)

    def hiding(self, documents: Collection[Value], fitted: Mapping[str, Fitted] | None = None) -> Experiment:
        return Experiment(self.definition, self.loader, self._whole, [*self.hidden, *documents], self.seed, fitted)

    def with_parameters(self, values: Mapping[str, Number]) -> Experiment:
        definition = self.definition.with_parameters(parameters_of(values))
        return Experiment(definition, self.loader, self._whole, self.hidden, self.seed, self._given)

    @cached_property
    def labels(self) -> list[tuple[Value, ...]]:
        """The visible ones, in the order of their table."""
        if not self.hides_by_rules:
            return self.corpus.labels
        values = self._compiler.constants.values
        columns = pairs_of(self._compiler, self.model.labels if self.model else LABELS, self._place)
        return list(zip(*[[values[code] for code in column.tolist()] for column in columns]))

    @property
    def labelled(self) -> list[Value]:
        return list(dict.fromkeys([row[0] for row in self.labels]))

    def fit(self) -> None:
        for predicate in self._below & self.definition.analysis.models.by_predicate.keys():
            self.models.posterior(predicate)

    def check_read(self, **given: object) -> None:
        """Point out what was given for a relation of the corpus that no score depends on."""
        read = {predicate.name for predicate in self._below}
        for name, value in given.items():
            if value is not None and read.isdisjoint({name, f"{name}_at", f"category_{name}"}):
                notices.warning("this program does not read `%s`, so what was given for it plays no part", name)

    @cached_property
    def scores(self) -> ScoreMatrix:
        if self.outputs_model:
            posterior = self.models.posterior(self.output)
            dataset, relation = posterior.dataset, posterior.relation(chances := self.output.arity == 2)
            axes = np.arange(dataset.size), np.arange(dataset.taxonomy.size)
            matrix = ScoreMatrix(
                list(dataset.documents), dataset.taxonomy, relation, chances, *axes, posterior.is_whole
            )
            return matrix._replace(cuts=self._cuts(dataset.taxonomy))
        compiler, relation = self._compiler, self._output_relation(0)
        if compiler.estimates:
            notices.warning("these scores are estimates, as they rest on %d sampled probabilities", compiler.estimates)
        documents = list(self.models.posterior(self.model.predicate).dataset.documents) if self.model else None
        documents = documents or self.corpus.documents or compiler.constants.in_order(compiler.codes(relation.rows))
        return self._laid_out(relation, documents, self.taxonomy_with(list(relation.columns)))

    def bounds(self) -> list[ScoreMatrix]:
        """The scores at both ends of the intervals, if they rest on any estimate."""
        documents, taxonomy, *_ = self.scores
        if self.outputs_model or not self._compiler.estimates:
            return []
        return [self._laid_out(self._output_relation(corner), documents, taxonomy) for corner in (1, 2)]

    def taxonomy_with(self, classes: Collection[Value]) -> Taxonomy:
        """The model's hierarchy, or else the corpus's, and these classes."""
        compiler, analysis = self._compiler, self.definition.analysis
        edges = self.model.edges.get("@hierarchy") if self.model else None
        edges = edges or (SUBCATEGORIES if analysis.uses_corpus else None)
        codes = compiler.constants.encode(list(classes))
        return taxonomy_of(compiler, codes, pairs_of(compiler, edges, self._place), None)

    @cached_property
    def _compiler(self) -> MatrixCompiler:
        compiler = self.models.compiler(Settings(seed=self.seed))
        if not self.outputs_model:
            compiler.evaluator.observe(())
        return compiler

    def _output_relation(self, corner: int) -> MatrixRelation:
        self._compiler.corner = corner
        return self._compiler.relation(output_segment(self.definition.analysis, self.output, self._place), self._place)

    def _laid_out(self, relation: MatrixRelation, documents: list[Value], taxonomy: Taxonomy) -> ScoreMatrix:
        compiler = self._compiler
        rows = compiler.positions(compiler.codes(documents), relation.rows)
        columns = compiler.positions(compiler.codes(relation.columns), taxonomy.classes)
        return ScoreMatrix(
            documents, taxonomy, relation, self.output.arity == 2, rows, columns, cuts=self._cuts(taxonomy)
        )

    def _cuts(self, taxonomy: Taxonomy) -> Array | None:
        """Those of a model of tags. A class that only rules give has to be likelier than not."""
        if not (self.model and gives_sets(self.definition)):
            return None
        posterior = self.models.posterior(self.model.predicate)
        cuts = dict(zip(posterior.dataset.taxonomy.classes, cast(Array, posterior.stage.cuts)))
        return np.array([cuts.get(name, 0.5) for name in taxonomy.classes])


def output_of(definition: Definition) -> tuple[Predicate, Place]:
    models = definition.analysis.models
    if models.output:
        return models.output
    if len(models.by_predicate) == 1:
        (model,) = models.by_predicate.values()
        return model.predicate, model.place
    if models.by_predicate:
        raise ProgramError("this program has several models", hint="name the one to read: `@output topic(Doc, Class).`")
    raise ProgramError("this program classifies nothing", hint="declare `@model topic(Doc, Class) from label.`")


class Split(NamedTuple):
    hidden: Sequence[Value]
    scored: Sequence[Value]


def seeded(labelled: Sequence[Value], known: float, seed: int) -> Split:
    """The first share of a seeded permutation keeps its labels."""
    known = checked("known", known, "the known share")
    order = np.random.default_rng(seed).permutation(len(labelled))
    hidden = [labelled[row] for row in np.sort(order[max(1, round(known * len(labelled))) :]).tolist()]
    return Split(hidden, hidden)
