"""Random histories of one folder: runs, changed scans, models, options, hand edits and faults."""

import errno
import itertools
import os
import random
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.stand_in import StandIn
from fastseg import Cancelled, OutputError, Scan, io
from fastseg.io.tables import read_csv
from tests.batch.conftest import Inline, edit, made_from, put

MODELS = {1: StandIn(1), 2: StandIn(2), 3: StandIn(3, ("left", "right", "more")), 4: StandIn(4, ("other",))}
PLACES = ["one/a.nii", "one/b.nii", "two/a.nii", "two/c.nii"]
SEEDS = range(int(os.environ.get("FASTSEG_HISTORIES", 14)))


class Killed(BaseException):
    """From here on, the process changes nothing more on the disk."""


class Dying(Inline):
    def __init__(self, tasks):
        self.left = tasks

    def submit(self, *task):
        self.left -= 1
        if self.left < 0:
            raise BrokenExecutor("the scheduler has gone")
        return super().submit(*task)


class History:
    def __init__(self, seed, run):
        self.chance, self.segment = random.Random(seed), run
        self.scans = {put(place, number): number for number, place in enumerate(PLACES, 1)}
        self.users = {}  # the user's files in the output folder, and their contents
        self.unfinished = set()  # side files that a kill left without their mask; the next run takes them back
        self.model = 1

    def replace_scan(self):
        path, number = Path(self.chance.choice(PLACES)), self.chance.randrange(10)
        self.scans[put(path, number)] = number

    def remove_scan(self):
        path = Path(self.chance.choice(PLACES))
        path.unlink(missing_ok=True)
        self.scans.pop(path, None)

    def touch_scan(self):
        for path in self.scans:
            path.touch()

    def edit_mask(self):
        if masks := sorted(set(Path("out").glob("*.nii.gz")) - set(self.users)):
            path = self.chance.choice(masks)
            self.users[path] = edit(path)

    def remove_file(self):
        if files := [*self.results(), *self.users]:
            path = self.chance.choice(files)
            path.unlink()
            self.users.pop(path, None)

    def leave_file(self):
        path = Path("out", self.chance.choice(["a.nrrd", "P2.nii.gz", "probabilities/b/left.nii.gz"]))
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.users.setdefault(path, b"mine"))

    def change_model(self):
        self.model = self.chance.choice([1, 1, 2, 2, 3, 4])

    def results(self):
        """For each of fastseg's masks and probability maps, its case, scan and model."""
        masks = {path: io.case_name(path) for path in Path("out").glob("*.n*")}
        maps = {path: path.parent.name for path in Path("out").glob("probabilities/*/left.nii.gz")}
        return {
            path: (case, *made_from(path)) for path, case in sorted((masks | maps).items()) if path not in self.users
        }

    def run(self):
        chance = self.chance
        places = list(map(Path, chance.sample(PLACES, chance.randint(1, 3))))
        names = chance.choice([[""] * 3, [""] * 3, ["P1", "P2", "P3"], ["P1", "a", ""]])
        options = {
            "format": chance.choice(["nifti", "nifti", "nrrd"]),
            "probabilities": chance.random() < 0.4,
            "overwrite": chance.random() < 0.08,
        }
        scans = [Scan(place, name=name) for place, name in zip(places, names, strict=False)]
        before, inputs = self.results(), {path: path.read_bytes() for path in self.scans}
        fault, batch = chance.choice(["", "", "", "full", "glitch", "kill", "cluster", "cancel", "fit"]), None
        with pytest.MonkeyPatch.context() as patch, suppress(Killed, Cancelled, OSError):
            batch = self.segment(scans, MODELS[self.model], **options, **self.inject(fault, patch))

        assert inputs == {path: path.read_bytes() for path in self.scans}
        for path, content in list(self.users.items()):
            if path.read_bytes() != content:
                assert options["overwrite"], f"{path} was the user's"
                del self.users[path]
        after = self.results()
        self.check_nothing_is_lost(before, after, scans, options["overwrite"])
        if fault == "kill":
            self.unfinished |= {path for path in after if path.parent.name != "out" and after[path] != before.get(path)}
        elif batch:
            self.unfinished.clear()
        if batch:
            self.check_the_summary(after)
        if batch and not fault:
            self.check_the_run(batch, scans, after)

    def inject(self, fault, patch):
        calls, first = itertools.count(), self.chance.randrange(25)

        def failing(function):
            def call(*arguments, **keywords):
                number = next(calls)
                if number == first or (number > first and fault != "glitch"):
                    raise Killed if fault == "kill" else OSError(errno.ENOSPC, "No space left on device")
                return function(*arguments, **keywords)

            return call

        def cancel(progress):
            if progress.done >= first % 3:
                raise Cancelled

        if fault in ("full", "glitch", "kill"):
            for name in ("replace", "unlink", "rename") if fault == "kill" else ("replace", "mkdir"):
                patch.setattr(os, name, failing(getattr(os, name)))
        if fault == "fit":
            patch.setattr(StandIn, "_fit", lambda *_: 1 / 0)
        return {"cluster": {"executor": Dying(first % 3)}, "cancel": {"progress": cancel}}.get(fault, {})

    def check_nothing_is_lost(self, before, after, scans, overwrite):
        for path, (case, scan, model) in before.items():
            if after.get(path) == (case, scan, model) or overwrite or path in self.unfinished:
                continue
            own = [one for one in scans if case == one.name or (not one.name and one.image.stem in case.split("_"))]
            if any(self.scans.get(one.image, scan) != scan for one in own):
                continue  # its scan is another now
            masks = [made for file, made in after.items() if file.parent.name == "out"]
            if path.parent.name != "out" and not any(
                (case, scan, model) == made for file, made in before.items() if file.parent.name == "out"
            ):
                continue  # a side file without a mask
            assert (case, scan, self.model) in masks or path.parent.name != "out", f"{path} is lost"
            assert model != self.model, f"{path} was current"
            assert set(MODELS[model].structures) <= set(MODELS[self.model].structures)

    def check_the_summary(self, results):
        for row in read_csv("out/summary.csv"):
            if row["output"] and (path := Path("out", row["output"].split("; ")[0])) not in self.users:
                case, scan, model = results[path]
                assert (case, MODELS[model].checksum) == (row["case"], row["model_checksum"])
                assert not row["input"] or self.scans.get(Path(os.path.relpath(row["input"])), scan) == scan
                assert float(row[f"volume_ml_{MODELS[model].structures[0].name}"]) == scan * model
            elif row["output"]:
                assert "edited" in row["status"] + row["notes"]

    def check_the_run(self, batch, scans, results):
        for scan, row in zip(scans, batch.rows, strict=True):
            assert row["case"] == scan.name or not scan.name
            if row["status"] == "ok":
                made = {one for one in results.values() if one[0] == row["case"]}
                assert made == {(row["case"], self.scans[scan.image], self.model)}, "a stale file is left"
            elif row["status"] == "failed" and self.scans.get(scan.image):
                assert "--overwrite" in row["reason"]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_loses_a_file_or_lists_a_wrong_one(quick, seed):
    def run(*arguments, **options):
        try:
            return quick(*arguments, **options)
        except OutputError as error:
            assert "No space left" in str(error) or "would be lost" in str(error)
            raise

    history = History(seed, run)
    changes = ["replace_scan", "remove_scan", "touch_scan", "edit_mask", "remove_file", "leave_file", "change_model"]
    for step in history.chance.choices(["run", *changes], [12, 3, 1, 1, 1, 1, 1, 2], k=40):
        getattr(history, step)()
