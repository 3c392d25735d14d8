"""Learn a 3D segmenter from a few dozen labelled scans, then segment new scans in a fraction of a second."""

from importlib import import_module
from typing import TYPE_CHECKING

from fastseg.core.errors import (
    ArgumentTypeError,
    Cancelled,
    FastsegError,
    InputError,
    MissingExtraError,
    ModelError,
    OutputError,
)
from fastseg.core.version import VERSION as __version__

if TYPE_CHECKING:
    from fastseg.analysis.evaluation import crossval, evaluate
    from fastseg.analysis.measurement import measure
    from fastseg.analysis.shapes import shapes
    from fastseg.batch.run import BatchResult, segment_batch
    from fastseg.batch.scans import Scan
    from fastseg.core.progress import Progress
    from fastseg.core.segmentation import Case, Origin, Segmentation, Structure
    from fastseg.core.volume import Volume
    from fastseg.demo.precompile import warmup
    from fastseg.io import (
        merge,
        read_corrections,
        read_dataset,
        read_image,
        read_labels,
        read_points,
        to_nibabel,
        to_simpleitk,
    )
    from fastseg.model import Model, load
    from fastseg.result import Result
    from fastseg.training import train
else:  # hidden from type checkers, so that they still find a misspelt name
    _HOMES = {
        "batch.run": ("BatchResult", "segment_batch"),
        "batch.scans": ("Scan",),
        "demo.precompile": ("warmup",),
        "analysis.evaluation": ("crossval", "evaluate"),
        "io": (
            "merge",
            "read_corrections",
            "read_dataset",
            "read_image",
            "read_labels",
            "read_points",
            "to_nibabel",
            "to_simpleitk",
        ),
        "analysis.measurement": ("measure",),
        "analysis.shapes": ("shapes",),
        "model": ("Model", "load"),
        "result": ("Result",),
        "core.segmentation": ("Case", "Origin", "Segmentation", "Structure"),
        "core.progress": ("Progress",),
        "training": ("train",),
        "core.volume": ("Volume",),
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"fastseg.{home}"), name)
        raise AttributeError(f"module 'fastseg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ArgumentTypeError",
    "BatchResult",
    "Cancelled",
    "Case",
    "FastsegError",
    "InputError",
    "MissingExtraError",
    "Model",
    "ModelError",
    "Origin",
    "OutputError",
    "Progress",
    "Result",
    "Scan",
    "Segmentation",
    "Structure",
    "Volume",
    "__version__",
    "crossval",
    "evaluate",
    "load",
    "measure",
    "merge",
    "read_corrections",
    "read_dataset",
    "read_image",
    "read_labels",
    "read_points",
    "segment_batch",
    "shapes",
    "to_nibabel",
    "to_simpleitk",
    "train",
    "warmup",
]
