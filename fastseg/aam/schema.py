"""A trained AAM pipeline. This tree of dataclasses is what a model file stores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.aam.classifier import Classifier
from fastseg.aam.locating import Locator
from fastseg.aam.quality import QualityModel
from fastseg.aam.regressors import Regressors
from fastseg.aam.settings import Settings
from fastseg.core.checks import require, require_array
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure


@dataclass(frozen=True, eq=False)
class AamModel:
    settings: Settings
    structures: tuple[Structure, ...]
    modality: str
    spacing: np.ndarray
    notes: tuple[str, ...]
    locator: Locator
    regressors: tuple[Regressors, ...]  # one for each structure, or none if there are classifiers
    classifiers: tuple[Classifier, ...]
    overlapping: np.ndarray  # (structures, structures): whether the two may share a voxel
    quality: QualityModel
    trims_padding: bool = True  # whether slabs of padding are taken to lie outside the scan
    negligible_logit: float = -3.8  # a probability map ends where the logits fall below this
    absent_share: float = 0.15  # with less of its fit in the scan, a structure is absent if its mask is a sliver:
    sliver: float = 0.02  # less than this share of its usual volume, which is within the fit's error

    @property
    def names(self) -> list[str]:
        return [structure.name for structure in self.structures]

    @property
    def channels(self) -> int:
        return len(self.locator.normalisations)

    def check(self) -> None:
        count = len(self.structures)
        require(0 < count == len(self.locator.locals) == len(self.quality.calibrations), "the number of structures")
        require(self.modality == ("ct" if self.locator.normalisations[0].ct else "mr"), "the modality")
        require_array(self.spacing, (3,), np.float64, "the voxel size")
        require_array(self.overlapping, (count, count), np.bool_, "which structures overlap")
        if self.classifiers:
            members = sorted(k for classifier in self.classifiers for k in classifier.band.members)
            require(members == list(range(count)) and not self.regressors, "the classifiers")
            for classifier in self.classifiers:
                classifier.check_for(self.channels)
        else:
            shapes = [regressors.intercepts.shape for regressors in self.regressors]
            require(shapes == [local.distance.shape for local in self.locator.locals], "the regressors")
            require(self.locator.template is None, "the regressors")


def mode_points(model: AamModel, mode: int, deviations: float) -> np.ndarray:
    """Surface points (n, 3) of all structures, in mm, with one mode of the global model moved from the mean."""
    whole = model.locator.whole
    count = whole.modes.shape[2]
    if not 0 <= mode < count:
        raise InputError(f"the model has {count} modes, so there is no mode {mode}")
    nodes = whole.shape(deviations * np.eye(count)[mode])
    surfaces = [local.mesh.embed(local.surface).warp(local.anchors) for local in model.locator.locals]
    return whole.mesh.carry(nodes, np.vstack(surfaces))


def parts_graph(model: AamModel) -> tuple[np.ndarray, np.ndarray]:
    """The parts' reference positions (n, 3), and the arcs (m, 2) between them."""
    parts = model.locator.parts
    return model.locator.whole.mesh.nodes[parts.nodes], parts.geometry.order[parts.geometry.arcs]
