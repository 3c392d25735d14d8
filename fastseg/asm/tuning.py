"""The numbers that decide a mask but are no settings. A model stores them, so retuning one changes no saved model.

They were tuned on the training cases of the ventricle set and on synthetic aneurysms.
"""

from __future__ import annotations

from dataclasses import dataclass

from fastseg.core.checks import check_settings

RANGES = {
    **dict.fromkeys(("dot_radii", "end_dot_radii", "free_weight", "drawing_error", "deepest_move"), (0, 1)),
    **dict.fromkeys(("margin_radii", "window_radii", "grey_limit", "along_tube_steps", "landmark_error"), (0.01, 10)),
    **dict.fromkeys(("sure_steps", "unsure_steps", "pull_radii", "pull_growth", "pull_fade"), (0.01, 10)),
    **dict.fromkeys(("gross_radii", "astray_radii", "lumen_tolerance", "settled_radii", "missed_radii"), (0.01, 100)),
    **dict.fromkeys(("start_rounds", "restarts"), (0, 20)),
    **dict.fromkeys(("restart_loss", "largest_gap"), (0, 1)),
    "window_share": (0, 0.4),
    "least_weight": (1e-6, 1),
    "largest_jump": (1, 5),
    "points_per_harmonic": (1, 100),
}


@dataclass(frozen=True)
class Tuning:
    """Radii are those of a typical section, and steps those of the finest level."""

    dot_radii: float = 0.35  # a narrower mark between the ends is a dot, not a contour
    end_dot_radii: float = 0.12  # the same in an end slice
    largest_gap: float = 0.5  # that is closed in a drawn outline, as a share of its width
    start_rounds: int = 4  # of fitting the shape model to the start
    free_weight: float = 0.2  # in that fit, of slices that the user did not mark
    drawing_error: float = 0.3  # in radii; large because the errors of one contour's landmarks go together
    restarts: int = 2  # at most so many times, clicks are moved to the middle of the result and the search run again
    settled_radii: float = 0.2  # clicks this near the middle of the result are not worth moving
    restart_loss: float = 0.02  # a new search whose expected Dice is lower by more than this is dropped
    missed_radii: float = 0.75  # a click further outside the result than this is a reason to look
    margin_radii: float = 2.2  # how far the pyramid reaches beyond the contours
    window_radii: float = 1.6  # MR is scaled by the grey values this near the tube's middle,
    window_share: float = 0.05  # so that this share of them lies below 0, and as many above 1,
    grey_limit: float = 5.0  # and is then cut here
    landmark_error: float = 0.1  # in mm, of a landmark of weight 1
    least_weight: float = 1e-3  # so that slices without any evidence leave the shape's fit well posed
    largest_jump: int = 2  # positions between neighbouring landmarks
    deepest_move: float = 0.8  # inwards, in the contour's radii: it must not turn inside out
    along_tube_steps: float = 1.2  # the width over which the free step is smoothed from slice to slice
    points_per_harmonic: float = 4.0  # the free step fades out waves round the contour that are shorter
    sure_steps: float = 0.3  # in a probability map, the standard deviation of a landmark of certainty 1,
    unsure_steps: float = 2.5  # and of certainty 0
    pull_radii: float = 0.3  # how far a correction's pull spreads, at least, in the contour's radii
    pull_growth: float = 1.0  # and how much further for each millimetre that it pulls
    pull_fade: float = 0.9  # how fast it fades from slice to slice, against within one
    gross_radii: float = 0.35  # a correction that asks for more than this starts the search again
    astray_radii: float = 1.0  # a point inside that lies so far outside the result is taken as another click,
    lumen_tolerance: float = 0.4  # unless, in CT, it is darker than the clicks by this much in compressed greys

    def __post_init__(self) -> None:
        check_settings(self, {}, RANGES)
