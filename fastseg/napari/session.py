"""The work on one scan: its masks, the clicks and strokes that made them, and undo."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.io.names import match_key
from fastseg.io.writing import source_files
from fastseg.model import Model
from fastseg.napari.painting import Stroke, extent, label_map, painted, start_of
from fastseg.result import Result

START, BOUNDARY, INSIDE, OUTSIDE = "start", "boundary", "inside", "outside"
EDITED = "edited"
UNDO_STEPS = 50


@dataclass(frozen=True)
class ScanFiles:
    """Where a scan is. A case of a batch also has a mask, and what the batch said of it."""

    name: str
    image: Path
    series: str | None = None
    channel: int | None = None
    start: Path | None = None
    mask: Path | None = None
    status: str = ""
    reason: str = ""


class Click(NamedTuple):
    """A point in RAS mm, and what the user said of it."""

    kind: str
    point: np.ndarray
    frame: int


@dataclass(frozen=True, eq=False)
class State:
    """One step of the history. `masks` has an item for each frame, and is empty until there are any."""

    masks: tuple[Segmentation, ...] = ()
    result: Result | None = None  # the model's answer, without the strokes; masks from a file have none
    clicks: tuple[Click, ...] = ()
    status: str = ""
    reason: str = ""
    is_edited: bool = False

    def frame_of(self, volume: int) -> int:
        """Which masks go with one of a scan's volumes: each frame has its own, and channels share theirs."""
        return volume if len(self.masks) > 1 else 0


