"""Which format a file name stands for, and which files an output makes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.io.names import distinct, safe_file_name
from fastseg.io.source import PathLike

FORMATS = {
    "nifti": ".nii.gz",
    "nrrd": ".nrrd",
    "seg.nrrd": ".seg.nrrd",
    "metaimage": ".mha",
    "rtstruct": ".rtstruct.dcm",
    "seg": ".seg.dcm",
    "stl": ".stl",
    "obj": ".obj",
}
"""Each output format, and its usual suffix."""

VOLUME_FORMATS = ("nifti", "nrrd", "seg.nrrd", "metaimage")

_SUFFIXES = {suffix: name for name, suffix in FORMATS.items()} | {
    ".nii": "nifti",
    ".nhdr": "nrrd",
    ".seg.nhdr": "seg.nrrd",
    ".mhd": "metaimage",
    ".dcm": "dicom",
    ".mrk.json": "markups",
    ".fcsv": "markups",
}


def suffix_of(path: Path) -> str:
    """The longest known suffix, in lower case; empty if there is none."""
    name = path.name.lower()
    return max((suffix for suffix in _SUFFIXES if name.endswith(suffix)), key=len, default="")


def format_of(path: Path) -> str | None:
    return _SUFFIXES.get(suffix_of(path))


def case_name(path: PathLike) -> str:
    """A file's or folder's name without its format's suffix. It never comes from a header."""
    path = Path(path)
    name = path.resolve().name if path.name in ("", "..") else path.name
    return name[: len(name) - len(suffix_of(path))] or name


def output_format(path: Path, format: str | None) -> str:
    """The format to write, from the option or else from the file name."""
    implied = format_of(path)
    if format is not None and format not in FORMATS:
        raise InputError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if suffix_of(path).endswith(".nhdr"):
        raise InputError(f"{path}: NRRD is written as one file; end the name in .nrrd")
    if format is None:
        if implied == "dicom":
            raise InputError(f"{path}: choose the format rtstruct or seg, or end the name in .rtstruct.dcm or .seg.dcm")
        if implied is None or implied not in FORMATS:
            raise InputError(f"{path}: the name does not tell the format; end it in {', '.join(FORMATS.values())}")
        return implied
    if implied and not FORMATS[format].endswith(suffix_of(path)) and implied != format:
        raise InputError(f"{path}: the name does not suit the format {format}, whose files end in {FORMATS[format]}")
    return format


def output_paths(path: PathLike, format: str | None = None, structure_names: Sequence[str] = ()) -> list[Path]:
    """The files that `write_labels` makes. A name without a known suffix gets the format's."""
    path = Path(path)
    format = output_format(path, format)
    if not suffix_of(path):
        path = path.parent / (path.name + FORMATS[format])
    if format == "stl" and len(structure_names) > 1:  # an STL file holds one surface
        return [path.with_stem(f"{path.stem}_{name}") for name in distinct(map(safe_file_name, structure_names))]
    return [path, path.with_suffix(".zraw")] if suffix_of(path) == ".mhd" else [path]
