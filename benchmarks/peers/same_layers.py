"""fastseg's own network, with its weights, in PyTorch and in ONNX Runtime. Each maps channels to logits."""

import io
import warnings

import numpy as np
import onnxruntime
import torch
from torch import nn
from torch.nn.functional import avg_pool3d, interpolate

SIDES = {1: (1, 1, 1), 9: (3, 3, 1), 27: (3, 3, 3)}


def _convolution(layer):
    """The slice axis goes first, which is how both libraries run thick slices fastest."""
    taps, inputs, outputs = layer.weights.shape
    weights = torch.tensor(layer.weights).reshape(*SIDES[taps], inputs, outputs).permute(4, 3, 2, 0, 1)
    convolution = nn.Conv3d(inputs, outputs, weights.shape[2:], padding=[side // 2 for side in weights.shape[2:]])
    convolution.load_state_dict({"weight": weights, "bias": torch.tensor(layer.bias)})
    return convolution


class SameLayers(nn.Module):
    """For inputs whose sides every pooling divides."""

    def __init__(self, network):
        super().__init__()
        self.layers, self.pooling = nn.ModuleList(map(_convolution, network.layers)), network.pooling

    def forward(self, features):
        layers = iter(self.layers)

        def level(features, pooling):
            features = next(layers)(features).relu_()
            features = next(layers)(features).relu_()
            if pooling:
                factors = pooling[0], 2, 2
                features = features + interpolate(level(avg_pool3d(features, factors), pooling[1:]), None, factors)
            return next(layers)(features).relu_()

        features = level(features, self.pooling)
        return next(layers)(features)


def _batch(channels):
    return torch.from_numpy(np.ascontiguousarray(channels.transpose(0, 3, 1, 2)))[None]


def in_pytorch(network, channels, threads):
    torch.set_num_threads(threads)
    module = SameLayers(network).eval().to(memory_format=torch.channels_last_3d)
    batch = _batch(channels).contiguous(memory_format=torch.channels_last_3d)
    return torch.inference_mode()(lambda: module(batch)[0].permute(0, 2, 3, 1).numpy())


def in_onnx_runtime(network, channels, threads):
    graph, batch, options = io.BytesIO(), _batch(channels), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(SameLayers(network).eval(), (batch,), graph, input_names=["channels"], dynamo=False)
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph.getvalue(), options)
    return lambda: session.run(None, {"channels": batch.numpy()})[0][0].transpose(0, 2, 3, 1)
