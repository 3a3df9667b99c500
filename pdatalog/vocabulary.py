"""The predicates and constants that a program has."""

from collections import Counter
from typing import NamedTuple

from pdatalog.language.analysis import Analysis
from pdatalog.language.syntax import Clause, Constant, Predicate, walk
from pdatalog.tables.data import Data
from pdatalog.values import Value


class PredicateInfo(NamedTuple):
    name: str
    arity: int
    # None for a model, or for what a corpus works out on demand.
    facts: int | None
    rules: int
    is_uncertain: bool


def predicates_of(analysis: Analysis, data: Data) -> list[PredicateInfo]:
    facts, rules = Counter[Predicate](), Counter[Predicate]()
    for block in (*analysis.facts, *data.tables):
        facts[block.predicate] += block.size
    for clause in analysis.all(Clause):
        (rules if clause.body else facts).update(head.atom.predicate for head in clause.heads)
    own = sorted(predicate for predicate in analysis.defined if not predicate.role)
    computed = {*data.grids, *analysis.models.by_predicate}
    counts = {predicate: None if predicate in computed else facts[predicate] for predicate in own}
    return [PredicateInfo(p.name, p.arity, counts[p], rules[p], p in analysis.book.random) for p in own]


def constants_of(analysis: Analysis, data: Data) -> set[Value]:
    nodes = (node for rule in analysis.rules for node in walk(rule.head, *rule.body))
    stored = {id(block.values): block.values for block in (*analysis.facts, *data.tables)}
    return {node.value for node in nodes if isinstance(node, Constant)}.union(*stored.values())
