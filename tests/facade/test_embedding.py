import multiprocessing
import os
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import fastseg
from fastseg import Model, Volume, store
from fastseg.demo.examples import ANEURYSM, HEAD


@pytest.fixture(params=["aam", "asm"])
def task(request):
    """A model, an image and its start."""
    example, case = (HEAD, "head_case") if request.param == "aam" else (ANEURYSM, "aneurysm_case")
    case = request.getfixturevalue(case)
    return request.getfixturevalue(f"{request.param}_model"), case.image, example.start(case)


def segment(model, image, start, threads=2):
    return model.segment(image, start=start, threads=threads).labels.array


def test_many_threads_share_a_model_and_any_thread_count_gives_one_mask(task):
    expected = segment(*task, threads=1)
    with ThreadPoolExecutor(4) as pool:
        masks = list(pool.map(lambda threads: segment(*task, threads), [1, 2, 3, 4, 7, 2]))
    assert expected.any() and all(np.array_equal(mask, expected) for mask in masks)
    assert store.encode(task[0].provenance, task[0].engine) == task[0].to_bytes()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes(task, method):
    expected = segment(*task)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert np.array_equal(pool.submit(segment, *task).result(timeout=300), expected)


def test_nothing_is_printed_and_nothing_of_the_caller_s_changes(task, capfd):
    def state():
        pools = [pool["num_threads"] for pool in threadpool_info()]
        return np.geterr(), dict(os.environ), list(warnings.filters), np.random.get_state()[1].tolist(), pools  # noqa: NPY002

    model, image, start = task
    expected = segment(*task)
    before = state()
    for dtype, order, writeable in [("f4", "F", True), ("f4", "C", False), (">f8", "C", True), ("i4", "F", False)]:
        array = image.array.astype(dtype, order=order)
        array.flags.writeable, copy = writeable, array.copy()
        with warnings.catch_warnings(action="error"):
            mask = segment(model, Volume(array, image.affine), start)
        assert np.count_nonzero(mask != expected) <= 0.005 * np.count_nonzero(expected)
        assert np.array_equal(array, copy)
    assert state() == before and capfd.readouterr() == ("", "")


def test_the_library_compiles_silently_after_a_command_has_run_in_the_same_process(head_case, tmp_path):
    fastseg.io.write_labels(head_case.labels, tmp_path / "mask.nii")
    script = (
        "import sys, numba, fastseg.cli\n"
        "fastseg.cli.main(['evaluate', sys.argv[1], sys.argv[1]])\n"
        "print('after', file=sys.stderr)\n"
        "numba.njit(lambda: 1)()"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "mask.nii"], capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.endswith("after\n")


@pytest.mark.parametrize("example", [HEAD, ANEURYSM], ids=["aam", "asm"])
def test_training_is_silent_and_repeats_from_its_seed_on_any_thread_count(example, capfd):
    cases = example.cases(range(5))
    one, three = (example.train(cases, seed=4, threads=threads, brief=True).to_bytes() for threads in (1, 3))
    assert one == three and Model.from_bytes(one).provenance.seed == 4
    assert capfd.readouterr() == ("", "")


def test_it_runs_with_nowhere_to_cache_kernels(asm_model, aneurysm_case, tmp_path):
    # Permissions do not bind root, so the cache is put where no one can make a folder.
    (tmp_path / "file").touch()
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "file/cache"), "HOME": str(tmp_path / "file/home")}
    fastseg.io.write_labels(aneurysm_case.labels, tmp_path / "mask.nii")
    command = [sys.executable, "-m", "fastseg", "evaluate", tmp_path / "mask.nii", tmp_path / "mask.nii"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("compiling") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "mask.nii"]


def test_importing_and_asking_for_help_are_light():
    script = (
        "import sys, fastseg; assert 'numpy' not in sys.modules\n"
        "from fastseg.cli import build_parser; build_parser().format_help()\n"
        "print({'numba', 'scipy', 'matplotlib', 'h5py', 'pydicom', 'nibabel'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_every_public_name_is_there():
    assert all(getattr(fastseg, name) for name in dir(fastseg))
    assert not hasattr(fastseg, "no_such_name")
