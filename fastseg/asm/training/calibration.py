"""What training learns from whole fits: the quality score's calibration, and the network's bias."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastseg.asm.branch import Branch
from fastseg.asm.contours import centres, equidistant, radii, smooth_round, subdivide
from fastseg.asm.fitting import along_course, search_for, search_from
from fastseg.asm.following.course import Mark
from fastseg.asm.frame import UNNAMED, CurvedFrame, SliceFrame
from fastseg.asm.schema import NO_FLOOR, AsmModel
from fastseg.asm.start import Start
from fastseg.asm.training.tubes import LabelledTube
from fastseg.core.progress import Stopwatch, tracked_map
from fastseg.core.quality import Calibration, calibrate
from fastseg.core.segmentation import Segment
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import sample_grid

TRIALS = ("clean", "clicks", "moved start", "moved clicks", "noise", "moved slices")
CLICKED_SHARE = 0.7  # of the spoilt scans: drawn ends alone keep most fits from being poor
BIAS_FITS = 24
BIAS_GAIN = 1.3  # iterating multiplies a bias by about this
# For each measure of `evidence_in_slices`, a floor is this share of the usual evidence, or zero for none, and at least
# this margin under it. Tuned on the training cases of the ventricle set and on synthetic aneurysms.
FLOORS = {
    "certainty": (0.45, 0),
    "worst certainty": (0, 0),
    "likeness": (0.45, 0.2),
    "shape": (3, 0.055),
    "size": (1, 0.2),
}
# The same for `evidence_along_course`, tuned on synthetic vessels.
FOLLOWED_FLOORS = {
    "certainty": (0.5, 0),
    "sharpness": (0.7, 0),
    "worst sharpness": (0, 0),
    "surprise": (0, 0),
    "roughness": (0, 0),
}
# Its measures rise and fall together, so their weights are held near each other: a score that rests on one of them
# carries over badly to other scanners. Chosen on synthetic vessels, and checked on three real aortas.
FOLLOWED_PRIOR, FOLLOWED_PULL = 0.3, 0.15


def _spoilt(view: Volume, trial: str, radius: float, random: np.random.Generator) -> Volume:
    """A scan whose slices lie across its last axis, made worse."""
    array, strength = view.array, random.random()
    if trial == "noise":
        array = array + np.nanstd(array[::4, ::4]) * 6 * strength * random.standard_normal(array.shape, np.float32)
    elif trial == "moved slices":
        shifts = np.rint(random.normal(0, 1.2 * strength * radius, (array.shape[2], 2)) / view.spacing[:2])
        array = np.dstack([np.roll(array[:, :, k], shift, (0, 1)) for k, shift in enumerate(shifts.astype(int))])
    return Volume(array, view.affine)


def _sideways(low: float, high: float, random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return random.uniform(low, high) * np.array([np.cos(angle), np.sin(angle)])


def _in_slices(
    model: AsmModel, tube: LabelledTube, frame: SliceFrame, trial: str, random: np.random.Generator
) -> Branch:
    wall, slices = tube.outlines[0], tube.slices.tolist()
    frame = replace(frame, view=_spoilt(frame.view, trial, model.radius, random))
    if trial in ("moved start", "moved clicks"):
        wall = wall + model.radius * _sideways(0.3, 1.6, random)
    if trial in ("clicks", "moved clicks") or (trial in ("noise", "moved slices") and random.random() < CLICKED_SHARE):
        return search_from(
            model, Start(frame, {}, {slices[end]: centres(wall[end])[0] for end in (0, -1)}), Stopwatch()
        )
    middle, ends = len(slices) // 2, {slices[end]: wall[end] for end in (0, -1)}
    return search_from(model, Start(frame, ends, {slices[middle]: centres(wall[middle])[0]}), Stopwatch())


def _along_course(
    model: AsmModel, tube: LabelledTube, frame: CurvedFrame, trial: str, random: np.random.Generator
) -> Branch:
    """A fit from two clicks: in the lumen, or with one or both of them moved out of the tube."""
    image, places = frame.image, centres(tube.outlines[-1][[0, -1]])
    if trial == "noise":
        image = Volume(image.array + (_spoilt(image, trial, 0, random).array - image.array) / 4, image.affine)
    for end in range(2):
        moved = trial == "moved clicks" or (trial == "moved start" and end == 0)
        inside = 0 if trial == "clean" else 0.7 * radii(tube.outlines[-1][-end])
        places[end] += model.radius * _sideways(1, 2.5, random) if moved else _sideways(0, inside, random)
    voxels = np.clip(
        image.grid.to_voxels(frame.to_patient(places, tube.slices[[0, -1]])[:, 0]), 0, np.subtract(image.shape, 1)
    )
    return along_course(model, image, list(map(Mark, image.grid.to_patient(voxels))), Stopwatch()).branches[0]


def _truths(tube: LabelledTube) -> list[Segment]:
    frame = tube.frame
    if isinstance(frame, SliceFrame):
        return [frame.solid(outlines, tube.slices) for outlines in tube.outlines]
    wall = frame.solid(tube.outlines[0], tube.slices)
    lumens = (
        sample_grid(mask, frame.grid.crop(wall.box).affine, wall.inside.shape, 0) > 0.5 for mask in tube.crop.masks[1:]
    )
    return [wall, *(Segment(UNNAMED, wall.box, lumen & wall.inside) for lumen in lumens)]


def _trial(model: AsmModel, tubes: Sequence[LabelledTube], seed: int, number: int) -> list[np.ndarray]:
    """For each boundary, the evidence with the true Dice appended."""
    trial, random = TRIALS[number % len(TRIALS)], np.random.default_rng([seed, number])
    tube = tubes[number // len(TRIALS) % len(tubes)]
    if isinstance(tube.frame, SliceFrame):
        branch = _in_slices(model, tube, tube.frame, trial, random)
    else:
        branch = _along_course(model, tube, tube.frame, trial, random)
    return [
        np.append(branch.evidence[index], branch.mask(index).dice(truth)) for index, truth in enumerate(_truths(tube))
    ]


def calibrate_on(model: AsmModel, tubes: Sequence[LabelledTube], seed: int) -> list[tuple[Calibration, np.ndarray]]:
    """Each boundary's calibration and floors, from `tubes` that `model` has not seen."""
    numbers = range(max(model.settings.calibration_fits, len(TRIALS)))
    trials = tracked_map(partial(_trial, model, tubes, seed), numbers, "Calibrating the quality score")
    shares, margins = np.transpose(list((FOLLOWED_FLOORS if model.follower else FLOORS).values()))
    results = []
    for rows in np.swapaxes(trials, 0, 1):
        usual = np.median(rows[:: len(TRIALS), :-1], axis=0)
        floors = np.where(shares > 0, np.minimum(shares * usual, usual - margins), NO_FLOOR)
        pull = (FOLLOWED_PRIOR, FOLLOWED_PULL * np.sqrt(len(rows))) if model.follower else ()
        results.append((calibrate(rows[:, :-1], rows[:, -1], *pull), floors))
    return results


