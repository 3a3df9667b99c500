"""Rewrites of transitive closures: to a linear form, and to a twin that recurses from the other end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pdatalog.language.rules import Rule, auxiliary_atom
from pdatalog.language.syntax import (
    Atom,
    Builtin,
    Expression,
    Goal,
    Operation,
    Predicate,
    Prob,
    Variable,
    variables,
    walk,
)


class Reversal(NamedTuple):
    """`twin` holds the same atoms, and is the cheaper one for a call that binds only `moving` positions."""

    twin: Predicate
    fixed: tuple[int, ...]
    moving: tuple[int, ...]


def rewrite_closure(rules: list[Rule], has_facts: bool) -> tuple[list[Rule], Predicate, Reversal | None]:
    """For all the rules of a predicate that is recursive with no other: new rules, its facts' new home, and a twin."""
    predicate = rules[0].head.predicate
    recursive = [rule for rule in rules if _self_calls(rule)]
    starts = [rule for rule in rules if not _self_calls(rule)]
    unchanged = rules, predicate, None
    if not recursive or any(rule.choice for rule in rules) or not all(map(_is_plain, recursive)):
        return unchanged
    head = recursive[0].head
    base = auxiliary_atom(predicate, "base", head.arguments, head.place)
    based = [rule._replace(head=replace(rule.head, predicate=base.predicate)) for rule in starts]
    start = Rule(head, (base,), head.place)

    if linear := _linearised(recursive, base):
        start, recursive, based = linear[0], [linear[1]], based + linear[2:]
    shapes = {_shape(rule) for rule in recursive}
    shape = shapes.pop()
    if shapes or shape is None:
        return unchanged
    fixed, moving = shape
    steps = {_step(rule, fixed, moving).signature() for rule in recursive} if len(fixed) == len(moving) else None
    if not linear and not has_facts and steps == set(map(Rule.signature, starts)):
        definition, base_predicate, from_base = rules, predicate, None
    else:
        definition, base_predicate = [*based, start, *recursive], base.predicate
        from_base = None if steps == {start.signature()} else base
    twin_rules = _twin(recursive, fixed, moving, from_base)
    return definition + twin_rules, base_predicate, Reversal(twin_rules[-1].head.predicate, fixed, moving)


def _self_calls(rule: Rule) -> list[Atom]:
    return [atom for _, atom in rule.calls() if atom.predicate == rule.head.predicate]


def _is_plain(rule: Rule) -> bool:
    """Unweighted, with no arithmetic, and with distinct variables in its head and its recursive goals."""
    return (
        not rule.is_random
        and all(atom is goal for goal, atom in rule.calls() if atom.predicate == rule.head.predicate)
        and all(variables(atom) == atom.arguments for atom in (rule.head, *_self_calls(rule)))
        and not any(isinstance(node, (Operation, Prob)) for node in walk(*rule.body))
        and not any(isinstance(goal, Builtin) and goal.operator == "between" for goal in rule.body)
    )


def _linearised(recursive: list[Rule], base: Atom) -> list[Rule] | None:
    """For transitivity, perhaps with symmetry: a start rule, a step rule, and the rules that they need."""
    joins = [rule for rule in recursive if len(rule.body) == 2 == len(_self_calls(rule))]
    mirrors = [rule for rule in recursive if len(rule.body) == 1]
    if len(joins) != 1 or len(joins) + len(mirrors) < len(recursive):
        return None
    rule, head = joins[0], joins[0].head
    first, second = _self_calls(rule)
    ends, origins = _differences(head, first), _differences(head, second)
    middle = _at(first, ends)
    if not ends or set(ends) & set(origins) or middle != _at(second, origins) or set(middle) & set(head.arguments):
        return None
    if any(each.body[0] != _put(each.head, ends + origins, _at(each.head, origins + ends)) for each in mirrors):
        return None
    edge = replace(base, arguments=head.arguments)
    extra = []
    if mirrors:
        directed, edge = edge, auxiliary_atom(head.predicate, "either way", head.arguments, head.place)
        mirrored = _put(directed, ends + origins, _at(head, origins + ends))
        extra = [Rule(edge, (directed,), rule.place), Rule(edge, (mirrored,), rule.place)]
    step = rule._replace(body=(first, replace(second, predicate=edge.predicate)))
    return [Rule(head, (edge,), rule.place), step, *extra]


