"""Training: sizes from the data, then shape and appearance for each boundary, then the quality score."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fastseg.asm.appearance import Probe
from fastseg.asm.contours import equidistant, normals, radii, smooth_round
from fastseg.asm.evidence import likeness
from fastseg.asm.knn_appearance import train_knn
from fastseg.asm.learned_appearance import GreyScale
from fastseg.asm.linear_appearance import train_linear
from fastseg.asm.pyramid import Level, build_pyramid
from fastseg.asm.schema import MEASURES, NO_FLOOR, PROFILE_SAMPLES, AsmModel, Boundary
from fastseg.asm.settings import Settings
from fastseg.asm.training.calibration import calibrate_on, without_bias
from fastseg.asm.training.examples import Tube, read_tubes
from fastseg.asm.training.tubular_modes import train_shapes
from fastseg.core.errors import InputError
from fastseg.core.quality import Calibration
from fastseg.core.segmentation import Case, Structure
from fastseg.core.threads import budget, parallel_map

STEPS_PER_RADIUS = 21  # of the learned model's finest level
STEPS_PER_LEVEL = 9  # a tube gets one level for so many finest steps in its radius
HELD_OUT = 4  # one case in so many calibrates the quality score
FIRST_SHARE = 0.55  # of the network's training steps come before calibration
LUMEN_SHARE = 0.35  # of the wall's training steps; a lumen is the easier boundary
MISPLACED_BELOW = 0.35  # likeness of a case's boundary profiles to the others'

Prepared = tuple[Tube, list[Level]]


def _result_structures(structures: Sequence[Structure], lumen: str) -> tuple[Structure, ...]:
    walls = [structure for structure in structures if structure.name != lumen]
    inner = [structure for structure in structures if structure.name == lumen]
    if not walls or (lumen and not inner):
        names = ", ".join(structure.name for structure in structures) or "none"
        raise InputError(f"training needs a tube{f' and a lumen called {lumen!r}' if lumen else ''}; labels: {names}")
    return Structure("+".join(wall.name for wall in walls), min(wall.value for wall in walls)), *inner


def _sample_steps(voxel: float, radius: float, settings: Settings) -> np.ndarray:
    finest = max(0.8 * voxel, radius / STEPS_PER_RADIUS) if settings.appearance == "learned" else voxel
    levels = round(radius / finest / STEPS_PER_LEVEL)
    return finest * 2.0 ** np.arange(np.clip(levels, 1, settings.levels))


def true_probe(case: Prepared, boundary: int, level: int, slices: int, points: int) -> Probe:
    """A training case's own landmarks, on the slices nearest to the model's."""
    tube, pyramid = case
    rows = np.rint(np.linspace(0, len(tube.slices) - 1, slices)).astype(np.int64)
    landmarks = equidistant(tube.outlines[boundary][rows], points)
    directions = normals(smooth_round(landmarks, points / 4))  # traced outlines have the voxels' steps
    return Probe(pyramid, level, rows, landmarks, directions, tube.positions[rows], np.zeros(slices, bool))


def _grey_scale(lines: np.ndarray) -> GreyScale:
    low, middle, high = np.percentile(lines, [20, 50, 80]).tolist()
    return GreyScale(middle, max((high - low) / 2, 0.1 * float(lines.std()), 1e-6))


def _misplaced(cases: Sequence[Prepared], settings: Settings) -> np.ndarray:
    """Which cases have labels that follow no edge like the others': one such case can spoil the appearance model."""
    lines = np.stack([true_probe(case, 0, 0, 8, settings.points).lines(PROFILE_SAMPLES) for case in cases])
    profiles = _grey_scale(lines)(lines).mean(axis=2)
    scores = np.array([likeness(case, profiles.mean(axis=(0, 1))) for case in profiles])
    return (scores < MISPLACED_BELOW) & (np.quantile(scores, 0.15) > 2 * MISPLACED_BELOW)


