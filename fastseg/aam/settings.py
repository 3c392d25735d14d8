"""The settings of the AAM pipeline. Sizes in millimetres are not here: they follow from the training set."""

from __future__ import annotations

from dataclasses import dataclass

from fastseg.core.checks import check_settings

CHOICES = {"modality": ("auto", "ct", "mr"), "mirror": ("auto", "never"), "last_stage": ("network", "regressors")}
RANGES = {
    "parts": (4, 128),
    "part_kinds": (1, 4),
    "candidates": (1, 64),
    "starts": (1, 32),
    "modes": (1, 256),
    "iterations": (1, 100),
    "frame_voxels": (1_000, 2_000_000),
    "stiffness": (0.01, 100.0),
    "ridge": (0.001, 100.0),
    "local_models": (0, 100_000),
    "folds": (2, 20),
    "network_voxels": (1_000, 4_000_000),
    "network_steps": (0, 1_000_000),
    "network_patch": (8, 128),
    "calibration_fits": (8, 10_000),
}


@dataclass(frozen=True)
class Settings:
    modality: str = "auto"
    mirror: str = "auto"  # double the training set if it proves symmetric
    frame_voxels: int = 100_000  # the most voxels in a reference frame
    stiffness: float = 1.0  # of the mesh in registration
    parts: int = 32
    part_kinds: int = 1  # of the sizes and resolutions of template, coarsest first
    candidates: int = 10  # peaks kept for each part
    starts: int = 12  # of the global search
    modes: int = 60  # the most in an appearance model
    iterations: int = 10  # the most at each level of a search
    local_models: int = 10  # with more structures than this, one template is warped in place of an AAM for each
    last_stage: str = "network"
    ridge: float = 0.1  # of the regressors, relative to the variance of their inputs
    folds: int = 4  # for the out-of-sample fits
    network_voxels: int = 130_000  # within which a thick structure is worked on; thin ones may take nine times as many
    network_steps: int = 0  # 0 lets the size of the training set decide
    network_patch: int = 27  # a training example holds about this many voxels cubed
    calibration_fits: int = 200  # the most; large scans get fewer

    def __post_init__(self) -> None:
        check_settings(self, CHOICES, RANGES)

    def uses_template(self, structures: int) -> bool:
        return structures > self.local_models and self.last_stage == "network"


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        parts=18, part_kinds=4, starts=1, local_models=100_000, last_stage="regressors", calibration_fits=160
    ),
}
SMALL: dict[str, object] = {
    "frame_voxels": 15_000,
    "network_steps": 200,
    "network_patch": 20,
    "calibration_fits": 16,
    "folds": 2,
}
