"""Training the classifier that redraws a coarse network's surfaces on the labels' own voxels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastseg.aam.classifier import Classifier
from fastseg.aam.locating import Location, Locator
from fastseg.aam.scan import working_scans
from fastseg.aam.surface import SHEET, Greys, Profiles, SurfaceClassifier, as_sheets
from fastseg.aam.training.training_set import Subject
from fastseg.core.progress import tracked_map
from fastseg.core.volume import Volume
from fastseg.network.design import Design
from fastseg.network.losses import Example, cross_entropy
from fastseg.network.training import train_network

# These were set by judgement, and tried on abdominal MR and on synthetic large organs.
DESIGN = Design((32,), (1, 1, 1, 1), ())
STEPS = 2000
CASES = 16
ROWS_A_CASE = 48_000
BLOCKS = 8  # of each structure in each case
BLOCK_VOXELS = 32  # the side of one, in the band's voxels
REACH_VOXELS = 1.0  # of the band's: how far a surface may move
SLIP_VOXELS = 0.35  # by which the coarse answer is moved: it is better on the training cases than it will be on others


def _rows(
    classifier: Classifier, profiles: Profiles, locator: Locator, seed: int, pair: tuple[Subject, Location]
) -> list[np.ndarray]:
    """The inputs of voxels in doubt, and below them their labels."""
    subject, location = pair
    channels, masks, ignored = subject.original()
    band, scans = classifier.band, working_scans(channels, locator.normalisations)
    answer, logits = classifier.coarse_logits(scans, locator, location)
    if answer is None:
        return []
    greys = Greys(scans, locator.normalisations, classifier.inputs, answer.grey_ranges)
    rng, found = np.random.default_rng([seed, subject.case]), []
    for member, slot, coarse in zip(band.members, band.slots.tolist(), logits, strict=True):
        mask = masks[member]
        if mask is None or coarse is None or not len(centres := np.argwhere(np.abs(coarse.array) < profiles.doubt)):
            continue
        for centre in rng.choice(centres, BLOCKS):
            block = coarse.crop(tuple(slice(max(at - BLOCK_VOXELS // 2, 0), at + BLOCK_VOXELS // 2) for at in centre))
            block.affine[:3, 3] += rng.normal(0, SLIP_VOXELS, 3) * band.spacing * profiles.axes
            field, doubts = profiles.in_doubt(greys.grid, block)
            doubts = doubts[np.sort(rng.permutation(len(doubts))[: ROWS_A_CASE // (BLOCKS * len(band.members))])]
            points = field.grid.to_patient(doubts[:, :3])
            known = np.ones(len(doubts), bool) if ignored is None else ~_inside(ignored, points)
            if known.any():
                rows = profiles.rows(greys.samplers(field.grid, profiles.margin_mm), field, doubts[known], slot)
                found.append(np.vstack([rows, _inside(mask, points[known])]))
    return found


def _inside(mask: Volume, points: np.ndarray) -> np.ndarray:
    voxels = np.rint(mask.grid.to_voxels(points)).astype(int)
    return mask.grid.covers(points) & mask.array[tuple(np.clip(voxels, 0, np.array(mask.shape) - 1).T)]


def train_surface(
    classifier: Classifier, locator: Locator, pairs: Sequence[tuple[Subject, Location]], voxel: np.ndarray, seed: int
) -> SurfaceClassifier | None:
    """None if the band's voxels are those of the labels."""
    spacing = classifier.band.spacing
    finer = spacing > voxel
    if not finer.any():
        return None
    fine, coarse = voxel[finer].mean(), spacing[finer].mean()
    reaches = np.array([fine, 2 * fine, 3 * fine, 3 * fine + 0.6 * coarse, 3 * fine + 1.5 * coarse])
    along = np.array([*-reaches[::-1], 0, *reaches], np.float32)
    profiles = Profiles(
        finer.astype(np.float32), along, float(1.5 * fine), classifier.band.slot_count, float(REACH_VOXELS * coarse)
    )
    rng = np.random.default_rng(seed)
    chosen = [pairs[index] for index in rng.permutation(len(pairs))[:CASES]]
    found = tracked_map(partial(_rows, classifier, profiles, locator, seed), chosen, "Sampling surfaces")
    if not any(found):
        return None
    table = np.hstack([rows for case in found for rows in case]).T.astype(np.float32, order="C")

    def draw(rng: np.random.Generator) -> Example:
        sheets = as_sheets(table[rng.integers(len(table), size=SHEET[0] * SHEET[1])].T)
        return Example(sheets[:-1], sheets[-1:], np.ones(1, np.float32))

    def loss(change: np.ndarray, example: Example) -> np.ndarray:
        return cross_entropy(change + profiles.doubt * example.channels[:1], example)

    initial = DESIGN.random_network(table.shape[1] - 1, 1, rng)
    return SurfaceClassifier(profiles, train_network(draw, steps=STEPS, seed=seed, initial=initial, loss=loss))
