"""Typed columns as plain cells: text, Python's numbers, and None for what is missing.

A value gives one cell whichever library holds it, and two values never give the same one by rounding.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
lazy from datetime import timedelta
lazy from decimal import Decimal
lazy from uuid import UUID

import numpy as np
lazy import pyarrow
lazy import pyarrow.compute

from pdatalog.common.arrays import Array, Numbering, concatenate, factorised
from pdatalog.common.values import canonical, plain

# The distinct cells, and each row's index there.
type Encoded = tuple[Sequence[Any] | Array, Array]

# Stands for a list, an image and the like, so that it can be refused with its row.
NO_CONSTANT = ()
_PLAIN = {str, int, float, type(None)}
# By name, so that pandas need not be imported.
_MISSING = ("NAType", "NaTType", "MaskedConstant")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_POLARS_ONLY = ("Object", "Int128", "UInt128")


def encoded(column: Any) -> Encoded:
    """Takes any library's column, or any iterable of cells."""
    if hasattr(column, "array") and hasattr(column, "hasnans"):
        column = _from_pandas(column)
    elif hasattr(column, "to_list") and str(getattr(column, "dtype", "")) in _POLARS_ONLY:
        column = column.to_list()
    if hasattr(column, "__arrow_c_stream__"):
        return _arrow(column if isinstance(column, pyarrow.ChunkedArray) else pyarrow.chunked_array(column))
    if hasattr(column, "__arrow_c_array__"):
        return _arrow(pyarrow.chunked_array([pyarrow.array(column)]))
    return _numpy(column) if isinstance(column, np.ndarray) else _objects(column)


def as_text_column(column: Any) -> Any:
    """For Arrow to join columns of different types without rounding one to fit another."""
    distinct, codes = encoded(column)
    cells = distinct.tolist() if isinstance(distinct, np.ndarray) else distinct
    texts = [None if cell in (None, NO_CONSTANT) or cell != cell else plain(canonical(cell)) for cell in cells]
    return pyarrow.array(texts, pyarrow.large_string()).take(codes)


def _from_pandas(column: Any) -> Any:
    if column.dtype == "category" and not column.hasnans:
        column = column.astype(column.dtype.categories.dtype)
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    # Arrow would hold periods and intervals as the numbers behind them.
    is_arrow = hasattr(column.array, "__arrow_array__") and not column.dtype.name.startswith(("period", "interval"))
    return pyarrow.array(column.array) if is_arrow or column.dtype.kind == "M" else column.to_numpy()


def _numpy(column: Array) -> Encoded:
    if hasattr(column, "mask"):
        present = ~np.ma.getmaskarray(column)
        distinct, known = _numpy(np.ma.getdata(column)[present])
        if present.all():
            return distinct, known
        codes: Array = np.full(len(column), len(distinct), np.int32)
        codes[present] = known
        return [*(distinct.tolist() if isinstance(distinct, np.ndarray) else distinct), None], codes
    kind = column.dtype.kind
    if kind in "Mm":
        return encoded(pyarrow.array(_in_arrow_units(column)))
    if kind not in "iufb":
        return _objects(column.tolist())
    if column.dtype == np.float16:
        distinct, codes = np.unique(column, return_inverse=True)
        return _widened(distinct), codes.astype(np.int32)
    distinct, codes = factorised(column)
    if kind == "b" or column.itemsize > 8:
        return list(map(_cell, distinct)), codes
    return (_widened(distinct) if kind == "f" and column.itemsize < 8 else distinct), codes


def _widened(floats: Array) -> Array:
    """A single-precision 0.1 is the 0.1 that it prints as, while a whole number keeps all its digits."""
    exact = floats.astype(float)
    return np.where((exact == exact.round()) & (abs(exact) < 2**64), exact, floats.astype(str).astype(float))


def _in_arrow_units(times: Array) -> Array:
    kind, (unit, _) = times.dtype.kind, np.datetime_data(times.dtype)
    if unit not in _TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "D" if kind == "M" and unit in "YMWD" else "s"
    converted = times.astype(f"{kind}8[{unit}]", casting="same_kind")
    if not np.array_equal(converted, times, equal_nan=True):
        raise ValueError("times finer than nanoseconds cannot be read")
    return converted


def _objects(column: Any) -> Encoded:
    cells = column if isinstance(column, (list, tuple)) else list(column)
    numbering = Numbering[Any]()
    with suppress(TypeError):
        codes = numbering(cells)
        # Python holds True equal to 1, and the two 02:30s of an autumn night to each other. Text equals only text.
        if set(map(type, distinct := numbering.items)) <= {str} or (kinds := set(map(type, cells))) <= _PLAIN:
            return distinct, codes
        if len(kinds) == 1 and not hasattr(cells[0], "tzinfo"):
            return list(map(_cell, distinct)), codes
    numbering = Numbering[Any]()
    codes = numbering(map(_cell, cells))
    return numbering.items, codes


