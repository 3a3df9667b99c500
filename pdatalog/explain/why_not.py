"""Says why a goal does not hold: for each clause that could derive it, the first goal that fails."""

from collections.abc import Iterator

from pdatalog.common.errors import Error, Place
from pdatalog.common.values import Value
from pdatalog.engine.engine import Engine
from pdatalog.explain.explanation import Step
from pdatalog.infer.settings import Settings
from pdatalog.language.printing import text_of
from pdatalog.language.syntax import (
    Aggregate,
    Atom,
    Builtin,
    Clause,
    Constant,
    Goal,
    Head,
    Junction,
    Query,
    Variable,
    conjuncts,
    filled,
    variables,
)
from pdatalog.results.answers import Answers

# Rules followed downward, and clauses shown for one atom: the reasons multiply at each level.
_DEEPEST, _MOST_CLAUSES = 3, 6


class WhyNot:
    def __init__(self, engine: Engine, query: Query, settings: Settings) -> None:
        self._engine, self._query, self._settings = engine, query, settings._replace(top=1)
        self._seen: set[str] = set()

    def reasons(self) -> list[Step]:
        goal = self._query.goal
        if isinstance(goal, Atom):
            return list(self._of_atom(goal, 0))
        return list(self._of_body(conjuncts(goal), 0)) or [Step(0, "no world that fits the evidence has it")]

    def _of_atom(self, atom: Atom, depth: int) -> Iterator[Step]:
        self._seen.add(text_of(atom))
        heads = [(clause, head) for clause in self._engine.analysis.all(Clause) for head in clause.heads]
        matching = [(c, h, body) for c, h in heads if (body := _body_for(c, h, atom)) is not None]
        if not any(not head.inhibits for _, head, _ in matching):
            derivable = self._engine.can_derive(self._engine.analysis.question(Query(atom, None, None, atom.place)))
            reason = "its weight is 0, or the evidence rules it out" if derivable else "no fact or rule head matches it"
            yield Step(depth, f"{text_of(atom)}: {reason}")
        for clause, head, body in matching[:_MOST_CLAUSES]:
            rule = " ".join(clause.place.text.split())
            below = list(self._of_body(body, depth + 1))
            if head.inhibits and not below:
                yield Step(depth, f"{text_of(atom)} is inhibited", rule=rule, place=clause.place)
            elif not head.inhibits:
                yield Step(depth, f"{text_of(atom)} does not follow", rule=rule, place=clause.place)
                other = "it computes another value, its weight is 0, or the evidence or an inhibiting rule prevents it"
                yield from below or [Step(depth + 1, f"the body can hold, but {other}")]
        if len(matching) > _MOST_CLAUSES:
            yield Step(depth, f"and {len(matching) - _MOST_CLAUSES:,} more clauses")

    def _of_body(self, goals: list[Goal], depth: int) -> Iterator[Step]:
        """Adds one goal at a time, those with the fewest open variables first, until nothing is left."""
        held: list[Goal] = []
        witness = None
        while goals:
            goals.sort(key=lambda goal: len(set(variables(goal)) - set(variables(*held))))
            tried = ((goal, self._ask([*held, goal], goal.place)) for goal in goals)
            goal, answers = next(((goal, answers) for goal, answers in tried if answers is not None), (None, None))
            if goal is None or answers is None:
                return
            if not answers or answers[0].upper == 0:
                yield Step(depth, f"{text_of(goal)} fails" + (f" after, for one, {witness.answer}" if witness else ""))
                if (alone := self._ask([goal], goal.place)) is None or (alone and alone[0].upper > 0):
                    goal = filled(goal, witness.bindings if witness else {})
                    alone = self._ask([goal], goal.place)
                if alone and alone[0].upper > 0:
                    yield Step(depth + 1, f"{alone[0].answer} can hold, but not together with that")
                elif isinstance(goal, Atom) and depth < 2 * _DEEPEST and text_of(goal) not in self._seen:
                    yield from self._of_atom(goal, depth + 1)
                return
            witness = answers[0]
            held.append(goal)
            goals.remove(goal)

    def _ask(self, goals: list[Goal], place: Place) -> Answers | None:
        """None if the goals cannot be asked by themselves."""
        goal = goals[0] if len(goals) == 1 else Junction("&", tuple(goals), place)
        query = Query(goal, self._query.given, None, place)
        try:
            return self._engine.answer([self._engine.analysis.question(query)], self._settings)[0]
        except Error:
            return None


def _body_for(clause: Clause, head: Head, atom: Atom) -> list[Goal] | None:
    """The clause's goals with the atom's constants filled in; None if its head cannot be the atom."""
    if head.atom.predicate != atom.predicate:
        return None
    values: dict[str, Value] = {}
    goals = conjuncts(clause.body)
    for term, wanted in zip(head.atom.arguments, atom.arguments):
        if not isinstance(wanted, Constant) or isinstance(term, Aggregate):
            continue
        if not isinstance(term, (Variable, Constant)):
            goals.append(Builtin("=", (term, wanted), head.atom.place))
        elif wanted.value != (values.setdefault(term.name, wanted.value) if isinstance(term, Variable) else term.value):
            return None
    return [filled(goal, values) for goal in goals]
