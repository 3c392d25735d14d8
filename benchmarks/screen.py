"""A virtual screen, and a user's hands on the viewer: for timing it and testing it."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from qtpy.QtCore import QPoint
    from qtpy.QtWidgets import QWidget

    from fastseg.napari.panel import Panel

TIMEOUT_SECONDS = 600  # the first fit may have to compile


def available() -> bool:
    return bool(shutil.which("Xvfb") and find_spec("napari"))


@cache
def start() -> subprocess.Popen:
    """Start Xvfb for this process. It ends by itself when Qt lets go of it, and Qt would not survive it."""
    command = ["Xvfb", "-displayfd", "1", "-terminate", "-nolisten", "tcp", "-screen", "0", "1400x900x24"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    display = f":{server.stdout.readline().strip()}"
    os.environ.update(DISPLAY=display, QT_QPA_PLATFORM="xcb", NAPARI_CONFIG="")  # the last spares a user's settings
    from napari.qt import get_qapp

    get_qapp()  # connects, so that the server ends with this process whatever happens next
    return server


def wait_until(is_done: Callable[[], object]) -> None:
    from qtpy.QtTest import QTest

    deadline = time.monotonic() + TIMEOUT_SECONDS
    QTest.qWait(1)
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError("the viewer did not finish")
        QTest.qWait(1)
        time.sleep(0.002)


def settle(panel: Panel) -> None:
    """Wait until the masks are drawn and measured."""
    wait_until(lambda: not panel.worker.pending and not panel.figures.worker.pending)


def canvas_of(panel: Panel) -> QWidget:
    return panel.viewer.window._qt_viewer.canvas.native


def pixel_of(panel: Panel, point: np.ndarray) -> QPoint:
    """Go to the slice of a point in RAS mm, and give the canvas's pixel that shows it."""
    from qtpy.QtCore import QPoint

    panel.editor.layers.go_to(point)
    return QPoint(canvas_of(panel).width() // 2, canvas_of(panel).height() // 2)


def click(widget: QWidget, at: QPoint | None = None) -> None:
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=widget.rect().center() if at is None else at)


def click_with(panel: Panel, tool: str, point: np.ndarray) -> None:
    """Choose a tool, and click on a point of the scan."""
    click(panel.controls.tools[tool])
    click(canvas_of(panel), pixel_of(panel, point))
