import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

import fastseg
from benchmarks.shapes import gaps
from fastseg import io
from fastseg.analysis.shapes import compare_shapes
from fastseg.cli import main
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.isosurface import even_surface
from fastseg.geometry.shape_fitting import fit_shapes
from fastseg.geometry.shape_space import Shape, ShapeSpace, face_areas
from fastseg.kernels.matching import mutual_nearest
from tests.analysis.shapes import positions

(X, Y, Z), AFFINE = positions((56, 56, 64), (1.5, 1.5, 2))
BULGE_AT = np.array([14, 0, 6.0])


def egg(axes=(14, 10, 22), bulge=0.0):
    """About the distance inside an egg that is bent, so that no two of its sides are alike."""
    taper = 1 + Z / 70
    inner = 1 - np.sqrt((X / axes[0] / taper) ** 2 + ((Y - Z**2 / 80) / axes[1] / taper) ** 2 + (Z / axes[2]) ** 2)
    squares = (X - BULGE_AT[0]) ** 2 + (Y - BULGE_AT[1]) ** 2 + (Z - BULGE_AT[2]) ** 2
    return Volume(12 * inner + bulge * np.exp(-squares / 72), AFFINE)


@pytest.fixture(scope="module")
def space():
    """Its one mode widens the egg."""
    vertices, faces = even_surface(Volume(egg().array[::2, ::2, ::2], AFFINE * [2, 2, 2, 1]))
    return ShapeSpace.of(vertices, faces, vertices[None] * [0.1, 0, 0])


def fitted(space, field, motion=None):
    segment = Segment.from_mask(Structure("egg", 1), field.array > 0)
    grid = Volume(field.array, AFFINE if motion is None else motion @ AFFINE).grid
    return fit_shapes({"egg": space}, {"egg": segment}, grid)["egg"]


def volume_ml(shape):
    return (face_areas(shape.vertices, shape.faces) * shape.vertices[shape.faces[:, 0]]).sum() / 3000


def test_the_nearest_points_are_found_both_ways():
    first, second = (np.random.default_rng(n).normal(size=(n, 6)).astype(np.float32) for n in (37, 101))
    forward, backward = np.zeros(37, np.int32), np.zeros(101, np.int32)
    mutual_nearest(first, second.T.copy(), forward, backward)
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    assert (forward.tolist(), backward.tolist()) == (distances.argmin(1).tolist(), distances.argmin(0).tolist())


def test_a_score_counts_standard_deviations(space):
    scores = [fitted(space, egg((14 * (1 + 0.1 * k), 10, 22))).scores[0] for k in (-2, 0, 2)]
    assert np.abs(np.diff(scores)) == pytest.approx([2, 2], abs=0.45)
    assert Shape(space.mean, space.surface([1.5]), space).scores == pytest.approx([1.5])


def test_vertices_follow_the_anatomy_however_it_lies(space):
    motion = np.eye(4)
    motion[:3] = np.column_stack([1.3 * Rotation.from_euler("xz", [40, 130], degrees=True).as_matrix(), [5, -90, 300]])
    upright, turned = fitted(space, egg()), fitted(space, egg(), motion)
    assert np.linalg.norm(turned.aligned - upright.aligned, axis=1).mean() < 1
    assert turned.size_mm == pytest.approx(1.3 * upright.size_mm, rel=0.01)


def test_a_planted_bulge_is_found_in_its_place(space):
    rng = np.random.default_rng(0)
    plain, bulged = ([fitted(space, egg(rng.normal((14, 10, 22), 0.4), b)) for _ in range(6)] for b in (0, 3))
    found = compare_shapes(plain, bulged, permutations=999)
    distances = np.linalg.norm(np.mean([shape.vertices for shape in plain], axis=0) - BULGE_AT, axis=1)
    assert found.p_shape < 0.01
    assert distances[found.difference_mm.argmax()] < 5
    assert found.p_vertices[found.difference_mm.argmax()] < 0.05
    assert distances[(found.p_vertices < 0.05) & (found.difference_mm > 0)].mean() < 9


