"""The default appearance model: a network that tells inside from outside on the unrolled tube.

Profiles laid side by side make an image of slice × landmark × offset, in which the boundary is nearly flat and looks
the same at any rotation. One network serves every level.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.appearance import Probe, Response
from fastseg.asm.contours import centres
from fastseg.asm.settings import Settings
from fastseg.core.checks import require
from fastseg.network.unet import Network

SAMPLES = 24  # along each normal
CHANNELS = 8
WRAP = 4  # landmarks repeated on either side, so that the network sees a closed contour
MIRRORED_SLICES = 15  # so few slices leave time for a second opinion, on the mirror image
SURE = 6.0  # logits are cut here, so that no one sample outvotes the rest of its profile
NEAR = 3  # samples on either side that place the boundary between samples


def channels(probe: Probe, greys: np.ndarray) -> np.ndarray:
    """The network's input (CHANNELS, slices, n, SAMPLES), given the probe's compressed grey values.

    In order: those values; the same, standardised in each slice; the distance from the centre; the level; the side of
    a drawn contour; the position along the tube; and the normal.
    """
    out = np.empty((CHANNELS, *greys.shape), np.float32)
    out[0] = greys
    out[1] = (greys - greys.mean(axis=(1, 2), keepdims=True)) / (greys.std(axis=(1, 2), keepdims=True) + 0.1)
    offsets = (np.arange(SAMPLES, dtype=np.float32) - (SAMPLES - 1) / 2) / SAMPLES
    from_centre = np.sum((probe.points - centres(probe.points)) * probe.normals, axis=2, keepdims=True)
    from_centre /= np.sum(probe.normals**2, axis=2, keepdims=True) + 1e-9
    out[2] = (from_centre / (probe.step * SAMPLES)).astype(np.float32) + offsets
    out[3] = probe.level - 0.5
    out[4] = probe.drawn[:, None, None] * np.sign(offsets)
    out[5] = (2 * probe.positions[:, None, None] - 1) ** 3
    out[6:] = np.moveaxis(probe.normals, 2, 0)[..., None]
    return out


@dataclass(frozen=True)
class GreyScale:
    """Stretches the grey values that are usual at the boundary, and compresses the others."""

    centre: float
    spread: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - np.float32(self.centre)) / np.float32(self.spread))

    def check(self) -> None:
        require(abs(self.centre) < 1e9 and 1e-9 < self.spread < 1e9, "the grey scale")


@dataclass(frozen=True, eq=False)
class LearnedAppearance:
    network: Network
    greys: GreyScale
    bias: float = 0.0  # in steps: how far outside the true boundary the network puts it, on average

    def respond(self, probe: Probe, settings: Settings) -> Response:
        unrolled = channels(probe, self.greys(probe.lines(SAMPLES)))
        wrapped = np.concatenate([unrolled[:, :, -WRAP:], unrolled, unrolled[:, :, :WRAP]], axis=2)
        logits = self.network.logits(wrapped)[0]
        if probe.level == 0 and len(logits) <= MIRRORED_SLICES:
            logits = (logits + self.network.logits(wrapped[:, ::-1, ::-1].copy())[0, ::-1, ::-1]) / 2
        logits = np.clip(logits[:, WRAP:-WRAP], -SURE, SURE)
        inside = 1 / (1 + np.exp(-logits))
        # Position p lies between samples p and p + 1; these matrices sum over the samples before and after it.
        after = np.arange(-NEAR, SAMPLES + NEAR)[:, None] - np.arange(SAMPLES - 1) - 0.5
        padded = inside[:, :, np.clip(np.arange(-NEAR, SAMPLES + NEAR), 0, SAMPLES - 1)]
        inner, outer = (padded @ (np.abs(after - side * NEAR / 2) < NEAR / 2).astype(np.float32) for side in (-1, 1))
        costs = logits @ (after[NEAR:-NEAR] < 0).astype(np.float32) / -SURE
        return Response(costs, np.maximum(inner - outer, 0) / NEAR, inner + outer - NEAR - self.bias)

    def check_against(self, settings: Settings, levels: int) -> None:
        require(self.network.inputs == CHANNELS, "the network's inputs")
        require(abs(self.bias) <= NEAR, "the network's bias")
