"""What can be set, and the presets. Symbols are those of the paper's Table 1."""

from __future__ import annotations

from dataclasses import dataclass

from fastseg.core.checks import check_settings

CHOICES = {
    "modality": ("auto", "ct", "mr"),
    "sections": ("auto", "perpendicular", "slices"),
    "shape_model": ("plain", "tubular", "extended"),
    "appearance": ("learned", "knn", "linear"),
}
RANGES = {
    "axis": (-1, 2),
    "slices": (3, 200),
    "points": (8, 200),
    "variance": (0.1, 1),
    "mode_limit": (0.1, 100),
    "synthetic_weight": (0.001, 10),
    "synthetic_scale": (0.1, 100),
    "synthetic_xy_modes": (1, 30),
    "synthetic_z_modes": (1, 30),
    "profile_length": (3, 31),
    "shifts": (1, 10),
    "shift_distance": (1, 10),
    "neighbours": (1, 1000),
    "search_positions": (1, 20),
    "levels": (1, 6),
    "iterations": (0, 100),
    "finest_iterations": (0, 100),
    "smoothness": (0, 100),
    "steps": (10, 1_000_000),
    "calibration_fits": (0, 10_000),
}


@dataclass(frozen=True)
class Settings:
    """The settings of an ASM; docs/asm.md explains each."""

    modality: str = "auto"
    lumen: str = ""  # the structure that lies inside the others
    axis: int = -1  # the array axis along which training tubes run; -1 finds it
    sections: str = "auto"  # "perpendicular" follows the tube's course; "auto" does unless the stacks are short
    open_ends: bool = False  # the tube goes on past its ends, so an end at the edge of the scan is no cut
    slices: int = 16  # n_z, at most
    points: int = 40  # n_xy
    variance: float = 0.99  # f_v
    mode_limit: float = 3.0  # f_c
    shape_model: str = "extended"
    synthetic_everywhere: bool = False  # at every level, not the finest only
    synthetic_weight: float = 0.1  # α
    synthetic_scale: float = 2.5  # σ
    synthetic_xy_modes: int = 13  # t_xy
    synthetic_z_modes: int = 12  # t_z
    appearance: str = "learned"
    profile_length: int = 7  # k
    shifts: int = 2  # n_shift
    shift_distance: int = 2  # d_shift
    neighbours: int = 80  # k_nn
    search_positions: int = 5  # n_s
    levels: int = 2  # L, at most
    iterations: int = 3  # N, above the finest level
    finest_iterations: int = 1
    smoothness: float = 0.3  # the regulariser's cost for one position between neighbours
    respace: bool = True
    free_step: bool = True
    steps: int = 4000  # of training the network
    calibration_fits: int = 144

    def __post_init__(self) -> None:
        check_settings(self, CHOICES, RANGES)


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        sections="slices",
        slices=30,
        points=50,
        synthetic_scale=4.0,
        appearance="knn",
        levels=4,
        iterations=5,
        finest_iterations=5,
        respace=False,
        free_step=False,
        calibration_fits=48,
    ),
}
SMALL = {"steps": 200, "calibration_fits": 24}
