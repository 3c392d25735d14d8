"""The cheapest routes through a grid of costs, in steps to any of a voxel's 26 neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastseg.core.volume import neighbour_offsets
from fastseg.kernels.routes import search_routes


@dataclass(frozen=True, eq=False)
class Routes:
    """The cheapest route to every voxel from its nearest source. Made by `cheapest_routes`."""

    _totals: np.ndarray  # over the grid and a border of one voxel
    _parents: np.ndarray  # flat indices into that; -1 at a source

    @property
    def totals(self) -> np.ndarray:
        """The cost of each voxel's route; infinite where there is none."""
        return self._totals[1:-1, 1:-1, 1:-1]

    def to(self, voxel: ArrayLike) -> np.ndarray:
        """The voxel indices (n, 3) from a source to `voxel`, which comes alone if it was not reached."""
        route = [int(np.ravel_multi_index(tuple(np.add(voxel, 1)), self._totals.shape))]
        while (parent := self._parents.item(route[-1])) >= 0:
            route.append(parent)
        return np.column_stack(np.unravel_index(route[::-1], self._totals.shape)) - 1


def cheapest_routes(
    costs: np.ndarray, spacing: ArrayLike, sources: ArrayLike, target: ArrayLike | None = None
) -> Routes:
    """Search outwards from some voxels.

    Parameters
    ----------
    costs : (i, j, k) array
        The cost of a millimetre in each voxel: positive, and infinite where no route may pass.
    spacing : float or (3,) array
        The voxel size in mm.
    sources : (3,) or (n, 3) array of int
        Voxel indices within the grid.
    target : (3,) array of int, optional
        Stop on reaching this voxel. Routes that cost more than its route are then unfinished.

    Returns
    -------
    Routes
    """
    padded = np.full(np.add(costs.shape, 2), np.inf, np.float32)
    padded[1:-1, 1:-1, 1:-1] = costs

    def in_padded(voxels: ArrayLike) -> np.ndarray:
        indices = np.reshape(voxels, (-1, 3))
        if ((indices < 0) | (indices >= costs.shape)).any():
            raise IndexError("a route cannot start or end outside the grid")
        return np.ravel_multi_index(tuple(indices.T + 1), padded.shape)

    lengths = np.linalg.norm((np.indices((3, 3, 3)).reshape(3, -1).T - 1.0) * np.asarray(spacing), axis=1)
    offsets = neighbour_offsets(padded.shape)
    totals, parents = np.full(padded.shape, np.inf), np.full(padded.size, -1, np.int32)
    stop = -1 if target is None else int(in_padded(target)[0])
    moves = offsets != 0
    search_routes(padded.ravel(), offsets[moves], lengths[moves], in_padded(sources), stop, totals.ravel(), parents)
    return Routes(totals, parents)
