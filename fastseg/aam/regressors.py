"""Section 2.5: a linear regressor for each voxel near the boundary (equation 5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.core.checks import require, require_array
from fastseg.core.threads import parallel_map, parallel_ranges
from fastseg.core.volume import Volume, neighbour_offsets
from fastseg.kernels.regression import regress_voxels

TAPS = 27
BAND_STEPS = 2.5
SUREST = 0.02  # probabilities are kept this far from 0 and 1, so that their logits interpolate well


@dataclass(frozen=True, eq=False)
class Regressors:
    voxels: np.ndarray  # flat indices on the local model's grid
    coefficients: np.ndarray  # (voxels, TAPS)
    intercepts: np.ndarray  # an image: away from the boundary it is the whole answer

    def logits(self, local: LocalModel, fit: LocalFit) -> Volume | None:
        """The probability image, warped back onto the plane of the fit."""
        if fit.plane is None:
            return None
        texture = local.samples.sample(fit.plane, fit.nodes, 0)
        probability = self.intercepts.copy()
        offsets = neighbour_offsets(probability.shape)
        regress_voxels(texture, self.voxels, offsets, self.coefficients, probability.reshape(-1))
        warped = np.clip(local.warp_to(probability, fit.nodes, fit.plane.grid, 0), SUREST, 1 - SUREST)
        return Volume(np.log(warped / (1 - warped)), fit.plane.affine)

    def check(self) -> None:
        require_array(self.intercepts, (None,) * 3, np.float32, "regressors")
        require_array(self.voxels, (None,), np.int32, "regressors")
        require_array(self.coefficients, (len(self.voxels), TAPS), np.float32, "regressors")
        reach = neighbour_offsets(self.intercepts.shape).max()
        require(((self.voxels >= reach) & (self.voxels < self.intercepts.size - reach)).all(), "regressors")


def train_regressors(local: LocalModel, examples: Sequence[tuple[LocalFit, Volume | None]], ridge: float) -> Regressors:
    """Ridge regression from fits and their true masks. Each voxel also learns from its six neighbours' examples."""
    shape = local.distance.shape
    usable = [(fit.nodes, fit.plane, mask) for fit, mask in examples if fit.plane is not None and mask is not None]
    warped = parallel_map(lambda case: [local.samples.sample(volume, case[0], 0) for volume in case[1:]], usable)
    textures, labels = np.ascontiguousarray(np.transpose(warped, (1, 2, 0)))
    mean_texture, mean_label = textures.mean(axis=1), labels.mean(axis=1)
    textures -= mean_texture[:, None]
    labels -= mean_label[:, None]
    band = np.zeros(shape, bool)
    band[2:-2, 2:-2, 2:-2] = np.abs(local.distance[2:-2, 2:-2, 2:-2]) <= BAND_STEPS * local.spacing.mean()
    voxels, offsets = np.flatnonzero(band), neighbour_offsets(shape)
    pooled = offsets[[13, 4, 10, 12, 14, 16, 22]]

    def solve(start: int, stop: int) -> np.ndarray:
        wanted = voxels[start:stop, None] + pooled
        needed, where = np.unique(wanted, return_inverse=True)
        inputs = textures[needed[:, None] + offsets]
        gram = (inputs @ inputs.transpose(0, 2, 1))[where].sum(axis=1)
        right = (inputs @ labels[needed, :, None])[where].sum(axis=1)
        damping = ridge * np.trace(gram, axis1=1, axis2=2) / TAPS + 0.01 * len(examples)
        return np.linalg.solve(gram + damping[:, None, None] * np.eye(TAPS), right)[..., 0]

    coefficients = np.vstack([np.zeros((0, TAPS)), *parallel_ranges(solve, len(voxels), 1024)]).astype(np.float32)
    mean_label[voxels] -= (coefficients * mean_texture[voxels[:, None] + offsets]).sum(axis=1)
    return Regressors(voxels.astype(np.int32), coefficients, mean_label.reshape(shape))
