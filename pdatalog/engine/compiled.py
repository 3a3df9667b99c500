"""From the patterns of a compiled query to the rules and atoms of its ground program."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, offsets, row_order
from pdatalog.common.errors import ProgramError, UsageError
from pdatalog.common.values import Value, in_standard_order, spell, spell_atom
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.problem import Problem
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.language.syntax import Atom, Constant, Predicate, Prob, Query, Variable


class Grounded(NamedTuple):
    """The texts name the problem's queries, its `free` rules and its `watched` atoms."""

    problem: Problem
    free: Array
    watched: Array
    answers: list[str]
    inputs: list[str]
    observed: list[str]


def grounded(
    engine: Engine, query: Query, varied: Sequence[Query], watched: Sequence[Query], settings: Settings
) -> Grounded:
    analysis, inputs = engine.analysis, list(map(_atom, varied))
    goal, *observed = map(analysis.question, [query, *watched])
    # Inputs that nothing reads are listed too, unless they hold for any argument.
    rules, modes = analysis.rule_set.rules, analysis.rule_set.modes
    listed = [q for q, atom in zip(varied, inputs) if atom.predicate not in rules or modes.is_ready(atom, set())]
    provenance = Provenance(engine, [goal, *observed, *map(analysis.question, listed)], settings, as_written=False)
    _refuse_prob(provenance, [goal, *observed], {atom.predicate for atom in inputs})

    events = dict(event for atom in inputs for event in _events(provenance, atom))
    names, seen = [], Counter[str]()
    for name in events.values():
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    starts, found = offsets(np.array([len(match.rows) for match in provenance.matches])), []
    for number, question in enumerate([goal, *observed]):
        found.append({text: starts[number] + row for text, row in _candidates(provenance, number, question)})
        if number and not found[-1]:
            hint = "check the spelling of its constants, and the rules that derive it"
            raise UsageError("nothing that could be observed matches this", question.atom.place, hint)
    answers, seen_atoms = found[0], {text: at for each in found[1:] for text, at in each.items()}
    free = np.array(list(events), np.intp)
    asked, atoms = (provenance.problem.queries[list(each.values())] for each in (answers, seen_atoms))
    return Grounded(provenance.problem._replace(queries=asked), free, atoms, list(answers), names, list(seen_atoms))


def _atom(pattern: Query) -> Atom:
    atom = pattern.goal
    if (
        pattern.given
        or not isinstance(atom, Atom)
        or not all(isinstance(t, Constant | Variable) for t in atom.arguments)
    ):
        raise UsageError("an input is an atom", pattern.place, "write `digit(_, _)`, or give a list of atoms")
    return atom


def _candidates(provenance: Provenance, number: int, question: Question) -> Iterator[tuple[str, int]]:
    """The text and the position of each, in the standard order of their values."""
    bindings, constants = provenance.matches[number].bindings, provenance.calculator.constants
    columns = {variable: constants.ranks(bindings.columns[variable.name]) for variable in question.variables}
    spelled = {variable: (ranks.tolist(), list(map(spell, values))) for variable, (ranks, values) in columns.items()}
    for row in row_order([ranks for ranks, _ in columns.values()], bindings.size).tolist():
        pieces = (p if isinstance(p, str) else spelled[p][1][spelled[p][0][row]] for p in question.pieces)
        yield "".join(pieces), row


def _events(provenance: Provenance, pattern: Atom) -> list[tuple[int, str]]:
    """The ground rules with weights whose heads match, and those heads, in the standard order."""
    found = []
    for _, rules, _ in provenance.weighted():
        predicate = provenance.instance(rules[0]).predicate
        if predicate.role in ("", "caused") and predicate._replace(role="") == pattern.predicate:
            heads = ((provenance.values(provenance.instance(rule)), rule) for rule in rules.tolist())
            found += [(values, rule) for values, rule in heads if _matches(pattern, values)]
    if not found:
        hint = "an input is a fact or a rule's head that has a weight, as in `0.5::rain.`; any weight will do"
        raise UsageError("nothing with a weight matches this input", pattern.place, hint)
    rank = {value: rank for rank, value in enumerate(in_standard_order({v for values, _ in found for v in values}))}
    found.sort(key=lambda event: [rank[value] for value in event[0]])
    return [(rule, spell_atom(pattern.predicate.name, values)) for values, rule in found]


def _matches(pattern: Atom, values: Sequence[Value]) -> bool:
    bound: dict[object, Value] = {}
    return all(
        value == (term.value if isinstance(term, Constant) else bound.setdefault(term, value))
        for term, value in zip(pattern.arguments, values)
    )


def _refuse_prob(provenance: Provenance, questions: list[Question], varying: set[Predicate]) -> None:
    """`prob` and models are settled by grounding, so nothing that varies later may reach them."""
    analysis = provenance.analysis
    evidence = [*analysis.observed(), *(atom.predicate for atom, _ in questions[0].evidence)]
    below = analysis.models.below([*(question.atom.predicate for question in questions), *evidence], analysis.rule_set)
    for predicate in below:
        calls = (call for rule in analysis.rule_set.rules.get(predicate, ()) for call in rule.calls())
        for goal, atom in (call for call in calls if isinstance(call[0], Prob)):
            if questions[1:] or varying & set(analysis.models.below([atom.predicate, *evidence], analysis.rule_set)):
                hint = "use the uncertain goal itself"
                raise ProgramError("inputs and observations cannot be followed through `prob`", goal.place, hint)
        if (model := analysis.models.by_predicate.get(predicate)) and varying & set(
            analysis.models.below([predicate], analysis.rule_set)
        ):
            raise ProgramError("an input cannot be followed through a model", model.place, "choose other inputs")
