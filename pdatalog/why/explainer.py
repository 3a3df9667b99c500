"""Explains an answer: its best proofs, its event expression, and what it is most sensitive to."""

import math
from contextlib import suppress
from itertools import islice

import numpy as np

from pdatalog.answers import Answer
from pdatalog.arrays import Array, mask_of
from pdatalog.engine import Engine
from pdatalog.infer.events import events_of, slopes
from pdatalog.infer.problem import ImpossibleEvidence, TooHard
from pdatalog.infer.proofs import Proof, ProofSearch
from pdatalog.infer.settings import Settings
from pdatalog.infer.sieve import Conjunction, Sieve
from pdatalog.infer.solver import solve
from pdatalog.language.printing import text_of
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Constant, Not, Query, filled, variables
from pdatalog.values import spell
from pdatalog.why.explanation import Explanation, Sensitivity, Step, Tree
from pdatalog.why.failure import Diagnosis
from pdatalog.why.trace import Instance, Trace

_MOST_CONJUNCTIONS_SHOWN = 12
_MOST_TERMS_SHOWN = 15
_MOST_RULES_FOR_AN_EXPRESSION = 3000
_MOST_EVENTS_FOR_SENSITIVITY = 5000
_SENSITIVITIES_SHOWN = 5
_SECONDS_FOR_EXTRAS = 2.0
# Shared events, negation and evidence can reorder proofs, so more are weighed than are shown.
_CANDIDATES_PER_PROOF = 3
_LONGEST_RULE_SHOWN = 110


def explain(engine: Engine, query: Query, proofs: int, settings: Settings) -> Explanation:
    question, settings = engine.analysis.question(query), settings._replace(floor=0.0, top=None)
    answers = engine.answer([question], settings._replace(top=1))[0]
    explanation = Explanation(answers[0] if answers else Answer(answers.query, {}, 0.0, 0.0, 0.0, "exact"))
    values = {variable.name: value for variable, value in zip(question.variables, explanation.answer.bindings.values())}
    atom = filled(question.atom, values)
    if atom.predicate in engine.analysis.models.by_predicate and not variables(atom):
        from pdatalog.why.classes import explain_class

        document, name, *_ = (term.value for term in atom.arguments if isinstance(term, Constant))
        posterior = engine.models.posterior(atom.predicate)
        return explain_class(posterior, explanation.answer, document, name, atom.predicate.arity == 2)
    if explanation.answer.upper == 0:
        explanation.reasons = Diagnosis(engine, query, settings).reasons()
        return explanation
    trace = Trace(engine, [question._replace(atom=atom, variables=())], settings, as_written=True)
    _Explainer(trace).fill_in(explanation, proofs)
    return explanation


