"""Which statements can join a sound program without making it unsound, so that nothing need be analysed again."""

from pdatalog.common.errors import Error
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.modes import Modes
from pdatalog.language.normalise import Normaliser
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Clause, Evidence, FactRun, Predicate, Prob, Query, Statement, subject_of


class Admission:
    """It stays right as statements that it `admits` are added."""

    def __init__(self, program: CheckedProgram) -> None:
        self._program, rule_set, models = program, program.rule_set, program.models
        watchers = [rule.head.predicate for rule in program.rules if _needs_settled_goals(rule)]
        # Those for which it matters whether they are uncertain, and what they read.
        self._watched = models.below([*watchers, *models.by_predicate], rule_set)
        self._needy = {predicate for predicate in rule_set.rules if not rule_set.modes.can_call(predicate, ())}

    def admits(self, statement: Statement) -> bool:
        """If not, it may still be right."""
        try:
            if isinstance(statement, FactRun):
                self._program.check_names(statement)
                return all(self.admits_facts(each.predicate, each.weights is not None) for each in statement.facts)
            normaliser = Normaliser(self._program.parameters, self._program.exclusive, {})
            if isinstance(statement, Clause) and not any(head.inhibits for head in statement.heads):
                normaliser.add_clause(statement)
            elif isinstance(statement, Evidence):
                normaliser.add_evidence(statement)
            else:
                return isinstance(statement, Query)
        except Error:
            return False
        return all(map(self._admits_rule, normaliser.rules))

    def admits_facts(self, predicate: Predicate, are_weighted: bool) -> bool:
        return not are_weighted or predicate not in self._watched or predicate in self._program.rule_set.random

    def _admits_rule(self, rule: Rule) -> bool:
        head, callees = rule.head.predicate, [atom.predicate for _, atom in rule.calls()]
        if _needs_settled_goals(rule) or not self._needy.isdisjoint([head, *callees]) or Modes({}).unbound(rule):
            return False
        return head not in self._watched if callees else self.admits_facts(head, rule.is_random)


def _needs_settled_goals(rule: Rule) -> bool:
    observes = subject_of(rule.head.predicate) is not None and bool(rule.body)
    return observes or bool(rule.aggregates) or any(isinstance(goal, Prob) for goal in rule.body)
