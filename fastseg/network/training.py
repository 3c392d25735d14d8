"""Training the network: backpropagation, and momentum whose matrices are orthogonalised (Muon)."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import numpy as np

from fastseg.core.progress import track
from fastseg.core.threads import parallel_map
from fastseg.kernels.convolution import rectify_gradient
from fastseg.kernels.simd import LANES
from fastseg.network.design import design_for
from fastseg.network.losses import Example, Loss, cross_entropy
from fastseg.network.unet import Layer, Network, Tape

BATCH = 2  # fixed, so that the result does not depend on the thread count
MOMENTUM = 0.9
SQUARE_MEMORY = 0.99
WARM_UP_STEPS = 20
ADAM_RATE_SHARE = 0.15
# A channel that is never above zero for so many steps starts afresh. A whole layer can die early in training, which
# would cut off every level below it for good.
DEAD_STEPS = 15
REVIVED_BIAS = 0.1


def gradients(network: Network, example: Example, loss: Loss = cross_entropy) -> list[Layer]:
    """The gradient of the loss by each layer's weights and bias."""
    tape: Tape = []
    errors = loss(network.logits(example.channels, tape), example)
    found: list[Layer] = []

    def step_back(gradient: np.ndarray) -> np.ndarray:
        layout, features, out = tape.pop()
        layer = network.layers[len(tape)]
        floor = np.float32(0 if found else -np.inf)
        bias = rectify_gradient(gradient, out, floor).reshape(-1, LANES, LANES).sum(axis=1).ravel()
        found.append(Layer(layout.weight_gradient(features, gradient, layer.weights.shape), bias[: len(layer.bias)]))
        return layout.convolve(gradient, layer.transposed, False) if tape else gradient

    # No recursion: a function that refers to itself would keep every gradient until the collector next runs.
    gradient, skips = step_back(tape[-1][0].pack(errors)), []
    for along in network.pooling:
        layout = tape[-1][0]
        skips.append((layout, along, gradient := step_back(gradient)))
        gradient = layout.pool(gradient, along, 1)
    gradient = step_back(step_back(step_back(gradient)))
    for layout, along, skip in reversed(skips):
        gradient = step_back(step_back(layout.add_upsampled(gradient, along, 0.25 / along, skip)))
    return found[::-1]


class _Parameter:
    """One array under training. Filters of several taps take orthogonalised steps; the rest take Adam's."""

    def __init__(self, value: np.ndarray) -> None:
        self.value = value.astype(np.float32)
        self.momentum = np.zeros_like(self.value)
        self.square = np.zeros_like(self.value)

    def restart(self, outputs: np.ndarray, value: float) -> None:
        self.value[..., outputs], self.momentum[..., outputs] = value, 0

    def update(self, gradient: np.ndarray, rate: float, decay: float, step: int) -> None:
        self.momentum += (1 - MOMENTUM) * (gradient - self.momentum)
        if self.value.ndim == 3 and len(self.value) > 1:
            ahead = (MOMENTUM / (1 - MOMENTUM) * self.momentum + gradient).reshape(-1, gradient.shape[-1])
            values, vectors = np.linalg.eigh((ahead.T @ ahead).astype(np.float64))
            whitening = (vectors / np.sqrt(np.abs(values) + 1e-4 * values.mean() + 1e-30)) @ vectors.T
            moved = (ahead @ (-rate * whitening).astype(np.float32)).reshape(gradient.shape)
            moved += self.value * (1 - rate * decay)
            self.value = moved
        else:
            self.square += (1 - SQUARE_MEMORY) * (gradient**2 - self.square)
            size = np.sqrt(self.square / (1 - SQUARE_MEMORY ** (step + 1))) + 1e-12
            self.value = self.value - rate * ADAM_RATE_SHARE * self.momentum / size


class Trainer:
    """A network under training. Its rate falls linearly to zero over `steps`, and `decay` pulls filters to zero."""

    def __init__(self, network: Network, *, steps: int, seed: int, rate: float, decay: float, loss: Loss) -> None:
        self.steps, self.done = steps, 0
        self._seed, self._rate, self._decay, self._loss = seed, rate, decay, loss
        self._parameters = [(_Parameter(layer.weights), _Parameter(layer.bias)) for layer in network.layers]
        self._idle = [np.zeros(len(layer.bias), int) for layer in network.layers]
        self.network = Network(tuple(Layer(w.value, b.value) for w, b in self._parameters), network.pooling)

    def run(self, draw: Callable[[np.random.Generator], Example], until: int) -> Iterator[Network]:
        """Learn up to step `until` from examples that `draw` makes, on any thread; give the network after each."""
        for _ in track(range(self.done, until), "Training the network"):
            batch = parallel_map(partial(self._learn, draw), range(BATCH))
            layers = parallel_map(partial(self._update, batch), range(len(self._parameters)))
            self.network, self.done = Network(tuple(layers), self.network.pooling), self.done + 1
            yield self.network

    def finish(self, draw: Callable[[np.random.Generator], Example]) -> Network:
        deque(self.run(draw, self.steps), maxlen=0)
        return self.network

    def _learn(self, draw: Callable[[np.random.Generator], Example], item: int) -> list[Layer]:
        return gradients(self.network, draw(np.random.default_rng([self._seed, self.done, item])), self._loss)

    def _nothing_after_is_dead(self, batch: list[list[Layer]], index: int) -> bool:
        """Whether a channel of this rectified layer that gets no gradient has only itself to blame."""
        return index + 1 < len(self._parameters) and any(layers[index + 1].bias.any() for layers in batch)

    def _update(self, batch: list[list[Layer]], index: int) -> Layer:
        rate = self._rate * min((self.done + 1) / WARM_UP_STEPS, 1 - self.done / self.steps)
        weights, bias = self._parameters[index]
        weights.update(reduce(np.add, [layers[index].weights for layers in batch]), rate, self._decay, self.done)
        bias_gradient = reduce(np.add, [layers[index].bias for layers in batch])
        bias.update(bias_gradient, rate, self._decay, self.done)
        if self._nothing_after_is_dead(batch, index):
            self._idle[index] = (self._idle[index] + 1) * (bias_gradient == 0)
            dead = self._idle[index] == DEAD_STEPS
            if dead.any():
                weights.restart(dead, 0)
                bias.restart(dead, REVIVED_BIAS)
                self._idle[index][dead] = 0
        layer = Layer(weights.value, bias.value)
        layer.filters, index and layer.transposed  # noqa: B018 (packed once here, not by each example's thread)
        return layer


def train_network(
    draw: Callable[[np.random.Generator], Example],
    *,
    steps: int,
    seed: int,
    widths: Sequence[int] = (16, 32, 64),
    thickness: float = 1.0,
    light: int = 0,
    rate: float = 0.03,
    decay: float = 0.03,
    loss: Loss = cross_entropy,
    initial: Network | None = None,
) -> Network:
    """A whole training in one call: of a new network of `design_for`, or going on from `initial`."""
    if initial is None:
        rng = np.random.default_rng(seed)
        example = draw(rng)
        design = design_for(widths, thickness, light=light)
        initial = design.random_network(len(example.channels), len(example.targets), rng)
    return Trainer(initial, steps=steps, seed=seed, rate=rate, decay=decay, loss=loss).finish(draw)
