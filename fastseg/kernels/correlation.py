"""Normalised correlation with a block of templates at once, and the peaks of the responses."""

import numpy as np

from fastseg.kernels.jit import kernel
from fastseg.kernels.simd import LANES, PIXEL_TILE, pixels_by_templates
from fastseg.kernels.vectors import below, larger, load


@kernel
def correlate(
    image: np.ndarray,
    rows: np.ndarray,
    templates: np.ndarray,
    scale: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """out[v, t] = scale[v] * sum(image[v + rows[r] + i] * templates[r, i, t]), on a flat image with padding.

    It works on whole tiles, so `stop - start` is a multiple of PIXEL_TILE. Voxels of zero `scale` are skipped.
    """
    zeros = np.zeros(LANES, np.float32)
    for first in range(start, stop, PIXEL_TILE):
        wanted = False
        for voxel in range(first, first + PIXEL_TILE):
            wanted |= scale[voxel] > 0
        if wanted:
            pixels_by_templates(out, first * LANES, zeros, 0, image, first, rows, templates.shape[1], templates, 0)
            for voxel in range(first, first + PIXEL_TILE):
                factor = scale[voxel]
                for lane in range(LANES):
                    out[np.uint64(voxel), lane] *= factor


@kernel
def find_peaks(
    responses: np.ndarray, neighbours: np.ndarray, start: int, stop: int, places: np.ndarray, scores: np.ndarray
) -> None:
    """Keep the highest local maxima of each template in `places` and `scores` (LANES, peaks), best first.

    On entry `scores` hold the lowest response that counts.
    """
    last = scores.shape[1] - 1
    lowest, flat = scores[:, last].copy(), responses.ravel()
    for voxel in range(start, stop):
        own = highest = load(flat, voxel * LANES)
        if not below(load(lowest, 0), own):
            continue
        for offset in neighbours:
            highest = larger(highest, load(flat, (voxel + offset) * LANES))
        peaks = below(load(lowest, 0), own) & ~below(own, highest)
        for lane in range(LANES if peaks else 0):
            if peaks >> lane & 1:
                value, rank = responses[voxel, lane], last
                while rank > 0 and scores[lane, rank - 1] < value:
                    scores[lane, rank], places[lane, rank] = scores[lane, rank - 1], places[lane, rank - 1]
                    rank -= 1
                scores[lane, rank], places[lane, rank] = value, voxel
                lowest[lane] = scores[lane, last]
