import dataclasses
import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import fastseg
from fastseg import InputError, Model, ModelError, OutputError, Scan, Volume, io, store
from fastseg.batch.folder import opened
from fastseg.batch.job import Job
from fastseg.io.tables import read_csv
from tests.batch.tasks import wait_until


@pytest.fixture
def run(aam_model, scans, tmp_path):
    def batch(inputs=scans, model=aam_model, output=tmp_path / "out", **options):
        with ThreadPoolExecutor(1) as executor:
            return fastseg.segment_batch(model, inputs, output, executor=executor, **options)

    return batch


def statuses(rows):
    return {row["case"]: row["status"] for row in rows}


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.name not in (".fastseg", "fastseg-labels.json"))


def noise_like(image):
    return Volume(np.random.default_rng(0).normal(0, 500, image.shape).astype(np.int16), image.affine)


def test_bad_scans_fail_alone_and_the_summary_says_why(run, scans, tmp_path, aam_model, head_case):
    (scans / "b.nii.gz").write_bytes((scans / "b.nii.gz").read_bytes()[:999])
    io.write_image(noise_like(head_case.image), scans / "c.nii.gz")
    batch = run([scans, tmp_path / "gone.nii"])
    a, b, c, gone = read_csv(batch.summary)
    assert statuses([a, b, c, gone]) == {"a": "ok", "b": "failed", "c": "failed", "gone": "failed"}
    assert "truncated" in b["reason"] and c["reason"] and "no such file" in gone["reason"]
    assert visible(tmp_path / "out") == ["a.nii.gz", "summary.csv"]
    expected = aam_model.segment(scans / "a.nii.gz")
    assert np.array_equal(io.read_image(tmp_path / "out/a.nii.gz"), expected.labels)
    assert float(a["volume_ml_mandible"]) == pytest.approx(expected.volumes_ml["mandible"], abs=1e-3)
    assert float(a["quality"]) == pytest.approx(min(expected.quality.values()), abs=1e-3)
    assert float(a["seconds"]) > 0 and c["volume_ml_mandible"] == ""

    run(scans / "c.nii.gz", keep_failed=True)
    assert visible(tmp_path / "out") == ["a.nii.gz", "c.nii.gz", "summary.csv"]
    run(scans / "c.nii.gz")
    assert visible(tmp_path / "out") == ["a.nii.gz", "summary.csv"]


