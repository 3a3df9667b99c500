"""The options of queries and classifiers, and the values of parameters, checked."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict, cast

from pdatalog.common.errors import UsageError, suggestion
from pdatalog.common.values import LARGEST_NUMBER, Number, canonical
from pdatalog.infer.settings import METHODS, Settings


class Options(TypedDict, total=False):
    """How to answer a query. docs/python.md describes each."""

    method: str
    tolerance: float | None
    seed: int | None
    budget: float | None
    min_probability: float | None
    top: int | None
    client: Any


# The options that can be written as text, and the fields of `Settings` that they set.
QUERY_OPTIONS = {
    "method": "method",
    "tolerance": "tolerance",
    "seed": "seed",
    "budget": "seconds",
    "min_probability": "floor",
    "top": "top",
}
# Seconds. An infinite budget is cut to this, so that deadlines stay finite.
_FOR_EVER = 1e15


class _Range(NamedTuple):
    kind: type
    least: float
    most: float
    words: str
    hint: str | None = None


_FROM_0 = _Range(Integral, 0, math.inf, "a whole number from 0")
_FROM_1 = _Range(Integral, 1, math.inf, "a whole number from 1")
_RANGES = {
    "tolerance": _Range(Real, 1e-12, 1, "a number above 0, up to 1"),
    "seed": _FROM_0,
    "budget": _Range(Real, 1e-12, math.inf, "a number of seconds above 0"),
    "min_probability": _Range(Real, 0, 1, "a number from 0 to 1"),
    "top": _FROM_0,
    "proofs": _FROM_0,
    "radius": _FROM_0,
    "splits": _FROM_1,
    "top_classes": _FROM_1,
    "sure": _Range(Real, math.ulp(0), 1, "a probability above 0", "write 0.8 for 80%"),
    "known": _Range(Real, math.ulp(0), 1, "above 0 and at most 1", "write 0.3 for 30%"),
}


def checked(option: str, value: Any, shown: str | None = None) -> Any:
    """The value as a plain `str`, `int` or `float`, if the option allows it. An error calls the option `shown`."""
    if option == "method":
        if value not in METHODS:
            hint = suggestion(str(value), METHODS) or f"the methods are {', '.join(METHODS)}"
            raise UsageError(f"there is no method `{value}`", hint=hint)
        return value
    kind, least, most, words, hint_for_range = _RANGES[option]
    if not isinstance(value, kind) or not least <= cast(float, value) <= most:
        raise UsageError(f"{shown or f'`{option}`'} must be {words}, not {value!r}", hint=hint_for_range)
    return int(cast(int, value)) if kind is Integral else float(min(cast(float, value), _FOR_EVER))


def settings_of(options: Mapping[str, Any]) -> Settings:
    """A number that is None keeps its default."""
    fields = {}
    for name, value in options.items():
        if name not in QUERY_OPTIONS and name != "client":
            raise UsageError(f"there is no option `{name}`", hint=suggestion(name, [*QUERY_OPTIONS, "client"]))
        if name == "method" or (name != "client" and value is not None):
            fields[QUERY_OPTIONS[name]] = checked(name, value)
    return Settings(**fields)


def parameters_of(params: Mapping[str, Any] | None) -> dict[str, Number]:
    values = {}
    for name, value in (params or {}).items():
        if not isinstance(value, Real) or not -LARGEST_NUMBER <= cast(float, value) <= LARGEST_NUMBER:
            raise UsageError(f"the parameter `{name}` must be a finite number, not {value!r}")
        values[name] = int(value) if isinstance(value, Integral) else canonical(float(value))
    return values
