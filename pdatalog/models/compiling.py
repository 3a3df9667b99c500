"""A model's rules as the dataset to learn from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pdatalog.common import limits
from pdatalog.common.arrays import Array, concatenate, mask_of, owners
from pdatalog.common.errors import DataError, Place, ProgramError
from pdatalog.common.log import notices, progress
from pdatalog.common.matrices import dense, holders, mapped, row_sums, summed, transposed, with_columns, without_zeros
from pdatalog.common.matrix_relation import Lazy, Matrix, MatrixRelation
from pdatalog.common.values import Value
from pdatalog.ground.relation import Relation
from pdatalog.language.chains import Segment
from pdatalog.language.models import DOCUMENTS, Declaration, FeatureRule
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Predicate, open_atom, variables
from pdatalog.models.dataset import Dataset, Feature, LabelPropagation, NeighbourFeature, Scale, scale_for
from pdatalog.models.matrix_compiler import MatrixCompiler, Tuples
from pdatalog.models.taxonomy import Taxonomy
from pdatalog.models.tokens import Token, Tokens, vocabulary

# Single precision holds no more, once a count is squared.
_LARGEST_COUNT = 1e15
# The features of the linear view alone have hundreds of cells for each document: a few gigabytes for so many.
_MOST_WITH_LINEAR_FEATURES = 250_000
# One with more cells than both of these, for each document and in all, is too diluted to be worth its time.
_MOST_CELLS_OF_A_DOCUMENT, _FEW_CELLS = 500, 2_000_000
_ROWS_FOR_AN_ESTIMATE = 100
_CLASS_HINT = "for a class's own words, write `with of = class`"


class Schema(NamedTuple):
    """What the dataset of a fold, or of new documents, must share with what was learned."""

    taxonomy: Taxonomy
    tokens: Mapping[str, Sequence[Token]]
    signed: frozenset[str]
    spreads: bool
    scale: Scale


class _Part(NamedTuple):
    """One rule. `relation` leads to its tokens from the documents or, after `steps` to neighbours, from classes."""

    rule: FeatureRule
    relation: MatrixRelation
    tokens: Sequence[Token]
    steps: tuple[MatrixRelation, ...] = ()


def schema_of(dataset: Dataset) -> Schema:
    features = dataset.features
    tokens = {name: feature.tokens for name, feature in features.items()}
    signed = frozenset(name for name, feature in features.items() if feature.is_signed)
    return Schema(dataset.taxonomy, tokens, signed, dataset.spread is not None, dataset.scale)


def pairs_of(compiler: MatrixCompiler, predicate: Predicate | None, place: Place) -> tuple[Array, Array]:
    """The codes in the first and last column of a relation."""
    if predicate is None:
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    atom = open_atom(predicate, place)
    match compiler.evaluator.analysis.rule_set.rules.get(predicate) if predicate.role else None:
        # A directive that only names a relation need not copy it.
        case [Rule(head, (Atom() as named,))] if named.arguments == head.arguments == variables(head):
            atom = named
    first, *others = variables(atom)
    found = compiler.tuples(Segment(first, tuple(others), (atom,), ()), place)
    return found.starts, (found.ends or [found.starts])[-1]


def _is_affordable(parts: list[_Part]) -> bool:
    for part in parts:
        size = len(part.relation.rows)
        if size * len(part.tokens) > _FEW_CELLS:
            rows = np.arange(0, size, 1 + size // _ROWS_FOR_AN_ESTIMATE)
            if part.relation.block(rows).size / len(rows) > max(_MOST_CELLS_OF_A_DOCUMENT, _FEW_CELLS / size):
                return False
    return True


def _without_lone_tokens(feature: Feature) -> Feature:
    """What only one document has teaches little, and in a saved model it would give that document's text away."""
    if feature.counts is None or feature.from_neighbours:
        return feature
    kept, tokens = np.flatnonzero(holders(feature.counts) > 1), feature.tokens
    shared = Lazy(len(kept), lambda position: tokens[kept[position]])
    return replace(feature, tokens=shared, counts=feature.counts[:, kept], descriptions=None)


def taxonomy_of(compiler: MatrixCompiler, classes: Array, edges: tuple[Array, Array], place: Place | None) -> Taxonomy:
    names = compiler.constants.in_order(np.concatenate([classes, *edges]))
    return Taxonomy(names, compiler.positions(edges[0], names), compiler.positions(edges[1], names), place)


