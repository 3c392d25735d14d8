"""Each set's network alone: its share of the cores' arithmetic, and the same layers in other libraries."""

import math

import numpy as np

from benchmarks.aam_common import data_sets, read_cases, trained
from benchmarks.harness import seconds
from fastseg.aam.fitting import scans_of
from fastseg.core.threads import available_cores, budget, parallel_map
from fastseg.kernels.winograd import POINTS, SIDE

MATRIX_SIDE = 1024
LARGEST_DIFFERENCE = 0.02  # in logits; a peer that is further off is doing other work


def peak_gflops():
    """What BLAS reaches in large products, one on each core. That is within a tenth or so of the hardware's limit."""
    matrices = [np.ones((MATRIX_SIDE, MATRIX_SIDE), np.float32)] * (4 * available_cores())
    with budget():
        return len(matrices) * 2e-9 * MATRIX_SIDE**3 / seconds(lambda: parallel_map(_square, matrices))


def _square(matrix):
    return matrix @ matrix


def gigaflops(network, shape):
    """Of plain convolutions, and of the products that Winograd's transforms leave."""
    tape, plain, done = [], 0, 0
    network.logits(np.zeros((network.inputs, *shape), np.float32), tape)
    for layer, (layout, _, _) in zip(network.layers, tape, strict=True):
        own = 2e-9 * math.prod(layout.shape) * layer.weights.size
        plain, done = plain + own, done + own * (1 if len(layer.weights) == 1 else POINTS / (9 * SIDE**2))
    return plain, done


def _usual_input(model, image):
    """Random channels of the size of a real view, cut so that every pooling divides it, as the peers need."""
    engine, trace = model.engine, model.segment(image).fit.state
    network, band = engine.classifiers[0].network, engine.classifiers[0].band
    view = band.view(scans_of(engine, image, trace.scanned), engine.locator.locals, trace.location)
    units = np.array([2 ** len(network.pooling)] * 2 + [math.prod(network.pooling)])
    shape = np.maximum(np.rint(view.grid.shape / units), 1).astype(int) * units
    return network, np.random.default_rng(0).standard_normal((network.inputs, *shape), np.float32)


def _beside_libraries(network, channels, ours):
    from benchmarks.peers.same_layers import in_onnx_runtime, in_pytorch

    figures = {}
    for name, build in (("pytorch", in_pytorch), ("onnx_runtime", in_onnx_runtime)):
        logits = build(network, channels, available_cores())
        np.testing.assert_allclose(logits(), network.logits(channels), 1e-3, LARGEST_DIFFERENCE)
        figures[f"{name}_seconds"] = seconds(logits)
    return figures | {"times_faster": min(figures.values()) / ours}


def run(context):
    figures = {"peak_gflops": (peak := peak_gflops())}
    for name, folder in data_sets(context).items():
        network, channels = _usual_input(trained(context, folder), read_cases(folder)[0].image)
        with budget():
            taken = seconds(lambda network=network, channels=channels: network.logits(channels), 15)
        plain, done = gigaflops(network, channels.shape[1:])
        figures[name] = {"voxels": channels[0].size, "seconds": taken, "effective_gflops": plain / taken}
        figures[name]["share_of_peak"] = done / taken / peak
        if context.peer:
            figures[name] |= _beside_libraries(network, channels, taken)
    return figures
