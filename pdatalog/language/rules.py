"""Rules in normal form, which is all that the grounder reads.

A body is a flat conjunction of atoms, negated atoms, built-ins and `prob` of an atom. The arguments of
atoms are variables and constants; a head's may also be aggregates.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from pdatalog.common.errors import Place
from pdatalog.language.syntax import Aggregate, Atom, Expression, Goal, Not, Predicate, Prob, Variable, renamed

# The positions of the arguments that a caller has bound.
type Adornment = tuple[int, ...]


class Choice(NamedTuple):
    """Ground instances with the same family and the same values of `key` exclude each other."""

    family: Predicate
    key: tuple[Expression, ...]
    # The weights of all heads of a disjunction, if their sum is known only once it is ground.
    weights: tuple[Expression, ...] = ()


class Rule(NamedTuple):
    head: Atom
    body: tuple[Goal, ...]
    place: Place
    weight: Expression | None = None
    choice: Choice | None = None

    @property
    def is_random(self) -> bool:
        return self.weight is not None or self.choice is not None

    @property
    def aggregates(self) -> list[Aggregate]:
        return [argument for argument in self.head.arguments if isinstance(argument, Aggregate)]

    @property
    def counts_bindings(self) -> bool:
        """Whether the number of ways to satisfy the body matters, so that no rewrite may change it."""
        return self.is_random or bool(self.aggregates)

    def calls(self) -> Iterator[tuple[Goal, Atom]]:
        """Each goal that reads a relation, with its atom."""
        for goal in self.body:
            if atom := atom_of(goal):
                yield goal, atom

    def signature(self) -> tuple[object, ...]:
        """Equal for rules that differ only in the names of their variables."""
        head, *body = renamed(self.head, *self.body)
        return head, frozenset(body), self.weight


def atom_of(goal: Goal) -> Atom | None:
    inner = goal.goal if isinstance(goal, (Not, Prob)) else goal
    return inner if isinstance(inner, Atom) else None


def pattern_of(atom: Atom, bound: Collection[Variable]) -> Adornment:
    return tuple([i for i, term in enumerate(atom.arguments) if not isinstance(term, Variable) or term in bound])


def bound_by(head: Atom, pattern: Adornment) -> set[Variable]:
    return {term for position in pattern if isinstance(term := head.arguments[position], Variable)}


def auxiliary_atom(owner: Predicate, purpose: str, arguments: Collection[Expression], place: Place) -> Atom:
    """An atom of a new predicate that serves `owner`."""
    return Atom(owner.auxiliary(purpose, len(arguments)), tuple(arguments), place)
