"""A trained model of either method."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastseg import io, store
from fastseg.core.arguments import as_path, check_type, check_whole
from fastseg.core.checks import require
from fastseg.core.errors import FastsegError, InputError, ModelError
from fastseg.core.fit import Fit, Points
from fastseg.core.points import checked_points
from fastseg.core.segmentation import Origin, Structure
from fastseg.core.threads import budget, parallel_map
from fastseg.core.types import ImageLike, PointsLike, check_image, is_image
from fastseg.core.version import VERSION
from fastseg.core.volume import Volume
from fastseg.io.atomic import replacing
from fastseg.io.datasets.channels import frames_of, read_scan
from fastseg.io.names import match_key
from fastseg.io.source import PathLike
from fastseg.methods import METHODS, Engine, MethodSettings
from fastseg.result import Result
from fastseg.store import seal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastseg.geometry.shape_space import ShapeSpace

MAX_LABEL_VALUE = 2**32 - 1
BUILTIN = Path(__file__).parent / "builtin"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained segmenter, made by `fastseg.train` or `fastseg.load`.

    It never changes, so threads may share it, and it can be pickled.

    Attributes
    ----------
    name : str
        The name of its file without the suffix, or that of its method if it was not loaded from a file.
    structures : tuple of Structure
        What it segments: each structure's name, and its value in label maps.
    provenance : Provenance
        How it was trained.
    """

    _data: bytes  # the contents of its file
    provenance: store.Provenance
    structures: tuple[Structure, ...]
    name: str

    @cached_property
    def engine(self) -> Engine:
        """The method's own `AsmModel` or `AamModel`."""
        engine = store.decode(self._data, METHODS[self.method].load().SCHEMA)
        require(engine.modality in ("ct", "mr") and engine.spacing.shape == (3,), "the scans that it expects")
        require(engine.channels == self.channels, "the number of channels")
        return engine

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 in the seal of the model's file, as hexadecimal text."""
        return seal.checksum(self._data)

    @property
    def method(self) -> str:
        """The name of the method that trained it."""
        return self.provenance.method

    @property
    def tubular(self) -> bool:
        """Whether the model outlines one tube, and so needs a start."""
        return METHODS[self.method].tubular

    @property
    def channels(self) -> int:
        """How many channels a scan must have."""
        return self.provenance.channels

    @property
    def settings(self) -> MethodSettings:
        """The settings that it was trained with."""
        return self.engine.settings

    @property
    def notes(self) -> tuple[str, ...]:
        """What training left out, decided or found doubtful."""
        return self.engine.notes

    @cached_property
    def shape_spaces(self) -> Mapping[str, ShapeSpace]:
        """Each structure's mean surface, with its modes and their variances."""
        method = METHODS[self.method]
        with budget():
            return {one.name: method.shape_space(self.engine, index) for index, one in enumerate(self.structures)}

    def read_image(self, path: PathLike, *, series: str | int | None = None, channel: int | None = None) -> Volume:
        """Read a scan with the channels that this model needs.

        Parameters
        ----------
        path : path
            An image file or a DICOM folder. Of files named `CASE_0000`, `CASE_0001`, any one stands for the scan.
        series : str or int, optional
            The number, description or UID of one DICOM series in the folder.
        channel : int, optional
            One channel of several. The default is the channel that the model was trained on, if it was given one.

        Returns
        -------
        Volume

        Raises
        ------
        InputError
            If the scan cannot be read, or is of another channel than the model's.
        """
        check_whole(channel, "channel", 0)
        return read_scan(as_path(path), self.channels, self.provenance.channel, series=series, channel=channel)

    def segment(
        self,
        image: ImageLike,
        *,
        start: ImageLike | PointsLike | None = None,
        affine: ArrayLike | None = None,
        threads: int | None = None,
    ) -> Result:
        """Segment one scan. A model of one channel segments a 4D scan frame by frame.

        Parameters
        ----------
        image : Volume, path, nibabel or SimpleITK image, or ndarray
            The scan, in any orientation.
        start : array_like, image or path, optional
            What a tubular model needs, and no other takes: two or more clicks, (n, 3) in RAS mm; a mask on the
            image's grid; or a file that holds either.
        affine : array_like, optional
            (4, 4), from voxel index to RAS mm. It goes with a bare array, and only with one.
        threads : int, optional
            The most threads to use; by default, the usable cores. The masks do not depend on it.

        Returns
        -------
        Result
            Masks on the image's grid. A fit that goes wrong raises nothing: see `Result.status`.

        Raises
        ------
        InputError
            If the image or the start cannot be used, or the scan has other channels than the model.
        """
        check_image(image, "image")
        self.check_start(start is not None)
        with _fitting(threads):
            is_file = isinstance(image, str | os.PathLike) and affine is None
            volume = self.read_image(as_path(image, "image")) if is_file else io.as_volume(image, affine)
            frames = frames_of(volume, self.channels, self.provenance.channel)
            marks = None if start is None else _as_start(start, volume)
            method = METHODS[self.method].load()
            first, *later = parallel_map(lambda frame: self._signed(method.fit(self.engine, frame, marks)), frames)
        return Result(volume if later else frames[0], first, tuple(later), self)

    def correct(
        self,
        result: Result,
        points: PointsLike | None = None,
        structure: str | None = None,
        *,
        inside: PointsLike | None = None,
        outside: PointsLike | None = None,
        frame: int | None = None,
        threads: int | None = None,
    ) -> Result:
        """Fit again, so that the masks agree with a user's points. The points of earlier corrections still hold.

        Parameters
        ----------
        result : Result
            What this model's `segment` or `correct` returned. It is not changed.
        points, inside, outside : array_like or path, optional
            Points on the structure's boundary, inside it and outside it: each (n, 3) in RAS mm, or a markups or
            CSV file. In a file given as `points`, a point that is labelled "inside" or "outside" counts as such.
        structure : str, optional
            The structure that the points speak of. By default, each point goes to the nearest.
        frame : int, optional
            The frame of a time series that the points belong to, from 0.
        threads : int, optional
            The most threads to use.

        Returns
        -------
        Result

        Raises
        ------
        InputError
            If there is no point, a point lies outside the scan, or the result came from another model.
        """
        check_type(result, Result, "result", "a Result")
        if result.masks.origin is None or result.masks.origin.checksum != self.checksum:
            raise InputError("the result to correct came from another model")
        given = _as_corrections(points, inside, outside, result.image)
        if not len(given.every):
            raise InputError("a correction needs at least one point: on the boundary, inside or outside")
        name = None if structure is None else self.structure(structure).name
        index, fits = _frame_index(frame, len(result.frames)), [one.fit for one in result.frames]
        with _fitting(threads):
            fit = METHODS[self.method].load().correct(self.engine, result.frames[index].image, fits[index], given, name)
        fits[index] = self._signed(fit)
        return Result(result.image, fits[0], tuple(fits[1:]), self)

    def _signed(self, fit: Fit) -> Fit:
        return replace(fit, masks=replace(fit.masks, origin=Origin(self.name, self.checksum, VERSION, fit.status)))

    def check_start(self, given: bool) -> None:
        """Refuse a start that the method has no use for, or the lack of one that it needs."""
        if self.tubular and not given:
            raise InputError("an ASM model needs a start: a click at each end of the tube, or its end slices drawn")
        if not self.tubular and given:
            raise InputError("an AAM model takes no start: it finds its structures by itself")

    def structure(self, name: str) -> Structure:
        """The structure of this name, whatever its case and punctuation. An unknown name raises `InputError`."""
        check_type(name, str, "structure", "a structure's name")
        exact = [known for known in self.structures if known.name == name]
        for known in exact or self.structures:
            if match_key(known.name) == match_key(name):
                return known
        raise InputError(f"the model has no structure {name!r}, only {', '.join(s.name for s in self.structures)}")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one HDF5 file, whole or not at all.

        Parameters
        ----------
        path : path
            The file to write. It may replace an earlier model.
        overwrite : bool
            Also replace a file that is not a model.

        Raises
        ------
        OutputError
            If the file cannot be written, or another would be lost.
        """
        with replacing(as_path(path), "model", overwrite=overwrite) as temporary:
            temporary.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the model's file."""
        return self._data

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "") -> Model:
        """Open the contents of a model file, which need not be trusted.

        Parameters
        ----------
        data : bytes
            What `to_bytes` returned.
        name : str, optional
            What its masks should call the model; by default, the method's name.

        Returns
        -------
        Model

        Raises
        ------
        ModelError
            If the bytes are damaged, foreign or of a newer format.
        """
        check_type(data, bytes | bytearray | memoryview, "data", "bytes")
        check_type(name, str, "name", "text")
        model = outlined(bytes(data), name)
        model.engine  # noqa: B018 (building it checks it)
        return model

    def describe(self) -> str:
        """What the model was trained on and expects, as `fastseg info` shows it."""
        origin, engine = self.provenance, self.engine
        scan = "CT in Hounsfield units" if engine.modality == "ct" else "MR, or another scan on no fixed scale"
        if self.channels > 1:
            scan += f", in {self.channels} channels"
        elif origin.channel is not None:
            scan += f", channel {origin.channel}"
        lines = {
            "method": f"{self.method}, preset {origin.preset}",
            "structures": ", ".join(f"{structure.name} ({structure.value})" for structure in self.structures),
            "trained on": f"{origin.cases} cases{origin.dataset and f' of {origin.dataset}'}, with seed {origin.seed}",
            "about": " ".join(origin.description.split()),
            "went on from": origin.earlier,
            "voxel size": " × ".join(f"{size:.3g}" for size in engine.spacing) + " mm (the median in training)",
            "expects": scan + (", and a start" if self.tubular else "; no start"),
            "made by": origin.software,
            "checksum": self.checksum,
            "settings": " ".join(f"{key}={value}" for key, value in vars(self.settings).items()),
        }
        rows = [*lines.items(), *(("note", note) for note in self.notes)]
        return "\n".join(
            fill(text, 100, initial_indent=f"{key:14}", subsequent_indent=" " * 14) for key, text in rows if text
        )

    def plot_modes(self, modes: int = 3) -> Figure:
        """A Matplotlib figure of the mean shape, and of how it varies along its first `modes` modes."""
        from fastseg.views.plots import plot_modes

        check_whole(modes, "modes", optional=False)
        return plot_modes(partial(METHODS[self.method].load().mode_points, self.engine), modes)

    def plot_parts(self) -> Figure:
        """A Matplotlib figure of the parts by which an AAM finds its place in a scan, and the graph that joins them."""
        from fastseg.views.plots import plot_parts

        return plot_parts(self.engine)

    def __reduce__(self) -> tuple[Callable[[bytes, str], Model], tuple[bytes, str]]:
        return Model.from_bytes, (self.to_bytes(), self.name)

    def __repr__(self) -> str:
        return f"<fastseg.Model {self.method}: {', '.join(structure.name for structure in self.structures)}>"


