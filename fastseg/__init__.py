"""Learn a 3D segmenter from a few dozen labelled scans, then segment new scans in a fraction of a second."""

from importlib import import_module
from typing import TYPE_CHECKING

from fastseg.errors import FastsegError, InputError, MissingExtraError, ModelError, OutputError
from fastseg.version import VERSION as __version__

if TYPE_CHECKING:
    from fastseg.batch.run import BatchResult, segment_batch
    from fastseg.batch.scans import Scan
    from fastseg.demo.precompile import warmup
    from fastseg.evaluation import crossval, evaluate
    from fastseg.io import read_dataset, read_image, read_labels, read_points, to_nibabel, to_simpleitk
    from fastseg.measurement import measure
    from fastseg.model import Model, load
    from fastseg.result import Result
    from fastseg.segmentation import Case, Segmentation, Structure
    from fastseg.training import train
    from fastseg.volume import Volume
else:  # hidden from type checkers, so that they still find a misspelt name
    _HOMES = {
        "batch.run": ("BatchResult", "segment_batch"),
        "batch.scans": ("Scan",),
        "demo.precompile": ("warmup",),
        "evaluation": ("crossval", "evaluate"),
        "io": ("read_dataset", "read_image", "read_labels", "read_points", "to_nibabel", "to_simpleitk"),
        "measurement": ("measure",),
        "model": ("Model", "load"),
        "result": ("Result",),
        "segmentation": ("Case", "Segmentation", "Structure"),
        "training": ("train",),
        "volume": ("Volume",),
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"fastseg.{home}"), name)
        raise AttributeError(f"module 'fastseg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BatchResult",
    "Case",
    "FastsegError",
    "InputError",
    "MissingExtraError",
    "Model",
    "ModelError",
    "OutputError",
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
    "read_dataset",
    "read_image",
    "read_labels",
    "read_points",
    "segment_batch",
    "to_nibabel",
    "to_simpleitk",
    "train",
    "warmup",
]
