"""The learned classifier that both methods use: a very small U-Net, stored as plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from fastseg.core.checks import require, require_array
from fastseg.core.storage import HalfArray
from fastseg.kernels.simd import LANES
from fastseg.network.feature_maps import Filters, Layout, layout_of, pack_filters

MOST_LEVELS = 6
WIDEST = 256
TAPS = (1, 9, 27)  # a voxel, 3 × 3 × 1, and 3 × 3 × 3


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution, and a rectifier unless it is the last."""

    weights: HalfArray  # (taps, inputs, outputs)
    bias: np.ndarray

    @cached_property
    def filters(self) -> Filters:
        return pack_filters(self.weights, self.bias)

    @cached_property
    def transposed(self) -> Filters:
        """The filters that carry a gradient from the layer's output back to its input."""
        return pack_filters(self.weights[::-1].transpose(0, 2, 1), np.zeros(0))

    def check(self) -> None:
        require_array(self.weights, (None, None, None), np.float32, "network weights")
        require_array(self.bias, self.weights.shape[2:], np.float32, "network bias")


Tape = list[tuple[Layout, np.ndarray, np.ndarray]]
"""Each layer's layout, input and output, kept for training."""


def layer_channels(inputs: int, widths: Sequence[int], outputs: int) -> list[tuple[int, int]]:
    """What goes into and comes out of each layer: two a level on the way down, one on the way up, and the last."""
    channels = [inputs, *(width for width in widths for _ in range(2)), *widths[-2::-1], widths[0], outputs]
    return [(channels[i], channels[i + 1]) for i in range(len(channels) - 1)]


@dataclass(frozen=True, eq=False)
class Network:
    """Maps channels to one logit for each output at every voxel. Beyond the edges it sees zeros."""

    layers: tuple[Layer, ...]
    pooling: tuple[int, ...]  # from each level to the next: 2 if it pools along Z as it does along X and Y, else 1

    @property
    def inputs(self) -> int:
        return self.layers[0].weights.shape[1]

    @property
    def outputs(self) -> int:
        return len(self.layers[-1].bias)

    def logits(self, channels: np.ndarray, tape: Tape | None = None, wanted: np.ndarray | None = None) -> np.ndarray:
        """From (inputs, X, Y, Z) to (outputs, X, Y, Z), for any size. X and Y are quickest in multiples of 4.

        Given a mask of the `wanted` voxels, the logits of the others mean nothing.
        """
        require(len(channels) == self.inputs, "the network's inputs")
        top, last = layout_of(channels.shape[1:]), self.layers[-1]
        last_wide = last if len(last.weights) > 1 else self.layers[-2]
        # With no tape to keep, layers of one tap at either end are run while the channels are copied in or out.
        early = [*takewhile(lambda layer: tape is None and len(layer.weights) == 1, self.layers[:2])]
        layers = iter(self.layers[len(early) :])

        def steps(layout: Layout, features: np.ndarray, count: int) -> np.ndarray:
            for layer in islice(layers, count):
                own = layout.only_at(wanted) if wanted is not None and layer is last_wide else layout
                before, features = features, own.convolve(features, layer.filters, layer is not last)
                if tape is not None:
                    tape.append((layout, before, features))
            return features

        layout, skips = top, []
        features = steps(top, top.pack(channels, [layer.filters for layer in early]), 2 - len(early))
        for along in self.pooling:
            skips.append((layout, along, features if tape is None else features.copy()))
            features = steps(layout.pooled(along), layout.pool(features, along, 0.25 / along), 2)
            layout = layout.pooled(along)
        features = steps(layout, features, 1)
        for layout, along, skip in reversed(skips):
            features = steps(layout, layout.add_upsampled(features, along, 1, skip), 1)
        if tape is None and len(last.weights) == 1:
            return top.unpack(features, self.outputs, last.filters)
        return top.unpack(steps(top, features, 1), self.outputs)

    def check(self) -> None:
        levels = len(self.pooling) + 1
        require(levels <= MOST_LEVELS and len(self.layers) == 3 * levels + 1, "the network's depth")
        require(set(self.pooling) <= {1, 2}, "the network's pooling")
        widths = [len(layer.bias) for layer in self.layers[: 2 * levels : 2]]
        require(all(0 < width <= WIDEST and width % LANES == 0 for width in widths), "the network's widths")
        require(0 < self.inputs <= WIDEST and 0 < self.outputs <= WIDEST, "the network's ends")
        channels = [layer.weights.shape[1:] for layer in self.layers]
        require(channels == layer_channels(self.inputs, widths, self.outputs), "the network's layers")
        require(all(len(layer.weights) in TAPS for layer in self.layers), "the network's filters")
