"""Knowing when a fit is wrong: what a fit shows of itself, and the verdict that follows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.aam.locating import Location
from fastseg.core.checks import require, require_array
from fastseg.core.fit import Status
from fastseg.core.logistic import logistic
from fastseg.core.modality import looks_like_ct, sparse_values
from fastseg.core.quality import Calibration
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import sample

OWN_MEASURES = 5
MEASURES = 1 + 2 * OWN_MEASURES  # the global match, a structure's own, and the mean of the others'
# These were chosen on spoilt training scans of head CT and hippocampus MR.
NEGLIGIBLE_LOGIT = -3.8
MOST_TURN_DEGREES = 50
UNLIKE = 0.68  # shares of the usual global correlation
FOREIGN = 0.6
EVIDENCE_VOXELS = 100_000  # about the most of a structure's logits that are looked at


class Evidence(NamedTuple):
    measures: np.ndarray  # each is higher for a better fit
    in_scan: float  # the share of the fitted shape that lies in the scan


def _own_evidence(local: LocalModel, fit: LocalFit, logits: Volume | None, scan: Grid) -> Evidence:
    """The texture's match, the last stage's agreement with the shape and its certainty, the volume, and the drift."""
    body = local.body_embedding.warp(fit.nodes)
    in_scan = float(scan.covers(body).mean())
    agreement, certainty, size = 0.0, 0.0, -2.0
    if logits is not None and (stride := round((logits.array.size / EVIDENCE_VOXELS) ** (1 / 3))) > 1:
        logits = Volume(logits.array[::stride, ::stride, ::stride], logits.affine * [stride, stride, stride, 1])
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
    own, shares = (np.array(part) for part in zip(*found, strict=True))
    others = own + (shares @ own - shares.sum() * own) / max(len(found) - 1, 1)
    return [
        Evidence(np.hstack([location.correlation, *row]), share)
        for *row, share in zip(own, others, shares, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class QualityModel:
    """From a fit's evidence to its expected Dice and its status."""

    calibrations: tuple[Calibration, ...]  # one for each structure
    check_below: np.ndarray  # for each: a lower score wants a look
    usually_cut: np.ndarray  # (structures, 3, 2): the sides, as `cut_sides` gives them, that training scans cut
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

    def verdict(
        self, judged: tuple[Status, str], correlation: float, turn: float, upside_down: bool
    ) -> tuple[Status, str]:
        """The status and reason that were `judged` from the structures, made worse by what the whole fit shows."""
        status, reason = judged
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
        require_array(self.check_below, (len(self.calibrations),), np.float64, "the limits of the scores")
        require_array(self.usually_cut, (len(self.calibrations), 3, 2), np.bool_, "the sides that are usually cut")
