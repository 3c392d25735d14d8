"""One linear regressor for each voxel of a band."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def regress_voxels(
    texture: np.ndarray, voxels: np.ndarray, offsets: np.ndarray, coefficients: np.ndarray, out: np.ndarray
) -> None:
    """Add coefficients[i] · texture[voxels[i] + offsets] to out[voxels[i]]; both images are flat."""
    for i in range(len(voxels)):
        total = np.float32(0)
        for tap in range(len(offsets)):
            total += coefficients[i, tap] * texture[np.uint64(voxels[i] + offsets[tap])]
        out[voxels[i]] += total
