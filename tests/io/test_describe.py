"""What `fastseg info` shows for folders and models."""

import shutil

import fastseg.model
from fastseg import io
from fastseg.cli import main
from tests.io.samples import masks, scan, series, series_with_masks


def test_a_data_set_is_put_through_trainings_checks(tmp_path, capfd):
    for seed in range(3):
        io.write_image(scan(seed=seed), tmp_path / f"p{seed}" / "ct.nii")
        io.write_labels(masks(scan().grid), tmp_path / f"p{seed}" / "labels.nii")
    assert main(["info", str(tmp_path)]) == 0
    assert "3 cases pass training's checks: p0, p1, p2\n  label 1: Brain Stem" in capfd.readouterr().out
    (tmp_path / "p1" / "labels.nii").write_bytes(b"lost")
    assert main(["info", str(tmp_path)]) == 2
    assert "p1" in capfd.readouterr().err


def test_one_patients_folder_shows_its_series(tmp_path):
    io.write_labels(series_with_masks(tmp_path / "CT"), tmp_path / "RS" / "a.rtstruct.dcm")
    series(tmp_path / "MR", Modality="MR", SeriesNumber=5)
    text = io.describe(tmp_path)
    assert all(part in text for part in ("1 (CT, 7 slices) in CT", "5 (MR, 7 slices) in MR", "RTSTRUCT RS/a.rtstruct"))


def test_a_built_in_model_is_shown_by_its_name(tmp_path, monkeypatch, capfd, request):
    shutil.copy(request.config.rootpath / "tests/fixtures/format1/asm/model.h5", tmp_path / "tube.h5")
    monkeypatch.setattr(fastseg.model, "BUILTIN", tmp_path)
    assert main(["info", "tube"]) == 0
    assert capfd.readouterr().out == fastseg.load(tmp_path / "tube.h5").describe() + "\n"
