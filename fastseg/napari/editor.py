"""One scan on the canvas: clicks and strokes go to its session, and the session's states are drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QTimer

from fastseg.core.modality import looks_like_ct
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.model import Model
from fastseg.napari.controls import ERASE, PAINT, Controls
from fastseg.napari.layers import MARKERS, Layers
from fastseg.napari.session import START, Click, Session, State
from fastseg.napari.worker import Value, Worker
from fastseg.views.preview import central_voxel
from fastseg.views.windows import CT_WINDOWS, scan_window, structure_window

if TYPE_CHECKING:
    from napari import Viewer
    from napari.utils.events import Event

DRAG_PIXELS = 4  # a shorter drag is a click
NEAREST, FOR_SCAN, FOR_STRUCTURE = "the nearest structure", "window for the scan", "window for the structure"


class Editor:
    """Only the worker's thread changes the session. `state` is the last of its states to have been drawn."""

    def __init__(self, layers: Layers, session: Session, controls: Controls, worker: Worker) -> None:
        self.layers, self.session, self.controls, self.worker = layers, session, controls, worker
        self.viewer = layers.viewer
        self.state, self.volume = State(), 0
        layers.show_scan(session.files.name, session.image)
        self._is_ct = looks_like_ct(session.image)
        self._waiting: list[Click] = []  # shown at once, while the worker fits
        self._blank = Segmentation(session.image.grid, ())

        controls.windows.clear()
        controls.windows.addItems([FOR_SCAN, FOR_STRUCTURE, *(CT_WINDOWS if self._is_ct else ())])
        controls.volume.setValue(0)
        controls.volume.setMaximum(len(session.image.others))
        controls.volume.setPrefix("frame " if session.image.fourth_axis == "frames" else "volume ")
        self.viewer.mouse_drag_callbacks.append(self._on_press)
        layers.labels.events.paint.connect(self._on_paint)
        for layer in (self.layers.image, self.layers.labels, self.layers.clicks):
            layer.bind_key("Control-Z", lambda _: self.change(session.undo), overwrite=True)
            layer.bind_key("Control-Shift-Z", lambda _: self.change(session.redo), overwrite=True)
        self.layers.show_plane(0)
        self._list_structures()
        self.use_tool()

    @property
    def model(self) -> Model | None:
        return self.controls.models.currentData()

    @property
    def structure(self) -> Structure | None:
        return self.controls.structures.currentData()

    @property
    def masks(self) -> Segmentation:
        """Those on show."""
        return self.state.masks[self.state.frame_of(self.volume)] if self.state.masks else self._blank

    def release(self) -> None:
        """Stop acting on the canvas's clicks and strokes."""
        self.layers.labels.events.paint.disconnect(self._on_paint)
        self.viewer.mouse_drag_callbacks.remove(self._on_press)

    def change(self, job: Callable[[], Value], then: Callable[[Value], object] = lambda _: None) -> None:
        """Run one of the session's methods, after any stroke that it must see."""
        self.take_stroke()
        self.worker.submit(job, then)

    def segment(self, start: np.ndarray | None = None) -> None:
        if model := self.model:
            self.change(lambda: self.session.segment(model, start))

    def take_stroke(self) -> None:
        if stroke := self.layers.take_stroke():
            frame, model = self.state.frame_of(self.volume), self.model
            self.worker.submit(lambda: self.session.paint(stroke, frame, model), lambda _: None)

    def draw(self) -> None:
        """Show the session's state. Call this only while the worker is idle."""
        is_first = not self.state.masks and not self.session.state.is_edited
        self.state, self._waiting = self.session.state, []
        if is_first and (segment := next((one for one in self.masks.segments if one.inside.size), None)):
            self.layers.go_to(self.masks.grid.to_patient(central_voxel(segment)))
        self.layers.attach()
        self.layers.show_masks(self.masks)
        self._show_clicks()
        self._list_structures()

    def show_volume(self, index: int) -> None:
        self.take_stroke()
        self.volume = index
        self.layers.show_volume(self.session.image.channels[index])
        self.layers.show_masks(self.masks)
        self._show_clicks()
        if len(self.state.masks) <= 1 and self.session.image.fourth_axis != "frames":  # channels differ in scale
            self.use_window()

    def use_window(self) -> None:
        choice, values = self.controls.windows.currentText(), self.session.image.channels[self.volume].array
        chosen = [one for one in self.masks.segments if self.structure in (None, one.structure) and one.inside.size]
        if choice == FOR_STRUCTURE and chosen:
            self.layers.show_window(structure_window(values, chosen[0], self._is_ct))
        else:
            self.layers.show_window(CT_WINDOWS.get(choice) or scan_window(values, self._is_ct))

    def use_tool(self) -> None:
        labels, structures = self.layers.labels, self.controls.structures
        if self.controls.tool == PAINT and not self.structure and structures.count() > 1:
            structures.setCurrentIndex(1)
        if self.structure:
            labels.selected_label = self.structure.value
        self.layers.attach()
        self.viewer.layers.selection.active = labels
        labels.mode = self.controls.tool if self.controls.tool in (PAINT, ERASE) else "pan_zoom"

    def _on_paint(self) -> None:
        QTimer.singleShot(0, self.take_stroke)  # napari announces some strokes before it has written them

    def _on_press(self, viewer: Viewer, event: Event) -> Iterator[None]:
        """napari resumes this at each move of the mouse, and at its release."""
        kind, pressed, point = self.controls.tool, np.array(event.pos), self.layers.point_at(event.position)
        brush_is_off = getattr(viewer.layers.selection.active, "mode", "pan_zoom") == "pan_zoom"
        if kind not in MARKERS or event.button != 1 or point is None or viewer.dims.ndisplay != 2 or not brush_is_off:
            return
        yield
        while event.type == "mouse_move":
            if np.linalg.norm(event.pos - pressed) > DRAG_PIXELS:
                return
            yield
        self.click(kind, point)

    def click(self, kind: str, point: np.ndarray) -> None:
        """Act on a start or correction point, in RAS mm."""
        click, model, structure = Click(kind, point, self.state.frame_of(self.volume)), self.model, self.structure
        if model is None:
            return
        self._waiting.append(click)
        self.layers.cut_at(point)
        self._show_clicks()
        if kind == START:
            self.segment(point)
        else:
            self.change(lambda: self.session.correct(model, click, structure))

    def _show_clicks(self) -> None:
        frame = self.state.frame_of(self.volume)
        clicks = (*self.state.clicks, *self._waiting)
        self.layers.show_clicks([click for click in clicks if click.kind == START or click.frame == frame])

    def _list_structures(self) -> None:
        """Those of the masks, and any of the model's that could be painted beside them."""
        listed = [segment.structure for segment in self.masks.segments]
        values = {structure.value for structure in listed}
        own = self.model.structures if self.model else ()
        listed += [structure for structure in own if structure.value not in values and structure.name not in self.masks]
        choice, chosen = self.controls.structures, self.structure
        if [None, *listed] != [choice.itemData(index) for index in range(choice.count())]:
            choice.clear()
            for structure in (None, *listed):
                choice.addItem(structure.name if structure else NEAREST, structure)
            choice.setCurrentIndex(listed.index(chosen) + 1 if chosen in listed else 0)
        self.layers.make_room(structure.value for structure in listed)
