"""What training learns from whole fits: the quality score's calibration, and the network's bias."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastseg.asm.contours import centres, radii
from fastseg.asm.fitting import find_boundaries
from fastseg.asm.learned_appearance import NEAR
from fastseg.asm.schema import NO_FLOOR, AsmModel
from fastseg.asm.start import Start
from fastseg.asm.training.examples import Tube
from fastseg.core.progress import Stopwatch
from fastseg.core.quality import Calibration, calibrate
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume

TRIALS = ("clean", "clicks", "moved start", "moved clicks", "noise", "moved slices")
CLICKED_SHARE = 0.7  # of the spoilt scans: drawn ends alone keep most fits from being poor
BIAS_FITS = 24
BIAS_GAIN = 1.3  # iterating multiplies a bias by about this
FLOOR_MARGINS = np.array([0, 0, 0.2, 0.055, 0.2])  # a floor is at least this far under the usual evidence
FLOOR_SHARES = np.array([0.45, 0, 0.45, 3, 1])  # of the usual evidence; zero sets no floor


def _spoilt_start(tube: Tube, trial: str, radius: float, random: np.random.Generator) -> Start:
    frame, wall, slices = tube.frame, tube.outlines[0], tube.slices.tolist()
    array, strength = frame.view.array, random.random()
    if trial == "noise":
        array = array + np.nanstd(array[::4, ::4]) * 6 * strength * random.standard_normal(array.shape, np.float32)
    elif trial == "moved slices":
        shifts = np.rint(random.normal(0, 1.2 * strength * radius, (array.shape[2], 2)) / frame.view.spacing[:2])
        array = np.dstack([np.roll(array[:, :, k], shift, (0, 1)) for k, shift in enumerate(shifts.astype(int))])
    elif trial in ("moved start", "moved clicks"):
        angle = random.uniform(0, 2 * np.pi)
        wall = wall + (0.3 + 1.3 * strength) * radius * np.array([np.cos(angle), np.sin(angle)])
    frame = replace(frame, view=Volume(array, frame.view.affine))
    if trial in ("clicks", "moved clicks") or (trial in ("noise", "moved slices") and random.random() < CLICKED_SHARE):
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
        total = int(np.count_nonzero(mask) + np.count_nonzero(truth))
        rows.append(np.append(measures, 2 * np.count_nonzero(mask & truth) / max(total, 1)))
    return rows


def calibrate_on(model: AsmModel, tubes: Sequence[Tube], seed: int) -> list[tuple[Calibration, np.ndarray]]:
    """Each boundary's calibration and floors, from `tubes` that `model` has not seen."""
    trials = parallel_map(partial(_trial, model, tubes, seed), range(max(model.settings.calibration_fits, len(TRIALS))))
    results = []
    for rows in np.swapaxes(trials, 0, 1):
        usual = np.median(rows[:: len(TRIALS), :-1], axis=0)
        floors = np.where(FLOOR_SHARES > 0, np.minimum(FLOOR_SHARES * usual, usual - FLOOR_MARGINS), NO_FLOOR)
        results.append((calibrate(rows[:, :-1], rows[:, -1]), floors))
    return results


def _radial_errors(model: AsmModel, tube: Tube) -> list[float]:
    """How far outside the truth each fitted boundary lies on average, in steps."""
    state = find_boundaries(model, _spoilt_start(tube, "clean", 0, np.random.default_rng(0)), Stopwatch())
    pairs = [(radii(state.contours(index))[1:-1], radii(true)[1:-1]) for index, true in enumerate(tube.outlines)]
    return [np.average(found - true, weights=true) / model.steps[0] for found, true in pairs]


def without_bias(model: AsmModel, tubes: Sequence[Tube]) -> AsmModel:
    """Make the network's fits to `tubes` neither too wide nor too narrow: a tenth of a step is 1% of the volume."""
    tubes, biases = tubes[:: -(-len(tubes) // BIAS_FITS)], np.zeros(len(model.boundaries))
    for _ in range(2 if model.settings.appearance == "learned" else 0):
        errors = np.median(parallel_map(partial(_radial_errors, model), tubes), axis=0)
        biases = np.clip(biases + errors / BIAS_GAIN, -NEAR, NEAR)
        boundaries = (
            replace(boundary, learned=boundary.learned and replace(boundary.learned, bias=bias))
            for boundary, bias in zip(model.boundaries, biases.tolist(), strict=True)
        )
        model = replace(model, boundaries=tuple(boundaries))
    return model
