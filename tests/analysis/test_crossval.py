from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pytest

import fastseg
from fastseg import io
from fastseg.analysis.evaluation import cross_validation
from fastseg.cli import main
from fastseg.phantoms.aneurysm import aneurysm

QUICK = {"appearance": "linear", "calibration_fits": 0, "levels": 2}
ARGUMENTS = ["--preset", "paper", "--set", *(f"{key}={value}" for key, value in QUICK.items())]


@pytest.fixture(scope="module")
def cases():
    return [aneurysm(seed) for seed in range(6)]


def run(cases, **options):
    with ThreadPoolExecutor(1) as executor:
        defaults = {"labels": ["aneurysm"], "preset": "paper", "settings": QUICK, "folds": 3, "executor": executor}
        return fastseg.crossval("asm", cases, **defaults | options)


def test_no_model_sees_the_patients_it_is_tested_on(cases, monkeypatch):
    trained = []

    def train(method, data, **options):
        trained.append(set(data.names))
        return fastseg.train(method, data, **options)

    monkeypatch.setattr(cross_validation, "train", train)
    result = run(cases, groups=list("aabbcc"), folds="loo", settings=QUICK | {"lumen": "lumen"})
    assert [(row["case"], row["structure"]) for row in result.rows] == [
        (case.name, name) for case in cases for name in ("aneurysm", "lumen")
    ]
    for row in result.rows:
        assert trained[row["fold"] - 1] == {other["case"] for other in result.rows if other["group"] != row["group"]}
    assert result.summary()[0]["dice"] > 0.6
    assert "made from their labels" in result.notes[-1]


def test_two_variants_share_their_folds_and_are_compared(cases, tmp_path):
    result = run(cases, compare={"shape_model": "plain"}, report=tmp_path / "page.html")
    first, second = result.rows[::2], result.rows[1::2]
    assert [row["fold"] for row in first] == [row["fold"] for row in second]
    (comparison,) = result.comparison
    assert comparison["comparison"] == "shape_model=extended less shape_model=plain"
    gain = np.mean([a["dice"] - b["dice"] for a, b in zip(first, second, strict=True)])
    assert comparison["dice_gain"] == pytest.approx(gain)
    assert len(list((tmp_path / "page_files").iterdir())) == 12


def test_a_start_is_made_along_any_axis_and_across_a_gap(cases):
    mask = cases[0].labels["aneurysm"]
    used = np.flatnonzero(mask.array.any(axis=(0, 1)))
    mask.array[:, :, (used[0] + used[-1]) // 2] = False
    turned = fastseg.Volume(mask.array.transpose(2, 0, 1), mask.affine[:, [2, 0, 1, 3]])
    start = cross_validation._start_from(fastseg.Segmentation.from_labels(turned)).array
    np.testing.assert_array_equal(start[used[[0, -1]]], turned.array[used[[0, -1]]])
    assert start[used[1] : used[-1]].sum() == 1


def test_a_lost_fold_fails_its_cases(cases):
    result = run(cases, executor=Executor())
    assert [(row["status"], row["dice"]) for row in result.rows] == [("failed", 0)] * 6


def test_equal_variants_are_refused(cases):
    with pytest.raises(fastseg.InputError, match="the same settings"):
        run(cases, compare="paper")


def test_the_command_uses_the_data_set_s_starts(cases, tmp_path):
    for case in cases:
        io.write_image(case.image, tmp_path / "images" / f"{case.name}.nii")
        io.write_labels(case.labels, tmp_path / "labels" / f"{case.name}.nii")
    blank = fastseg.Volume(np.zeros(cases[0].image.shape, np.uint8), cases[0].image.affine)
    io.write_image(blank, tmp_path / "starts" / f"{cases[0].name}.nii")
    options = ["--labels", "1", "2", "--folds", "3", "--jobs", "1", "--threads", "1", "-o", str(tmp_path / "cv.csv")]
    assert main(["crossval", "asm", str(tmp_path), *ARGUMENTS, *options]) == 1
    first, *others = io.tables.read_csv(tmp_path / "cv.csv")
    assert "the start is empty" in first["reason"]
    assert np.mean([float(row["dice"]) for row in others]) > 0.6
