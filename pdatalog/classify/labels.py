"""Labels as a user writes them in Python, and the constants that stand for them in a program."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pdatalog.classify.indicators import Indicators, indicators_in
from pdatalog.common.arrays import Array, Numbering
from pdatalog.common.values import Value, canonical, composed
from pdatalog.corpus.arrays import BadArgument, is_missing, is_ordered, is_two_dimensional, listed, rows_in
from pdatalog.data.database import table_of, table_of_rows
from pdatalog.language.syntax import Facts
from pdatalog.models.default.tags import NO_TAG

_SEVERAL = (list, tuple, set, frozenset, np.ndarray)
# Beyond so many fractions, most of which occur once, they are measurements.
_MOST_RARE_FRACTIONS = 20


class Labels(NamedTuple):
    """Document `rows[i]` has the class `constants[codes[i]]`, where the empty text is none."""

    rows: Array
    codes: Array
    constants: list[Value]
    # How the user wrote each class.
    written: dict[Value, Any]

    def table(self, ids: list[Value]) -> Facts:
        return table_of("label", (self.rows, ids), (self.codes, self.constants))

    def accuracy(self, guesses: list[Any], sample_weight: Any) -> float:
        """A single guess must be among the labels, and a list must be all of them."""
        rows, codes, constants, written = self
        weights = np.ones(len(guesses)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (len(guesses),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise BadArgument(f"`sample_weight` must be {len(guesses):,} numbers from 0")
        pairs = [(row, constants[code]) for row, code in zip(rows, codes) if constants[code] != ""]
        truths = defaultdict[int, set[Value]](set)
        for row, name in pairs:
            truths[row].add(name)

        def is_right(names: set[Value], guess: Any) -> bool:
            if isinstance(guess, list):
                return names - {NO_TAG} == set(map(constant_of, guess))
            return any(written[name] == guess or name == constant_of(guess) for name in names)

        right = [row for row, names in truths.items() if is_right(names, guesses[row])]
        if not (total := weights[list(truths)].sum()):
            raise BadArgument("there is no labelled document to score")
        return float(weights[right].sum() / total)


def labels_in(y: Any, size: int) -> Labels:
    """A list, tuple, set or array in the place of a label holds several."""
    labels = [None] * size if y is None else _by_document(y)
    if len(labels) != size:
        raise BadArgument(f"there are {size:,} documents and {len(labels):,} labels", hint="write None for no label")
    rows = np.arange(size)
    if any(issubclass(kind, _SEVERAL) for kind in set(map(type, labels))):
        several = [list(entry) or [None] if isinstance(entry, _SEVERAL) else [entry] for entry in labels]
        rows, labels = rows.repeat(list(map(len, several))), list(chain.from_iterable(several))
    # Python has True equal to 1, so the type is part of the key.
    numbering = Numbering[tuple[type, Any]]()
    try:
        codes = numbering(zip(map(type, labels), labels))
    except TypeError as fault:
        raise BadArgument(f"a label must be a single value, such as a text or a number: {fault}") from None
    distinct = [_unwrapped(label) for _, label in numbering.items]
    constants, written = list(map(constant_of, distinct)), dict[Value, Any]()
    for constant, label in zip(constants, distinct):
        first = written.setdefault(constant, label)
        if constant != "" and not (isinstance(first, str) and isinstance(label, str)) and first != label:
            raise BadArgument(f"the labels {first!r} and {label!r} cannot be told apart", hint="write one of them")
    written.pop("", None)
    if len(written) > max(_MOST_RARE_FRACTIONS, size / 2) and any(isinstance(each, float) for each in written):
        raise BadArgument("the labels are continuous numbers, and not classes", hint="group them into ranges")
    return Labels(rows, codes, constants, written)


def hierarchy_table(edges: Any) -> Facts:
    pairs = rows_in(edges, ("parent", "child"), "the hierarchy must be pairs of parent and child")
    constants = [(constant_of(parent), constant_of(child)) for parent, child in pairs]
    # A table of categories gives its roots no parent.
    return table_of_rows("subcategory", 2, [pair for pair in constants if "" not in pair])


def constant_of(label: Any) -> Value:
    """The empty text for no label."""
    label = _unwrapped(label)
    if is_missing(label):
        return ""
    if isinstance(label, bool):
        return str(label).lower()
    if isinstance(label, Integral):
        return int(label)
    if isinstance(label, (Real, Decimal)) and math.isfinite(label):
        return canonical(float(label))
    if isinstance(label, (Complex, Decimal)):
        raise BadArgument(f"the label {label!r} is no class", hint="write None for no label")
    return composed(str.__str__(label) if isinstance(label, str) else str(label))


def narrowed(values: Sequence[Any]) -> Array:
    """Numbers of one type keep it; anything else is an array of objects."""
    if set(map(type, values)) in ({int}, {float}, {bool}):
        narrow = np.array(values)
        # numpy rounds whole numbers that fit none of its types together.
        if narrow.tolist() == list(values):
            return narrow
    return np.fromiter(values, object, len(values))


def _unwrapped(label: Any) -> Any:
    """A numpy time stays one, as it may have no counterpart in Python."""
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label


def _by_document(y: Any) -> list[Any]:
    y = list(y) if isinstance(y, Iterator) else y
    if indicators := y if isinstance(y, Indicators) else indicators_in(y):
        return indicators.sets()
    if is_two_dimensional(y):
        return listed((y.toarray() if sparse.issparse(y) else np.asarray(y)).ravel())
    if not is_ordered(y):
        raise BadArgument(f"`y` must have a label for each document, in their order, and not be a {type(y).__name__}")
    return listed(y)
