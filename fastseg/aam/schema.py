"""A trained AAM pipeline. It holds means, modes and weights, and no training scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.aam.corrector import Corrector
from fastseg.aam.evidence import Trust
from fastseg.aam.locating import Locator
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
    regressors: tuple[Regressors, ...]  # one for each structure, or none if there are correctors
    correctors: tuple[Corrector, ...]
    overlapping: np.ndarray  # (structures, structures): whether the two may share a voxel
    trust: Trust

    @property
    def names(self) -> list[str]:
        return [structure.name for structure in self.structures]

    @property
    def channels(self) -> int:
        return 1

    def check(self) -> None:
        count = len(self.structures)
        require(0 < count == len(self.locator.locals) == len(self.trust.calibrations), "the number of structures")
        require(self.modality == ("ct" if self.locator.tone.ct else "mr"), "the modality")
        require_array(self.spacing, (3,), np.float64, "the voxel size")
        require_array(self.overlapping, (count, count), np.bool_, "which structures overlap")
        if self.correctors:
            members = sorted(k for corrector in self.correctors for k in corrector.band.members)
            require(members == list(range(count)) and not self.regressors, "the correctors")
        else:
            shapes = [regressors.intercepts.shape for regressors in self.regressors]
            require(shapes == [local.distance.shape for local in self.locator.locals], "the regressors")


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
