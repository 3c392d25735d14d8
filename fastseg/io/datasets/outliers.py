"""Naming the training cases that look wrong beside the others, with no model.

The limits were chosen on the public sets headneck, hippocampus, heart, abdomen, mouse and ventricle, whole and in
random samples of eight, so that sound cases are hardly ever named. benchmarks/label_checks.py repeats that.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastseg.core.modality import looks_like_ct, sparse_values
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.io.names import listed, match_key

FEWEST_CASES = 4  # that hold a structure, before any is called unusual
SAMPLES = 20_000  # voxels of a structure's box that are looked at for its grey level
FAR = 6.0  # robust standard deviations
SHIFT_HU, SHARED_SHIFT_HU = 600.0, 200.0  # of one structure, which contrast alone can move; of each of several
SWAP_COST, SWAP_GAIN = 16.0, 2.0  # the least sum of squared deviations, and the least factor by which a swap cuts it

# The least spreads that are allowed for, since a few cases may be alike by chance.
LOOK_FLOORS = (0.2, 0.15, 0.08)  # of the logarithms of volume and of compactness, and of the grey level
VOLUME_FLOOR = 0.13  # of the logarithm of a volume on its own, so that less than a doubling is never named
DISTANCE_FLOOR = 0.06  # of the logarithm of the distance between two structures
PLACE_FLOOR = 0.15  # as a share of a structure's size and of its distance from the others

# Columns of a table of traits. Positions are in RAS mm.
LOG_VOLUME, LOG_RADIUS, GREY, CUT, POSITION = 0, 1, 2, 3, slice(4, 7)


class Traits(NamedTuple):
    """A few numbers about one case."""

    hounsfield: bool
    darkest: float
    brightest: float
    structures: dict[str, np.ndarray]  # by match key, a row of the columns above


def traits_of(image: Volume, labels: Segmentation) -> Traits:
    values = sparse_values(image)
    darkest, brightest = np.percentile(values, [0.5, 99.5]).tolist() if values.size else (np.nan, np.nan)
    rows = {match_key(segment.name): _row(image, segment, labels.ignored) for segment in labels.segments}
    return Traits(looks_like_ct(image), darkest, brightest, rows)


def _row(image: Volume, segment: Segment, ignored: Segment | None) -> np.ndarray:
    inside, grid = segment.inside, image.grid
    plane = inside.sum(axis=2, dtype=np.int64)
    counts = [plane.sum(axis=1), plane.sum(axis=0), inside.sum(axis=(0, 1), dtype=np.int64)]
    indices = [np.arange(part.start, part.stop) for part in segment.box]
    means = [np.average(index, weights=count) for index, count in zip(indices, counts, strict=True)]
    variances = [np.average((i - mean) ** 2, weights=c) for i, c, mean in zip(indices, counts, means, strict=True)]
    radius = np.sqrt((np.array(variances) + 1 / 12) @ grid.spacing**2)
    lattice = (slice(None, None, max(round((inside.size / SAMPLES) ** (1 / 3)), 1)),) * 3
    greys = image.array[segment.box][lattice][inside[lattice]].astype(np.float64)
    grey = np.median(greys[np.isfinite(greys)]) if np.isfinite(greys).any() else np.nan
    cut = any(part.start == 0 or part.stop == size for part, size in zip(segment.box, grid.shape, strict=True))
    sizes = np.log([plane.sum() * grid.voxel_ml, radius]) if ignored is None else [np.nan, np.nan]
    return np.array([*sizes, grey, cut, *grid.to_patient(means)])


def doubts(cases: Mapping[str, Traits], parts: Mapping[Structure, frozenset[str]], modality: str) -> list[str]:
    """A note for each kind of doubt, which names the cases. `modality` is "ct", "mr" or "auto"."""
    if len(cases) < FEWEST_CASES:
        return []
    # Labels are judged as they were drawn, so a region that joins several is judged by those.
    drawn = {one.name: keys for one, keys in parts.items() for keys in [keys - _keys_within(keys, parts)] if keys}
    table = np.full((len(cases), len(drawn), 7), np.nan)
    traits = list(cases.values())
    for rows, case in zip(table, traits, strict=True):
        for row, keys in zip(rows, drawn.values(), strict=True):
            if len(own := keys & case.structures.keys()) == 1:
                row[:] = case.structures[min(own)]
    common = np.isfinite(table[..., CUT]).sum(axis=0) >= FEWEST_CASES
    table, names = table[:, common], [name for name, kept in zip(drawn, common, strict=True) if kept]
    found: dict[str, list[str]] = defaultdict(list)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a median of nothing is NaN, and no doubt
        hounsfield = np.array([one.hounsfield for one in traits])
        is_ct = modality == "ct" or (modality == "auto" and hounsfield.mean() >= 0.25)
        offsets = dict(_ct_offsets(table[..., GREY], hounsfield) if is_ct else _mr_offsets(traits))
        for index, doubt in [*offsets.items(), *_label_doubts(table, names, traits, is_ct, list(offsets))]:
            found[doubt].append(list(cases)[index])
    return [f"check {listed(named, len(named))}: {doubt}" for doubt, named in found.items()]


def _keys_within(keys: frozenset[str], parts: Mapping[Structure, frozenset[str]]) -> frozenset[str]:
    return frozenset().union(*(other for other in parts.values() if other < keys))


def _ct_offsets(greys: np.ndarray, hounsfield: np.ndarray) -> Iterator[tuple[int, str]]:
    """Scans that hold no air or fat, where others do, may be cropped close; so their labels' grey levels decide."""
    if not hounsfield.any() or not greys.size:
        return
    shifts = greys - np.nanmedian(greys[hounsfield], axis=0)
    for index, own in enumerate(shifts):
        own = own[np.isfinite(own)]
        if own.size:
            least = np.maximum(own * np.sign(np.median(own)), 0).min()
            shared = own.size > 1 or not hounsfield[index]
            if least > (SHARED_SHIFT_HU if shared else SHIFT_HU):
                way = "higher" if own[0] > 0 else "lower"
                yield index, f"the grey levels are far {way} than the other cases'; CT must be in Hounsfield units"


