"""The table of volumes and diameters. Diameters are slow to measure, so they follow on a thread of their own."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

from fastseg.analysis.measurement import Measurements, measure
from fastseg.core.palette import hex_colour
from fastseg.core.segmentation import Segmentation
from fastseg.napari.worker import Worker
from fastseg.views.preview import central_voxel


class Line(NamedTuple):
    """One row of the table. `widest` is where a tube has its largest diameter, in RAS mm."""

    name: str
    value: int
    volume_ml: float
    diameter_mm: float | None = None
    widest: np.ndarray | None = None


class Figures:
    """Keeps `table` true to the masks that it was last given."""

    def __init__(self, table: QTableWidget, threads: int | None) -> None:
        self.table, self.worker = table, Worker(threads)
        self.lines: list[Line] = []
        self._masks: Segmentation | None = None

    def show(self, masks: Segmentation | None, *, is_tube: bool = False) -> None:
        """If `is_tube`, the largest structure gets a diameter whatever its shape."""
        if masks is self._masks:
            return
        self._masks = masks
        self._fill(
            [Line(one.name, one.structure.value, one.voxels * masks.grid.voxel_ml) for one in masks.segments]
            if masks
            else []
        )
        if masks and any(line.volume_ml for line in self.lines):
            wall = max(self.lines, key=lambda line: line.volume_ml).name if is_tube else None
            self.worker.submit(partial(self._measure, masks, wall), partial(self._show_measured, masks))

    def _measure(self, masks: Segmentation, wall: str | None) -> list[Line]:
        """Masks that a later edit has outdated are skipped."""
        return _lines(measure(masks, wall=wall)) if masks is self._masks else []

    def _show_measured(self, masks: Segmentation, lines: list[Line]) -> None:
        if lines and masks is self._masks:
            self._fill(lines)

    def place_of(self, line: Line) -> np.ndarray | None:
        """Where to look at a structure, in RAS mm; None if it has no mask."""
        if line.widest is not None or not (self._masks and line.name in self._masks and line.volume_ml):
            return line.widest
        return self._masks.grid.to_patient(central_voxel(self._masks.segment(line.name)))

    def _fill(self, lines: list[Line]) -> None:
        self.lines = lines
        self.table.setRowCount(len(lines))
        for row, line in enumerate(lines):
            name = QTableWidgetItem(line.name)
            if self._masks and line.name in self._masks:  # a thrombus may be measured, but not drawn
                name.setData(Qt.ItemDataRole.DecorationRole, QColor(hex_colour(line.value)))
            self.table.setItem(row, 0, name)
            for column, number in enumerate((line.volume_ml, line.diameter_mm), 1):
                item = QTableWidgetItem("" if number is None else f"{number:.1f}" if number >= 10 else f"{number:.2g}")
                item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                self.table.setItem(row, column, item)


def _lines(measured: Measurements) -> list[Line]:
    lines = []
    for name, one in measured.items():
        line, widths = Line(name, one.structure.value, one.volume_ml), one.tube and one.tube.perpendicular
        lines.append(line._replace(diameter_mm=widths.largest_mm, widest=widths.position) if widths else line)
    return lines
