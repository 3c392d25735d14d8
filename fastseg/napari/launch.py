"""Opening napari with the panel."""

from __future__ import annotations

from pathlib import Path

import napari

from fastseg.io.source import PathLike
from fastseg.model import Model
from fastseg.napari.panel import Panel


def view(
    scan: PathLike | None = None, model: Model | None = None, *, series: str | None = None, threads: int | None = None
) -> Panel:
    """Open a napari window with the fastseg panel. A script then calls `napari.run()`.

    Parameters
    ----------
    scan : path, optional
        An image, a DICOM series, or the output folder of a batch.
    model : Model, optional
        The model to start with.
    series : str, optional
        Which series of a DICOM folder to read.
    threads : int, optional
        The most threads that a fit may use.

    Returns
    -------
    Panel
        Its `viewer` is the napari viewer. The scan is read in the background, and any error is shown in the panel.
    """
    viewer = napari.Viewer(title="fastseg")
    panel = Panel(viewer, threads=threads)
    viewer.window.add_dock_widget(panel, name="fastseg", area="right")
    panel.controls.series.setText(series or "")
    if model:
        panel.add_model(model)
    if scan:
        panel.open(Path(scan))
    return panel
