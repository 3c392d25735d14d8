"""The cases of a shape study: scans to segment, and masks that exist already."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fastseg import io
from fastseg.analysis.measurement.inputs import is_path
from fastseg.analysis.measurement.matching import partners
from fastseg.batch.manifest import is_manifest
from fastseg.batch.scans import Scan, find_scans
from fastseg.batch.task import fit_scan, read_scan
from fastseg.core.arguments import check_mapping, refuse_type
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Grid
from fastseg.geometry.regrid import union
from fastseg.io.datasets.finding import holds_labels, is_series
from fastseg.io.folders import is_dicom_file, is_volume_file, volume_files
from fastseg.io.labels import is_label_map
from fastseg.io.names import distinct, listed, match_key
from fastseg.io.source import PathLike
from fastseg.model import Model
from fastseg.result import Result

Item = PathLike | Scan | Result | Segmentation
ShapeInputs = Item | Iterable[Item] | Mapping[str, Item]
Source = Scan | Result | Segmentation  # the file of a Scan may turn out to hold masks
_WANTED = "paths of scans or masks, Scans, Results or Segmentations"


@dataclass(frozen=True, eq=False)
class Masks:
    """One case's masks, under the model's names."""

    segments: Mapping[str, Segment]
    grid: Grid
    status: str  # empty for masks that carry none
    reason: str = ""


def find_cases(model: Model, inputs: ShapeInputs, start: PathLike | None) -> dict[str, Source]:
    """Each case under a name that differs from all others, also as a file's name."""
    if isinstance(inputs, Mapping) and not isinstance(inputs, Segmentation):
        check_mapping(inputs, str, object, "inputs", "a mapping from case names to " + _WANTED)
        named = [(name, source) for name, item in inputs.items() for _, source in _sources(model, item, start)]
    else:
        many = isinstance(inputs, Iterable) and not isinstance(inputs, str | Segmentation)
        items = list(inputs) if many and isinstance(inputs, Iterable) else [inputs]
        named = [found for item in items for found in _sources(model, item, start)]
        repeats = Counter(name for name, _ in named)
        for index, (name, source) in enumerate(named):
            if not isinstance(source, Scan):
                named[index] = f"case_{index + 1}", source
            elif repeats[name] > 1:
                named[index] = f"{Path(source.image).absolute().parent.name}_{name}", source
    if not named:
        raise InputError("there are no scans or masks")
    names = [io.names.safe_file_name(name) for name, _ in named]
    names = names if len({name.casefold() for name in names}) == len(names) else distinct(names)
    return dict(zip(names, (source for _, source in named), strict=True))


def _sources(model: Model, item: object, start: PathLike | None) -> list[tuple[str, Source]]:
    if isinstance(item, Result | Segmentation):
        return [("", item)]
    if isinstance(item, Scan):
        return [(scan.name, scan) for scan in find_scans(item, model, start=start)]
    if not is_path(item):
        refuse_type(item, "inputs", _WANTED)
    path = Path(item)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if _holds_structures(model, path) or (path.is_file() and not is_manifest(path) and not start):
        return [(io.case_name(path), Scan(path))]
    # The search for scans finds label maps too, but no other kind of labels.
    labels = io.find_labels(path, points=False) if path.is_dir() and not is_series(path) else []
    apart = {one.absolute(): name for name, one in labels if _holds_structures(model, one) or _is_label_format(one)}
    try:
        scans = find_scans(path, model, start=start)
    except InputError:
        if not apart:
            raise
        scans = []
    scans = [scan for scan in scans if not any(map(Path(scan.image).is_relative_to, apart))]
    return [*((scan.name, scan) for scan in scans), *((name, Scan(one)) for one, name in apart.items())]


def _holds_structures(model: Model, path: Path) -> bool:
    """Whether this is a folder with one mask for each structure."""
    names = {match_key(io.case_name(file)) for file in volume_files(path)} if path.is_dir() else set()
    return any(match_key(structure.name) in names for structure in model.structures)


def _is_label_format(path: Path) -> bool:
    """Whether this is an RTSTRUCT, a DICOM SEG or one of Slicer's segmentations."""
    from fastseg.io.dicom.headers import read_header

    with suppress(InputError, OSError):  # the case fails when it is read
        if is_dicom_file(path):
            return read_header(path).kind == "labels"
        return is_volume_file(path) and not is_label_map(path)
    return False


def _holds_masks(model: Model, path: Path) -> bool:
    """By its format or its header, and else by its voxels."""
    if _holds_structures(model, path) or _is_label_format(path):
        return True
    return is_volume_file(path) and (bool(io.read_legend(path).origin) or holds_labels(path))


def masks_of(model: Model, source: Source) -> Masks:
    """Read a case's masks, or segment its scan."""
    if isinstance(source, Scan):
        if source.problem:
            raise InputError(source.problem)
        path = Path(source.image)
        if _holds_masks(model, path):
            source = io.read_labels(path, None, io.label_names(path))
        else:
            source = fit_scan(model, source, read_scan(model, source))
    if isinstance(source, Result):
        if source.later:
            raise InputError("it is a time series: give its frames one by one")
        return replace(masks_of(model, source.masks), status=source.status, reason=source.reason)
    found = {segment.structure: segment for segment in source.segments}
    pairs = partners(model.structures, list(found), by_value=not source.counted)
    if not pairs:
        wanted = listed(structure.name for structure in model.structures)
        raise InputError(f"it holds none of the model's structures ({wanted}), only {listed(source) or 'background'}")
    segments = {structure.name: found[other] for structure, other in pairs.items()}
    if model.tubular and (wall := model.structures[0]) in pairs:  # in a label map, the wall is only a ring
        segments[wall.name] = union(wall, list(segments.values()))
    return Masks(segments, source.grid, source.origin.status if source.origin else "")
