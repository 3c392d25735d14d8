"""The plugin's logic, which needs neither napari nor a screen."""

import json

import numpy as np
import pytest

import fastseg
from fastseg import InputError, OutputError, io
from fastseg.cli import main
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.napari.painting import Stroke, painted
from fastseg.napari.session import BOUNDARY, Click, ScanFiles, Session, open_scan
from fastseg.napari.training_set import CaseExistsError, add_case
from fastseg.phantoms.dicom import ct_slices, write_slices
from tests.analysis.shapes import boxes


def stroke_on(masks, place, value):
    after = masks.labels.array.copy()
    after[place] = value
    return Stroke.between(masks.labels.array, after), after


def scan_of(masks):
    noise = np.random.default_rng(0).normal(0, 9, masks.grid.shape)
    return Volume((noise + 100 * masks.labels.array).astype(np.int16), masks.grid.affine)


@pytest.mark.parametrize("seed", range(20))
def test_painting_masks_is_painting_their_label_map(seed):
    rng = np.random.default_rng(seed)
    masks = boxes(((1, 1, 1), (9, 9, 6)), ((9, 9, 4), (20, 20, 10)))
    for _ in range(4):
        low = rng.integers(0, 11, 3)
        stroke, expected = stroke_on(masks, tuple(map(slice, low, low + rng.integers(1, 12, 3))), rng.integers(4))
        masks = painted(masks, stroke) if stroke else masks
        np.testing.assert_array_equal(masks.labels.array, expected)
        assert sum(segment.voxels for segment in masks.segments) == np.count_nonzero(expected)


def test_a_wall_keeps_holding_its_lumen():
    ring = boxes(((2, 2, 2), (12, 12, 8)), ((5, 5, 2), (9, 9, 8)))
    wall = Segment.from_mask(Structure("wall", 1), ring.labels.array)
    masks = Segmentation(ring.grid, (wall, ring.segments[1]))
    for place, value, expected in (((15, 15, 3), 2, [1, 1]), ((6, 6, 3), 1, [1, 0]), ((7, 7, 3), 0, [0, 0])):
        masks = painted(masks, stroke_on(masks, place, value)[0])
        assert [mask.array[place] for mask in masks.values()] == expected
    assert masks["wall"].array[8, 8, 3]


def test_a_saved_result_is_corrected_with_its_names_and_paint(tmp_path, aam_model, head_case):
    result = aam_model.segment(head_case.image)
    session = Session(ScanFiles("a", tmp_path / "a.nii"), head_case.image)
    session.load(result.save(tmp_path / "m.seg.nrrd", names={"brainstem": "Stem"})[0], None)
    session.paint(stroke_on(result.masks, (1, 1, 1), 1)[0], 0, None)
    stem = session.state.masks[0].segment("Stem")
    edge = head_case.image.grid.to_patient(np.argwhere(result.masks["brainstem"].array)[-1] + [1, 0, 0])
    session.correct(aam_model, Click(BOUNDARY, edge, 0), stem.structure)

    (masks,) = session.finished_masks()
    assert masks.labels.array[1, 1, 1] == 1
    assert masks.segment("Stem").dice(aam_model.correct(result, edge, "brainstem").masks.segment("brainstem")) == 1
    assert masks.origin.status == "edited"
    session.save(tmp_path / "edited.nii.gz", overwrite=False)
    with pytest.raises(OutputError, match="overwrite"):
        result.save(tmp_path / "edited.nii.gz")


@pytest.mark.parametrize("suffix", io.FORMATS.values())
def test_masks_on_a_dicom_series_are_saved_beside_it_in_any_format(tmp_path, suffix):
    masks = boxes(((2, 2, 2), (9, 9, 6)))
    session = open_scan(ScanFiles("a", write_slices(ct_slices(scan_of(masks)), tmp_path)), None)
    session.paint(Stroke.between(np.zeros(masks.grid.shape), masks.labels.array), 0, None)
    for _ in range(2):
        (path,) = session.save(tmp_path / f"masks{suffix}", overwrite=True)
    assert not session.is_unsaved
    if suffix not in (".stl", ".obj"):
        np.testing.assert_array_equal(io.read_labels(path, session.image.grid).labels.array, masks.labels.array)


def test_a_click_does_not_correct_another_models_masks(tmp_path, aam_model, asm_model, head_case):
    session = Session(ScanFiles("a", tmp_path / "a.nii"), head_case.image)
    session.segment(aam_model)
    before = session.state
    with pytest.raises(InputError, match="another model"):
        session.correct(asm_model, Click(BOUNDARY, np.zeros(3), 0), None)
    assert session.state is before


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ((), ["images/new.nii.gz", "labels/new.nii.gz"]),
        (("imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz"), ["imagesTr/new_0000.nii.gz", "labelsTr/new.nii.gz"]),
        (("a/ct.nrrd", "a/label.nrrd"), ["new/image.nii.gz", "new/label.nii.gz"]),
    ],
)
def test_a_case_joins_a_set_in_its_own_layout(tmp_path, first, expected):
    masks = boxes(((2, 2, 2), (9, 9, 6)), names=["liver"])
    if first:
        io.write_image(scan_of(masks), tmp_path / first[0])
        io.write_labels(masks, tmp_path / first[1])
    assert add_case(tmp_path, "new", scan_of(masks), masks) == [tmp_path / path for path in expected]
    cases = fastseg.read_dataset(tmp_path)
    assert [case.name for case in cases] == ["a", "new"][not first :]
    assert cases[len(cases) - 1].labels.segment("liver").voxels == masks.segments[0].voxels
    with pytest.raises(CaseExistsError):
        add_case(tmp_path, "new", scan_of(masks), masks)


def test_a_set_gives_the_values_and_keeps_its_own_scan(tmp_path):
    masks = boxes(((2, 2, 2), (9, 9, 6)), names=["Liver"])
    (scan,) = io.write_image(scan_of(masks), tmp_path / "imagesTr" / "a.nrrd")
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "spleen": 1, "liver": 2}}))
    with pytest.raises(OutputError, match="another name"):
        add_case(tmp_path, "a", scan_of(masks), masks, overwrite=True)
    with pytest.raises(InputError, match="no label kidney"):
        add_case(tmp_path, "b", scan_of(masks), boxes(((2, 2, 2), (9, 9, 6)), names=["kidney"]))
    (written,) = add_case(tmp_path, "a", io.read_image(scan), masks)
    assert io.read_image(written).array.max() == 2


def test_the_command_refuses_before_it_opens_a_window(monkeypatch, capsys):
    pytest.importorskip("napari")
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    for arguments, cause in ((["lost.nii"], "lost.nii: no such"), (["--model", "lost.h5"], "lost.h5"), ([], "screen")):
        assert main(["view", *arguments]) == 2
        assert cause in capsys.readouterr().err
