"""Choosing a network's filters and pooling from the shape of its voxels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastseg.network.unet import Layer, Network, layer_channels

THICK = 2.0  # slices of this many times the voxel's side, or more, are filtered one by one
POOLED = 1.45  # slices are pooled once they are thinner than this


class Design(NamedTuple):
    """A network without its ends and weights."""

    widths: tuple[int, ...]  # channels at each level, in multiples of 16
    taps: tuple[int, ...]  # of each layer
    pooling: tuple[int, ...]

    def random_network(self, inputs: int, outputs: int, rng: np.random.Generator) -> Network:
        channels = layer_channels(inputs, self.widths, outputs)
        variances = [2.0] * (len(channels) - 1) + [0.1]
        layers = (
            Layer(rng.normal(0, np.sqrt(variance / (taps * ends[0])), (taps, *ends)), np.zeros(ends[1]))
            for taps, ends, variance in zip(self.taps, channels, variances, strict=True)
        )
        return Network(tuple(layers), self.pooling)


def design_for(widths: Sequence[int], thickness: float = 1.0, *, light: int = 0) -> Design:
    """A design for slices that are `thickness` times as far apart as the voxels within them.

    Thick slices are filtered one by one, but for the first layer of each of the two deepest levels, which lets
    neighbouring slices agree. The last `light` of the first two layers have one tap.
    """
    down, up, pooling = [], [], []
    for level in range(len(widths)):
        taps = 9 if thickness >= THICK else 27
        down += [27 if level >= len(widths) - 2 else taps, taps]
        up.append(taps)
        pooling.append(2 if thickness < POOLED else 1)
        thickness *= pooling[-1] / 2
    down[2 - light : 2] = [1] * light
    return Design(tuple(widths), (*down, *up[::-1], 1), tuple(pooling[:-1]))
