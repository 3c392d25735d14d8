"""Babalola & Cootes 2009: parts and geometry, active appearance models, and a last stage for each voxel."""

from __future__ import annotations

from collections.abc import Sequence

from fastseg.aam.corrections import correct
from fastseg.aam.fitting import fit
from fastseg.aam.schema import AamModel, mode_points, parts_graph
from fastseg.aam.settings import PRESETS, SMALL, Settings
from fastseg.core.segmentation import Case, Structure

__all__ = [
    "PRESETS",
    "SCHEMA",
    "SMALL",
    "AamModel",
    "Settings",
    "correct",
    "fit",
    "mode_points",
    "parts_graph",
    "train",
]

SCHEMA = AamModel


def train(
    cases: Sequence[Case],
    structures: Sequence[Structure],
    settings: Settings,
    *,
    seed: int,
    earlier: AamModel | None = None,
) -> AamModel:
    """Learn a model. The training code is imported only now, so that segmenting does not wait for it."""
    from fastseg.aam.training import pipeline

    return pipeline.train(cases, structures, settings, seed, earlier)
