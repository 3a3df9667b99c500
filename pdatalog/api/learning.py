"""From a definition and some examples to the definition with what was learned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pdatalog.api.definition import Definition
from pdatalog.api.query_cache import QueryCache, Shared
from pdatalog.common.errors import UsageError, suggestion
from pdatalog.common.log import notices
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.settings import Settings
from pdatalog.learn.examples import examples_in, tabulate
from pdatalog.learn.fit import learn
from pdatalog.learn.goals import Goals
from pdatalog.learn.tunables import labels, with_parameters, with_weights
from pdatalog.learn.weights import free_values

_MOST_NAMED = 10


class Learned(dict[str, float]):
    """The values by the names of their parameters, or by the heads of their `t(_)` weights."""

    def __init__(self, values: Mapping[str, float], log_likelihood: float, converged: bool, clauses: str) -> None:
        super().__init__(values)
        self.log_likelihood, self.converged = log_likelihood, converged
        # The text that has taken the place of the clauses with `t(_)`.
        self.clauses = clauses


def fitted(
    definition: Definition, shared: Shared, given: Any, names: Sequence[str] | None, settings: Settings
) -> tuple[Definition, Learned]:
    values = free_values(definition.analysis)
    for name in names or ():
        if name not in values:
            raise UsageError(f"there is no free parameter `{name}`", hint=suggestion(name, values))
    statements, tuned = (definition.statements, {}) if names else with_parameters(definition.statements)
    cache = QueryCache(definition, shared)
    if tuned:
        cache = QueryCache(replace(definition, statements=tuple(statements), admission=None), shared)
    texts, examples = tabulate(examples_in(given, lambda: cache.contents.reading))
    goals = Goals(texts, definition.analysis)
    if goals.listings:
        cache = QueryCache(replace(definition, statements=(*statements, *goals.listings), admission=None), shared)
    with cache.engine(goals.queries) as engine:
        questions = [(cache.question if each.condition else cache.ground_question)(each) for each in goals.queries]
        provenance = Provenance(engine, questions, settings, as_written=False)
        examples = examples._replace(observations=examples.observations[:, goals.order(provenance)].sorted_indices())
        fit = learn(engine, provenance, questions, examples, [*(names or values), *tuned], tuned)

    named, found = labels(fit.unknowns, tuned), dict(zip(fit.unknowns, fit.values.tolist()))
    if unknown := [name for name, informed in zip(named, fit.informed) if not informed]:
        more = f" and {len(unknown) - _MOST_NAMED:,} more" * (len(unknown) > _MOST_NAMED)
        notices.warning("the examples say nothing about %s%s", ", ".join(unknown[:_MOST_NAMED]), more)
    # One that they say nothing about may still have had to make room for a rival.
    learned = {name: value for name, value, kept in zip(named, found.values(), fit.informed | fit.moved) if kept}
    clauses = ""
    if tuned:
        statements, clauses = with_weights(definition.statements, tuned, found, definition.analysis.parameters)
        definition = replace(definition, statements=tuple(statements))
    definition = definition.with_parameters({name: value for name, value in learned.items() if name in values})
    return definition, Learned(learned, fit.log_likelihood, fit.converged, clauses)
