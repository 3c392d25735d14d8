"""Figures for notebooks and papers. None touches pyplot's global state."""

from __future__ import annotations

from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.views.preview import PLANES, fullest_slices, preview
from fastseg.views.windows import scan_window, structure_window

if TYPE_CHECKING:
    from mpl_toolkits.mplot3d import Axes3D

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
    """Draw contours over the axial, coronal and sagittal planes that cut most of the structures.

    Parameters
    ----------
    image : Volume or None
        The scan. Without one, the contours are drawn on black.
    masks : Segmentation
        Drawn in the structures' colours.
    reference : Segmentation, optional
        Drawn dashed and white.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    InputError
        If the arguments do not lie on one grid.
    """
    if any(other is not None and not other.grid.matches(masks.grid) for other in (image, reference)):
        raise InputError("the image, the masks and the reference must lie on one grid")
    view = preview(image, masks, reference)
    values = np.broadcast_to(np.nan, view.grid.shape) if view.values is None else view.values
    windows = [structure_window(values, outline.segment, view.is_ct) for outline in view.outlines]
    black, white = (np.min(windows), np.max(windows)) if windows else scan_window(values, view.is_ct)
    figure = NotebookFigure(figsize=(11, 4.6), layout=ConstrainedLayoutEngine(h_pad=0.15), facecolor="black")
    keys = {}
    panels = zip(figure.subplots(1, 3), PLANES, fullest_slices(view), strict=True)
    for axis, (axes, (plane, top, left), index) in enumerate(panels):
        tall, wide = np.delete(view.grid.spacing, axis)
        grey = values.take(index, axis)
        axes.imshow(grey, cmap="gray", vmin=black, vmax=white, aspect=tall / wide, interpolation="bilinear")
        axes.set_autoscale_on(False)
        # One voxel wider than the picture, so that a contour closes at its edge.
        cut = tuple(slice(index, index + 1) if a == axis else slice(-1, n + 1) for a, n in enumerate(view.grid.shape))
        for outline in view.outlines:
            name, ink, dashes, width = (
                ("reference", "white", "--", 1.0)
                if outline.is_reference
                else (outline.segment.name, outline.colour, "-", 1.6)
            )
            keys[name] = Line2D([], [], color=ink, linewidth=width, dashes=(4, 3) if dashes == "--" else ())
            mask = outline.segment.within(cut).squeeze(axis)
            if mask.any():
                rows, columns = (np.arange(size) - 1 for size in mask.shape)
                lines = axes.contour(columns, rows, mask, [0.5], colors=ink, linestyles=dashes, linewidths=width)
                lines.set_path_effects([withStroke(linewidth=width + 1.2, foreground="black")])  # to show on bone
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
    """Draw the mean shape between two standard deviations either way, with a row for each mode of variation.

    Parameters
    ----------
    mode_points : callable
        Gives surface points of shape (..., 3), in mm, for a mode's index and a number of standard deviations.
    modes : int
        How many of the first modes to draw. A model may have fewer.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    InputError
        If `modes` is less than 1.
    """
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
    """Draw an AAM's parts and the arcs between them, over the mean shape, from three sides.

    Parameters
    ----------
    engine : AamModel
        A model's `engine`.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    InputError
        If the model is of a method that has no parts.
    """
    from fastseg import aam

    if not isinstance(engine, aam.AamModel):
        raise InputError("only an AAM model has parts")
    positions, arcs = aam.parts_graph(engine)
    surface = aam.mode_points(engine, 0, 0.0)
    figure = NotebookFigure(figsize=(12, 4.4), layout="constrained")
    disc = {"boxstyle": "circle,pad=0.2", "facecolor": "#fde68a", "edgecolor": _INK}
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


def _frame(axes: Axes3D, points: np.ndarray) -> None:
    """The same view and true proportions in every panel."""
    low, high = points.min(axis=0), points.max(axis=0)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    axes.set_box_aspect(high - low, zoom=1.15)
    axes.view_init(elev=18, azim=55)
