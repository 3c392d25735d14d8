"""Section 2.5: training the regressors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.aam.regressors import TAPS, Regressors
from fastseg.core.threads import parallel_map, parallel_ranges
from fastseg.core.volume import Volume, neighbour_offsets

BAND_STEPS = 2.5  # either side of the mean surface; chosen on head CT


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
