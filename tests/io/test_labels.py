"""Label maps, folders of masks, Slicer's files, starts and meshes."""

import json
from collections import Counter
from contextlib import suppress

import nibabel
import nrrd
import numpy as np
import pytest

from benchmarks.files import orientations
from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from tests.fuzzing import mutations
from tests.io.samples import (
    OBLIQUE,
    SHAPE,
    affine,
    assert_same,
    assert_same_masks,
    masks,
    refusal,
    scan,
    series_with_masks,
)

GRID = scan().grid
LABELS = masks(GRID)
BOX = (slice(0, 20), slice(0, 17), slice(1, 7))


def saved(volume, path):
    return io.write_image(volume, path)[0]


def test_masks_stored_as_floats_or_with_a_slope_are_rounded(tmp_path):
    image = nibabel.Nifti1Image(LABELS.labels.array, OBLIQUE)
    image.header.set_slope_inter(0.99998, 0)
    image.to_filename(tmp_path / "slope.nii")
    floats = np.where(LABELS.labels.array, LABELS.labels.array - 1e-4, np.nan)
    for path in (tmp_path / "slope.nii", saved(Volume(floats, OBLIQUE), tmp_path / "floats.nii")):
        found = io.read_labels(path, names={1: "ring"})
        assert list(found) == ["ring", "label_2"]
        assert_same(found.labels, LABELS.labels)


def test_an_image_is_not_taken_for_labels(tmp_path):
    assert "not a label map" in refusal(io.read_labels, saved(scan(), tmp_path / "a.nii"))


def test_labels_on_another_grid_of_the_same_space_are_resampled(tmp_path):
    finer = OBLIQUE @ [[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 1, 0], [0, 0, 0, 1]]
    doubled = Volume(LABELS.labels.array.repeat(2, 0).repeat(2, 1), finer)
    for volume in [*orientations(LABELS.labels), LABELS.labels.crop(BOX), doubled]:
        found = io.read_labels(saved(volume, tmp_path / "a.nii"), GRID)
        np.testing.assert_array_equal(found.labels.array, LABELS.labels.array)
        assert bool(found.notes) == (volume is doubled)


@pytest.mark.parametrize("change", [np.diag([0.5, 0.5, 0.5, 1]), np.eye(4) + np.diag([9], 3), np.diag([-1, 1, 1, 1])])
def test_labels_in_another_space_are_refused(tmp_path, change):
    path = saved(Volume(LABELS.labels.array, OBLIQUE @ change), tmp_path / "a.nii")
    assert "same space" in refusal(io.read_labels, path, GRID)


def test_a_folder_of_masks_keeps_overlaps_and_takes_known_values(tmp_path):
    saved(Volume(LABELS["Brain Stem"].array * np.uint8(255), OBLIQUE), tmp_path / "BRAIN_STEM.nii.gz")
    saved(LABELS["Gl/Parótida"].crop(BOX), tmp_path / "A gland.nrrd")
    (tmp_path / "._BRAIN_STEM.nii.gz").write_bytes(b"\0\5\26\7")
    for grid in (GRID, None):
        found = io.read_labels(tmp_path, grid, {1: "brainstem"})
        assert [(one.name, one.structure.value) for one in found.segments] == [("A gland", 3), ("brainstem", 1)]
        assert_same(found["brainstem"], LABELS["Brain Stem"])
        assert_same(found["A gland"], LABELS["Gl/Parótida"])
    saved(LABELS.labels, tmp_path / "both.nii")
    assert "both has 2 values" in refusal(io.read_labels, tmp_path)


def test_seg_nrrd_round_trip_with_overlap_names_and_colours(tmp_path):
    (path,) = io.write_labels(LABELS, tmp_path / "a.seg.nrrd")
    assert_same_masks(io.read_labels(path), LABELS)
    array, header = nrrd.read(str(path))
    for index, name in enumerate(LABELS):
        layer, value = (int(header[f"Segment{index}_{key}"]) for key in ("Layer", "LabelValue"))
        np.testing.assert_array_equal(array[layer] == value, LABELS[name].array)
    assert header["Segment0_Color"] != header["Segment1_Color"]
    assert "Brain Stem: " in io.describe(path)


