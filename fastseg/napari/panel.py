"""The dock widget: opening scans and batches, choosing a model, and showing how the work stands."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.utils.notifications import notification_manager
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QAbstractButton, QWidget

from fastseg import io
from fastseg.core.errors import FastsegError
from fastseg.core.volume import Volume
from fastseg.model import Model, builtin_names, load
from fastseg.napari import dialogs
from fastseg.napari.batches import batch_cases, summary_at
from fastseg.napari.controls import LOOK, TOOLS, Controls
from fastseg.napari.editor import FOR_STRUCTURE, Editor
from fastseg.napari.figures import Figures
from fastseg.napari.layers import MARKERS, Layers
from fastseg.napari.reader import OPENED
from fastseg.napari.saving import Saving
from fastseg.napari.session import EDITED, START, ScanFiles, Session, open_scan
from fastseg.napari.worker import Worker

if TYPE_CHECKING:
    from napari import Viewer

STATUS_COLOURS = {"ok": "#3fb970", "check": "#d9a514", "failed": "#f06a6a"}  # legible on both of napari's themes


class Panel(QWidget):
    """fastseg's panel in a napari window.

    Parameters
    ----------
    napari_viewer : napari.Viewer
        napari passes it by this name.
    threads : int, optional
        The most threads that a fit may use.
    """

    def __init__(self, napari_viewer: Viewer, threads: int | None = None) -> None:
        super().__init__()
        self.viewer, self.controls, self.worker = napari_viewer, Controls(self), Worker(threads)
        self.figures, self.saving = Figures(self.controls.table, threads), Saving(self, self._say)
        self.editor: Editor | None = None
        self._layers = Layers(napari_viewer)
        self._cases: list[ScanFiles] = []
        self._case = 0
        self.controls.models.addItems(builtin_names())
        self._connect()
        self._refresh()
        QTimer.singleShot(0, self._adopt_opened_layer)

    def _connect(self) -> None:
        controls = self.controls
        for worker in (self.worker, self.figures.worker):
            worker.failed.connect(self._show_error)
        self.worker.started.connect(lambda: self._say(""))
        self.worker.changed.connect(self._refresh)
        self._on(controls.open_file, lambda: self.open(dialogs.existing_file(self, "Open a scan")))
        self._on(controls.open_folder, lambda: self.open(dialogs.existing_folder(self, "Open a series or a batch")))
        self._on(controls.browse, lambda: self._load_model(dialogs.existing_file(self, "Open a model", "*.h5;;*")))
        self._on(controls.previous, lambda: self._open_case(self._case - 1))
        self._on(controls.next, lambda: self._open_case(self._case + 1))
        actions: dict[QAbstractButton, Callable[[Editor], object]] = {
            controls.open_labels: self._open_labels,
            controls.segment: Editor.segment,
            controls.undo: lambda editor: editor.change(editor.session.undo),
            controls.redo: lambda editor: editor.change(editor.session.redo),
            controls.save: self.saving.save,
            controls.save_as: self.saving.save_as,
            controls.add_case: self.saving.add_to_set,
            **dict.fromkeys(controls.tools.values(), Editor.use_tool),
            **{button: partial(_show_plane, axis) for axis, button in enumerate(controls.planes)},
        }
        for button, action in actions.items():
            self._on(button, partial(self._with_editor, action))
        controls.cases.activated.connect(self._open_case)
        controls.models.activated.connect(self._choose_model)
        controls.windows.activated.connect(lambda _: self._with_editor(Editor.use_window))
        controls.structures.activated.connect(lambda _: self._with_editor(Editor.use_tool))
        controls.volume.valueChanged.connect(lambda index: self._with_editor(lambda editor: editor.show_volume(index)))
        controls.table.cellClicked.connect(lambda row, _: self._go_to_structure(row))
        self.viewer.layers.events.inserted.connect(self._on_new_layer)
        self.viewer.dims.events.connect(self._name_sides)
        self.viewer.scene.camera.events.orientation.connect(self._name_sides)

    def _on(self, button: QAbstractButton, action: Callable[[], object]) -> None:
        def clicked() -> None:
            try:
                action()
            except FastsegError as error:
                self._show_error(error)

        button.clicked.connect(clicked)

    def _with_editor(self, action: Callable[[Editor], object]) -> None:
        if self.editor:
            action(self.editor)
            self._refresh()

    # Scans

    def open(self, path: Path | None) -> None:
        """Open a scan, or the first case of the batch whose output folder or summary this is."""
        if path is None or not self._close_scan():
            return
        self._list_cases([])
        if summary := summary_at(path):
            self.worker.submit(lambda: batch_cases(summary), self._list_cases)
        else:
            self._read(ScanFiles(io.case_name(path), path, series=self.controls.series.text().strip() or None))

    def _list_cases(self, cases: list[ScanFiles]) -> None:
        self._cases = cases
        self.controls.cases.clear()
        self.controls.cases.addItems(
            f"{at}/{len(cases)}  {one.name}  ({one.status})" for at, one in enumerate(cases, 1)
        )
        if cases:
            self._open_case(0)

    def _open_case(self, index: int) -> None:
        if self._close_scan():
            self._case = index
            self._read(self._cases[index])
        self.controls.cases.setCurrentIndex(self._case)

    def _read(self, files: ScanFiles) -> None:
        model = self.controls.models.currentData()
        self.worker.submit(lambda: open_scan(files, model), self._edit)

    def _edit(self, session: Session) -> None:
        self.editor = editor = Editor(self._layers, session, self.controls, self.worker)
        if mask := session.files.mask:
            model = editor.model
            editor.change(lambda: session.load(mask, model), lambda _: self._choose_model_of(session))
        else:
            self._begin()
        self._name_sides()

    def _open_labels(self, editor: Editor) -> None:
        if path := dialogs.existing_file(self, "Open labels for this scan"):
            model = editor.model
            editor.change(lambda: editor.session.load(path, model), lambda _: self._choose_model_of(editor.session))

    def _on_new_layer(self) -> None:
        QTimer.singleShot(0, self._adopt_opened_layer)

    def _adopt_opened_layer(self) -> None:
        """Take over a scan that napari itself has opened, through `reader`."""
        layer = next((layer for layer in reversed(self.viewer.layers) if OPENED in layer.metadata), None)
        if layer is None:
            return
        opened: tuple[Path, Volume] = layer.metadata.pop(OPENED)
        self.viewer.layers.remove(layer)  # on top of another scan, it would pass for that one
        if self._close_scan():
            self._list_cases([])
            self.worker.submit(lambda: Session(ScanFiles(io.case_name(opened[0]), opened[0]), opened[1]), self._edit)

    def _may_leave(self) -> bool:
        if not self.editor:
            return True
        self.editor.take_stroke()
        question = f"Your changes to {self.editor.session.files.name} are not saved. Discard them?"
        return not (self.worker.pending or self.editor.session.is_unsaved) or dialogs.agrees(self, question)

    def _close_scan(self) -> bool:
        if not self._may_leave():
            return False
        if self.editor:
            editor, self.editor = self.editor, None
            editor.release()
            editor.layers.clear()
        self._name_sides()
        return True

    def showEvent(self, event: QEvent) -> None:
        self.window().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Keep the window open if closing it would lose work. A script's `viewer.close()` drops the layers first."""
        if event.type() == QEvent.Type.Close and self.viewer.layers and not self._may_leave():
            event.ignore()
            return True
        return False

    def changeEvent(self, event: QEvent) -> None:
        """napari takes a closed panel out of its window. The layers stay, but are no longer the panel's."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.viewer.layers.events.inserted.disconnect(self._on_new_layer)
            if self.editor:
                self.editor.release()
            self.editor = None

    # Models

    def add_model(self, model: Model) -> None:
        """List a model, in place of any of the same name, and choose it."""
        models = self.controls.models
        if models.findText(model.name) < 0:
            models.addItem(model.name)
        models.setCurrentIndex(models.findText(model.name))
        models.setItemData(models.currentIndex(), model)
        self._begin()
        self._refresh()

    def _choose_model(self, index: int) -> None:
        if model := self.controls.models.itemData(index):
            self.add_model(model)
        else:
            self._load_model(self.controls.models.itemText(index))

    def _load_model(self, path: Path | str | None) -> None:
        if path:
            self.worker.submit(lambda: load(path), self.add_model)

    def _choose_model_of(self, session: Session) -> None:
        """Masks from a file name their model, which may be in the list."""
        origin, models = session.state.masks[0].origin, self.controls.models
        if origin and models.currentIndex() < 0 and models.findText(origin.model) >= 0:
            self._choose_model(models.findText(origin.model))

    def _begin(self) -> None:
        """On a scan without masks, a model segments at once, or waits for its start."""
        editor = self.editor
        if not editor or not editor.model or editor.session.state.masks:
            return
        if editor.model.tubular and not editor.session.files.start:
            self.controls.tools[START].setChecked(True)
            editor.use_tool()
        else:
            editor.segment()

    # What the panel shows

    def _refresh(self) -> None:
        controls, editor, idle = self.controls, self.editor, not self.worker.pending
        model = controls.models.currentData()
        if editor and idle:
            editor.draw()
            origin = editor.masks.origin
            is_tube = bool(model and model.tubular and origin and origin.checksum == model.checksum)
            self.figures.show(editor.masks, is_tube=is_tube)
        elif not editor:
            self.figures.show(None)
        for name in MARKERS:
            controls.tools[name].setEnabled(bool(model and (model.tubular or name != START)))
        if model and not controls.tools[controls.tool].isEnabled():
            controls.tools[LOOK].setChecked(True)
        for button in (controls.open_file, controls.open_folder, controls.cases, controls.models, controls.browse):
            button.setEnabled(idle)
        for button in (controls.open_labels, controls.undo, controls.redo, controls.windows, *controls.planes):
            button.setEnabled(bool(editor))
        for button in (controls.save, controls.save_as, controls.add_case):
            button.setEnabled(bool(editor and editor.masks))
        controls.segment.setEnabled(bool(editor and model))
        controls.previous.setEnabled(idle and self._case > 0)
        controls.next.setEnabled(idle and self._case + 1 < len(self._cases))
        controls.batch.setVisible(bool(self._cases))
        controls.volume.setVisible(bool(editor and editor.session.image.others))
        controls.busy.setVisible(not idle)
        controls.hint.setText(TOOLS[controls.tool] if editor else "Open a scan, or drop one on the window.")
        self._show_status()

    def _show_status(self) -> None:
        label, editor = self.controls.status, self.editor
        if not editor:
            label.clear()
            return
        state = editor.state
        words = dict.fromkeys([state.status, EDITED * state.is_edited, "not saved" * editor.session.is_unsaved])
        summary = ", ".join(filter(None, words))
        remarks = "\n".join(filter(None, (state.reason, *editor.session.image.notes, *editor.masks.notes)))
        label.setText(f"{editor.session.files.name}{summary and ': '}{summary}\n{remarks}".strip())
        label.setStyleSheet(f"color: {STATUS_COLOURS[state.status]}" if state.status in STATUS_COLOURS else "")

    def _go_to_structure(self, row: int) -> None:
        line, structures = self.figures.lines[row], self.controls.structures
        if self.editor and (place := self.figures.place_of(line)) is not None:
            structures.setCurrentIndex(max(structures.findText(line.name), 0))
            self.editor.layers.go_to(place)
            self.editor.use_tool()
            if self.controls.windows.currentText() == FOR_STRUCTURE:
                self.editor.use_window()

    def _name_sides(self) -> None:
        overlay = self.viewer.canvas.overlays.text
        overlay.text = self.editor.layers.sides() if self.editor else ""
        overlay.visible = bool(overlay.text)

    def _say(self, text: str, colour: str = "") -> None:
        self.controls.message.setText(text)
        self.controls.message.setStyleSheet(colour and f"color: {colour}")

    def _show_error(self, error: Exception) -> None:
        self._say(str(error) or type(error).__name__, STATUS_COLOURS["failed"])
        if not isinstance(error, FastsegError | OSError | MemoryError):  # a fault of ours: napari shows its traceback
            notification_manager.receive_error(type(error), error, error.__traceback__)


def _show_plane(axis: int, editor: Editor) -> None:
    editor.layers.show_plane(axis)
