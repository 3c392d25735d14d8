"""The tubular active shape model of de Bruijne, van Ginneken, Niessen and Viergever (2003)."""

from __future__ import annotations

from collections.abc import Sequence

from fastseg.asm.corrections import correct
from fastseg.asm.fitting import fit
from fastseg.asm.schema import AsmModel, mode_points
from fastseg.asm.settings import PRESETS, SMALL, Settings
from fastseg.core.segmentation import Case, Structure

__all__ = ["PRESETS", "SCHEMA", "SMALL", "AsmModel", "Settings", "correct", "fit", "mode_points", "train"]

SCHEMA = AsmModel


def train(
    cases: Sequence[Case],
    structures: Sequence[Structure],
    settings: Settings,
    *,
    seed: int,
    earlier: AsmModel | None = None,
) -> AsmModel:
    """Learn a model. The training code is imported only now, so that segmenting does not wait for it."""
    from fastseg.asm.training import pipeline

    return pipeline.train(cases, structures, settings, seed=seed, earlier=earlier)
