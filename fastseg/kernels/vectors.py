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

# For each byte, the numbers of its eight bits, with those that are set first.
_SET_BITS = bytearray(bit for byte in range(256) for bit in sorted(range(8), key=lambda bit: not byte >> bit & 1))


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
    """Write the lanes whose bits are set, side by side from `at`; return the index after them.

    Anything may be written to the rest of the LANES places. LLVM's own compressing store, which spares them, branches
    on every lane unless the processor has AVX-512.
    """
    byte, index = ir.IntType(8), ir.IntType(32)
    table = cgutils.global_constant(builder, "set_bits", ir.ArrayType(byte, len(_SET_BITS))(_SET_BITS))
    for first in range(0, LANES, 8):
        own = builder.zext(builder.trunc(builder.lshr(bits, bits.type(first)), byte), cgutils.intp_t)
        places = builder.load(builder.gep(builder.bitcast(table, ir.VectorType(byte, 8).as_pointer()), [own]), align=1)
        places = builder.zext(places, ir.VectorType(index, 8))
        part = packed = builder.shuffle_vector(vector, vector, places.type([*range(first, first + 8)]))
        for lane in map(index, range(8)):  # LLVM makes one permutation of these
            value = builder.extract_element(part, builder.extract_element(places, lane))
            packed = builder.insert_element(packed, value, lane)
        builder.store(packed, builder.bitcast(builder.gep(data, [at]), packed.type.as_pointer()), align=4)
        at = builder.add(at, builder.ctpop(own))
    return at
