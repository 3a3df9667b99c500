"""Warnings about what is legal but probably not meant."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from pdatalog.common.errors import ProgramWarning, suggestion
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.syntax import Atom, Clause, Edges, Evidence, Feature, Predicate, Query, occurrences, walk

# In letters; shorter names are often one letter apart on purpose.
_SHORTEST_COMPARED = 4
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


def warnings(analysis: CheckedProgram) -> list[ProgramWarning]:
    return [*_single_variables(analysis), *_stray_definitions(analysis)]


def _single_variables(analysis: CheckedProgram) -> Iterator[ProgramWarning]:
    for statement in analysis.statements:
        if isinstance(statement, Clause):
            heads = statement.heads
            found = occurrences(*[h.weight for h in heads], *[h.atom for h in heads], statement.body)
            found += [key for tunable in statement.tunables for key in tunable.keys]
        elif isinstance(statement, (Feature, Edges)):
            found = occurrences(statement.head, *getattr(statement, "factors", ()), statement.body)
        elif isinstance(statement, (Query, Evidence)) and statement.condition:
            found = occurrences(statement.goal, statement.goal, statement.condition)
        else:
            continue
        uses = Counter(variable.name for variable in found)
        for variable in found:
            name = variable.name
            if uses[name] == 1 and not name.startswith("_"):
                hint = suggestion(name, uses) or "write `_` if any value will do, or quote it if it is text"
                yield ProgramWarning(f"the variable `{name}` is used only once", variable.place, hint)


def _stray_definitions(analysis: CheckedProgram) -> Iterator[ProgramWarning]:
    """Definitions that nothing reads, and that are one slip away from a predicate that is read."""
    used = {predicate for predicate, _ in analysis.uses()}
    for query in analysis.all(Query):
        used.update(n.predicate for n in walk(query.goal, query.given, query.condition) if isinstance(n, Atom))
    places = {facts.predicate: facts.place for facts in reversed(analysis.facts) if facts.place}
    places |= {h.atom.predicate: h.atom.place for clause in reversed(analysis.all(Clause)) for h in clause.heads}
    unused = [predicate for predicate in places if predicate not in used and not predicate.role]
    if not unused:
        return
    statements = Counter(h.atom.predicate for clause in analysis.all(Clause) for h in clause.heads)
    for facts in analysis.facts:
        statements[facts.predicate] += facts.size
    near: defaultdict[str, list[Predicate]] = defaultdict(list)
    for predicate in sorted(analysis.defined):
        for variant in () if predicate.role else _slips(predicate.name):
            near[variant].append(predicate)

    def standing(predicate: Predicate) -> tuple[bool, int, int]:
        return predicate in used, statements[predicate], predicate.arity

    for predicate in reversed(unused):
        others = (other for variant in _slips(predicate.name) for other in near[variant])
        for other in others:
            if standing(other) > standing(predicate) and _is_slip(predicate, other):
                yield ProgramWarning(f"nothing uses `{predicate}`", places[predicate], f"did you mean `{other}`?")
                break


def _slips(name: str) -> list[str]:
    """Two names share one of these if a letter was dropped, added, changed or swapped."""
    name = name.lower()
    shorter = [name[:i] + name[i + 1 :] for i in range(len(name))]
    return [name, *(shorter if len(name) >= _SHORTEST_COMPARED else ())]


def _is_slip(written: Predicate, other: Predicate) -> bool:
    if written.name == other.name:
        return written.arity != other.arity
    # Numbered predicates and those with a one-letter suffix differ on purpose.
    stems = {predicate.name.translate(_WITHOUT_DIGITS) for predicate in (written, other)}
    suffixed = written.name[:-1] == other.name[:-1] and written.name[:-1].endswith("_")
    return written.arity == other.arity and len(stems) == 2 and not suffixed
