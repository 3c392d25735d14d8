"""Install from a wheel and from git into clean environments, and run the built-in models and the demo in each.

    python -m benchmarks.packaging python3.11 python3.13

It needs a package index and takes some minutes, so the suite leaves it out. `git+file` installs the last commit.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import CHECKOUT
from benchmarks.startup import first_results


def call(folder: Path, *command: object, status: int = 0) -> str:
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    done = subprocess.run(list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{command} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def try_install(python: str, source: str) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(folder, python, "-m", "venv", "env")
        call(folder, "env/bin/pip", "install", source)
        built_in = first_results(folder, folder / "env/bin/python")
        began = time.perf_counter()
        said = call(folder, "env/bin/fastseg", "demo", "-o", "demo")
        seconds = time.perf_counter() - began
        on_dask = ["segment", "demo/head/model.h5", "demo/head/imagesTs", "-o", "out", "--scheduler", "127.0.0.1:8786"]
        return {
            "built_in_models": built_in,
            "first_demo_seconds": seconds,
            "says_it_compiles": "compiling" in said,
            "report_written": (folder / "demo/report.html").is_file(),
            "missing_extra": call(folder, "env/bin/fastseg", *on_dask, status=2).strip(),
        }


def check(pythons: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(folder, "git", "clone", CHECKOUT, "clone")
        call(folder, pythons[0], "-m", "venv", "builder")
        call(folder, "builder/bin/pip", "wheel", "--no-deps", "./clone")
        sources = {"wheel": str(next(folder.glob("*.whl"))), "git": f"git+{CHECKOUT.as_uri()}"}
        return {
            call(folder, python, "--version").strip(): {way: try_install(python, sources[way]) for way in sources}
            for python in pythons
        }


if __name__ == "__main__":
    print(json.dumps(check(sys.argv[1:] or [sys.executable]), indent=2))
