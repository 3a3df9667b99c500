"""Explains an answer: its best proofs, its event expression, and what it is most sensitive to."""

from contextlib import suppress

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.values import spell
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Instance, Provenance
from pdatalog.explain.assumptions import tied_to
from pdatalog.explain.derivations import Proof
from pdatalog.explain.explanation import Explanation, Sensitivity, Step, Tree
from pdatalog.explain.ranking import Ranking
from pdatalog.explain.why_not import WhyNot
from pdatalog.infer.gradient import slopes
from pdatalog.infer.problem import TooHard
from pdatalog.infer.settings import Settings
from pdatalog.infer.sieve import Sieve
from pdatalog.language.printing import text_of
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Not, Query, filled, variables
from pdatalog.results.answers import Answer
lazy from pdatalog.explain.classes import explain_model_atom

# Longer formulas are not read.
_MOST_CONJUNCTIONS_SHOWN = 12
_MOST_TERMS_SHOWN = 15
# Ground rules; expanding more is slow, and seldom gives a short formula.
_MOST_RULES_FOR_AN_EXPRESSION = 3000
_SENSITIVITIES_SHOWN = 5
# A share of the time budget, since the proofs matter more.
_BUDGET_FOR_SENSITIVITIES = 1 / 15
# A guess at the rate of derivatives, to give up before starting what cannot finish.
_EVENTS_PER_SECOND = 2500
# Characters, about one line of a terminal.
_LONGEST_RULE_SHOWN = 110
# A slope below this share of the answer is rounding.
_ROUNDING = 1e-12


def explain(engine: Engine, query: Query, proofs: int, settings: Settings) -> Explanation:
    question, settings = engine.analysis.question(query), settings._replace(floor=0.0, top=None)
    answers = engine.answer([question], settings._replace(top=1))[0]
    explanation = Explanation(answers[0] if answers else Answer(answers.query, {}, 0.0, 0.0, 0.0, "exact"))
    values = {variable.name: value for variable, value in zip(question.variables, explanation.answer.bindings.values())}
    atom = filled(question.atom, values)
    if atom.predicate in engine.analysis.models.by_predicate and not variables(atom):
        return explain_model_atom(engine, atom, explanation.answer)
    if explanation.answer.upper == 0:
        explanation.reasons = WhyNot(engine, query, settings).reasons()
        return explanation
    provenance = Provenance(engine, [question._replace(atom=atom, variables=())], settings, as_written=True)
    _Explainer(provenance).fill_in(explanation, proofs)
    return explanation


