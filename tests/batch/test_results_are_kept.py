import json
import shutil
import sqlite3
from concurrent.futures import BrokenExecutor
from contextlib import closing
from pathlib import Path

import pytest

import fastseg
from benchmarks.stand_in import StandIn, scan
from fastseg import Cancelled, OutputError, Scan, Volume, io
from fastseg.io.authorship import digest_of
from fastseg.io.tables import read_csv
from tests.batch.conftest import Inline, edit, made_from, put
from tests.batch.test_any_history import Dying


def files():
    found = (path.relative_to("out") for path in Path("out").rglob("*") if path.is_file())
    return sorted(
        str(path) for path in found if path.parts[0] not in (".fastseg", "summary.csv", "fastseg-labels.json")
    )


def listed(*columns):
    return [tuple(row[column] for column in columns) for row in read_csv("out/summary.csv")]


def test_a_passing_fault_keeps_masks_and_rows(quick):
    put("in/a.nii", 1), put("in/b.nii", 2)
    quick()
    batch = quick(probabilities=True, executor=Dying(0))
    assert len(batch.failed) == 2 and files() == ["a.nii.gz", "b.nii.gz"]
    assert listed("output", "volume_ml_left") == [("a.nii.gz", "1.0"), ("b.nii.gz", "2.0")]
    assert quick().reused == 2


def test_a_retrained_model_replaces_its_own_and_another_needs_overwrite(quick):
    put("in/a.nii", 1)
    quick()
    quick(model=StandIn(2))
    with pytest.raises(OutputError, match="left, right would be lost"):
        quick(model=StandIn(3, ("liver",)), format="nrrd")
    assert made_from("out/a.nii.gz") == (1, 2)
    assert listed("model", "model_checksum", "version") == [("model2", StandIn(2).checksum, fastseg.__version__)]
    quick(model=StandIn(3, ("liver",)), overwrite=True)
    assert json.loads(Path("out/fastseg-labels.json").read_text()) == {"labels": {"1": "liver"}, "cases": ["a"]}


def test_given_names_are_never_changed(quick):
    first, second = put("x.nii", 1), put("y.nii", 2)
    quick([Scan(second, name="P1"), Scan(first, name="P2")])
    quick([Scan(first, name="P1"), Scan(second, name="P2")])
    assert [made_from(f"out/{name}")[0] for name in files()] == [1, 2]
    assert quick([Scan(first, name="Q"), Scan(second, name="q")]).counts == {"failed": 2}
    quick(first)
    assert "--overwrite" in quick(Scan(second, name="x")).rows[0]["reason"]
    assert files() == ["P1.nii.gz", "P2.nii.gz", "x.nii.gz"]


def test_a_blank_cell_in_a_manifest_costs_no_result(quick):
    put("x.nii", 1)
    for image in ("x.nii", "", "misspelt.nii"):
        Path("cases.csv").write_text(f"case,image\nP1,{image}\n")
        assert bool(quick("cases.csv").failed) == (image != "x.nii") and files() == ["P1.nii.gz"]


def test_a_result_outlives_a_move_and_follows_its_scan(quick):
    quick(put("p1/ct.nii", 1))
    Path("p1").rename("archive")
    quick(put("p2/ct.nii", 2))
    assert [made_from(f"out/{name}")[0] for name in files()] == [1, 2] and len(listed()) == 2
    batch = quick("archive/ct.nii")
    assert (batch.reused, batch.rows[0]["case"], batch.rows[0]["input"]) == (
        1,
        "ct",
        str(Path("archive/ct.nii").absolute()),
    )


def test_side_files_stay_with_their_scan_and_go_with_it(quick):
    put("in/a.nii", 1)
    quick(probabilities=True, report=True)
    page = Path("out/report.html").read_text()
    quick(format="nrrd", names={"left": "L"})
    assert len(files()) == 6
    put("in/a.nii", 2)
    quick(format="nrrd")
    assert files() == ["a.nrrd", "report.html"] and Path("out/report.html").read_text() != page


def test_an_edited_mask_is_kept_and_listed_with_its_own_volumes(quick):
    put("in/a.nii", 3)
    quick()
    mine = edit("out/a.nii.gz")
    for options in ({}, {"probabilities": True}, {"model": StandIn(2)}):
        assert not quick(**options).failed
        assert listed("status", "volume_ml_left", "quality", "model") == [("edited", "4.0", "", "model1")]
    put("in/a.nii", 5)
    assert "was edited" in quick().failed[0]["reason"] and Path("out/a.nii.gz").read_bytes() == mine
    assert quick(overwrite=True).counts == {"ok": 1}