def _arrow(column: Any) -> Encoded:
    kind, types = column.type, pyarrow.types
    if types.is_dictionary(kind):
        views = {pyarrow.string_view(): pyarrow.large_string(), pyarrow.binary_view(): pyarrow.large_binary()}
        plain = views.get(kind.value_type, kind.value_type)
        return _arrow(pyarrow.chunked_array([c.dictionary.cast(plain).take(c.indices) for c in column.chunks], plain))
    if types.is_run_end_encoded(kind):
        return _arrow(pyarrow.compute.run_end_decode(column))
    if types.is_floating(kind) or (types.is_integer(kind) and not column.null_count):
        return _numpy(column.to_numpy())
    if isinstance(kind, pyarrow.JsonType):
        return _arrow(column.cast(kind.storage_type))
    if isinstance(kind, pyarrow.UuidType):
        distinct, codes = _distinct(column.cast(kind.storage_type))
        return [cell and str(UUID(bytes=cell)) for cell in distinct.to_pylist()], codes
    if types.is_nested(kind) or types.is_null(kind) or isinstance(kind, pyarrow.BaseExtensionType):
        return _objects(column.to_pylist())
    if types.is_decimal(kind) and kind.bit_width < 128:
        column = column.cast(pyarrow.decimal128(kind.precision, kind.scale))
    distinct, codes = _distinct(column)
    if hasattr(kind, "unit"):
        return _times(distinct), codes
    is_text = kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())
    return distinct.to_pylist() if is_text else list(map(_cell, distinct.to_pylist())), codes


def _distinct(column: Any) -> tuple[Any, Array]:
    chunks = column.dictionary_encode(null_encoding="encode").chunks
    # The chunks share the last one's dictionary.
    distinct = chunks[-1].dictionary if chunks else pyarrow.array([], column.type)
    return distinct, concatenate([chunk.indices.to_numpy() for chunk in chunks])


def _times(times: Any) -> list[str | None]:
    """Timestamps, times of day and durations. Python's own types would drop their nanoseconds."""
    kind, rate = times.type, _TICKS_PER_SECOND[times.type.unit]
    seconds, ticks = np.divmod(times.view(f"int{kind.bit_width}").fill_null(0).to_numpy().astype(np.int64), rate)
    if pyarrow.types.is_duration(kind):
        texts = list(map(_duration, seconds.tolist()))
    elif pyarrow.types.is_time(kind):
        texts = list(map(_clock, seconds.tolist()))
    else:
        texts = list(map(str, pyarrow.array(seconds, pyarrow.timestamp("s", kind.tz)).to_pylist()))
    rows = zip(texts, (ticks * (10**9 // rate)).tolist(), times.is_valid().to_pylist())
    return [_with_fraction(text, nanoseconds) if is_valid else None for text, nanoseconds, is_valid in rows]


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _duration(seconds: int) -> str:
    """As pandas writes it."""
    days, rest = divmod(seconds, 86_400)
    return f"{days} days {'+' * (days < 0)}{_clock(rest)}"


def _with_fraction(text: str, nanoseconds: int) -> str:
    if not nanoseconds:
        return text
    end = text.index(":") + len(":00:00")
    return f"{text[:end]}.{f'{nanoseconds:09}'.removesuffix('000')}{text[end:]}"


def _cell(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    match value:
        case bool() | np.bool_():
            return "true" if value else "false"
        case np.datetime64() | np.timedelta64():
            return None if np.isnat(value) else _numpy(np.array([value]))[0][0]
        case np.floating() if value.itemsize < 8:
            return _widened(np.array(value)).item()
        case float():
            return float(value)
        case np.floating():
            return float(value) if float(value) == value else _decimal(Decimal(str(value)))
        case int() | np.integer():
            return int(value)
        case Decimal():
            return _decimal(value)
        case timedelta():
            nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
            return _with_fraction(_duration(value.days * 86_400 + value.seconds), nanoseconds)
        case bytes() | bytearray():
            with suppress(UnicodeDecodeError):
                return value.decode()
            return NO_CONSTANT
        case _ if type(value).__name__ in _MISSING:
            return None
        case tuple() if type(value).__name__ == "MonthDayNano" and not value[0]:
            seconds, nanoseconds = divmod(value[2], 10**9)
            return _with_fraction(_duration(value[1] * 86_400 + seconds), nanoseconds)
        case list() | tuple() | dict() | set() | frozenset() | np.ndarray() | np.void():
            return NO_CONSTANT
    return _cell(encoded(pyarrow.repeat(value, 1))[0][0]) if hasattr(value, "as_py") else str(value)


def _decimal(number: Decimal) -> int | float | str:
    """One with more digits than a double holds stays whole, as the text that a CSV file would have."""
    if not number.is_finite():
        return float("nan" if number.is_nan() else number)
    if number == number.to_integral_value():
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else f"{number:f}".rstrip("0")
