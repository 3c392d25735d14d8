"""The three napari layers that show a session: the scan, its masks and the clicks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Image, Labels, Points
from napari.utils.colormaps import CyclicLabelColormap

from fastseg.core.modality import looks_like_ct
from fastseg.core.palette import colour
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Box, Volume
from fastseg.napari.display import placement, turned
from fastseg.napari.painting import Stroke, extent, label_map, start_of
from fastseg.napari.session import BOUNDARY, INSIDE, OUTSIDE, START, Click
from fastseg.views.preview import PLANES
from fastseg.views.windows import Window, scan_window, value_range

if TYPE_CHECKING:
    from napari import Viewer

MARKERS = {START: ("diamond", "cyan"), BOUNDARY: ("disc", "yellow"), INSIDE: ("cross", "lime"), OUTSIDE: ("x", "red")}
MARKER_PIXELS = 14
NO_SCAN = Volume(np.zeros((2, 2, 2), np.uint8), np.eye(4))
MOST_COLOURS = 2**16 - 1  # that napari can draw
SIDES = ("superior", "inferior"), ("anterior", "posterior"), ("patient's right", "patient's left")  # each axis's ends


class Layers:
    """Adds its layers to a viewer. Points are in RAS mm, and strokes and masks lie on the scan's own grid.

    The layers serve one scan after another. Removing and adding them is slow, and has crashed Mesa's OpenGL.
    """

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        place = placement(NO_SCAN.grid)
        self.image = Image(NO_SCAN.array, name="scan", interpolation2d="linear", rgb=False, **place)
        self.labels = Labels(NO_SCAN.array.copy(), name="masks", opacity=0.35, colormap=_colormap(255), **place)
        self.labels.brush_size = 4
        # Markers this large always meet the limit, and so keep their size at any zoom.
        size = {"size": 1000, "canvas_size_limits": (0, MARKER_PIXELS), "border_width": 0}
        self.clicks = Points(ndim=3, name="clicks", **size, **place)
        self.clicks.editable = False
        self._marked: Sequence[Click] = ()

    def show_scan(self, name: str, image: Volume) -> None:
        """Show a scan without masks, cut through its middle."""
        self._grid, self._shown = image.grid, turned(image.array, image.grid).grid
        self._masks = Segmentation(image.grid, ())
        self._stroked: list[Box] = []  # since the masks were last drawn
        # The brush writes to `_canvas`. `_drawn` is what that held before, so the two differ by any new strokes.
        self._canvas, self._drawn = (np.zeros(image.shape, np.uint8, order="F") for _ in range(2))
        self.show_clicks(())
        self.show_volume(image)
        self.labels.selected_label = 1
        self.labels.data = turned(self._canvas, self._grid).array
        for layer in (self.image, self.labels, self.clicks):
            layer.scale = self._shown.spacing
        self.image.name = name
        self.image.contrast_limits_range = value_range(image.array, 0)
        self.show_window(scan_window(image.array, looks_like_ct(image)))
        self.attach()
        self.viewer.dims.set_axis_label(range(-3, 0), [plane for plane, *_ in PLANES])
        self.cut_at(self._shown.to_patient(np.array(self._shown.shape) // 2))

    def clear(self) -> None:
        """Leave nothing of the last scan, which could pass for the next."""
        self.show_scan("no scan", NO_SCAN)

    def attach(self) -> None:
        """Add whichever layers the viewer lacks: the user may have deleted one."""
        for layer in (self.image, self.labels, self.clicks):
            if layer not in self.viewer.layers:
                self.viewer.add_layer(layer)
                self.viewer.layers.selection.active = self.labels if self.labels in self.viewer.layers else layer

    def show_volume(self, volume: Volume) -> None:
        """Show another frame or channel of the scan."""
        self.image.data = turned(volume.array, self._grid).array

    def show_window(self, window: Window) -> None:
        low, high = self.image.contrast_limits_range
        self.image.contrast_limits_range = min(low, window[0]), max(high, window[1])
        self.image.contrast_limits = window

    def show_masks(self, masks: Segmentation) -> None:
        """Redraw only the voxels that change, which also spares a stroke that is under way."""
        if masks is self._masks and not self._stroked:
            return
        self.make_room(segment.structure.value for segment in masks.segments)
        touched = extent([*(one.box for one in (*self._masks.segments, *masks.segments)), *self._stroked])
        if change := Stroke.between(self._drawn[touched], label_map(masks, touched), start_of(touched)):
            change.apply_to(self._drawn)
            change.apply_to(self._canvas)
            self.labels.refresh(extent=False)
        self._masks, self._stroked = masks, []

    def make_room(self, values: Iterable[int]) -> None:
        """Widen the labels' type, if it cannot hold these values."""
        if (highest := max(values, default=0)) > np.iinfo(self._canvas.dtype).max:
            self._canvas, self._drawn = (one.astype(np.min_scalar_type(highest)) for one in (self._canvas, self._drawn))
            self.labels.data = turned(self._canvas, self._grid).array
            self.labels.colormap = _colormap(min(highest, MOST_COLOURS))

    def take_stroke(self) -> Stroke | None:
        """What has been painted since the last call."""
        stroke = Stroke.between(self._drawn, self._canvas)
        if stroke:
            stroke.apply_to(self._drawn)
            self._stroked.append(stroke.box)
        return stroke

    def show_clicks(self, clicks: Sequence[Click]) -> None:
        if list(map(id, clicks)) == list(map(id, self._marked)):
            return
        self._marked = clicks
        self.clicks.data = self._shown.to_voxels(np.reshape([click.point for click in clicks], (-1, 3)))
        if clicks:
            self.clicks.symbol, self.clicks.face_color = map(
                list, zip(*(MARKERS[click.kind] for click in clicks), strict=True)
            )
        self.clicks.selected_data = set()
        self.clicks.editable = False

    def point_at(self, position: Sequence[float]) -> np.ndarray | None:
        """The point under a position of napari's cursor, in the middle of the slice on show; None outside the scan."""
        voxel = np.array(self.image.world_to_data(position), float)
        across = self.viewer.dims.order[-3] - (self.viewer.dims.ndim - 3)
        voxel[across] = np.rint(voxel[across])
        is_inside = (np.abs(voxel - (np.array(self._shown.shape) - 1) / 2) <= np.array(self._shown.shape) / 2).all()
        return self._shown.to_patient(voxel) if is_inside else None

    def cut_at(self, point: np.ndarray) -> None:
        """Make all three planes pass through a point."""
        self.viewer.dims.set_point(range(-3, 0), np.rint(self._shown.to_voxels(point)) * self._shown.spacing)

    def go_to(self, point: np.ndarray) -> None:
        """Cut at a point, and put it in the middle of the canvas."""
        self.cut_at(point)
        self.viewer.scene.camera.center = [self.viewer.dims.point[axis] for axis in self.viewer.dims.displayed]

    def sides(self) -> str:
        """Which side of the patient is at the top, and which at the left, however napari has been turned."""
        dims = self.viewer.dims
        axes = [axis - (dims.ndim - 3) for axis in dims.displayed]
        if len(axes) != 2 or min(axes) < 0:
            return ""
        ways = self.viewer.scene.camera.orientation2d
        top, left = (SIDES[axis][way not in ("down", "right")] for axis, way in zip(axes, ways, strict=True))
        return f"top: {top}\nleft: {left}"

    def show_plane(self, axis: int) -> None:
        """Show a plane the right way up, whatever napari's preferences say."""
        dims = self.viewer.dims
        extra = dims.ndim - 3  # another plugin's layers may have more axes
        dims.ndisplay = 2
        dims.order = (*range(extra), extra + axis, *(extra + other for other in range(3) if other != axis))
        self.viewer.scene.camera.orientation2d = "down", "right"
        self.viewer.reset_view()


def _colormap(count: int) -> CyclicLabelColormap:
    """The palette's colours for the values up to `count`. napari would spend a second compiling for a direct map."""
    return CyclicLabelColormap(colors=np.array([(0, 0, 0, 0), *((*colour(at), 1) for at in range(1, count + 1))]))
