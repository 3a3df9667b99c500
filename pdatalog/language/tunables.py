"""Weights that are to be learned: `t(_)`, `t(0.5)`, and `t(_, X)` with one for each `X`."""

from collections.abc import Iterator, Sequence

from pdatalog.common.errors import Place, ProgramError
from pdatalog.language.syntax import Atom, Clause, Constant, Goal, Head, Tunable, Variable, variables
from pdatalog.language.terms import ParseTree, as_expression, as_weight


def weighted_clause(written: Sequence[tuple[Atom, ParseTree | None, bool]], body: Goal | None, place: Place) -> Clause:
    """A weight to learn counts as its start, so that all else treats the clause like any other."""
    heads, tunables = list[Head](), list[Tunable]()
    for atom, term, inhibits in written:
        if term and (call := term.bare()).kind == "call" and call.text == "t" and call.arguments:
            known = variables(*[each for each, _, _ in written], body)
            start = as_weight(call.arguments[0])
            keys = variables(*map(as_expression, call.arguments[1:]))
            for key in keys:
                if key not in known:
                    hint = "name a variable of the head or the body, as in `t(_, X)::p(X).`"
                    raise ProgramError(f"the rest of this clause has no `{key.shown}`", key.place, hint)
            has_start = not isinstance(start, Variable) or start in known
            tunables.append(Tunable(len(heads), has_start, variables(*keys, start if has_start else None), call.place))
            heads.append(Head(atom, start if has_start else Constant(0), inhibits))
        else:
            heads.append(Head(atom, as_weight(term) if term else None, inhibits))
    return Clause(tuple(heads), body, place, tuple(tunables))


def unlearned(clauses: Sequence[Clause]) -> Iterator[ProgramError]:
    hint = "learn it with `pdatalog learn` or `fit`, or give it a value to start from, as in `t(0.5)`"
    for place in (each.place for clause in clauses for each in clause.tunables if not each.has_start):
        yield ProgramError("this weight has not been learned", place, hint)
