"""Reading and writing beside SimpleITK, and whether a scan's mask depends on the file that it came in."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import permutations, product
from pathlib import Path

import numpy as np

import fastseg
from benchmarks.example_models import example_model
from benchmarks.harness import Context, seconds
from fastseg import io
from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.demo.examples import HEAD
from fastseg.geometry.resampling import resampling_matrix, separable
from fastseg.phantoms.dicom import ct_slices, write_slices
from fastseg.phantoms.head import head

LARGE_SHAPE = (512, 512, 190)  # that of the AAM paper's scans


def first_head(context: Context) -> Case:
    if context.data is None:
        return head(100)
    first = [io.find_images(context.data / "headneck" / part)[0][1] for part in ("imagesTs", "labelsTs")]
    return io.dataset_from_pairs([first])[0]


def run(context: Context) -> dict:
    case, model = first_head(context), fastseg.load(example_model(context, HEAD) if context.quick else "headneck")
    with tempfile.TemporaryDirectory() as scratch:
        figures = {"small": _times(case, Path(scratch, "small"), many=False)}
        if not context.quick:
            figures["large"] = _times(enlarged(case, LARGE_SHAPE), Path(scratch, "large"), many=True)
        dice = dice_by_file(model, case.image, Path(scratch))
    same_mask = {"scan": "phantom" if context.quick else "real", "files": len(dice), "lowest_dice": min(dice.values())}
    return figures | {"same_mask": same_mask}


def upsampled(image: Volume, shape: tuple[int, ...]) -> Volume:
    """The same field of view in more voxels, with a scanner's noise so that the file compresses as a real one does."""
    ratios = np.divide(image.shape, shape)
    array = separable(image.array, list(map(resampling_matrix, image.shape, (ratios - 1) / 2, ratios, shape)))
    array += 12 * np.random.default_rng(0).standard_normal(shape, np.float32)
    placing = np.diag([*ratios, 1])
    placing[:3, 3] = (ratios - 1) / 2
    return Volume(np.asfortranarray(np.rint(array), np.int16), image.affine @ placing)


def enlarged(case: Case, shape: tuple[int, ...]) -> Case:
    image = upsampled(case.image, shape)
    return Case(case.name, image, io.as_segmentation(case.labels, image.grid))


def _times(case: Case, folder: Path, *, many: bool) -> dict:
    import SimpleITK as sitk

    series = write_slices(ct_slices(case.image), folder / "dicom")
    image = io.read_image(series)
    labels = Segmentation(image.grid, case.labels.segments)
    timed = partial(seconds, repeats=3)

    def compared(ours: partial, theirs: partial, peer_repeats: int = 3) -> dict:
        own, peer = timed(ours), seconds(theirs, peer_repeats, warm=peer_repeats > 1)
        return {"seconds": own, "simpleitk_seconds": peer, "speed_up": peer / own}

    def read_series(path: Path) -> sitk.Image:
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))

    figures: dict = {"shape": list(image.shape)}
    figures["read dicom"] = compared(partial(io.read_image, series), partial(read_series, series))
    for name, volume in (("image.nii.gz", image), ("mask.nii.gz", labels.labels)):
        ours, theirs = folder / name, folder / f"peer-{name}"
        write_theirs = partial(sitk.WriteImage, io.to_simpleitk(volume), theirs, True)
        sizes = compared(partial(io.write_image, Volume(volume.array, volume.affine), ours), write_theirs, 1)
        sizes |= {"megabytes": ours.stat().st_size / 1e6, "simpleitk_megabytes": theirs.stat().st_size / 1e6}
        figures[f"write {name}"] = sizes
        figures[f"read {name}"] = compared(partial(io.read_image, theirs), partial(sitk.ReadImage, theirs))
    figures |= _label_times(labels, folder / "labels", "labels")
    return figures | (_label_times(_clinical_set(image.grid), folder / "many", "40 structures") if many else {})


def _clinical_set(grid: Grid) -> Segmentation:
    """A synthetic body outline with 39 organs in it, some overlapping, as a planning system's structure set has."""
    shape, random = np.array(grid.shape), np.random.default_rng(0)
    ellipsoids = [(shape // 2, shape * (0.43, 0.31, 0.49))]
    ellipsoids += [(shape * random.uniform(0.3, 0.7, 3), shape * (0.04, 0.05, 0.1)) for _ in range(39)]
    segments = []
    for value, (centre, radii) in enumerate(ellipsoids, 1):
        axes = np.ogrid[tuple(slice(-int(radius), int(radius) + 1) for radius in radii)]
        inside = sum((axis / radius) ** 2 for axis, radius in zip(axes, radii, strict=True)) < 1
        segments.append(Segment.from_mask(Structure(f"organ {value}", value), inside, centre - radii.astype(int)))
    return Segmentation(grid, tuple(segments))


def _label_times(labels: Segmentation, path: Path, title: str) -> dict:
    figures, timed = {}, partial(seconds, repeats=3)
    for format in io.FORMATS:
        write = partial(io.write_labels, labels, path, format=format)
        own = {"write_seconds": timed(write)}
        if format not in ("stl", "obj"):
            own["read_seconds"] = timed(partial(io.read_labels, write()[0], labels.grid))
        figures[f"{title} as {format}"] = own
    return figures


def orientations(volume: Volume) -> Iterator[Volume]:
    """All 48 orders and directions of the axes."""
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        yield volume.aligned_to(volume.affine[:3, order] * signs)


def dice_by_file(model: fastseg.Model, image: Volume, folder: Path) -> dict[str, float]:
    """The worst structure's Dice against the original's result, for each format and orientation of a CT."""
    image = Volume(np.rint(image.array).astype(np.int16), image.affine)
    expected, dice = model.segment(image).masks, {}
    paths = [write_slices(ct_slices(image), folder / "series")]
    paths += [io.write_image(image, folder / f"scan{suffix}")[0] for suffix in (".nrrd", ".mha")]
    paths += [io.write_image(one, folder / f"{index}.nii.gz")[0] for index, one in enumerate(orientations(image))]
    for path in paths:
        found = io.as_segmentation(model.segment(path).masks, image.grid)
        dice[path.name] = min(one.dice(found.segment(one.name)) if one.voxels else 0.0 for one in expected.segments)
    return dice