def test_seg_nrrd_with_layers_a_crop_and_other_values(tmp_path):
    layers = [LABELS[name].crop(BOX) for name in LABELS]
    fields = {"Segment0_Name": "Brain Stem", "Segment0_Layer": 1, "Segment0_LabelValue": 7}
    fields |= {"Segment1_Name": "Gl/Parótida", "Segment1_Layer": 0, "Segment1_LabelValue": 7}
    array = 7 * np.uint8([layers[1].array, layers[0].array])
    io.formats.nrrd.write_arrays([array], ["list", *["domain"] * 3], layers[0].affine, tmp_path / "a.seg.nrrd", fields)
    assert_same_masks(io.read_labels(tmp_path / "a.seg.nrrd", GRID), LABELS)
    np.testing.assert_array_equal(io.read_start(tmp_path / "a.seg.nrrd", GRID).array, LABELS.labels.array > 0)


def test_a_start_must_be_on_the_grid_and_not_empty(tmp_path):
    turned = LABELS.labels.aligned_to(np.eye(3)[::-1])
    start = io.read_start(saved(turned, tmp_path / "a.nii"), GRID)
    np.testing.assert_array_equal(start.array, LABELS.labels.array > 0)
    for other in (LABELS.labels.crop(BOX), Volume(LABELS.labels.array, OBLIQUE @ (np.eye(4) + np.diag([1], 3)))):
        assert "another grid" in refusal(io.read_start, saved(other, tmp_path / "a.nii"), GRID)
    assert "empty" in refusal(io.read_start, saved(Volume(np.zeros(SHAPE), OBLIQUE), tmp_path / "a.nii"), GRID)