class Session:
    """Each method that changes the masks adds a `State`, or raises and changes nothing. Use one thread at a time."""

    def __init__(self, files: ScanFiles, image: Volume) -> None:
        self.files, self.image = files, image
        self.state = self._saved = State(status=files.status, reason=files.reason)
        self.output: Path | None = None  # where the masks were read from or last saved
        self.has_written = False  # whether `output` is a file that this session wrote
        self._past: deque[State] = deque(maxlen=UNDO_STEPS)
        self._future: list[State] = []

    @property
    def is_unsaved(self) -> bool:
        """Whether closing would lose a user's clicks or strokes."""
        return self.state is not self._saved and bool(self.state.is_edited or self.state.clicks)

    def undo(self) -> None:
        if self._past:
            self._future.append(self.state)
            self.state = self._past.pop()

    def redo(self) -> None:
        if self._future:
            self._past.append(self.state)
            self.state = self._future.pop()

    def load(self, path: Path, model: Model | None) -> None:
        """Take the masks of a label file. A model names the values that the file does not."""
        names = io.label_names(path) or {one.value: one.name for one in (model.structures if model else ())}
        masks = io.read_label_frames(path, self.image.grid, names)
        if len(masks) not in (1, len(self.image.channels)):
            raise InputError(f"{path} has {len(masks)} frames, but the scan has {len(self.image.channels)}")
        if path == self.files.mask and not self.state.masks:
            self.state = replace(self.state, masks=masks)
        else:
            self._push(State(masks, status=masks[0].origin.status if masks[0].origin else ""))
        self._saved, self.output, self.has_written = self.state, path, False

    def segment(self, model: Model, start: np.ndarray | None = None) -> None:
        """Segment afresh, after adding a `start` point to the earlier ones. A tube's first click only waits."""
        clicks = tuple(click for click in self.state.clicks if click.kind == START and model.tubular)
        clicks += () if start is None else (Click(START, start, 0),)
        if start is not None and len(clicks) == 1:
            self._push(replace(self.state, clicks=(*self.state.clicks, *clicks)))
            return
        result = self._fit(model, clicks)
        self._push(State(tuple(one.masks for one in result.frames), result, clicks, result.status, result.reason))

    def correct(self, model: Model, click: Click, structure: Structure | None) -> None:
        """Refit with one more point. Whatever differs from the model's last answer was done by hand, and stays."""
        state = self.state
        origin = state.masks[0].origin if state.masks else None
        if origin is None:
            raise InputError("a click corrects a model's result: press Segment first, or paint")
        if origin.checksum != model.checksum:
            raise InputError(f"these masks are of another model, {origin.model}: choose that one, or press Segment")
        earlier = state.result or self._fit(model, ())
        shown = state.masks[click.frame]
        partners = _partners(model, shown)
        name = next((own.name for own, partner in partners.items() if partner == structure), None)
        if structure and not name:
            raise InputError(f"the model does not know {structure.name}: paint it instead")
        points = {kind: click.point[None] if kind == click.kind else None for kind in (BOUNDARY, INSIDE, OUTSIDE)}
        result = model.correct(
            earlier, points[BOUNDARY], name, inside=points[INSIDE], outside=points[OUTSIDE], frame=click.frame
        )
        before, after = (_renamed(one.frames[click.frame].masks, partners) for one in (earlier, result))
        touched = extent([segment.box for segment in (*before.segments, *shown.segments)])
        if by_hand := Stroke.between(label_map(before, touched), label_map(shown, touched), start_of(touched)):
            after = painted(after, by_hand, [segment.structure for segment in shown.segments])
        masks = (*state.masks[: click.frame], after, *state.masks[click.frame + 1 :])
        self._push(State(masks, result, (*state.clicks, click), result.status, result.reason, is_edited=True))

    def paint(self, stroke: Stroke, frame: int, model: Model | None) -> None:
        """Change one frame's masks as a brush has changed their label map."""
        masks = list(self.state.masks or [Segmentation(self.image.grid, ())])
        masks[frame] = painted(masks[frame], stroke, model.structures if model else ())
        self._push(replace(self.state, masks=tuple(masks), is_edited=True))

    def finished_masks(self) -> tuple[Segmentation, ...]:
        """The masks as a file should hold them: once a user has changed them, their origin says so."""
        if not any(self.state.masks):
            raise InputError("there are no masks yet")
        origin = self.state.masks[0].origin
        origin = origin and replace(origin, status=EDITED if self.state.is_edited else self.state.status)
        return tuple(replace(masks, origin=origin) for masks in self.state.masks)

    def save(self, path: Path, *, overwrite: bool) -> list[Path]:
        """Write the masks in the format that the path's suffix says."""
        written = io.write_labels(
            self.finished_masks(), path, overwrite=overwrite, inputs=source_files(self.image.grid)
        )
        self.output, self.has_written = path, True
        self.mark_saved()
        return written

    def mark_saved(self) -> None:
        self._saved = self.state

    def _fit(self, model: Model, clicks: tuple[Click, ...]) -> Result:
        start = np.array([click.point for click in clicks]) if clicks else self.files.start if model.tubular else None
        if model.tubular and (start is None or len(clicks) == 1):
            raise InputError("this model needs a start: choose Start, and click in each end of the tube")
        lacks_channels = len(self.image.channels) < model.channels  # which may lie in files beside the first
        return model.segment(self.files.image if lacks_channels else self.image, start=start)

    def _push(self, state: State) -> None:
        self._past.append(self.state)
        self._future.clear()
        self.state = state


def open_scan(files: ScanFiles, model: Model | None) -> Session:
    """Read a scan, with the channels that a model needs."""
    read = model.read_image if model else io.read_image
    return Session(files, read(files.image, series=files.series, channel=files.channel))


def _partners(model: Model, masks: Segmentation) -> dict[Structure, Structure]:
    """What masks call each of their model's structures. A file may have renamed them, or numbered them anew."""
    by_name = {match_key(segment.name): segment.structure for segment in masks.segments}
    by_value = {segment.structure.value: segment.structure for segment in masks.segments}
    return {own: by_name.get(match_key(own.name)) or by_value.get(own.value, own) for own in model.structures}


def _renamed(masks: Segmentation, partners: dict[Structure, Structure]) -> Segmentation:
    return replace(masks, segments=tuple(replace(one, structure=partners[one.structure]) for one in masks.segments))
