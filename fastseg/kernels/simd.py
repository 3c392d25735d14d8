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


def _tile_product(terms: list[tuple[int, int, int]], step: int) -> Any:
    """Build `f(out, out_at, a, a_at, offsets, run, b, b_at, apart)` on flat float32 arrays. With `b` and `out` seen as
    vectors of LANES from `b_at` and `out_at` on, it does

    out[target] += a[a_at + offsets[t] + i * step + source] * b[t * width * run + i + tap * apart]

    for each (target, source, tap) of `terms`, each offset t and each i below `run`; `width` is the number of taps.
    Terms that share a source share its load, and loads, not multiplications, are what limit the speed.
    """
    slots, sources, taps = (sorted(set(column)) for column in zip(*terms, strict=True))

    @intrinsic
    def product(
        typer: Any, out: Any, out_at: Any, a: Any, a_at: Any, offsets: Any, run: Any, b: Any, b_at: Any, apart: Any
    ) -> Any:
        signature = types.void(out, types.intp, a, types.intp, offsets, types.intp, b, types.intp, types.intp)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            out, a, offsets, b = (
                context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 4, 6)
            )
            out_at, a_at, run, b_at, apart = (arguments[i] for i in (1, 3, 5, 7, 8))
            index = cgutils.intp_t
            targets = {slot: builder.gep(vector_address(builder, out.data, out_at), [index(slot)]) for slot in slots}
            sums = {slot: cgutils.alloca_once_value(builder, builder.load(targets[slot], align=4)) for slot in slots}
            with cgutils.for_range(builder, offsets.nitems) as outer:
                left = builder.gep(a.data, [builder.add(a_at, builder.load(builder.gep(offsets.data, [outer.index])))])
                first = builder.mul(outer.index, builder.mul(run, index(len(taps))))
                right = builder.gep(vector_address(builder, b.data, b_at), [first])
                with cgutils.for_range(builder, run) as inner:
                    places = [builder.add(inner.index, builder.mul(apart, index(tap))) for tap in taps]
                    factors = [builder.load(builder.gep(right, [place]), align=4) for place in places]
                    column = builder.gep(left, [builder.mul(inner.index, index(step))])
                    for source in sources:
                        scalar = broadcast(builder, builder.load(builder.gep(column, [index(source)])))
                        for total, factor in [(sums[slot], factors[tap]) for slot, at, tap in terms if at == source]:
                            added = call_llvm(builder, "fmuladd", FLOATS, scalar, factor, builder.load(total))
                            builder.store(added, total)
            for slot in slots:
                builder.store(builder.load(sums[slot]), targets[slot], align=4)

        return signature, generate

    return product


# Rows are voxels of LANES channels, and the sums run over channels: for one tap, and for three along a row.
voxels_by_filters = _tile_product([(r, r * LANES, 0) for r in range(TILE)], 1)
voxels_by_filter_rows = _tile_product([(r, (r + tap) * LANES, tap) for r in range(TILE) for tap in range(3)], 1)
# Rows are channels, and the sums run over voxels.
channels_by_filters = _tile_product([(r, r, 0) for r in range(TILE // 2)], LANES)
channels_by_filter_rows = _tile_product(
    [(tap * LANES + r, r, tap) for r in range(TILE // 2) for tap in range(3)], LANES
)
# Rows are voxels of one channel, and the sums run along a template's row.
pixels_by_templates = _tile_product([(r, r, 0) for r in range(TILE)], 1)
