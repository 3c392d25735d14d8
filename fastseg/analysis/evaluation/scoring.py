"""One case's rows: each reference structure against its partner in the prediction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from math import inf
from typing import Any

import numpy as np

from fastseg.analysis.evaluation.metrics import TOLERANCE_MM, Metrics, compare
from fastseg.analysis.measurement.matching import find_structure, partners
from fastseg.analysis.measurement.vessel import Vessel, find_vessel
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.regrid import union
from fastseg.io.names import is_unnamed, listed

Row = dict[str, Any]

LOW_DICE = 0.7  # a customary mark of poor overlap. It is fixed, so that scores compare across models and releases


def matched(
    predicted: Segmentation, reference: Segmentation, match: Mapping[str, str] | None = None
) -> tuple[Segmentation, Segmentation]:
    """Both again, with one name for each pair of partners. `match` pairs a reference name with a predicted one."""
    got, want = predicted.structures, reference.structures
    chosen = ((find_structure(want, first), find_structure(got, second)) for first, second in (match or {}).items())
    pairs = {first: second for first, second in chosen if first and second}
    found = partners(want, got, by_value=not (predicted.counted or reference.counted))
    pairs |= {first: second for first, second in found.items() if first not in pairs and second not in pairs.values()}
    names = {
        first: Structure(second.name, first.value) if is_unnamed(first) and not is_unnamed(second) else first
        for first, second in pairs.items()
    }
    taken = {one.name for one in want}
    clashing = {one: Structure(f"{one.name} (unpaired)", one.value) for one in got if one.name in taken}
    return predicted.renamed(clashing | {pairs[first]: names[first] for first in pairs}), reference.renamed(names)


def score_case(
    name: str,
    predicted: Segmentation,
    reference: Segmentation,
    image: Volume | None = None,
    *,
    tolerance_mm: float = TOLERANCE_MM,
    problem: str = "",
) -> list[Row]:
    """Score one case whose labels are already on one grid.

    Parameters
    ----------
    name : str
        What the rows call the case.
    predicted, reference : Segmentation
        The reference's `ignored` voxels are taken out of both.
    image : Volume, optional
        The scan, from which a lumen may be grown for the thrombus error.
    tolerance_mm : float
        The tolerance of the surface Dice.
    problem : str
        Why nothing was predicted, if that is known.

    Returns
    -------
    list of dict
        A row for each structure of the reference.
    """
    predicted, reference = (
        replace(labels, segments=tuple(segment.without(reference.ignored) for segment in labels.segments))
        for labels in matched(predicted, reference)
    )
    vessel = find_vessel(reference, image)
    spare = [segment.name for segment in predicted.segments if segment.voxels and segment.name not in reference]
    rows = []
    for want in reference.segments:
        got = _segment(predicted, want.structure)
        if not got.voxels and not want.voxels:
            continue
        thrombus = {}
        if vessel and vessel.lumen and vessel.parts == (want,):
            whole = union(got.structure, [got, _segment(predicted, vessel.lumen.structure)])
            thrombus = {"thrombus_volume_error": _thrombus_error(whole, vessel)}
            # A label map cannot hold the lumen twice, so its wall is a ring. Only two rings are compared as rings.
            if got.voxels and not (_is_ring(want, reference, vessel) and _is_ring(got, predicted, vessel)):
                got, want = whole, vessel.wall
        metrics = compare(got, want, reference.grid, tolerance_mm=tolerance_mm)
        status, reason = "ok", ""
        if not got.voxels:
            lack = "not in the prediction" + f", which has {listed(spare)}" * bool(spare)
            lack = lack if any(segment.voxels for segment in predicted.segments) else "the prediction is empty"
            status, reason = "failed", problem or lack
        elif metrics.dice < LOW_DICE:
            status, reason = "check", "low Dice" if want.voxels else "the reference is empty"
        rows.append(_row(name, want.name, status, reason) | asdict(metrics) | thrombus)
    return rows or [_row(name, "", "failed" if problem else "check", problem or "the reference is empty")]


def failed_rows(name: str, structures: Iterable[str], reason: str) -> list[Row]:
    """The worst scores, for a case whose reference is not at hand."""
    worst = asdict(Metrics()) | dict.fromkeys(("reference_ml", "slices", "slices_over_3mm"))
    return [_row(name, structure, "failed", reason) | worst for structure in structures]


def _row(case: str, structure: str, status: str, reason: str) -> Row:
    return {"case": case, "structure": structure, "status": status, "reason": reason}


def _segment(labels: Segmentation, structure: Structure) -> Segment:
    if structure.name in labels:
        return labels.segment(structure.name)
    return Segment.from_mask(structure, np.zeros((1, 1, 1), bool))


def _is_ring(wall: Segment, labels: Segmentation, vessel: Vessel) -> bool:
    lumen = _segment(labels, vessel.lumen.structure) if vessel.lumen else wall
    return bool(lumen.voxels) and not wall.dice(lumen)


def _thrombus_error(predicted_wall: Segment, vessel: Vessel) -> float:
    """The error in the volume inside the wall, relative to the reference's thrombus (de Bruijne et al., 5.2)."""
    wall = vessel.wall.voxels
    thrombus = wall - (vessel.lumen.voxels if vessel.lumen else 0)
    error = abs(predicted_wall.voxels - wall)
    return error / thrombus if thrombus else inf if error else 0.0
