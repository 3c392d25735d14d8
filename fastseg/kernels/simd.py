"""A register-tiled multiply-add, written on LLVM's portable vectors because Numba will not keep a tile in registers."""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# As many rows of LANES sums as the vector registers hold. The order of each sum depends on neither.
_WIDE = binding.get_host_cpu_features().get("avx512f")
TILE = 12 if _WIDE else 6
EVEN_TILE = 8 if _WIDE else 4  # divides LANES
PIXEL_TILE = 16 if _WIDE else 4  # neighbouring rows share their pixels, which take registers too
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


def _tile_product(rows: int, apart: int, step: int, start_apart: int) -> Any:
    """Build `f(out, out_at, start, start_at, a, a_at, offsets, run, b, b_at)` on flat float32 arrays. With `out`,
    `start` and `b` seen as vectors of LANES from their `_at` on, it does

    out[r] = start[r * start_apart] + sum(a[a_at + offsets[t] + i * step + r * apart] * b[t * run + i])

    for each r below `rows`, summing over each offset t and each i below `run`.
    """

    @intrinsic
    def product(
        typer: Any,
        out: Any,
        out_at: Any,
        start: Any,
        start_at: Any,
        a: Any,
        a_at: Any,
        offsets: Any,
        run: Any,
        b: Any,
        b_at: Any,
    ) -> Any:
        place = types.intp
        signature = types.void(out, place, start, place, a, place, offsets, place, b, place)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            out, start, a, offsets, b = (
                context.make_array(kind)(context, builder, value)
                for kind, value in zip(signature.args[::2], arguments[::2], strict=True)
            )
            out_at, start_at, a_at, run, b_at = arguments[1::2]
            index = cgutils.intp_t

            def vector(array: Any, at: Any, number: Any) -> Any:
                return builder.gep(vector_address(builder, array.data, at), [number])

            firsts = [builder.load(vector(start, start_at, index(r * start_apart)), align=4) for r in range(rows)]
            sums = [cgutils.alloca_once_value(builder, first) for first in firsts]
            with cgutils.for_range(builder, offsets.nitems) as outer:
                left = builder.gep(a.data, [builder.add(a_at, builder.load(builder.gep(offsets.data, [outer.index])))])
                right = vector(b, b_at, builder.mul(outer.index, run))
                with cgutils.for_range(builder, run) as inner:
                    factor = builder.load(builder.gep(right, [inner.index]), align=4)
                    column = builder.gep(left, [builder.mul(inner.index, index(step))])
                    for r, total in enumerate(sums):
                        scalar = broadcast(builder, builder.load(builder.gep(column, [index(r * apart)])))
                        builder.store(call_llvm(builder, "fmuladd", FLOATS, scalar, factor, builder.load(total)), total)
            for r, total in enumerate(sums):
                builder.store(builder.load(total), vector(out, out_at, index(r)), align=4)

        return signature, generate

    return product


# Rows are voxels of LANES channels, the sums run over channels, and all start from one bias.
voxels_by_filters = _tile_product(TILE, LANES, 1, 0)
# Rows are channels, and the sums run over voxels.
channels_by_gradients = _tile_product(EVEN_TILE, 1, LANES, 1)
# Rows are voxels of one channel, and the sums run along a template's row.
pixels_by_templates = _tile_product(PIXEL_TILE, 1, 1, 0)
