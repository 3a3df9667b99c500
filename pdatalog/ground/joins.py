"""Choosing the order of a rule's goals, and running the steps."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import poll_grounding
from pdatalog.common.errors import ProgramError
from pdatalog.ground.batches import Batch, Key
from pdatalog.ground.builtins import Calculator
from pdatalog.ground.faults import FailedCalls, Report, raise_at_once
from pdatalog.ground.magic_sets import demand_predicate
from pdatalog.ground.relation import Relation
from pdatalog.ground.steps import Distinct, Match, Step, Windows
from pdatalog.language.arithmetic import RowFault
from pdatalog.language.modes import assigned_by, equated
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Adornment, Rule, atom_of, pattern_of
from pdatalog.language.syntax import Builtin, Expression, Goal, Not, Predicate, Prob, Variable, variables

# Work that may have to wait for a lower stratum: it yields that stratum's work, which must finish first.
type Work = Generator[Work]
type Deliver = Callable[[Batch], object]

# Guesses at the rows that a relation which is not complete yields per binding.
_GUESS_SOME_BOUND = 16.0
_GUESS_NONE_BOUND = 1e7
_GUESS_RANGE = 1e3
# The key of a column that numbers the rows on which a step failed.
_FAULTY_ROW = "#faulty row"


class Context(Protocol):
    """What a join needs from the grounder."""

    rule_set: RuleSet
    calculator: Calculator
    traced: bool

    def relation(self, predicate: Predicate) -> Relation: ...
    def is_complete(self, predicate: Predicate) -> bool: ...
    def may_be_text(self, terms: list[Expression], goals: Sequence[Goal]) -> bool: ...
    def route(self, predicate: Predicate, pattern: Adornment) -> tuple[Predicate, Adornment]: ...
    def demand(self, predicate: Predicate, pattern: Adornment, columns: list[Array], count: int) -> Work | None: ...
    def probabilities(self, predicate: Predicate, rows: Array) -> Array: ...
    def aggregate(self, rule: Rule, bindings: Batch) -> tuple[list[Array], int]: ...


class _Stage(NamedTuple):
    step: Step
    # The lower stratum to ask before the step reads it: predicate, pattern and operands.
    call: tuple[Predicate, Adornment, list[Key | Array]] | None = None
    # If the step's arithmetic can fail: the variables bound before it, and the goals after it.
    rescue: tuple[frozenset[Variable], list[int]] | None = None
    size: Callable[[Batch], int] | None = None


class Join:
    """A plan for some goals. The relations of the `recursive` ones are read as they are, within windows.

    It joins the goals at the positions `order`, `first` first, and delivers the columns `outputs`. A row whose
    arithmetic fails goes to `report` unless a later goal or one of the `guards` rules it out without failing itself.
    A join that is only `asking` for a call delivers such a row if it can, since the call may yet rule it out.
    """

    def __init__(
        self,
        context: Context,
        goals: Sequence[Goal],
        outputs: Collection[Key],
        *,
        recursive: Collection[int] = (),
        first: int | None = None,
        order: Iterable[int] | None = None,
        guards: Sequence[int] = (),
        bound: Set[Variable] = frozenset(),
        optional: int | None = None,
        repeats_matter: bool = True,
        asking: bool = False,
        report: Report = raise_at_once,
    ) -> None:
        self._context, self._goals, self._recursive = context, goals, recursive
        self._outputs, self._optional, self._asking, self._report = outputs, optional, asking, report
        self._variables = [variables(goal) for goal in goals]
        # The predicate whose row numbers each goal's column holds.
        self.predicates: dict[int, Predicate] = {}
        self._stages: list[_Stage] = []
        ordered = self._order(list(range(len(goals)) if order is None else order), first, set(bound))
        known = set(bound)
        for done, position in enumerate(ordered):
            later = [*ordered[done + 1 :], *guards]
            live = {*outputs, *(variable.name for other in later for variable in self._variables[other])}
            self._add_stages(position, frozenset(known), live, later, scanning=position == first)
            known.update(self._variables[position])
            dies = any(variable.name not in live for variable in self._variables[position])
            if dies and not repeats_matter and any(not known >= set(self._variables[o]) for o in ordered[done + 1 :]):
                self._stages.append(_Stage(Distinct(sorted(v.name for v in known if v.name in live))))
        self._bound_names = {variable.name for variable in known}

    def least_size(self, windows: Windows) -> int:
        """The number of results if the last step can be counted without being taken, and otherwise 0."""
        sizes = []
        if not self._asking and (count := self._stages[-1].size):
            finish(self.run(windows, lambda batch: sizes.append(count(batch)), skipped=1))
        return sum(sizes)

    def run(self, windows: Windows, deliver: Deliver, start: Batch | None = None, skipped: int = 0) -> Work:
        """Without the last `skipped` steps."""
        stages = self._stages[: len(self._stages) - skipped]
        stack: list[tuple[int, Iterator[Batch]]] = [(0, iter([start or Batch(1, {})]))]
        while stack:
            depth, batches = stack[-1]
            batch = next(batches, None)
            if batch is None:
                stack.pop()
            elif not batch.size:
                continue
            elif depth == len(stages):
                deliver(batch)
            else:
                poll_grounding()
                step, call, rescue, _ = stages[depth]
                if call and (work := self._context.demand(call[0], call[1], batch.operands(call[2]), batch.size)):
                    yield work
                try:
                    stack.append((depth + 1, iter(step(batch, windows))))
                except RowFault as fault:
                    faulty = np.broadcast_to(fault.rows, batch.size)
                    assert rescue
                    yield self._rescue(fault.error, step, batch.where(faulty), deliver, *rescue)
                    stack.append((depth, iter([batch.where(~faulty)])))

    def _rescue(
        self, error: ProgramError, step: Step, rows: Batch, deliver: Deliver, bound: Set[Variable], later: list[int]
    ) -> Work:
        """Go on without the step that failed on these rows. One that no other goal rules out is an error."""
        windows = [None] * len(self._goals)

        def error_of(numbers: Array, index: int) -> ProgramError:
            try:
                step(rows.take(numbers[index : index + 1]), windows)
            except RowFault as fault:
                return fault.error
            return error

        def fail(survivors: Batch) -> None:
            self._report(survivors, partial(error_of, survivors.columns[_FAULTY_ROW]))

        rest = partial(
            Join, self._context, self._goals, recursive=self._recursive, order=later, bound=bound, report=self._report
        )
        if self._asking and (onward := rest(self._outputs, asking=True))._bound_names.issuperset(self._outputs):
            return onward.run(windows, deliver, rows)
        numbered = rows.adding(_FAULTY_ROW, np.arange(rows.size))
        return rest([_FAULTY_ROW, *(v.name for v in bound if v.name in self._outputs)]).run(windows, fail, numbered)

    def _order(self, waiting: list[int], first: int | None, bound: set[Variable]) -> list[int]:
        ordered = []
        while ready := [first] if first in waiting else [goal for goal in waiting if self._is_ready(goal, bound)]:
            ready = [goal for goal in ready if not self._would_skip_text(goal, ready, waiting, bound)]
            tests = [goal for goal in ready if bound.issuperset(self._variables[goal]) and not self._risk(goal)]
            if not tests and any(map(self._risk, ready)):
                # Whatever shares a variable with the bindings so far may be the guard of a riskier call.
                narrowing = [goal for goal in ready if not bound.isdisjoint(self._variables[goal])] or ready
                least = min(map(self._risk, narrowing))
                ready = [goal for goal in ready if self._risk(goal) <= least]
            candidates = tests or ready
            if len(candidates) > 1:
                candidates = sorted(candidates, key=lambda goal: self._cost(goal, bound))
            for goal in candidates if tests else candidates[:1]:
                ordered.append(goal)
                waiting.remove(goal)
                bound.update(self._variables[goal])
        return ordered

    def _would_skip_text(self, position: int, ready: list[int], waiting: list[int], bound: Set[Variable]) -> bool:
        """Whether the goal would list numbers for another to look up, and so never meet the text that it fails on."""
        goal = self._goals[position]
        if not isinstance(goal, Builtin) or goal.operator == "=" or not (target := assigned_by(goal, bound)):
            return False
        terms = equated(target, [self._goals[other] for other in waiting])
        return not bound.isdisjoint(terms) or self._context.may_be_text(terms, [self._goals[i] for i in ready])

    def _risk(self, position: int) -> int:
        atom = atom_of(self._goals[position])
        return 0 if atom is None or position in self._recursive else self._context.rule_set.risk.get(atom.predicate, 0)

    def _is_ready(self, position: int, bound: Set[Variable]) -> bool:
        goal = self._goals[position]
        if position == self._optional or (position in self._recursive and isinstance(goal, Not)):
            return bound >= set(self._variables[position])
        if isinstance(goal, Builtin) and assigned_by(goal, bound):
            # Even `==` may go first: the checks have shown that another goal lists its variable's values.
            return True
        return position in self._recursive or self._context.rule_set.modes.is_ready(goal, bound)

    def _cost(self, position: int, bound: Set[Variable]) -> float:
        """Roughly, the rows that the goal yields per binding."""
        goal, context = self._goals[position], self._context
        atom = atom_of(goal)
        is_test = bound >= set(self._variables[position])
        if atom is None:
            return 0 if is_test else _GUESS_RANGE if isinstance(goal, Builtin) and len(goal.arguments) > 2 else 1
        pattern = pattern_of(atom, bound)
        if position not in self._recursive and context.is_complete(atom.predicate):
            relation = context.relation(atom.predicate)
            return 0.1 if is_test else relation.index(pattern).fan_out() if pattern else relation.size
        guess = 0.2 if is_test else _GUESS_SOME_BOUND if pattern else _GUESS_NONE_BOUND
        return guess if position in self._recursive else 2 * guess

    def _add_stages(
        self, position: int, bound: frozenset[Variable], live: set[Key], later: list[int], scanning: bool
    ) -> None:
        goal, context, calculator = self._goals[position], self._context, self._context.calculator
        if isinstance(goal, Builtin):
            apply = partial(calculator.apply, goal, assigned_by(goal, bound))
            self._stages.append(_Stage(lambda batch, _: apply(batch), None, (bound, later)))
            return
        atom = atom_of(goal)
        assert atom
        predicate, call = atom.predicate, None
        if position not in self._recursive and not context.is_complete(predicate):
            predicate, pattern = context.route(predicate, pattern_of(atom, bound))
            call = predicate, pattern, calculator.operands(atom.arguments[i] for i in pattern)
        self.predicates[position] = predicate
        if isinstance(goal, Prob):
            live = {*live, position, *(variable.name for variable in variables(goal.result))}
        match = Match(atom, position, context.relation(predicate), bound, live, calculator)
        step: Step
        if isinstance(goal, Not):
            # Inference decides an undecided atom later; grounding only has to ask for it.
            step = (lambda batch, _: [batch]) if predicate in context.rule_set.undecided else match.absent
        elif position == self._optional or (isinstance(goal, Prob) and goal.total):
            step = match.optional
        elif not self._stages and not bound and _FAULTY_ROW not in live and (scanning or not pattern_of(atom, bound)):
            step = partial(match.scan, whole=len(self._goals) == 1)
        else:
            step = match.present if match.is_test else match.expand
        countable = step == match.expand and position not in self._recursive and not (call and call[1])
        if call and call[1] and context.rule_set.risk.get(predicate):
            step = _checked_step(step, calculator.failed_calls(demand_predicate(*call[:2])), call[2])
        self._stages.append(_Stage(step, call, (bound, later), match.count if countable else None))
        if isinstance(goal, Prob):
            result_is_new = isinstance(goal.result, Variable) and goal.result not in {*bound, *atom.arguments}
            self._stages.append(_Stage(_prob_step(goal, position, predicate, result_is_new, context)))


def _checked_step(step: Step, failed: FailedCalls, arguments: list[Key | Array]) -> Step:
    def checked(batch: Batch, windows: Windows) -> Iterable[Batch]:
        failed.check(arguments, batch)
        return step(batch, windows)

    return checked


def _prob_step(goal: Prob, position: int, predicate: Predicate, result_is_new: bool, context: Context) -> Step:
    def step(batch: Batch, _: Windows) -> Iterable[Batch]:
        chances = context.probabilities(predicate, batch.columns[position])
        codes = context.calculator.constants.encode_numbers(chances)
        kept = (chances > 0) | goal.total
        if result_is_new and isinstance(goal.result, Variable):
            return [batch.adding(goal.result.name, codes).where(kept)]
        return [batch.where(kept & (codes == context.calculator.codes(goal.result, batch, goal.place)))]

    return step


def finish(work: Work | None) -> None:
    """Run work and all that it waits for, without recursion however many strata there are."""
    stack = [work] if work else []
    while stack:
        inner = next(stack[-1], None)
        if inner is None:
            stack.pop()
        else:
            stack.append(inner)
