"""Migrations of an ASM's `/model` tree."""

import numpy as np

from fastseg.store.migrations import network
from fastseg.store.tree import Tree

# The constants of the code that wrote format 1.
FORMAT_1_TUNING = {
    "dot_radii": 0.35,
    "end_dot_radii": 0.12,
    "largest_gap": 0.5,  # format 1 lost such an outline altogether
    "start_rounds": 4,
    "free_weight": 0.2,
    "drawing_error": 0.3,
    "restarts": 0,
    "settled_radii": 0.2,
    "restart_loss": 0.02,
    "missed_radii": 100.0,
    "margin_radii": 2.2,
    "window_radii": 1.6,
    "window_share": 0.05,
    "grey_limit": 5.0,
    "landmark_error": 0.1,
    "least_weight": 1e-3,
    "largest_jump": 2,
    "deepest_move": 0.8,
    "along_tube_steps": 1.2,
    "points_per_harmonic": 4.0,
    "sure_steps": 0.3,
    "unsure_steps": 2.5,
    # Corrections had another method, whose numbers mean nothing to this one.
    "pull_radii": 0.3,
    "pull_growth": 1.0,
    "pull_fade": 0.9,
    "gross_radii": 0.35,
    "astray_radii": 1.0,
    "lumen_tolerance": 0.4,
}


def from_format_1(model: Tree) -> None:
    """Turn the tree into that of format 2, in place."""
    for boundary in model["boundaries"]:
        if "learned" in boundary:
            network.from_format_1(boundary["learned"]["network"])
            boundary["learned"].update(samples=24, wrap=4, mirrored_slices=15, sure=6.0, near=3)
    model["settings"].update(sections="slices", open_ends=False)
    model.update(tuning=dict(FORMAT_1_TUNING), sizes=np.zeros((0, 2)), check_below=0.74)
