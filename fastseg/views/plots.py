"""Figures for notebooks and papers. None touches pyplot's global state."""

from __future__ import annotations

from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.views.preview import PLANES, colour, preview

if TYPE_CHECKING:
    from fastseg.methods import Engine

DEVIATIONS = 2.0
_INK = "#1d5f8a"


class NotebookFigure(Figure):
    """A figure that a notebook shows even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot_overlay(image: Volume | None, masks: Segmentation, reference: Segmentation | None = None) -> Figure:
    """Contours over three planes, as in the report; a reference, on the same grid, is dashed and white."""
    if any(other is not None and not other.grid.matches(masks.grid) for other in (image, reference)):
        raise InputError("the image, the masks and the reference must lie on one grid")
    view = preview(image, masks, reference)
    figure = NotebookFigure(figsize=(11, 4.4), layout="constrained", facecolor="black")
    keys = {}
    for axis, (axes, (plane, top, left)) in enumerate(zip(figure.subplots(1, 3), PLANES, strict=True)):
        tall, wide = np.delete(view.grid.spacing, axis)
        grey = view.grey.take(view.focus[axis], axis)
        axes.imshow(grey, cmap="gray", vmin=0, vmax=255, aspect=tall / wide, interpolation="bilinear")
        axes.set_autoscale_on(False)
        for outline in view.outlines:
            name, ink, dashes, width = (
                ("reference", "white", "--", 1.0) if outline.is_reference else (outline.name, outline.colour, "-", 1.6)
            )
            keys[name] = Line2D([], [], color=ink, linewidth=width, dashes=(4, 3) if dashes == "--" else ())
            mask = np.pad(outline.mask.take(view.focus[axis], axis), 1)
            if mask.any():
                rows, columns = (np.arange(size) - 1 for size in mask.shape)
                axes.contour(columns, rows, mask, [0.5], colors=ink, linestyles=dashes, linewidths=width)
        axes.set_title(plane, color="white", fontsize=11)
        for letter, x, y in ((top, 0.5, 0.96), (left, 0.03, 0.5)):
            axes.text(x, y, letter, color="white", ha="center", va="center", transform=axes.transAxes)
        axes.set_axis_off()
    if keys:
        legend = figure.legend(
            keys.values(), keys, loc="outside lower center", ncols=min(len(keys), 6), frameon=False, labelcolor="white"
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def plot_modes(mode_points: Callable[[int, float], np.ndarray], modes: int = 3) -> Figure:
    """One row for each of the first modes of variation: the mean shape, between two standard deviations either way."""
    if modes < 1:
        raise InputError(f"the number of modes must be at least 1, not {modes}")
    shapes: list[list[np.ndarray]] = []
    for mode in range(modes):
        try:
            shapes.append([mode_points(mode, deviations) for deviations in (-DEVIATIONS, 0.0, DEVIATIONS)])
        except InputError:  # a model of a few cases has only a few modes
            if not shapes:
                raise
            break
    every = np.array(shapes)
    moved = np.linalg.norm(every - every[:, 1:2], axis=-1)
    figure = NotebookFigure(figsize=(9, 3 * len(shapes)), layout="constrained")
    panels = figure.subplots(len(shapes), 3, squeeze=False, subplot_kw={"projection": "3d"})
    for (mode, column), axes in np.ndenumerate(panels):
        shape = every[mode, column]
        if shape.ndim == 3:
            for contour in shape:
                axes.plot(*np.vstack([contour, contour[:1]]).T, color="#8a97a5", linewidth=0.5)
        dots = axes.scatter(*shape.reshape(-1, 3).T, c=moved[mode, column].ravel(), s=3, vmin=0, vmax=moved.max())
        axes.set_title(f"mode {mode + 1}: {(column - 1) * DEVIATIONS:+g} SD" if column != 1 else "mean", fontsize=10)
        _frame(axes, every.reshape(-1, 3))
        axes.set_axis_off()
    figure.colorbar(dots, ax=panels, shrink=0.5, label="distance from the mean (mm)")
    return figure


def plot_parts(engine: Engine) -> Figure:
    """An AAM's parts and the arcs between them, over the mean shape, seen from three sides."""
    from fastseg import aam

    if not isinstance(engine, aam.AamModel):
        raise InputError("only an AAM model has parts")
    positions, arcs = aam.parts_graph(engine)
    surface = aam.mode_points(engine, 0, 0.0)
    figure = NotebookFigure(figsize=(12, 4.4), layout="constrained")
    disc = {"boxstyle": "circle,pad=0.2", "facecolor": colour(2), "edgecolor": _INK}
    labels = ("right (mm)", "anterior (mm)", "superior (mm)")
    for axes, (plane, *_), shown in zip(figure.subplots(1, 3), PLANES, ([0, 1], [0, 2], [1, 2]), strict=True):
        axes.scatter(*surface[:, shown].T, s=4, color="#c9d1d9", linewidths=0)
        axes.plot(*positions[arcs][..., shown].T, color=_INK, linewidth=0.7)
        for number, position in enumerate(positions[:, shown], 1):
            axes.text(*position, f"{number:02d}", fontsize=7, ha="center", va="center", bbox=disc)
        axes.set(title=plane, xlabel=labels[shown[0]], ylabel=labels[shown[1]])
        axes.set_aspect("equal", "datalim")
        axes.invert_xaxis()
    return figure


def _frame(axes: Any, points: np.ndarray) -> None:
    """The same view and true proportions in every panel."""
    low, high = points.min(axis=0), points.max(axis=0)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    axes.set_box_aspect(high - low, zoom=1.15)
    axes.view_init(elev=18, azim=55)
