"""A feature rule as a product of matrices: document to neighbour, neighbour to class, class to token."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pdatalog.common.errors import ProgramError
from pdatalog.language.modes import Modes
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Builtin, Expression, Goal, Operation, Variable, variables

type _Part = Goal | Expression


class Segment(NamedTuple):
    """A matrix: the sum of the factors' product over the bindings of the goals, by `start` and `ends`."""

    start: Variable
    ends: tuple[Variable, ...]
    goals: tuple[Goal, ...]
    factors: tuple[Expression, ...]

    def halves(self, modes: Modes) -> tuple[Segment, Segment] | None:
        """Two segments whose product is this one, if a variable stands between its start and its ends."""
        parts = (*self.goals, *self.factors)
        found = []
        for middle in variables(*self.goals) if self.ends else ():
            near = _connected(parts, [self.start], middle)
            if middle != self.start and middle not in self.ends and set(self.ends).isdisjoint(variables(*near)):
                first = _segment(self.start, (middle,), near, self)
                second = _segment(middle, self.ends, [part for part in parts if not _among(part, near)], self)
                if first.is_safe(modes) and second.is_safe(modes):
                    found.append((first, second))
        return min(found, key=lambda pair: (max(len(each.goals) for each in pair), len(pair[1].goals)), default=None)

    def apart(self) -> tuple[Segment, Segment]:
        """Itself without the parts that share no variable with its start or ends, and those, which give one number."""
        parts = (*self.goals, *self.factors)
        near = _connected(parts, [self.start, *self.ends])
        rest = [part for part in parts if not _among(part, near)]
        return _segment(self.start, self.ends, near, self), _segment(self.start, (), rest, self)

    def is_safe(self, modes: Modes, given: Collection[Variable] = ()) -> bool:
        return modes.binds(self.goals, given, variables(self.start, *self.ends, *self.factors))


class Chain(NamedTuple):
    """Without a `model_goal`, `path` leads from the document to the token's variables.

    With one, it leads to the neighbour and to those of the token's variables that `tail` does not bind.
    """

    path: Segment
    model_goal: Atom | None = None
    tail: Segment | None = None
    # The tests that the neighbour is not the document. The back end sees to that, so they need not join the two ends.
    apart: tuple[Goal, ...] = ()

    @property
    def weight(self) -> Expression | None:
        factors = (*self.path.factors, *(self.tail.factors if self.tail else ()))
        return Operation("*", factors, self.path.goals[0].place) if factors and self.path.goals else None


def chain_of(rule: Rule, factors: tuple[Expression, ...], model_goal: Atom | None) -> Chain:
    document, *token = rule.head.arguments
    assert isinstance(document, Variable)
    whole = Segment(document, variables(*token), rule.body, factors)
    if model_goal is None:
        return Chain(whole)
    neighbour, kind = model_goal.arguments
    if not isinstance(neighbour, Variable) or neighbour in (document, kind) or kind == document:
        hint = "a document is never its own neighbour; write `link(D, N) & topic(N, C)`"
        raise ProgramError("a feature reads its model at a variable for the neighbour", model_goal.place, hint)
    apart = tuple(goal for goal in rule.body if _keeps_apart(goal, document, neighbour))
    goals = [goal for goal in rule.body if goal is not model_goal and goal not in apart]
    if not isinstance(kind, Variable):
        goals.append(Builtin("=", (Variable("#class"), kind), model_goal.place))
        kind = Variable("#class")
    whole = whole._replace(goals=tuple(goals))
    after = _connected((*goals, *factors), [kind])
    if {document, neighbour}.intersection(variables(*after)):
        hint = "join the class only with relations about classes, such as `ancestor(C, A)`; or read the known labels"
        raise ProgramError("this feature ties the neighbour's class to the documents", rule.place, hint)
    before = [part for part in (*goals, *factors) if not _among(part, after)]
    later = tuple(variable for variable in whole.ends if variable in variables(kind, *after))
    earlier = [variable for variable in whole.ends if variable not in later]
    path, tail = _segment(document, (neighbour, *earlier), before, whole), _segment(kind, later, after, whole)
    return Chain(path, model_goal, tail, apart)


def _keeps_apart(goal: Goal, one: Variable, other: Variable) -> bool:
    return isinstance(goal, Builtin) and goal.operator == "!=" and set(goal.arguments) == {one, other}


def _segment(start: Variable, ends: tuple[Variable, ...], parts: Sequence[_Part], whole: Segment) -> Segment:
    goals = tuple(goal for goal in whole.goals if _among(goal, parts))
    return Segment(start, ends, goals, tuple(factor for factor in whole.factors if _among(factor, parts)))


def _among(part: _Part, parts: Sequence[_Part]) -> bool:
    return any(part is other for other in parts)


def _connected(parts: Sequence[_Part], seeds: Collection[Variable], barrier: Variable | None = None) -> list[_Part]:
    """The parts that share variables with the seeds, directly or through others, but not through the barrier."""
    reached, found = set(seeds), list[_Part]()
    while more := [part for part in parts if not _among(part, found) and not reached.isdisjoint(variables(part))]:
        found += more
        reached.update(variable for variable in variables(*more) if variable != barrier)
    return found