def _shape(rule: Rule) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The positions that a linear rule only passes along, and those that it moves."""
    call, *others = _self_calls(rule)
    moving = _differences(rule.head, call)
    stepped = variables(*_rest(rule))
    fixed = tuple(i for i, term in enumerate(call.arguments) if i not in moving and term not in stepped)
    crossed = set(_at(call, moving)) & set(rule.head.arguments)
    return None if others or crossed or not fixed or not moving else (fixed, moving)


def _twin(recursive: list[Rule], fixed: tuple[int, ...], moving: tuple[int, ...], base: Atom | None) -> list[Rule]:
    """Chains of steps, built from their far end. Without `base`, the closure is those chains alone."""
    head = recursive[0].head
    context = tuple(i for i in range(head.predicate.arity) if i not in fixed + moving)
    ends = tuple(Variable(f"#end {i}") for i in moving)

    def chain(atom: Atom, origins: Sequence[Expression], targets: Sequence[Expression]) -> Atom:
        return auxiliary_atom(head.predicate, "chain", (*_at(atom, context), *origins, *targets), atom.place)

    rules = []
    for rule in recursive:
        call = _self_calls(rule)[0]
        origins, targets = _at(call, moving), _at(rule.head, moving)
        rules.append(Rule(chain(call, origins, targets), _rest(rule), rule.place))
        rules.append(Rule(chain(call, origins, ends), (*_rest(rule), chain(call, targets, ends)), rule.place))
    twin = auxiliary_atom(head.predicate, "reversed", head.arguments, head.place)
    if base is None:
        return [*rules, Rule(twin, (chain(head, _at(head, fixed), _at(head, moving)),), head.place)]
    base = replace(base, arguments=head.arguments)
    onward = Rule(_put(twin, moving, ends), (base, chain(head, _at(head, moving), ends)), head.place)
    return [*rules, Rule(twin, (base,), head.place), onward]


def _step(rule: Rule, fixed: tuple[int, ...], moving: tuple[int, ...]) -> Rule:
    """The rule that would start the closure with one step of this rule."""
    return rule._replace(head=_put(rule.head, fixed, _at(_self_calls(rule)[0], moving)), body=_rest(rule))


def _rest(rule: Rule) -> tuple[Goal, ...]:
    return tuple(goal for goal in rule.body if goal not in _self_calls(rule))


def _differences(first: Atom, second: Atom) -> tuple[int, ...]:
    return tuple(i for i, (one, other) in enumerate(zip(first.arguments, second.arguments)) if one != other)


def _at(atom: Atom, positions: Sequence[int]) -> tuple[Expression, ...]:
    return tuple(atom.arguments[position] for position in positions)


def _put(atom: Atom, positions: Sequence[int], terms: Sequence[Expression]) -> Atom:
    changes = dict(zip(positions, terms))
    return replace(atom, arguments=tuple(changes.get(i, term) for i, term in enumerate(atom.arguments)))


class Walk(NamedTuple):
    """A closure as paths along `edge`, from the nodes that `starts` gives. Its steps go only to pairs in `near`."""

    edge: Predicate
    near: Predicate
    rules: list[Rule]


def as_walk(rules: list[Rule]) -> Walk | None:
    """`rules` are all that a predicate of two arguments has, and it is recursive with no other."""
    head = rules[0].head
    source, middle, target = (Variable(f"#{name}") for name in ("source", "middle", "target"))
    edge = auxiliary_atom(head.predicate, "edge", (middle, target), head.place)
    near = auxiliary_atom(head.predicate, "near", (source, target), head.place)
    starts = [rule for rule in rules if not _self_calls(rule)]
    recursive = [rule for rule in rules if _self_calls(rule)]
    if not recursive or not all(map(_is_plain, recursive)) or any(rule.choice or rule.aggregates for rule in starts):
        return None
    shapes = {_shape(rule) for rule in recursive}
    if len(recursive) == 1 and _linearised(recursive, edge) and not any(rule.is_random for rule in starts):
        steps = starts
    elif shapes in ({((0,), (1,))}, {((1,), (0,))}):
        fixed, moving = _shape(recursive[0]) or ((), ())
        steps = [_step(rule, fixed, moving) for rule in recursive]
        stands_still = fixed == (0,) and all(len(set(rule.head.arguments)) == 1 for rule in starts)
        if not stands_still and set(map(Rule.signature, steps)) != set(map(Rule.signature, starts)):
            return None
    else:
        return None
    edges = [rule._replace(head=replace(rule.head, predicate=edge.predicate)) for rule in steps]
    onward = (replace(head, arguments=(source, middle)), edge, near)
    step = Rule(replace(head, arguments=(source, target)), onward, head.place)
    return Walk(edge.predicate, near.predicate, [*starts, *edges, step])
