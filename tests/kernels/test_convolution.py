import numpy as np
import pytest
from scipy import ndimage

from fastseg.network.design import design_for
from fastseg.network.training import Example, gradients
from fastseg.network.unet import Layer, Network


def random_network(rng, inputs, design, outputs):
    layers = design.random_network(inputs, outputs, rng).layers
    biased = (Layer(np.float32(one.weights), np.float32(rng.normal(0, 0.1, len(one.bias)))) for one in layers)
    return Network(tuple(biased), design.pooling)


def slow_logits(layers, pooling, channels):
    layers = list(layers)

    def step(x):
        layer = layers.pop(0)
        sides = {1: (1, 1, 1), 9: (3, 3, 1), 27: (3, 3, 3)}[len(layer.weights)]
        padded = np.pad(x, [(0, 0)] + [(side // 2, side // 2) for side in sides])
        windows = np.lib.stride_tricks.sliding_window_view(padded, sides, axis=(1, 2, 3))
        out = np.einsum("idhwt,tio->odhw", windows.reshape(*x.shape, -1), layer.weights, optimize=True)
        return np.maximum(out + layer.bias[:, None, None, None], 0 if layers else -np.inf)

    def level(x, pooling):
        x = step(step(x))
        if pooling:
            along = pooling[0]
            even = np.pad(x, [(0, 0)] + [(0, -size % by) for size, by in zip(x.shape[1:], (2, 2, along), strict=True)])
            pooled = ndimage.uniform_filter(even, (1, 2, 2, along))[:, 1::2, 1::2, along - 1 :: along]
            coarse = level(pooled, pooling[1:]).repeat(2, 1).repeat(2, 2).repeat(along, 3)
            x = x + coarse[:, : x.shape[1], : x.shape[2], : x.shape[3]]
        return step(x)

    return step(level(channels.astype(np.float64), pooling))


CONFIGURATIONS = [
    (3, design_for((16, 32, 48)), 2, (7, 6, 9)),
    (19, design_for((32,)), 17, (1, 5, 3)),
    (16, design_for((16, 16), light=1), 1, (4, 1, 2)),
    (6, design_for((16, 16, 32), thickness=2.5), 3, (21, 18, 3)),
]


@pytest.mark.parametrize(("inputs", "design", "outputs", "shape"), CONFIGURATIONS)
def test_logits_match_the_slow_twin(inputs, design, outputs, shape):
    rng = np.random.default_rng(0)
    network = random_network(rng, inputs, design, outputs)
    network.check()
    channels = rng.normal(size=(inputs, *shape)).astype(np.float32)
    np.testing.assert_allclose(
        network.logits(channels), slow_logits(network.layers, network.pooling, channels), atol=2e-4
    )


@pytest.mark.parametrize(("inputs", "design", "outputs", "shape"), CONFIGURATIONS)
@pytest.mark.parametrize("share", [0, 0.02, 0.3])
def test_the_wanted_voxels_get_the_same_logits(inputs, design, outputs, shape, share):
    rng = np.random.default_rng(2)
    network, wanted = random_network(rng, inputs, design, outputs), rng.random(shape) < share
    channels = rng.normal(size=(inputs, *shape)).astype(np.float32)
    found = network.logits(channels, wanted=wanted)
    assert np.isfinite(found).all()
    assert np.array_equal(found[:, wanted], network.logits(channels)[:, wanted])


@pytest.mark.parametrize(("inputs", "design", "outputs", "shape"), CONFIGURATIONS)
def test_gradients_match_finite_differences(inputs, design, outputs, shape):
    rng = np.random.default_rng(1)
    network = random_network(rng, inputs, design, outputs)
    example = Example(*(rng.random((count, *shape), np.float32) for count in (inputs, outputs, outputs)))

    def loss(index, change, size):
        layers = list(network.layers)
        layers[index] = Layer(layers[index].weights + size * change.weights, layers[index].bias + size * change.bias)
        logits = slow_logits(layers, network.pooling, example.channels)
        return ((np.logaddexp(0, logits) - example.targets * logits) * example.weights).sum() / np.prod(shape)

    for index, found in enumerate(gradients(network, example)):
        change = Layer(rng.normal(size=found.weights.shape), rng.normal(size=found.bias.shape))
        expected = (loss(index, change, 1e-7) - loss(index, change, -1e-7)) / 2e-7
        got = (found.weights * change.weights).sum() + found.bias @ change.bias
        assert got == pytest.approx(expected, rel=2e-3, abs=1e-5)
