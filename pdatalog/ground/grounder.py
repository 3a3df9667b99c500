"""Grounding on demand: evaluates as much of a program as the questions so far have needed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import grounding
from pdatalog.common.matrix_relation import MatrixRelation
from pdatalog.common.values import Number, Value
from pdatalog.ground.batches import Batch, Key, joined
from pdatalog.ground.builtins import Calculator
from pdatalog.ground.closures import Reversal
from pdatalog.ground.constants import Constants
from pdatalog.ground.joins import Join, Work, finish
from pdatalog.ground.log import DerivationLog
from pdatalog.ground.magic_sets import demand_predicate, effective_pattern, is_cheap, magic_rules
from pdatalog.ground.relation import Relation
from pdatalog.ground.rewrite import rewrite
from pdatalog.ground.seminaive import SemiNaiveRule
from pdatalog.ground.spans import SpanCalculator
from pdatalog.ground.stated import StatedFacts
from pdatalog.language.modes import equated
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Adornment, Rule, pattern_of
from pdatalog.language.syntax import Atom, Constant, Expression, Facts, Goal, Predicate, variables
lazy from pdatalog.ground.aggregates import aggregate
lazy from pdatalog.ground.loading import MatrixLoader
lazy from pdatalog.ground.span_aggregates import aggregate_spans

# After a change, a larger relation is derived on demand however simple its rules are.
_ROWS_CHEAP_TO_DERIVE_AGAIN = 10_000


class Tracing(Enum):
    """Traced grounding records every derivation with its origin; `AS_WRITTEN` also keeps the user's own rules."""

    NONE, ORIGINS, AS_WRITTEN = range(3)


class Matches(NamedTuple):
    """Instances of an atom: their bindings, and their rows in the relation of `predicate`, or -1."""

    predicate: Predicate
    rows: Array
    bindings: Batch


class _Stratum:
    """The rules at work for one recursive component."""

    def __init__(self, members: tuple[Predicate, ...], rule_set: RuleSet) -> None:
        self.growing = set(members)
        self.callees = [callee for member in members for callee in rule_set.callees(member)]
        self.readers: defaultdict[Predicate, list[SemiNaiveRule]] = defaultdict(list)
        self.due: dict[SemiNaiveRule, None] = {}

    def wake(self, predicate: Predicate) -> None:
        for evaluation in self.readers[predicate]:
            self.due[evaluation] = None


