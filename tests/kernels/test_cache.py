import os
import subprocess
import sys

import pytest

KERNEL = "from fastseg.kernels.jit import kernel\n@kernel\ndef f(x):\n    return x + {}\n"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"


@pytest.fixture
def run(tmp_path):
    """Gives a kernel's answer in a new process, and whether its code came from the cache."""

    def run(version, before=""):
        (tmp_path / "k.py").write_text(KERNEL.format(version))
        script = f"{before}\nimport sys; sys.path.append({str(tmp_path)!r})\n"
        script += "import k; print(k.f(0), len(k.f.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return tuple(map(int, subprocess.check_output([sys.executable, "-B", "-c", script], env=environment).split()))

    return run


def test_a_failed_write_or_a_damaged_index_never_gives_old_code(run, tmp_path):
    assert [run(1), run(2, FULL_DISK), run(2)] == [(1, 0), (2, 0), (2, 0)]
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:30])
    assert [run(2), run(2)] == [(2, 0), (2, 1)]


def test_kernels_run_if_numba_s_private_api_changes(run):
    assert run(1, "import numba.core.caching as c; del c._CacheLocator") == (1, 0)


def test_a_caller_of_a_cached_kernel_is_cached_whole(run, tmp_path):
    (tmp_path / "caller.py").write_text(f"from k import f as callee\n{KERNEL.format('callee(x)')}")
    importing = f"import sys; sys.path.append({str(tmp_path)!r}); import caller, k"
    assert run(1) == (1, 0)
    assert run(1, f"{importing}; k.f(0); caller.f(0)") == (1, 1)
    assert run(1, f"{importing}; assert caller.f(2) == 5 and not k.f.signatures") == (1, 1)
