"""The options of a query, and the values of parameters, checked."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypedDict, cast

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


# For each numeric option: its field in the settings, its type, its range, and that range in words.
_NUMERIC: dict[str, tuple[str, type, float, float, str]] = {
    "tolerance": ("tolerance", Real, 1e-12, 1, "a number above 0, up to 1"),
    "seed": ("seed", Integral, 0, math.inf, "a whole number from 0"),
    "budget": ("seconds", Real, 1e-12, math.inf, "a number of seconds above 0"),
    "min_probability": ("floor", Real, 0, 1, "a number from 0 to 1"),
    "top": ("top", Integral, 0, math.inf, "a whole number from 0"),
}


def settings_of(options: Mapping[str, Any]) -> Settings:
    fields: dict[str, Any] = {}
    for name, value in options.items():
        if name == "method":
            if value not in METHODS:
                hint = suggestion(str(value), METHODS) or f"the methods are {', '.join(METHODS)}"
                raise UsageError(f"there is no method `{value}`", hint=hint)
            fields[name] = value
        elif name == "client":
            continue
        elif name not in _NUMERIC:
            raise UsageError(f"there is no option `{name}`", hint=suggestion(name, ["method", "client", *_NUMERIC]))
        elif value is not None:
            field, kind, least, most, words = _NUMERIC[name]
            number: Any = value
            if not isinstance(value, kind) or not least <= number <= most:
                raise UsageError(f"`{name}` must be {words}, not {value!r}")
            fields[field] = int(number) if kind is Integral else float(min(number, 1e15))
    return Settings(**fields)


def parameters_of(params: Mapping[str, Any] | None) -> dict[str, Number]:
    values = {}
    for name, value in (params or {}).items():
        if not isinstance(value, Real) or not -LARGEST_NUMBER <= cast(float, value) <= LARGEST_NUMBER:
            raise UsageError(f"the parameter `{name}` must be a finite number, not {value!r}")
        values[name] = int(value) if isinstance(value, Integral) else canonical(float(value))
    return values
