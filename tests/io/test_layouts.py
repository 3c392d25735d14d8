"""Each layout gives the same cases for training and as a reference, and whatever looks like a scan is found."""

import json
import zipfile

import nibabel
import numpy as np
import pytest

import fastseg
from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure
from fastseg.core.volume import Volume
from fastseg.io.datasets import survey
from tests.io.samples import OBLIQUE, assert_same, masks, scan, series
from tests.io.test_dataset import BLOCK, GRID, MAP, RING, plain, put

APART = RING & ~BLOCK
DESCRIBED = {"labels": {"ring": 2, "block": 5}}
LAYOUTS = {
    "mask_NAME": ("p{}/image.nii.gz", "p{}/mask_NAME.nii.gz"),
    "NAME_mask": ("p{}/p{}_ct.nrrd", "p{}/p{}_NAME_mask.nrrd"),
    "bare names": ("p{}/venous.nii.gz", "p{}/NAME.nii.gz"),
    "any subfolder": ("p{}/ct.nii.gz", "p{}/organs/NAME.nii.gz"),
    "both in subfolders": ("p{}/images/ct.nii.gz", "p{}/labels/all.nii.gz"),
    "patient's label map": ("p{}/imaging.nii.gz", "p{}/segmentation.nii.gz"),
    "one folder": ("p{}.nii.gz", "p{}_seg.nii.gz"),
    "suffixed labels": ("images/p{}.nii.gz", "masks/p{}_gt.nii.gz"),
    "a file for each structure": ("images/p{}.nii.gz", "labels/p{}_NAME.nii.gz"),
    "a folder for each case": ("imagesTr/p{}_0000.nii.gz", "labelsTr/p{}/mask_NAME.nii.gz"),
}


def lay_out(folder, image, labels):
    files = {}
    for number in "12":
        files[image.replace("{}", number)] = scan(seed=int(number))
        parts = {"ring": APART * np.uint8(255), "block": BLOCK} if "NAME" in labels else {"": MAP}
        files |= {labels.replace("{}", number).replace("NAME", name): array for name, array in parts.items()}
    return put(folder, files, None if "NAME" in labels else DESCRIBED)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_trains_and_serves_as_a_reference(layout, tmp_path):
    folder = lay_out(tmp_path / "set", *LAYOUTS[layout])
    data = io.read_dataset(folder)
    assert (data.names, data.notes) == (("p1", "p2"), ())
    for seed, case in enumerate(data, 1):
        assert_same(case.image, scan(seed=seed))
        assert set(case.labels) == {"ring", "block"}
        np.testing.assert_array_equal(case.labels["ring"].array, APART)
        io.write_labels(masks(GRID, block=BLOCK, ring=APART), tmp_path / "out" / f"{case.name}.nii.gz")
    scores = fastseg.evaluate(tmp_path / "out", folder)
    assert [(row["case"], row["dice"]) for row in scores.rows] == [("p1", 1), ("p1", 1), ("p2", 1), ("p2", 1)]
    if "/" in LAYOUTS[layout][0] and not LAYOUTS[layout][0].startswith("images"):
        assert [name for name, _ in io.find_images(folder)] == ["p1", "p2"]


def test_a_lone_mask_keeps_the_name_of_its_file(tmp_path):
    lay_out(tmp_path, *LAYOUTS["mask_NAME"])
    (tmp_path / "p2/mask_block.nii.gz").unlink()
    assert list(io.read_dataset(tmp_path)[1].labels) == ["ring"]


def test_lone_masks_that_are_named_after_patients_are_one_structure(tmp_path):
    put(tmp_path, {f"{n}/ct.nii": scan() for n in range(3)} | {f"{n}/mask_{'xyz'[n]}.nii": RING for n in range(3)})
    assert io.read_dataset(tmp_path).structures == (Structure("label_1", 1),)


