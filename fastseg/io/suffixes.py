"""Which format a file name stands for, and which files an output makes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fastseg.core.arguments import check_type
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

_PAIR_SUFFIXES = (".hdr", ".hdr.gz", ".img", ".img.gz")
TABLE_SUFFIXES = (".csv", ".tsv")
_SUFFIXES = {suffix: name for name, suffix in FORMATS.items()} | {
    ".nii": "nifti",
    **dict.fromkeys(_PAIR_SUFFIXES, "nifti"),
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


def pair_of(path: Path) -> tuple[Path, ...]:
    """The `.hdr` and `.img` files, given either, each compressed or not; nothing for any other name."""
    if (suffix := suffix_of(path)) not in _PAIR_SUFFIXES:
        return ()
    stem, given = path.name[: -len(suffix)], path.name[-len(suffix) :]
    plain = ".img" if suffix.startswith(".hdr") else ".hdr"
    alike = (plain.upper() if given[1].isupper() else plain) + given[4:]
    others = [path.with_name(stem + ending) for ending in (alike, plain, f"{plain}.gz", plain.upper())]
    other = next(filter(Path.is_file, others), others[0])
    return (path, other) if plain == ".img" else (other, path)


def case_name(path: PathLike) -> str:
    """A file's or folder's name without its format's suffix. It never comes from a header."""
    path = Path(path)
    name = path.resolve().name if path.name in ("", "..") else path.name
    suffix = path.suffix if path.suffix.lower() in TABLE_SUFFIXES else suffix_of(path)
    return name[: len(name) - len(suffix)] or name


def output_format(path: Path, format: str | None) -> str:
    """The format to write, from the option or else from the file name."""
    implied = format_of(path)
    check_type(format, str | None, "format", "the name of a format")
    if format is not None and format not in FORMATS:
        raise InputError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if suffix_of(path).endswith(".nhdr"):
        raise InputError(f"{path}: NRRD is written as one file; end the name in .nrrd")
    if suffix_of(path) in _PAIR_SUFFIXES:
        raise InputError(f"{path}: NIfTI is written as one file; end the name in .nii.gz or .nii")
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