class _Explainer:
    def __init__(self, trace: Trace) -> None:
        trace.prune()
        self._trace, self._problem, self._program = trace, trace.problem, trace.problem.program
        self._goal = int(trace.problem.queries[0])

    def fill_in(self, explanation: Explanation, count: int) -> None:
        program, problem = self._program, self._problem
        conjunctions = self._add_expression(explanation)
        # Whatever the evidence denies cannot be part of a proof, and an event that it confirms costs nothing.
        truths = problem.evidence[program.heads]
        chances = np.where(truths == 0, 0, np.where((truths == 1) & (program.fires > 0), 1, program.fires))
        chances[program.readers[(program.literals & 1 == 1) & (problem.evidence[program.reads] == 1)]] = 0
        search = ProofSearch(program, self._goal, chances)
        plain = not (len(problem.observed) or (program.literals & 1).any() or (program.choice >= 0).any())
        if plain and conjunctions:
            found = [search.within({event >> 1 for event in each}) for each in conjunctions[::-1][:count]]
            proofs = [proof for proof in found if proof]
        else:
            linear = plain and program.lengths.max(initial=0) <= 2
            proofs = list(islice(search.ranked(), count * (1 if linear else _CANDIDATES_PER_PROOF)))
        assumed = [search.assumptions(proof) for proof in proofs]
        products = [Tree(math.prod(program.fires[list(each)].tolist()), []) for each in assumed]
        weighed = zip(products if plain else self._weigh(assumed), proofs)
        possible = [(tree, proof) for tree, proof in weighed if tree.probability or not tree.is_exact]
        best = sorted(possible, key=lambda pair: -pair[0].probability)[:count]
        explanation.proofs = [tree._replace(steps=self._steps(proof)) for tree, proof in best]
        self._add_sensitivities(explanation, [rule for _, proof in best for rule in proof.values()])

    def _add_expression(self, explanation: Explanation) -> list[Conjunction]:
        if self._program.rule_count > _MOST_RULES_FOR_AN_EXPRESSION:
            return []
        with suppress(TooHard):
            sieve = Sieve(self._problem)
            conjunctions = sieve.expression(self._goal)
            if len(conjunctions) <= _MOST_CONJUNCTIONS_SHOWN and all(conjunctions):
                explanation.evidence_probability = sieve.evidence_chance() if len(self._problem.observed) else None
                names = [sorted("not " * (e & 1) + self._event(e >> 1).text for e in each) for each in conjunctions]
                explanation.expression = names
                if len(terms := sieve.terms(conjunctions)) <= _MOST_TERMS_SHOWN:
                    explanation.terms = terms
            return conjunctions
        return []

    def _weigh(self, assumed: list[frozenset[int]]) -> list[Tree]:
        """For each proof, the probability that its events happen and its negated goals hold."""
        program, used = self._program, np.array(sorted(frozenset[int]().union(*assumed)), np.intp)
        rules = used[program.fails[used] > 0]
        explicit = events_of(self._problem, rules, least=0).problem
        event_of = dict(zip(rules.tolist(), explicit.queries.tolist()))
        larger = explicit.program
        for own in assumed:
            body = [2 * event_of[rule] for rule in own if rule in event_of]
            body += [literal for rule in own for literal in self._program.body(rule) if literal & 1]
            larger = larger.extended(np.ones(1, int), list(np.array(body)[:, None]), np.ones(1), np.full(1, -1))
        queries = np.arange(explicit.program.atom_count, larger.atom_count, dtype=np.int32)
        with self._trace.explaining():
            result = solve(explicit.over(larger)._replace(queries=queries), self._trace.settings)
        return [Tree(chance, [], not method) for chance, method in zip(result.probability.tolist(), result.method)]

    def _add_sensitivities(self, explanation: Explanation, used: list[int]) -> None:
        def add(kept: Array) -> None:
            program, rules = self._program.keeping(kept), kept.nonzero()[0]
            events = (program.fails > 0).nonzero()[0]
            found = slopes(self._problem._replace(program=program), events, _SECONDS_FOR_EXTRAS)
            ranking = (-abs(found).round(9)).argsort(kind="stable")[:_SENSITIVITIES_SHOWN]
            explanation.sensitivities = [
                Sensitivity(self._event(rules[events[i]]), float(found[i])) for i in ranking if abs(found[i]) > 1e-12
            ]

        with suppress(TooHard):
            if explanation.answer.method == "exact" and (self._program.fails > 0).sum() <= _MOST_EVENTS_FOR_SENSITIVITY:
                add(np.ones(self._program.rule_count, bool))
                return
        explanation.sensitivities_are_exact = False
        with suppress(TooHard, ImpossibleEvidence):
            if not len(self._problem.observed) and len(used) <= _MOST_EVENTS_FOR_SENSITIVITY:
                add(mask_of(np.array(used, np.intp), self._program.rule_count))

    def _event(self, rule: int) -> Step:
        instance = self._trace.instance(rule)
        return Step(0, self._head(instance), float(self._program.fires[rule]), place=instance.place)

    def _head(self, instance: Instance) -> str:
        return "not " * (instance.predicate.role == "inhibited") + self._trace.head(instance)

    def _steps(self, proof: Proof) -> list[Step]:
        """The tree, depth first. A helper predicate leaves only its goals, and a repeated atom only its name."""
        steps, shown = [], set[int]()
        pending: list[tuple[int, int | str]] = [(0, self._goal)]
        while pending:
            depth, item = pending.pop()
            if isinstance(item, str):
                steps.append(Step(depth, item))
                continue
            instance = self._trace.instance(proof[item])
            source, goals = instance.origin.source, self._goals(instance, proof[item])
            if instance.predicate.role in ("", "caused") and not self._trace.analysis.is_inhibited(instance.predicate):
                if item in shown and goals:
                    steps.append(Step(depth, self._head(instance), rule="as above"))
                    continue
                shown.add(item)
                weights = instance.block.weights
                weight = None if weights is None or weights[instance.row] == 1 else float(weights[instance.row])
                cited = " ".join(source.place.text.split()) if isinstance(source, Rule) and source.body else None
                cited = cited and cited[:_LONGEST_RULE_SHOWN] + "..." * (len(cited) > _LONGEST_RULE_SHOWN)
                steps.append(Step(depth, self._head(instance), weight, cited, instance.place))
                depth += 1
            pending += [(depth, goal) for goal in reversed(goals)]
        return steps

    def _goals(self, instance: Instance, rule: int) -> list[int | str]:
        """The atom of each positive goal, and the text of each other one."""
        source = instance.origin.source
        if not isinstance(source, Rule) or source.aggregates:
            return []
        values = self._trace.bindings(instance)
        atoms = (literal >> 1 for literal in self._program.body(rule) if not literal & 1)
        goals: list[int | str] = []
        for goal in source.body:
            if isinstance(goal, Atom):
                goals.append(next(atoms))
            elif isinstance(goal, Not) and isinstance(goal.goal, Atom) and goal.goal.predicate.role == "inhibited":
                goals.append("nothing inhibits it")
            else:
                given = ", ".join(f"{v.shown} = {spell(values[v.name])}" for v in variables(goal) if v.shown)
                has_helper = any(atom.predicate.role for own, atom in source.calls() if own is goal)
                goals.append(
                    f"{goal.place.text}{', with ' * bool(given)}{given}"
                    if has_helper
                    else text_of(filled(goal, values))
                )
        return goals