@pytest.mark.parametrize("paired", [False, True])
def test_random_groups_give_uniform_p_values(space, paired):
    rng, found = np.random.default_rng(1), []
    waves = np.sin(space.mean @ rng.normal(0, 0.1, (3, 8))).T[..., None] * space.normals(space.mean)
    for seed in range(150):
        weights = rng.normal(size=(22, 8)) + paired * np.tile(rng.normal(0, 3, (11, 8)), (2, 1))
        shapes = [Shape(vertices, vertices, space) for vertices in space.mean + np.tensordot(weights, waves, 1) / 4]
        one = compare_shapes(shapes[:11], shapes[11:], [*range(11)] * 2 * paired, permutations=199, seed=seed)
        found.append([one.p_shape, one.p_size, one.p_vertices.min()])
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(found)) > 0.01


@pytest.mark.parametrize("method", ["aam", "asm"])
def test_surfaces_lie_on_the_final_masks(method, aam_model, asm_model, workspace):
    model = {"aam": aam_model, "asm": asm_model}[method]
    start = workspace / "start.nii.gz" if model.tubular else None
    result = model.segment(workspace / ("cta.nii.gz" if model.tubular else "ct.nii.gz"), start=start, threads=1)
    assert list(result.shapes) == list(result.masks)
    for name, shape in result.shapes.items():
        space, voxels = model.shape_spaces[name], result.image.grid.to_voxels(shape.vertices)
        assert space.modes.shape == (len(space.variances), *shape.vertices.shape) and len(shape.scores) > 1
        np.testing.assert_allclose(
            np.tensordot(space.modes, space.modes, ([1, 2], [1, 2])), np.eye(len(space.modes)), atol=1e-6
        )
        assert max(gaps(shape, result.masks.segment(name), result.image.grid)) < 0.5
        inside = ndimage.map_coordinates(result.masks[name].array, voxels.T, float, 1, "grid-constant")
        assert np.abs(inside - 0.5).mean() < 0.1
        assert volume_ml(shape) == pytest.approx(result.volumes_ml[name], rel=0.08)
        assert np.abs(shape.scores[:2]).max() < 5


def test_the_command_takes_scans_and_masks_and_compares_groups(workspace, tmp_path, capsys):
    masks = sorted((workspace / "data/headneck/labelsTr").iterdir())[:4]
    (tmp_path / "bad.nii.gz").write_bytes(b"no image")
    rows = "".join(f"{path.name};{group}\r\n" for path, group in zip(masks, ["=a", "b", "=A ", "b"], strict=True))
    (tmp_path / "groups.csv").write_text(f"Case;Group\r\n{rows}gone;b\r\n", encoding="utf-8-sig")
    inputs, out = [*masks, workspace / "ct.nii.gz", tmp_path / "bad.nii.gz"], tmp_path / "out"
    command = ["shapes", workspace / "headneck.h5", *inputs, "-o", out, "--groups", tmp_path / "groups.csv"]
    assert main([*map(str, command), "--threads", "1"]) == 1
    *table, bad = io.tables.read_csv(out / "shapes.csv")
    assert len(table) == 10 and all(float(row["mode_1"]) and float(row["size_mm"]) for row in table)
    assert (bad["case"], bad["status"]) == ("bad", "failed")
    meshes = [path.read_text().splitlines() for path in out.glob("*.obj")]
    assert len(meshes) == 5 and len({tuple(line for line in mesh if line[0] in "of") for mesh in meshes}) == 1
    assert [(row["first"], row["second_cases"]) for row in io.tables.read_csv(out / "comparison.csv")] == [
        ("=a", "2")
    ] * 2
    assert (out / "comparison.png").stat().st_size > 10_000
    assert "not among the inputs: gone" in capsys.readouterr().err

    (out / "ct.obj").write_text("a user's mesh")
    assert main(list(map(str, command))) == 2
    assert (out / "ct.obj").read_text() == "a user's mesh"


def test_groups_must_be_two(aam_model, workspace):
    with pytest.raises(fastseg.InputError, match="two groups, not 1: a; no input is called other"):
        fastseg.shapes(aam_model, workspace / "labels", groups={"head_100": "a", "other": "b"})


def test_specks_and_empty_masks_do_not_break_it(aam_model, asm_model):
    speck = np.zeros((9, 9, 9), bool)
    speck[4, 4, 4] = True
    for model in (aam_model, asm_model):
        masks = {one.name: Volume(speck & (index == 0), np.eye(4)) for index, one in enumerate(model.structures)}
        found, absent = fastseg.shapes(model, io.as_segmentation(masks), threads=1).rows
        assert np.isfinite(found["distance_mm"]) and found["size_mm"] < 1 and absent["status"] == "absent"
