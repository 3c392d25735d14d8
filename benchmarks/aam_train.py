"""Train one model, and write what each stage cost beside it: `python -m benchmarks.aam_train DATASET MODEL PRESET`."""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import fastseg
from fastseg import aam
from fastseg.core.threads import available_cores

UNNAMED = "Other work"


class Stages:
    """A progress function that adds up wall and processor seconds by stage."""

    def __init__(self):
        self.spent, self.stage, self.last = defaultdict(lambda: np.zeros(2)), UNNAMED, self._clocks()

    def _clocks(self):
        return np.array([time.perf_counter(), time.process_time()])

    def __call__(self, progress):
        stage, done, total = progress
        before, self.last = self.last, self._clocks()
        self.spent[self.stage] += self.last - before
        self.stage = stage if done < total else UNNAMED

    def figures(self):
        """The serial share is that of the work during which, by Amdahl's law, the other cores stood idle."""
        cores = available_cores()
        return {
            stage: {"seconds": wall, "serial_share": np.clip((cores * wall / cpu - 1) / max(cores - 1, 1), 0, 1)}
            for stage, (wall, cpu) in self.spent.items()
        }


def main(folder, path, preset, *small):
    stages = Stages()
    fastseg.train("aam", folder, preset=preset, settings=aam.SMALL if small else None, progress=stages).save(path)
    stages((UNNAMED, 0, 0))
    costs = {"cpu_seconds": time.process_time(), "stages": stages.figures()}
    Path(path).with_suffix(".json").write_text(json.dumps(costs))


if __name__ == "__main__":
    main(*sys.argv[1:])