def test_a_copied_folder_resumes(quick):
    put("in/a.nii", 1)
    quick(report=True)
    Path("out").rename("original")
    shutil.copytree("original", "out", copy_function=shutil.copyfile)
    assert quick(report=True).reused == 1


def test_cancelling_keeps_what_is_finished(quick):
    def cancel(progress):
        seen.append(progress[1:])
        if progress.done == 2:
            raise Cancelled

    seen = []
    for number, name in enumerate("abc", 1):
        put(f"in/{name}.nii", number)
    with pytest.raises(Cancelled):
        quick(progress=cancel)
    assert seen == [(0, 3), (1, 3), (2, 3)] and quick().reused == len(listed()) >= 2


def test_a_time_series_has_a_volume_for_each_frame(quick):
    io.write_image(Volume.stacked([scan(3), scan(5)], "frames"), "cine.nii")
    (row,) = quick("cine.nii", probabilities=True, report=True).rows
    assert (row["frames"], row["volume_ml_left_frame_0"], row["volume_ml_left_frame_1"]) == (2, 3, 5)
    assert len(io.read_label_frames("out/cine.nii.gz")) == 2


def test_two_cases_never_share_a_mesh(quick):
    batch = quick([put("a.nii", 1), put("a_b.nii", 2)], StandIn(1, ("b_c", "c")), format="stl")
    assert [row["status"] for row in batch.rows] == ["ok", "failed"]


@pytest.mark.parametrize("option", [{"probabilites": True}, {"names": ["a"]}, {"jobs": "2"}, {"start": object()}])
def test_a_wrong_argument_is_named(quick, option):
    with pytest.raises(fastseg.InputError, match=next(iter(option))):
        quick(put("a.nii", 1), **option)


def test_a_folder_of_the_first_version_resumes(quick):
    paths = [put(f"in/{name}.nii", number) for number, name in enumerate("abc", 1)]
    quick(format="nrrd")
    rows = quick(probabilities=True).rows
    shutil.rmtree("out/.fastseg")
    Path("out/.fastseg").mkdir()
    digests = {path: digest_of(Path("out", path)) for path in [*files(), "summary.csv"]}
    with closing(sqlite3.connect("out/.fastseg/ledger.sqlite")) as database, database:
        database.executescript("CREATE TABLE cases (name, entry); CREATE TABLE written (path, digest)")
        database.executemany("INSERT INTO written VALUES (?, ?)", [(json.dumps(p), d) for p, d in digests.items()])
        for path, row in zip(paths, rows, strict=True):
            own = {p: d for p, d in digests.items() if p == row["output"] or f"/{path.stem}/" in p}
            source = json.dumps([str(path.resolve()), None, path.stem, 0])
            entry = {"source": source, "recipe": "0", "files": own, "row": row}
            database.execute("INSERT INTO cases VALUES (?, ?)", (json.dumps(path.stem), json.dumps(entry)))
    before, mine = files(), edit("out/b.nii.gz")
    with pytest.raises(OutputError, match="would be lost"):
        quick(model=StandIn(2, ("liver",)))
    quick(executor=Dying(0))
    assert files() == before
    put("in/c.nii", 7)
    assert [row["status"] for row in quick().rows] == ["ok", "edited", "ok"]
    assert Path("out/b.nii.gz").read_bytes() == mine and made_from("out/c.nii.gz") == (7, 1)
    assert files() == [path for path in before if path != "c.nrrd" and "/c/" not in path]


def test_a_worker_that_outlives_its_run_publishes_nothing(quick):
    class Late(Inline):
        def submit(self, task):
            tasks.append(task)
            assert task.args[0].__self__.outline  # it has loaded the model
            raise BrokenExecutor("the scheduler has gone")

    tasks = []
    quick(put("a.nii", 1))
    quick("a.nii", StandIn(2), executor=Late())
    ((row,), _) = tasks[0]()
    assert row["reason"] == "its run has ended"
    assert made_from("out/a.nii.gz") == (1, 1) and quick("a.nii").reused == 1
