"""The conversions in data_specs. Only OpenKBP's has a raw sample; the others get downloads rebuilt from our sets."""

import shutil

import numpy as np
from PIL import Image

from data_specs.convert import SPLITS, convert
from fastseg import io
from tests.io.samples import assert_same


def assert_converted(out, original, name):
    for part in ("imagesTr", "labelsTr"):
        assert_same(*(io.read_image(folder / part / f"{name}.nii.gz") for folder in (out, original)))
    assert io.read_dataset(out).structures == io.read_dataset(original, cases=1).structures


def test_the_splits_are_those_of_the_benchmarks(shared_data):
    for name, splits in SPLITS.items():
        for split, cases in splits.items():
            found = io.find_images(shared_data / name / f"images{split}")
            assert [case.split("_")[-1] for case, _ in found] == cases.split()


def test_openkbp_gives_the_benchmark_case_voxel_for_voxel(tmp_path, shared_data):
    shutil.copytree(shared_data / "openkbp_raw", tmp_path / "raw")
    shutil.unpack_archive(tmp_path / "raw/pt_2.tar.gz", tmp_path / "raw/train-pats", filter="data")
    missing = convert("headneck", tmp_path / "raw", tmp_path / "out")
    assert len(missing) == 36 + 17 + 12 - 1
    assert_converted(tmp_path / "out", shared_data / "headneck", "hn_002")


def test_the_decathlon(tmp_path, shared_data):
    for part in ("imagesTr", "labelsTr"):
        (tmp_path / "raw" / part).mkdir(parents=True)
        shutil.copy(shared_data / "hippocampus" / part / "hippocampus_003.nii.gz", tmp_path / "raw" / part)
    convert("hippocampus", tmp_path / "raw", tmp_path / "out")
    assert_converted(tmp_path / "out", shared_data / "hippocampus", "hippocampus_003")


def test_sunnybrook(tmp_path, shared_data):
    case = io.read_dataset(shared_data / "ventricle", cases=1)[0]
    for part, array in (("Images", case.image.array), ("Labels", case.labels.labels.array)):
        folder = tmp_path / "raw/Data/Training" / part / "Sunnybrook_Part1"
        folder.mkdir(parents=True)
        for index, picture in enumerate(array.T):
            for phase, pixels in ((8, picture * (np.arange(256) < 128)), (20, picture)):
                Image.fromarray(pixels).save(folder / f"{case.name}-IM-0001-{20 * index + phase:04d}.dcm.png")
    convert("ventricle", tmp_path / "raw", tmp_path / "out")
    assert_converted(tmp_path / "out", shared_data / "ventricle", case.name)
    ours, drawn = (
        io.read_image(folder / "startsTr" / f"{case.name}.nii.gz").array.sum(axis=(0, 1))
        for folder in (tmp_path / "out", shared_data / "ventricle")
    )
    np.testing.assert_array_equal(ours, drawn)
