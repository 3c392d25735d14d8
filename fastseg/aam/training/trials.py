"""Out-of-sample fits to sound and to spoilt training scans, on which the quality score is calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from fastseg.aam.corrector import Corrector
from fastseg.aam.evidence import gather
from fastseg.aam.fitting import draw_boundaries
from fastseg.aam.locating import Locator
from fastseg.aam.regressors import Regressors
from fastseg.aam.scan import Scan, upright
from fastseg.aam.settings import Settings
from fastseg.aam.training.degradation import spoil
from fastseg.aam.training.training_set import Subject
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import sample_grid

SOUND_SHARE = 0.2


def _dice(logits: Volume | None, mask: Volume) -> float:
    if logits is None:
        return 0.0
    found, true = sample_grid(logits, mask.affine, mask.shape, -1) > 0, mask.array >= 0.5
    sizes = np.count_nonzero(logits.array > 0) * logits.grid.voxel_ml / mask.grid.voxel_ml + true.sum()
    return float(min(2 * (found & true).sum() / max(sizes, 1), 1))


def _chosen(subjects: Sequence[Subject], count: int, rng: np.random.Generator) -> list[int]:
    """Subjects in random order, among them a few for each structure."""
    order = rng.permutation(len(subjects)).tolist()
    chosen = np.resize(order, count).tolist()
    few = [i for k in range(len(subjects[0].masks)) for i in [i for i in order if subjects[i].masks[k] is not None][:2]]
    return chosen + [i for i in dict.fromkeys(few) if i not in chosen]


def trial_fits(
    subjects: Sequence[Subject],
    strangers: Sequence[Locator],
    regressors: Sequence[Regressors],
    correctors: Sequence[Corrector],
    settings: Settings,
    seed: int,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each structure's table for sound scans, and for spoilt ones. A row is a fit's measures, and last its Dice."""

    @cache  # a small set repeats its sound scans
    def trial(job: tuple[int, np.random.Generator | None]) -> list[np.ndarray | None]:
        index, rng = job
        subject, locator = subjects[index], strangers[index]
        image = subject.scan.volume if rng is None else spoil(subject.scan.volume, rng)
        moved = image.affine @ np.linalg.inv(subject.scan.volume.affine)
        scan = Scan(upright(image), subject.scan.limits)
        location = locator.locate(scan, scan.overview(locator.overview_mm), settings, Stopwatch())
        logits = draw_boundaries(locator, regressors, correctors, scan, location)
        evidence = gather(locator.locals, location, logits, image.grid)
        return [
            None if mask is None else np.append(own.measures, _dice(found, Volume(mask.array, moved @ mask.affine)))
            for own, found, mask in zip(evidence, logits, subject.masks, strict=True)
        ]

    def tables(jobs: list[tuple[int, np.random.Generator | None]]) -> list[np.ndarray]:
        columns = zip(*parallel_map(trial, jobs), strict=True)
        return [np.array([row for row in column if row is not None]) for column in columns]

    rng, sound = np.random.default_rng(seed), round(SOUND_SHARE * settings.calibration_fits)
    spoilt = _chosen(subjects, settings.calibration_fits - sound, rng)
    return (
        tables([(index, None) for index in _chosen(subjects, sound, rng)]),
        tables(list(zip(spoilt, rng.spawn(len(spoilt)), strict=True))),
    )