def _radial_errors(model: AsmModel, tube: LabelledTube) -> list[float]:
    """How far outside the truth each searched boundary lies on average, in steps, allowing for the iterations."""
    if isinstance(tube.frame, SliceFrame):
        branch = _in_slices(model, tube, tube.frame, "clean", np.random.default_rng(0)).on_slices(tube.slices)
        found, gain = [part.contours for part in branch.found], BIAS_GAIN
    else:
        contours = smooth_round(equidistant(tube.outlines[0], model.settings.points), 4)
        search = search_for(model, Start(tube.frame, {}, {}), tube.slices, contours, Stopwatch())
        found, gain = [subdivide(search.free_step(np.arange(len(contours)), contours).contours)], 1
    pairs = [(radii(ours)[1:-1], radii(true)[1:-1]) for ours, true in zip(found, tube.outlines, strict=False)]
    return [np.average(ours - true, weights=true) / model.steps[0] / gain for ours, true in pairs]


def without_bias(model: AsmModel, tubes: Sequence[LabelledTube]) -> AsmModel:
    """Make the network's fits to `tubes` neither too wide nor too narrow: a tenth of a step is 1% of the volume."""
    tubes = tubes[:: -(-len(tubes) // BIAS_FITS)]
    for _ in range((1 if model.follower else 2) if model.boundaries[0].learned else 0):
        boundaries = list(model.boundaries)
        for index, error in enumerate(np.median(parallel_map(partial(_radial_errors, model), tubes), axis=0)):
            if learned := boundaries[index].learned:
                bias = float(np.clip(learned.bias + error, -learned.near, learned.near))
                boundaries[index] = replace(boundaries[index], learned=replace(learned, bias=bias))
        model = replace(model, boundaries=tuple(boundaries))
    return model
