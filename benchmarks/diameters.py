"""Diameters of random synthetic vessel trees with sacs anywhere, and how single voxels change them."""

import time

import numpy as np
from scipy import ndimage

import fastseg
from fastseg.core.volume import Volume, bounding_box
from fastseg.phantoms.vessel_tree import vessel_tree

SEEDS = range(3000, 3200)  # the constants were set on other seeds


def roughened(mask, seed):
    """The mask with a fifth of the voxels on either side of its outlines changed at random, within their slices."""
    mask = mask.crop(tuple(slice(max(part.start - 2, 0), part.stop + 2) for part in bounding_box(mask.array)))
    cross = ndimage.generate_binary_structure(2, 1)[..., None]
    edge = ndimage.binary_dilation(mask.array, cross) ^ ndimage.binary_erosion(mask.array, cross)
    return Volume(mask.array ^ (edge & (np.random.default_rng(seed).random(edge.shape) < 0.2)), mask.affine)


def sizes(mask):
    tube = fastseg.measure(mask, threads=1)["label_1"].tube
    return (tube.perpendicular.largest_mm, tube.length_mm) if tube else (0.0, 0.0)


def run(context):
    errors, changes, times = {}, {}, []
    for seed in SEEDS[:10] if context.quick else SEEDS:
        mask, true = vessel_tree(seed)
        began = time.perf_counter()
        diameter, length = sizes(mask)
        times.append(time.perf_counter() - began)
        errors[seed] = diameter - true
        if seed % 4 == 0:
            rough = sizes(roughened(mask, seed))
            changes[seed] = abs(rough[0] - diameter), 100 * abs(rough[1] / length - 1)
    return {
        "trees": len(errors),
        "error_mm": {"mean": np.mean([*errors.values()]), "worst": max(map(abs, errors.values()))},
        "beyond_2_mm": {seed: error for seed, error in errors.items() if abs(error) > 2},
        "roughened": len(changes),
        "worst_change": dict(zip(("diameter_mm", "length_percent"), np.max([*changes.values()], axis=0), strict=True)),
        "beyond_1_mm_or_3_percent": {seed: both for seed, both in changes.items() if both[0] > 1 or both[1] > 3},
        "seconds_a_tree": np.median(times),
    }