class _Explainer:
    def __init__(self, provenance: Provenance) -> None:
        provenance.prune()
        self._provenance, self._problem, self._program = provenance, provenance.problem, provenance.problem.program
        self._goal = int(provenance.problem.queries[0])

    def fill_in(self, explanation: Explanation, count: int) -> None:
        self._add_expression(explanation)
        with self._provenance.explaining():
            best, proved = Ranking(self._problem, self._lines(), self._provenance.settings).likeliest(count)
        explanation.proofs = [Tree(each.probability, self._steps(each.proof), each.is_exact) for each in best]
        explanation.ranked = None if proved == count else proved
        self._add_sensitivities(explanation, [rule for each in best for rule in each.proof.values()])

    def _add_expression(self, explanation: Explanation) -> None:
        if self._program.rule_count > _MOST_RULES_FOR_AN_EXPRESSION:
            return
        with suppress(TooHard):
            sieve = Sieve(self._problem)
            conjunctions = sieve.expression(self._goal)
            if len(conjunctions) <= _MOST_CONJUNCTIONS_SHOWN and all(conjunctions):
                explanation.evidence_probability = sieve.evidence_chance() if len(self._problem.observed) else None
                names = [sorted("not " * (e & 1) + self._event(e >> 1).text for e in each) for each in conjunctions]
                explanation.expression = names
                if len(terms := sieve.terms(conjunctions)) <= _MOST_TERMS_SHOWN:
                    explanation.terms = terms

    def _add_sensitivities(self, explanation: Explanation, used: list[int]) -> None:
        seconds = self._provenance.settings.seconds * _BUDGET_FOR_SENSITIVITIES

        def add(kept: Array) -> None:
            program, rules = self._program.keeping(kept), kept.nonzero()[0]
            events = (program.fails > 0).nonzero()[0]
            if len(events) > _EVENTS_PER_SECOND * seconds:
                raise TooHard(f"{len(events):,} derivatives")
            found = slopes(self._problem._replace(program=program), events, seconds)
            # Slopes are compared with the steepest, as all are tiny for a rare answer.
            relative = (abs(found) / (abs(found).max(initial=0) or 1)).round(9)
            ranking = (-relative).argsort(kind="stable")[:_SENSITIVITIES_SHOWN]
            noise = _ROUNDING * explanation.answer.probability
            explanation.sensitivities = [
                Sensitivity(self._event(rules[events[i]]), float(found[i]))
                for i in ranking
                if relative[i] and abs(found[i]) > noise
            ]

        with suppress(TooHard):
            if explanation.answer.method == "exact":
                add(np.ones(self._program.rule_count, bool))
                return
        explanation.sensitivities_are_exact = False
        with suppress(TooHard):
            add(self._within(used))

    def _within(self, used: list[int]) -> Array:
        """The mask of these rules, and of all that their negated goals, the evidence and the choices need."""
        program = self._program
        kept = mask_of(np.array(used, np.intp), program.rule_count)
        denied = program.reads[kept[program.readers] & (program.literals & 1 == 1)]
        return kept | (tied_to(self._problem, denied) | (program.choice >= 0))[program.heads]

    def _event(self, rule: int) -> Step:
        instance = self._provenance.instance(rule)
        return Step(0, self._head(instance), float(self._program.fires[rule]), place=instance.place)

    def _head(self, instance: Instance) -> str:
        return "not " * (instance.predicate.role == "inhibited") + self._provenance.head(instance)

    def _lines(self) -> Array:
        """For each rule, how many lines its goals take in a tree."""
        program = self._program
        shown, others = np.zeros(program.atom_count, bool), np.zeros(program.rule_count)
        for rule in (program.choice[program.heads] < 0).nonzero()[0].tolist():
            instance = self._provenance.instance(rule)
            shown[program.heads[rule]] = self._is_shown(instance)
            if isinstance(source := instance.origin.source, Rule):
                others[rule] = sum(not isinstance(goal, Atom) for goal in source.body)
        return others + np.bincount(program.readers, shown[program.reads] & (program.literals & 1 == 0), len(others))

    def _is_shown(self, instance: Instance) -> bool:
        predicate = instance.predicate
        return predicate.role in ("", "caused") and not self._provenance.analysis.is_inhibited(predicate)

    def _steps(self, proof: Proof) -> list[Step]:
        """The tree, depth first. An auxiliary predicate leaves only its goals, and a repeated atom only its name."""
        steps, shown = [], set[int]()
        pending: list[tuple[int, int | str]] = [(0, self._goal)]
        while pending:
            depth, item = pending.pop()
            if isinstance(item, str):
                steps.append(Step(depth, item))
                continue
            instance = self._provenance.instance(proof[item])
            source, goals = instance.origin.source, self._goals(instance, proof[item])
            if self._is_shown(instance):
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
        values = self._provenance.bindings(instance)
        atoms = (literal >> 1 for literal in self._program.body(rule) if not literal & 1)
        goals: list[int | str] = []
        for goal in source.body:
            if isinstance(goal, Atom):
                goals.append(next(atoms))
            elif isinstance(goal, Not) and isinstance(goal.goal, Atom) and goal.goal.predicate.role == "inhibited":
                goals.append("nothing inhibits it")
            else:
                given = ", ".join(f"{v.shown} = {spell(values[v.name])}" for v in variables(goal) if v.shown)
                has_auxiliary = any(atom.predicate.role for call, atom in source.calls() if call is goal)
                written = f"{goal.place.text}, with {given}" if given else goal.place.text
                goals.append(written if has_auxiliary else text_of(filled(goal, values)))
        return goals
