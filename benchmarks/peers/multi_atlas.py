"""Multi-atlas segmentation: each atlas is registered to the scan by greedy, and votes where it resembles the scan."""

import io

import numpy as np
import SimpleITK as sitk
from picsl_greedy import GreedyFloat3D
from scipy import ndimage
from skimage.feature import match_template

from fastseg import Volume
from fastseg.core.modality import looks_like_ct
from fastseg.io import to_simpleitk

ATLASES = 10
MARGIN = 0.2  # round an atlas's labels, as a share of their size
TEMPLATE_VOXELS = 16  # across an atlas, when it is looked for in a whole scan
FEWEST_SLICES = 16
STEPS = (
    "-a -dof 12 -ia-identity -i scan atlas -m NCC 2x2x2 -n 50x25x10 -o affine",
    "-it affine -i scan atlas -m NCC 2x2x2 -n 50x25x10 -o warp",
    "-rf scan -rm atlas moved_atlas -ri NN -rm labels moved_labels -r warp affine",
)


def _scaled(image):
    """Grey values from 0 to 1. CT is windowed from fat to bone."""
    window = (-200, 800) if looks_like_ct(image) else np.quantile(image.array, [0.01, 0.99])
    return Volume(np.interp(image.array, window, [0, 1]).astype(np.float32), image.affine)


def _for_greedy(volume, centre):
    """The volume as ITK holds it, with voxel `centre` at the origin, and enough slices for greedy's pyramid."""
    affine = volume.affine.copy()
    affine[:3, 3] = -affine[:3, :3] @ centre
    padded = np.pad(volume.array, [(0, max(FEWEST_SLICES - size, 0)) for size in volume.shape], mode="edge")
    return to_simpleitk(Volume(padded.astype(np.float32), affine))


def _coarse(image, step):
    ratios = image.spacing / step
    return ndimage.zoom(ndimage.uniform_filter(image.array, np.ceil(1 / ratios).astype(int)), ratios, order=1)


def _contrast(array):
    detail = array - ndimage.gaussian_filter(array, 2)
    return detail / np.sqrt(ndimage.gaussian_filter(detail**2, 2) + 1e-3)


class MultiAtlas:
    """Call it with a scan, whose array axes must run as those of the training `cases` do, to get its label map."""

    def __init__(self, cases, threads):
        self.threads, self.atlases, cores = threads, [], []
        for case in cases:
            image, labels = _scaled(case.image), case.labels.labels
            points = labels.grid.to_patient(np.argwhere(labels.array))
            margin = MARGIN * np.ptp(points, axis=0).mean()
            # An atlas reaches beyond the scan's region, so that its cut edges do not mislead the registration.
            core, box = labels.grid.box_around(points, margin), labels.grid.box_around(points, 3 * margin)
            middle = [(inner.start + inner.stop - 1) / 2 - outer.start for inner, outer in zip(core, box, strict=True)]
            self.atlases.append([_for_greedy(volume.crop(box), middle) for volume in (image, labels)])
            cores.append(image.crop(core))
        self.extent = np.max([core.shape * core.spacing for core in cores], axis=0)
        self.step = self.extent.mean() / TEMPLATE_VOXELS
        self.templates = [_coarse(core, self.step) for core in cores]
        self.values = np.unique([segment.structure.value for case in cases for segment in case.labels.segments])

    def __call__(self, scan):
        scan = _scaled(scan)
        centre = self._locate(scan)
        ends = centre + np.outer([-0.5, 0.5], self.extent / scan.spacing)
        first, last = np.rint(ends).clip(0, scan.shape).astype(int)
        region = scan.crop(box := tuple(map(slice, first.tolist(), last.tolist())))
        contrast, votes = _contrast(region.array), np.zeros((1 + len(self.values), *region.shape), np.float32)
        values = np.append(0, self.values)
        for atlas in self.atlases:
            moved, labels = self._register(region, centre - first, *atlas)
            weights = (ndimage.gaussian_filter((_contrast(moved) - contrast) ** 2, 1.5) + 0.05) ** -2
            votes += weights * np.equal.outer(values, labels)
        found = np.zeros(scan.shape, np.min_scalar_type(values.max()))
        found[box] = values[votes.argmax(axis=0)]
        return found

    def _locate(self, scan):
        """The voxel about which the atlases correlate best with the scan."""
        coarse = _coarse(scan, self.step)
        padded = np.pad(coarse, TEMPLATE_VOXELS, mode="edge")
        scores = sum(match_template(padded, template, pad_input=True) for template in self.templates)
        # Most of an atlas must lie within the scan.
        inset = np.minimum(0.35 * self.extent / self.step, np.subtract(coarse.shape, 1) / 2).astype(int)
        scores = scores[tuple(slice(side, -side) for side in TEMPLATE_VOXELS + inset)]
        peak = inset + np.unravel_index(scores.argmax(), scores.shape)
        return np.multiply(peak, np.subtract(scan.shape, 1)) / np.maximum(np.subtract(coarse.shape, 1), 1)

    def _register(self, region, centre, atlas, labels):
        """An atlas's grey values and labels on the region's grid."""
        images = {"scan": _for_greedy(region, centre), "atlas": atlas, "labels": labels}
        images |= dict.fromkeys(["affine", "warp", "moved_atlas", "moved_labels"])
        greedy = GreedyFloat3D()
        for step in STEPS:
            new = {name: images.pop(name) for name in step.split() if name in images}
            greedy.execute(f"-threads {self.threads} -V 0 {step}", out=io.StringIO(), **new)
        unpadded = tuple(map(slice, region.shape))
        return [sitk.GetArrayFromImage(greedy[name]).T[unpadded] for name in ("moved_atlas", "moved_labels")]
