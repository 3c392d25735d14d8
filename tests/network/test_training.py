import numpy as np

from fastseg.network.design import design_for
from fastseg.network.losses import Example
from fastseg.network.training import train_network


def test_a_layer_that_has_died_comes_back_and_learns():
    def draw(rng):
        values = rng.normal(size=(1, 8, 8, 4)).astype(np.float32)
        return Example(values, np.float32(values > 0), np.ones(1, np.float32))

    dead = design_for((16,)).random_network(1, 1, np.random.default_rng(0))
    dead.layers[1].bias[:] = -100
    network, example = train_network(draw, steps=150, seed=0, initial=dead), draw(np.random.default_rng(1))
    assert np.mean((network.logits(example.channels) > 0) == example.targets) > 0.9