def _train_boundary(
    model: AsmModel, cases: Sequence[Prepared], index: int, share: float, seed: int, earlier: Boundary | None
) -> Boundary:
    settings = model.settings
    slices = min(settings.slices, int(np.median([len(tube.slices) for tube, _ in cases])))
    coarse, fine = train_shapes(
        np.stack([tube.landmarks(index, slices, settings.points) for tube, _ in cases]), settings
    )
    levels = range(len(model.steps))
    truths = [[true_probe(case, index, level, slices, settings.points) for case in cases] for level in levels]
    lines = np.concatenate([probe.lines(PROFILE_SAMPLES).reshape(-1, PROFILE_SAMPLES) for probe in truths[0]])
    greys = earlier.greys if earlier else _grey_scale(lines)
    learned = None
    if settings.appearance == "learned":
        from fastseg.asm.training.network import prepare, train_learned

        lessons = parallel_map(lambda case: prepare(case[0], index, case[1], coarse.mean), cases)
        steps = max(round(settings.steps * share * (LUMEN_SHARE if index else 1)), 1)
        before = earlier.learned if earlier else None
        learned = train_learned(lessons, greys, model.modality, settings, steps=steps, seed=seed, earlier=before)
    return Boundary(
        coarse,
        fine,
        train_linear(truths, settings) if settings.appearance == "linear" else None,
        train_knn(truths, settings) if settings.appearance == "knn" else None,
        learned,
        greys,
        greys(lines).mean(axis=0, dtype=np.float64),
        earlier.calibration if earlier else Calibration(np.zeros(MEASURES + 1)),
        earlier.floors if earlier else np.full(MEASURES, NO_FLOOR),
    )


def _measured(
    tubes: Sequence[Tube], structures: tuple[Structure, ...], direction: np.ndarray, settings: Settings
) -> AsmModel:
    """A model with the sizes of these tubes, and no boundaries yet."""
    spacing = np.median([tube.frame.view.spacing for tube in tubes], axis=0)
    radius = float(np.median([radii(tube.outlines[0]).mean() for tube in tubes]))
    hounsfield = bool(np.mean([tube.hounsfield for tube in tubes]) > 0.5)
    return AsmModel(
        settings=settings,
        structures=structures,
        modality=settings.modality if settings.modality != "auto" else "ct" if hounsfield else "mr",
        spacing=spacing,
        notes=(),
        boundaries=(),
        direction=direction,
        steps=_sample_steps(float(spacing[:2].mean()), radius, settings),
        radius=radius,
        length=float(np.median([np.ptp(tube.slices) * tube.frame.view.spacing[2] for tube in tubes])),
        end_radii=np.array([radii(tube.outlines[0][[0, -1]]) for tube in tubes]),
        hounsfield=hounsfield,
        ends_at_edge=bool(np.mean([tube.ends_at_edge for tube in tubes]) > 0.5),
    )


def prepare_case(model: AsmModel, tube: Tube) -> Prepared:
    return tube, build_pyramid(tube.frame, tube.slices, tube.outlines[0], model.steps, model.radius, model.modality)


def train_on_tubes(
    tubes: Sequence[Tube], structures: tuple[Structure, ...], direction: np.ndarray, settings: Settings, seed: int
) -> AsmModel:
    """Train without some cases, calibrate the quality score on those, then train on all."""
    model = _measured(tubes, structures, direction, settings)
    cases = parallel_map(lambda tube: prepare_case(model, tube), tubes)
    misplaced = _misplaced(cases, settings)
    names = [tube.name for tube in compress(tubes, misplaced)]
    model = replace(
        model, notes=tuple(f"{name}: the label does not line up with the image; case left out" for name in names)
    )
    cases, indices = list(compress(cases, ~misplaced)), range(len(structures))

    def finished(boundaries: Iterable[Boundary]) -> AsmModel:
        return without_bias(replace(model, boundaries=tuple(boundaries)), [tube for tube, _ in cases])

    if not settings.calibration_fits:
        return finished(_train_boundary(model, cases, index, 1, seed, None) for index in indices)
    kept = [case for number, case in enumerate(cases) if number % HELD_OUT != 1]
    first = tuple(_train_boundary(model, kept, index, FIRST_SHARE, seed, None) for index in indices)
    calibrations = calibrate_on(replace(model, boundaries=first), [tube for tube, _ in cases[1::HELD_OUT]], seed)
    return finished(
        _train_boundary(model, cases, i, 1 - FIRST_SHARE, seed, replace(first[i], calibration=curve, floors=floors))
        for i, (curve, floors) in enumerate(calibrations)
    )


def train(cases: Sequence[Case], structures: Sequence[Structure], settings: Settings, *, seed: int) -> AsmModel:
    """Learn one tube that joins all `structures`, with a nested lumen if `settings.lumen` names one of them."""
    results = _result_structures(structures, settings.lumen)
    with budget():
        tubes, direction, notes = read_tubes(cases, structures, settings)
        model = train_on_tubes(tubes, results, direction, settings, seed)
    return replace(model, notes=(*notes, *model.notes))