def test_a_patient_may_have_several_labelled_scans(tmp_path):
    put(tmp_path, {f"p/p_{phase}.nii": scan(seed=seed) for seed, phase in enumerate(["ed", "es", "spare"])})
    data = io.read_dataset(put(tmp_path, {"p/p_ed_gt.nii": RING, "p/p_es_gt.nii": BLOCK}))
    assert (data.names, data.notes) == (("p_ed", "p_es"), ("left out, with no labels: p_spare",))
    assert_same(data[1].image, scan(seed=1))
    np.testing.assert_array_equal(data[1].labels["label_1"].array, BLOCK)


def test_words_for_a_file_s_role_are_no_part_of_the_pairing(tmp_path):
    put(tmp_path, {f"images/img000{n}.nii": scan() for n in (0, 1)} | {"labels/label0000.nii": RING})
    data = io.read_dataset(put(tmp_path, {"labels/label0001.nii": BLOCK}))
    assert data.names == ("img0000", "img0001")
    np.testing.assert_array_equal(data[1].labels["label_1"].array, BLOCK)


@pytest.mark.parametrize(("images", "labels"), [("imagesTr", "labelsTr"), ("raw", "drawn")])
def test_pairs_that_dataset_json_lists(images, labels, tmp_path):
    pairs = [{"image": f"./{images}/{a}.nii", "label": f"./{labels}/{b}.nii"} for a, b in ("az", "by", "cx")]
    files = {pair["image"]: scan() for pair in pairs}
    files |= {pair["label"]: array for pair, array in zip(pairs, (RING, BLOCK, RING), strict=True)}
    data = io.read_dataset(
        put(tmp_path / "set", files, {"training": pairs[:2], "validation": pairs[2:], "test": ["t"]})
    )
    assert data.names == ("a", "b") and data.notes[0].endswith("validation or testing: c")
    np.testing.assert_array_equal(data[1].labels["label_1"].array, BLOCK)
    rows = fastseg.evaluate(put(tmp_path / "out", {"c.nii": RING}), tmp_path / "set").rows
    assert [(row["case"], row["dice"]) for row in rows] == [("c", 1)]


def test_empty_and_unlabelled_cases_are_left_out_with_a_note(tmp_path):
    put(plain(tmp_path, {"b": MAP, "c": 0 * MAP, "d": MAP}), {"images/a.nii": scan()})
    data = io.read_dataset(tmp_path)
    assert data.names == ("b", "d")
    assert data.notes == ("left out, with no labels: a", "left out, with no labelled voxel: c")
    assert io.read_dataset(tmp_path, cases=1).names == ("b",)


def test_a_label_map_that_lost_its_names_takes_them_from_the_others(tmp_path):
    plain(tmp_path, {"a": np.uint8(APART + 2 * BLOCK)})
    io.write_labels(masks(GRID, ring=APART, block=BLOCK), put(tmp_path, {"images/b.nii": scan()}) / "labels/b.nii")
    data = io.read_dataset(tmp_path)
    assert (data.structures, data.notes) == ((Structure("ring", 1), Structure("block", 2)), ())
    assert data[0].labels == data[1].labels


def test_cases_must_agree_on_their_channels(tmp_path):
    files = {
        f"images/{case}_000{n}.nii": scan(seed=n)
        for case, count in zip("abc", (2, 2, 1), strict=True)
        for n in range(count)
    }
    put(tmp_path, files | {f"labels/{case}.nii": MAP for case in "abc"})
    with pytest.raises(InputError, match=r"^c: its number of channels is 1, and the others' is 2"):
        io.read_dataset(tmp_path)
    with pytest.raises(InputError, match=r"^c: no image of channel 1"):
        io.read_dataset(tmp_path, channel=1)
    assert [path.name for _, path in io.find_images(tmp_path / "images", channel=1)] == [f"{c}_0001.nii" for c in "abc"]


