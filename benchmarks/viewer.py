"""How soon the viewer answers a click or a stroke, and how much of that time its interface is held up."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

import fastseg
from benchmarks import screen
from benchmarks.example_models import example_model
from benchmarks.harness import Context
from fastseg import io
from fastseg.demo.examples import ANEURYSM
from fastseg.phantoms.aneurysm import aneurysm


def run(context: Context) -> dict:
    if not screen.available():
        return {}
    screen.start()
    from fastseg.napari.launch import view

    case = aneurysm(100, size="small" if context.quick else "full")
    (path,) = io.write_image(case.image, context.scratch / "viewer.nii", overwrite=True)
    panel = view(path, fastseg.load(example_model(context, ANEURYSM)))
    screen.settle(panel)

    def timed(act: Callable[[], object]) -> dict:
        began, busy = time.perf_counter(), time.thread_time()
        act()
        screen.wait_until(lambda: not panel.worker.pending)
        figures = {"drawn_seconds": time.perf_counter() - began, "interface_cpu_seconds": time.thread_time() - busy}
        screen.settle(panel)
        return figures | {"measured_seconds": time.perf_counter() - began}

    def click(tool: str, point: np.ndarray) -> dict:
        screen.click(panel.controls.tools[tool])
        pixel = screen.pixel_of(panel, point)
        screen.settle(panel)
        return timed(lambda: screen.click(screen.canvas_of(panel), pixel))

    inside = case.labels.labels.array > 0
    ends = np.flatnonzero(inside.any(axis=(0, 1)))[[0, -1]]
    first, last = (case.image.grid.to_patient([*np.argwhere(inside[:, :, k]).mean(axis=0), k]) for k in ends)
    click("start", first)
    click("start", last)  # loads the kernels
    figures = {"segment": timed(lambda: screen.click(panel.controls.segment))}
    wall = panel.figures.lines[0]
    for offset in (2, 3):  # likewise
        figures["correct"] = click("boundary", wall.widest + np.array([wall.diameter_mm / 2 + offset, 0, 0]))
    figures["paint"] = click("paint", wall.widest - np.array([wall.diameter_mm / 2 + 2, 0, 0]))
    figures["undo"] = timed(lambda: screen.click(panel.controls.undo))
    panel.viewer.close()
    return figures | {"voxels": case.image.array.size}
