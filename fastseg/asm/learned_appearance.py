"""The default appearance model: a network that tells inside from outside on the unrolled tube.

Profiles laid side by side make an image of slice × landmark × offset, in which the boundary is nearly flat and looks
the same at any rotation. One network serves every level.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.appearance import Probe, Response
from fastseg.asm.contours import centres
from fastseg.asm.grey_values import GreyScale
from fastseg.asm.settings import Settings
from fastseg.core.checks import require
from fastseg.network.unet import Network

SAMPLES = 24
CHANNELS = 8


def channels(probe: Probe, greys: np.ndarray) -> np.ndarray:
    """The network's input (CHANNELS, slices, n, samples), given the probe's compressed grey values.

    In order: those values; the same, standardised in each slice; the distance from the centre; the level; the side of
    a drawn contour; the position along the tube; and the normal.
    """
    out, samples = np.empty((CHANNELS, *greys.shape), np.float32), greys.shape[2]
    out[0] = greys
    out[1] = (greys - greys.mean(axis=(1, 2), keepdims=True)) / (greys.std(axis=(1, 2), keepdims=True) + 0.1)
    offsets = (np.arange(samples, dtype=np.float32) - (samples - 1) / 2) / samples
    from_centre = np.sum((probe.points - centres(probe.points)) * probe.normals, axis=2, keepdims=True)
    from_centre /= np.sum(probe.normals**2, axis=2, keepdims=True) + 1e-9
    out[2] = (from_centre / (probe.step * samples)).astype(np.float32) + offsets
    out[3] = probe.level - 0.5
    out[4] = probe.drawn[:, None, None] * np.sign(offsets)
    out[5] = (2 * probe.positions[:, None, None] - 1) ** 3
    out[6:] = np.moveaxis(probe.normals, 2, 0)[..., None]
    return out


def response_to(logits: np.ndarray, sure: float, near: int, bias: float = 0.0) -> Response:
    """From the logits (slices, n, samples) of being inside to the cost of each position between two samples.

    Logits are cut at `sure`, so that no one sample outvotes the rest of its profile. `near` samples on either side
    place the boundary between samples.
    """
    logits, samples = np.clip(logits, -sure, sure), logits.shape[2]
    inside, reached = 1 / (1 + np.exp(-logits)), np.arange(-near, samples + near)
    # Position p lies between samples p and p + 1; these matrices sum over the samples before and after it.
    after = reached[:, None] - np.arange(samples - 1) - 0.5
    padded = inside[:, :, np.clip(reached, 0, samples - 1)]
    inner, outer = (padded @ (np.abs(after - side * near / 2) < near / 2).astype(np.float32) for side in (-1, 1))
    costs = logits @ (after[near:-near] < 0).astype(np.float32) / -sure
    return Response(costs, np.maximum(inner - outer, 0) / near, inner + outer - near - bias)


@dataclass(frozen=True, eq=False)
class LearnedAppearance:
    """The defaults were tuned on the training cases of the ventricle set and on synthetic aneurysms."""

    network: Network
    greys: GreyScale
    bias: float = 0.0  # in steps: how far outside the true boundary the network puts it, on average
    samples: int = SAMPLES  # along each normal
    wrap: int = 4  # landmarks repeated on either side, so that the network sees a closed contour
    mirrored_slices: int = 15  # so few slices leave time for a second opinion, on the mirror image
    sure: float = 6.0  # see `response_to`
    near: int = 3

    def respond(self, probe: Probe, settings: Settings) -> Response:
        unrolled, wrap = channels(probe, self.greys(probe.lines(self.samples))), self.wrap
        wrapped = np.concatenate([unrolled[:, :, -wrap:], unrolled, unrolled[:, :, :wrap]], axis=2)
        logits = self.network.logits(wrapped)[0]
        if probe.level == 0 and len(logits) <= self.mirrored_slices:
            logits = (logits + self.network.logits(wrapped[:, ::-1, ::-1].copy())[0, ::-1, ::-1]) / 2
        return response_to(logits[:, wrap:-wrap], self.sure, self.near, self.bias)

    def check_against(self, settings: Settings, levels: int) -> None:
        require(self.network.inputs == CHANNELS, "the network's inputs")
        require(1 <= self.near <= 8 <= self.samples <= 64 and 1 <= self.wrap <= 8, "the unrolled tube")
        require(abs(self.bias) <= self.near and 0.1 <= self.sure <= 50, "the network's bias")