def test_large_scans_are_read_few_at_a_time(monkeypatch):
    batches = []
    monkeypatch.setattr(survey, "VOXELS_AT_ONCE", 2 * scan().array.size)
    monkeypatch.setattr(survey, "current_budget", lambda: 32)
    monkeypatch.setattr(survey, "parallel_map", lambda work, items: batches.append(len(items)) or [*map(work, items)])
    assert len(io.dataset_from_pairs([(scan(), MAP)] * 6)) == 6
    assert batches == [1, 2, 2, 1]


def test_whatever_looks_like_a_scan_is_found_and_no_labels_are(tmp_path):
    scans = ["loose.nii", "p1/ct.nii.gz", "site/p2/study/ct.nrrd", "site/p3/ct.mha", "many/a.nii", "many/b.nii"]
    labels = ["p1/ct_seg.nii.gz", "p1/liver.nii.gz", "p1/organs/spleen.nii.gz", "labels/a.nii", "results/p1.nii"]
    put(tmp_path, dict.fromkeys(scans, scan()) | dict.fromkeys(labels, Volume(MAP, OBLIQUE)))
    (tmp_path / "results/.fastseg").mkdir()
    nibabel.save(nibabel.Nifti1Pair(scan().array, OBLIQUE), tmp_path / "pair.img")
    for patient in ("p4", "p5"):
        series(tmp_path / "clinic" / patient / "CT", PatientID=patient)
    for name in ("empty.nii.gz", "foreign.mgz", "orphan.img", "notes.txt"):
        (tmp_path / name).touch()
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("1.dcm", "")
    (tmp_path / "site/circle").symlink_to(tmp_path)
    (tmp_path / "list.json").write_text(json.dumps([]))
    found = {name: path.relative_to(tmp_path).as_posix() for name, path in io.find_images(tmp_path)}
    assert found == dict(zip(["loose", "p1", "p2", "p3", "a", "b"], scans, strict=True)) | {
        "pair": "pair.hdr",
        "p4": "clinic/p4",
        "p5": "clinic/p5",
        "empty": "empty.nii.gz",
        "foreign.mgz": "foreign.mgz",
        "orphan": "orphan.img",
        "packed.zip": "packed.zip",
    }


def test_a_loose_series_hides_no_patient(tmp_path):
    series(tmp_path, PatientID="loose")
    series(tmp_path / "scout", scan(seed=1), PatientID="loose")
    series(tmp_path / "p1", scan(seed=2), PatientID="p1")
    put(tmp_path, {"p2/ct.nii": scan(), "organs/liver.nii": RING})
    assert {name for name, _ in io.find_images(tmp_path)} == {tmp_path.name, "p1", "p2"}


def test_a_label_map_with_one_value_is_not_taken_for_a_named_mask(tmp_path):
    maps = {"a": np.uint8(APART + 2 * BLOCK), "b": APART, "c": np.uint8(2 * BLOCK)}
    put(tmp_path, {f"{case}/ct.nii": scan() for case in maps} | {f"{case}/organs.nii": maps[case] for case in maps})
    assert [list(case.labels) for case in io.read_dataset(tmp_path)] == [
        ["label_1", "label_2"],
        ["label_1"],
        ["label_2"],
    ]


def test_a_mask_is_not_taken_for_another_structure_of_dataset_json(tmp_path):
    put(tmp_path, {"a/ct.nii": scan(), "a/segmentations/colon_trans.nii": RING}, {"labels": {"liver": 1}})
    with pytest.raises(InputError, match="hold colon_trans, which"):
        io.read_dataset(tmp_path)


def test_one_patient_s_folder_is_a_reference_even_with_several_scans(tmp_path):
    put(lay_out(tmp_path, *LAYOUTS["any subfolder"]), {"p1/mr.nii": scan()})
    (mask,) = io.write_labels(masks(GRID, block=BLOCK, ring=APART), tmp_path / "out/ct.nii.gz")
    assert [row["dice"] for row in fastseg.evaluate(mask, tmp_path / "p1").rows] == [1, 1]
    assert [row["dice"] for row in fastseg.evaluate(mask.parent, tmp_path / "p2").rows] == [1, 1]
