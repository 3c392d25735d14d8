"""A network of nnU-Net's shape in PyTorch on the CPU, with random weights: for timing only.

It does less than nnU-Net does by default: one network and not five, no mirrored copies, and linear resampling.
"""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate, pad

from benchmarks.peers.unet_plan import WIDTHS, plan_for, windows


def _level(inputs, width, kernel, stride=1):
    layers = []
    for channels, step in ((inputs, stride), (width, 1)):
        convolution = nn.Conv3d(channels, width, kernel, step, tuple(side // 2 for side in kernel))
        layers += [convolution, nn.InstanceNorm3d(width, affine=True), nn.LeakyReLU(inplace=True)]
    return nn.Sequential(*layers)


class Unet(nn.Module):
    def __init__(self, plan, classes):
        super().__init__()
        widths = WIDTHS[: len(plan.strides)]
        self.down = nn.ModuleList(map(_level, (1, *widths), widths, plan.kernels, plan.strides))
        self.widen = nn.ModuleList(map(nn.ConvTranspose3d, widths[1:], widths, plan.strides[1:], plan.strides[1:]))
        self.up = nn.ModuleList(map(_level, [2 * width for width in widths[:-1]], widths, plan.kernels))
        self.last = nn.Conv3d(widths[0], classes, 1)

    def forward(self, features):
        skips = [features := level(features) for level in self.down]
        for skip, widen, level in reversed(list(zip(skips[:-1], self.widen, self.up, strict=True))):
            features = level(torch.cat([widen(features), skip], 1))
        return self.last(features)


class SlidingUnet:
    """Planned for a `Dataset`. Call it with a scan to get a label map, which means nothing."""

    def __init__(self, dataset, threads):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        # As in nnU-Net, the coarsest axis comes first, so that the innermost loops run within slices.
        spacings, shapes = np.transpose([(case.image.spacing, case.image.shape) for case in dataset], (1, 0, 2))
        self.axes = np.argsort(-np.median(spacings, axis=0), kind="stable")
        self.plan = plan_for(spacings[:, self.axes], shapes[:, self.axes])
        self.network = Unet(self.plan, len(dataset.structures) + 1).eval()
        x, y, z = (torch.signal.windows.gaussian(side, std=side / 8) for side in self.plan.patch.tolist())
        self.weights = x[:, None, None] * y[:, None] * z

    @torch.inference_mode()
    def __call__(self, scan):
        image = torch.from_numpy(scan.array.transpose(self.axes).astype(np.float32, order="C"))[None, None]
        original = image.shape[2:]
        shape = np.rint(original * scan.spacing[self.axes] / self.plan.spacing).astype(int).clip(1)
        image = interpolate((image - image.mean()) / image.std(), shape.tolist(), mode="trilinear")
        padded = np.maximum(shape, self.plan.patch)
        image = pad(image, [side for more in (padded - shape)[::-1] for side in (0, more)])
        logits, total = torch.zeros(1, self.network.last.out_channels, *padded), torch.zeros(*padded)
        for box in windows(padded, self.plan.patch):
            logits[..., *box] += self.network(image[..., *box]) * self.weights
            total[box] += self.weights
        logits = interpolate((logits / total)[..., *map(slice, shape)], original, mode="trilinear")
        return logits[0].max(0).indices.numpy().transpose(np.argsort(self.axes))
