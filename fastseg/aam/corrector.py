"""The learned corrector: the network redraws the boundary in a band round each fitted structure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.local_model import LocalModel
from fastseg.aam.locating import Location
from fastseg.aam.scan import MR_RANGE, Scan, Tone, locally_normalised
from fastseg.core.checks import require, require_array
from fastseg.core.volume import Volume, bounding_box
from fastseg.geometry.resampling import lattice_points
from fastseg.network.unet import Network

FAR = -2.0  # the prior, in band widths, of voxels beyond a local mesh
SUREST_LOGIT = 8.0
PRIOR_LOGIT = 1.5  # for each band width inside the fitted shape
WINDOW_VOXELS = 4.0
IMAGE_CHANNELS = 5  # two of grey level, three of position


class View(NamedTuple):
    """What the network is shown of one scan."""

    region: Volume
    priors: np.ndarray  # (structures, X, Y, Z): signed distance to each fit, in band widths, positive inside
    placing: np.ndarray  # 4 × 4, from the region's voxels to the reference, in which the structures span about ±1


@dataclass(frozen=True, eq=False)
class Band:
    """Where the network looks, for a group of structures that lie close together."""

    members: tuple[int, ...]
    spacing: np.ndarray
    widths: np.ndarray  # mm beyond each member's fit

    def view(self, scan: Scan, models: Sequence[LocalModel], location: Location, reach: float = 1.0) -> View | None:
        """The region that lies within `reach` band widths of the fits; None if that is outside the scan."""
        nodes = [fit.nodes for fit in location.fits]
        outlines = np.vstack([models[k].body_embedding.warp(nodes[k]) for k in self.members])
        region = scan.around(outlines, reach * self.widths.max() + self.spacing.max(), self.spacing)
        if region is None:
            return None
        priors = np.stack(
            [
                np.maximum(
                    models[k].warp_to(models[k].distance, nodes[k], region.grid, -np.inf) / np.float32(width), FAR
                )
                for k, width in zip(self.members, self.widths, strict=True)
            ]
        )
        box = bounding_box(priors.max(axis=0) > -reach)
        if box[0].stop == 0:
            return None
        region = region.crop(box)
        anchors = np.vstack([models[k].anchors for k in self.members])
        back, half = location.pose.inverse(), np.ptp(anchors, axis=0) / 2 + 1e-3
        to_reference = np.eye(4)
        to_reference[:3] = np.column_stack([back.matrix, back.shift - anchors.mean(axis=0)]) / half[:, None]
        return View(region, priors[(slice(None), *box)], to_reference @ region.affine)

    def check(self) -> None:
        require_array(self.spacing, (3,), np.float64, "a corrector's spacing")
        require_array(self.widths, (len(self.members),), np.float64, "a corrector's band")
        require(self.members and (self.spacing > 1e-4).all() and (self.widths > 1e-4).all(), "a corrector's band")


def standardised(view: View, tone: Tone) -> np.ndarray:
    """The region's values; those of MR run from 0 to 1 between the darkest and the brightest tissue in the band.

    A mean or a deviation would shift with the size of a cavity, or with a fit that strays into one.
    """
    values = view.region.array
    if tone.ct:
        return values
    low, high = np.quantile(values[view.priors.max(axis=0) > -1], [0.01, 0.99]).tolist()
    return np.clip((values - low) / (high - low + 1e-6), *MR_RANGE)


def channels(values: np.ndarray, priors: np.ndarray, placing: np.ndarray, tone: Tone) -> np.ndarray:
    """The network's input, from standardised values."""
    out = np.empty((IMAGE_CHANNELS + len(priors), *values.shape), np.float32)
    out[0] = np.clip(4 * (tone.apply(values) - 0.5), -4, 4)
    out[1] = locally_normalised(Volume(values, np.eye(4)), tone, WINDOW_VOXELS).array
    out[2:IMAGE_CHANNELS] = lattice_points(placing, values.shape).T.reshape(3, *values.shape)
    out[IMAGE_CHANNELS:] = np.tanh(1.5 * priors) + 1
    return out


def band_logits(network: Network, values: np.ndarray, view: View, tone: Tone) -> np.ndarray:
    """A network that has learned a few dozen cases is too sure of faint edges, so the fitted shape has a vote too."""
    return network.logits(channels(values, view.priors, view.placing, tone)) + PRIOR_LOGIT * view.priors


@dataclass(frozen=True, eq=False)
class Corrector:
    band: Band
    network: Network

    def logits(self, view: View, tone: Tone) -> list[Volume]:
        """For each member. Beyond the band the answer is no."""
        logits = band_logits(self.network, standardised(view, tone), view, tone)
        logits = np.where(view.priors > -1, np.clip(logits, -SUREST_LOGIT, SUREST_LOGIT), -SUREST_LOGIT)
        return [Volume(plane, view.region.affine) for plane in logits]

    def check(self) -> None:
        count = len(self.band.members)
        require((self.network.inputs, self.network.outputs) == (IMAGE_CHANNELS + count, count), "a corrector's network")
