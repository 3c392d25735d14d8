"""Section 3: training the whole pipeline from images and masks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastseg.aam.corrector import Corrector
from fastseg.aam.corrector_training import train_correctors
from fastseg.aam.degradation import spoil
from fastseg.aam.evidence import Trust, gather
from fastseg.aam.fitting import draw_boundaries
from fastseg.aam.locating import Location, Locator
from fastseg.aam.locator_training import Correspondence, restricted, train_locator
from fastseg.aam.model import AamModel
from fastseg.aam.regressors import Regressors, train_regressors
from fastseg.aam.scan import Scan, upright
from fastseg.aam.settings import Settings
from fastseg.aam.symmetry import mirror_partners
from fastseg.aam.training_set import Subject, TrainingSet, prepare
from fastseg.maths.quality import Calibration, calibrate
from fastseg.maths.resampling import sample_grid
from fastseg.progress import Stopwatch, track
from fastseg.segmentation import Case, Structure
from fastseg.threads import parallel_map
from fastseg.volume import Volume

UNSPOILT_EVERY = 4  # of the fits that calibrate the quality score
TOTAL_MISS = 0.1  # Dice


def with_mirror_images(data: TrainingSet, structures: Sequence[Structure]) -> tuple[TrainingSet, str]:
    """The training set, doubled if it is symmetric, and a note that says which."""
    partners = mirror_partners(data)
    if partners is None:
        return data, "not mirrored: the training set is not symmetric"
    swaps = "".join(f"; {structures[a].name} swaps with {structures[b].name}" for a, b in enumerate(partners) if a < b)
    doubled = [*data.subjects, *(subject.mirrored(partners) for subject in data.subjects)]
    overlapping = data.overlapping | data.overlapping[np.ix_(partners, partners)]
    return data._replace(subjects=doubled, overlapping=overlapping), f"mirrored: the training set is symmetric{swaps}"


def strangers(
    locator: Locator, correspondences: list[Correspondence], subjects: Sequence[Subject], settings: Settings
) -> list[Locator]:
    """For each subject, a locator whose appearance models have seen neither it nor its mirror image."""
    cases = max(subject.case for subject in subjects) + 1
    # Neighbours by name often come from one patient, so folds are runs of cases.
    folds = np.array([subject.case * settings.folds // cases for subject in subjects])
    locators = {fold: restricted(locator, correspondences, folds != fold, settings.modes) for fold in set(folds)}
    return [locators[fold] for fold in folds]


def _dice(logits: Volume | None, mask: Volume) -> float:
    if logits is None:
        return 0.0
    found, true = sample_grid(logits, mask.affine, mask.shape, -1) > 0, mask.array >= 0.5
    sizes = np.count_nonzero(logits.array > 0) * logits.grid.voxel_ml / mask.grid.voxel_ml + true.sum()
    return float(min(2 * (found & true).sum() / max(sizes, 1), 1))


def _calibration_fit(
    regressors: Sequence[Regressors],
    correctors: Sequence[Corrector],
    settings: Settings,
    job: tuple[Locator, Subject, np.random.Generator | None],
) -> list[np.ndarray | None]:
    """For each labelled structure, the evidence of one out-of-sample fit, and last its true Dice."""
    locator, subject, rng = job
    image = subject.scan.volume if rng is None else spoil(subject.scan.volume, rng)
    moved = image.affine @ np.linalg.inv(subject.scan.volume.affine)
    scan = Scan(upright(image), subject.scan.limits)
    location = locator.locate(scan, scan.overview(locator.overview_mm), settings, Stopwatch())
    logits = draw_boundaries(locator, regressors, correctors, scan, location)
    return [
        None
        if mask is None
        else np.append(
            gather(locator.locals[k], k, location, logits[k], image.grid).measures,
            _dice(logits[k], Volume(mask.array, moved @ mask.affine)),
        )
        for k, mask in enumerate(subject.masks)
    ]


def _calibration_jobs(subjects: Sequence[Subject], count: int, rng: np.random.Generator) -> list[int]:
    """Subjects in random order, among them a few for each structure."""
    order = rng.permutation(len(subjects))
    few = [i for k in range(len(subjects[0].masks)) for i in [i for i in order if subjects[i].masks[k] is not None][:3]]
    return [*np.resize(order, count), *dict.fromkeys(few)]


def _calibration(table: np.ndarray) -> Calibration:
    """Total misses are easy to tell, and would bend the curve away from the middling results where it matters."""
    informative = table[table[:, -1] >= min(TOTAL_MISS, np.median(table[:, -1]))]
    return calibrate(informative[:, :-1], informative[:, -1])


def train(cases: Sequence[Case], structures: Sequence[Structure], settings: Settings, *, seed: int) -> AamModel:
    data, notes = prepare(cases, structures, settings), []
    if settings.mirror == "auto":
        data, note = with_mirror_images(data, structures)
        notes.append(note)
    subjects = data.subjects
    locator, correspondences = train_locator(data, settings)
    unseen = strangers(locator, correspondences, subjects, settings)
    locations: list[Location] = parallel_map(
        lambda i: unseen[i].locate(subjects[i].scan, subjects[i].overview, settings, Stopwatch()), range(len(subjects))
    )
    regressors: tuple[Regressors, ...] = ()
    correctors: tuple[Corrector, ...] = ()
    if settings.last_stage == "network":
        correctors = train_correctors(locator.locals, data, locations, settings, seed)
    else:
        regressors = tuple(
            train_regressors(
                local, [(x.fits[k], s.masks[k]) for x, s in zip(locations, subjects, strict=True)], settings.ridge
            )
            for k, local in enumerate(track(locator.locals, "Training regressors"))
        )
    jobs = [
        (unseen[i], subjects[i], np.random.default_rng([seed, number]) if number % UNSPOILT_EVERY else None)
        for number, i in enumerate(_calibration_jobs(subjects, settings.calibration_fits, np.random.default_rng(seed)))
    ]
    rows = parallel_map(partial(_calibration_fit, regressors, correctors, settings), jobs)
    tables = [np.array([row for row in column if row is not None]) for column in zip(*rows, strict=True)]
    low, usual = np.quantile([location.correlation for location in locations], [0.05, 0.5]).tolist()
    trust = Trust(
        tuple(map(_calibration, tables)),
        usual,
        min(low, 0.95 * usual),
        data.hounsfield,
    )
    modality = "ct" if data.tone.ct else "mr"
    return AamModel(
        settings,
        tuple(structures),
        modality,
        data.sizes.voxel,
        tuple(notes),
        locator,
        regressors,
        correctors,
        data.overlapping,
        trust,
    )
