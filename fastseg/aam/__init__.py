"""Babalola & Cootes 2009: parts and geometry, active appearance models, and a last stage for each voxel."""

from __future__ import annotations

from collections.abc import Sequence

from fastseg.aam.corrections import correct
from fastseg.aam.fitting import fit
from fastseg.aam.model import AamModel, mode_points, parts_graph
from fastseg.aam.settings import PRESETS, SMALL, Settings
from fastseg.segmentation import Case, Structure

__all__ = ["PRESETS", "SMALL", "AamModel", "Settings", "correct", "fit", "mode_points", "parts_graph", "train"]


def train(cases: Sequence[Case], structures: Sequence[Structure], settings: Settings, *, seed: int) -> AamModel:
    from fastseg.aam import training  # it needs SciPy, which segmenting does not wait for

    return training.train(cases, structures, settings, seed=seed)
