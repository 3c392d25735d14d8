"""Knowing when a fit is wrong: what a fit shows of itself, and the verdict that follows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.labelling import NEGLIGIBLE_LOGIT
from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.aam.locating import Location
from fastseg.core.checks import require
from fastseg.core.fit import Status
from fastseg.core.logistic import logistic
from fastseg.core.modality import looks_like_ct, sparse_values
from fastseg.core.quality import CHECK_BELOW, Calibration, calibrate, judge
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import sample

# The weights that calibration starts from, in the order of `gather`. It would trust agreement too little, since the
# last stage has seen its cases and gets them right even from a poor fit.
PRIOR_WEIGHTS = np.array([0, 0, 0.4, 0.3, 0, 0, 0, 0.2, 0, 0, 0])
PRIOR_PULL = 2.0
TOTAL_MISS = 0.1  # Dice
DOUBTFUL_ERROR = 1.5  # times the expected error, 1 - Dice, of a sound scan
NEVER_CHECKED = 0.8
MOST_TURN_DEGREES = 50
UNLIKE = 0.68  # shares of the usual global correlation
FOREIGN = 0.6


class Evidence(NamedTuple):
    measures: np.ndarray  # each is higher for a better fit
    in_scan: float  # the share of the fitted shape that lies in the scan


def _own_evidence(local: LocalModel, fit: LocalFit, logits: Volume | None, scan: Grid) -> Evidence:
    """The texture's match, the last stage's agreement with the shape and its certainty, the volume, and the drift."""
    body = local.body_embedding.warp(fit.nodes)
    voxels = scan.to_voxels(body)
    in_scan = float(((voxels >= -0.5) & (voxels <= np.array(scan.shape) - 0.5)).all(axis=1).mean())
    agreement, certainty, size = 0.0, 0.0, -2.0
    if logits is not None and (inside := logits.array > 0).any():
        found_ml = np.count_nonzero(inside) * logits.grid.voxel_ml
        usual_ml = local.volume_ml * max(in_scan, 0.01)
        fitted_ml = usual_ml * abs(np.linalg.det(local.mesh.affine_part(fit.nodes)))
        covered = np.mean(sample(logits.array, logits.grid.to_voxels(body)) > 0) / max(in_scan, 0.01)
        agreement = min(2 * covered * fitted_ml / (fitted_ml + found_ml), 1)
        probability = logistic(logits.array[logits.array > NEGLIGIBLE_LOGIT])
        certainty = 2 * probability[probability > 0.5].sum() / (probability.sum() + np.count_nonzero(inside))
        size = -min(np.log(found_ml / usual_ml) ** 2, 2)
    return Evidence(np.array([fit.correlation, agreement, certainty, size, -np.log1p(3 * fit.drift)]), in_scan)


def gather(
    models: Sequence[LocalModel], location: Location, logits: Sequence[Volume | None], scan: Grid
) -> list[Evidence]:
    """For each structure: the global match, its own measures, and the mean of the others', since faults are shared.

    So far as another structure lies outside the scan, or there is none, a structure stands in for it.
    """
    found = [_own_evidence(*each, scan) for each in zip(models, location.fits, logits, strict=True)]

    def pooled(own: Evidence) -> Evidence:
        others = [other for other in found if other is not own] or [own]
        gap = np.mean([other.in_scan * (other.measures - own.measures) for other in others], axis=0)
        return Evidence(np.hstack([location.correlation, own.measures, own.measures + gap]), own.in_scan)

    return [pooled(own) for own in found]


@dataclass(frozen=True, eq=False)
class Trust:
    calibrations: tuple[Calibration, ...]  # one for each structure
    check_below: float  # a structure with a lower score wants a look
    usual_correlation: float  # of the global model, on cases that it had not seen
    low_correlation: float  # which few of those cases fell below
    hounsfield: bool  # whether the training scans looked like CT

    def objection(self, image: Volume) -> str:
        """Why no fit to this scan can be right, if so."""
        values = sparse_values(image)
        if not values.size or values.min() == values.max():
            return "the scan is blank"
        if looks_like_ct(image) == self.hounsfield:
            return ""
        found, wanted = ("not in Hounsfield units", "CT") if self.hounsfield else ("CT", "another modality")
        return f"the scan is {found}, and the model was trained on {wanted}"

    def is_doubtful(self, correlation: float) -> bool:
        """Whether a match is low, but not so low that the case fails anyway."""
        return FOREIGN * self.usual_correlation <= correlation < self.low_correlation

    def verdict(self, quality: dict[str, float], location: Location, upside_down: bool) -> tuple[Status, str]:
        status, reason = judge(quality, self.check_below)
        correlation, matrix = location.correlation, location.pose.matrix
        turn = np.degrees(np.arccos(np.clip((np.trace(matrix) / np.linalg.norm(matrix[0]) - 1) / 2, -1, 1)))
        if status == "ok" and turn > MOST_TURN_DEGREES:
            status, reason = "check", f"the fit is turned by {turn:.0f}°: check the orientation in the scan's header"
        if correlation < UNLIKE * self.usual_correlation:
            status = "failed" if status == "failed" or correlation < FOREIGN * self.usual_correlation else "check"
            match = f"{correlation:.2f}, usually {self.usual_correlation:.2f}"
            reason = f"the scan is unlike the training scans (its match is {match})"
        if upside_down:
            return "check" if status == "ok" else status, "the scan fits better upside down: check its header"
        return status, reason

    def check(self) -> None:
        require(all(len(each.weights) == len(PRIOR_WEIGHTS) + 1 for each in self.calibrations), "quality calibration")


def _calibration(table: np.ndarray) -> Calibration:
    """Total misses are easy to tell, and would bend the curve away from the middling results where it matters."""
    informative = table[table[:, -1] >= min(TOTAL_MISS, np.median(table[:, -1]))]
    return calibrate(informative[:, :-1], informative[:, -1], PRIOR_WEIGHTS, PRIOR_PULL)


def learn_trust(
    sound: Sequence[np.ndarray], spoilt: Sequence[np.ndarray], correlations: Sequence[float], hounsfield: bool
) -> Trust:
    """From out-of-sample fits. Each structure has a table of `sound` and one of `spoilt` scans: measures, then Dice."""
    calibrations = tuple(_calibration(np.vstack(tables)) for tables in zip(sound, spoilt, strict=True))
    usual_score = min(
        float(np.median([calibration.expected_dice(row[:-1]) for row in table]))
        for calibration, table in zip(calibrations, sound, strict=True)
    )
    check_below = min(max(1 - DOUBTFUL_ERROR * (1 - usual_score), CHECK_BELOW), NEVER_CHECKED)
    low, usual = np.quantile(correlations, [0.05, 0.5]).tolist()
    return Trust(calibrations, check_below, usual, min(low, 0.95 * usual), hounsfield)
