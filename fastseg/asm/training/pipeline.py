"""Training: sizes from the data, then shape and appearance for each boundary, then the quality score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from fastseg.asm.appearance import Probe
from fastseg.asm.contours import equidistant, normals, radii, smooth_round
from fastseg.asm.evidence import likeness
from fastseg.asm.following.follower import Lens
from fastseg.asm.frame import CurvedFrame, SliceFrame
from fastseg.asm.grey_values import GreyScale
from fastseg.asm.knn_appearance import train_knn
from fastseg.asm.linear_appearance import train_linear
from fastseg.asm.pyramid import Level, build_pyramid
from fastseg.asm.schema import MEASURES, NO_FLOOR, PROFILE_SAMPLES, AsmModel, Boundary
from fastseg.asm.settings import Settings
from fastseg.asm.training.calibration import calibrate_on, without_bias
from fastseg.asm.training.examples import read_tubes
from fastseg.asm.training.follower_network import train_follower
from fastseg.asm.training.tubes import LabelledTube
from fastseg.asm.training.tubular_modes import train_shapes
from fastseg.asm.training.unrolled_network import prepare, train_learned
from fastseg.asm.tuning import Tuning
from fastseg.core.errors import InputError
from fastseg.core.quality import CHECK_BELOW, Calibration
from fastseg.core.segmentation import Case, Structure
from fastseg.core.threads import budget, parallel_map

# Tuned on the training cases of the ventricle set and on synthetic vessels.
STEPS_PER_RADIUS = 21  # of the learned model's finest level
STEPS_PER_LEVEL = 9  # a tube gets one level for so many finest steps in its radius
HELD_OUT = 4  # one case in so many calibrates the quality score
PLENTY = 200  # from so many cases on, a few calibrate and are never trained on, so that training runs in one piece
EARLIER_SHARE = 0.3  # of the steps, when going on from an earlier model
REFINING_STEPS = 4000  # at most, for the unrolled network after a follower
FIRST_SHARE = 0.55  # of the network's training steps come before calibration
LUMEN_SHARE = 0.35  # of the wall's training steps; a lumen is the easier boundary
FOLLOWED_CHECK_BELOW = 0.79  # flags 96% of the held-out fits of synthetic vessels with a Dice under 0.7
MISPLACED_BELOW = 0.35  # likeness of a case's boundary profiles to the others'

Prepared = tuple[LabelledTube, list[Level]]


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


def _train_boundary(model: AsmModel, cases: Sequence[Prepared], index: int, share: float, seed: int) -> Boundary:
    """Learn one boundary, going on from the model's own if it has one."""
    settings, earlier = model.settings, model.boundaries[index] if model.boundaries else None
    followed = isinstance(cases[0][0].frame, CurvedFrame)
    slices = min(settings.slices, int(np.median([len(tube.slices) for tube, _ in cases])))
    shapes = np.stack([tube.landmarks(index, slices, settings.points) for tube, _ in cases])
    coarse, fine = train_shapes(shapes, replace(settings, shape_model="plain") if followed else settings)
    levels = range(len(model.steps))
    truths = [[true_probe(case, index, level, slices, settings.points) for case in cases] for level in levels]
    lines = np.concatenate([probe.lines(PROFILE_SAMPLES).reshape(-1, PROFILE_SAMPLES) for probe in truths[0]])
    greys = earlier.greys if earlier else _grey_scale(lines)
    learned, appearance = None, "" if followed and index else settings.appearance
    if appearance == "learned":
        prepared = parallel_map(lambda case: prepare(case[0], index, case[1], coarse.mean), cases)
        steps = min(settings.steps, REFINING_STEPS) if followed else settings.steps * (LUMEN_SHARE if index else 1)
        before = earlier.learned if earlier else None
        learned = train_learned(
            prepared, greys, model.modality, settings, steps=max(round(steps * share), 1), seed=seed, earlier=before
        )
    return Boundary(
        coarse,
        fine,
        train_linear(truths, settings) if appearance == "linear" else None,
        train_knn(truths, settings) if appearance == "knn" else None,
        learned,
        greys,
        greys(lines).mean(axis=0, dtype=np.float64),
        earlier.calibration if earlier else Calibration(np.zeros(MEASURES + 1)),
        earlier.floors if earlier else np.full(MEASURES, NO_FLOOR),
    )


def _trained(model: AsmModel, cases: Sequence[Prepared], share: float, seed: int) -> AsmModel:
    """The model after this share of the training steps on `cases`."""
    boundaries = tuple(_train_boundary(model, cases, index, share, seed) for index in range(len(model.structures)))
    model, tubes = replace(model, boundaries=boundaries), [tube for tube, _ in cases]
    if not isinstance(tubes[0].frame, CurvedFrame):
        return model
    lens, steps = Lens(boundaries[0].greys, model.modality != "ct"), max(round(model.settings.steps * share), 1)
    return replace(model, follower=train_follower(model, tubes, lens, steps=steps, seed=seed))