def test_only_what_changed_is_done_again(run, scans, tmp_path, aam_model):
    first = run()
    again = run()
    assert (first.reused, again.reused, again.rows) == (0, 3, first.rows)
    (tmp_path / "out/a.nii.gz").unlink()
    assert run().reused == 2
    before = (scans / "b.nii.gz").stat()
    (scans / "b.nii.gz").write_bytes(bytes(before.st_size))  # of the same size and age
    os.utime(scans / "b.nii.gz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert statuses(run().rows) == {"a": "ok", "b": "failed", "c": "ok"}
    assert not (tmp_path / "out/b.nii.gz").exists()
    other = Model.from_bytes(store.encode(dataclasses.replace(aam_model.provenance, seed=9), aam_model.engine))
    assert run(model=other).reused == 0
    assert run(model=other, probabilities=True).reused == 0


def test_a_file_that_fastseg_did_not_write_is_kept(run, scans, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.nii.gz").write_bytes(b"made by a user")
    batch = run(probabilities=True)
    assert statuses(batch.failed) == {"a": "failed"} and "--overwrite" in batch.failed[0]["reason"]
    assert (tmp_path / "out/a.nii.gz").read_bytes() == b"made by a user"
    (tmp_path / "out/summary.csv").write_text("my notes")
    with pytest.raises(OutputError, match=r"summary\.csv"):
        run()
    assert not run(probabilities=True, overwrite=True).failed


def test_no_input_is_overwritten_even_when_asked(run, scans):
    before = (scans / "a.nii.gz").read_bytes()
    with pytest.raises(InputError, match="also an input"):
        run(output=scans, overwrite=True)
    assert "is an input" in run(scans / "a.nii.gz", output=scans, overwrite=True).rows[0]["reason"]
    assert (scans / "a.nii.gz").read_bytes() == before


def test_namesakes_do_not_collide_in_a_run_or_between_runs(run, scans, tmp_path):
    for site in ("one", "two", "three", "four"):
        (tmp_path / site).mkdir()
        shutil.copy(scans / "a.nii.gz", tmp_path / site)
    assert list(statuses(run([tmp_path / "one", tmp_path / "two"]).rows)) == ["one_a", "two_a"]
    run(tmp_path / "three")
    batch = run(tmp_path / "four")
    assert "is case a_2" in batch.notes[0]
    assert list(statuses(read_csv(batch.summary))) == ["a", "a_2", "one_a", "two_a"]
    assert run(tmp_path / "two").reused == 1


def test_the_output_folder_may_hold_the_inputs_or_lie_among_them(run, scans, tmp_path):
    assert list(statuses(run(output=tmp_path).rows)) == ["a", "b", "c"]
    (tmp_path / "patients/p1").mkdir(parents=True)
    shutil.copy(scans / "a.nii.gz", tmp_path / "patients/p1")
    for _ in range(2):
        assert list(statuses(run(tmp_path / "patients", output=tmp_path / "patients/out").rows)) == ["p1"]


def test_a_result_outlives_its_input(run, scans, tmp_path):
    listing = [Scan(scans / "a.nii.gz")]
    run(listing)
    (scans / "a.nii.gz").unlink()
    assert run(listing).failed and (tmp_path / "out/a.nii.gz").exists()


def test_names_stay_text_and_stay_in_the_folder(run, scans, tmp_path):
    run([Scan(scans / "a.nii.gz", name="=1+1"), Scan(scans / "b.nii.gz", name="../up")])
    assert "\n'=1+1," in (tmp_path / "out/summary.csv").read_text()
    assert visible(tmp_path / "out") == ["=1+1.nii.gz", "_up.nii.gz", "summary.csv"]


def test_probabilities_format_names_and_report(run, scans, tmp_path):
    batch = run(scans / "a.nii.gz", format="seg.nrrd", names={"MANDIBLE": "Jaw/L"}, probabilities=True, report=True)
    masks = io.read_labels(tmp_path / "out/a.seg.nrrd")
    assert list(masks) == ["Jaw/L", "brainstem"]
    probability = io.read_image(tmp_path / "out/probabilities/a/Jaw_L.nii.gz").array
    inside = masks["Jaw/L"].array
    assert probability[inside].mean() > 0.6 and probability[~inside].mean() < 0.01
    (picture,) = (tmp_path / "out/report_files").iterdir()
    assert picture.stem in batch.report.read_text()


def test_a_structure_outside_the_scan_is_absent_and_a_cut_one_partial(run, tmp_path, head_case):
    jaw, stem = (head_case.labels.segment(name).box[2] for name in ("mandible", "brainstem"))
    cut = max(jaw.stop + 2, (stem.start + stem.stop) // 2)
    x, y, z = (slice(0, size) for size in head_case.image.shape)
    io.write_image(head_case.image.crop((x, y, slice(cut, z.stop))), tmp_path / "cut.nii")
    (row,) = run(tmp_path / "cut.nii", keep_failed=True).rows
    assert (row["absent"], row["partial"], row["volume_ml_mandible"]) == ("mandible", "brainstem", "")


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("staged", [True, False])
def test_a_full_disk_or_ctrl_c_leaves_the_rest_for_the_next_run(run, tmp_path, monkeypatch, fault, staged):
    replace = Path.replace

    def failing(source, target):
        if Path(target).name == "c.nii.gz" and (".fastseg" in Path(target).parts) == staged:
            raise fault
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        if isinstance(fault, OSError):
            assert run().failed[0]["reason"] == f"cannot write {tmp_path}/out/c.nii.gz: No space left on device"
        else:
            with pytest.raises(KeyboardInterrupt):
                run()
    assert visible(tmp_path / "out") == ["a.nii.gz", "b.nii.gz", "summary.csv"]
    batch = run()
    assert batch.reused == 2 and statuses(read_csv(batch.summary)) == dict.fromkeys("abc", "ok")


def test_an_inconsistent_model_ends_the_batch(run, aam_model, tmp_path):
    broken = dataclasses.replace(aam_model.engine, modality="sonar")
    (tmp_path / "broken.h5").write_bytes(store.encode(aam_model.provenance, broken))
    with pytest.raises(ModelError, match=r"broken\.h5: the model is inconsistent"):
        run(model=tmp_path / "broken.h5")


def test_a_case_whose_worker_died_is_named_and_tried_again(run, monkeypatch):
    def deadly(job, case, attempt=Job.attempt):
        if case.name == "b":
            raise BrokenExecutor("the worker died")
        return attempt(job, case)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "attempt", deadly)
        assert [row["reason"] for row in read_csv(run().summary)] == ["", "the worker died", ""]
    batch = run()
    assert (batch.reused, batch.counts) == (2, {"ok": 3})


def test_two_runs_cannot_share_a_folder(run, tmp_path):
    with opened(tmp_path / "out", overwrite=False), pytest.raises(OutputError, match="another run"):
        run()


def test_killing_a_worker_and_then_the_command_loses_nothing(aam_model, scans, tmp_path):
    for number in range(27):
        shutil.copy(scans / "a.nii.gz", scans / f"copy{number}.nii.gz")
    aam_model.save(tmp_path / "model.h5")
    out = tmp_path / "out"
    command = [sys.executable, "-m", "fastseg", "segment", tmp_path / "model.h5", scans, "-o", out, "--jobs", "2"]
    with psutil.Popen(command) as process:
        wait_until(lambda: any(out.glob("*.nii.gz")))
        process.children()[0].kill()
        wait_until(lambda: len(list(out.glob("*.nii.gz"))) > 4)
        process.send_signal(signal.SIGKILL)
    done = {path: path.stat().st_mtime_ns for path in out.glob("*.nii.gz")}
    assert subprocess.run(command).returncode == 0
    assert [row["status"] for row in read_csv(out / "summary.csv")] == ["ok"] * 30
    assert all(path.stat().st_mtime_ns == written for path, written in done.items())
    assert len({path.read_bytes() for path in out.glob("*.nii.gz")}) == 1
    assert len(visible(out)) == 31 and not any(out.glob(".fastseg/run-*"))
