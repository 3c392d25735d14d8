"""Rebuild a benchmark set from its publisher's download. See public-sets.md."""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fastseg import io
from fastseg.core.errors import FastsegError, InputError
from fastseg.core.volume import Volume

Files = dict[str, Volume]
"""A case's volumes by the folder that each goes in: images, labels, and perhaps starts."""

SPLITS = json.loads(Path(__file__).with_name("splits.json").read_text())


def _find(download: Path, pattern: str) -> list[Path]:
    if not (found := sorted(download.rglob(pattern))):
        raise InputError(f"{download} holds no {pattern}")
    return found


def openkbp(download: Path, case: str) -> Files:
    """Each CSV lists the voxels that are not zero, by their flat index into a cube of 128."""
    folder = _find(download, f"pt_{int(case)}")[0]

    def column(name: str, number: int) -> np.ndarray:
        return np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1, usecols=number, ndmin=1)

    def volume(flat: np.ndarray) -> Volume:
        rows, columns, slices = np.loadtxt(folder / "voxel_dimensions.csv")
        return Volume(flat.reshape(128, 128, 128).transpose(1, 0, 2)[..., ::-1], np.diag([-columns, -rows, slices, 1]))

    image, labels = np.zeros(128**3, np.int16), np.zeros(128**3, np.uint8)
    image[column("ct", 0).astype(int)] = column("ct", 1).clip(0, 4095)
    for value, name in enumerate(("Mandible", "Brainstem"), 1):
        if (folder / f"{name}.csv").exists():
            labels[column(name, 0).astype(int)] = value
    return {"images": volume(image - 1000), "labels": volume(labels)}


def decathlon(download: Path, case: str) -> Files:
    parts = ("images", "labels")
    return {part: io.read_image(_find(download, f"{part}*/hippocampus_{case}.nii.gz")[0]) for part in parts}


def sunnybrook(download: Path, case: str) -> Files:
    """Pictures are numbered through the 20 phases of each slice in turn. The fuller phase is end-diastole."""

    def stacked(paths: list[Path]) -> np.ndarray:
        return np.stack([np.asarray(Image.open(path).convert("L")).T for path in paths], axis=-1)

    phases = defaultdict(list)
    for path in _find(download, f"Labels/*/{case}-IM-*.png"):
        phases[int(path.name.split("-")[-1][:4]) % 20].append(path)
    paths = max(phases.values(), key=lambda own: np.count_nonzero(stacked(own)))
    image = stacked([path.parents[2] / "Images" / path.parent.name / path.name for path in paths])
    labels, affine = (stacked(paths) > 0).astype(np.uint8), np.diag([-1.25, -1.25, 8, 1])

    start, middle = labels.copy(), len(paths) // 2
    start[..., 1:-1] = 0
    error = np.random.default_rng(list(case.encode())).normal(0, 2 / 1.25, 2)  # a click is some 2 mm off
    start[(*np.rint(np.argwhere(labels[..., middle]).mean(axis=0) + error).astype(int), middle)] = 1
    return {"images": Volume(image, affine), "labels": Volume(labels, affine), "starts": Volume(start, affine)}


@dataclass(frozen=True)
class PublicSet:
    read: Callable[[Path, str], Files]
    prefix: str
    modality: str
    labels: tuple[str, ...]
    licence: str


SETS = {
    "headneck": PublicSet(openkbp, "hn_", "CT", ("mandible", "brainstem"), "MIT"),
    "hippocampus": PublicSet(decathlon, "hippocampus_", "MR", ("anterior", "posterior"), "CC BY-SA 4.0"),
    "ventricle": PublicSet(sunnybrook, "", "MR", ("endocardium",), "CC0 1.0"),
}


def convert(name: str, download: Path, out: Path) -> list[str]:
    """Write the set in the Decathlon layout. Returns a line for each case that could not be converted."""
    public, problems = SETS[name], []
    for split, cases in SPLITS[name].items():
        for case in cases.split():
            try:
                for part, volume in public.read(download, case).items():
                    io.write_image(volume, out / f"{part}{split}" / f"{public.prefix}{case}.nii.gz")
            except (FastsegError, OSError) as error:
                problems.append(f"{case}: {error}")
    labels = {label: value for value, label in enumerate(("background", *public.labels))}
    description = {"licence": public.licence, "channel_names": {"0": public.modality}, "labels": labels}
    with io.atomic.replacing(out / "dataset.json", "data set description") as temporary:
        temporary.write_text(json.dumps({"name": name, **description, "file_ending": ".nii.gz"}, indent=2))
    return problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("download", type=Path, help="the unpacked download")
    parser.add_argument("out", type=Path, help="a new folder for the set")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists")
    sys.exit("\n".join(convert(**vars(arguments))) or 0)
