"""Sixteen float32 values as one Numba value, for loops that Numba would not vectorise by itself.

These are LLVM's portable vectors: any processor runs them, on the widest instructions that it has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fastseg.kernels.simd import FLOATS, LANES, broadcast, call_llvm, vector_address

_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


_VECTOR = _Vector("float32x16")
_ARRAY = types.float32[::1]


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `build(builder, *values)`, which gets a flat array as the address of its data."""

    def define(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def unpacked(kind: Any, value: Any) -> Any:
                return context.make_array(kind)(context, builder, value).data if kind == _ARRAY else value

            return build(builder, *map(unpacked, parameters, values))

        typed = result(*parameters), generate
        by_count = {1: lambda _, a: typed, 2: lambda _, a, b: typed, 3: lambda _, a, b, c: typed}
        return intrinsic(by_count.get(len(parameters), lambda _, a, b, c, d: typed))

    return define


@_operation(_VECTOR, _ARRAY, types.intp)
def load(builder: Any, data: Any, at: Any) -> Any:
    return builder.load(vector_address(builder, data, at), align=4)


@_operation(types.void, _ARRAY, types.intp, _VECTOR)
def store(builder: Any, data: Any, at: Any, vector: Any) -> None:
    builder.store(vector, vector_address(builder, data, at), align=4)


spread = _operation(_VECTOR, types.float32)(broadcast)  # the value in every lane


@_operation(_VECTOR, _VECTOR, _VECTOR)
def add(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def subtract(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def add_square(builder: Any, total: Any, vector: Any) -> Any:
    return call_llvm(builder, "fmuladd", FLOATS, vector, vector, total)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_operation(_VECTOR, _VECTOR)
def magnitude(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, "fabs", FLOATS, vector)


@_operation(types.float32, _VECTOR)
def least(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, "vector.reduce.fmin", ir.FloatType(), vector)


@_operation(types.uint16, _VECTOR, _VECTOR)
def below(builder: Any, left: Any, right: Any) -> Any:
    """One bit for each lane, set where `left` is less than `right`."""
    return builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANES))


@_operation(types.intp, types.uint16)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.zext(builder.ctpop(bits), cgutils.intp_t)


@_operation(types.intp, _ARRAY, types.intp, _VECTOR, types.uint16)
def append(builder: Any, data: Any, at: Any, vector: Any, bits: Any) -> Any:
    """Write the lanes whose bits are set, side by side from `at`; return the index after them."""
    flags = builder.bitcast(bits, _FLAGS)
    call_llvm(builder, "masked.compressstore", ir.VoidType(), vector, builder.gep(data, [at]), flags)
    return builder.add(at, builder.zext(builder.ctpop(bits), cgutils.intp_t))
