import json
import pickle
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Case, Structure
from fastseg.core.volume import Volume
from tests.io.samples import OBLIQUE, SHAPE, assert_same, masks, refusal, scan, series, series_with_masks

GRID = scan().grid
RING, BLOCK = (mask.array for mask in masks(GRID).values())
MAP = np.uint8(np.where(BLOCK, 5, 2 * RING))
NAMED = (Structure("ring", 2), Structure("blöck", 5))


def put(folder, files, description=None):
    for name, array in files.items():
        io.write_image(array if isinstance(array, Volume) else Volume(array, OBLIQUE), folder / name)
    if description:
        (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def plain(folder, labels, description=None):
    images = {f"images/{name}.nii": scan() for name in labels}
    return put(folder, images | {f"labels/{name}.nii": array for name, array in labels.items()}, description)


@pytest.mark.parametrize(
    "description",
    [
        {"labels": {"0": "background", "2": "ring", "5": "blöck"}, "modality": {"0": "CT"}},
        {"labels": {"background": 0, "ring": 2, "blöck": "5"}, "channel_names": {"0": "ct"}},
    ],
)
def test_decathlon_and_nnunet_folders(tmp_path, description):
    files = {f"imagesTr/c{number}_0000.nii.gz": scan(seed=number) for number in range(3)}
    put(tmp_path, files | {f"labelsTr/c{number}.nii.gz": MAP for number in range(3)} | {"startsTr/c1.nii": RING})
    (tmp_path / "imagesTr/._c0_0000.nii.gz").write_bytes(b"\0\5\26\7")
    text = json.dumps(description, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "dataset.json").write_bytes(text.encode("utf-8-sig"))
    data = pickle.loads(pickle.dumps(io.read_dataset(tmp_path)))
    assert (data.names, data.structures, data.modality, data.notes) == (("c0", "c1", "c2"), NAMED, "ct", ())
    assert_same(data.subset([2, 0])[0].image, scan(seed=2))
    np.testing.assert_array_equal(data[-1].labels.labels.array, MAP)
    assert [data.start(0), data.start(1)] == [None, tmp_path / "startsTr/c1.nii"]
    assert io.read_dataset(tmp_path, cases=2).names == ("c0", "c1")
    assert io.label_names(tmp_path / "labelsTr") == {2: "ring", 5: "blöck"}
    assert [name for name, _ in io.find_images(tmp_path / "imagesTr")] == ["c0", "c1", "c2"]
    assert "imagesTr: 3 images" in io.describe(tmp_path)
    for choice in ("BLOCK", "5"):
        assert list(io.read_dataset(tmp_path, labels=[choice])[0].labels) == ["blöck"]
    with pytest.raises(InputError, match="no structure is called liver; the data set has ring, blöck"):
        io.read_dataset(tmp_path, labels=["liver"])


def test_regions_overlap_and_the_ignore_label_is_no_structure(tmp_path):
    labels = {"background": 0, "whole": [2, 5], "core": 5, "ignore": 6}
    array = MAP.copy()
    array[-1, -1, -1] = 6
    case = io.read_dataset(plain(tmp_path, {"a": array}, {"labels": labels, "regions_class_order": [2, 5]}))[0]
    np.testing.assert_array_equal(case.labels["whole"].array, RING | BLOCK)
    np.testing.assert_array_equal(case.labels.labels.array, MAP)
    np.testing.assert_array_equal(replace(case.labels, segments=(case.labels.ignored,))["ignore"].array, array == 6)


@pytest.mark.parametrize("in_one_file", [False, True])
def test_several_channels_are_one_volume_unless_one_is_chosen(tmp_path, in_one_file):
    put(tmp_path, {"labelsTr/a.nii": MAP}, {"channel_names": {"0": "CT", "1": "T2"}})
    if in_one_file:
        (tmp_path / "imagesTr").mkdir()
        array = np.stack([scan(seed=seed).array for seed in range(2)], axis=-1)
        nibabel.Nifti1Image(array, OBLIQUE).to_filename(tmp_path / "imagesTr/a.nii")
    else:
        put(tmp_path, {f"imagesTr/a_000{seed}.nii": scan(seed=seed) for seed in range(2)})
        assert "--channel" in refusal(io.find_images, tmp_path / "imagesTr")
        assert io.find_images(tmp_path / "imagesTr", channel=1) == [("a", tmp_path / "imagesTr/a_0001.nii")]
        assert io.find_images(tmp_path / "imagesTr", channels=2) == [("a", tmp_path / "imagesTr/a_0000.nii")]
    whole = io.read_dataset(tmp_path)
    assert (whole.channels, whole.channel) == (2, None)
    for seed, channel in enumerate(whole[0].image.channels):
        assert_same(channel, scan(seed=seed))
    assert_same(whole.narrowed([], 1)[0].image, scan(seed=1))
    assert "no channel 2" in refusal(io.read_dataset, tmp_path, channel=2)
    data = io.read_dataset(tmp_path, channel=1)
    assert data.modality == "mr"
    assert_same(data[0].image, scan(seed=1))


def test_numbered_scans_are_not_channels_and_need_no_description(tmp_path):
    data = io.read_dataset(plain(tmp_path, {"scan_0000": RING, "scan_0001": RING * np.uint8(255)}))
    assert (data.names, data.structures) == (("scan_0000", "scan_0001"), (Structure("label_1", 1),))
    assert tuple(name for name, _ in io.find_images(tmp_path / "images")) == data.names
    np.testing.assert_array_equal(data[1].labels["label_1"].array, RING)


def test_a_case_that_lacks_a_structure_serves_for_the_others(tmp_path):
    plain(tmp_path, {"a": MAP, "b": np.uint8(2 * RING)}, {"labels": {"ring": 2, "blöck": 5, "never": 9}})
    data = io.read_dataset(tmp_path)
    assert (data.structures, list(data[1].labels)) == (NAMED, ["ring"])
    assert [note.split(";")[0] for note in data.notes] == [
        "blöck is not labelled in b",
        "never is left out: no case has it labelled",
    ]
    assert io.read_dataset(tmp_path, labels=["block"]).names == ("a",)


def test_every_problem_is_listed_at_once(tmp_path):
    labels = dict.fromkeys(["good", "both", "blank", "no_image", "twins"], MAP)
    labels |= {"empty": MAP * 0, "far": Volume(MAP, np.eye(4)), "odd": MAP + 1}
    plain(tmp_path, labels, {"labels": {"ring": 2, "block": 5}})
    put(tmp_path, {"images/no_labels.nii": scan(), "images/twins.nii.gz": scan(), "images/blank.nii": np.ones(SHAPE)})
    (tmp_path / "images/no_image.nii").unlink()
    (tmp_path / "images/both.nii").write_bytes(b"")
    (tmp_path / "labels/both.nii").write_bytes(b"junk")
    with pytest.raises(InputError) as caught:
        io.read_dataset(tmp_path)
    title, *lines = str(caught.value).splitlines()
    problems = dict(line.strip().split(": ", 1) for line in lines)
    causes = {"blank": "blank", "both": "not a NIfTI", "far": "same space", "odd": "label_6"}
    causes |= {"no_image": "no image", "twins": "several files"}
    assert (title, set(problems)) == ("6 problems:", set(causes))
    assert all(cause in problems[name] for name, cause in causes.items())
    assert "is empty" in problems["both"]


def test_patients_with_a_series_and_a_structure_set(tmp_path):
    for patient, name, format in [
        ("p1", "Brain Stem", "rtstruct"),
        ("p2", "BRAIN_STEM", "seg"),
        ("p3", "brainstem", "rtstruct"),
    ]:
        grid = series_with_masks(tmp_path / patient / "study/CT").grid
        arrays = {name: RING, "Body": BLOCK} if patient == "p1" else {"PTV": BLOCK, name: RING}
        io.write_labels(masks(grid, **arrays), tmp_path / patient / "study/RS/1", format=format)
    series(tmp_path / "p3/study/MR", scan(seed=9))
    data = io.read_dataset(tmp_path, labels=["brainstem"])
    assert (data.names, data.structures) == (("p1", "p2", "p3"), (Structure("Brain Stem", 1),))
    for case in data:
        assert_same(case.image, scan())
        np.testing.assert_array_equal(case.labels.labels.array, RING)
    assert [name for name, _ in io.find_images(tmp_path)] == ["p1", "p2", "p3"]
    assert io.find_images(tmp_path / "p1/study") == [("CT", tmp_path / "p1/study/CT")]


def test_patients_with_volume_files(tmp_path):
    put(tmp_path, {"p1/ct.nii.gz": scan(), "p1/segmentations/ring.nii": RING, "p1/segmentations/block.nii": BLOCK})
    put(tmp_path, {"p2/img.nrrd": scan()})
    io.write_labels(masks(GRID, Ring=RING, Block=BLOCK), tmp_path / "p2/Segmentation.seg.nrrd")
    io.write_labels(masks(GRID, ring=RING), series(tmp_path / "p3") / "drawn.seg.nrrd")
    put(series(tmp_path / "p4"), {"Ring.nii": RING, "Block.nii": BLOCK})
    data = io.read_dataset(tmp_path)
    assert data.structures == (Structure("block", 1), Structure("ring", 2))
    assert len(data) == 4
    for case in data:
        assert_same(case.image, scan())
        np.testing.assert_array_equal(case.labels["ring"].array, RING)
    assert [name for name, _ in io.find_images(tmp_path)] == ["p1", "p2", "p3", "p4"]
    put(tmp_path, {"p1/mr.nii.gz": scan()})
    assert [name for name, _ in io.find_images(tmp_path)] == ["ct", "mr", "p2", "p3", "p4"]
    with pytest.raises(InputError, match=r"p1: several files could be its image: p1/ct.nii.gz, p1/mr"):
        io.read_dataset(tmp_path)


def test_pairs_in_memory():
    pairs = [(scan(), MAP), (io.to_nibabel(scan()), Volume(MAP, OBLIQUE))]
    assert io.dataset_from_pairs(pairs).structures == (Structure("label_2", 2), Structure("label_5", 5))
    data = io.dataset_from_pairs([Case("x", scan(), masks(GRID, a=RING, b=BLOCK)), (scan(), {"A": RING})])
    assert (data.names, list(data[1].labels)) == (("x", "case_002"), ["a"])
    for wrong, cause in [
        ([], "no training cases"),
        ([scan()], "not a pair"),
        ([(scan(), MAP[1:])], "case_001: .*shape"),
    ]:
        with pytest.raises(InputError, match=cause):
            io.dataset_from_pairs(wrong)


@pytest.mark.parametrize("text", ["{", "[]", '{"labels": {"a": 1, "b": 1}}', '{"labels": {"a": -1}}'])
def test_a_bad_description_is_named(tmp_path, text):
    (plain(tmp_path, {"a": MAP}) / "dataset.json").write_text(text)
    assert "dataset.json" in refusal(io.read_dataset, tmp_path)


def test_folders_that_are_no_data_set(tmp_path):
    assert "no cases found" in refusal(io.read_dataset, tmp_path)
    assert "holds no" in refusal(io.find_images, tmp_path)
    assert "missing" in refusal(io.read_dataset, tmp_path / "x")
    assert "no labelsTr/" in refusal(io.read_dataset, put(tmp_path, {"imagesTr/a.nii": scan()}))
    assert "its images are in" in refusal(io.find_images, tmp_path)


def test_channels_are_recognised_without_a_description(tmp_path):
    put(tmp_path, {f"{case}_000{channel}.nii": scan() for case in "ab" for channel in range(2)})
    assert "channels 0, 1" in refusal(io.find_images, tmp_path)
    assert [path.name for _, path in io.find_images(tmp_path, channel=1)] == ["a_0001.nii", "b_0001.nii"]
