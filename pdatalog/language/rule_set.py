"""Rules by predicate, with their strata and what each predicate depends on."""

from collections.abc import Iterable, Sequence

from pdatalog.common.graphs import ordered_components
from pdatalog.language.builtins import FAILS_ON_MIXED, FUNCTIONS, PARTIAL, SAFE, TESTS
from pdatalog.language.modes import Modes
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Builtin, Not, Operation, Predicate, Prob, variables, walk


class RuleSet:
    """It can grow by predicates that the earlier ones do not call, such as those of a query."""

    def __init__(self) -> None:
        self.rules: dict[Predicate, list[Rule]] = {}
        self.modes = Modes(self.rules)
        # The predicates that are recursive with each one, itself included.
        self.component: dict[Predicate, tuple[Predicate, ...]] = {}
        self.random: set[Predicate] = set()
        # Those whose truth grounding cannot settle: the random ones, and those with recursive negation.
        self.undecided: set[Predicate] = set()
        self.reads_prob: set[Predicate] = set()
        # How easily a call can end in an error, from 0 for not at all. Riskier calls wait for their guards.
        self.risk: dict[Predicate, int] = {}

    def add_weighted(self, predicates: Iterable[Predicate]) -> None:
        """Declare predicates with weighted facts, before adding the rules that read them."""
        self.random.update(predicates)
        self.undecided |= self.random

    def add(self, rules: Iterable[Rule]) -> list[tuple[Predicate, ...]]:
        """Returns the new components, callees first."""
        new: dict[Predicate, list[Rule]] = {}
        for rule in rules:
            new.setdefault(rule.head.predicate, []).append(rule)
        self.rules.update(new)
        components = [tuple(members) for members in ordered_components({each: self.callees(each) for each in new})]
        for component in components:
            self.component.update(dict.fromkeys(component, component))
            self._classify(component)
            self.modes.admit(component)
        return components

    def extended(self, rules: Sequence[Rule], weighted: Iterable[Predicate] = ()) -> RuleSet:
        """A rule set that also has these rules. This one stays as it is."""
        if not rules:
            return self
        rule_set = RuleSet()
        rule_set.rules, rule_set.component, rule_set.risk = self.rules.copy(), self.component.copy(), self.risk.copy()
        rule_set.random, rule_set.undecided = self.random.copy(), self.undecided.copy()
        rule_set.reads_prob = self.reads_prob.copy()
        rule_set.modes = Modes(rule_set.rules, self.modes)
        rule_set.add_weighted(weighted)
        rule_set.add(rules)
        return rule_set

    def callees(self, predicate: Predicate) -> list[Predicate]:
        return list(dict.fromkeys(atom.predicate for rule in self.rules.get(predicate, ()) for _, atom in rule.calls()))

    def is_recursive(self, rule: Rule, callee: Predicate) -> bool:
        return self.component.get(callee) is self.component[rule.head.predicate]

    def _classify(self, component: tuple[Predicate, ...]) -> None:
        random = not self.random.isdisjoint(component)
        undecided = reads_prob = False
        risk = SAFE
        for predicate in component:
            for rule in self.rules[predicate]:
                random |= rule.is_random
                risk = max(risk, _risk(rule))
                passes_doubt_on = not rule.aggregates
                for goal, atom in rule.calls():
                    callee = atom.predicate
                    risk = max(risk, self.risk.get(callee, 0))
                    reads_prob |= isinstance(goal, Prob) or callee in self.reads_prob
                    if passes_doubt_on and not isinstance(goal, Prob):
                        random |= callee in self.random
                        undecided |= callee in self.undecided
                        undecided |= isinstance(goal, Not) and self.is_recursive(rule, callee)
        self.risk.update(dict.fromkeys(component, risk))
        self.random.update(component if random else ())
        self.undecided.update(component if random or undecided else ())
        self.reads_prob.update(component if reads_prob else ())


def _risk(rule: Rule) -> int:
    """That of its weight and its built-ins. Those on spans are in no table."""
    risks = [PARTIAL if rule.weight and variables(rule.weight) else SAFE]
    for node in walk(*[goal for goal in rule.body if isinstance(goal, Builtin)]):
        if isinstance(node, Builtin):
            risks.append(TESTS[node.operator].risk if node.operator in TESTS else FAILS_ON_MIXED)
        elif isinstance(node, Operation):
            risks.append(FUNCTIONS[node.operator].risk if node.operator in FUNCTIONS else PARTIAL)
    return max(risks)
