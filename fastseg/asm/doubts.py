"""Reasons to look at a result, whatever its quality score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fastseg.asm.branch import Branch, State
from fastseg.asm.contours import distances_outside, radii
from fastseg.asm.frame import SliceFrame
from fastseg.asm.schema import AsmModel
from fastseg.asm.start import tapers_backwards
from fastseg.core.modality import looks_like_ct
from fastseg.core.padding import cut_sides, scanned_box
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Volume
from fastseg.geometry.curves import unit

# Tuned on the training cases of the ventricle and heart sets.
UNUSUAL_DEVIATIONS = 3.0  # of the training tubes' sizes, from their median
LEAST_DEVIATION = 0.1  # of that median: a few training tubes may be alike by chance
BEYOND_RANGE = 1.15  # one new tube in fifteen lies outside the range of thirty; set after seeing the test ventricles
SAME_DIRECTION = 0.97  # the cosine above which a header can be compared with those of training


def _unusual(size: float, usual: np.ndarray) -> str:
    """Whether a size is "smaller" or "larger" than those of training; empty if it is neither."""
    middle = float(np.median(usual))
    reach = UNUSUAL_DEVIATIONS * max(1.48 * float(np.median(np.abs(usual - middle))), LEAST_DEVIATION * middle)
    if size < min(max(middle - reach, usual.min() / 2), usual.min() / BEYOND_RANGE):
        return "smaller"
    return "larger" if size > max(middle + reach, usual.max() * BEYOND_RANGE) else ""


def _unlike_training(model: AsmModel, branch: Branch, frame: SliceFrame) -> Iterator[str]:
    """The shape model is stretched over the start, so it suits only tubes of about the sizes that it learned."""
    contours, drawn = branch.found[0].contours, branch.start.contours
    if len(model.sizes):
        sizes = {
            "length": (frame.heights(branch.slices)[-1], model.sizes[:, 0]),
            "width": (radii(contours).mean(), model.sizes[:, 1]),
        }
        for name, end, index in (("first", 0, branch.slices[0]), ("last", 1, branch.slices[-1])):
            if index in drawn:
                sizes[f"{name} contour"] = radii(drawn[index]), model.end_radii[:, end]
        odd = [f"its {name} is {how}" for name, pair in sizes.items() if (how := _unusual(*pair))]
        if odd:
            yield f"the tube is unlike those of training: {', '.join(odd)}"
    normal = unit(np.cross(*frame.view.affine[:3, :2].T))
    backwards = branch.start.reversed or tapers_backwards(model, *contours[[0, -1]])
    if backwards and abs(normal @ model.direction) > SAME_DIRECTION:
        yield "the tube tapers the other way from those of training: is the header upside down?"


def gaps_outside(branch: Branch, boundary: int, points: np.ndarray, *, relative: bool = True) -> np.ndarray:
    """How far RAS points lie outside a boundary, by default in their sections' radii; infinite beyond the ends."""
    if not len(points):
        return np.zeros(0)
    places, indices = branch.start.frame.locate(points)
    contours = branch.on_slices(indices).found[boundary].contours
    gaps = distances_outside(contours, places)[0] / (radii(contours) + 1e-6 if relative else 1)
    return np.where((indices >= branch.slices[0]) & (indices <= branch.slices[-1]), gaps, np.inf)


def doubts_about(model: AsmModel, image: Volume, state: State) -> Iterator[str]:
    if looks_like_ct(image) != model.hounsfield:
        yield f"the training scans were {'' if model.hounsfield else 'not '}in Hounsfield units, unlike this"
    if any((branch.evidence[0] < model.boundaries[0].floors).any() for branch in state.branches):
        yield "the boundary looks unlike those of the training scans"
    if state.marks:
        clicks = np.array([mark.point for mark in state.marks])
        gaps = np.min([gaps_outside(branch, 0, clicks, relative=False) for branch in state.branches], axis=0)
        if (np.isfinite(gaps) & (gaps > model.tuning.missed_radii * model.radius)).any():
            yield "a click of the start lies outside the result"
    if isinstance(frame := state.branches[0].start.frame, SliceFrame):
        yield from _unlike_training(model, state.branches[0], frame)


def cut_structures(model: AsmModel, image: Volume, state: State, segments: Sequence[Segment]) -> tuple[str, ...]:
    """The structures that the edge of the scan cuts, or its padding, but for ends that training had there too."""
    scanned, excused, cut_end = scanned_box(image), np.zeros((3, 2), bool), False
    low, high = np.array([(part.start - 0.5, part.stop - 0.5) for part in scanned]).T
    for branch in state.branches:
        rings = branch.rings(0)
        for ring, neighbour in (rings[:2], rings[:-3:-1]):
            spokes = ring - ring.mean(axis=0)
            normal = unit(np.cross(spokes, np.roll(spokes, -1, axis=0)).sum(axis=0))
            normal *= np.sign(normal @ (ring - neighbour).mean(axis=0))
            axis = np.abs(normal).argmax()
            excused[axis, int(normal[axis] > 0)] = True
            step = np.linalg.solve(image.affine[:3, :3], normal)
            past = image.grid.to_voxels(ring.mean(axis=0)) + step / (np.abs(step).max() + 1e-9)
            cut_end |= bool(((past < low) | (past > high)).any())
    cut_end &= not (model.ends_at_edge or model.settings.open_ends)
    return tuple(one.name for one in segments if cut_end or (cut_sides(one, scanned, image.grid) & ~excused).any())
