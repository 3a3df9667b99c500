"""Faults that show only when rules are seen together."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

from pdatalog.common.errors import Error, Place, ProgramError, suggestion
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Predicate, Prob, open_atom, subject_of, variables

# Undefined predicates reported; each hint searches all the names.
_MOST_SUGGESTIONS = 20


@contextmanager
def collecting(errors: list[Error]) -> Iterator[None]:
    """A fault in one statement does not hide those of the others."""
    try:
        yield
    except Error as error:
        errors.append(error)


def unbound_variables(rule_set: RuleSet) -> list[ProgramError]:
    """Those that no caller could bind."""
    errors = []
    for predicate, definition in rule_set.rules.items():
        call = open_atom(predicate, definition[0].place)
        everything = variables(call)
        if not rule_set.modes.is_ready(call, set(everything)):
            errors.append(rule_set.modes.explain(call, everything))
    # One unbound variable stops every predicate above it; it is still one fault.
    return list({(error.message, str(error.place)): error for error in errors}.values())


def undefined(missing: Mapping[Predicate, Place | None], defined: Collection[Predicate]) -> list[ProgramError]:
    errors = []
    for predicate, place in islice(missing.items(), _MOST_SUGGESTIONS):
        name = predicate.name
        arities = sorted(other.arity for other in defined if other.name == name and not other.role)
        if arities:
            takes = f"{' or '.join(map(str, arities))} argument{'' if arities == [1] else 's'}"
            message = f"`{name}` takes {takes}, but here it has {predicate.arity}"
            errors.append(ProgramError(message, place, "match its definition; `_` stands for any value"))
        else:
            hint = suggestion(name, {other.name for other in defined if not other.role}) or (
                "add a fact, a rule or an `@input` for it; `:- unknown(fail).` makes such predicates empty"
            )
            errors.append(ProgramError(f"`{predicate}` is not defined", place, hint))
    return errors


def circular_evidence(observed: Iterable[tuple[Predicate, Place | None]], rule_set: RuleSet) -> list[ProgramError]:
    hint = "`prob` is conditioned on the evidence; observe the facts beneath it instead"
    return [
        ProgramError("this evidence depends on `prob`", place, hint)
        for predicate, place in dict(observed).items()
        if predicate in rule_set.reads_prob
    ][:1]


def stratum_faults(rule: Rule, rule_set: RuleSet) -> Iterator[ProgramError]:
    name = rule.head.predicate.name
    aggregates, observes = rule.aggregates, subject_of(rule.head.predicate)
    for goal, atom in rule.calls():
        is_prob = isinstance(goal, Prob)
        if (is_prob or aggregates) and rule_set.is_recursive(rule, atom.predicate):
            through = "`prob`" if is_prob else f"`{aggregates[0].function}`"
            hint = "finish the recursion in a predicate of its own, and read that"
            yield ProgramError(f"`{name}` depends on itself through {through}", goal.place, hint)
        elif not is_prob and atom.predicate in rule_set.random and aggregates:
            hint = "an aggregate needs certain rows; read the probabilities with `P = prob(goal)`"
            yield ProgramError(f"`{aggregates[0].function}` ranges over an uncertain goal", goal.place, hint)
        elif not is_prob and atom.predicate in rule_set.random and observes:
            hint = "what is observed must be certain; define the condition in a rule, and observe its head"
            yield ProgramError("the body of this evidence is uncertain", goal.place, hint)
