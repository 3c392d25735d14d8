import logging
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import fastseg
from benchmarks.cluster import dask_cluster
from fastseg import io
from fastseg.batch import executors
from fastseg.cli import main
from fastseg.io.tables import read_csv
from tests.batch.tasks import wait_until

distributed = pytest.importorskip("distributed")


def test_a_cluster_gives_the_local_masks_though_a_worker_is_killed(aam_model, scans, tmp_path):
    for number in range(17):
        shutil.copy(scans / "a.nii.gz", scans / f"copy{number}.nii.gz")
    (scans / "bad.nii.gz").write_text("no scan")
    aam_model.save(tmp_path / "model.h5")
    out = tmp_path / "out"
    with dask_cluster(tmp_path) as (address, workers), ThreadPoolExecutor(1) as background:
        command = ["segment", str(tmp_path / "model.h5"), str(scans), "-o", str(out), "--scheduler", address]
        running = background.submit(main, command)
        wait_until(lambda: any(out.glob("*.nii.gz")) or running.done())
        workers[0].kill()
        assert not running.done()
        assert running.result(timeout=120) == 1
        logging.disable(logging.NOTSET)
        with distributed.Client(address, set_as_default=False) as client:
            batch = fastseg.segment_batch(aam_model, scans / "a.nii.gz", tmp_path / "second", executor=client)
            assert batch.counts == {"ok": 1} and client.status == "running"
    rows = read_csv(out / "summary.csv")
    assert len(rows) == 21 and [row["case"] for row in rows if row["status"] != "ok"] == ["bad"]
    expected = aam_model.segment(scans / "a.nii.gz").labels
    assert [np.array_equal(io.read_image(path), expected) for path in out.glob("*.nii.gz")] == [True] * 20


def test_tasks_that_dask_blames_for_a_death_are_tried_again_alone():
    tries = []

    def blamed(item):
        tries.append(item)
        if item == 1 or (item == 99 and tries.count(item) == 1):
            raise distributed.KilledWorker(item, None, 3)
        return item

    with ThreadPoolExecutor(1) as executor:
        client = SimpleNamespace(get_executor=lambda pure: executor, nthreads=lambda: {"a": 1}, status="running")
        outputs = dict(executors.run_tasks(blamed, range(100), executor=client, bundle=8))
    assert outputs == {item: item for item in range(100)} | {1: executors.Lost("the worker died on this case")}
    assert (tries.count(0), tries.count(50)) == (2, 1)


@pytest.mark.parametrize(("workers", "most_tasks"), [(2, 6000), (500, 1500)])
def test_tasks_are_long_on_a_large_cluster_and_shrink_towards_the_end(workers, most_tasks):
    pace, left, sizes = executors.Pace(256, lambda: workers, item_seconds=0.025), 100_000, []
    assert pace.window() >= 2 * workers
    while left:
        sizes.append(pace.bundle(left, 100_000))
        left -= sizes[-1]
    assert (
        len(sizes) < most_tasks
        and sizes == sorted(sizes, reverse=True)
        and sizes[-1] * 0.025 <= 0.005 * workers + 0.025
    )


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(fastseg.InputError, match="no Dask scheduler answers"):
            list(executors.run_tasks(abs, [1], executor=f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(fastseg.MissingExtraError, match=r"pip install .*\[dask\]"):
        list(executors.run_tasks(abs, [1], executor="address"))
