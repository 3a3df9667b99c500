"""A whole program, normalised and checked."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from pdatalog.common.errors import Error, Place, ProgramError, UsageError, raise_first, suggestion
from pdatalog.common.graphs import ordered_components
from pdatalog.common.values import Number
from pdatalog.language import bulk, checks
from pdatalog.language.arithmetic import evaluate_constant
from pdatalog.language.models import CORPUS_RELATIONS, Models
from pdatalog.language.normalise import Normaliser, parameter_misuse
from pdatalog.language.questions import Question, question
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.syntax import (
    Atom,
    Clause,
    Evidence,
    Exclusive,
    Expression,
    FactRun,
    Facts,
    Input,
    Param,
    Parameter,
    Predicate,
    Query,
    Statement,
    UnknownFails,
    Unreadable,
    UsesCorpus,
    Variable,
    open_atom,
    resolve_parameters,
    subject_of,
    variables,
    walk,
)
from pdatalog.language.tunables import unlearned


class Observations(NamedTuple):
    """The relation `listing` has the atoms of `subject` that are observed to have this truth value."""

    listing: Predicate
    subject: Predicate
    truth: bool
    # The first statement that observes one, and its atom.
    place: Place
    mention: Place


class CheckedProgram:
    """`errors` are faults now. `gaps` are faults only if nothing more is added before the next query."""

    def __init__(
        self,
        statements: Sequence[Statement],
        tables: Sequence[Facts],
        settings: Mapping[str, Number],
        empty: Collection[str] = (),
    ) -> None:
        """`empty` names the predicates that were given a table with no rows and no columns."""
        self.statements = statements
        self.errors: list[Error] = []
        self.gaps: list[Error] = []
        # The parameters that others define, with their formulas.
        self.derived: dict[str, Expression] = {}
        self.parameters = self._parameters(settings)
        self.exclusive = self._exclusive_keys()
        self.inputs = list(dict.fromkeys(self.all(Input)))
        clauses = self.all(Clause)
        # What keeps a sound program from running until it has been fitted.
        self.unlearned = list(unlearned(clauses))
        heads = [head for clause in clauses for head in clause.heads]
        inhibited = {head.atom.predicate: head.atom.place for head in heads if head.inhibits}
        self.normaliser = Normaliser(self.parameters, self.exclusive, inhibited)
        for statement in statements:
            with checks.collecting(self.errors):
                if isinstance(statement, Clause):
                    self.normaliser.add_clause(statement)
                elif isinstance(statement, Evidence):
                    self.normaliser.add_evidence(statement)
                elif isinstance(statement, FactRun):
                    self.check_names(statement)
        self.models = Models(statements, self.normaliser, self.parameters)
        self.uses_corpus = bool(self.all(UsesCorpus))
        self.rules = self.normaliser.rules
        self.facts = [facts for run in self.all(FactRun) for facts in run.facts] + list(tables)
        self.evidence = self._evidence()

        self.defined = {head.atom.predicate for head in heads}
        self.defined.update([facts.predicate for facts in self.facts], [table.predicate for table in self.inputs])
        self.errors += self.models.errors + self.models.redefined(self.defined | self.exclusive.keys())
        self.stated = frozenset(self.defined)
        self.defined.update(self.models.by_predicate, CORPUS_RELATIONS if self.uses_corpus else ())
        weighted = [facts.predicate for facts in self.facts if facts.weights is not None]
        weighted += [table.predicate for table in self.inputs if table.weight]
        weighted += [predicate for predicate, model in self.models.by_predicate.items() if model.is_probabilistic]
        self.rule_set = RuleSet()
        self.rule_set.add_weighted(map(self.normaliser.stored_as, [*weighted, *self.exclusive]))
        self.rule_set.add(self.rules)
        unstratified = [error for rule in self.rules for error in checks.stratum_faults(rule, self.rule_set)]
        self.is_stratified = not unstratified
        self.errors += unstratified + checks.unbound_variables(self.rule_set) + self.models.faults(self.rule_set)
        self._lenient = bool(self.all(UnknownFails))
        self._excused = {name for statement in self.all(Unreadable) for name in statement.names}
        self._excused.update(empty)
        self.gaps += self._undefined(self.uses()) + self._evidence_faults() + self.models.gaps

    def all[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [statement for statement in self.statements if isinstance(statement, kind)]

    def uses(self) -> list[tuple[Predicate, Place | None]]:
        """Every mention of a predicate in a body, in evidence or in a directive."""
        calls = [(atom.predicate, atom.place) for rule in self.rules for _, atom in rule.calls()]
        keyed = [(statement.predicate, statement.place) for statement in self.all(Exclusive)]
        return [*calls, *((each.subject, each.mention) for each in self.evidence), *self.models.uses(), *keyed]

    def observed(self) -> list[Predicate]:
        """The predicates of the program's own evidence."""
        return [each.subject for each in self.evidence]

    def is_inhibited(self, predicate: Predicate) -> bool:
        return self.normaliser.stored_as(predicate) != predicate

    def check_names(self, run: FactRun) -> None:
        for name in sorted(run.names.intersection(self.parameters)):
            raise parameter_misuse(name, bulk.find_name(run, name))

    def question(self, query: Query, given: tuple[Variable, ...] = ()) -> Question:
        """The query in normal form, for a caller that will fill in the variables `given`. Raises its first fault."""
        asked = question(query, self.parameters, given)
        atoms = [node for node in walk(query.goal, query.given, query.condition) if isinstance(node, Atom)]
        raise_first(self._undefined([(atom.predicate, atom.place) for atom in atoms]))
        rule_set = self.rule_set.extended(asked.rules)
        evidence = [atom for atom, _ in asked.evidence]
        calls: list[tuple[Atom, tuple[Variable, ...]]] = [(asked.asked, ())] if asked.asked else []
        calls += [(asked.atom, variables(asked.asked) + given), *((atom, given) for atom in evidence)]
        for atom, bound in calls:
            if not rule_set.modes.is_ready(atom, set(bound)):
                raise rule_set.modes.explain(atom, bound)
        raise_first(checks.circular_evidence([(atom.predicate, atom.place) for atom in evidence], rule_set))
        return asked

    def asking(self, questions: Sequence[Question]) -> CheckedProgram:
        """A copy whose `rule_set` also has the rules of these questions. A query never changes its program."""
        rules = {question.rules[0].head.predicate: question.rules for question in questions if question.rules}
        analysis = copy(self)
        analysis.rule_set = self.rule_set.extended([rule for group in rules.values() for rule in group])
        return analysis

    def _parameters(self, settings: Mapping[str, Number]) -> dict[str, Number]:
        declared: dict[str, Param] = {}
        for param in self.all(Param):
            first = declared.setdefault(param.name, param)
            if first.value != param.value:
                hint = f"it is first declared at {first.place}; to change it, use `--set` or `params=`"
                self.errors.append(ProgramError(f"`{param.name}` is declared twice", param.place, hint))
        for name in sorted(settings.keys() - declared.keys()):
            hint = suggestion(name, declared) or f"declare it: `@param {name} = {settings[name]}.`"
            self.gaps.append(UsageError(f"the program has no parameter `{name}`", hint=hint))

        formulas = {name: resolve_parameters(param.value, declared) for name, param in declared.items()}
        needs = {name: [n.name for n in walk(f) if isinstance(n, Parameter)] for name, f in formulas.items()}
        self.derived = {name: formulas[name] for name in declared if needs[name] and name not in settings}
        values: dict[str, Number] = dict.fromkeys(declared, 0)
        for name, *others in ordered_components(needs):
            place = declared[name].place
            with checks.collecting(self.errors):
                if others or name in needs[name]:
                    raise ProgramError(f"`{name}` is defined by itself", place, "give it a number")
                values[name] = settings[name] if name in settings else evaluate_constant(formulas[name], values, place)
        return values

    def _exclusive_keys(self) -> dict[Predicate, tuple[int, ...]]:
        keys: dict[Predicate, tuple[int, ...]] = {}
        for predicate, key, place in self.all(Exclusive):
            if keys.setdefault(predicate, key) != key:
                self.errors.append(ProgramError(f"`{predicate}` has two exclusive keys", place, "keep one"))
        return keys

    def _undefined(self, uses: list[tuple[Predicate, Place | None]]) -> list[ProgramError]:
        missing: dict[Predicate, Place | None] = {}
        for use, place in uses:
            if not (use.role or use in self.defined or use.name in self._excused or self._lenient):
                missing.setdefault(use, place)
        return checks.undefined(missing, self.defined)

    def _evidence(self) -> list[Observations]:
        sources = [(rule.head.predicate, rule.place, rule.head.place) for rule in self.rules]
        sources += [(facts.predicate, facts.place, facts.place) for facts in self.facts if facts.place]
        found: dict[Predicate, Observations] = {}
        for listing, place, mention in sources:
            if role := subject_of(listing):
                found.setdefault(listing, Observations(listing, role.subject, role.truth, place, mention))
        return list(found.values())

    def _evidence_faults(self) -> list[ProgramError]:
        modes = self.rule_set.modes
        listings = [open_atom(each.listing, each.place) for each in self.evidence]
        unbound = [modes.explain(listing) for listing in listings if not modes.is_ready(listing, set())]
        read = [(predicate, each.place) for each in self.evidence for predicate in (each.subject, each.listing)]
        return unbound[:1] + checks.circular_evidence(read, self.rule_set)
