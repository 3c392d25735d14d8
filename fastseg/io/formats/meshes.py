"""Closed surfaces in LPS millimetres, as binary STL or Wavefront OBJ."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

import numpy as np

from fastseg.core.segmentation import Origin, Segment, Segmentation
from fastseg.core.volume import Grid, transform
from fastseg.io.formats import voxels
from fastseg.io.legend import Legend
from fastseg.io.names import one_line, safe_file_name
from fastseg.io.source import FLIP_LPS

_HEADER = "fastseg surface in millimetres. SPACE=LPS"  # 3D Slicer reads the last word
_TRIANGLE = np.dtype([("normal", "<3f4"), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
_MARGIN = 0.1  # of a voxel, kept between the surface and any centre
_ROUNDS = 20  # of smoothing; chosen by eye, not tuned on data


def surface(segment: Segment, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3) and outward triangles (m, 3) of a smooth surface round exactly the mask's voxel centres."""
    from skimage.measure import marching_cubes

    if not segment.voxels:
        return np.zeros((0, 3)), np.zeros((0, 3), int)
    # Just off one half, voxels that touch only at an edge are apart, and no saddle is a tie.
    vertices, triangles = marching_cubes(np.pad(segment.inside, 1).astype(np.float32), 0.501, method="lorensen")[:2]
    vertices = _smoothed(np.rint(2 * vertices.astype(float)) / 2, triangles)
    vertices = transform(FLIP_LPS @ grid.crop(segment.box).affine, vertices - 1)
    # Marching cubes winds its triangles inwards in voxel space, and a mirroring affine turns them round.
    return vertices, triangles if np.linalg.det(grid.affine) < 0 else triangles[:, ::-1]


def _smoothed(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Even out the bend, sliding each vertex only between the two voxel centres that it separates."""
    from scipy.sparse import csr_array

    start, end = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    neighbours = csr_array((1 / np.bincount(start)[start], (start, end)), shape=(len(vertices),) * 2)
    slack = np.where(vertices % 1, 0.5 - _MARGIN, 0)
    low, high = vertices - slack, vertices + slack
    for _ in range(_ROUNDS):
        bend = neighbours @ vertices - vertices
        vertices = np.clip(vertices + 0.6 * (bend - neighbours @ bend), low, high)
    return vertices


def write(segmentation: Segmentation, path: Path) -> None:
    (_write_stl if path.suffix.lower() == ".stl" else _write_obj)(segmentation, path)


def read_legend(path: Path) -> Legend:
    """From the comments that open an OBJ file."""
    with path.open(encoding="utf-8", errors="replace") as file:
        comments = takewhile(lambda line: line.startswith("#"), file)
        return Legend.from_text("".join(comments))


def _stl_header(origin: Origin | None) -> bytes:
    """Its 80 bytes hold only the start of the checksum and of the model's name."""
    if origin is None:
        return _HEADER.encode().ljust(80)
    text = one_line(f"fastseg {origin.version} {origin.status} {origin.checksum[:16]} {origin.model}")
    return (text.encode("ascii", errors="replace")[:70] + b" SPACE=LPS").ljust(80)


def _write_stl(segmentation: Segmentation, path: Path) -> None:
    parts = []
    for segment in segmentation.segments:
        vertices, triangles = surface(segment, segmentation.grid)
        records, corners = np.zeros(len(triangles), _TRIANGLE), vertices[triangles]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        records["corners"], records["normal"] = corners, normals / np.linalg.norm(normals, axis=1, keepdims=True)
        parts.append(records)
    count = sum(map(len, parts)).to_bytes(4, "little")
    voxels.write_parts(path, _stl_header(segmentation.origin), count, *(part.tobytes() for part in parts))


def _write_obj(segmentation: Segmentation, path: Path) -> None:
    surfaces = {segment.name: surface(segment, segmentation.grid) for segment in segmentation.segments}
    write_obj(path, surfaces, Legend.of([segmentation]))


def write_obj(path: Path, surfaces: Mapping[str, tuple[np.ndarray, np.ndarray]], legend: Legend) -> None:
    """Write named surfaces, each its vertices (n, 3) in LPS millimetres and its triangles (m, 3)."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"# {line}\n" for line in [_HEADER, *legend.as_text()])
        first = 1
        for name, (vertices, triangles) in surfaces.items():
            file.write(f"o {'_'.join(safe_file_name(name).split())}\n")
            file.write("v %.4f %.4f %.4f\n" * len(vertices) % tuple(vertices.ravel().tolist()))
            file.write("f %d %d %d\n" * len(triangles) % tuple((triangles + first).ravel().tolist()))
            first += len(vertices)
