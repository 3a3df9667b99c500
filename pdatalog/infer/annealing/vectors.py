"""Two vector types for kernels, which LLVM splits to fit any processor.

`Bits` has a bit for each of an island's 512 worlds, and is a row of an array of 8 words. `Reals` has a double for each
of the 64 worlds of one word, and is a row of an array of 64 doubles. Both take the usual operators.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from pdatalog.common.arrays import Array
from pdatalog.common.jit import jit

type Bits = Any
type Reals = Any

WORDS = 8
WORLDS = 64 * WORDS
_CACHE_LINE_BYTES = 64
# Unlike other kernels, those with vectors cannot be interpreted.
IS_AVAILABLE = not config.DISABLE_JIT


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """It allocates nothing, so arrays are passed without counting references."""
    return jit(function, _nrt=False)  # type: ignore[return-value]


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For a part of a kernel, whose vectors must stay in registers."""
    return jit(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)  # type: ignore[return-value]


def bit_rows(count: int) -> Array:
    return _aligned((count, WORDS), np.int64)


def real_rows(count: int) -> Array:
    return _aligned((count, 64), np.float64)


def _aligned(shape: tuple[int, int], dtype: type) -> Array:
    room = np.zeros(8 * math.prod(shape) + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE_BYTES)


class _Vector(types.Type):  # type: ignore[misc]
    pass


_BITS, _REALS, _WORD = _Vector("bits"), _Vector("reals"), ir.IntType(64)
_SHAPES = {_BITS: ir.VectorType(_WORD, WORDS), _REALS: ir.VectorType(ir.DoubleType(), 64)}
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _SHAPES[kind]))
_instruction: Callable[[Any], Callable[..., Any]] = intrinsic


def _vector_of(number: Any) -> _Vector:
    return _REALS if isinstance(number, types.Float) else _BITS


def _address(context: Any, builder: Any, rows_type: Any, rows: Any, row: Any) -> Any:
    start = context.make_array(rows_type)(context, builder, rows).data
    return builder.gep(builder.bitcast(start, _SHAPES[_vector_of(rows_type.dtype)].as_pointer()), [row])


@_instruction
def load(_: Any, rows: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, rows, *arguments), align=8)

    return _vector_of(rows.dtype)(rows, types.int64), generate


@_instruction
def store(_: Any, rows: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, rows, *arguments[:2]), align=8)

    return types.void(rows, types.int64, _vector_of(rows.dtype)), generate


@_instruction
def every(_: Any, number: Any) -> Any:
    """A word in each word of `Bits`, so that -1 is all the worlds; or a double in each world of `Reals`."""
    kind = _vector_of(number)

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        empty, zeros = _SHAPES[kind](None), ir.VectorType(ir.IntType(32), _SHAPES[kind].count)(None)
        return builder.shuffle_vector(builder.insert_element(empty, arguments[0], _WORD(0)), empty, zeros)

    return kind(types.float64 if kind == _REALS else types.int64), generate


@_instruction
def some(_: Any, bits: Any) -> Any:
    """Whether any bit is set."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        words = builder.bitcast(builder.icmp_signed("!=", *arguments, _SHAPES[_BITS](None)), ir.IntType(WORDS))
        return builder.icmp_signed("!=", words, words.type(0))

    return types.boolean(_BITS), generate


@_instruction
def population(_: Any, bits: Any) -> Any:
    """How many bits of each word are set."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        signature = ir.FunctionType(_SHAPES[_BITS], [_SHAPES[_BITS]])
        return builder.call(builder.module.declare_intrinsic(f"llvm.ctpop.v{WORDS}i64", fnty=signature), arguments)

    return _BITS(_BITS), generate


@_instruction
def where(_: Any, word: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), 64)), *arguments[1:])

    return _REALS(types.int64, _REALS, _REALS), generate


@_instruction
def less(_: Any, left: Any, right: Any) -> Any:
    """The word of the worlds in which it is so."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<", *arguments), _WORD)

    return types.int64(_REALS, _REALS), generate


def _define(kind: _Vector, instruction: str, *operators: Any) -> None:
    for function in operators:
        type_callable(function)(lambda _: lambda left, right: kind if left == right == kind else None)
        lower_builtin(function, kind, kind)(lambda _, builder, __, operands: getattr(builder, instruction)(*operands))


_define(_BITS, "and_", operator.and_, operator.iand)
_define(_BITS, "or_", operator.or_, operator.ior)
_define(_BITS, "xor", operator.xor, operator.ixor)
_define(_BITS, "add", operator.add)
_define(_BITS, "shl", operator.lshift)
_define(_BITS, "lshr", operator.rshift)
_define(_REALS, "fadd", operator.add)
_define(_REALS, "fsub", operator.sub)
_define(_REALS, "fmul", operator.mul, operator.imul)
_define(_REALS, "fdiv", operator.truediv)
type_callable(operator.invert)(lambda _: lambda bits: _BITS if bits == _BITS else None)
lower_builtin(operator.invert, _BITS)(lambda _, builder, __, bits: builder.xor(*bits, _SHAPES[_BITS]([-1] * WORDS)))
