"""Reading and writing beside SimpleITK, and whether a scan's mask depends on the file that it came in."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy.ndimage import zoom

import fastseg
from benchmarks.harness import Context, seconds
from fastseg import io
from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.demo.examples import HEAD, TRAINING_SEEDS
from fastseg.phantoms.dicom import ct_slices, write_slices
from fastseg.phantoms.head import head


def first_head(context: Context) -> Case:
    if context.data is None:
        return head(100)
    first = [io.find_images(context.data / "headneck" / part)[0][1] for part in ("imagesTs", "labelsTs")]
    return io.dataset_from_pairs([first])[0]


def run(context: Context) -> dict:
    case, model = first_head(context), fastseg.load("headneck") if context.data else None
    with tempfile.TemporaryDirectory() as scratch:
        figures = {
            "small": _times(case, Path(scratch, "small")),
            "large": _times(enlarged(case, (128, 128, 48) if context.quick else (512, 512, 190)), Path(scratch, "big")),
        }
        image = case.image if model else head(100).image
        dice = dice_by_file(model or HEAD.train(HEAD.cases(TRAINING_SEEDS)), image, Path(scratch))
    same_mask = {"scan": "real" if model else "phantom", "files": len(dice), "lowest_dice": min(dice.values())}
    return figures | {"same_mask": same_mask}


def enlarged(case: Case, shape: tuple[int, ...]) -> Case:
    """With a scanner's noise, without which an interpolated scan would compress far better than a real one."""
    factors = np.divide(shape, case.image.shape)
    affine = case.image.affine @ np.diag([*1 / factors, 1])
    image = zoom(case.image.array.astype(np.int16).T, factors[::-1], order=1).T
    image += np.random.default_rng(0).integers(-15, 16, shape[::-1], np.int16).T
    masks = (zoom(mask.array.T, factors[::-1], order=0).T for mask in case.labels.values())
    segments = tuple(map(Segment.from_mask, (one.structure for one in case.labels.segments), masks))
    return Case(case.name, Volume(image, affine), Segmentation(Grid(image.shape, affine), segments))


def _times(case: Case, folder: Path) -> dict:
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
    return figures | _label_times(_clinical_set(image.grid), folder / "many", "40 structures")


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
