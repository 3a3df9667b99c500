"""The relation of `@output` as a matrix."""

from pdatalog.common.errors import Place, ProgramError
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


def _factors(expression: Expression) -> tuple[Expression, ...]:
    if not isinstance(expression, Operation) or expression.operator not in ("*", "/"):
        return (expression,)
    left, right = expression.arguments
    if expression.operator == "*":
        return (*_factors(left), *_factors(right))
    return (*_factors(left), Operation("/", (Constant(1), right), expression.place))