def markups(system, **extra):
    points = [{"position": [1, -2.5, 3]}, {"position": [0, 0, 0], "positionStatus": "undefined"}]
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": points, **extra}]})


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.mrk.json", markups("RAS"), [1, -2.5, 3]),
        ("a.MRK.JSON", "\ufeff" + markups("LPS"), [-1, 2.5, 3]),
        ("a.mrk.json", markups("RAS", coordinateUnits="um"), [0.001, -0.0025, 0.003]),
        ("a.fcsv", "# CoordinateSystem = LPS\r\n1,1,-2.5,3,0,0,0,1,1,1,0,F-1,,\r\n\r\n", [-1, 2.5, 3]),
        ("a.fcsv", "\ufeff# CoordinateSystem = 1,,,\n1,1,-2.5,3\n,,,\n", [-1, 2.5, 3]),
        (
            "a.fcsv",
            "# CoordinateSystem = 0\n1,1,-2.5,3,0,0,0,1,1,1,0,a,,,2,0\n2,0,0,0,0,0,0,1,1,1,0,b,,,0,0",
            [1, -2.5, 3],
        ),
        ("a.fcsv", '# name = old\n"left, front",1,-2.5,3,1,1\n', [1, -2.5, 3]),
    ],
)
def test_markups(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(text.encode())
    np.testing.assert_allclose(io.read_start(tmp_path / name, GRID), [expected])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.fcsv", "# CoordinateSystem = 2\n1,1,2,3", "RAS or LPS"),
        ("a.fcsv", "# name\n1;1,5;2,5;3,5", "line 2"),
        ("a.fcsv", "1,1,nan,3", "not finite"),
        ("a.mrk.json", '{"markups": []}', "no points"),
        ("a.mrk.json", '{"labels": []}', "not a Slicer markups file"),
    ],
)
def test_bad_markups(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(io.read_points, tmp_path / name)


@pytest.mark.parametrize("matrix", [affine(), OBLIQUE @ np.diag([1, -1, 1, 1])])
def test_meshes_are_closed_outward_and_in_lps(tmp_path, matrix):
    x, y, z = np.indices((30, 30, 12))
    ball = np.sqrt((x - 14.2) ** 2 + (y - 15) ** 2 + 4 * (z - 5.5) ** 2) < 10
    noise = np.random.default_rng(0).random(ball.shape) < 0.4
    labels = masks(Volume(ball, matrix).grid, **{"../ball": ball, "noise": noise, "absent": ball & False})
    paths = io.write_labels(labels, tmp_path / "a.stl")
    assert [path.name for path in paths] == ["a__ball.stl", "a_noise.stl", "a_absent.stl"]
    stl = [np.frombuffer(path.read_bytes(), [("n", "3f4"), ("v", "f4", (3, 3)), ("", "u2")], -1, 84) for path in paths]
    volumes = np.linalg.det(stl[0]["v"].astype(float)) / 6000
    assert volumes.sum() == pytest.approx(ball.sum() * labels.grid.voxel_ml, rel=0.02)
    centre = volumes @ stl[0]["v"].sum(axis=1) / 4 / volumes.sum()
    np.testing.assert_allclose(centre * (-1, -1, 1), labels.grid.to_patient(np.argwhere(ball).mean(axis=0)), atol=0.1)

    lines = [line.split() for line in io.write_labels(labels, tmp_path / "a.obj")[0].read_text().splitlines()]
    vertices, faces = (np.array([line[1:] for line in lines if line[0] == kind], float) for kind in "vf")
    np.testing.assert_allclose(vertices[faces.astype(int) - 1], np.concatenate(stl)["v"], atol=1e-3)
    edges = Counter(zip(faces.ravel(), np.roll(faces, 1, axis=1).ravel(), strict=True))
    assert all(count == 1 == edges[end, start] for (start, end), count in edges.items())


def test_output_names(tmp_path):
    assert io.output_paths("a.b", "seg.nrrd")[0].name == "a.b.seg.nrrd"
    assert io.output_paths("a.dcm", "rtstruct")[0].name == "a.dcm"
    assert [path.name for path in io.output_paths("a.stl", None, ["x/y", "x:y"])] == ["a_x_y.stl", "a_x_y (2).stl"]
    for name, format in [("a.dcm", None), ("a.txt", None), ("a.nii", "nrrd"), ("a", "png"), ("a.seg.dcm", "rtstruct")]:
        with pytest.raises(InputError, match="format"):
            io.write_labels(LABELS, tmp_path / name, format=format)
    for names in ({"liver": "Liver"}, {"brainstem": "Gl/Parótida"}):
        with pytest.raises(InputError, match="name"):
            io.write_labels(LABELS, tmp_path / "a.seg.nrrd", names=names)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "a.seg.nrrd", "a.mha", "a.rtstruct.dcm", "a.seg.dcm", "0003.dcm", "a.json", "a.fcsv"]
)
def test_damaged_files_give_a_result_or_an_input_error(tmp_path, name):
    labels, path = series_with_masks(tmp_path), tmp_path / name
    if path.suffix in (".json", ".fcsv"):
        path.write_text(markups("LPS") if path.suffix == ".json" else "# CoordinateSystem = LPS\n1,1,-2.5,3\n")
    elif not path.exists():
        io.write_labels(labels, path)
    within = {"a.nii": 352, "a.rtstruct.dcm": 3000, "0003.dcm": 900}.get(name)
    for damaged in mutations(path.read_bytes(), np.random.default_rng(0), 40, within):
        path.write_bytes(damaged)
        with suppress(InputError):
            assert io.read_image(tmp_path if name == "0003.dcm" else path).array.ndim == 3
        with suppress(InputError):
            start = io.read_start(path, labels.grid)
            assert start.shape == SHAPE or np.isfinite(start).all()
