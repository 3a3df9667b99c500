"""The syntax tree: immutable values that remember their place in the source."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Cell, Place
from pdatalog.common.values import Value, spell, spell_atom


def _lineage(role: Role) -> tuple[str, ...]:
    """What orders roles, so that every process numbers the ground atoms alike."""
    match role:
        case Observed(subject, truth):
            return *_lineage(subject.role), f"observed {truth}"
        case Auxiliary(owner, purpose):
            return *_lineage(owner.role), f"{owner.arity} {purpose}"
    return (role,)


def _precedes(role: Any, other: Any) -> bool:
    return _lineage(role) < _lineage(other)


def _follows(role: Any, other: Any) -> bool:
    return _precedes(other, role)


class Observed(NamedTuple):
    """Lists the atoms of `subject` which the evidence says are true, or false."""

    subject: Predicate
    truth: bool

    __lt__, __gt__ = _precedes, _follows  # type: ignore[misc]


class Auxiliary(NamedTuple):
    """Serves `owner`. The `purpose` only tells it from the owner's other auxiliaries."""

    owner: Predicate
    purpose: str

    __lt__, __gt__ = _precedes, _follows  # type: ignore[misc]


# A user's predicate has none. One with negated heads holds where it is `caused` and not `inhibited`.
type Role = Literal["", "caused", "inhibited", "disjunction"] | Observed | Auxiliary


class Predicate(NamedTuple):
    """A relation. One that a rewrite made has a `role`, and the name of the user's predicate it serves."""

    name: str
    arity: int
    role: Role = ""

    def __str__(self) -> str:
        return f"{spell(self.name)}/{self.arity}"

    def auxiliary(self, purpose: str, arity: int) -> Predicate:
        return Predicate(self.name, arity, Auxiliary(self, purpose))

    def spelled(self, values: Sequence[Value]) -> str:
        """The text of its atom with these arguments."""
        return spell_atom(self.name, values)


@dataclass(frozen=True, slots=True)
class Variable:
    """Each `_` gets a name of its own, `_#n`; the variables of rewrites are `#n`."""

    name: str
    place: Place | None = field(default=None, compare=False)

    @property
    def shown(self) -> str:
        return self.name.partition("#")[0]


@dataclass(frozen=True, slots=True)
class Constant:
    """`bare` is the place of an unquoted name, which may turn out to be a parameter."""

    value: Value
    bare: Place | None = field(default=None, compare=False)


class Parameter(NamedTuple):
    name: str


@dataclass(frozen=True, slots=True)
class Operation:
    operator: str
    arguments: tuple[Expression, ...]
    place: Place = field(compare=False)


@dataclass(frozen=True, slots=True)
class Aggregate:
    function: str
    arguments: tuple[Expression, ...]
    place: Place = field(compare=False)


type Expression = Variable | Constant | Parameter | Operation | Aggregate


@dataclass(frozen=True, slots=True)
class Atom:
    predicate: Predicate
    arguments: tuple[Expression, ...]
    place: Place = field(compare=False)


@dataclass(frozen=True, slots=True)
class Builtin:
    """A comparison of two arguments, or `between` with three. `==` is an `=` that `only_compares`."""

    operator: str
    arguments: tuple[Expression, ...]
    place: Place = field(compare=False)
    only_compares: bool = False


@dataclass(frozen=True, slots=True)
class Not:
    goal: Goal
    place: Place = field(compare=False)


@dataclass(frozen=True, slots=True)
class Junction:
    """All of the goals (`&` or `,`) or any of them (`;`). `true` and `fail` are the empty ones."""

    operator: str
    goals: tuple[Goal, ...]
    place: Place = field(compare=False)


@dataclass(frozen=True, slots=True)
class Prob:
    """`result = prob(goal)`. It is `total` if the rest of its rule binds the goal, so that 0 is a result."""

    result: Expression
    goal: Goal
    place: Place = field(compare=False)
    total: bool = False


type Goal = Atom | Builtin | Not | Junction | Prob


class Head(NamedTuple):
    atom: Atom
    weight: Expression | None = None
    inhibits: bool = False


class Tunable(NamedTuple):
    """`t(start, keys)` on the head with this index. Each value of the keys has a weight of its own to learn."""

    head: int
    has_start: bool
    keys: tuple[Variable, ...]
    place: Place


class Clause(NamedTuple):
    """A fact or rule; with several heads, a disjunction."""

    heads: tuple[Head, ...]
    body: Goal | None
    place: Place
    tunables: tuple[Tunable, ...] = ()


class Facts(NamedTuple):
    """Ground facts of one predicate. The cells of `columns` index `values`."""

    predicate: Predicate
    size: int
    values: list[Value]
    columns: tuple[Array, ...]
    weights: Array | None
    place: Place | None = None
    # The place of a row, and of a column in it, in their table or text.
    locate: Callable[[int, str | None], Cell | Place] | None = None


class FactRun(NamedTuple):
    """Plain facts that were read in bulk, and the bare names among their arguments."""

    facts: list[Facts]
    names: frozenset[str]
    place: Place


class Query(NamedTuple):
    """`?- goal | given.`, or `query(goal) :- condition.`"""

    goal: Goal
    given: Goal | None
    condition: Goal | None
    place: Place
    # If some of its constants are values that were given apart from the text: the query as written, and those.
    template: tuple[Query, tuple[tuple[str, Value], ...]] | None = None


class Evidence(NamedTuple):
    goal: Goal
    truth: bool
    condition: Goal | None
    place: Place


class Param(NamedTuple):
    name: str
    value: Expression
    place: Place


