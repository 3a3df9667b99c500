"""Clauses and evidence to rules in normal form. Whatever is nested moves into an auxiliary predicate."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pdatalog.common.errors import Place, ProgramError
from pdatalog.common.values import Number
from pdatalog.language.arithmetic import check_total, evaluate_constant, weight_error
from pdatalog.language.modes import builtin_is_ready
from pdatalog.language.rules import Choice, Rule, auxiliary_atom
from pdatalog.language.syntax import (
    Aggregate,
    Atom,
    Builtin,
    Clause,
    Constant,
    Evidence,
    Expression,
    Goal,
    Head,
    Junction,
    Not,
    Operation,
    Parameter,
    Predicate,
    Prob,
    Variable,
    conjuncts,
    is_parameter,
    observed,
    occurrences,
    resolve_parameters,
    unnegated,
    variables,
    walk,
)
from pdatalog.language.weights import Computed

_NUMERIC_EQUALITY = {"=": "=:=", "!=": "=\\="}


def parameter_misuse(name: str, place: Place | None) -> ProgramError:
    hint = f"for the text, quote it: `'{name}'`; for its value, bind it to a variable: `X = {name}`"
    return ProgramError(f"`{name}` is a parameter, and cannot stand here", place, hint)


class Normaliser:
    """Collects the rules of one program, or of one query, in `rules`."""

    def __init__(
        self,
        parameters: Mapping[str, Number],
        exclusive: Mapping[Predicate, tuple[int, ...]],
        inhibited: Mapping[Predicate, Place],
    ) -> None:
        self.rules: list[Rule] = []
        self._parameters, self._exclusive, self._inhibited = parameters, exclusive, inhibited
        self._numbered = 0
        for predicate, place in inhibited.items():
            arguments = tuple(self._fresh() for _ in range(predicate.arity))
            causes = Atom(self.stored_as(predicate), arguments, place)
            blocked = Not(Atom(predicate._replace(role="inhibited"), arguments, place), place)
            self.rules.append(Rule(Atom(predicate, arguments, place), (causes, blocked), place))

    def stored_as(self, predicate: Predicate) -> Predicate:
        """Where the facts and rules of a predicate go."""
        return predicate._replace(role="caused") if predicate in self._inhibited else predicate

    def add_clause(self, clause: Clause) -> None:
        heads = [self._head(head, clause.place) for head in clause.heads]
        weights = tuple([head.weight for head in heads if head.weight is not None])
        outside = variables(*[head.atom for head in heads], *weights)
        first = heads[0].atom
        aggregated = any(isinstance(term, Aggregate) for head in heads for term in head.atom.arguments)
        if aggregated and weights:
            hint = "aggregate in a rule of its own, and read the result in the weighted rule"
            raise ProgramError("a rule with an aggregate cannot have a weight", clause.place, hint)
        goal = self.resolve(clause.body) if clause.body else None
        if not (weights or aggregated or first.predicate in self._exclusive):
            self.define(self._destination(heads[0]), goal, clause.place)
            return
        body = self.body(goal, outside, first.predicate, counts=True)
        shared = self._disjunction(heads, weights, body, clause.place) if len(heads) > 1 else None
        for head in heads:
            goals = list(body)
            atom = self.flatten(self._destination(head), goals)
            choice = shared
            if (key := self._exclusive.get(head.atom.predicate)) is not None and not head.inhibits:
                choice = Choice(atom.predicate, tuple(atom.arguments[position] for position in key))
            weight = None if head.weight == Constant(1) and not choice else head.weight
            self.rules.append(Rule(atom, tuple(goals), clause.place, weight, choice))

    def add_evidence(self, evidence: Evidence) -> None:
        condition = self.resolve(evidence.condition) if evidence.condition else None
        for atom, truth in self.observations(self.resolve(evidence.goal), evidence.truth):
            self.define(replace(atom, predicate=observed(atom.predicate, truth)), condition, evidence.place)

    def observations(self, goal: Goal, truth: bool) -> list[tuple[Atom, bool]]:
        """The atoms whose truth values together say that the goal has this one."""
        goal, truth = unnegated(goal, truth)
        if isinstance(goal, Junction) and (goal.operator != ";") == truth:
            return [each for part in goal.goals for each in self.observations(part, truth)]
        named = [variable for variable in variables(goal) if variable.shown != "_"]
        return [(self.as_atom(goal, named, Predicate("evidence", 1)), truth)]

    def define(self, head: Atom, goal: Goal | None, place: Place, counts: bool = False) -> None:
        """Add `head :- goal`, with a rule for each branch of a disjunction."""
        if isinstance(goal, Junction) and goal.operator == ";" and goal.goals:
            for branch in goal.goals:
                self.define(head, branch, place, counts)
            return
        body = self.body(goal, variables(head), head.predicate, counts)
        self.rules.append(Rule(self.flatten(head, body), tuple(body), place))

    def as_atom(self, goal: Goal, kept: Collection[Variable], owner: Predicate, counts: bool = False) -> Atom:
        """An atom over the variables `kept` that holds when the goal does."""
        if isinstance(goal, Atom) and all(isinstance(t, Constant) or t in kept for t in goal.arguments):
            return goal
        atom = self.auxiliary(owner, kept, goal.place)
        self.define(atom, goal, goal.place, counts)
        return atom

    def auxiliary(self, owner: Predicate, arguments: Collection[Expression], place: Place) -> Atom:
        return auxiliary_atom(owner._replace(role=""), f"part {self._number()}", arguments, place)

    def resolve[Node: Goal | Expression](self, node: Node) -> Node:
        """Turn the bare names of parameters into parameters."""
        if not self._parameters:
            return node
        for part in walk(node):
            if isinstance(part, (Atom, Builtin)):
                texts = [t for t in part.arguments if isinstance(t, Constant) and isinstance(t.value, str)]
                misused = [text for text in texts if is_parameter(text, self._parameters)]
                if misused and (isinstance(part, Atom) or len(misused) < len(texts)):
                    raise parameter_misuse(str(misused[0].value), misused[0].bare)
        return resolve_parameters(node, self._parameters)

    def _head(self, head: Head, place: Place) -> Head:
        weight = head.weight
        if weight is not None:
            weight = self.resolve(weight)
            if isinstance(weight, Constant) or not variables(weight):
                value = evaluate_constant(weight, self._parameters, place)
                if not 0 <= value <= 1:
                    raise weight_error(value, place)
                is_fixed = not any(isinstance(node, Parameter) for node in walk(weight))
                if isinstance(weight, Operation) and is_fixed and not isinstance(value, Computed):
                    weight = Constant(value)
        return Head(self.resolve(head.atom), weight, head.inhibits)

    def _destination(self, head: Head) -> Atom:
        predicate = head.atom.predicate
        if predicate not in self._inhibited:
            return head.atom
        stored = predicate._replace(role="inhibited") if head.inhibits else self.stored_as(predicate)
        return replace(head.atom, predicate=stored)

    def _disjunction(
        self, heads: list[Head], weights: tuple[Expression, ...], body: list[Goal], place: Place
    ) -> Choice:
        atoms = [head.atom for head in heads]
        if keyed := [atom for atom in atoms if atom.predicate in self._exclusive]:
            key = self._exclusive[keyed[0].predicate]
            if len(keyed) < len(atoms) or len({(a.predicate, *(a.arguments[i] for i in key)) for a in atoms}) > 1:
                hint = "give all its heads one `@exclusive` key, or choose through a predicate of its own"
                raise ProgramError("this disjunction cuts across an `@exclusive` declaration", place, hint)
        if not variables(*weights):
            total = sum(evaluate_constant(weight, self._parameters, place) for weight in weights)
            check_total(total, "this disjunction", place)
            weights = ()
        instance: tuple[Expression, ...] = (Constant(self._number()), *variables(*body, *atoms))
        return Choice(Predicate("", len(instance), "disjunction"), instance, weights)

    def body(self, goal: Goal | None, outside: Iterable[Variable], owner: Predicate, counts: bool) -> list[Goal]:
        """The goal as a flat conjunction. `outside` has the variables that the rest of its rule reads."""
        goals = conjuncts(goal)
        is_flat = all(isinstance(part, Atom) for part in goals)
        uses = Counter(() if is_flat else [*outside, *(variable for part in goals for variable in variables(part))])
        body: list[Goal] = []
        for part in goals:
            if isinstance(part, Atom):
                body.append(self.flatten(part, body))
            elif isinstance(part, Builtin):
                numeric = any(isinstance(side, Parameter) for side in part.arguments)
                operator = _NUMERIC_EQUALITY.get(part.operator, part.operator) if numeric else part.operator
                body.append(replace(part, operator=operator))
            else:
                shared = [variable for variable in variables(part) if uses[variable] > 1]
                body.append(self._nested(part, shared, owner, counts, body))
        return _mark_total(body) if any(isinstance(part, Prob) for part in body) else body

    def _nested(
        self, goal: Not | Junction | Prob, shared: list[Variable], owner: Predicate, counts: bool, body: list[Goal]
    ) -> Goal:
        if isinstance(goal, Junction):
            if not goal.goals:
                return Builtin("!=", (Constant(0), Constant(0)), goal.place)
            kept = _bound_in_every_branch(goal, shared, owner) if counts else shared
            return self.as_atom(goal, kept, owner, counts)
        if isinstance(goal, Prob):
            named = [variable for variable in exposed(goal.goal, shared) if variable.shown != "_"]
            result = self._simple(goal.result, body, goal.place)
            return Prob(result, self.as_atom(goal.goal, named, owner), goal.place)
        for variable, uses in Counter(occurrences(goal)).items():
            if uses == 1 and variable not in shared and not variable.name.startswith("_"):
                hint = "bind it in a positive goal, or write `_` to mean `for no value at all`"
                raise ProgramError(f"nothing binds `{variable.name}` outside `not`", variable.place, hint)
        return Not(self.as_atom(goal.goal, shared, owner), goal.place)

    def flatten(self, atom: Atom, body: list[Goal]) -> Atom:
        if Operation not in map(type, atom.arguments):
            return atom
        return replace(atom, arguments=tuple([self._simple(term, body, atom.place) for term in atom.arguments]))

    def _simple(self, term: Expression, body: list[Goal], place: Place) -> Expression:
        if not isinstance(term, (Operation, Parameter)):
            return term
        variable = self._fresh()
        body.append(Builtin("=", (variable, term), place))
        return variable

    def _number(self) -> int:
        self._numbered += 1
        return self._numbered

    def _fresh(self) -> Variable:
        return Variable(f"#{self._number()}")


def exposed(goal: Goal, shared: Collection[Variable] = ()) -> list[Variable]:
    """The variables of a goal, without those that a negation or a `prob` keeps to itself."""
    if isinstance(goal, Not):
        return [variable for variable in variables(goal) if variable in shared]
    if isinstance(goal, Junction):
        return list(dict.fromkeys(variable for part in goal.goals for variable in exposed(part, shared)))
    if isinstance(goal, Prob):
        return [*variables(goal.result), *(v for v in exposed(goal.goal, shared) if v.shown != "_")]
    return list(variables(goal))


def _bound_in_every_branch(disjunction: Junction, shared: list[Variable], owner: Predicate) -> list[Variable]:
    kept = exposed(disjunction, shared)
    for branch in disjunction.goals:
        for variable in kept:
            if variable not in shared and variable not in exposed(branch):
                counts = f"this rule for `{owner.name}` counts the bindings of its body"
                hint = "write a rule for each branch, or move the disjunction into an unweighted rule"
                raise ProgramError(f"{counts}, but only some branches bind `{variable.shown}`", variable.place, hint)
    return kept


def _mark_total(body: list[Goal]) -> list[Goal]:
    """Decide from the rule alone which `prob` goals are ground, so that no join order can change it."""
    bound = set(variables(*[goal for goal in body if isinstance(goal, Atom)]))
    results = set(variables(*[goal.result for goal in body if isinstance(goal, Prob)]))
    for _ in body:
        for goal in body:
            if isinstance(goal, Builtin) and not results.intersection(variables(goal)):
                bound.update(variables(goal) if builtin_is_ready(goal, bound) else ())
    return [
        replace(goal, total=bound.issuperset(variables(goal.goal))) if isinstance(goal, Prob) else goal for goal in body
    ]
