"""Calibrating the quality score on fits to held-out cases, as they are and spoilt in several ways."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastseg.asm.contours import centres
from fastseg.asm.examples import Tube
from fastseg.asm.fitting import find_boundaries
from fastseg.asm.model import AsmModel
from fastseg.asm.start import Start
from fastseg.maths.quality import Calibration, calibrate
from fastseg.progress import Stopwatch
from fastseg.threads import parallel_map
from fastseg.volume import Volume

TRIALS = ("clean", "clicks", "moved start", "moved clicks", "noise", "moved slices")
FLOOR_SHARES = np.array([0.6, 0, 0.4, 0])  # of the usual evidence; zero sets no floor


def _spoilt_start(tube: Tube, trial: str, radius: float, random: np.random.Generator) -> Start:
    frame, wall, slices = tube.frame, tube.outlines[0], tube.slices.tolist()
    array, strength = frame.view.array, random.random()
    if trial == "noise":
        array = array + np.nanstd(array[::4, ::4]) * 4 * strength * random.standard_normal(array.shape, np.float32)
    elif trial == "moved slices":
        shifts = np.rint(random.normal(0, 1.2 * strength * radius, (array.shape[2], 2)) / frame.view.spacing[:2])
        array = np.dstack([np.roll(array[:, :, k], shift, (0, 1)) for k, shift in enumerate(shifts.astype(int))])
    elif trial in ("moved start", "moved clicks"):
        angle = random.uniform(0, 2 * np.pi)
        wall = wall + (0.5 + 2 * strength) * radius * np.array([np.cos(angle), np.sin(angle)])
    frame = replace(frame, view=Volume(array, frame.view.affine))
    if trial in ("clicks", "moved clicks"):
        return Start(frame, {}, {slices[end]: centres(wall[end])[0] for end in (0, -1)})
    middle = len(slices) // 2
    return Start(frame, {slices[end]: wall[end] for end in (0, -1)}, {slices[middle]: centres(wall[middle])[0]})


def _trial(model: AsmModel, tubes: Sequence[Tube], seed: int, number: int) -> list[np.ndarray]:
    """For each boundary, the evidence with the true Dice appended."""
    tube, trial = tubes[number // len(TRIALS) % len(tubes)], TRIALS[number % len(TRIALS)]
    start = _spoilt_start(tube, trial, model.radius, np.random.default_rng([seed, number]))
    state = find_boundaries(model, start, Stopwatch())
    box = (*(slice(0, size) for size in tube.frame.view.shape[:2]), state.box()[2])
    rows = []
    for boundary, measures in enumerate(state.evidence):
        mask, truth = state.mask(boundary, box), tube.frame.fill(tube.outlines[boundary], box)
        total = np.count_nonzero(mask) + np.count_nonzero(truth)
        rows.append(np.append(measures, 2 * np.count_nonzero(mask & truth) / max(total, 1)))
    return rows


def calibrate_on(model: AsmModel, tubes: Sequence[Tube], seed: int) -> list[tuple[Calibration, np.ndarray]]:
    """Each boundary's calibration and floors, from `tubes` that `model` has not seen."""
    trials = parallel_map(partial(_trial, model, tubes, seed), range(max(model.settings.calibration_fits, len(TRIALS))))
    results = []
    for rows in np.swapaxes(trials, 0, 1):
        usual = np.median(rows[:: len(TRIALS), :-1], axis=0)
        floors = np.where((FLOOR_SHARES > 0) & (usual > 0), FLOOR_SHARES * usual, -2.0)
        results.append((calibrate(rows[:, :-1], rows[:, -1]), floors))
    return results
