"""A trained tubular ASM."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.following.follower import Follower
from fastseg.asm.grey_values import GreyScale
from fastseg.asm.knn_appearance import KnnAppearance
from fastseg.asm.learned_appearance import LearnedAppearance
from fastseg.asm.linear_appearance import LinearAppearance
from fastseg.asm.settings import Settings
from fastseg.asm.shape_model import ShapeModel
from fastseg.asm.tuning import Tuning
from fastseg.core.checks import require, require_array
from fastseg.core.errors import InputError
from fastseg.core.quality import Calibration
from fastseg.core.segmentation import Structure

PROFILE_SAMPLES = 13
MEASURES = 5  # of evidence, each from -1 to 1
NO_FLOOR = -2.0


@dataclass(frozen=True, eq=False)
class Boundary:
    """The shape and appearance of one surface. One of the three appearance models is set, or none for a lumen
    that the follower outlines.
    """

    coarse_shape: ShapeModel
    fine_shape: ShapeModel
    linear: LinearAppearance | None
    knn: KnnAppearance | None
    learned: LearnedAppearance | None
    greys: GreyScale
    profile: np.ndarray  # the mean profile across the boundary, in compressed grey values
    calibration: Calibration
    floors: np.ndarray  # of the measures of evidence: below any, the scan is unlike those of training

    @property
    def has_appearance(self) -> bool:
        return bool(self.linear or self.knn or self.learned)

    @property
    def appearance(self) -> LinearAppearance | KnnAppearance | LearnedAppearance:
        chosen = self.linear or self.knn or self.learned
        assert chosen is not None
        return chosen

    def check(self) -> None:
        require(sum(part is not None for part in (self.linear, self.knn, self.learned)) <= 1, "the appearance model")
        require(self.coarse_shape.mean.shape == self.fine_shape.mean.shape, "the shape models")
        require_array(self.profile, (PROFILE_SAMPLES,), np.float64, "the mean profile")
        require_array(self.floors, (MEASURES,), np.float64, "the floors of the evidence")
        require(len(self.calibration.weights) == MEASURES + 1, "quality calibration")


@dataclass(frozen=True, eq=False)
class AsmModel:
    """What an ASM's file stores."""

    settings: Settings
    tuning: Tuning
    follower: Follower | None  # finds the tube's course; without one, the search keeps to the scan's slices
    structures: tuple[Structure, ...]  # the tube, then its lumen if that is learned
    modality: str
    spacing: np.ndarray  # median training voxel in mm, with the slice distance last
    notes: tuple[str, ...]
    boundaries: tuple[Boundary, ...]  # one for each structure
    direction: np.ndarray  # RAS, from the first slice to the last
    steps: np.ndarray  # mm between samples at each level, finest first
    radius: float  # of a typical slice, in mm
    length: float  # of a typical tube
    end_radii: np.ndarray  # (cases, 2): of the first and last slice of each training tube
    sizes: np.ndarray  # (cases, 2): the length and mean radius of each; no rows if they are not known
    hounsfield: bool  # whether the training scans looked like CT, whatever the setting
    check_below: float  # an expected Dice under this asks for a look
    ends_at_edge: bool  # whether training tubes usually reach the first or last slice of their scans

    @property
    def channels(self) -> int:
        return 1

    def check(self) -> None:
        require(self.modality in ("ct", "mr"), "the modality")
        require(1 <= len(self.boundaries) == len(self.structures) <= 2, "the structures")
        require_array(self.direction, (3,), np.float64, "the tube's direction")
        for sizes, shape in ((self.spacing, (3,)), (self.steps, (None,)), (self.end_radii, (None, 2))):
            require_array(sizes, shape, np.float64, "sizes")
            require(sizes.size and 1e-4 < sizes.min() <= sizes.max() < 1e4, "sizes")
        require(1e-4 < self.radius < 1e4 and self.length > 0 and len(self.steps) <= self.settings.levels, "sizes")
        require_array(self.sizes, (None, 2), np.float64, "sizes")
        require((self.sizes > 0).all(), "sizes")
        if self.follower:
            require(self.follower.network.outputs == len(self.boundaries), "the follower's outputs")
            require(self.radius / 100 < self.steps[0] < self.radius, "the follower's step")
        for index, boundary in enumerate(self.boundaries):
            require(boundary.fine_shape.mean.shape[1] == self.settings.points, "the number of landmarks")
            require(boundary.has_appearance or (index and self.follower), "the appearance model")
            if boundary.has_appearance:
                boundary.appearance.check_against(self.settings, len(self.steps))


def mode_points(model: AsmModel, mode: int, deviations: float) -> np.ndarray:
    """The mean tube, moved along one mode.

    Parameters
    ----------
    model : AsmModel
    mode : int
        Counted from 0.
    deviations : float
        How far, in that mode's standard deviations.

    Returns
    -------
    (slices, points, 3) array
        In mm, with z along the tube. The tube of a model that follows its course is straightened.

    Raises
    ------
    InputError
        If the model has no such mode.
    """
    shape = model.boundaries[0].coarse_shape
    if not 0 <= mode < len(shape.modes):
        raise InputError(f"the model has {len(shape.modes)} modes, so there is no mode {mode}")
    contours = shape.mean + deviations * shape.deviations[mode] * shape.modes[mode]
    heights = np.linspace(0, model.length, len(contours))[:, None].repeat(contours.shape[1], axis=1)
    return np.dstack([contours, heights])
