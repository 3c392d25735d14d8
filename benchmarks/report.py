"""What the report costs for each case, and how quickly a page of 2,000 cases opens."""

from __future__ import annotations

import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

import fastseg
from benchmarks import browser
from benchmarks.harness import Context, seconds
from fastseg import io
from fastseg.core.segmentation import Case, Segmentation
from fastseg.core.threads import budget
from fastseg.core.volume import Grid
from fastseg.phantoms.aneurysm import aneurysm
from fastseg.phantoms.head import head
from fastseg.views import report

CASES, FEW_CASES = 2000, 200
SHOWN = "!document.getElementById('pictures').hidden"


def run(context: Context) -> dict:
    cases = {"head phantom": (head(0), False), "small aneurysm phantom": (aneurysm(0), True)}
    if context.data:
        cases["full aneurysm phantom"] = aneurysm(0, size="full"), True
        for name in ("headneck", "hippocampus", "ventricle"):
            cases[name] = io.read_dataset(context.data / name, cases=1)[0], name == "ventricle"
    count = FEW_CASES if context.quick else CASES
    with tempfile.TemporaryDirectory() as scratch, budget(1):
        page = Path(scratch, "report.html")
        per_case = {name: _one_case(page, *case) for name, case in cases.items()}
        return {
            "per_case_one_thread": per_case,
            "page": _page(page, cases.get("full aneurysm phantom", cases["small aneurysm phantom"])[0], count),
        }


def _one_case(page: Path, case: Case, tube: bool) -> dict:
    write = partial(report.write_case, report.asset_folder(page), case.name, case.image, case.labels, tube=tube)
    figures = {"write_seconds": seconds(write), "kilobytes": write().stat().st_size / 1000}
    return figures | ({"measure_seconds": seconds(lambda: fastseg.measure(case.labels, case.image))} if tube else {})


def _page(page: Path, case: Case, count: int) -> dict:
    folder = report.asset_folder(page)
    rng = np.random.default_rng(0)
    rows = [
        {"case": f"case_{index:04d}", "status": "ok", "quality": rng.uniform(0.8, 1), "volume_ml": rng.uniform(50, 200)}
        for index in range(count)
    ]
    rows.sort(key=lambda row: row["quality"])
    # The page loads only the case on show, so the others need no real pictures.
    blank = Segmentation(Grid((1, 1, 1), np.eye(4)), ())
    for row in rows[2:]:
        report.write_case(folder, row["case"], None, blank)
    for row in rows[:2]:
        report.write_case(folder, row["case"], case.image, case.labels, tube=True)
    figures = {"cases": count, "write_seconds": seconds(lambda: report.write_page(page, rows, title="Benchmark"))}
    figures["kilobytes"] = page.stat().st_size / 1000
    if browser.available():
        with browser.chromium() as chromium:
            tab = chromium.new_page()

            def open_page() -> None:
                tab.goto("about:blank")
                tab.goto(page.as_uri())
                tab.wait_for_function(SHOWN)

            figures["open_seconds"] = seconds(open_page)
            keys = cycle(("ArrowDown", "ArrowUp"))
            figures["next_case_seconds"] = seconds(
                lambda: (tab.keyboard.press(next(keys)), tab.wait_for_function(SHOWN))
            )
            figures["slice_seconds"] = seconds(lambda: tab.keyboard.press("ArrowRight"))
            figures["sort_seconds"] = seconds(lambda: tab.evaluate("document.querySelector('th button').click()"))
    return figures
