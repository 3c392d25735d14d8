import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fastseg
from fastseg import Volume, io
from fastseg.cli import main
from fastseg.phantoms.dicom import ct_slices, write_slices
from tests.fuzzing import mutations


@pytest.fixture
def fastseg_says(workspace, tmp_path, monkeypatch, capsys):
    """Runs a command line in a copy of the workspace, and gives its status, output and errors."""
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        out, errors = capsys.readouterr()
        return status, out, [line for line in errors.splitlines() if "compiling" not in line]

    return run


def test_one_scan_to_one_file_starts_no_process_and_leaves_nothing_else(fastseg_says, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    for _ in range(2):
        status, out, errors = fastseg_says("segment headneck.h5 ct.nii.gz -o new/mask.nii.gz")
        assert (status, errors) == (0, []) and "mandible: " in out and out.endswith("ok: new/mask.nii.gz\n")
    assert list(Path("new").iterdir()) == [Path("new/mask.nii.gz")]
    assert np.array_equal(io.read_image("new/mask.nii.gz"), fastseg.load("headneck.h5").segment("ct.nii.gz").labels)
    assert fastseg_says("segment headneck.h5 ct.nii.gz -o out")[1] == "1 ok, 0 check, 0 failed: out/summary.csv\n"


def test_extras_lie_beside_a_single_file(fastseg_says):
    line = "segment headneck.h5 ct.nii.gz -o new/m.seg.nrrd --probabilities --report --rename mandible=Jaw"
    assert fastseg_says(line)[0] == 0
    assert list(io.read_labels("new/m.seg.nrrd")) == ["Jaw", "brainstem"]
    assert Path("new/m_probabilities/Jaw.nii.gz").is_file() and Path("new/m_report.html").is_file()


def test_a_failed_scan_exits_1_and_writes_a_mask_only_when_asked(fastseg_says):
    io.write_image(Volume(np.zeros((30, 30, 30), np.int16), np.diag([4, 4, 4, 1])), "blank.nii")
    status, _, errors = fastseg_says("segment headneck.h5 blank.nii -o mask.nii")
    assert status == 1 and errors[0].startswith("blank: failed: ") and not Path("mask.nii").exists()
    assert fastseg_says("segment headneck.h5 blank.nii -o mask.nii --keep-failed")[0] == 1
    assert Path("mask.nii").exists()


def test_corrections_from_a_markups_file(fastseg_says):
    line = "segment aneurysm.h5 cta.nii.gz --start start.nii.gz"
    assert fastseg_says(f"{line} -o mask.nii --correct points.mrk.json --structure aneurysm")[0] == 0
    model = fastseg.load("aneurysm.h5")
    result = model.segment("cta.nii.gz", start="start.nii.gz")
    assert np.array_equal(io.read_image("mask.nii"), model.correct(result, "points.mrk.json", "aneurysm").labels)
    assert not np.array_equal(io.read_image("mask.nii"), result.labels)


def test_clicks_in_any_form_give_one_mask(fastseg_says):
    grid = io.read_image("cta.nii.gz").grid
    voxels = np.rint(grid.to_voxels(io.read_points("clicks.mrk.json"))).astype(int)
    clicks = [" ".join(f"{value:.9f}" for value in point) for point in grid.to_patient(voxels)]
    Path("clicks.csv").write_text("\n".join(["R,A,S", *(click.replace(" ", ",") for click in clicks)]))
    Path("listed.csv").write_text(f"image,click1,click2\ncta.nii.gz,{clicks[0]},{clicks[1]}\n")
    expected = fastseg.load("aneurysm.h5").segment("cta.nii.gz", start=grid.to_patient(voxels)).labels.array
    for given in (
        "cta.nii.gz" + "".join(f" --click {click}" for click in clicks),
        "cta.nii.gz" + "".join(f" --voxel {i} {j} {k}" for i, j, k in voxels),
        "cta.nii.gz --start clicks.csv",
        "listed.csv",
    ):
        assert fastseg_says(f"segment aneurysm.h5 {given} -o mask.nii --keep-failed")[0] < 2
        assert np.count_nonzero(io.read_image("mask.nii").array != expected) < 5 < np.count_nonzero(expected)


def test_points_inside_and_outside_reach_the_model(fastseg_says, monkeypatch):
    def correct(model, result, points, structure, *, frame, inside, outside):
        seen.append([len(points), len(inside), len(outside)])
        return result

    seen, point = [], " ".join(f"{value:.3f}" for value in io.read_points("points.mrk.json")[0])
    monkeypatch.setattr(fastseg.Model, "correct", correct)
    Path("kinds.csv").write_text(f"R A S kind\n{point} inside\n{point} boundary\n".replace(" ", ","))
    line = "segment aneurysm.h5 cta.nii.gz --start start.nii.gz -o mask.nii"
    fastseg_says(f"{line} --inside {point} --outside points.mrk.json")
    fastseg_says(f"{line} --correct kinds.csv --inside {point} --inside {point}")
    assert seen == [[0, 1, 2], [1, 3, 0]]


def test_a_time_series_shows_a_volume_for_each_frame(fastseg_says):
    io.write_image(Volume.stacked([io.read_image("ct.nii.gz")] * 2, "frames"), "cine.nii")
    status, out, _ = fastseg_says("segment headneck.h5 cine.nii -o mask.nii")
    first, second = out.partition("mandible: ")[2].partition(" mL by frame")[0].split(", ")
    assert status == 0 and float(first) == float(second) > 0 and len(io.read_label_frames("mask.nii")) == 2


def test_a_single_file_takes_its_side_files_with_it_and_outlasts_a_failure(fastseg_says):
    io.write_image(Volume(np.zeros((30, 30, 30), np.int16), np.diag([4, 4, 4, 1])), "blank.nii")
    fastseg_says("segment headneck.h5 ct.nii.gz -o new/m.nii --probabilities --report")
    before = sorted(Path("new").rglob("*"))
    assert "from an earlier run" in fastseg_says("segment headneck.h5 blank.nii -o new/m.nii")[2][0]
    assert fastseg_says("segment headneck.h5 ct.nii.gz -o new/m.nii")[0] == 0
    assert sorted(Path("new").rglob("*")) == before
    fastseg_says("segment headneck.h5 scans/head_101.nii.gz -o new/m.nii")
    assert list(Path("new").iterdir()) == [Path("new/m.nii")]


def test_a_channel_is_chosen_and_a_start_found_by_the_case_s_name(fastseg_says):
    for folder in ("set/imagesTs", "starts"):
        Path(folder).mkdir(parents=True)
    Path("set/dataset.json").write_text('{"channel_names": {"0": "MR", "1": "CT"}}')
    shutil.copy("ct.nii.gz", "set/imagesTs/p_0000.nii.gz")
    shutil.copy("cta.nii.gz", "set/imagesTs/p_0001.nii.gz")
    shutil.copy("start.nii.gz", "starts/p.nii.gz")
    line = "segment aneurysm.h5 set/imagesTs --start starts -o out"
    assert "--channel" in fastseg_says(line)[2][0]
    assert fastseg_says(f"{line} --channel 1")[0] == 0 and Path("out/p.nii.gz").exists()


def test_a_chosen_series_goes_back_as_rtstruct_under_the_clinic_s_names(fastseg_says, aam_model):
    scan = io.read_image("dicom")
    write_slices(ct_slices(scan, SeriesNumber=77), Path("study/thin"))
    shutil.copytree("dicom", "study", dirs_exist_ok=True)
    line = "segment headneck.h5 study -o rs.dcm --format rtstruct --rename mandible=Bone_Mandible"
    status, _, errors = fastseg_says(line)
    assert status == 2 and "--series" in " ".join(errors)
    assert fastseg_says(f"{line} --series 77")[0] == 0
    written = io.read_labels("rs.dcm", io.read_image("study", series=77).grid)
    assert np.array_equal(written["Bone_Mandible"], aam_model.segment(scan).masks["mandible"])


def test_train_and_info(fastseg_says):
    line = "train asm data/aneurysm -o m.h5 --preset paper --cases 4 --seed 7 --set calibration_fits=0 levels=2"
    for labels, names in [("--wall Aneurysm --lumen LUMEN", "aneurysm, lumen"), ("--labels 1 2", "aneurysm+lumen")]:
        assert fastseg_says(f"{line} {labels}")[1].startswith(f"Learned {names} from 4 cases")
    out = fastseg_says("info m.h5")[1]
    assert all(part in out for part in ("asm, preset paper", "4 cases of aneurysm", "seed 7", "levels=2", "CT"))
    assert " × ".join(map(str, io.read_image("ct.nii.gz").shape)) in fastseg_says("info ct.nii.gz")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("segment headneck.h5 ct.nii.gz", "-o/--output"),
        ("segment ct.nii.gz headneck.h5 -o out", "ct.nii.gz: not a fastseg model"),
        ("segment headneck.h5 absent.nii -o out", "no such file"),
        ("segment headneck.h5 data/headneck/dataset.json -o m.nii", "not a NIfTI"),
        ("segment headneck.h5 scans -o m.nii", "2 scans"),
        ("segment headneck.h5 scans -o scans --overwrite", "also an input"),
        ("segment headneck.h5 scans -o headneck.h5", "also an input"),
        ("segment headneck.h5 scans -o cases.csv", "cannot write"),
        ("segment headneck.h5 scans -o out --jobs 0", "above 0"),
        ("segment headneck.h5 scans -o out --rename liver=x", "no structure 'liver'"),
        ("segment headneck.h5 scans -o out --rename mandible=brainstem", "name of its own"),
        ("segment headneck.h5 ct.nii.gz -o ct.nii.gz --overwrite", "is an input"),
        ("segment headneck.h5 ct.nii.gz -o reference.nii.gz", "--overwrite"),
        ("segment headneck.h5 ct.nii.gz -o m.nii --format nrrd", "does not suit"),
        ("segment headneck.h5 ct.nii.gz -o m.dcm --format rtstruct", "DICOM"),
        ("segment headneck.h5 ct.nii.gz -o m.nii --start start.nii.gz", "takes no start"),
        ("segment aneurysm.h5 cta.nii.gz -o out", "needs a start"),
        ("segment aneurysm.h5 scans -o out --start start.nii.gz", "need a folder"),
        ("segment aneurysm.h5 scans -o out --start data/aneurysm/startsTs", "no start named head_100"),
        ("segment aneurysm.h5 cta.nii.gz -o m.nii --start reference.nii.gz", "another grid"),
        ("segment aneurysm.h5 cta.nii.gz -o start.nii.gz --start start.nii.gz --overwrite", "is an input"),
        ("train asm data/aneurysm -o m.h5", "--labels"),
        ("train aam data/headneck -o m.h5 --lumen brainstem", "for an ASM"),
        ("train aam data/headneck -o m.h5 --cases 1", "cases"),
        ("train aam data/headneck -o ct.nii.gz", "not a fastseg model"),
        ("train aam data/headneck -o data/headneck/dataset.json --overwrite", "is an input"),
        ("train aam data/headneck -o ct.nii.gz/m.h5", "cannot write"),
        ("train aam data/headneck --from headneck.h5 -o headneck.h5 --overwrite", "is an input"),
        ("segment aneurysm.h5 cta.nii.gz -o m.nii --voxel 1 1 1 --voxel 1 1 9999", "outside the scan"),
        ("segment aneurysm.h5 cta.nii.gz -o m.nii --click 1 1 nan --click 1 1 1", "finite"),
        ("segment aneurysm.h5 cta.nii.gz -o m.nii --click 1 1 1 --voxel 1 1 1", "not allowed"),
        ("segment aneurysm.h5 scans -o out --click 1 1 1 --click 2 2 2", "manifest"),
        ("segment headneck.h5 ct.nii.gz -o m.nii --inside 1 2", "three numbers"),
        ("measure reference.nii.gz -o ct.nii.gz", "--overwrite"),
        ("evaluate labels labels -o headneck.h5", "--overwrite"),
        ("evaluate labels labels --report cases.csv", "--overwrite"),
        ("info absent.h5", "no such file"),
    ],
)
def test_unusable_input_gets_one_line_and_changes_nothing(fastseg_says, line, message):
    def files():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}

    before = files()
    status, out, errors = fastseg_says(line)
    assert (status, out, len(errors)) == (2, "", 1) and message in errors[0]
    assert files() == before


@pytest.mark.parametrize("name", ["start.nii", "start.nrrd", "clicks.mrk.json", "clicks.fcsv"])
def test_fuzzed_starts_give_a_result_or_one_line(workspace, asm_model, aneurysm_case, tmp_path, name):
    path, clicks = tmp_path / name, workspace / "clicks.mrk.json"
    if name.startswith("start"):
        io.write_image(io.read_image(workspace / "start.nii.gz"), path)
    else:
        lines = "".join(f"click,{x},{y},{z}\n" for x, y, z in io.read_points(clicks))
        path.write_text(lines if name.endswith("fcsv") else clicks.read_text())
    refused = 0
    for content in mutations(path.read_bytes(), np.random.default_rng(0), 25, within=400):
        path.write_bytes(content)
        try:
            assert asm_model.segment(aneurysm_case.image, start=path).labels.shape == aneurysm_case.image.shape
        except fastseg.InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused


def test_the_demo_overwrites_nothing_of_a_user_s(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["demo", "-o", str(tmp_path)]) == 2 and "report.html exists" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [tmp_path / "report.html"]
