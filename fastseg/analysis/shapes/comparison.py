"""Whether, and where, one structure's shape differs between two groups: a permutation test."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.threads import budget
from fastseg.geometry.shape_space import Shape

PERMUTATIONS = 9999
_CHUNK = 500


@dataclass(frozen=True, eq=False)
class Comparison:
    """The second group against the first. Position, pose and size are taken out of the shapes first.

    Attributes
    ----------
    counts : (int, int)
        The cases of each group.
    paired : bool
        Whether groups were compared within subjects.
    p_shape, p_size : float
        For a difference anywhere on the surface, and for one in the logarithm of `Shape.size_mm`.
    size_ratio : float
    mean, faces : (n, 3) arrays
        The mean surface of all these cases, in mm.
    difference_mm : (n,) array
        How far outside the first group's surface the second's lies, at each vertex.
    p_vertices : (n,) array
        For the difference at each vertex, corrected for testing them all.
    """

    counts: tuple[int, int]
    paired: bool
    p_shape: float
    p_size: float
    size_ratio: float
    mean: np.ndarray
    faces: np.ndarray
    difference_mm: np.ndarray
    p_vertices: np.ndarray


def compare_shapes(
    first: Sequence[Shape],
    second: Sequence[Shape],
    subjects: Sequence[Hashable] | None = None,
    *,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Comparison:
    """Compare two groups of shapes of one structure.

    The statistic for the whole shape is the sum over the vertices of the squared difference along the normal. For
    each vertex it is Student's t, held against the largest on the surface in each permutation.

    Parameters
    ----------
    first, second : sequences of Shape
    subjects : sequence, optional
        Whose each shape is, for `first` and then `second`. If some subjects are in both groups, groups are exchanged
        only within subjects. Otherwise each subject's shapes are averaged, and count once.
    permutations : int
        The smallest p-value is 1 / (permutations + 1).
    seed : int

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If a group has fewer than two subjects.
    """
    every = [*first, *second]
    in_second = np.arange(len(every)) >= len(first)
    numbers = {subject: number for number, subject in enumerate(dict.fromkeys(subjects or ()))}
    owners = np.array([numbers[subject] for subject in subjects]) if subjects else np.arange(len(every))
    members = [np.unique(owners[in_second == side]) for side in (False, True)]
    both = np.intersect1d(members[0], members[1])
    members = [both, both] if both.size else members
    if min(map(len, members)) < 2:
        raise InputError(f"each group needs at least two {'subjects that are in both' if both.size else 'cases'}")

    space, aligned = every[0].space, np.array([shape.aligned for shape in every])
    mean = aligned.mean(axis=0)
    values = np.column_stack([np.log([s.size_mm for s in every]), ((aligned - mean) * space.normals(mean)).sum(axis=2)])
    before, after = (
        np.array([values[(owners == owner) & (in_second == side)].mean(axis=0) for owner in group])
        for side, group in enumerate(members)
    )
    rng = np.random.default_rng(seed)
    if both.size:
        rows, signs = after - before, np.ones(len(both))
        shuffled = rng.choice([-1.0, 1.0], (permutations, len(both)))
    else:
        rows, signs = np.vstack([before, after]), np.repeat([-1.0, 1.0], [len(before), len(after)])
        rows, shuffled = rows - rows.mean(axis=0), rng.permuted(np.tile(signs, (permutations, 1)), axis=1)
    p_size, p_shape, p_vertices = _p_values(rows, np.vstack([signs, shuffled]))
    difference = after.mean(axis=0) - before.mean(axis=0)
    counts, ratio = (len(first), len(second)), float(np.exp(difference[0]))
    return Comparison(counts, bool(both.size), p_shape, p_size, ratio, mean, space.faces, difference[1:], p_vertices)


def _p_values(rows: np.ndarray, signs: np.ndarray) -> tuple[float, float, np.ndarray]:
    """For the first column of `rows`, for the others together, and for each of those. The first `signs` are true."""
    # No permutation changes a column's sum of squares, so its signed sum over that rises with Student's t.
    scales = 1 / (np.linalg.norm(rows[:, 1:], axis=0) + 1e-12)
    statistics = []
    with budget():
        for chunk in np.array_split(signs, len(signs) // _CHUNK + 1):
            sums = np.abs(chunk @ rows)
            statistics.append([sums[:, 0], (sums[:, 1:] ** 2).sum(axis=1), (sums[:, 1:] * scales).max(axis=1)])
    sizes, shapes, peaks = np.hstack(statistics)

    def share_reaching(null: np.ndarray, observed: np.ndarray) -> np.ndarray:
        below = np.searchsorted(np.sort(null), observed * (1 - 1e-9))  # ties reach it, whatever the rounding
        return (len(null) - below) / len(null)

    p_vertices = share_reaching(peaks, np.abs(signs[0] @ rows[:, 1:]) * scales)
    return float(share_reaching(sizes, sizes[0])), float(share_reaching(shapes, shapes[0])), p_vertices