class Compilation:
    def __init__(self, model: Declaration, compiler: MatrixCompiler, schema: Schema | None) -> None:
        self._model, self._compiler, self._schema = model, compiler, schema
        self._dtype = np.float32 if model.variant.method in ("fitted", "tags") else np.float64
        self._labels = pairs_of(compiler, model.labels, model.place)
        self._taxonomy = schema.taxonomy if schema else self._classes()

    def _classes(self) -> Taxonomy:
        model, compiler, classes = self._model, self._compiler, [self._labels[1]]
        # Scores from outside stand as they are in the place of megadocuments, whatever has been labelled.
        for name, view in model.features.items():
            if view.variant.view == "given" and model.variant.method == "megadocument":
                named = [token[0] for part in self._parts(name) for token in part.tokens]
                classes.append(compiler.constants.encode(named))
        if not sum(map(len, classes)):
            hint = "name the corpus with `--facts` or `facts=`, and label some of its documents"
            raise DataError(f"`{model.predicate.name}` has no `{model.labels.name}` to learn from", model.place, hint)
        edges = pairs_of(compiler, model.edges.get("@hierarchy"), model.place)
        return taxonomy_of(compiler, np.concatenate(classes), edges, model.places.get("@hierarchy"))

    def dataset(self, uses_corpus: bool) -> Dataset:
        model, compiler, schema = self._model, self._compiler, self._schema
        names = [name for name in model.features if schema is None or name in schema.tokens]
        # The linear view's own features wait until it is known to need them.
        waiting = [name for name in names if schema is None and model.features[name].variant.view == "linear"]
        # What the descriptions of the classes say has been learned, if there is a schema.
        parts = {name: self._parts(name, with_classes=schema is None) for name in names if name not in waiting}
        is_idle = schema and not schema.spreads and uses_corpus
        edges = pairs_of(compiler, None if is_idle else model.edges.get("@spread"), model.place)
        listed = pairs_of(compiler, DOCUMENTS if uses_corpus else None, model.place)[0]
        labelled = self._labels[0]
        if not len(listed) or (len(labelled) and not mask_of(listed, len(compiler.constants))[labelled].any()):
            parts |= {name: self._parts(name) for name in waiting}
            counting = [part for part in chain(*parts.values()) if not part.rule.describes_classes]
            listed = concatenate([*edges, *(compiler.codes((*part.steps, part.relation)[0].rows) for part in counting)])
        documents = compiler.constants.in_order(np.concatenate([listed, labelled]))
        scale = schema.scale if schema else scale_for(len(documents), self._taxonomy.size)
        # Tags learn from the neighbours' labels alone, and from no beliefs.
        is_tags = model.variant.method == "tags"
        scale = scale._replace(is_dense=False) if is_tags else scale
        labels = self._adjacency(self._labels, documents, self._taxonomy.classes)
        features = {name: self._feature(name, parts[name], documents) for name in names if name not in waiting}
        dataset = Dataset(documents, self._taxonomy, labels, features, self._spread(edges, documents, scale), scale)
        for name in (
            waiting if (is_tags or dataset.suits_linear_view) and dataset.size <= _MOST_WITH_LINEAR_FEATURES else ()
        ):
            if _is_affordable(pieces := parts.get(name) or self._parts(name)):
                features[name] = _without_lone_tokens(self._feature(name, pieces, documents))
        if schema is None:
            dataset.features = {
                name: each for name, each in features.items() if each.from_neighbours or each.counts.size
            }
        return dataset

    def refreshed(self, whole: Dataset, names: Sequence[str]) -> Dataset:
        """With these features, or `@spread`, derived from the labels that are visible here."""
        documents, model = whole.documents, self._model
        fresh = {name: self._feature(name, self._parts(name), documents) for name in names if name in whole.features}
        spread = whole.spread
        if spread and "@spread" in names:
            spread = self._spread(pairs_of(self._compiler, model.edges["@spread"], model.place), documents, whole.scale)
        labels = self._adjacency(self._labels, documents, self._taxonomy.classes)
        return Dataset(documents, self._taxonomy, labels, whole.features | fresh, spread, whole.scale)

    def _adjacency(self, pairs: tuple[Array, Array], rows: Sequence[Value], columns: Sequence[Value]) -> Matrix:
        first, second = map(self._compiler.positions, pairs, (rows, columns))
        kept = (first >= 0) & (second >= 0)
        return summed(first[kept], second[kept], None, (len(rows), len(columns)), self._dtype)

    def _spread(self, edges: tuple[Array, Array], documents: Sequence[Value], scale: Scale) -> LabelPropagation | None:
        if not (self._schema.spreads if self._schema else len(edges[0])):
            return None
        spread = LabelPropagation(self._adjacency(edges, documents, documents), scale)
        return None if spread.is_empty and not self._schema else spread

    def _parts(self, name: str, with_classes: bool = True) -> list[_Part]:
        progress.info("counting the feature %s", name)
        rules = [rule for rule in self._model.features[name].rules if with_classes or not rule.describes_classes]
        return [part for rule in rules for part in self._parts_of(rule)]

    def _parts_of(self, rule: FeatureRule) -> Iterator[_Part]:
        compiler, (path, _, tail, apart), place = self._compiler, rule.chain, rule.rule.place
        literal = path._replace(goals=path.goals + apart)
        if tail is None:
            try:
                relation = compiler.relation(path, place)
            except ProgramError:
                # Arithmetic in one half may have its guard in the other.
                relation = compiler.tabulated(compiler.tuples(literal, place))
            yield _Part(rule, relation, Tokens(rule, path.ends, relation.columns, {}))
            return
        relation = compiler.tabulated(compiler.tuples(tail, place, self._taxonomy.classes))
        if len(path.ends) == 1:
            try:
                steps = tuple(compiler.relation(half, place) for half in compiler.halves(path))
            except ProgramError:
                steps = (compiler.tabulated(compiler.tuples(literal, place)),)
            yield _Part(rule, relation, Tokens(rule, tail.ends, relation.columns, {}), steps)
            return
        starts, (neighbours, *tags), amounts = compiler.tuples(literal, place)
        distinct = Relation(len(tags))
        groups = distinct.insert(tags, len(starts))
        if distinct.size > limits.FEATURE_TAGS:
            message = f"this feature pairs classes with more than {limits.FEATURE_TAGS:,} other values"
            raise ProgramError(message, place, "leave documents and words out of its head")
        for group in range(distinct.size):
            rows, values = np.flatnonzero(groups == group), compiler.constants.values
            tag = {variable: values[column[rows[0]]] for variable, column in zip(path.ends[1:], tags)}
            tagged = Tuples(starts[rows], [neighbours[rows]], None if amounts is None else amounts[rows])
            yield _Part(rule, relation, Tokens(rule, tail.ends, relation.columns, tag), (compiler.tabulated(tagged),))

    def _feature(self, name: str, parts: list[_Part], documents: Sequence[Value]) -> Feature:
        schema, compiler, classes = self._schema, self._compiler, self._taxonomy.classes
        parts = [part for part in parts if len(part.tokens)]
        tokens, places = vocabulary([part.tokens for part in parts], schema.tokens[name] if schema else None)
        feature = Feature(name, self._model.features[name].variant, tokens)
        for (rule, relation, _, steps), columns in zip(parts, places):
            rows = classes if steps or rule.describes_classes else documents
            matrix = with_columns(compiler.matrix(relation, rows), columns, len(tokens))
            matrix = self._checked(matrix, rule, signs=not steps)
            if not (steps or schema or matrix.size) and relation.block(np.arange(len(relation.rows))).size:
                subject = "class" if rule.describes_classes else f"document; {_CLASS_HINT}"
                notices.warning("a rule of the feature `%s` counts nothing for any %s", name, subject)
            if steps:
                feature.from_neighbours += self._neighbour_features(steps, matrix, documents, rule)
            elif rule.describes_classes:
                feature.descriptions = matrix if feature.descriptions is None else feature.descriptions + matrix
            else:
                feature.counts = matrix if feature.counts is None else feature.counts + matrix
        if feature.counts is None and not feature.from_neighbours:
            feature.counts = sparse.csr_array((len(documents), len(tokens)), dtype=self._dtype)
        signs = [each for each in (feature.counts, feature.descriptions) if each is not None]
        feature.is_signed = name in schema.signed if schema else any(each.size and each.min() < 0 for each in signs)
        if feature.is_signed and feature.from_neighbours:
            raise ProgramError(f"`{name}` reads its model, and cannot count less than 0", parts[0].rule.rule.place)
        # Coordinates are centred, which leaves no zeros; counts are sparse however they were made.
        is_dense = feature.is_signed and len(tokens) <= limits.COORDINATES
        layout = dense if is_dense else sparse.csr_array
        feature.counts = None if feature.counts is None else layout(feature.counts)
        feature.descriptions = None if feature.descriptions is None else layout(feature.descriptions)
        return feature

    def _neighbour_features(
        self, relations: Sequence[MatrixRelation], tail: Matrix, documents: Sequence[Value], rule: FeatureRule
    ) -> list[NeighbourFeature]:
        axes = [documents, *(relation.rows for relation in relations[1:]), documents]
        matrices = [self._compiler.matrix(relation, *pair) for relation, pair in zip(relations, pairwise(axes))]
        steps = tuple(sparse.csr_array(self._checked(matrix, rule, signs=False)) for matrix in matrices)
        if len(steps) == 1:
            to_others = mapped(steps[0], lambda values: values * (owners(steps[0].indptr) != steps[0].indices))
            part = NeighbourFeature((without_zeros(to_others),), np.zeros(0), tail)
        else:
            part = NeighbourFeature(steps, row_sums(steps[0] * transposed(steps[1])), tail)
        return [part] if part.of_neighbours(np.ones((len(documents), 1), self._dtype)).any() else []

    def _checked(self, matrix: Matrix, rule: FeatureRule, signs: bool) -> Matrix:
        values = matrix if isinstance(matrix, np.ndarray) else matrix.data
        least, most = values.min(initial=0), values.max(initial=0)
        if not -_LARGEST_COUNT * signs <= least <= most <= _LARGEST_COUNT:
            limit = f"{-_LARGEST_COUNT * signs + 0:g} to {_LARGEST_COUNT:g}"
            raise ProgramError(f"this feature's counts must lie from {limit}", rule.rule.place, "scale them")
        return without_zeros(matrix.astype(self._dtype, copy=False))
