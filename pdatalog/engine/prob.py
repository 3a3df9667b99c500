"""The values that `prob` binds, and what follows when some of them are only estimates.

An answer's probability is the one that the estimates give. Its interval comes from `language/envelopes.py`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import portion
from pdatalog.common.errors import BudgetError, Place
from pdatalog.common.probabilities import Probabilities, rounded
from pdatalog.common.values import canonical
from pdatalog.engine.evaluator import Candidates, Evaluator
from pdatalog.ground.batches import Batch, expansions
from pdatalog.ground.relation import Relation
from pdatalog.ground.spans import FIRST_HANDLE, Kind, SpanCalculator
from pdatalog.infer.problem import UNKNOWN_EVIDENCE
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule, auxiliary_atom
from pdatalog.language.syntax import Predicate, Prob, variables
lazy from pdatalog.language.envelopes import MAYBE, SIDES, Envelopes


class ProbReader:
    """Infers each atom once."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # The least trustworthy method that the atoms of each name have needed, if it is not exact.
        self.methods: dict[str, int] = {}
        self.gives_handles = False
        # For each row, its probability, and what stands for that in an envelope.
        self._values: dict[Predicate, Array] = {}

    def __call__(self, evaluator: Evaluator, predicate: Predicate, rows: Array) -> Array:
        known = self._values.get(predicate, np.zeros((0, 2)))
        if (shortfall := rows.max() + 1 - len(known)) > 0:
            known = self._values[predicate] = np.vstack([known, np.full((max(shortfall, len(known)), 2), np.nan)])
        derived = rows[rows >= 0]
        if len(missing := np.unique(derived[np.isnan(known[derived, 0])])):
            known[missing] = self._infer(evaluator, predicate, missing)
        values = np.zeros(len(rows))
        values[rows >= 0] = known[derived, int(self.gives_handles)]
        return values

    def _infer(self, evaluator: Evaluator, predicate: Predicate, rows: Array) -> Array:
        random = predicate in evaluator.grounder.rule_set.random
        settings = self.settings if random else Settings()
        # Nothing tells how much more inference the call will need.
        with portion(0.5):
            probability, lower, upper, method = evaluator.infer([(predicate, rows)], settings, given=random)[0]
        values = rounded(probability)[:, None].repeat(2, axis=1)
        if len(inexact := method.nonzero()[0]):
            self.methods[predicate.name] = max(self.methods.get(predicate.name, 0), int(method.max()))
            names = [(predicate, row) for row in rows[inexact].tolist()]
            ends = rounded(lower[inexact]), rounded(upper[inexact])
            codes = evaluator.grounder.spans.encode(names, *ends, Kind.SMOOTH)
            values[inexact, 1] = np.where(upper[inexact] > 0, FIRST_HANDLE + codes, 0)
        return values


def widened(questions: Sequence[Question], found: list[Candidates], evaluator: Evaluator) -> list[Candidates]:
    """The answers that were found with the estimates themselves, with intervals that allow for their errors."""
    if not (reader := cast(ProbReader, evaluator.prob_values)).methods:
        return found
    if questions[0].evidence or evaluator.analysis.observed():
        # It may rest on the estimates too.
        found = [each._replace(log_evidence=UNKNOWN_EVIDENCE) for each in found]
    analysis, methods = evaluator.analysis.asking(questions), dict[int, int]()
    for number, question in enumerate(questions):
        asked = [atom.predicate for atom in (question.atom, question.asked) if atom]
        readers = analysis.models.below(asked, analysis.rule_set) & analysis.rule_set.reads_prob
        rules = [rule for predicate in readers for rule in analysis.rule_set.rules[predicate]]
        inferred = [atom.predicate.name for rule in rules for goal, atom in rule.calls() if isinstance(goal, Prob)]
        if method := max((reader.methods.get(name, 0) for name in inferred), default=0):
            methods[number] = method
    if not methods:
        return found
    envelopes = Envelopes(analysis.rule_set, evaluator.facts, evaluator.replaced)
    pairs = [_enclosing(questions[number], envelopes, evaluator.questions_asked - number) for number in methods]
    weighted = [block.predicate for block in envelopes.facts if block.weights is not None]
    rule_set = analysis.rule_set.extended(envelopes.rules, weighted)
    for _, maybe in pairs:
        _refuse_unbound(maybe, rule_set)
    evaluator.extend(envelopes.rules, envelopes.facts, rule_set)
    reader.gives_handles = True
    ends = iter(evaluator.answer([each for pair in pairs for each in pair], reader.settings))
    reader.gives_handles = False
    for number, method in methods.items():
        place = questions[number].atom.place
        found[number] = _enclosed(found[number], next(ends), next(ends), method, evaluator.grounder.spans, place)
    return found


