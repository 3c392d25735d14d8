import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from fastseg import InputError
from fastseg.batch.executors import Lost, run_tasks
from fastseg.core.threads import current_budget
from tests.batch.tasks import act, is_alive, wait_until


def test_a_dead_worker_costs_only_its_own_task(capfd):
    items = [0, "die", 2, "print", "die", 5]
    outputs = dict(run_tasks(act, items, jobs=2))
    assert [outputs[index] for index in (0, 2, 3, 5)] == [0, 2, "print", 5]
    assert outputs[1] == outputs[4] == Lost(f"the worker died on this case ({signal.strsignal(signal.SIGKILL)})")
    assert capfd.readouterr().out == ""


def test_a_task_s_error_reaches_the_caller_and_the_workers_end():
    seen = []
    with pytest.raises(InputError, match="refused"):
        seen.extend(output for _, output in run_tasks(act, ["pid", "raise"], jobs=1))
    assert not is_alive(seen[0])


def test_a_lone_task_runs_in_this_process():
    assert list(run_tasks(act, ["pid"], jobs=4)) == [(0, os.getpid())]


def test_the_thread_budget_is_shared_out():
    assert [budget for _, budget in run_tasks(act, ["budget"] * 2, jobs=2, threads=7)] == [3, 3]
    with ThreadPoolExecutor(2) as executor:
        assert [budget for _, budget in run_tasks(lambda _: current_budget(), [0], executor=executor)] == [1]


def test_a_broken_pool_loses_tasks_but_raises_nothing():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        outputs = dict(run_tasks(act, [0, "die", 2], executor=executor))
    assert outputs[0] == 0 and isinstance(outputs[1], Lost) and isinstance(outputs[2], Lost)


def test_busy_workers_end_when_their_parent_is_killed():
    script = (
        "from fastseg.batch.executors import run_tasks; from tests.batch.tasks import act\n"
        "for _, pid in run_tasks(act, ['pid', 'sleep'], jobs=1): print(pid, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        time.sleep(0.1)
        assert is_alive(worker)
        parent.kill()
    wait_until(lambda: not is_alive(worker))


@pytest.mark.parametrize("options", [{"jobs": 0}, {"threads": -1}, {"executor": 3}])
def test_bad_options(options):
    with pytest.raises(InputError):
        list(run_tasks(act, [0, 1], **options))
