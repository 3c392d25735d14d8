"""A register-tiled multiply-add, written on LLVM's portable vectors because Numba will not keep a tile in registers."""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# As many rows of LANES sums as the vector registers hold. The order of each sum does not depend on it.
TILE = 16 if binding.get_host_cpu_features().get("avx512f") else 4
FLOATS = ir.VectorType(ir.FloatType(), LANES)


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of one of LLVM's own operations on vectors of LANES floats."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), values)


def vector_address(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), FLOATS.as_pointer())


def broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _tile_product(row: int, step: int) -> Any:
    """Build `f(out, out_at, a, a_at, offsets, run, b, b_at)` on flat float32 arrays, which computes

    out[out_at + r * LANES + lane] += a[a_at + offsets[t] + r * row + i * step] * b[b_at + (t * run + i) * LANES + lane]

    for each r below TILE and each lane, summed over the offsets t and over i below `run`.
    """

    @intrinsic
    def product(typer: Any, out: Any, out_at: Any, a: Any, a_at: Any, offsets: Any, run: Any, b: Any, b_at: Any) -> Any:
        signature = types.void(out, types.intp, a, types.intp, offsets, types.intp, b, types.intp)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            out, a, offsets, b = (
                context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 4, 6)
            )
            out_at, a_at, run, b_at = arguments[1::2]
            index = cgutils.intp_t
            targets = [builder.gep(vector_address(builder, out.data, out_at), [index(r)]) for r in range(TILE)]
            sums = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]
            with cgutils.for_range(builder, offsets.nitems) as tap:
                left = builder.gep(a.data, [builder.add(a_at, builder.load(builder.gep(offsets.data, [tap.index])))])
                right = builder.gep(vector_address(builder, b.data, b_at), [builder.mul(tap.index, run)])
                with cgutils.for_range(builder, run) as inner:
                    factor = builder.load(builder.gep(right, [inner.index]), align=4)
                    column = builder.gep(left, [builder.mul(inner.index, index(step))])
                    for r, total in enumerate(sums):
                        scalar = broadcast(builder, builder.load(builder.gep(column, [index(r * row)])))
                        builder.store(call_llvm(builder, "fmuladd", FLOATS, scalar, factor, builder.load(total)), total)
            for target, total in zip(targets, sums, strict=True):
                builder.store(builder.load(total), target, align=4)

        return signature, generate

    return product


voxels_by_filters = _tile_product(row=LANES, step=1)  # rows are voxels of LANES channels; sums over channels
channels_by_filters = _tile_product(row=1, step=LANES)  # rows are channels; sums over voxels
pixels_by_templates = _tile_product(row=1, step=1)  # rows are voxels of one channel; sums along a template's row