def load(path: PathLike) -> Model:
    """Read a model whole, and check it.

    Parameters
    ----------
    path : path
        A model file, or the name of a built-in model: "aorta" or "headneck". A file of that name wins.

    Returns
    -------
    Model

    Raises
    ------
    ModelError
        If there is no such model, or its file is damaged, foreign or of a newer format.
    """
    file = locate(path)
    with blaming(path):
        return Model.from_bytes(seal.read(file), file.stem)


def as_model(model: Model | PathLike, name: str = "model") -> Model:
    """The model itself, or the one that a path or a built-in name stands for. `name` is the argument's."""
    check_type(model, Model | str | os.PathLike, name, "a Model, a model file or a built-in model's name")
    return model if isinstance(model, Model) else load(model)


def builtin_names() -> list[str]:
    """The names of the models that are installed with fastseg."""
    return sorted(file.stem for file in BUILTIN.glob("*.h5"))


def locate(path: PathLike) -> Path:
    """The file of a model that is given by its path or by a built-in name. A file of that name wins; a folder not."""
    file, names = as_path(path), builtin_names()
    if os.fspath(path) in names and not file.is_file():
        return BUILTIN / f"{file.name}.h5"
    if names and os.fspath(path) == file.stem and not os.path.lexists(file):
        raise ModelError(f"{file}: no such file or built-in model; the built-in ones are {', '.join(names)}")
    return file


