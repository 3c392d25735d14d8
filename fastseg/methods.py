"""The protocol that a method meets, and the table of methods. No other file tests a method's name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from fastseg.core import compiling
from fastseg.core.arguments import check_type
from fastseg.core.errors import InputError

if TYPE_CHECKING:
    from dataclasses import Field
    from typing import ClassVar

    import numpy as np

    from fastseg.core.fit import Fit, Points
    from fastseg.core.segmentation import Case, Structure
    from fastseg.core.volume import Volume
    from fastseg.geometry.shape_space import ShapeSpace


class MethodSettings(Protocol):
    """A method's settings: a frozen dataclass of numbers, truths and words."""

    __dataclass_fields__: ClassVar[dict[str, Field[object]]]

    @property
    def modality(self) -> str: ...


class Engine(Protocol):
    """What every method's trained model holds, besides its own stages."""

    __dataclass_fields__: ClassVar[dict[str, Field[object]]]

    @property
    def settings(self) -> MethodSettings: ...
    @property
    def structures(self) -> tuple[Structure, ...]: ...
    @property
    def modality(self) -> str: ...
    @property
    def spacing(self) -> np.ndarray: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def channels(self) -> int: ...


SettingsType = TypeVar("SettingsType", bound=MethodSettings)
EngineType = TypeVar("EngineType", bound=Engine)


class Method(Protocol[SettingsType, EngineType]):
    """What a method's package offers. Points are in RAS millimetres."""

    PRESETS: dict[str, SettingsType]
    SCHEMA: type[EngineType]

    @property
    def SMALL(self) -> Mapping[str, object]:
        """Changes to the settings that give the quickest useful training."""

    def train(
        self,
        cases: Sequence[Case],
        structures: Sequence[Structure],
        settings: SettingsType,
        *,
        seed: int,
        earlier: EngineType | None = None,
    ) -> EngineType:
        """Learn a model, afresh or going on from an `earlier` one of the same structures."""

    def fit(self, model: EngineType, image: Volume, start: Volume | np.ndarray | None = None) -> Fit:
        """Segment one scan. Only a tubular method is given a start: a mask, or (n, 3) clicks."""

    def correct(
        self, model: EngineType, image: Volume, previous: Fit, points: Points, structure: str | None = None
    ) -> Fit:
        """Fit again, so that the result agrees with a user's points."""

    def mode_points(self, model: EngineType, mode: int, deviations: float) -> np.ndarray:
        """Surface points (..., 3) of the mean shape, moved along one mode."""


@dataclass(frozen=True)
class MethodEntry:
    """What is known of a method without importing it, which would import Numba."""

    tubular: bool  # it outlines one tube, perhaps with a lumen, and needs a start
    _load: Callable[[], object]
    _load_shapes: Callable[[], object]  # apart, so that segmenting does not import the code for surfaces

    def load(self) -> Method[MethodSettings, Engine]:
        """The method's package. Give it only its own settings and models."""
        compiling.watch()
        return cast("Method[MethodSettings, Engine]", self._load())

    def shape_space(self, model: Engine, index: int) -> ShapeSpace:
        """The mean surface and the modes of the model's structure of this index."""
        return cast("Callable[[Engine, int], ShapeSpace]", self._load_shapes())(model, index)


if TYPE_CHECKING:
    from fastseg import aam, asm


def _asm() -> Method[asm.Settings, asm.AsmModel]:
    from fastseg import asm

    return asm


def _aam() -> Method[aam.Settings, aam.AamModel]:
    from fastseg import aam

    return aam


def _asm_shapes() -> Callable[[asm.AsmModel, int], ShapeSpace]:
    from fastseg.asm.shapes import shape_space

    return shape_space


def _aam_shapes() -> Callable[[aam.AamModel, int], ShapeSpace]:
    from fastseg.aam.shapes import shape_space

    return shape_space


METHODS = {"asm": MethodEntry(True, _asm, _asm_shapes), "aam": MethodEntry(False, _aam, _aam_shapes)}


def method_entry(name: str) -> MethodEntry:
    """The table's entry for a name that a user gave."""
    check_type(name, str, "method", "a method's name")
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}: choose {' or '.join(METHODS)}")
    return METHODS[name]
