"""What `with name = value` can select."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pdatalog.common.errors import ProgramError, suggestion
from pdatalog.common.values import Number
from pdatalog.language.arithmetic import evaluate_constant
from pdatalog.language.syntax import Constant, Expression, Parameter, Setting, substitute, variables


class ModelVariant(NamedTuple):
    method: str = "fitted"
    relax: str = "mean_field"
    configurations: int = 16
    rounds: int = 0


class FeatureVariant(NamedTuple):
    view: str = "auto"
    of: str = "document"
    use: str = "always"
    select: str | int = "all"
    smoothing: float = 1.0
    weight: float = 1.0


class _Option(NamedTuple):
    words: tuple[str, ...]
    methods: tuple[str, ...]
    # The type of number that it takes too, and the largest one.
    number: type | None = None
    largest: float = 1e9


_BAYES = ("bayes", "taper")
_ALL = ("fitted", *_BAYES, "megadocument", "tags")
_MODEL_OPTIONS = {
    "method": _Option(_ALL, _ALL),
    "relax": _Option(("mean_field", "hard", "best", "none"), _BAYES),
    "configurations": _Option((), _BAYES, int, 10_000),
    "rounds": _Option((), ("fitted", *_BAYES), int, 1000),
}
_FEATURE_OPTIONS = {
    "of": _Option(("document", "class"), ("fitted", *_BAYES, "megadocument")),
    "use": _Option(("always", "seed"), _BAYES),
    "select": _Option(("all", "fisher"), (*_BAYES, "megadocument"), int),
    "smoothing": _Option((), _BAYES, float),
    "weight": _Option((), ("fitted", "tags"), float, 1000),
}
_VIEWS = {
    "fitted": ("auto", "counts", "centroid", "linear", "given"),
    "tags": ("auto", "linear"),
    "bayes": ("bernoulli", "binary", "given"),
    "taper": ("bernoulli", "binary", "given"),
    "megadocument": ("given",),
}


def model_variant(settings: Sequence[Setting], parameters: Mapping[str, Number]) -> ModelVariant:
    variant = ModelVariant(**_values(settings, parameters, _MODEL_OPTIONS, "fitted"))
    for setting in settings:
        if setting.name == "relax" and (variant.method, variant.relax) == ("taper", "best"):
            raise ProgramError("`relax = best` needs `method = bayes`", setting.place, "write `mean_field` or `hard`")
    return variant


def feature_variant(
    settings: Sequence[Setting], parameters: Mapping[str, Number], model: ModelVariant
) -> FeatureVariant:
    options = {"view": _Option(_VIEWS[model.method], _ALL), **_FEATURE_OPTIONS}
    if model.method == "megadocument":
        options["select"] = options["select"]._replace(words=("all",))
    return FeatureVariant(**_values(settings, parameters, options, model.method))


def _values(
    settings: Sequence[Setting], parameters: Mapping[str, Number], options: Mapping[str, _Option], method: str
) -> dict[str, Any]:
    """They must suit the `method`, or the one that they set."""

    def resolve(term: Expression) -> Expression:
        return Parameter(str(term.value)) if isinstance(term, Constant) and term.value in parameters else term

    values: dict[str, Any] = {}
    for name, expression, place in settings:
        if name not in options:
            hint = suggestion(name, options) or f"the options here are {', '.join(options)}"
            raise ProgramError(f"there is no option `{name}`", place, hint)
        if name in values:
            raise ProgramError(f"`{name}` is set twice", place, "keep one")
        words, _, kind, largest = options[name]
        if isinstance(expression, Constant) and expression.value in words:
            values[name] = expression.value
            continue
        expression = substitute(expression, resolve)
        is_word = isinstance(expression, Constant) and isinstance(expression.value, str)
        if kind and not is_word and not variables(expression):
            values[name] = number = evaluate_constant(expression, parameters, place)
            if 0 < number <= largest and (kind is float or isinstance(number, int)):
                continue
        numbers = [f"a whole number from 1 to {largest:,.0f}" if kind is int else "a number above 0"] * bool(kind)
        raise ProgramError(f"`{name}` cannot be this", place, f"it can be {', '.join([*words, *numbers])}")
    method = values.get("method", method)
    for name, _, place in settings:
        if method not in (methods := options[name].methods):
            hint = f"declare the model `with method = {methods[0]}`"
            raise ProgramError(f"the method `{method}` has no use for `{name}`", place, hint)
    return values
