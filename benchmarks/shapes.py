"""Shapes from existing masks: how near the surfaces lie, and the heart in diastole against systole."""

import numpy as np
from scipy.spatial import KDTree

import fastseg
from benchmarks.aam_common import data_sets, trained
from benchmarks.harness import seconds
from fastseg.analysis.shapes import compare_shapes
from fastseg.geometry.shape_fitting import fit_shapes
from fastseg.io.formats.meshes import surface
from fastseg.io.source import FLIP_LPS

TRAINING_CASES = 10


def gaps(shape, segment, grid):
    """The mean distance in voxels from the fitted surface to the mask's smooth surface, and the reverse."""
    vertices, faces = surface(segment, grid)
    shares = np.random.default_rng(0).dirichlet(np.ones(3), 24)
    own, true = (
        grid.to_voxels((shares @ corners).reshape(-1, 3))
        for corners in (shape.vertices[shape.faces], (vertices @ FLIP_LPS[:3, :3])[faces])
    )
    return [KDTree(b).query(a[:: len(a) // 2000 + 1])[0].mean() for a, b in ((own, true), (true, own))]


def on_masks(model, study, paths):
    figures = {}
    for structure in model.structures:
        found = []
        for case, path in paths.items():
            labels = fastseg.read_labels(path, names={one.value: one.name for one in model.structures})
            if structure.name in study[case]:
                found.append(gaps(study[case][structure.name], labels.segment(structure.name), labels.grid))
        figures[structure.name] = {"mean": np.mean(found, axis=0).tolist(), "worst": np.max(found, axis=0).tolist()}
    segments = {segment.name: segment for segment in labels.segments}
    return {
        "gap_voxels_to_mask_and_back": figures,
        "seconds_a_case": seconds(lambda: fit_shapes(model.shape_spaces, segments, labels.grid), 3),
    }


def heart(model, folder, output):
    """Each patient's first frame is the end of diastole, and the second the end of systole."""
    paths = {fastseg.io.case_name(path): path for path in sorted(folder.glob("labelsTs/*.nii.gz"))}
    rows = [
        {"case": case, "group": ("diastole", "systole")[index % 2], "subject": case.rpartition("_")[0]}
        for index, case in enumerate(paths)
    ]
    fastseg.io.tables.write_csv(output / "groups.csv", rows)
    study = fastseg.shapes(model, paths, output, groups=output / "groups.csv")
    rng, diastoles = np.random.default_rng(0), [study[case]["left_ventricle"] for case in list(paths)[::2]]
    halves = (np.array_split(rng.permutation(diastoles), 2) for _ in range(200))
    null = np.array(
        [compare_shapes(list(a), list(b), permutations=199, seed=k).p_shape for k, (a, b) in enumerate(halves)]
    )
    return on_masks(model, study, paths) | {
        "systole_against_diastole": {row["structure"]: row for row in study.comparison_rows()},
        "random_groups_with_p_to_0.05": float(np.mean(null <= 0.05)),
    }


def run(context):
    folder = next(iter(data_sets(context).values()))
    model, paths = trained(context, folder), {path.name: path for path in sorted(folder.glob("labelsTs/*.nii.gz"))}
    figures = {folder.name: on_masks(model, fastseg.shapes(model, paths), paths)}
    if not context.quick:
        model = fastseg.train("aam", context.data / "heart", preset="paper", cases=TRAINING_CASES)
        figures["heart"] = heart(model, context.data / "heart", context.scratch / "heart-shapes")
    return figures