class Include(NamedTuple):
    name: str
    place: Place


class Column(NamedTuple):
    name: str
    type: str | None = None
    may_be_empty: bool = False


@dataclass(frozen=True, slots=True)
class Input:
    predicate: Predicate
    columns: tuple[Column, ...]
    place: Place = field(compare=False)
    path: str | None = None
    weight: str | None = None
    optional: bool = False
    headerless: bool = False
    # Whether `weight` holds any numbers, and not probabilities.
    weight_is_amount: bool = False


class Exclusive(NamedTuple):
    predicate: Predicate
    key: tuple[int, ...]
    place: Place


class UsesCorpus(NamedTuple):
    """`@corpus.`"""

    place: Place


class Setting(NamedTuple):
    """`name = value` after `with`."""

    name: str
    value: Expression
    place: Place


class Model(NamedTuple):
    predicate: Predicate
    labels: Predicate
    settings: tuple[Setting, ...]
    place: Place


class Feature(NamedTuple):
    """Each way to satisfy the body adds the product of `factors` to a token."""

    model: str
    head: Atom
    factors: tuple[Expression, ...]
    settings: tuple[Setting, ...]
    body: Goal
    place: Place


class Edges(NamedTuple):
    """`@spread` or `@hierarchy`. The head has the model's name."""

    directive: str
    head: Atom
    body: Goal
    place: Place


class Output(NamedTuple):
    predicate: Predicate
    place: Place


class UnknownFails(NamedTuple):
    """`:- unknown(fail).`"""

    place: Place


class Unreadable(NamedTuple):
    """A statement with a syntax error, and the names that it may have been meant to define."""

    names: list[str]


ClassifierDirective = UsesCorpus | Model | Feature | Edges | Output
type Directive = Param | Include | Input | Exclusive | UnknownFails | ClassifierDirective
type Statement = Clause | FactRun | Query | Evidence | Directive | Unreadable


def open_atom(predicate: Predicate, place: Place) -> Atom:
    """The atom with a fresh variable for each argument."""
    return Atom(predicate, tuple(Variable(f"#{position}") for position in range(predicate.arity)), place)


def observed(predicate: Predicate, truth: bool) -> Predicate:
    return predicate._replace(role=Observed(predicate, truth))


def subject_of(listing: Predicate) -> Observed | None:
    """The inverse of `observed`."""
    return listing.role if isinstance(listing.role, Observed) else None


def children(node: Goal | Expression) -> tuple[Goal | Expression, ...]:
    if isinstance(node, (Variable, Constant, Parameter)):
        return ()
    if isinstance(node, Not):
        return (node.goal,)
    if isinstance(node, Prob):
        return (node.result, node.goal)
    return node.goals if isinstance(node, Junction) else node.arguments


def walk(*nodes: Goal | Expression | None) -> Iterator[Goal | Expression]:
    """The nodes and everything below them, from left to right."""
    stack = [node for node in reversed(nodes) if node is not None]
    while stack:
        node = stack.pop()
        yield node
        stack += children(node)[::-1]


def occurrences(*nodes: Goal | Expression | None) -> list[Variable]:
    found = []
    for node in nodes:
        if isinstance(node, Variable):
            found.append(node)
        elif node is not None:
            found += occurrences(*children(node))
    return found


def variables(*nodes: Goal | Expression | None) -> tuple[Variable, ...]:
    """The distinct variables, in the order of their first occurrence."""
    return tuple(dict.fromkeys(occurrences(*nodes)))


def substitute[Node: Goal | Expression](node: Node, change: Callable[[Any], Expression]) -> Node:
    """A copy with `change` applied to each variable, constant and parameter."""
    old: Any = node
    if isinstance(old, (Variable, Constant, Parameter)):
        new: Any = change(old)
    elif isinstance(old, Not):
        new = Not(substitute(old.goal, change), old.place)
    elif isinstance(old, Prob):
        new = replace(old, result=substitute(old.result, change), goal=substitute(old.goal, change))
    elif isinstance(old, Junction):
        new = replace(old, goals=tuple([substitute(goal, change) for goal in old.goals]))
    else:
        new = replace(old, arguments=tuple([substitute(argument, change) for argument in old.arguments]))
    return new


def filled[Node: Goal | Expression](node: Node, values: Mapping[str, Value]) -> Node:
    """A copy with these values for the variables of these names."""
    return substitute(node, lambda t: Constant(values[t.name]) if isinstance(t, Variable) and t.name in values else t)


def renamed(*nodes: Goal) -> list[Goal]:
    """Copies whose variables are numbered in the order of their first occurrence."""
    names = {variable: Variable(str(i)) for i, variable in enumerate(variables(*nodes))}
    return [substitute(node, lambda term: names.get(term, term)) for node in nodes]


def is_parameter(node: Goal | Expression, names: Container[object]) -> bool:
    return isinstance(node, Constant) and node.bare is not None and node.value in names


def resolve_parameters[Node: Goal | Expression](node: Node, names: Container[object]) -> Node:
    """A copy in which these names, where they are not quoted, are parameters."""
    return substitute(node, lambda term: Parameter(term.value) if is_parameter(term, names) else term)


def conjuncts(goal: Goal | None) -> list[Goal]:
    """The goals that must all hold, however they are bracketed."""
    if isinstance(goal, Junction) and goal.operator != ";":
        return [part for member in goal.goals for part in conjuncts(member)]
    return [] if goal is None else [goal]


def unnegated(goal: Goal, truth: bool) -> tuple[Goal, bool]:
    return unnegated(goal.goal, not truth) if isinstance(goal, Not) else (goal, truth)
