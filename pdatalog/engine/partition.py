"""An open query in parts, each for some values of its first argument, and each evaluated on its own."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import factorised
from pdatalog.common.errors import BudgetError
from pdatalog.common.graphs import connected_components
from pdatalog.common.log import report_progress
from pdatalog.common.memory import memory_limit
from pdatalog.common.tasks import Broadcast, parallel_map
from pdatalog.common.values import Value
from pdatalog.data.database import Database, distinct
from pdatalog.engine.evaluator import Evaluator
from pdatalog.engine.presenting import presented
from pdatalog.engine.prob import ProbReader
from pdatalog.ground.closures import Walk, as_walk
from pdatalog.ground.grounder import Tracing
from pdatalog.infer.settings import Settings
from pdatalog.infer.strategy import CoreCache
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question, everything_in
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import auxiliary_atom
from pdatalog.language.syntax import Atom, Constant, Facts, Predicate, substitute
from pdatalog.results.answers import Answers
lazy from pdatalog.engine.pruning import Reach, reach_of

# A part derives about this many rows, unless the work that every part repeats asks for more.
_ROWS_PER_PART = 400_000
# Memory allowed for each row of a part, since several parts are grounded and solved at once.
_BYTES_SPARED_PER_ROW = 8000
# The share of a part's rows that may be work that every part repeats.
_REPEATED_SHARE = 0.25
# Fewer parts would save too little, and with fewer values a probe is too large a share of the whole.
_FEWEST_PARTS, _FEWEST_VALUES = 4, 256
# Several, because values differ in their work.
_VALUES_PER_PROBE = 6
# Sources of a closure whose reach is measured; each stands for those up to the next.
_SOURCES_PER_ESTIMATE = 512


class _Plan(NamedTuple):
    """A part is a range of `values`, those of the first variable or, with `pruning`, the nodes of a closure."""

    question: Question
    values: list[Value]
    pruning: tuple[Walk, Reach] | None = None


class Partitioner:
    def __init__(self, analysis: CheckedProgram, data: Database) -> None:
        self._analysis, self._data = analysis, data
        self._facts = [*analysis.facts, *data.tables]
        self._shared = Broadcast((analysis, replace(data, matrices={})))

    def parts(
        self, question: Question, settings: Settings, evaluator: Evaluator, held: bool = True
    ) -> Iterator[Answers] | None:
        """The answers, unranked, or None if splitting would not pay. `evaluator` is used to find that out.

        `held` says that the caller will keep them all.
        """
        if len(question.variables) < 2 or question.asked or question.evidence:
            return None
        rule_set = self._analysis.rule_set.extended(question.rules)
        if not self._can_split(question.atom.predicate, rule_set):
            return None
        atom = question.atom
        values = domain(atom.predicate, atom.arguments.index(question.variables[0]), rule_set, self._facts)
        if values is None or len(values) < _FEWEST_VALUES:
            return None
        plan = self._pruned(_Plan(question, values), rule_set) if settings.floor else _Plan(question, values)
        if plan.pruning:
            cuts = _pruned_cuts(plan.pruning[1], settings.floor, sum(facts.size for facts in self._facts))
        elif len(values) >= _FEWEST_PARTS * (size := self._values_per_part(plan, evaluator)):
            cuts = np.linspace(0, len(values), 1 - (-len(values) // size)).astype(int).tolist()
        else:
            return None
        tasks = [range(*pair) for pair in pairwise(cuts)]
        return _watched(parallel_map(_answer, tasks, self._shared, plan, settings, CoreCache()), len(tasks), held)

    def _values_per_part(self, plan: _Plan, evaluator: Evaluator) -> int:
        """In a used evaluator, earlier questions' rows would pass for shared work, or hide a probe's."""
        if not evaluator.questions_asked:
            return _probed_size(plan, evaluator)
        if evaluator.grounder.is_complete(plan.question.atom.predicate) and not plan.question.rules:
            return len(plan.values) + 1
        with closing(_evaluator(self._analysis, self._data, None, [])) as fresh:
            return _probed_size(plan, fresh)

    def _can_split(self, predicate: Predicate, rule_set: RuleSet) -> bool:
        analysis = self._analysis
        if predicate not in rule_set.rules or predicate in rule_set.reads_prob or analysis.observed():
            return False
        below, given = analysis.models.below([predicate], rule_set), [*self._data.matrices, *self._data.replaced]
        return below.isdisjoint(given) and not any(map(analysis.is_inhibited, below))

    def _pruned(self, plan: _Plan, rule_set: RuleSet) -> _Plan:
        """If the query is a whole closure, paths that have become too unlikely need not be followed."""
        atom = plan.question.atom
        is_whole = atom.arguments == plan.question.variables and atom.predicate.arity == 2
        has_facts = any(facts.predicate == atom.predicate for facts in self._facts)
        is_alone = len(rule_set.component[atom.predicate]) == 1
        if not (is_whole and is_alone) or has_facts or not (walk := as_walk(rule_set.rules[atom.predicate])):
            return plan
        evaluator = _evaluator(self._analysis, self._data, walk, [])
        walking = evaluator.grounder.rule_set
        if walk.edge not in walking.random or not walking.modes.can_call(walk.edge, ()):
            return plan
        question = everything_in(walk.edge, atom.place)
        _, problem = evaluator.problem([question])
        program, constants = problem.program, evaluator.grounder.constants
        if program.choice.max(initial=-1) >= 0:
            return plan
        ((bindings, result, _),) = evaluator.answer([question], Settings("bounds"))
        events = connected_components(program.read_starts, program.reads, np.ones(program.atom_count, bool))
        starts = constants.encode(plan.values)
        codes, ends = factorised(np.concatenate([bindings.columns["#0"], bindings.columns["#1"], starts]))
        sources, targets = ends[: bindings.size], ends[bindings.size : 2 * bindings.size]
        reach = reach_of(sources, targets, result.upper, events[problem.queries], len(codes))
        nodes = [constants.values[code] for code in codes.tolist()]
        evaluator.close()
        return _Plan(plan.question, nodes, (walk, reach))


def _rows_per_part() -> int:
    return int(min(_ROWS_PER_PART, memory_limit() / _BYTES_SPARED_PER_ROW))


def _pruned_cuts(reach: Reach, floor: float, facts: int) -> list[int]:
    """Parts of about equal work, judged by a sample of the sources. Every part loads all the facts."""
    size, rows = len(reach.island_of), max(_rows_per_part(), facts / _REPEATED_SHARE / 2)
    sources = np.arange(0, size, 1 + size // _SOURCES_PER_ESTIMATE, dtype=np.int32)
    samples = np.array_split(sources, 1 + len(sources) * size // limits.TUPLES)
    reached = [np.bincount(some.searchsorted(reach.within(some, floor)[0])) for some in samples if len(some)]
    work = np.concatenate(reached).repeat(np.diff(sources, append=size))
    return [*np.unique((work.cumsum() - work) // rows, return_index=True)[1].tolist(), size]


def _probed_size(plan: _Plan, evaluator: Evaluator) -> int:
    """Grounding a few values, and then a few more, tells the work of each from the work that all share."""
    count, rows = 2 * _VALUES_PER_PROBE, []
    probes = ((np.arange(count) + 0.5) * len(plan.values) / count).astype(np.int32)
    for probe in (probes[::2], probes[1::2]):
        evaluator.ground([_bound(plan.question, plan.values[number]) for number in probe.tolist()])
        rows.append(evaluator.grounder.row_count())
    each = max(rows[1] - rows[0], 1) / _VALUES_PER_PROBE
    return max(1, int(max(_rows_per_part(), rows[0] / _REPEATED_SHARE) / each))


def _bound(question: Question, value: Value) -> Question:
    first = question.variables[0]
    return question._replace(atom=substitute(question.atom, lambda term: Constant(value) if term == first else term))


def _evaluator(analysis: CheckedProgram, data: Database, walk: Walk | None, tables: list[Facts]) -> Evaluator:
    replaced = data.replaced | {walk.rules[-1].head.predicate} if walk else data.replaced
    data = replace(data, tables=[*data.tables, *tables], replaced=replaced)
    evaluator = Evaluator(analysis, data, ProbReader(Settings()), Tracing.NONE, walk.rules if walk else ())
    # A join reads its riskier goals last. The edges have all been derived once without a fault, and `near` is a test.
    evaluator.grounder.rule_set.risk |= {walk.edge: 0, walk.near: 1} if walk else {}
    return evaluator


def _answer(
    program: tuple[CheckedProgram, Database], plan: _Plan, settings: Settings, core_cache: CoreCache, part: range
) -> Answers:
    question, numbers = plan.question, np.arange(part.start, part.stop, dtype=np.int32)
    asked = auxiliary_atom(question.atom.predicate, "part", question.variables[:1], question.atom.place)
    tables = [Facts(asked.predicate, len(part), plan.values[part.start : part.stop], (numbers - part.start,), None)]
    walk, reach = plan.pruning or (None, None)
    if walk and reach:
        nodes, pairs = factorised(np.concatenate(reach.within(numbers, settings.floor)))
        names = [plan.values[node] for node in nodes.tolist()]
        tables.append(Facts(walk.near, len(pairs) // 2, names, tuple(np.split(pairs, 2)), None))
    evaluator = _evaluator(*program, walk, tables)
    evaluator.core_cache = core_cache
    if plan.pruning and len(names) < len(plan.values) / 2:
        evaluator.grounder.derive_only_on_demand()
    (found,) = evaluator.answer([question._replace(asked=asked)], settings)
    answers = presented(question, found, evaluator.grounder.constants, settings)
    evaluator.close()
    return answers


def _watched(parts: Iterator[Answers], count: int, held: bool) -> Iterator[Answers]:
    total = 0
    for number, part in enumerate(parts, 1):
        report_progress("answering", number, count, "part")
        total += len(part)
        foreseen = total * count // number if number >= _FEWEST_PARTS else 0
        if held and max(total, foreseen / 2) > limits.TUPLES:
            hint = "set `--min-probability`, or write them in parts with `--output FOLDER/`"
            raise BudgetError(f"`{part.query}` has more than {limits.TUPLES:,} answers", hint=hint)
        yield part


def domain(predicate: Predicate, position: int, rule_set: RuleSet, facts: Sequence[Facts]) -> list[Value] | None:
    """All of them and perhaps more, in the order of the data; None if a rule computes them."""
    reached, values = [(predicate, position)], dict[Value, None]()
    seen = set(reached)
    for predicate, position in reached:
        for rule in rule_set.rules.get(predicate, ()):
            term = rule.head.arguments[position]
            if isinstance(term, Constant):
                values[term.value] = None
                continue
            atoms = (goal for goal in rule.body if isinstance(goal, Atom) and term in goal.arguments)
            if (source := next(atoms, None)) is None:
                return None
            if (place := (source.predicate, source.arguments.index(term))) not in seen:
                seen.add(place)
                reached.append(place)
    for table in facts:
        for position in range(table.predicate.arity):
            if (table.predicate, position) in seen:
                values.update(dict.fromkeys(distinct(table, position)))
    return list(values)
