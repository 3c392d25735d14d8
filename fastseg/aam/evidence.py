"""Knowing when a fit is wrong: what a fit shows of itself, and the verdict that follows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.labelling import NEGLIGIBLE_LOGIT
from fastseg.aam.local_model import LocalModel
from fastseg.aam.locating import Location
from fastseg.fit import Status
from fastseg.maths.checks import require
from fastseg.maths.logistic import logistic
from fastseg.maths.modality import looks_like_ct, sparse_values
from fastseg.maths.quality import Calibration, judge
from fastseg.maths.resampling import sample
from fastseg.volume import Grid, Volume

MEASURES = 5
CHECK_BELOW = 0.76  # the last stage has seen the cases that calibrate the score, which therefore runs a little high
MOST_TURN_DEGREES = 50
UNLIKE = 0.73  # shares of the usual global correlation
FOREIGN = 0.6


class Evidence(NamedTuple):
    measures: np.ndarray  # each is higher for a better fit
    in_scan: float  # the share of the fitted shape that lies in the scan


def gather(local: LocalModel, index: int, location: Location, logits: Volume | None, scan: Grid) -> Evidence:
    """How well both textures match, how far the last stage agrees with the shape, its certainty, and the volume."""
    fit = location.fits[index]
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
    return Evidence(np.array([location.correlation, fit.correlation, agreement, certainty, size]), in_scan)


@dataclass(frozen=True, eq=False)
class Trust:
    calibrations: tuple[Calibration, ...]  # one for each structure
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
        status, reason = judge(quality, CHECK_BELOW)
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
        require(all(len(each.weights) == MEASURES + 1 for each in self.calibrations), "quality calibration")
