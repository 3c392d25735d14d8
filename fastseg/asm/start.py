"""The start of a search: contours and centre points in the sections of a frame (section 4.3)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from fastseg.asm.contours import radii
from fastseg.asm.following.course import Mark
from fastseg.asm.frame import Frame
from fastseg.asm.marks import ONE_SLICE, Sketch
from fastseg.asm.schema import AsmModel
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment
from fastseg.geometry.curves import unit


@dataclass(frozen=True, eq=False)
class Start:
    """The mappings are keyed by section of the frame."""

    frame: Frame
    contours: dict[int, np.ndarray]
    dots: dict[int, np.ndarray]
    drawn: dict[int, Segment] = field(
        default_factory=dict
    )  # the voxels within each contour, which come back as they are
    reversed: bool = False  # the tube tapers the other way from those of training, so its slices are taken backwards

    @property
    def marked(self) -> list[int]:
        return sorted(self.contours | self.dots)

    @property
    def span(self) -> np.ndarray:
        return np.arange(self.marked[0], self.marked[-1] + 1)

    def without_drawings(self, sections: set[int]) -> Start:
        """The start with a dot in place of any contour in these sections."""
        kept = {index: contour for index, contour in self.contours.items() if index not in sections}
        dots = {index: contour.mean(axis=0) for index, contour in self.contours.items() if index in sections}
        drawn = {index: mask for index, mask in self.drawn.items() if index in kept}
        return replace(self, contours=kept, dots=self.dots | dots, drawn=drawn)


def start_in_slices(sketch: Sketch, reverse: bool = False) -> Start:
    """One mark for each slice: its largest outline, or else the middle of its dots."""
    contours = dict(sketch.outlines[::-1])
    slices = {index for index, _ in sketch.dots} - set(contours)
    dots = {index: np.mean([dot for at, dot in sketch.dots if at == index], axis=0) for index in slices}
    if len(contours) + len(dots) < 2:
        raise InputError(ONE_SLICE)
    drawn = {index: sketch.frame.filled(outline[None], index) for index, outline in contours.items()}
    return Start(sketch.frame, contours, dots, drawn, reverse)


def marks_in_space(model: AsmModel, sketch: Sketch) -> list[Mark]:
    """The marks in patient space, for a model that finds the tube's course itself."""
    frame = sketch.frame
    normal = unit(np.cross(*frame.view.affine[:3, :2].T))
    marks = [Mark(frame.to_patient(dot[None, None], np.array([index]))[0, 0]) for index, dot in sketch.dots]
    for index, outline in sketch.outlines:
        ring = frame.to_patient(outline[None], np.array([index]))[0]
        marks.append(Mark(ring.mean(axis=0), normal, ring, frame.filled(outline[None], index)))
    one_slice = len({index for index, _ in sketch.dots + sketch.outlines}) == 1
    if one_slice and np.linalg.norm(np.ptp([mark.point for mark in marks], axis=0)) < model.radius:
        raise InputError(ONE_SLICE)
    return marks


def tapers_backwards(model: AsmModel, first: np.ndarray, last: np.ndarray) -> bool:
    """Whether the training tubes clearly narrow one way, and a tube with these end contours the other."""
    tapers = np.log(model.end_radii[:, 0] / model.end_radii[:, 1])
    taper = np.log((radii(first) + 1e-6) / (radii(last) + 1e-6))
    clear = abs(tapers.mean()) > max(tapers.std(), 0.2)
    return bool(clear and abs(taper) > 0.05 and np.mean(tapers * taper < 0) > 0.9)
