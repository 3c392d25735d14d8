"""The learned classifier that both methods use: a very small 3D U-Net, stored as plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.core.checks import require, require_array
from fastseg.kernels.simd import LANES
from fastseg.network.feature_maps import Layout, layout_of, pack_filters, round_up

POOL_MEAN = 1 / 8
MOST_LEVELS = 5
WIDEST = 256


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution of 27 taps or of 1, and a rectifier unless it is the last."""

    weights: np.ndarray  # (taps, inputs, outputs)
    bias: np.ndarray

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray]:
        bias = np.zeros(round_up(len(self.bias)), np.float32)
        bias[: len(self.bias)] = self.bias
        return pack_filters(self.weights), bias

    def apply(self, layout: Layout, features: np.ndarray, floor: float) -> np.ndarray:
        return layout.convolve(features, *self._packed, floor)

    def check(self) -> None:
        require_array(self.weights, (None, None, None), np.float32, "network weights")
        require_array(self.bias, self.weights.shape[2:], np.float32, "network bias")


Tape = list[tuple[Layout, np.ndarray, np.ndarray]]
"""Each layer's layout, input and output, kept for training."""


def layer_shapes(inputs: int, widths: Sequence[int], outputs: int, light: bool) -> list[tuple[int, int, int]]:
    """Two layers a level on the way down, one a level on the way up, and the last.

    If `light`, the second layer has 1 tap, which saves a quarter of the work.
    """
    down = [width for width in widths for _ in range(2)]
    channels = [inputs, *down, *widths[-2::-1], widths[0]]
    body = [(1 if light and i == 1 else 27, channels[i], channels[i + 1]) for i in range(len(channels) - 1)]
    return [*body, (1, widths[0], outputs)]


@dataclass(frozen=True, eq=False)
class Network:
    """Maps channels to one logit for each output at every voxel. Beyond the edges it sees zeros."""

    layers: tuple[Layer, ...]

    @property
    def levels(self) -> int:
        return len(self.layers) // 3

    @property
    def inputs(self) -> int:
        return self.layers[0].weights.shape[1]

    @property
    def outputs(self) -> int:
        return len(self.layers[-1].bias)

    def floor(self, layer: Layer) -> float:
        return -np.inf if layer is self.layers[-1] else 0.0

    def logits(self, channels: np.ndarray, tape: Tape | None = None) -> np.ndarray:
        """From (inputs, depth, height, width) to (outputs, depth, height, width), for any size."""
        require(len(channels) == self.inputs, "the network's inputs")
        layers = iter(self.layers)

        def step(layout: Layout, features: np.ndarray) -> np.ndarray:
            layer = next(layers)
            out = layer.apply(layout, features, self.floor(layer))
            if tape is not None:
                tape.append((layout, features, out))
            return out

        def level(layout: Layout, features: np.ndarray, below: int) -> np.ndarray:
            features = step(layout, step(layout, features))
            if below:
                coarse = level(layout.halved, layout.pool(features, POOL_MEAN), below - 1)
                features = layout.add_upsampled(coarse, 1, features if tape is None else features.copy())
            return step(layout, features)

        top = layout_of(channels.shape[1:])
        return top.unpack(step(top, level(top, top.pack(channels), self.levels - 1)), self.outputs)

    def check(self) -> None:
        require(1 <= self.levels <= MOST_LEVELS, "the network's depth")
        widths = [len(layer.bias) for layer in self.layers[: 2 * self.levels : 2]]
        require(all(0 < width <= WIDEST and width % LANES == 0 for width in widths), "the network's widths")
        require(0 < self.inputs <= WIDEST and 0 < self.outputs <= WIDEST, "the network's ends")
        shapes = [layer.weights.shape for layer in self.layers]
        require(shapes == layer_shapes(self.inputs, widths, self.outputs, shapes[1][0] == 1), "the network's layers")
