"""Which arguments of predicates meet in a program, and what it does with their values."""

from collections.abc import Callable, Collection, Hashable, Iterable
from enum import Flag, auto

from pdatalog.common.values import Number, Value
from pdatalog.language import syntax
from pdatalog.language.syntax import Aggregate, Atom, Builtin, Constant, Expression, Operation, Predicate, Variable

# A predicate, and the position of one of its arguments.
type Slot = tuple[Predicate, int]


class Use(Flag):
    NONE = 0
    # Values are looked up among others, or tested for equality.
    JOINED = auto()
    ORDERED = auto()
    # Only a number will do, as in arithmetic or in a weight.
    COMPUTED = auto()
    # Some of the values are results of arithmetic.
    PRODUCED = auto()


class Group:
    """Slots whose values meet, so that they must be read alike, and the constants that they meet."""

    def __init__(self, use: Use = Use.NONE, constants: Iterable[Value] = ()) -> None:
        self.members: list[Hashable] = []
        self.use, self.constants = use, set(constants)
        self._merged_into: Group | None = None

    @property
    def whole(self) -> Group:
        group = self
        while group._merged_into:
            group = group._merged_into
        return group

    def merge(self, other: Group, use: Use = Use.NONE) -> Group:
        small, large = sorted((self.whole, other.whole), key=lambda group: len(group.members) + len(group.constants))
        if small is not large:
            large.members += small.members
            large.constants |= small.constants
            small._merged_into = large
        large.use |= small.use | use
        return large


class Usage:
    """The groups of some statements. Their members are what `member` makes of the slots."""

    def __init__(
        self,
        statements: Iterable[syntax.Statement],
        parameters: dict[str, Number],
        member: Callable[[Slot], Hashable] = lambda slot: slot,
    ) -> None:
        self._parameters, self._member = parameters, member
        self._groups: dict[Hashable, Group] = {}
        for statement in statements:
            self._variables: dict[Variable, Group] = {}
            self._read: set[Expression] = set()
            self._builtins: list[Builtin] = []
            self._statement(statement)
            # Only after the atoms is it known which `=` tests, and which binds.
            for builtin in self._builtins:
                self._builtin(builtin)

    def group(self, slot: Slot) -> Group:
        member = self._member(slot)
        if member not in self._groups:
            self._groups[member] = Group()
            self._groups[member].members.append(member)
        return self._groups[member].whole

    def groups(self) -> Collection[Group]:
        return dict.fromkeys(group.whole for group in self._groups.values())

    def _statement(self, statement: syntax.Statement) -> None:
        if isinstance(statement, syntax.Clause):
            for head in statement.heads:
                self._atom(head.atom, is_read=False)
                self._compute([] if head.weight is None else [head.weight])
            self._goals(statement.body)
        elif isinstance(statement, (syntax.Query, syntax.Evidence)):
            self._goals(statement.goal, statement.condition, getattr(statement, "given", None))
        elif isinstance(statement, (syntax.Feature, syntax.Edges)):
            self._compute(statement.factors if isinstance(statement, syntax.Feature) else ())
            self._goals(statement.body)

    def _goals(self, *goals: syntax.Goal | None) -> None:
        for goal in filter(None, goals):
            if isinstance(goal, Atom):
                self._atom(goal, is_read=True)
            elif isinstance(goal, Builtin):
                self._builtins.append(goal)
            elif isinstance(goal, syntax.Junction):
                self._goals(*goal.goals)
            else:
                self._goals(goal.goal)
                self._compute([] if isinstance(goal, syntax.Not) else [goal.result])

    def _atom(self, atom: Atom, is_read: bool) -> None:
        for position, term in enumerate(atom.arguments):
            joins = is_read and (term in self._read or isinstance(term, Operation))
            self.group((atom.predicate, position)).merge(self._term(term), Use.JOINED if joins else Use.NONE)
            if is_read and isinstance(term, Variable):
                self._read.add(term)

    def _builtin(self, goal: Builtin) -> None:
        name, sides = goal.operator, goal.arguments
        has_parameter = any(isinstance(side, Constant) and side.value != self._value(side) for side in sides)
        if name in ("=", "==", "!=") and not has_parameter:
            joins = all(side in self._read or isinstance(side, Operation) for side in sides)
            self._term(sides[0]).merge(self._term(sides[1]), Use.JOINED if joins else Use.NONE)
            self._read.update(side for side in sides if isinstance(side, Variable))
        elif name in ("<", "<=", ">", ">="):
            self._order(sides)
        elif not name.startswith("@") or any(map(self._is_number, sides)):
            self._compute(sides)

    def _term(self, term: Expression) -> Group:
        if isinstance(term, Variable):
            return self._variables.setdefault(term, Group())
        if isinstance(term, Constant):
            return Group(constants=[self._value(term)])
        if isinstance(term, Operation) and term.operator in ("min", "max"):
            return self._order(term.arguments)
        if isinstance(term, Aggregate) and term.function not in ("count", "sum", "avg"):
            self._compute(term.arguments[:-2])
            self._order(term.arguments[-2:][:1])
            return self._term(term.arguments[-1])
        if isinstance(term, Operation) or (isinstance(term, Aggregate) and term.function != "count"):
            self._compute(term.arguments)
        return Group(Use.PRODUCED)

    def _order(self, terms: Collection[Expression]) -> Group:
        group = Group(Use.COMPUTED if any(map(self._is_number, terms)) else Use.ORDERED)
        for term in terms:
            group = group if isinstance(term, Constant) else group.merge(self._term(term))
        return group

    def _compute(self, terms: Iterable[Expression]) -> None:
        for term in terms:
            self._term(term).whole.use |= Use.COMPUTED

    def _is_number(self, term: Expression) -> bool:
        if isinstance(term, Operation):
            return term.operator not in ("min", "max")
        return isinstance(term, Constant) and not isinstance(self._value(term), str)

    def _value(self, constant: Constant) -> Value:
        return self._parameters.get(str(constant.value), constant.value) if constant.bare else constant.value
