"""The relation of `@output` as a matrix."""

from dataclasses import replace

from pdatalog.common.errors import Place, ProgramError
from pdatalog.data.database import Database
from pdatalog.infer.settings import Settings
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.chains import Segment
from pdatalog.language.syntax import (
    Aggregate,
    Constant,
    Expression,
    Operation,
    Predicate,
    Prob,
    Variable,
    open_atom,
    variables,
)
from pdatalog.models.fitting import FittedModels


def output_segment(analysis: CheckedProgram, output: Predicate, place: Place) -> Segment:
    """A sum of products, such as Frommholz's equation 1, is a product of matrices."""
    atom = open_atom(output, place)
    document, name, *score = variables(atom)
    if not score:
        return Segment(document, (name,), (Prob(Variable("#p"), atom, place),), (Variable("#p"),))
    if output in analysis.rule_set.undecided:
        hint = "leave the score out to read its probabilities, or bind them with `prob`"
        raise ProgramError(f"the scores of `{output.name}` are uncertain", place, hint)
    rule, *others = analysis.rule_set.rules.get(output, [None])
    if rule and not others and not any(facts.predicate == output for facts in analysis.facts):
        first, second, total = rule.head.arguments
        if isinstance(total, Aggregate) and total.function == "sum" and len(keys := variables(first, second)) == 2:
            return Segment(keys[0], keys[1:], rule.body, _factors(total.arguments[0]))
    return Segment(document, (name,), (atom,), tuple(score))


def with_product(models: FittedModels, output: Predicate, place: Place, settings: Settings) -> Database:
    """The data, with the output as a grid if it is an exact product of a model's scores; else its rule stays."""
    data, segment = models.data, output_segment(models.analysis, output, place)
    if output.arity == 2 or segment.goals != models.analysis.rule_set.rules[output][0].body:
        return data
    compiler = models.compiler(settings)
    first = compiler.halves(segment)[0]
    if not any(getattr(goal, "predicate", None) in models.analysis.models.by_predicate for goal in first.goals):
        return data
    compiler.evaluator.observe(())
    grid = compiler.grid(segment, place)
    if compiler.estimates or not grid.omits_zeros:
        return data
    return replace(data, matrices={**data.matrices, output: lambda: grid}, replaced=data.replaced | {output})


def _factors(expression: Expression) -> tuple[Expression, ...]:
    if not isinstance(expression, Operation) or expression.operator not in ("*", "/"):
        return (expression,)
    left, right = expression.arguments
    if expression.operator == "*":
        return (*_factors(left), *_factors(right))
    return (*_factors(left), Operation("/", (Constant(1), right), expression.place))
