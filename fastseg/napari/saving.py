"""Saving an editor's masks, to a file or into a training set. Nothing is replaced without a question."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QWidget

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.io.names import listed, safe_file_name
from fastseg.napari import dialogs
from fastseg.napari.editor import Editor
from fastseg.napari.training_set import CaseExistsError, add_case


class Saving:
    """Asks its questions over `parent`, and tells `say` what it wrote."""

    def __init__(self, parent: QWidget, say: Callable[[str], None]) -> None:
        self._parent, self._say = parent, say
        self._training_set: Path | None = None

    def save(self, editor: Editor) -> None:
        """Write to the file that the masks came from, or were last saved to."""
        session, path = editor.session, editor.session.output
        if path is None:
            self.save_as(editor)
        elif path == session.files.mask or session.has_written or self._may_replace([path]):
            editor.change(lambda: session.save(path, overwrite=True), self._tell)

    def save_as(self, editor: Editor) -> None:
        session = editor.session
        folder = (session.output or session.files.image).parent
        if path := dialogs.mask_file(self._parent, folder / f"{safe_file_name(session.files.name)}_mask"):
            existing = [file for file in io.output_paths(path, None, list(editor.masks)) if file.exists()]
            if not existing or self._may_replace(existing):
                editor.change(lambda: session.save(path, overwrite=bool(existing)), self._tell)

    def add_to_set(self, editor: Editor) -> None:
        """Add the case, or the frame on show of a time series."""
        session, frame = editor.session, editor.volume
        is_series = len(editor.state.masks) > 1
        if editor.state.status == "failed" and not editor.state.is_edited:
            raise InputError("a failed result is no training case: correct it first")
        folder = dialogs.existing_folder(self._parent, "The training set's folder", self._training_set)
        suggestion = session.files.name + f"_frame{frame}" * is_series
        if not folder or not (name := dialogs.text(self._parent, "The case's name in the set:", suggestion)):
            return
        self._training_set = folder

        def add(overwrite: bool) -> list[Path]:
            image = session.state.result.image if session.state.result else session.image
            scan, masks = image.channels[frame] if is_series else image, session.finished_masks()[frame * is_series]
            try:
                written = add_case(folder, name, scan, masks, overwrite=overwrite)
            except CaseExistsError:
                return []
            if not is_series:
                session.mark_saved()
            return written

        def added(written: list[Path]) -> None:
            if written:
                self._tell(written)
            elif dialogs.agrees(self._parent, f"The set has a case {name} already. Replace it?"):
                editor.change(lambda: add(overwrite=True), self._tell)

        editor.change(lambda: add(overwrite=False), added)

    def _may_replace(self, paths: list[Path]) -> bool:
        return dialogs.agrees(self._parent, f"Replace {listed(paths)}?")

    def _tell(self, written: list[Path]) -> None:
        self._say(f"Saved {listed(written)}")
