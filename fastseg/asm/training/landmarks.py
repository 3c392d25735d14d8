"""From a training mask to contours (section 4.1): the tube's unbranched run, and an outline in each slice."""

from __future__ import annotations

import numpy as np

from fastseg.asm.contours import equidistant, interpolate
from fastseg.asm.frame import SliceFrame
from fastseg.core.volume import Box

OUTLINE_POINTS = 128
BRANCH_SHARE = 0.2  # a piece smaller than this share of its slice's largest is a speck
LONGEST_SPLIT = 2  # slices; a tube that stays in pieces for longer has forked


def unbranched_run(mask: np.ndarray) -> dict[int, np.ndarray]:
    """The tube's one piece in each slice of a mask [x, y, slice], followed both ways from its widest.

    Slices that are empty, or where the tube is briefly in pieces, are left out.
    """
    from scipy import ndimage

    filled = np.stack([ndimage.binary_fill_holes(plane) for plane in np.moveaxis(mask, 2, 0)])
    pieces = [ndimage.label(plane, np.ones((3, 3)))[0] for plane in filled]
    sizes = [np.bincount(plane[plane > 0], minlength=1) for plane in pieces]
    widest = int(np.argmax([size.max() for size in sizes]))
    run = {widest: pieces[widest] == sizes[widest].argmax()}
    for indices in (range(widest + 1, len(pieces)), range(widest - 1, -1, -1)):
        last, split = run[widest], 0
        for index in indices:
            touching = np.setdiff1d(pieces[index][ndimage.binary_dilation(last, iterations=2)], 0)
            if not len(touching) or sizes[index][touching].max() < 0.02 * np.count_nonzero(last):
                continue
            large = touching[sizes[index][touching] >= BRANCH_SHARE * sizes[index][touching].max()]
            split = split + 1 if len(large) > 1 else 0
            if split > LONGEST_SPLIT:
                break
            if not split:
                run[index] = last = pieces[index] == large[0]
    return dict(sorted(run.items()))


def outlines(frame: SliceFrame, box: Box, run: dict[int, np.ndarray], slices: np.ndarray) -> np.ndarray:
    """Dense contours of a run in `box`, on these slices of the view; gaps are interpolated."""
    traced = [equidistant(frame.outline(plane, box)[None], OUTLINE_POINTS)[0] for plane in run.values()]
    return interpolate(np.stack(traced), np.array(list(run)) + box[2].start, slices)