def _calibrated(model: AsmModel, unseen: Sequence[Prepared], seed: int) -> AsmModel:
    results = zip(model.boundaries, calibrate_on(model, [tube for tube, _ in unseen], seed), strict=True)
    boundaries = (replace(boundary, calibration=curve, floors=floors) for boundary, (curve, floors) in results)
    return replace(model, boundaries=tuple(boundaries))


def _measured(
    tubes: Sequence[LabelledTube], structures: tuple[Structure, ...], direction: np.ndarray, settings: Settings
) -> AsmModel:
    """A model with the sizes of these tubes, and no boundaries yet."""
    spacing = np.median(
        [SliceFrame.along(tube.crop.image, tube.crop.axis, direction).view.spacing for tube in tubes], axis=0
    )
    walls = [radii(tube.millimetres(0)) for tube in tubes]
    sizes = np.array([(tube.length, wall.mean()) for tube, wall in zip(tubes, walls, strict=True)])
    if isinstance(frame := tubes[0].frame, CurvedFrame):
        radius, steps = frame.radius, np.array([frame.step])
        tuning = Tuning(missed_radii=0.15)  # a route starts at the clicks, so they must lie inside
    else:
        radius, tuning = float(np.median(sizes[:, 1])), Tuning()
        steps = _sample_steps(float(spacing[:2].mean()), radius, settings)
    hounsfield = bool(np.mean([tube.crop.hounsfield for tube in tubes]) > 0.5)
    return AsmModel(
        settings=settings,
        tuning=tuning,
        follower=None,
        structures=structures,
        modality=settings.modality if settings.modality != "auto" else "ct" if hounsfield else "mr",
        spacing=spacing,
        notes=(),
        boundaries=(),
        direction=direction,
        steps=steps,
        radius=radius,
        length=float(np.median(sizes[:, 0])),
        end_radii=np.array([wall[[0, -1]] for wall in walls]),
        sizes=sizes,
        hounsfield=hounsfield,
        check_below=FOLLOWED_CHECK_BELOW if isinstance(frame, CurvedFrame) else CHECK_BELOW,
        ends_at_edge=bool(np.mean([tube.crop.ends_at_edge for tube in tubes]) > 0.5),
    )


def prepare_case(model: AsmModel, tube: LabelledTube) -> Prepared:
    return tube, build_pyramid(model, tube.frame, tube.slices, tube.outlines[0])


def train_on_tubes(
    tubes: Sequence[LabelledTube],
    structures: tuple[Structure, ...],
    direction: np.ndarray,
    settings: Settings,
    seed: int,
    earlier: AsmModel | None = None,
) -> AsmModel:
    """Train without some cases, calibrate the quality score on those, then train on all.

    An `earlier` model keeps its calibration, since it may have seen any of the cases.
    """
    model = _measured(tubes, structures, direction, settings)
    if earlier:
        kept = {
            name: getattr(earlier, name) for name in ("tuning", "follower", "boundaries", "modality", "steps", "radius")
        }
        model = replace(model, **kept)
    cases = parallel_map(lambda tube: prepare_case(model, tube), tubes)
    misplaced = _misplaced(cases, settings)
    names = [tube.crop.name for tube in compress(tubes, misplaced)]
    notes = tuple(f"{name}: the label does not line up with the image; case left out" for name in names)
    model, cases = replace(model, notes=notes), list(compress(cases, ~misplaced))
    numbers = np.cumsum([0, *(one[0].crop is not other[0].crop for one, other in pairwise(cases))])
    held_out = numbers % (HELD_OUT if len(cases) < PLENTY else 3 * HELD_OUT) == 1
    seen, unseen = list(compress(cases, ~held_out)), list(compress(cases, held_out))
    if earlier or not settings.calibration_fits:
        model = _trained(model, cases, EARLIER_SHARE if earlier else 1, seed)
    elif len(cases) >= PLENTY:
        model = _calibrated(_trained(model, seen, 1, seed), unseen, seed)
    else:
        model = _calibrated(_trained(model, seen, FIRST_SHARE, seed), unseen, seed)
        model = _trained(model, cases, 1 - FIRST_SHARE, seed)
    return without_bias(model, [tube for tube, _ in cases])


def train(
    cases: Sequence[Case],
    structures: Sequence[Structure],
    settings: Settings,
    *,
    seed: int,
    earlier: AsmModel | None = None,
) -> AsmModel:
    """Learn one tube that joins all `structures`, with a nested lumen if `settings.lumen` names one of them."""
    results = _result_structures(structures, settings.lumen)
    with budget():
        tubes, direction, notes = read_tubes(cases, structures, settings, earlier)
        model = train_on_tubes(tubes, results, direction, settings, seed, earlier)
    return replace(model, notes=(*notes, *model.notes))
