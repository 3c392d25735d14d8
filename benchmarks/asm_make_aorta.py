"""Train the built-in `aorta` model, on synthetic scans alone: `python -m benchmarks.asm_make_aorta`."""

from dataclasses import replace
from pathlib import Path

import fastseg
from fastseg import store
from fastseg.core.threads import budget, parallel_map
from fastseg.phantoms.vessel import vessel

SEEDS = range(1000)  # the benchmarks score on seeds from 10,000 up
SETTINGS = {"lumen": "lumen", "open_ends": True, "steps": 22_000, "calibration_fits": 420}
DESCRIPTION = (
    "The aorta's outer wall and lumen in CT, with or without contrast, between two or more clicks in the lumen. Trained"
    " on synthetic scans only. It has been scored on three real scans, none of them an aneurysm with thrombus."
)


def main():
    with budget():
        cases = parallel_map(lambda seed: vessel(seed).case, SEEDS)
    model = fastseg.train("asm", cases, settings=SETTINGS, description=DESCRIPTION, progress=True)
    # The notes point out cases that are unlike the rest, as these are meant to be.
    model = fastseg.Model.from_bytes(store.encode(model.provenance, replace(model.engine, notes=())))
    model.save(Path(fastseg.__file__).parent / "builtin" / "aorta.h5", overwrite=True)


if __name__ == "__main__":
    main()
