"""The classifiers that a program declares, checked and in normal form."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pdatalog.common.errors import Error, Place, ProgramError, suggestion
from pdatalog.common.values import Number
from pdatalog.language.chains import Chain, chain_of
from pdatalog.language.checks import collecting
from pdatalog.language.normalise import Normaliser
from pdatalog.language.rule_set import RuleSet
from pdatalog.language.rules import Rule, atom_of, auxiliary_atom
from pdatalog.language.syntax import (
    Atom,
    Edges,
    Expression,
    Feature,
    Goal,
    Model,
    Not,
    Output,
    Predicate,
    Prob,
    Statement,
    is_parameter,
    variables,
    walk,
)
from pdatalog.language.variants import FeatureVariant, ModelVariant, feature_variant, model_variant

DOCUMENTS, LABELS, SUBCATEGORIES = Predicate("doc", 1), Predicate("label", 2), Predicate("subcategory", 2)
LINKS = Predicate("link", 2)
# A program's own predicates of these names replace the corpus's.
CORPUS_EXTRAS = (*(Predicate(name, 3) for name in ("word_pair", "character_run", "subword")), Predicate("stem", 2))
CORPUS_RELATIONS = (
    DOCUMENTS,
    LABELS,
    SUBCATEGORIES,
    LINKS,
    Predicate("crosslink", 2),
    *(Predicate(name, 3) for name in ("term", "link_at", "category_term", "vector", "category_vector", "score")),
    *CORPUS_EXTRAS,
)


class FeatureRule(NamedTuple):
    rule: Rule
    chain: Chain
    describes_classes: bool

    @property
    def others(self) -> list[Atom]:
        """What it reads besides its own model."""
        return [atom for _, atom in self.rule.calls() if atom is not self.chain.model_goal]


class FeatureGroup(NamedTuple):
    """All the rules of one feature name."""

    variant: FeatureVariant
    rules: list[FeatureRule]


@dataclass
class Declaration:
    predicate: Predicate
    labels: Predicate
    variant: ModelVariant
    place: Place
    features: dict[str, FeatureGroup] = field(default_factory=dict)
    # The auxiliary relations that hold the rows of `@spread` and `@hierarchy`.
    edges: dict[str, Predicate] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    # Whether a parameter stands in one of its own directives.
    has_parameter: bool = False

    @property
    def is_probabilistic(self) -> bool:
        return self.predicate.arity == 2

    def feature_rules(self) -> Iterator[FeatureRule]:
        return (each for view in self.features.values() for each in view.rules)


class Models:
    """Their auxiliary rules go to the normaliser."""

    def __init__(self, statements: Sequence[Statement], normaliser: Normaliser, parameters: Mapping[str, Number]):
        self.by_predicate: dict[Predicate, Declaration] = {}
        self.output: Output | None = None
        self.errors: list[Error] = []
        self.gaps: list[Error] = []
        self._normaliser, self._parameters = normaliser, parameters
        self._by_name: dict[str, Declaration] = {}
        adders = {Model: self._add_model, Feature: self._add_feature, Edges: self._add_edges, Output: self._add_output}
        directives = [statement for statement in statements if type(statement) in adders]
        for statement in sorted(directives, key=lambda statement: not isinstance(statement, Model)):
            with collecting(self.errors):
                adders[type(statement)](statement)  # type: ignore[operator]

    def uses(self) -> list[tuple[Predicate, Place | None]]:
        found: list[tuple[Predicate, Place | None]] = [self.output] if self.output else []
        for model in self.by_predicate.values():
            found.append((model.labels, model.place))
            found += [(atom.predicate, atom.place) for each in model.feature_rules() for _, atom in each.rule.calls()]
        return found

    def redefined(self, defined: Collection[Predicate]) -> list[ProgramError]:
        return [
            ProgramError(f"`{predicate}` is a model, and has clauses too", model.place, f"add to `{model.labels.name}`")
            for predicate, model in self.by_predicate.items()
            if predicate in defined
        ]

    def below(self, roots: Collection[Predicate], rule_set: RuleSet) -> set[Predicate]:
        """These predicates and all that they read, through rules and through models."""
        reached, pending = set(roots), list(roots)
        for predicate in pending:
            read = rule_set.callees(predicate)
            if model := self.by_predicate.get(predicate):
                read += [atom.predicate for each in model.feature_rules() for _, atom in each.rule.calls()]
                read += [model.labels, *model.edges.values()]
            pending += set(read) - reached
            reached.update(read)
        return reached

    def faults(self, rule_set: RuleSet) -> list[ProgramError]:
        return [fault for model in self.by_predicate.values() for fault in self._faults(model, rule_set)]

    def _faults(self, model: Declaration, rule_set: RuleSet) -> Iterator[ProgramError]:
        name, modes = model.predicate.name, rule_set.modes
        inputs = [(model.labels, model.place, False)]
        inputs += [(auxiliary, model.places[directive], False) for directive, auxiliary in model.edges.items()]
        for auxiliary in model.edges.values():
            yield from filter(None, map(modes.unbound, rule_set.rules[auxiliary]))
        for rule, chain, _ in model.feature_rules():
            goals = [(goal, atom) for goal, atom in rule.calls() if goal is not chain.model_goal]
            inputs += [(atom.predicate, goal.place, isinstance(goal, Prob)) for goal, atom in goals]
            if unbound := modes.unbound(rule._replace(weight=chain.weight)):
                yield unbound
            elif (tail := chain.tail) and not (chain.path.is_safe(modes) and tail.is_safe(modes, [tail.start])):
                hint = "lead from the document to its neighbours with certain goals, as in `link(D, N) & topic(N, C)`"
                yield ProgramError("nothing lists the neighbours of this feature", rule.place, hint)
        for predicate, place, through_prob in inputs:
            if model.predicate in self.below([predicate], rule_set):
                hint = f"only a feature can read its model, directly, as in `link(D, N) & {name}(N, C)`"
                yield ProgramError(f"`{name}` depends on itself here", place, hint)
            elif predicate in rule_set.undecided and not through_prob:
                hint = "read its probability with `P = prob(goal)`; a feature can count that with `* P`"
                yield ProgramError(f"`{name}` needs certain rows, and these are uncertain", place, hint)

    def _add_model(self, model: Model) -> None:
        variant = model_variant(model.settings, self._parameters)
        name = model.predicate.name
        if first := self._by_name.get(name):
            hint = f"it is first declared at {first.place}"
            raise ProgramError(f"the model `{name}` is declared twice", model.place, hint)
        if variant.method == "megadocument" and model.predicate.arity == 2:
            raise ProgramError("megadocuments give no probabilities", model.place, f"write `{name}(Doc, Class, Score)`")
        declaration = Declaration(model.predicate, model.labels, variant, model.place)
        declaration.has_parameter = self._names_parameter(*[each.value for each in model.settings])
        self.by_predicate[model.predicate] = self._by_name[name] = declaration

    def _model_named(self, name: str, place: Place) -> Declaration | None:
        if name not in self._by_name:
            hint = suggestion(name, self._by_name) or f"declare it: `@model {name}(Doc, Class) from label.`"
            self.gaps.append(ProgramError(f"there is no model `{name}`", place, hint))
        return self._by_name.get(name)

    def _add_feature(self, feature: Feature) -> None:
        if (model := self._model_named(feature.model, feature.place)) is None:
            return
        normaliser, name = self._normaliser, feature.head.predicate.name
        head, factors = normaliser.resolve(feature.head), tuple(map(normaliser.resolve, feature.factors))
        body = normaliser.body(normaliser.resolve(feature.body), variables(head, *factors), head.predicate, counts=True)
        rule = Rule(normaliser.flatten(head, body), tuple(body), feature.place)
        readings = [goal for goal in body if (atom := atom_of(goal)) and atom.predicate == model.predicate]
        for goal in readings:
            if isinstance(goal, (Not, Prob)) or goal is not readings[0] or not model.is_probabilistic:
                hint = f"read a model of two arguments in one plain goal, as in `link(D, N) & {feature.model}(N, C)`"
                raise ProgramError("a feature cannot read its own model like this", goal.place, hint)
        variant = feature_variant(feature.settings, self._parameters, model.variant)
        describes_classes = variant.of == "class"
        if readings and (describes_classes or variant.view == "given"):
            raise ProgramError("a feature with this option cannot read its model", readings[0].place, "remove one")
        if variant.view == "given" and head.predicate.arity != 2:
            raise ProgramError("given scores have one class each", head.place, f"write `{name}(D, C) * Score`")
        variant = variant._replace(of="document")
        view = model.features.setdefault(name, FeatureGroup(variant, []))
        if variant != view.variant and variant != FeatureVariant():
            if view.variant != FeatureVariant():
                raise ProgramError(f"the rules of `{name}` have different options", head.place, "state them once")
            view = model.features[name] = view._replace(variant=variant)
        settings = [each.value for each in feature.settings]
        model.has_parameter |= self._names_parameter(feature.head, feature.body, *feature.factors, *settings)
        chain = chain_of(rule, factors, atom_of(readings[0]) if readings else None)
        view.rules.append(FeatureRule(rule, chain, describes_classes))

    def _add_edges(self, edges: Edges) -> None:
        if (model := self._model_named(edges.head.predicate.name, edges.head.place)) is None:
            return
        if edges.directive == "@spread" and model.variant.method not in ("fitted", "tags"):
            raise ProgramError("the papers' methods have no `@spread`", edges.place, "remove it, or the `method`")
        if model.variant.method == "tags":
            raise ProgramError(f"the method `tags` has no use for `{edges.directive}`", edges.place, "remove it")
        normaliser = self._normaliser
        head = auxiliary_atom(model.predicate, edges.directive, normaliser.resolve(edges.head).arguments, edges.place)
        normaliser.define(head, normaliser.resolve(edges.body), edges.place)
        model.edges[edges.directive], model.places[edges.directive] = head.predicate, edges.place

    def _add_output(self, output: Output) -> None:
        if self.output and self.output.predicate != output.predicate:
            raise ProgramError("a program has one `@output`", output.place, f"the first is at {self.output.place}")
        self.output = output

    def _names_parameter(self, *nodes: Goal | Expression) -> bool:
        return any(is_parameter(node, self._parameters) for node in walk(*nodes))
