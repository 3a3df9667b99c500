"""`t(_)` weights become parameters for the search, and numbers in the program's text after it."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from copy import replace

from pdatalog.common.errors import Place, Source, raise_first
from pdatalog.common.values import QUOTED, Value, spell
from pdatalog.language.parser import parse
from pdatalog.language.printing import pieces
from pdatalog.language.syntax import Clause, Constant, Param, Statement, Unreadable, Variable, variables
from pdatalog.learn.weights import Key, Tuned, Unknown

_WORD = re.compile(rf"{QUOTED}|%.*|/\*[\s\S]*?\*/|\w+")


def with_parameters(statements: Sequence[Statement]) -> tuple[list[Statement], dict[str, Tuned]]:
    """The heads of a disjunction share their keys."""
    changed, tuned = list(statements), dict[str, Tuned]()
    for number, clause in enumerate(statements):
        if isinstance(clause, Clause) and clause.tunables:
            heads, keys = list(clause.heads), variables(*[key for each in clause.tunables for key in each.keys])
            for index, has_start, _, place in clause.tunables:
                name, head = f"#{len(tuned)}", heads[index]
                tuned[name] = Tuned(number, head.atom, keys, head.weight if has_start else None, place)
                heads[index] = head._replace(weight=Constant(name, place))
                changed.append(Param(name, Constant(0), place))
            changed[number] = Clause(tuple(heads), clause.body, clause.place)
    return changed, tuned


def labels(unknowns: Sequence[Unknown], tuned: Mapping[str, Tuned]) -> list[str]:
    """A parameter's name, or a head with its keys filled in. Later ones with the same label are numbered."""
    heads, found, seen = {name: pieces(each.head) for name, each in tuned.items()}, [], Counter[str]()
    for name, key in unknowns:
        if name in tuned:
            texts = dict(zip(tuned[name].keys, map(spell, key)))
            name = "".join(texts.get(each, each.shown) if isinstance(each, Variable) else each for each in heads[name])
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return found


def with_weights(
    statements: Sequence[Statement],
    tuned: Mapping[str, Tuned],
    weights: Mapping[Unknown, float],
    reserved: Container[str],
) -> tuple[list[Statement], str]:
    """Also the new clauses' text. Each source is rewritten as a whole, so that its comments stay in their places."""
    learned: defaultdict[int, dict[Key, dict[str, float]]] = defaultdict(dict)
    for (name, key), weight in weights.items():
        if name in tuned:
            learned[tuned[name].statement].setdefault(key, {})[name] = weight
    # A clause that has no instance still defines its predicates.
    for name, each in tuned.items():
        if each.keys and not learned[each.statement].keys() - {()}:
            learned[each.statement].setdefault((), {})[name] = 0
    places = {number: each.place for number, each in enumerate(statements) if not isinstance(each, Unreadable)}
    texts = {n: "\n".join(_clauses(places[n], tuned, learned[n], reserved)) for n in sorted(learned)}

    parts, spans = dict[int, list[str]](), dict[int, tuple[int, int]]()
    done, growth = Counter[int](), Counter[int]()
    for number, (source, start, end) in places.items():
        origin, text = id(source), texts.get(number)
        spans[number] = (first := start + growth[origin]), first + (end - start if text is None else len(text))
        if text is not None:
            parts.setdefault(origin, []).extend([source.text[done[origin] : start], text])
            done[origin], growth[origin] = end, spans[number][1] - end
    old = {id(place.source): place.source for place in places.values()}
    new = {key: Source(old[key].name, "".join(parts[key]) + old[key].text[done[key] :]) for key in parts}
    changed: list[Statement] = []
    for number, statement in enumerate(statements):
        if not (rewritten := number in places and new.get(id(places[number].source))):
            changed.append(statement)
        elif number in texts:
            clauses, errors = parse(rewritten, *spans[number])
            raise_first(errors)
            changed += clauses
        else:
            changed.append(replace(statement, place=Place(rewritten, *spans[number])))  # type: ignore[arg-type]
    return changed, "\n".join(texts.values())


def _clauses(
    place: Place, tuned: Mapping[str, Tuned], weights: Mapping[Key, Mapping[str, float]], reserved: Container[str]
) -> Iterator[str]:
    """The clause once for each value of its keys."""

    def spelled(value: Value) -> str:
        return f"'{value}'" if value in reserved else spell(value)

    for key, by_name in weights.items():
        text, names = place.text, sorted(by_name, key=lambda name: -tuned[name].place.start)
        for name in names:
            _, start, end = tuned[name].place
            text = text[: start - place.start] + repr(float(by_name[name])) + text[end - place.start :]
        cells = {variable.name: spelled(value) for variable, value in zip(tuned[names[0]].keys, key)}
        yield _WORD.sub(lambda word, cells=cells: cells.get(word[0], word[0]), text).strip()  # type: ignore[misc]
