"""`fastseg demo`: make scans, train, segment unseen scans, score them, and leave something to look at."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fastseg.analysis.evaluation import Scores, score_case
from fastseg.analysis.evaluation.scoring import Row
from fastseg.core.errors import OutputError
from fastseg.demo.examples import EXAMPLES, Example
from fastseg.io import authorship
from fastseg.io.atomic import replacing
from fastseg.views import report

TRAINING_SEEDS, TEST_SEEDS = range(14), range(100, 103)
LONGER = {"asm": {"steps": 700}, "aam": {"network_steps": 450}}  # still a small part of a real training

PAGE, GUIDE = "report.html", "README.txt"
_FIRST_GUIDE = b"Written by `fastseg demo`, which replaces"
GUIDE_TEXT = """Written by `fastseg demo`. Every scan here is synthetic.

report.html          scores and contours of every test scan
aneurysm.png         the tubular ASM on one test scan; the reference is dashed
head.png             the AAM on one test scan
aneurysm/, head/     the data sets, with each model (model.h5) and its masks (results/)

To try from this folder:

    fastseg info head/model.h5
    fastseg segment head/model.h5 head/imagesTs -o out --report
    fastseg evaluate out head/labelsTs
    fastseg segment aneurysm/model.h5 aneurysm/imagesTs --start aneurysm/startsTs -o tubes
    fastseg measure tubes/aneurysm_100.nii.gz
"""


def tour(folder: Path, say: Callable[[str], None], *, progress: bool, overwrite: bool) -> None:
    overwrite = _claim(folder, overwrite)
    scores = Scores([row for example in EXAMPLES for row in _show(example, folder, say, progress, overwrite)])
    scores.write_report(folder / PAGE, title="fastseg demo, on synthetic scans", overwrite=overwrite)
    say(f"\n{scores}\n")
    say(f"Scans, models and masks: {folder} (see {GUIDE})")
    say(f"Pictures: {', '.join(str(folder / f'{example.name}.png') for example in EXAMPLES)}")
    say(f"Report: {folder / PAGE}")


def _claim(folder: Path, overwrite: bool) -> bool:
    """Write the guide, which marks a folder as the demo's, and say whether any file of the demo's names may go."""
    guide = folder / GUIDE
    # Version 0.1 signed none of its files, so there its guide speaks for all.
    overwrite = overwrite or (guide.is_file() and guide.read_bytes().startswith(_FIRST_GUIDE))
    if not (overwrite or authorship.wrote(guide, "demo guide")):
        own = [example.name + suffix for example in EXAMPLES for suffix in ("", ".png")]
        for name in (GUIDE, PAGE, report.asset_folder(PAGE).name, *own):
            if os.path.lexists(folder / name):
                raise OutputError(f"{folder / name} exists, and the demo would overwrite it: choose another folder")
    with replacing(guide, "demo guide", overwrite=overwrite) as temporary:
        temporary.write_text(GUIDE_TEXT, encoding="utf-8")
    return overwrite


def _show(example: Example, folder: Path, say: Callable[[str], None], progress: bool, overwrite: bool) -> list[Row]:
    say(f"{example.method.upper()}: training on {len(TRAINING_SEEDS)} synthetic {example.name} scans")
    home = folder / example.name
    training, test = example.cases(TRAINING_SEEDS), example.cases(TEST_SEEDS)
    example.write(home, training, test, overwrite=overwrite)
    model = replace(example, settings={**example.settings, **LONGER[example.method]}).train(training, progress=progress)
    model.save(home / "model.h5", overwrite=overwrite)
    rows: list[Row] = []
    for case in test:
        start, began = example.start(case), time.perf_counter()
        result = model.segment(case.image, start=start)
        seconds = time.perf_counter() - began
        result.save(home / "results" / f"{case.name}.nii.gz", keep_failed=True, overwrite=overwrite)
        scored = score_case(case.name, result.masks, case.labels, case.image)
        dice = ", ".join(f"{row['structure']} {row['dice']:.3f}" for row in scored)
        say(f"  {case.name}: {result.status} in {seconds:.2f} s; Dice: {dice}")
        pictures = report.asset_folder(folder / PAGE)
        report.write_case(
            pictures, case.name, case.image, result.masks, case.labels, tube=start is not None, overwrite=overwrite
        )
        if not rows:
            with replacing(folder / f"{example.name}.png", "picture", overwrite=overwrite) as temporary:
                result.plot(case.labels).savefig(temporary)
        rows += scored
    return rows