def outlined(data: bytes, name: str = "") -> Model:
    """A model whose engine is built and checked only when used. A batch's parent thus never imports Numba."""
    provenance, structures = store.outline(data)
    names, values = {one.name for one in structures}, {one.value for one in structures}
    require(provenance.method in METHODS, f"unknown method {provenance.method!r}")
    require(0 < len(structures) == len(names) == len(values), "its structures")
    require(all(names) and all(0 < value <= MAX_LABEL_VALUE for value in values), "its structures")
    return Model(data, provenance, structures, name or provenance.method)


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Name the file in any `ModelError`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{os.fspath(path)}: {error}") from error


@contextmanager
def _fitting(threads: int | None) -> Iterator[None]:
    try:
        with budget(threads):
            yield
    except (np.linalg.LinAlgError, ArithmeticError) as error:
        raise FastsegError(f"the fit broke down ({error}): the model or the scan holds absurd numbers") from error


def _as_start(start: ImageLike | PointsLike, image: Volume) -> Volume | np.ndarray:
    if isinstance(start, str | os.PathLike):
        start = io.read_start(as_path(start, "start"), image.grid)
    if isinstance(start, np.ndarray) and start.ndim == 3:
        start = Volume(start, image.affine)
    if isinstance(start, np.ndarray) or not is_image(start):
        if len(clicks := checked_points(start, image.grid, "start")) < 2:
            raise InputError(f"a start needs at least two points, one at each end of the tube; this has {len(clicks)}")
        return clicks
    if (mask := io.as_volume(start)).others:
        raise InputError("a start must be one 3D mask, which serves every frame")
    return mask


def _as_corrections(
    points: PointsLike | None, inside: PointsLike | None, outside: PointsLike | None, image: Volume
) -> Points:
    """A file of `points` may label each as inside, outside or on the boundary."""
    rest = _as_points(inside, image, "inside"), _as_points(outside, image, "outside")
    if not isinstance(points, str | os.PathLike):
        return Points(_as_points(points, image, "points"), *rest)
    labelled = io.read_corrections(points, image.grid)
    checked_points(labelled.every, image.grid, os.fspath(points))
    return labelled.joined(Points(np.zeros((0, 3)), *rest))


def _as_points(points: PointsLike | None, image: Volume, name: str) -> np.ndarray:
    if isinstance(points, str | os.PathLike):
        return checked_points(io.read_points(points, image.grid), image.grid, os.fspath(points))
    return checked_points(() if points is None else points, image.grid, name)


def _frame_index(frame: int | None, count: int) -> int:
    check_whole(frame, "frame", 0)
    if (frame is None and count > 1) or (frame or 0) >= count:
        raise InputError(f"the result has frames 0 to {count - 1}: say with `frame` which one the points belong to")
    return frame or 0
