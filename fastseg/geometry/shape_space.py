"""A structure's mean surface with its modes of variation, and one case's shape in those terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from fastseg.geometry.curves import unit
from fastseg.geometry.pca import principal_axes
from fastseg.geometry.procrustes import fit_similarity

if TYPE_CHECKING:
    from scipy.sparse import csr_array

VARIANCE, MOST_MODES = 0.98, 20  # of the modes that are kept; the usual choices, not tuned


class Rings(NamedTuple):
    """How a tube's vertices are laid out: ring after ring, then the middles of its first and its last end."""

    sections: int
    points: int
    direction: np.ndarray  # RAS, from the first ring to the last
    straightened: bool  # the rings lie across the tube's course, and not in the scan's slices


@dataclass(frozen=True, eq=False, repr=False)
class ShapeSpace:
    """The usual shape of one structure, and how it varied in training. Position, pose and size are left out.

    Attributes
    ----------
    mean : (n, 3) array
        The vertices in mm, about as the structure lies in RAS. A tube runs along the last coordinate.
    faces : (m, 3) array of int
        Triangles, anticlockwise from outside.
    modes : (t, n, 3) array
        Orthonormal, the largest first. A shape is `mean + Σ score × √variance × mode`.
    variances : (t,) array
        In mm², summed over all vertices.
    """

    mean: np.ndarray
    faces: np.ndarray
    modes: np.ndarray
    variances: np.ndarray
    rings: Rings | None = None

    @classmethod
    def of(cls, mean: np.ndarray, faces: np.ndarray, changes: np.ndarray, rings: Rings | None = None) -> ShapeSpace:
        """From independent `changes` (k, n, 3) of the vertices, of one standard deviation each."""
        mean, rows = mean.astype(np.float64), changes.reshape(len(changes), mean.size).astype(np.float64)
        if not rings:  # a tube's modes were learned without its pose already
            centred = mean - mean.mean(axis=0)
            moves = [centred, *np.cross(np.eye(3)[:, None], centred), *(np.eye(3)[:, None] + 0 * centred)]
            pose = np.linalg.qr(np.reshape(moves, (7, -1)).T)[0]
            rows -= rows @ pose @ pose.T
        modes, deviations = principal_axes(rows, VARIANCE, MOST_MODES) if rows.any() else (rows[:0], np.zeros(0))
        # The sign of an eigenvector is arbitrary, and must not depend on the library that found it.
        modes *= np.sign((modes**3).sum(axis=1, keepdims=True))
        return cls(mean, faces, modes.reshape(-1, *mean.shape), deviations**2, rings)

    def surface(self, scores: np.ndarray) -> np.ndarray:
        """The vertices (n, 3) of the shape with these scores, in standard deviations, on the first modes."""
        count = len(scores)
        return self.mean + np.tensordot(scores * np.sqrt(self.variances[:count]), self.modes[:count], 1)

    def aligned(self, vertices: np.ndarray) -> np.ndarray:
        """The same vertices (n, 3) of another shape, moved, turned and scaled onto the mean."""
        return fit_similarity(self.mean, vertices).inverse().apply(vertices)

    def normals(self, vertices: np.ndarray) -> np.ndarray:
        """Outward unit normals (n, 3) of the surface with these vertices."""
        return unit(self._corners @ face_areas(vertices, self.faces))

    @cached_property
    def _corners(self) -> csr_array:
        from scipy.sparse import csr_array

        count = len(self.faces)
        entries = np.ones(3 * count), (self.faces.ravel(), np.arange(3 * count) // 3)
        return csr_array(entries, shape=(len(self.mean), count))

    def __repr__(self) -> str:
        return f"<fastseg.ShapeSpace: {len(self.mean)} vertices, {len(self.modes)} modes>"


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """One structure of one case, as a surface with the same vertices as in every other case.

    Attributes
    ----------
    vertices : (n, 3) array
        On the mask's surface, in RAS mm.
    aligned : (n, 3) array
        The same, in the position, pose and size of the model's mean.
    space : ShapeSpace
    """

    vertices: np.ndarray
    aligned: np.ndarray
    space: ShapeSpace

    @property
    def faces(self) -> np.ndarray:
        """Triangles (m, 3), anticlockwise from outside."""
        return self.space.faces

    @property
    def scores(self) -> np.ndarray:
        """How far the shape lies from the mean along each mode (t,), in standard deviations."""
        return np.tensordot(self.space.modes, self.aligned - self.space.mean) / np.sqrt(self.space.variances)

    @property
    def distance_mm(self) -> float:
        """The root mean square distance of the aligned vertices from the mean's. It also sees what no mode holds."""
        return _rms(self.aligned - self.space.mean)

    @property
    def mahalanobis(self) -> float:
        """The distance from the mean within the modes: the length of `scores`."""
        return float(np.linalg.norm(self.scores))

    @property
    def size_mm(self) -> float:
        """The root mean square distance of the vertices from their middle."""
        return _rms(self.vertices - self.vertices.mean(axis=0))

    @property
    def area_mm2(self) -> float:
        return float(np.linalg.norm(face_areas(self.vertices, self.faces), axis=1).sum())

    def __repr__(self) -> str:
        return f"<fastseg.Shape: {len(self.vertices)} vertices, {self.distance_mm:.2f} mm from the mean>"


class HasShapes(Protocol):
    """A model, as far as a result needs to know it."""

    @property
    def shape_spaces(self) -> Mapping[str, ShapeSpace]: ...


def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each triangle's outward normal (m, 3), as long as its area."""
    first, second, third = vertices[faces.T]
    return np.cross(second - first, third - first) / 2


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt((vectors**2).sum(axis=1).mean()))
