"""The questions that the panel asks. Each gives None or False if the user cancels."""

from __future__ import annotations

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from fastseg.io.suffixes import FORMATS, suffix_of


def existing_file(parent: QWidget, title: str, pattern: str = "") -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, filter=pattern)
    return Path(name) if name else None


def existing_folder(parent: QWidget, title: str, suggestion: Path | None = None) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title, str(suggestion or ""))
    return Path(name) if name else None


def mask_file(parent: QWidget, suggestion: Path) -> Path | None:
    """A name without a known suffix gets that of the chosen format, so only the caller can tell what it replaces."""
    suffixes = {f"{format} (*{suffix})": suffix for format, suffix in FORMATS.items()}
    unasked = QFileDialog.Option.DontConfirmOverwrite
    name, chosen = QFileDialog.getSaveFileName(
        parent, "Save the masks", str(suggestion), ";;".join(suffixes), options=unasked
    )
    return Path(name if suffix_of(Path(name)) else name + suffixes[chosen]) if name else None


def text(parent: QWidget, question: str, suggestion: str) -> str | None:
    answer, given = QInputDialog.getText(parent, "fastseg", question, text=suggestion)
    return answer.strip() if given else None


def agrees(parent: QWidget, question: str) -> bool:
    """Ask before something is lost. The default answer loses nothing."""
    yes, cancel = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.Cancel
    box = QMessageBox(QMessageBox.Icon.Question, "fastseg", question, yes | cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(cancel)
    return box.exec() == yes
