from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from fastseg import OutputError, io
from fastseg.core.palette import colour, hex_colour
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.views import report
from fastseg.views.preview import central_voxel, preview
from fastseg.views.report.greys import grey_levels, grey_sheets
from fastseg.views.windows import scan_window, structure_window
from tests.analysis.shapes import arch, boxes


def whole(view, index=0):
    return view.outlines[index].segment.within(tuple(map(slice, (0, 0, 0), view.grid.shape)))


def test_the_preview_is_the_same_for_any_order_of_axes():
    labels = boxes(((2, 3, 1), (6, 9, 4))).labels
    array = np.random.default_rng(0).uniform(0, 50, labels.shape) + 500.0 * labels.array
    directions = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])
    plain, turned = (
        preview(Volume(array, labels.affine).aligned_to(to), Segmentation.from_labels(labels.aligned_to(to)))
        for to in (np.eye(3), directions)
    )
    np.testing.assert_array_equal(plain.values, turned.values)
    np.testing.assert_array_equal(plain.values > 250, whole(turned))
    # The box is left, posterior and inferior in the patient: so low and to the right in each picture.
    assert np.argwhere(whole(plain)).min(axis=0).tolist() == [8, 15, 18]


@pytest.mark.parametrize("seed", range(12))
def test_thinned_masks_stay_on_their_voxels(seed):
    rng = np.random.default_rng(seed)
    lows = rng.integers(0, 30, (2, 3))
    labels = boxes(*((low, low + rng.integers(6, 20, 3)) for low in lows), shape=(50, 50, 50), spacing=(4, 5, 6)).labels
    labels = labels.aligned_to(np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3))
    view = preview(labels, Segmentation.from_labels(labels), most_voxels=3000)
    assert view.values.size <= 3000
    for index, outline in enumerate(view.outlines):
        np.testing.assert_array_equal(whole(view, index), view.values == outline.segment.structure.value)
    voxels = np.rint(labels.grid.to_voxels(view.grid.to_patient(np.argwhere(whole(view))))).astype(int)
    assert set(labels.array[tuple(voxels.T)]) == {1}


def test_a_curved_structure_opens_inside_itself():
    mask = arch()
    assert mask.array[tuple(central_voxel(Segmentation.from_labels(mask).segments[0]))]


def test_a_structure_has_one_colour_in_files_and_pictures(tmp_path):
    masks = boxes(((1, 1, 1), (4, 4, 4)), ((8, 8, 4), (12, 12, 8)))
    second = Segmentation(masks.grid, masks.segments[1:])
    (path,) = io.write_labels(second, tmp_path / "a.seg.nrrd")
    assert " ".join(f"{part:.3f}" for part in colour(2)).encode() in path.read_bytes()
    assert preview(None, second).outlines[0].colour == hex_colour(2) == "#497af2"


def test_each_structure_gets_a_window_that_suits_it():
    masks = boxes(((1, 1, 1), (8, 8, 8)), ((10, 10, 1), (20, 20, 8)))
    values = np.choose(masks.labels.array, [-1000.0, 1200.0, 30.0])
    values[12, 12, 3] = np.nan
    bone, brain = (structure_window(values, segment, is_ct=True) for segment in masks.segments)
    assert bone[0] < 40 < 1200 < bone[1]
    assert brain[0] < 30 < brain[1] < brain[0] + 200
    assert scan_window(np.full((3, 3, 3), np.nan), is_ct=False) == (0, 1)


@pytest.mark.parametrize(("value", "error"), [(-900, 20), (-90, 3), (25, 1.5), (35, 1.5), (300, 6), (1500, 30)])
def test_the_pictures_keep_soft_tissue_finely_and_bone_too(value, error):
    values = np.full((2, 8, 8), value, np.int16)
    levels = grey_levels(values, is_ct=True)
    (sheet,) = grey_sheets(values, levels)
    np.testing.assert_allclose(levels[np.asarray(Image.open(BytesIO(sheet)))], value, atol=error)


def test_a_report_replaces_only_its_own_files(tmp_path):
    page, rows = tmp_path / "index.html", [{"case": "a", "status": "ok"}]
    pictures = report.case_path(tmp_path, "a")
    for path in (page, pictures):
        path.write_text("mine")
    report.remove_case(tmp_path, "a")
    with pytest.raises(OutputError, match="overwrite"):
        report.write_page(page, rows, title="")
    with pytest.raises(OutputError, match="overwrite"):
        report.write_case(tmp_path, "a", None, boxes())
    assert page.read_text() == pictures.read_text() == "mine"
    report.write_page(page, rows, title="first", overwrite=True)
    assert "second" in report.write_page(page, rows, title="second").read_text()