class Grounder:
    """A lower stratum is called with a batch of bindings and run to its fixpoint, so it is whole when read."""

    def __init__(
        self,
        rules: list[Rule],
        facts: list[Facts],
        matrices: Mapping[Predicate, Callable[[], MatrixRelation]],
        written: RuleSet,
        parameters: Mapping[str, Number],
        exclusive: Mapping[Predicate, tuple[int, ...]],
        infer: Callable[[Predicate, Array], Array],
        tracing: Tracing,
    ) -> None:
        """`written` describes the rules as they are given; `infer` gives the probabilities that `prob` reads."""
        self.traced, self._as_written = tracing != Tracing.NONE, tracing == Tracing.AS_WRITTEN
        self.constants = Constants()
        self.spans = SpanCalculator(self.constants, parameters)
        self.calculator: Calculator = self.spans
        self.derivation_log = DerivationLog(self.calculator, self.relation, self.traced)
        self._exclusive, self._infer = exclusive, infer
        self.facts = StatedFacts(self.constants, self.derivation_log, exclusive, self._is_logged)
        self.matrices = matrices
        self._loaders: dict[Predicate, MatrixLoader] = {}
        self._relations: dict[Predicate, Relation] = {}
        self._strata: dict[Predicate, _Stratum] = {}
        self._active: set[tuple[Predicate, Adornment]] = set()
        self._complete: set[Predicate] = set()
        # The tables that stand for rules.
        self._clauses: list[Facts] = []
        self._start_rules(written)
        self.extend(rules, facts, written)

    def extend(self, rules: list[Rule], facts: list[Facts], written: RuleSet, as_written: bool = False) -> None:
        """Add predicates that the present ones do not call."""
        clauses = self._define(rules, facts, written, self._as_written or as_written)
        self.facts.add([*clauses, *self._at_home(facts)])
        self._clauses += clauses

    def update(self, rules: list[Rule] | None, facts: list[Facts], written: RuleSet, stale: set[Predicate]) -> None:
        """Take these facts, and these rules if any, in place of the present ones.

        What has been derived stays, unless it depends on a row or rule that has changed, or on a `stale` predicate.
        """
        if rules is not None:
            before, strata = self.rule_set, self._strata
            self._strata = {}
            self._start_rules(written)
            self._clauses = self._define(rules, facts, written, self._as_written)
            same = {each for each, old in before.rules.items() if old == self.rule_set.rules.get(each)}
            stale = (stale | before.rules.keys() | self.rule_set.rules.keys()) - (same - stale)
            stale |= before.undecided ^ self.rule_set.undecided
            # A weighted rule's events are known by its identity.
            self.rule_set.rules |= {each: before.rules[each] for each in same}
            self._strata |= strata
        unaffected = {each: relation for each, relation in self._relations.items() if each not in stale}
        changed = self.facts.replace([*self._clauses, *self._at_home(facts)], unaffected) | stale
        components = list(dict.fromkeys(self.rule_set.component.values()))
        for component in components:
            if any(each in changed or not changed.isdisjoint(self.rule_set.callees(each)) for each in component):
                changed.update(component)
        self._forget(stale | (changed & self._strata.keys()))
        for component in components:
            if component[0] not in self._strata:
                self._strata |= dict.fromkeys(component, _Stratum(component, self.rule_set))

    def _start_rules(self, written: RuleSet) -> None:
        self.rule_set = RuleSet()
        self.rule_set.add_weighted([*self._exclusive, *written.random.intersection(self.matrices)])
        self._reversals: dict[Predicate, Reversal] = {}
        self._homes: dict[Predicate, Predicate] = {}
        self._cheap: set[Predicate] = set()

    def _define(self, rules: list[Rule], facts: list[Facts], written: RuleSet, as_written: bool) -> list[Facts]:
        """Returns the tables that stand for some of the rules."""
        rules, clauses, reversals, homes = rewrite(rules, {block.predicate for block in facts}, written, as_written)
        self._reversals |= reversals
        self._homes |= homes
        self.rule_set.add_weighted(block.predicate for block in self._at_home(facts) if block.weights is not None)
        for component in self.rule_set.add(rules):
            self._strata |= dict.fromkeys(component, _Stratum(component, self.rule_set))
            if len(component) == 1 and is_cheap(component[0], self.rule_set, self._cheap, self.matrices):
                self._cheap.add(component[0])
        return clauses

    def _at_home(self, facts: list[Facts]) -> list[Facts]:
        homes = self._homes
        return [each._replace(predicate=homes[each.predicate]) if each.predicate in homes else each for each in facts]

    def _forget(self, predicates: set[Predicate]) -> None:
        for predicate in predicates:
            if predicate in self._relations and self._relations[predicate].size > _ROWS_CHEAP_TO_DERIVE_AGAIN:
                self._cheap.discard(predicate)
            stratum = self._strata.pop(predicate, None)
            for each in stratum.growing - predicates if stratum else ():
                self._relations.pop(each, None)
                self.calculator.failures.pop(each, None)
        for predicate in predicates:
            self._relations.pop(predicate, None)
            self.facts.forget(predicate)
            self.derivation_log.forget(predicate)
        self._complete -= predicates
        self._active = {call for call in self._active if call[0] not in predicates}

    @grounding()
    def match(self, atom: Atom, asked: Atom | None = None, keep_missing: bool = False) -> Matches:
        """The instances of an atom, for each row of `asked`, which must bind it if missing ones are kept."""
        goals = [atom, asked] if asked else [atom]
        keys: list[Key] = [0, *(variable.name for variable in variables(*goals))]
        join = Join(self, goals, keys, first=1 if asked else None, optional=0 if keep_missing else None)
        batches: list[Batch] = []
        finish(join.run([None, None], batches.append))
        bindings = joined(batches, keys)
        return Matches(join.predicates[0], bindings.columns.pop(0), bindings)

    @grounding()
    def match_all(self, calls: Sequence[tuple[Atom, Atom | None, bool]]) -> list[Matches]:
        """`match` for each; many calls of one kind are asked for as one batch first."""
        keys: defaultdict[tuple[Predicate, Adornment], list[Value]] = defaultdict(list)
        for atom, asked, _ in calls:
            if asked is None and (atom.predicate in self._strata or atom.predicate in self.matrices):
                predicate, pattern = self.route(atom.predicate, pattern_of(atom, ()))
                terms = [atom.arguments[position] for position in pattern]
                keys[predicate, pattern] += [term.value for term in terms if isinstance(term, Constant)]
        for (predicate, pattern), values in sorted(keys.items(), key=lambda call: len(call[0][1])):
            rows = self.constants.encode(values).reshape(-1, len(pattern)) if pattern else np.zeros((1, 0))
            finish(self.demand(predicate, pattern, list(rows.T), len(rows)))
        return [self.match(*call) for call in calls]

    def relation(self, predicate: Predicate) -> Relation:
        if predicate not in self._relations:
            self._relations[predicate] = Relation(predicate.arity)
            self.facts.load(predicate, self._relations[predicate])
        return self._relations[predicate]

    def close(self) -> None:
        """Free its memory now, and not when Python next looks for cycles. It cannot be used again."""
        for held in (self._relations, self._loaders, self._strata):
            held.clear()
        for name in ("derivation_log", "facts", "constants", "spans", "calculator", "matrices", "_infer"):
            setattr(self, name, None)

    def derive_only_on_demand(self) -> None:
        """For questions that are known to touch a small part of even the cheapest relations."""
        self._cheap.clear()

    def row_count(self) -> int:
        return sum(relation.size for relation in self._relations.values())

    def is_complete(self, predicate: Predicate) -> bool:
        return predicate in self._complete or not (predicate in self._strata or predicate in self.matrices)

    def may_be_text(self, terms: list[Expression], goals: Sequence[Goal]) -> bool:
        """Whether a term is text, or the goals may give it one, from facts or from what their rules pass up."""
        pending, seen = [(terms, goals)], set[tuple[Predicate, int]]()
        for terms, goals in pending:
            if any(isinstance(term, Constant) and isinstance(term.value, str) for term in terms):
                return True
            atoms, equal = [goal for goal in goals if isinstance(goal, Atom)], set(terms) & set(variables(*terms))
            columns = {(atom.predicate, i) for atom in atoms for i, term in enumerate(atom.arguments) if term in equal}
            for predicate, position in columns - seen:
                source = self._loader(predicate) if predicate in self.matrices else self.relation(predicate)
                if np.isnan(self.constants.doubles(source.column(position))).any():
                    return True
                rules = self.rule_set.rules.get(predicate, ())
                pending += [(equated(rule.head.arguments[position], rule.body), rule.body) for rule in rules]
            seen |= columns
        return False

    def route(self, predicate: Predicate, pattern: Adornment) -> tuple[Predicate, Adornment]:
        """The predicate and the pattern that answer this call most cheaply."""
        if predicate in self._cheap:
            return predicate, ()
        if predicate in self.matrices:
            return predicate, (0,) if 0 in pattern else (1,) if 1 in pattern else ()
        if reversal := self._reversals.get(predicate):
            twin, fixed, moving = reversal
            from_far_end = set(pattern).isdisjoint(fixed) and not set(pattern).isdisjoint(moving)
            if from_far_end and self.rule_set.modes.can_call(twin, pattern):
                predicate = twin
        return predicate, effective_pattern(predicate, pattern, self.rule_set)

    def demand(self, predicate: Predicate, pattern: Adornment, columns: list[Array], count: int) -> Work | None:
        """The work, if any, that makes the relation hold every row with these values at `pattern`."""
        if predicate in self._complete:
            return None
        wanted = demand_predicate(predicate, pattern)
        relation = self.relation(wanted)
        before = relation.size
        relation.insert(columns, count)
        if relation.size == before:
            return None
        if predicate in self.matrices:
            self._load_matrix(predicate, pattern, relation.column(0)[before:] if pattern else None)
            return None
        self._activate(predicate, pattern)
        self._strata[predicate].wake(wanted)
        return self._fixpoint(predicate)

    def aggregate(self, rule: Rule, bindings: Batch) -> tuple[list[Array], int]:
        is_envelope = rule.aggregates[-1].function == "sure"
        return (aggregate_spans if is_envelope else aggregate)(rule, bindings, self.spans)

    def probabilities(self, predicate: Predicate, rows: Array) -> Array:
        return self._infer(predicate, rows) if predicate in self.rule_set.undecided else (rows >= 0).astype(float)

    def _is_logged(self, predicate: Predicate) -> bool:
        return self.traced or predicate in self.rule_set.undecided

    def _loader(self, predicate: Predicate) -> MatrixLoader:
        if predicate not in self._loaders:
            self._loaders[predicate] = MatrixLoader(self.matrices[predicate](), predicate.arity, self.constants)
        return self._loaders[predicate]

    def _load_matrix(self, predicate: Predicate, pattern: Adornment, codes: Array | None) -> None:
        relation, loader = self.relation(predicate), self._loader(predicate)
        for columns, weights in loader.rows(*[codes if i in pattern else None for i in (0, 1)]):
            before = relation.size
            rows = relation.insert(columns, len(columns[0]))
            new = rows >= before
            if self._is_logged(predicate):
                facts = Facts(predicate, int(new.sum()), [], (), None if weights is None else weights[new])
                key = [columns[0][new]] if weights is not None and loader.is_exclusive else None
                self.derivation_log.add_facts(facts, rows[new], key)
        if not pattern:
            self._complete.add(predicate)

    def _activate(self, predicate: Predicate, pattern: Adornment) -> None:
        stratum, calls = self._strata[predicate], [(predicate, pattern)]
        for call in calls:
            if call in self._active:
                continue
            self._active.add(call)
            stratum.growing.add(demand_predicate(*call))
            for number, rule in enumerate(self.rule_set.rules[call[0]]):
                for magic_rule in magic_rules(rule, number, call[1], self.rule_set):
                    calls += [magic_rule.asks] if magic_rule.asks else []
                    stratum.growing.add(magic_rule.rule.head.predicate)
                    evaluation = SemiNaiveRule(magic_rule, stratum.growing, self, self.derivation_log.record)
                    for read in dict.fromkeys(evaluation.reads.values()):
                        stratum.readers[read].append(evaluation)
                    stratum.due[evaluation] = None

    def _fixpoint(self, predicate: Predicate) -> Work:
        stratum = self._strata[predicate]
        # Evaluating these first lets the joins be planned from their real sizes.
        for callee in stratum.callees:
            if callee in self._cheap and (work := self.demand(callee, (), [], 1)):
                yield work
        stratum.callees = []
        while stratum.due:
            due, stratum.due = stratum.due, {}
            for evaluation in due:
                head = evaluation.rule.head.predicate
                relation = self._relations[head]
                before = relation.size
                yield from evaluation.run()
                if relation.size > before:
                    stratum.wake(head)
        for member in self.rule_set.component[predicate]:
            if (member, ()) in self._active and self.relation(demand_predicate(member, ())).size:
                self._complete.add(member)