def _enclosing(question: Question, envelopes: Envelopes, number: int) -> list[Question]:
    """The questions for what is sure and for what may be. `number` is one that no other question has had."""
    atom, asked, positions = question.atom, question.asked, envelopes.estimated.positions
    if positions[atom.predicate]:
        # In a rule, the question's constants are compared with the spans and not looked up.
        head = auxiliary_atom(atom.predicate, f"question {number}", variables(atom), atom.place)
        envelopes.add({head.predicate: [Rule(head, (atom,), atom.place)]})
        atom = head
    if asked:
        loose = {each.arguments[position] for each in (atom, asked) for position in positions[each.predicate]}
        firm = [variable for variable in variables(asked) if variable not in loose]
        head = auxiliary_atom(asked.predicate, f"asked {number}", firm, atom.place)
        envelopes.rules.append(Rule(head, (envelopes.read(asked, MAYBE),), atom.place))
        asked = head
    return [question._replace(atom=envelopes.read(atom, side), asked=asked, rules=[]) for side in SIDES]


def _refuse_unbound(question: Question, rule_set: RuleSet) -> None:
    atom, asked, is_ready = question.atom, question.asked, rule_set.modes.is_ready
    if not is_ready(atom, set(variables(asked))) or (asked and not is_ready(asked, set())):
        message = "no interval can be given for this goal: a rule needs the value of a `prob` that is only estimated"
        raise BudgetError(message, atom.place, "use `--method exact`, and raise `--budget`")


def _enclosed(
    estimated: Candidates, sure: Candidates, maybe: Candidates, method: int, calculator: SpanCalculator, place: Place
) -> Candidates:
    """Each answer with the bounds of the rows that can stand for it. What only may be an answer has the estimate 0."""
    keys, possible = list(estimated.bindings.columns), maybe.bindings
    instances = Relation(len(keys))
    numbers, certain = (instances.insert(each.bindings.operands(keys), each.bindings.size) for each in (maybe, sure))
    lows = np.bincount(certain, sure.result.lower, instances.size)[numbers]
    for column in possible.columns.values():
        # A number that is merely imprecise still names its answer; one that may jump, such as a count, does not.
        lows[calculator.kinds(column) > Kind.SMOOTH] = 0
    lower, upper = estimated.result.probability.copy(), np.zeros(estimated.bindings.size)
    unmatched = np.ones(possible.size, bool)
    for answers, rows in _matches(estimated.bindings, possible, calculator, place) if estimated.bindings.size else ():
        np.minimum.at(lower, answers, lows[rows])
        np.add.at(upper, answers, maybe.result.upper[rows])
        unmatched[rows] = False
    lower = np.minimum(lower, upper)

    others = Relation(len(keys))
    shown = [_middles(possible.columns[key][unmatched], calculator) for key in keys]
    upper = np.append(upper, np.bincount(others.insert(shown, int(unmatched.sum())), maybe.result.upper[unmatched]))
    columns = {key: np.append(estimated.bindings.columns[key], others.column(i)) for i, key in enumerate(keys)}
    probability, lower = (np.append(each, np.zeros(others.size)) for each in (estimated.result.probability, lower))
    method = max(method, *(each.result.method.max(initial=0) for each in (estimated, sure, maybe)))
    result = Probabilities(probability, lower, upper.clip(probability, 1), np.full(len(upper), method, np.int8))
    return Candidates(Batch(len(upper), columns), result, estimated.log_evidence)


def _matches(answers: Batch, rows: Batch, calculator: SpanCalculator, place: Place) -> Iterator[tuple[Array, Array]]:
    """The pairs of an answer and a row that has its constants, or spans around them."""
    loose = [key for key in answers.columns if calculator.kinds(rows.columns[key]).any()]
    exact = [key for key in answers.columns if key not in loose]
    groups = Relation(len(exact))
    offered, wanted = (groups.insert(each.operands(exact), each.size) for each in (rows, answers))
    order, sizes = offered.argsort(), np.bincount(offered, minlength=groups.size)
    for lefts, places in expansions((sizes.cumsum() - sizes)[wanted], sizes[wanted], place):
        rights, fits = order[places], np.ones(len(lefts), bool)
        for key in loose:
            codes, spans = answers.columns[key][lefts], rows.columns[key][rights]
            (value, _), (low, high) = calculator.ends_of(codes), calculator.ends_of(spans)
            fits &= np.where(calculator.kinds(spans), (low <= value) & (value <= high), codes == spans)
        yield lefts[fits], rights[fits]


def _middles(codes: Array, calculator: SpanCalculator) -> Array:
    """Constants to show in place of the spans."""
    spans = calculator.kinds(codes).nonzero()[0]
    ends = zip(*[end.tolist() for end in calculator.ends_of(codes[spans])])
    middles = [canonical((low + high) / 2) if math.isfinite(low + high) else "?" for low, high in ends]
    codes[spans] = calculator.constants.encode(middles)
    return codes
