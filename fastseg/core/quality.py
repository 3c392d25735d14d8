"""From the evidence that a fit leaves to an expected Dice, and from there to a status."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.core.checks import require_array
from fastseg.core.fit import Status
from fastseg.core.logistic import logistic

CHECK_BELOW = 0.74  # between the results that must be flagged (under 0.6) and those that should not be (over 0.8)
FAILED_BELOW = 0.35


@dataclass(frozen=True, eq=False)
class Calibration:
    """A logistic curve over measures of evidence, each of which is higher for a better fit."""

    weights: np.ndarray  # (measures + 1,): the last is the intercept

    def expected_dice(self, evidence: np.ndarray) -> float:
        return float(logistic(evidence @ self.weights[:-1] + self.weights[-1]))

    def check(self) -> None:
        require_array(self.weights, (None,), np.float64, "quality calibration")


def calibrate(
    evidence: np.ndarray,
    dice: np.ndarray,
    prior: np.ndarray | float = 0,
    pull: float = 0.1,
    offsets: np.ndarray | float = 0,
) -> Calibration:
    """Fit to `evidence` (fits, measures) of good and bad fits, and their true Dice.

    No weight may be negative, so that evidence worse than any seen in training can only lower the score. The
    weights, each for one standard deviation of its measure, are pulled towards `prior`. `offsets` are added
    to the logits of the fits, and are no part of the result.
    """
    from scipy.optimize import least_squares
    from scipy.special import expit

    centre, spread = evidence.mean(axis=0), evidence.std(axis=0) + 1e-2
    scaled = (evidence - centre) / spread

    def residuals(weights: np.ndarray) -> np.ndarray:
        return np.append(expit(scaled @ weights[:-1] + weights[-1] + offsets) - dice, pull * (weights[:-1] - prior))

    lowest = np.append(np.zeros(len(centre)), -np.inf)
    weights = least_squares(residuals, np.full(len(lowest), 0.1), bounds=(lowest, np.inf)).x
    slopes = weights[:-1] / spread
    return Calibration(np.append(slopes, weights[-1] - slopes @ centre))


def judge(
    quality: Mapping[str, float], check_below: float | Mapping[str, float] = CHECK_BELOW, cut: Sequence[str] = ()
) -> tuple[Status, str]:
    """The status of a case, and its reason, from the expected Dice of the structures that lie in the scan.

    `check_below` may differ by structure. `cut` names those that the scan cuts where most training scans did not.
    """
    if not quality:
        return "failed", "no structure of the model lies in the scan"
    limits = check_below if isinstance(check_below, Mapping) else dict.fromkeys(quality, check_below)
    doubtful = ", ".join(f"{name} {score:.2f}" for name, score in quality.items() if not score >= limits[name])
    findings = {"low expected Dice": doubtful, "cut off by the edge of the scan": ", ".join(cut)}
    reason = "; ".join(f"{kind}: {names}" for kind, names in findings.items() if names)
    if not reason:
        return "ok", ""
    return "check" if max(quality.values()) >= FAILED_BELOW else "failed", reason
