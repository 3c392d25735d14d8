"""Measuring every structure of one scan or time series."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fastseg import io
from fastseg.analysis.measurement.follow_up import change_rows
from fastseg.analysis.measurement.inputs import MasksLike, label_frames
from fastseg.analysis.measurement.sizes import Measurement, Row, Series, mean_intensity, measurement_table
from fastseg.analysis.measurement.vessel import find_vessel, is_named_as_vessel, is_thrombus, with_vessel
from fastseg.core.arguments import as_names, check_type, check_whole
from fastseg.core.errors import InputError
from fastseg.core.progress import Reporter, showing, tracked_map
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.threads import budget
from fastseg.core.types import ImageLike, check_image
from fastseg.core.volume import Volume
from fastseg.geometry.tube import Tube, find_tube, measure_tube
from fastseg.io.names import listed
from fastseg.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Measurements(Mapping[str, Measurement]):
    """A mapping from structure name to its `Measurement`.

    Attributes
    ----------
    masks : Segmentation
        What was measured, with a vessel's whole wall, grown lumen and thrombus; of a time series, the first frame.
        `fastseg.io.write_labels` saves it.
    image : Volume or None
    notes : tuple of str
        What was assumed.
    wall : Structure or None
        Of a vessel: the structure that holds everything inside its outer wall.
    added : frozenset of Structure
        Those of `masks` that were worked out, and not labelled.
    """

    measurements: tuple[Measurement, ...]
    masks: Segmentation
    image: Volume | None
    notes: tuple[str, ...] = ()
    wall: Structure | None = None
    added: frozenset[Structure] = frozenset()

    def __getitem__(self, name: str) -> Measurement:
        return {one.structure.name: one for one in self.measurements}[name]

    def __iter__(self) -> Iterator[str]:
        return (one.structure.name for one in self.measurements)

    def __len__(self) -> int:
        return len(self.measurements)

    def rows(self) -> list[Row]:
        """A row for each structure. Rows for its branches or frames follow it, and have a `branch` or a `frame`."""
        return [row for one in self.measurements for row in one.rows()]

    def profile_rows(self) -> list[Row]:
        """A row for each point of each centre line, with both diameters there."""
        return [row for one in self.measurements for row in one.profile_rows()]

    def change_to(self, later: Measurements) -> list[Row]:
        """The change from this scan to a later one.

        Parameters
        ----------
        later : Measurements
            The two scans need not share their grid or their coordinates.

        Returns
        -------
        list of dict
            For each structure that both have, the later figures less these. Tubes, and what their walls hold, are
            aligned first, and compared over the stretch that both scans cover.

        Raises
        ------
        InputError
            If the scans share no structure.
        """
        check_type(later, Measurements, "later", "what measure returns")
        with budget():
            return change_rows(self, later)

    def __repr__(self) -> str:
        return measurement_table(self.rows())


def measure(
    masks: MasksLike,
    image: ImageLike | None = None,
    *,
    wall: Sequence[str | int] | str | int | None = None,
    lumen: str | int | None = None,
    axis: int | None = None,
    threads: int | None = None,
    progress: Reporter = False,
) -> Measurements:
    """Measure volumes, mean intensities, the diameters of tubes, and ejection fractions.

    Parameters
    ----------
    masks : Result, Segmentation, path, label image, or mapping from names to masks
        A 4D mask is a time series.
    image : Volume, path, nibabel or SimpleITK image, optional
        It adds intensities and, if it is CT, a vessel's lumen and thrombus. A Result has its own.
    wall, lumen : names or label values, optional
        A vessel's structures, where the labels do not show them. The wall may be several.
    axis : {0, 1, 2}, optional
        The array axis across the slices, for in-slice diameters.
    threads : int, optional
        The most threads to use; by default, the usable cores.
    progress : bool or function
        True for a bar, or a function that is given each `Progress` and may raise `Cancelled`.

    Returns
    -------
    Measurements
        In millimetres and millilitres.

    Raises
    ------
    InputError
        If the masks are empty or do not fit the image, or `wall` or `lumen` names none of them.
    """
    walls, lumens = as_names(wall, "wall"), as_names(lumen, "lumen")
    check_whole(axis, "axis", 0)
    check_whole(threads, "threads")
    if image is not None:
        check_image(image, "image")
    if axis not in (None, 0, 1, 2):
        raise InputError(f"axis must be 0, 1 or 2, not {axis}")
    if len(lumens) > 1:
        raise InputError(f"lumen must be one structure, not {listed(lumens)}")
    with budget(threads), showing(progress):
        image = masks.image if image is None and isinstance(masks, Result) else image
        scan = None if image is None else io.as_volume(image)
        labels, *later = label_frames(masks, scan.grid if scan else None)
        if not labels.segments:
            raise InputError("the mask is empty")
        if later:
            failed = [frame.status == "failed" for frame in masks.frames] if isinstance(masks, Result) else []
            measured = _measure_series([labels, *later], scan, failed)
        else:
            outlined = set(masks.contours) if isinstance(masks, Result) else set()
            measured = _measure_scan(labels, scan, walls, next(iter(lumens), None), axis, outlined)
    origin = masks.masks.origin if isinstance(masks, Result) else labels.origin
    if origin and origin.status in ("check", "failed"):
        return replace(measured, notes=(f"the masks' status is {origin.status}: look at them", *measured.notes))
    return measured


def _measure_scan(
    labels: Segmentation, scan: Volume | None, walls: list[str], lumen: str | None, axis: int | None, tubes: set[str]
) -> Measurements:
    """`tubes` names structures that get diameters whatever their shape."""
    vessel = find_vessel(labels, scan, walls, lumen, axis)
    masks, wall = with_vessel(labels, vessel, scan) if vessel else (labels, None)
    added = frozenset(segment.structure for segment in masks.segments if segment.name not in labels)
    alone = sum(bool(segment.inside.size) for segment in masks.segments) == 1
    rings: set[str] = set()  # what lies round a lumen has no centre line of its own
    if vessel and wall:
        tubes = {*tubes, wall.name}
        if vessel.lumen:
            tubes.add(vessel.lumen.name)
            rings = {*(part.name for part in vessel.parts), *(one.name for one in added)} - {
                wall.name,
                vessel.lumen.name,
            }

    def tube_of(segment: Segment) -> Tube | None:
        if not segment.inside.size or segment.name in rings or is_thrombus(segment):
            return None
        if vessel and vessel.tube and segment.structure == wall:
            return vessel.tube
        tube: Tube | None
        if segment.name in tubes or is_named_as_vessel(segment):
            tube = measure_tube(segment, masks.grid, axis)
        else:
            tube = find_tube(segment, masks.grid, axis, short=alone)
        return tube if tube and tube.perpendicular.largest_mm else None  # no line runs through scattered specks

    def measure_one(segment: Segment) -> Measurement:
        volume = segment.voxels * masks.grid.voxel_ml
        return Measurement(segment.structure, volume, mean_intensity(scan, segment), tube_of(segment))

    measurements, notes = tuple(tracked_map(measure_one, masks.segments, "measuring")), list(masks.notes)
    if scan and scan.others:
        notes.append(f"intensities are those of the first of the image's {len(scan.channels)} volumes")
    if odd := [one.structure.name for one in measurements if one.tube and not one.tube.is_tubular]:
        notes.append(f"not a simple tube, so its diameters say little: {listed(odd)}")
    return Measurements(measurements, masks, scan, tuple(notes), wall, added)


def _measure_series(frames: Sequence[Segmentation], scan: Volume | None, failed: Sequence[bool]) -> Measurements:
    images = scan.channels if scan else [None] * len(frames)
    if len(images) != len(frames):
        raise InputError(f"the masks have {len(frames)} frames, but the image has {len(images)}")

    def measure_one(name: str) -> Measurement:
        segments = [frame.segment(name) for frame in frames]
        volumes = tuple(segment.voxels * frames[0].grid.voxel_ml for segment in segments)
        counted = tuple(index for index, volume in enumerate(volumes) if volume and not (failed and failed[index]))
        series = Series(volumes, tuple(map(mean_intensity, images, segments)), counted)
        mean = series.mean_intensities[series.largest_frame]
        return Measurement(segments[0].structure, series.largest_ml, mean, series=series)

    measurements, notes = tuple(tracked_map(measure_one, frames[0], "measuring")), list(frames[0].notes)
    lacking = {index for one in measurements if one.series for index in set(range(len(frames))) - {*one.series.counted}}
    if lacking:
        notes.append(
            f"frames in which a structure is missing or its fit failed do not count: {listed(sorted(lacking))}"
        )
    return Measurements(measurements, frames[0], scan, tuple(notes))