def _mr_offsets(traits: Sequence[Traits]) -> Iterator[tuple[int, str]]:
    """MR may have any scale, so the darkest level is measured against the range of levels."""
    floors = np.array([one.darkest / (one.brightest - one.darkest or np.nan) for one in traits])
    for index in np.flatnonzero(np.abs(floors - np.nanmedian(floors)) > 0.5).tolist():
        yield index, "the grey levels have an offset that the other cases' do not have"


def _label_doubts(
    table: np.ndarray, names: Sequence[str], traits: Sequence[Traits], is_ct: bool, shifted: list[int]
) -> Iterator[tuple[int, str]]:
    if not names:
        return
    greys = _comparable_greys(table[..., GREY], traits, is_ct)
    greys[shifted] = np.nan
    volumes, radii = table[..., LOG_VOLUME], table[..., LOG_RADIUS]
    reach = np.nan_to_num(np.exp(np.nanmedian(radii, axis=0)), nan=1.0)
    distances = _log_distances(table[..., POSITION], reach)
    places, place_floors = _places(table[..., POSITION], distances, reach)
    usual_distances, distance_spreads = _usual(distances, DISTANCE_FLOOR)
    # A whole patient may be large or bright, so a structure is told from the others by how it compares with them.
    looks = [_relative(volumes), volumes - 3 * radii, _relative(greys) if len(names) > 1 else greys]
    features = np.concatenate([np.stack(looks, axis=2), places], axis=2)
    floors = np.column_stack([np.tile(LOOK_FLOORS, (len(names), 1)), place_floors])
    usual, spreads = _usual(features, floors)
    usual_volumes, volume_spreads = _usual(volumes, VOLUME_FLOOR)
    volume_spreads = np.fmax(volume_spreads, np.nanmedian(volume_spreads))
    often_cut = np.nanmean(table[..., CUT], axis=0) > 0.5
    for index, own in enumerate(features):
        costs = np.nansum(((own[:, None] - usual) / spreads) ** 2, axis=2)  # of calling this case's a the usual b
        if mistaken := _mistaken(costs, np.flatnonzero(np.isfinite(table[index, :, CUT]))):
            for a, b in mistaken.items():
                if mistaken.get(b) != a:
                    yield index, f"{names[a]} looks like the other cases' {names[b]}"
                elif a < b:
                    yield index, f"{names[a]} and {names[b]} seem to be swapped"
            continue
        gaps = volumes[index] - usual_volumes
        odd = np.abs(gaps) > FAR * volume_spreads
        odd &= (gaps > 0) | often_cut | (table[index, :, CUT] == 0)  # the scan's edge explains a small volume
        for a in np.flatnonzero(odd).tolist():
            yield index, f"{names[a]} is far {'larger' if gaps[a] > 0 else 'smaller'} than in the other cases"
        strays = np.nanmedian(np.abs(distances[index] - usual_distances) / distance_spreads, axis=1) > FAR
        if strays.any() and not odd.any():
            yield index, f"out of place among the other structures: {listed(np.array(names)[strays])}"


