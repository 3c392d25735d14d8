"""One case's pictures, as a script: a page opened from disk may run the files beside it, but not fetch them."""

from __future__ import annotations

import hashlib
import json
from base64 import b64encode
from pathlib import Path
from typing import TypedDict

import numpy as np
from isal import isal_zlib

from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Volume
from fastseg.io import authorship
from fastseg.io.atomic import replacing
from fastseg.views.preview import Outline, Preview, central_voxel, fullest_slices, preview
from fastseg.views.report.greys import grey_levels, grey_sheets
from fastseg.views.report.profiles import Profile, diameter_profile
from fastseg.views.windows import scan_window, structure_window

MOST_VOXELS = 6_000_000  # about a megabyte on disk
PICTURE_FILE = "picture file"


class Header(TypedDict):
    """A comment on the first line of a case's file, which the table needs without the pictures."""

    digest: str  # of the masks: a verdict holds only for the masks that it was given on
    diameters: dict[str, float]  # the largest of each tube, in mm


def asset_folder(page: Path | str) -> Path:
    """The folder beside a page that holds its cases' pictures."""
    return Path(page).with_name(f"{Path(page).stem}_files")


def case_key(name: str) -> str:
    """A file name for a case, whatever letters its own name has."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:20]


def case_path(folder: Path, name: str) -> Path:
    """The file in a page's `asset_folder` that holds a case's pictures."""
    return folder / f"{case_key(name)}.js"


def remove_case(folder: Path, name: str) -> None:
    """Drop the pictures of an earlier run. A file that fastseg did not write stays."""
    if (path := case_path(folder, name)).is_file() and authorship.wrote(path, PICTURE_FILE):
        path.unlink()


def read_header(folder: Path, name: str) -> Header | None:
    """None if the case has no pictures that the page can show."""
    try:
        with case_path(folder, name).open(encoding="ascii") as file:
            return json.loads(file.readline()) if file.read(len(_opening(name))) == _opening(name) else None
    except (FileNotFoundError, ValueError):
        return None


def write_case(
    folder: Path,
    name: str,
    image: Volume | None,
    masks: Segmentation,
    reference: Segmentation | None = None,
    *,
    tube: bool | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one case's pictures for a report.

    Parameters
    ----------
    folder : Path
        The page's `asset_folder`.
    name : str
        The case, as `picture_name` gives it for its rows.
    image : Volume or None
        The scan. Without one, the page shows contours only.
    masks, reference : Segmentation
        The result, and what to compare it with, both on the scan's grid.
    tube : bool, optional
        Whether to measure diameters. By default they are measured for whatever looks like a tube.
    overwrite : bool
        Also replace a file that is not a case's pictures as fastseg wrote them.

    Returns
    -------
    Path
        The file written.

    Raises
    ------
    OutputError
        If the file cannot be written, or may not be replaced.
    """
    view = preview(image, masks, reference, most_voxels=MOST_VOXELS)
    profiles = {
        segment.name: profile
        for segment in (() if tube is False else masks.segments)
        if segment.inside.size
        and (profile := diameter_profile(segment, masks.grid, reference, view.grid, always=bool(tube)))
    }
    names = dict.fromkeys(outline.segment.name for outline in view.outlines)
    outlines = [_outline(outline) for outline in view.outlines]
    content = {
        "shape": view.grid.shape,
        "spacing": view.grid.spacing.tolist(),
        "focus": fullest_slices(view),
        "slices": _slice_numbers(view, masks),
        "grey": _grey(view),
        "outlines": outlines,
        "structures": [_structure(view, name, profiles.get(name)) for name in names],
    }
    header: Header = {
        "digest": _digest(masks),
        "diameters": {name: profile["largest"]["perpendicular"] for name, profile in profiles.items()},
    }
    script = f"{_opening(name)}{json.dumps(header)}\n{json.dumps(content, separators=(',', ':'))})\n"
    path = case_path(folder, name)
    with replacing(path, PICTURE_FILE, overwrite=overwrite) as temporary:
        temporary.write_text(script, "ascii")
    return path


def _opening(name: str) -> str:
    return f'receiveCase("{case_key(name)}",//'


def _grey(view: Preview) -> dict[str, object] | None:
    if view.values is None:
        return None
    levels = grey_levels(view.values, view.is_ct)
    return {
        "ct": view.is_ct,
        "levels": levels.tolist(),
        "window": scan_window(view.values, view.is_ct),
        "sheets": [b64encode(sheet).decode() for sheet in grey_sheets(view.values, levels)],
    }


def _outline(outline: Outline) -> dict[str, object]:
    segment = outline.segment
    return {
        "name": segment.name,
        "colour": outline.colour,
        "reference": outline.is_reference,
        "start": _start(segment),
        "shape": segment.inside.shape,
        "bits": b64encode(isal_zlib.compress(np.packbits(segment.inside).tobytes(), 1)).decode(),
    }


def _structure(view: Preview, name: str, profile: Profile | None) -> dict[str, object]:
    """How the page opens on a structure: inside it, at its widest if it is a tube, and in a window that suits it."""
    segments = [outline.segment for outline in view.outlines if outline.segment.name == name]
    result, truest = segments[0], segments[-1]
    agreed = Segment.from_mask(result.structure, result.inside & truest.within(result.box), _start(result))
    focus = central_voxel(agreed if agreed.inside.size else result)
    if profile:
        widest = profile["centres"][profile["peak"]]
        focus = widest if result.within(tuple(slice(at, at + 1) for at in widest)).any() else focus
    window = None if view.values is None else structure_window(view.values, truest, view.is_ct)
    return {"name": name, "focus": focus, "window": window, "profile": profile}


def _start(segment: Segment) -> list[int]:
    return [int(part.start) for part in segment.box]


def _digest(masks: Segmentation) -> str:
    digest = hashlib.sha256()
    for segment in masks.segments:
        digest.update(ascii((segment.name, _start(segment), segment.inside.shape)).encode())
        digest.update(np.packbits(segment.inside.T).tobytes())
    return digest.hexdigest()[:12]


def _slice_numbers(view: Preview, masks: Segmentation) -> list[tuple[int, int]]:
    """For each plane, the scan's own index of the first slice, and the step to the next."""
    to_scan = np.rint(np.linalg.solve(masks.grid.affine, view.grid.affine)).astype(int)
    axes = np.abs(to_scan[:3, :3]).argmax(axis=0)
    return [(int(to_scan[axis, 3]), int(to_scan[axis, plane])) for plane, axis in enumerate(axes)]
