"""The facts that a program is evaluated over, besides those in its text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pdatalog.common.matrix_relation import MatrixRelation
from pdatalog.language.syntax import Facts, Predicate


@dataclass(frozen=True)
class Database:
    tables: Sequence[Facts] = ()
    matrices: Mapping[Predicate, Callable[[], MatrixRelation]] = field(default_factory=dict)
    # These have the facts in `tables` alone, whatever the program says about them.
    replaced: frozenset[Predicate] = frozenset()
