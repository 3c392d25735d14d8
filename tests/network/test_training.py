import gc
import weakref

import numpy as np

from fastseg.network.design import design_for
from fastseg.network.losses import Example
from fastseg.network.training import gradients, train_network


def test_a_layer_that_has_died_comes_back_and_learns():
    def draw(rng):
        values = rng.normal(size=(1, 8, 8, 4)).astype(np.float32)
        return Example(values, np.float32(values > 0), np.ones(1, np.float32))

    dead = design_for((16,)).random_network(1, 1, np.random.default_rng(0))
    dead.layers[1].bias[:] = -100
    network, example = train_network(draw, steps=150, seed=0, initial=dead), draw(np.random.default_rng(1))
    assert np.mean((network.logits(example.channels) > 0) == example.targets) > 0.9


def test_a_step_leaves_nothing_for_the_garbage_collector():
    rng = np.random.default_rng(0)
    network = design_for((16, 16)).random_network(2, 1, rng)
    example = Example(rng.random((2, 8, 8, 4), np.float32), np.ones((1, 8, 8, 4), np.float32), np.ones(1, np.float32))
    gradients(network, example)
    gc.disable()
    try:
        found = weakref.ref(gradients(network, example)[0].weights)
        assert found() is None
    finally:
        gc.enable()
