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
    """Learn one tube that joins all `structures`, with a nested lumen if `settings.lumen` names one of them.

    Parameters
    ----------
    cases : sequence of Case
    structures : sequence of Structure
    settings : Settings
    seed : int
    earlier : AsmModel, optional
        A model of the same structures, whose networks are trained further.

    Returns
    -------
    AsmModel

    Raises
    ------
    InputError
        If fewer than three cases hold a usable tube.
    """
    # Imported only now, so that segmenting does not wait for the training code.
    from fastseg.asm.training import pipeline

    return pipeline.train(cases, structures, settings, seed=seed, earlier=earlier)
