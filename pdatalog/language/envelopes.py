"""The rules above `prob`, rewritten to say what holds surely, and what maybe, for any values within the intervals.

Each predicate gets a `SURE` and a `MAYBE` twin, which enclose it in every possible world. They share their events,
and a negation reads the other twin. An estimate travels as a span: see `ground/spans.py` for the operators.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from pdatalog.common.errors import Place
from pdatalog.language.estimated import Estimated, Flow
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Choice, Rule, atom_of, auxiliary_atom
from pdatalog.language.syntax import (
    Aggregate,
    Atom,
    Builtin,
    Constant,
    Expression,
    Facts,
    Goal,
    Not,
    Operation,
    Predicate,
    Prob,
    Variable,
    open_atom,
    variables,
)

SURE, MAYBE = SIDES = "sure", "maybe"
# What is known of a binding that an aggregate ranges over.
IS_SURE, IS_DOUBTFUL, IS_MANY = 1, 0, -1


def twin(atom: Atom, side: str) -> Atom:
    return auxiliary_atom(atom.predicate, side, atom.arguments, atom.place)


class Envelopes:
    """Collects the twins' `rules` and `facts`."""

    def __init__(self, rule_set: RuleSet, facts: Sequence[Facts], replaced: Collection[Predicate]) -> None:
        self.above = {predicate for predicate in rule_set.reads_prob if predicate not in replaced}
        stated = [block for block in facts if block.predicate in self.above]
        self.estimated = Estimated(rule_set.modes, {block.predicate for block in stated})
        self.rules: list[Rule] = []
        self.facts: list[Facts] = []
        self.add({predicate: definition for predicate, definition in rule_set.rules.items() if predicate in self.above})
        for number, block in enumerate(stated):
            first = rule_set.rules[block.predicate][0]
            atom, excludes = open_atom(block.predicate, first.place), first.choice and first.choice.family.name
            table = twin(atom, f"stated {number}")
            self.facts.append(block._replace(predicate=table.predicate, weights=None if excludes else block.weights))
            self.rules += [Rule(twin(atom, side), (table,), first.place) for side in ([MAYBE] if excludes else SIDES)]

    def add(self, rules: Mapping[Predicate, Sequence[Rule]]) -> None:
        self.above.update(rules)
        self.estimated.admit(rules)
        for definition in rules.values():
            for number, rule in enumerate(definition):
                self.rules += _Rewriter(self, rule, number).rules

    def read(self, atom: Atom, side: str) -> Atom:
        return twin(atom, side) if atom.predicate in self.above else atom


