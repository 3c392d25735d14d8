"""Section 2.2: feature detectors, which search a whole scan by normalised correlation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.scan import Normalisation, WorkingScan, locally_normalised, squared_up
from fastseg.core.checks import require, require_array
from fastseg.core.threads import parallel_ranges
from fastseg.core.volume import Volume, bounding_box, neighbour_offsets, padded_box
from fastseg.geometry.resampling import separable
from fastseg.kernels.correlation import correlate, find_peaks
from fastseg.kernels.simd import LANES, PIXEL_TILE
from fastseg.network.feature_maps import round_up
from fastseg.network.memory import aligned

CHUNK_VOXELS = 1024 * LANES


def overview_plane(overview: Volume, normalisation: Normalisation, spacing: float) -> Volume:
    """What the detectors and the global AAM search: the normalised overview, less the empty space round the body."""
    low, high = overview.array.min(), overview.array.max()
    body = bounding_box(overview.array > low + normalisation.empty_share * (high - low))
    box = padded_box(body, [normalisation.empty_voxels_kept] * 3, overview.shape)
    return locally_normalised(overview.crop(box), normalisation, normalisation.overview_window_steps * spacing)


class Candidates(NamedTuple):
    positions: np.ndarray  # (detectors, peaks, 3) in the patient, best first
    scores: np.ndarray  # (detectors, peaks): the correlation, or -inf where there are no more peaks


@dataclass(frozen=True, eq=False)
class Detectors:
    """Templates of one size and resolution, each of zero mean and unit length."""

    coarseness: float  # the size of a template's voxel, in voxels of the overview
    templates: np.ndarray  # (detectors, side, side, side)
    flat_variance: float = 0.03  # no part lies in a window that is flatter
    weakest_peak: float = 0.15

    def search(self, plane: Volume, spacing: float, peaks: int) -> Candidates:
        """The highest local maxima of each template's response to an overview plane of this spacing."""
        step = spacing * self.coarseness
        image = squared_up(WorkingScan(plane).overview(step) if self.coarseness > 1 else plane, step)
        side = self.templates.shape[1]
        half = side // 2
        padded = np.pad(image.array, half)
        strides = np.array(padded.strides) // padded.itemsize
        flat = np.pad(padded.ravel(), (0, 2 * LANES))
        scale = np.pad(np.pad(_inverse_norms(image.array, half, self.flat_variance), half).ravel(), (0, 2 * LANES))
        start = half * int(strides.sum())
        count = round_up(padded.size - 2 * start, PIXEL_TILE)
        rows = strides[:2] @ np.indices((side, side)).reshape(2, -1) - start
        neighbours = neighbour_offsets(padded.shape)

        def search_block(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
            block = np.zeros((side * side, side, LANES), np.float32)
            block[..., : last - first] = self.templates[first:last].reshape(-1, side * side, side).transpose(1, 2, 0)
            responses = aligned(len(flat), LANES)
            responses.fill(0)
            parallel_ranges(
                lambda a, b: correlate(flat, rows, block, scale, start + a, start + b, responses), count, CHUNK_VOXELS
            )
            places, scores = np.full((LANES, peaks), start), np.full((LANES, peaks), self.weakest_peak, np.float32)
            find_peaks(responses, neighbours, start, start + count, places, scores)
            lanes = np.arange(LANES)[:, None, None]
            before, after = (responses[places[..., None] + sign * strides, lanes] for sign in (-1, 1))
            between = np.clip(0.5 * (after - before) / np.maximum(2 * scores[..., None] - before - after, 1e-6), -1, 1)
            voxels = np.stack(np.unravel_index(places, padded.shape), axis=-1) - half + between
            return voxels[: last - first], scores[: last - first]

        blocks = parallel_ranges(search_block, len(self.templates), LANES)
        voxels, scores = (np.concatenate(part) for part in zip(*blocks, strict=True))
        return Candidates(
            image.grid.to_patient(voxels), np.where(scores > np.float32(self.weakest_peak), scores, -np.inf)
        )

    def check(self) -> None:
        require_array(self.templates, (None,) * 4, np.float32, "part templates")
        count, *sides = self.templates.shape
        require(count > 0 and len(set(sides)) == 1 and sides[0] in range(3, 16, 2), "part templates")
        require(1 <= self.coarseness <= 8 and self.flat_variance > 0, "a detector's resolution")


def _inverse_norms(image: np.ndarray, half: int, flat_variance: float) -> np.ndarray:
    """One over the length of each zero-mean window, or zero for a flat one. Beyond the image lie zeros."""
    boxes = [(np.abs(np.subtract.outer(*[np.arange(size)] * 2)) <= half).astype(np.float32) for size in image.shape]
    count = (2 * half + 1) ** 3
    squares = separable(image * image, boxes) - separable(image, boxes) ** 2 / count
    return (squares > flat_variance * count) / np.sqrt(np.maximum(squares, flat_variance * count))
