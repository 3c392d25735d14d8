"""One case's pictures, as a script: a page opened from disk may run the files beside it, but not fetch them."""

from __future__ import annotations

import hashlib
import json
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.io.atomic import replacing
from fastseg.views.preview import Preview, colour, preview

LONGEST_SIDE = 180  # slices are stacked into one picture, and a browser's canvas ends at 32,767 rows
JPEG_QUALITY = 82


def asset_folder(page: Path | str) -> Path:
    """The folder beside a page that holds its cases' pictures."""
    return Path(page).with_name(f"{Path(page).stem}_files")


def case_key(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:20]


def case_path(folder: Path, name: str) -> Path:
    return folder / f"{case_key(name)}.js"


def remove_case(folder: Path, name: str) -> None:
    """Drop the pictures of an earlier run."""
    case_path(folder, name).unlink(missing_ok=True)


def write_case(
    folder: Path,
    name: str,
    image: Volume | None,
    masks: Segmentation,
    reference: Segmentation | None = None,
    *,
    tube: bool | None = None,
) -> Path:
    """Write a case's pictures, with diameter profiles if `tube`: by default, for whatever looks like a tube."""
    view = preview(image, masks, reference, longest=LONGEST_SIDE)
    content = {
        "shape": view.grey.shape,
        "spacing": view.grid.spacing.tolist(),
        "focus": view.focus,
        "slices": _slice_numbers(view, masks),
        "grey": None if image is None else _jpeg(view.grey.reshape(-1, view.grey.shape[2])),
        "outlines": [
            {
                "name": outline.name,
                "colour": outline.colour,
                "reference": outline.is_reference,
                "bits": b64encode(isal_zlib.compress(np.packbits(outline.mask).tobytes(), 1)).decode(),
            }
            for outline in view.outlines
        ],
        "profiles": [] if tube is False else _profiles(view, masks, reference, always=bool(tube)),
    }
    path = case_path(folder, name)
    with replacing(path) as temporary:
        temporary.write_text(f'receiveCase("{case_key(name)}",{json.dumps(content, separators=(",", ":"))})\n', "ascii")
    return path


def _jpeg(grey: np.ndarray) -> str:
    from PIL import Image

    buffer = BytesIO()
    Image.fromarray(grey).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return b64encode(buffer.getvalue()).decode()


def _slice_numbers(view: Preview, masks: Segmentation) -> list[tuple[int, int]]:
    """For each plane, the scan's own index of the first slice, and the step to the next."""
    to_scan = np.rint(np.linalg.solve(masks.grid.affine, view.grid.affine)).astype(int)
    axes = np.abs(to_scan[:3, :3]).argmax(axis=0)
    return [(int(to_scan[axis, 3]), int(to_scan[axis, plane])) for plane, axis in enumerate(axes)]


def _profiles(
    view: Preview, masks: Segmentation, reference: Segmentation | None, *, always: bool
) -> list[dict[str, Any]]:
    from fastseg.geometry.tube import measure_tube

    profiles = []
    for index, segment in enumerate(masks.segments):
        if not segment.inside.size:
            continue
        tube = measure_tube(segment, masks.grid)
        if not always and not tube.is_tubular:
            continue
        curves = {"perpendicular": tube.perpendicular.profile_mm, "in slice": tube.in_slice.profile_mm}
        if reference and segment.name in reference and reference.segment(segment.name).inside.size:
            true = measure_tube(reference.segment(segment.name), masks.grid, tube.axis)
            nearest = np.linalg.norm(tube.centre_line[:, None] - true.centre_line, axis=2).argmin(axis=1)
            curves["reference"] = true.perpendicular.profile_mm[nearest]
        profiles.append(
            {
                "name": segment.name,
                "colour": colour(index),
                "along": tube.along_mm.round(1).tolist(),
                "centres": np.rint(view.grid.to_voxels(tube.centre_line)).astype(int).tolist(),
                "curves": {label: widths.round(1).tolist() for label, widths in curves.items()},
            }
        )
    return profiles
