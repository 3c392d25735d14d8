"""Section 2.5: a linear regressor for each voxel near the boundary (equation 5)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.core.checks import require, require_array
from fastseg.core.volume import Volume, neighbour_offsets
from fastseg.kernels.regression import regress_voxels

TAPS = 27


@dataclass(frozen=True, eq=False)
class Regressors:
    voxels: np.ndarray  # flat indices on the local model's grid
    coefficients: np.ndarray  # (voxels, TAPS)
    intercepts: np.ndarray  # an image: away from the boundary it is the whole answer
    surest: float = 0.02  # probabilities are kept this far from 0 and 1, so that their logits interpolate well

    def logits(self, local: LocalModel, fit: LocalFit) -> Volume | None:
        """The probability image, warped back onto the plane of the fit."""
        if fit.plane is None:
            return None
        texture = local.samples.sample(fit.plane, fit.nodes, 0)
        probability = self.intercepts.copy()
        offsets = neighbour_offsets(probability.shape)
        regress_voxels(texture, self.voxels, offsets, self.coefficients, probability.reshape(-1))
        warped = np.clip(local.warp_to(probability, fit.nodes, fit.plane.grid, 0), self.surest, 1 - self.surest)
        return Volume(np.log(warped / (1 - warped)), fit.plane.affine)

    def check(self) -> None:
        require_array(self.intercepts, (None,) * 3, np.float32, "regressors")
        require_array(self.voxels, (None,), np.int32, "regressors")
        require_array(self.coefficients, (len(self.voxels), TAPS), np.float32, "regressors")
        require(0 < self.surest < 0.5, "regressors")
        reach = neighbour_offsets(self.intercepts.shape).max()
        require(((self.voxels >= reach) & (self.voxels < self.intercepts.size - reach)).all(), "regressors")