def _usual(values: np.ndarray, floors: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The median over the cases, and a robust standard deviation that is no less than `floors`."""
    usual = np.nanmedian(values, axis=0)
    return usual, np.fmax(1.4826 * np.nanmedian(np.abs(values - usual), axis=0), floors)


def _relative(values: np.ndarray) -> np.ndarray:
    """Values (cases, structures, ...) less what each case's structures have in common."""
    values = values - np.nanmean(values, axis=1, keepdims=True)
    for _ in range(3):  # a missing or stray structure has moved the mean
        values -= np.nanmedian(values - np.nanmedian(values, axis=0), axis=1, keepdims=True)
    return values


def _comparable_greys(greys: np.ndarray, traits: Sequence[Traits], is_ct: bool) -> np.ndarray:
    """In thousands of Hounsfield units, or as a share of each MR scan's range."""
    ranges = np.array([one.brightest - one.darkest or np.nan for one in traits])
    return greys / (1000.0 if is_ct else ranges[:, None])


def _log_distances(positions: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """(cases, structures, structures), the same however a patient is turned. `reach` is each structure's radius."""
    distances = np.stack([np.linalg.norm(centres[:, None] - centres, axis=2) for centres in positions])
    distances[:, np.eye(len(reach), dtype=bool)] = np.nan
    return np.log(distances + (reach[:, None] + reach) / 4)  # nested structures have no distance to speak of


def _places(positions: np.ndarray, distances: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each structure's position among the others and its distance from the nearest, with the least spread of each."""
    relative, nearest = _relative(positions), np.nanmin(distances, axis=2)
    nearest[np.isnan(positions[..., 0]).any(axis=1)] = np.nan  # the nearest may be the one that is missing
    shift = PLACE_FLOOR * (reach + np.nanmedian(np.linalg.norm(relative, axis=2), axis=0))
    floors = np.column_stack([shift, shift, shift, np.full_like(shift, PLACE_FLOOR)])
    return np.concatenate([relative, nearest[..., None]], axis=2), floors


def _mistaken(costs: np.ndarray, present: np.ndarray) -> dict[int, int]:
    """For structures that fit much better under each other's names, or under one that is free, those names."""
    if not present.size or costs[present, present].max() < SWAP_COST / 2:
        return {}
    from scipy.optimize import linear_sum_assignment

    bias = SWAP_GAIN * (costs + 1)
    np.fill_diagonal(bias, np.diag(costs))
    rows, columns = linear_sum_assignment(bias[present])
    moved = {a: b for a, b in zip(present[rows].tolist(), columns.tolist(), strict=True) if a != b}
    return moved if sum(costs[a, a] for a in moved) > SWAP_COST else {}
