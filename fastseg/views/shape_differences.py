"""A picture of where two groups' surfaces differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from fastseg.geometry.curves import unit
from fastseg.geometry.shape_space import face_areas
from fastseg.views.plots import NotebookFigure

_R, _A, _S = np.eye(3)
_VIEWS = {
    "front": (_A, _S), "back": (-_A, _S), "right": (_R, _S), "left": (-_R, _S), "above": (_S, _A), "below": (-_S, _A)
}  # fmt: skip


class Difference(NamedTuple):
    vertices: np.ndarray  # (n, 3) in RAS mm
    faces: np.ndarray  # (m, 3)
    values: np.ndarray  # (n,)
    certain: np.ndarray  # (n,) bool; the rest is drawn pale


def plot_differences(surfaces: Mapping[str, Difference], label: str) -> Figure:
    """Draw each surface from six sides, coloured by its values.

    Parameters
    ----------
    surfaces : mapping from a row's title to its Difference
    label : str
        What the colours mean.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = NotebookFigure(figsize=(13, 0.6 + 2.1 * len(surfaces)), layout="constrained")
    figure.suptitle(label, parse_math=False)
    rows = figure.subplots(len(surfaces), len(_VIEWS), squeeze=False)
    for panels, (title, (vertices, faces, values, certain)) in zip(rows, surfaces.items(), strict=True):
        colours = ScalarMappable(CenteredNorm(halfrange=max(np.abs(values).max(), 1e-6)), "coolwarm")
        ink = colours.to_rgba(values[faces].mean(axis=1))[:, :3]
        ink = np.where(certain[faces].sum(axis=1, keepdims=True) > 1, ink, 0.3 * ink + 0.66)
        centred, normals = (
            vertices - (vertices.max(axis=0) + vertices.min(axis=0)) / 2,
            unit(face_areas(vertices, faces)),
        )
        limits = -1.05 * np.abs(centred).max(), 1.05 * np.abs(centred).max()
        for axes, (side, (towards, up)) in zip(panels, _VIEWS.items(), strict=True):
            seen = np.flatnonzero(normals @ towards > 0)
            seen = seen[np.argsort(centred[faces[seen]].mean(axis=1) @ towards)]
            shaded = ink[seen] * (0.6 + 0.4 * normals[seen] @ towards)[:, None]
            flat = centred[faces[seen]] @ np.column_stack([np.cross(up, towards), up])
            axes.add_collection(PolyCollection(flat, facecolors=shaded, edgecolors=shaded, linewidths=0.3))
            axes.set(xlim=limits, ylim=limits, aspect="equal", xticks=[], yticks=[], frame_on=False)
            axes.set_title(f"from {side if side in ('above', 'below') else f'the {side}'}", fontsize=9)
        panels[0].set_ylabel(title, parse_math=False)
        figure.colorbar(colours, ax=panels, shrink=0.8, pad=0.01)
    return figure