class _Rewriter:
    def __init__(self, envelopes: Envelopes, rule: Rule, number: int) -> None:
        self._envelopes, self._estimated, self._rule, self._number = envelopes, envelopes.estimated, rule, number
        self._flow: Flow = self._estimated.flow(rule)
        self._bodies: dict[str, list[Goal]] = {SURE: [], MAYBE: []}
        self._fresh_variables = 0
        self.rules: list[Rule] = []
        for position, goal in enumerate(rule.body):
            self._add_goal(position, goal)
        self._instance = variables(rule.head, *self._bodies[MAYBE], *(rule.choice.key if rule.choice else ()))
        if rule.aggregates:
            self._add_aggregate()
        elif rule.is_random:
            self._add_event()
        else:
            for side in SIDES:
                self._derive(twin(rule.head, side), self._bodies[side])

    def _add_goal(self, position: int, goal: Goal) -> None:
        bound = [variable for variable, binder in self._flow.binders.items() if binder == position]
        if position in self._flow.opaque:
            self._bodies[SURE].append(_never(goal.place))
            for variable in bound:
                self._assign(variable, "anything")
        elif isinstance(goal, Builtin):
            self._add_builtin(goal, bound)
        elif isinstance(goal, Prob):
            self._add_prob(goal, bound)
        elif isinstance(goal, Atom):
            for side, goals in self._lookup(goal, bound).items():
                self._bodies[side] += goals
        elif atom := atom_of(goal):
            for side, goals in self._lookup(atom, []).items():
                found = goals[0]
                if len(goals) > 1:
                    found = self._auxiliary(f"negation {position} {side}", variables(atom))
                    self._derive(found, goals)
                self._bodies[MAYBE if side == SURE else SURE].append(Not(found, goal.place))

    def _add_builtin(self, goal: Builtin, bound: list[Variable]) -> None:
        if bound:
            self._assign(bound[0], "span", goal.arguments[goal.arguments[0] == bound[0]])
            return
        for side, body in self._bodies.items():
            body.append(_test(side, goal.operator, goal.arguments, goal.place) if self._is_loose(goal) else goal)

    def _add_prob(self, goal: Prob, bound: list[Variable]) -> None:
        atom, value = atom_of(goal), bound[0] if bound else self._fresh()
        assert atom
        if atom.predicate in self._envelopes.above:
            ends = self._fresh(), self._fresh()
            self._infer(ends[1], twin(atom, MAYBE), goal.total)
            self._infer(ends[0], twin(atom, SURE), True)
            self._assign(value, "hull", *ends, Constant(ascii(atom.predicate)), *atom.arguments)
        else:
            self._infer(value, atom, goal.total)
        for side, body in self._bodies.items():
            body += [] if goal.total else [_test(side, ">", (value, Constant(0)), goal.place)]
            body += [] if bound else [_test(side, "=", (value, goal.result), goal.place)]

    def _infer(self, value: Variable, atom: Atom, total: bool) -> None:
        handle = self._fresh()
        for body in self._bodies.values():
            body.append(Prob(handle, atom, atom.place, total))
        self._assign(value, "estimate", handle)

    def _lookup(self, atom: Atom, bound: list[Variable]) -> dict[str, list[Goal]]:
        """For each side, the atom with a new variable wherever an estimate may stand, and the tests of those."""
        arguments, pairs, unbound = list(atom.arguments), [], set[Expression](bound)
        for position in sorted(self._estimated.loose(atom, self._flow.binders.keys())):
            if arguments[position] in unbound and position in self._estimated.positions[atom.predicate]:
                unbound.remove(arguments[position])
            else:
                arguments[position] = self._fresh()
                pairs.append((arguments[position], atom.arguments[position]))
        opened = replace(atom, arguments=tuple(arguments))
        return {
            side: [self._envelopes.read(opened, side), *(_test(side, "=", pair, atom.place) for pair in pairs)]
            for side in SIDES
        }

    def _add_event(self) -> None:
        """The sure event happens only if the true one does, and that only if the possible one does."""
        rule, choice, (sure, maybe) = self._rule, self._rule.choice, self._bodies.values()
        weight, splits = rule.weight or Constant(1), self._estimated.may_split(rule, self._flow)
        if self._estimated.may_merge(rule):
            sure.append(_never(rule.place))
        event = self._auxiliary("event", self._instance)
        if splits:
            self._derive(twin(rule.head, MAYBE), maybe)
            return
        if choice and (choice.family.name or self._is_loose(*choice.weights)):
            self._add_alternative(event, weight, choice)
            return
        if self._is_loose(weight):
            self._derive(event, maybe, Operation("upper", (weight,), rule.place))
            self._derive(twin(rule.head, SURE), [event, *sure], Operation("share", (weight,), rule.place))
        else:
            self.rules.append(Rule(event, tuple(maybe), rule.place, weight, choice and _twin_choice(choice)))
            self._derive(twin(rule.head, SURE), [event, *sure])
        self._derive(twin(rule.head, MAYBE), [event])

    def _add_alternative(self, event: Atom, weight: Expression, choice: Choice) -> None:
        """Each alternative surely has its lowest weight, and may have all that those leave over."""
        rule, (sure, maybe) = self._rule, self._bodies.values()
        if choice.family.name and self._is_loose(*choice.key):
            sure.append(_never(rule.place))
        purpose = f"taken {'' if choice.family.name else choice.key[0]}"
        taken = auxiliary_atom(choice.family, purpose, choice.key, rule.place)
        self._derive(event, sure, Operation("lower", (weight,), rule.place), _twin_choice(choice))
        for head in (taken, twin(rule.head, SURE), twin(rule.head, MAYBE)):
            self._derive(head, [event])
        self._derive(twin(rule.head, MAYBE), [*maybe, Not(taken, rule.place)])

    def _add_aggregate(self) -> None:
        rule, head = self._rule, self._rule.head
        sure, maybe = (self._auxiliary(f"rows {side}", self._instance) for side in SIDES)
        self._derive(maybe, self._bodies[MAYBE])
        counts = any(each.function not in ("min", "max", "argmax") for each in rule.aggregates)
        if not (counts and self._estimated.may_merge(rule)):
            self._derive(sure, self._bodies[SURE])
        doubt = IS_MANY if self._estimated.may_split(rule, self._flow) else IS_DOUBTFUL
        self._derive(self._auxiliary("rows", (*self._instance, Constant(IS_SURE))), [sure])
        self._derive(self._auxiliary("rows", (*self._instance, Constant(doubt))), [maybe, Not(sure, rule.place)])
        # As an aggregate, an estimated key is never bound by a caller, so all groups that it may join are seen.
        terms = [Aggregate("key", (t,), rule.place) if t in self._flow.binders else t for t in head.arguments]
        state, opened = self._fresh(), open_atom(head.predicate, rule.place)
        totals = self._auxiliary("totals", (*terms, Aggregate(SURE, (state,), rule.place)))
        self._derive(totals, [self._auxiliary("rows", (*self._instance, state))])
        self._derive(twin(opened, SURE), [self._auxiliary("totals", (*opened.arguments, Constant(IS_SURE)))])
        self._derive(twin(opened, MAYBE), [self._auxiliary("totals", (*opened.arguments, state))])

    def _derive(
        self, head: Atom, body: Sequence[Goal], weight: Expression | None = None, choice: Choice | None = None
    ) -> None:
        place = self._rule.place
        if weight is not None:
            body, weight = [*body, Builtin("=", (Variable("#weight"), weight), place)], Variable("#weight")
        self.rules.append(Rule(head, tuple(body), place, weight, choice))

    def _assign(self, variable: Variable, operator: str, *arguments: Expression) -> None:
        for body in self._bodies.values():
            body.append(Builtin("=", (variable, Operation(operator, arguments, self._rule.place)), self._rule.place))

    def _auxiliary(self, purpose: str, arguments: Collection[Expression]) -> Atom:
        rule = self._rule
        return auxiliary_atom(rule.head.predicate, f"envelope {self._number} {purpose}", arguments, rule.place)

    def _is_loose(self, *nodes: Goal | Expression) -> bool:
        return not self._flow.binders.keys().isdisjoint(variables(*nodes))

    def _fresh(self) -> Variable:
        self._fresh_variables += 1
        return Variable(f"#span {self._fresh_variables}")


def _twin_choice(choice: Choice) -> Choice:
    return Choice(choice.family.auxiliary("envelope", choice.family.arity), choice.key)


def _test(side: str, operator: str, sides: Iterable[Expression], place: Place) -> Builtin:
    return Builtin(f"{side} {operator}", tuple(sides), place)


def _never(place: Place) -> Builtin:
    return Builtin("!=", (Constant(0), Constant(0)), place)
