import numpy as np
import pytest
from scipy import ndimage

from fastseg.network.training import Example, gradients
from fastseg.network.unet import Layer, Network, layer_shapes


def random_network(rng, inputs, widths, outputs):
    return Network(
        tuple(
            Layer(
                rng.normal(0, np.sqrt(2 / (shape[0] * shape[1])), shape).astype(np.float32),
                rng.normal(0, 0.1, shape[2]).astype(np.float32),
            )
            for shape in layer_shapes(inputs, widths, outputs, light=len(widths) == 2)
        )
    )


def slow_logits(layers, channels):
    layers = list(layers)

    def step(x):
        layer = layers.pop(0)
        side = round(len(layer.weights) ** (1 / 3))
        padded = np.pad(x, [(0, 0)] + [(side // 2, side // 2)] * 3)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side,) * 3, axis=(1, 2, 3))
        out = np.einsum("idhwt,tio->odhw", windows.reshape(*x.shape, -1), layer.weights, optimize=True)
        return np.maximum(out + layer.bias[:, None, None, None], 0 if layers else -np.inf)

    def level(x, below):
        x = step(step(x))
        if below:
            even = np.pad(x, [(0, 0)] + [(0, size % 2) for size in x.shape[1:]])
            pooled = ndimage.uniform_filter(even, (1, 2, 2, 2))[:, 1::2, 1::2, 1::2]
            coarse = level(pooled, below - 1).repeat(2, 1).repeat(2, 2).repeat(2, 3)
            x = x + coarse[:, : x.shape[1], : x.shape[2], : x.shape[3]]
        return step(x)

    return step(level(channels.astype(np.float64), len(layers) // 3 - 1))


CONFIGURATIONS = [(3, (16, 32, 48), 2, (7, 6, 9)), (19, (32,), 17, (1, 5, 3)), (16, (16, 16), 1, (4, 1, 2))]


@pytest.mark.parametrize(("inputs", "widths", "outputs", "shape"), CONFIGURATIONS)
def test_logits_match_the_slow_twin(inputs, widths, outputs, shape):
    rng = np.random.default_rng(0)
    network = random_network(rng, inputs, widths, outputs)
    network.check()
    channels = rng.normal(size=(inputs, *shape)).astype(np.float32)
    np.testing.assert_allclose(network.logits(channels), slow_logits(network.layers, channels), atol=1e-4)


@pytest.mark.parametrize(("inputs", "widths", "outputs", "shape"), CONFIGURATIONS)
def test_gradients_match_finite_differences(inputs, widths, outputs, shape):
    rng = np.random.default_rng(1)
    network = random_network(rng, inputs, widths, outputs)
    example = Example(*(rng.random((count, *shape), np.float32) for count in (inputs, outputs, outputs)))

    def loss(index, change, size):
        layers = list(network.layers)
        layers[index] = Layer(layers[index].weights + size * change.weights, layers[index].bias + size * change.bias)
        logits = slow_logits(layers, example.channels)
        return ((np.logaddexp(0, logits) - example.targets * logits) * example.weights).sum() / np.prod(shape)

    for index, found in enumerate(gradients(network, example)):
        change = Layer(rng.normal(size=found.weights.shape), rng.normal(size=found.bias.shape))
        expected = (loss(index, change, 1e-7) - loss(index, change, -1e-7)) / 2e-7
        got = (found.weights * change.weights).sum() + found.bias @ change.bias
        assert got == pytest.approx(expected, rel=2e-3, abs=1e-5)
