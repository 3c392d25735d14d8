"""Training the network: backpropagation, and momentum whose matrices are orthogonalised (Muon)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastseg.core.logistic import logistic
from fastseg.core.progress import track
from fastseg.core.threads import parallel_map
from fastseg.kernels.convolution import filter_gradient, rectify_gradient
from fastseg.kernels.simd import LANES
from fastseg.network.feature_maps import pack_filters, unpack_filters
from fastseg.network.unet import POOL_MEAN, Layer, Network, Tape, layer_shapes

BATCH = 2  # fixed, so that the result does not depend on the thread count
MOMENTUM = 0.9
SQUARE_MEMORY = 0.99
WARM_UP_STEPS = 20
ADAM_RATE_SHARE = 0.15


class Example(NamedTuple):
    channels: np.ndarray  # (inputs, depth, height, width)
    targets: np.ndarray  # (outputs, depth, height, width), from 0 to 1
    weights: np.ndarray  # broadcasts to the targets: how much each counts


def gradients(network: Network, example: Example) -> list[Layer]:
    """The gradient of the weighted cross-entropy, averaged over the voxels, by each layer's weights and bias."""
    tape: Tape = []
    logits = network.logits(example.channels, tape)
    errors = (logistic(logits) - example.targets) * example.weights / logits[0].size
    found: list[Layer] = []

    def step_back(gradient: np.ndarray) -> np.ndarray:
        layout, features, out = tape.pop()
        layer = network.layers[len(tape)]
        taps, inputs, outputs = layer.weights.shape
        bias = rectify_gradient(gradient, out, np.float32(network.floor(layer))).reshape(-1, LANES, LANES).sum(axis=1)
        offsets = layout.offsets(taps, len(features))
        filters = filter_gradient(features, offsets, gradient, min(inputs, LANES), layout.start, layout.stop)
        found.append(Layer(unpack_filters(filters, layer.weights.shape), bias.ravel()[:outputs]))
        if not tape:
            return gradient
        transposed = pack_filters(layer.weights[::-1].transpose(0, 2, 1))
        return layout.convolve(gradient, transposed, np.zeros(inputs, np.float32), -np.inf)

    def level_back(gradient: np.ndarray, below: int) -> np.ndarray:
        layout = tape[-1][0]
        gradient = step_back(gradient)
        if below:
            layout.add_upsampled(level_back(layout.pool(gradient, 1), below - 1), POOL_MEAN, gradient)
        return step_back(step_back(gradient))

    level_back(step_back(tape[-1][0].pack(errors)), network.levels - 1)
    return found[::-1]


class _Parameter:
    """One array under training. Filters of 27 taps take orthogonalised steps; the rest take Adam's."""

    def __init__(self, value: np.ndarray) -> None:
        self.value = value.astype(np.float32)
        self.momentum = np.zeros_like(self.value)
        self.square = np.zeros_like(self.value)

    def update(self, gradient: np.ndarray, rate: float, decay: float, step: int) -> None:
        self.momentum += (1 - MOMENTUM) * (gradient - self.momentum)
        if self.value.ndim == 3 and len(self.value) > 1:
            ahead = (MOMENTUM * self.momentum + (1 - MOMENTUM) * gradient).reshape(-1, gradient.shape[-1])
            values, vectors = np.linalg.eigh((ahead.T @ ahead).astype(np.float64))
            whitening = (vectors / np.sqrt(np.abs(values) + 1e-4 * values.mean() + 1e-30)) @ vectors.T
            direction = (ahead @ whitening.astype(np.float32)).reshape(gradient.shape)
            self.value = self.value * (1 - rate * decay) - rate * direction
        else:
            self.square += (1 - SQUARE_MEMORY) * (gradient**2 - self.square)
            size = np.sqrt(self.square / (1 - SQUARE_MEMORY ** (step + 1))) + 1e-12
            self.value = self.value - rate * ADAM_RATE_SHARE * self.momentum / size


def _random_network(example: Example, widths: Sequence[int], light: bool, rng: np.random.Generator) -> Network:
    shapes = layer_shapes(len(example.channels), widths, len(example.targets), light)
    variances = [2.0] * (len(shapes) - 1) + [0.1]
    return Network(
        tuple(
            Layer(rng.normal(0, np.sqrt(variance / (shape[0] * shape[1])), shape), np.zeros(shape[2]))
            for shape, variance in zip(shapes, variances, strict=True)
        )
    )


def train_network(
    draw: Callable[[np.random.Generator], Example],
    *,
    steps: int,
    seed: int,
    widths: Sequence[int] = (16, 32, 64),
    light: bool = False,
    rate: float = 0.03,
    decay: float = 0.03,
    initial: Network | None = None,
) -> Network:
    """Learn from examples that `draw` makes, on any thread, from the generator that it is given.

    `widths` are the channels at each level, in multiples of 16. The rate falls linearly to zero, and `decay` pulls
    the filters towards zero. Training goes on from `initial` if that is given.
    """
    rng = np.random.default_rng(seed)
    initial = initial or _random_network(draw(rng), widths, light, rng)
    parameters = [(_Parameter(layer.weights), _Parameter(layer.bias)) for layer in initial.layers]

    def current() -> Network:
        return Network(tuple(Layer(weights.value, bias.value) for weights, bias in parameters))

    def learn(network: Network, step: int, item: int) -> list[Layer]:
        return gradients(network, draw(np.random.default_rng([seed, step, item])))

    def update(batch: list[list[Layer]], step: int, index: int) -> None:
        now = rate * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
        weights, bias = parameters[index]
        weights.update(np.sum([layers[index].weights for layers in batch], axis=0), now, decay, step)
        bias.update(np.sum([layers[index].bias for layers in batch], axis=0), now, decay, step)

    for step in track(range(steps), "Training the network"):
        batch = parallel_map(partial(learn, current(), step), range(BATCH))
        parallel_map(partial(update, batch, step), range(len(parameters)))
    return current()
