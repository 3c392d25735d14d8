"""A trained model of either method."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastseg import io, store
from fastseg.core.checks import require
from fastseg.core.errors import FastsegError, InputError, ModelError
from fastseg.core.fit import Points
from fastseg.core.segmentation import Structure
from fastseg.core.threads import budget
from fastseg.core.volume import Volume
from fastseg.io.atomic import replacing
from fastseg.io.names import match_key
from fastseg.methods import METHODS, Engine, MethodSettings
from fastseg.result import Result
from fastseg.store import seal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LABEL_VALUE = 2**32 - 1


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `fastseg.train` or `fastseg.load`. It never changes, so threads may share it; it can be pickled."""

    _data: bytes  # the contents of its file
    provenance: store.Provenance
    structures: tuple[Structure, ...]

    @cached_property
    def engine(self) -> Engine:
        """The method's own `AsmModel` or `AamModel`."""
        engine = store.decode(self._data, METHODS[self.method].load().SCHEMA)
        require(engine.modality in ("ct", "mr") and engine.spacing.shape == (3,), "the scans that it expects")
        return engine

    @property
    def method(self) -> str:
        return self.provenance.method

    @property
    def tubular(self) -> bool:
        """Whether the model outlines one tube, and so needs a start."""
        return METHODS[self.method].tubular

    @property
    def settings(self) -> MethodSettings:
        return self.engine.settings

    @property
    def notes(self) -> tuple[str, ...]:
        """What training left out or decided."""
        return self.engine.notes

    def segment(
        self, image: Any, *, start: Any = None, affine: ArrayLike | None = None, threads: int | None = None
    ) -> Result:
        """Segment a `Volume`, a path, a nibabel or SimpleITK image, or an array with its `affine`.

        An ASM needs a `start`: a mask on the image's grid, (n, 3) points in RAS mm, or a file that holds either.
        """
        self.check_start(start is not None)
        with _fitting(threads):
            volume = io.as_volume(image, affine)
            start = None if start is None else _as_start(start, volume)
            return Result(volume, METHODS[self.method].load().fit(self.engine, volume, start))

    def correct(
        self, result: Result, points: Any, structure: str | None = None, *, threads: int | None = None
    ) -> Result:
        """Refit so that the boundary passes through `points`: (n, 3) in RAS mm, or a markups file."""
        if list(result.masks) != [known.name for known in self.structures]:
            raise InputError("the result to correct came from another model")
        points = io.read_points(points) if isinstance(points, str | os.PathLike) else _as_points(points)
        name = None if structure is None else self.structure(structure).name
        with _fitting(threads):
            fit = METHODS[self.method].load().correct(self.engine, result.image, result.fit, Points(points), name)
        return Result(result.image, fit)

    def check_start(self, given: bool) -> None:
        """Refuse a start that the method has no use for, or the lack of one that it needs."""
        if self.tubular and not given:
            raise InputError("an ASM model needs a start: the tube's first and last slice, or a click in each")
        if not self.tubular and given:
            raise InputError("an AAM model takes no start: it finds its structures by itself")

    def structure(self, name: str) -> Structure:
        """The structure of this name, whatever its case and punctuation."""
        exact = [known for known in self.structures if known.name == name]
        for known in exact or self.structures:
            if match_key(known.name) == match_key(name):
                return known
        raise InputError(f"the model has no structure {name!r}, only {', '.join(s.name for s in self.structures)}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HDF5 file, atomically."""
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the model's file."""
        return self._data

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        """Open the contents of a model file, which need not be trusted."""
        model = outlined(bytes(data))
        model.engine  # noqa: B018 (building it checks it)
        return model

    def describe(self) -> str:
        """What the model was trained on and expects, as `fastseg info` shows it."""
        origin, engine = self.provenance, self.engine
        scan = "CT in Hounsfield units" if engine.modality == "ct" else "MR, or another scan on no fixed scale"
        channel = "" if origin.channel is None else f", channel {origin.channel}"
        lines = {
            "method": f"{self.method}, preset {origin.preset}",
            "structures": ", ".join(f"{structure.name} ({structure.value})" for structure in self.structures),
            "trained on": f"{origin.cases} cases{origin.dataset and f' of {origin.dataset}'}, with seed {origin.seed}",
            "voxel size": " × ".join(f"{size:.3g}" for size in engine.spacing) + " mm (the median in training)",
            "expects": scan + channel + (", and a start" if self.tubular else "; no start"),
            "made by": origin.software,
            "settings": " ".join(f"{key}={value}" for key, value in vars(self.settings).items()),
        }
        rows = [*lines.items(), *(("note", note) for note in self.notes)]
        return "\n".join(fill(text, 100, initial_indent=f"{key:12}", subsequent_indent=" " * 12) for key, text in rows)

    def plot_modes(self, modes: int = 3) -> Figure:
        """The mean shape, and how it varies along its first modes."""
        from fastseg.views.plots import plot_modes

        return plot_modes(partial(METHODS[self.method].load().mode_points, self.engine), modes)

    def plot_parts(self) -> Figure:
        """The parts by which an AAM finds its place in a scan, and the graph that joins them."""
        from fastseg.views.plots import plot_parts

        return plot_parts(self.engine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<fastseg.Model {self.method}: {', '.join(structure.name for structure in self.structures)}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file whole, and check it. Anything wrong with it raises `ModelError`."""
    with blaming(path):
        return Model.from_bytes(seal.read(Path(path)))


def outlined(data: bytes) -> Model:
    """A model whose engine is built and checked only when used. A batch's parent thus never imports Numba."""
    provenance, structures = store.outline(data)
    names, values = {one.name for one in structures}, {one.value for one in structures}
    require(provenance.method in METHODS, f"unknown method {provenance.method!r}")
    require(0 < len(structures) == len(names) == len(values), "its structures")
    require(all(names) and all(0 < value <= MAX_LABEL_VALUE for value in values), "its structures")
    return Model(data, provenance, structures)


@contextmanager
def blaming(path: str | os.PathLike[str]) -> Iterator[None]:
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


def _as_start(start: Any, image: Volume) -> Volume | np.ndarray:
    if isinstance(start, str | os.PathLike):
        return io.read_start(start, image.grid)
    if isinstance(start, np.ndarray) and start.ndim == 3:
        return Volume(start, image.affine)
    return _as_points(start) if isinstance(start, np.ndarray | list | tuple) else io.as_volume(start)


def _as_points(points: ArrayLike) -> np.ndarray:
    try:
        array = np.array(points, dtype=np.float64, ndmin=2, order="C")
    except (TypeError, ValueError) as error:
        raise InputError("points must be numbers, in an array of shape (n, 3)") from error
    if array.shape[1:] != (3,) or not array.size or not np.isfinite(array).all():
        raise InputError(f"points must be finite, in an array of shape (n, 3); these have shape {array.shape}")
    return array
