"""The transforms of Winograd's F(4 × 4, 3 × 3), which filters a tile of 16 voxels with 36 products in place of 144.

Each is `f(source, reads, source_at, target, writes, target_at)` on flat float32 arrays. It reads a square of vectors
at `source_at + reads[i]`, applies its formula along both sides, and writes a square at `target_at + writes[i]`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastseg.kernels.simd import FLOATS, LANES, vector_address

SIDE = 4
POINTS = (SIDE + 2) ** 2
EVERYWHERE = SIDE + 3  # the point that reaches all 16 voxels with weight one, so that a bias can go in there


class _Term(NamedTuple):
    """A vector in code that is being emitted, so that the formulas can be written as arithmetic."""

    builder: Any
    value: Any

    def _combined(self, operation: Any, other: Any) -> _Term:
        return _Term(self.builder, operation(self.value, other, flags=("contract",)))

    def __add__(self, other: Any) -> Any:
        return self._combined(self.builder.fadd, other.value)

    def __sub__(self, other: Any) -> Any:
        return self._combined(self.builder.fsub, other.value)

    def __rmul__(self, factor: Any) -> Any:
        return self._combined(self.builder.fmul, FLOATS([float(factor)] * LANES))

    def rectified(self) -> _Term:
        positive = self.builder.fcmp_ordered(">", self.value, FLOATS(None))
        return _Term(self.builder, self.builder.select(positive, self.value, FLOATS(None)))


def _inputs(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple:
    even, odd, near, far = e - 4 * c, d - 4 * b, e - c, d - b
    return 4 * (a - c) + near, even + odd, even - odd, near + 2 * far, near - 2 * far, f - d - 4 * far


def _filters(a: Any, b: Any, c: Any) -> tuple:
    ends, weighted = -1 / 6 * (a + c), 1 / 24 * a + 1 / 6 * c
    return 1 / 4 * a, ends - 1 / 6 * b, ends + 1 / 6 * b, weighted + 1 / 12 * b, weighted - 1 / 12 * b, c


def _outputs(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple:
    near_sum, near_gap, far_sum, far_gap = b + c, b - c, d + e, d - e
    return a + near_sum + far_sum, near_gap + 2 * far_gap, near_sum + 4 * far_sum, near_gap + 8 * far_gap + f


def _outputs_transposed(a: Any, b: Any, c: Any, d: Any) -> tuple:
    even, odd, far_even, far_odd = a + c, b + d, a + 4 * c, b + 4 * d
    return a, even + odd, even - odd, far_even + 2 * far_odd, far_even - 2 * far_odd, d


def _filters_transposed(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple:
    near, far = -1 / 6 * (b + c), d + e
    return near + 1 / 4 * a + 1 / 24 * far, 1 / 6 * (c - b) + 1 / 12 * (d - e), near + 1 / 6 * far + f


def _transform(formula: Callable[..., tuple], *, rectify: bool = False) -> Any:
    side = formula.__code__.co_argcount

    @intrinsic
    def transform(typer: Any, source: Any, reads: Any, source_at: Any, target: Any, writes: Any, target_at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def address(first: int, number: int) -> Any:
                array, table = (
                    context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (first, first + 1)
                )
                offset = builder.load(builder.gep(table.data, [cgutils.intp_t(number)]))
                return vector_address(builder, builder.gep(array.data, [arguments[first + 2]]), offset)

            rows = [
                formula(*(_Term(builder, builder.load(address(0, i * side + j), align=4)) for j in range(side)))
                for i in range(side)
            ]
            for j, column in enumerate(zip(*rows, strict=True)):
                for i, term in enumerate(formula(*column)):
                    value = (term.rectified() if rectify else term).value
                    builder.store(value, address(3, i * len(rows[0]) + j), align=4)

        return types.void(source, reads, types.intp, target, writes, types.intp), generate

    return transform


inputs_to_points = _transform(_inputs)
filters_to_points = _transform(_filters)
gradients_to_points = _transform(_outputs_transposed)
points_to_outputs = _transform(_outputs)
points_to_rectified = _transform(_outputs, rectify=True)
points_to_filters = _transform(_filters_transposed)
