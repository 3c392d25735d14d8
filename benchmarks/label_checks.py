"""Training's checks for bad labels: false alarms on sound cases, and planted faults that are named.

Faults are planted in the numbers that the checks keep of each case, which is the same as planting them in the files.
"""

from __future__ import annotations

import numpy as np

from benchmarks.harness import Context
from fastseg import io
from fastseg.core.modality import FAT_HU
from fastseg.demo.examples import HEAD
from fastseg.io.datasets.outliers import GREY, LOG_VOLUME, Traits, doubts

SETS = ("headneck", "hippocampus", "heart", "abdomen", "mouse", "ventricle")
SAMPLES, SAMPLE_CASES, OFFSET = 40, 8, 1024


def run(context: Context) -> dict:
    if context.data is None:
        return {"phantom": figures(io.dataset_from_pairs(HEAD.cases(range(10))))}
    return {name: figures(io.read_dataset(context.data / name)) for name in SETS}


def figures(dataset: io.Dataset) -> dict:
    """Shares of cases that are named, in samples of eight: sound ones, two with a swap, three with an offset,
    and one in which a structure has a third or a tenth of its volume.
    """
    cases = {survey.name: survey.traits for survey in dataset.surveys}
    rng = np.random.default_rng(0)

    def named(sample: dict[str, Traits]) -> set[str]:
        notes = doubts(sample, dataset.parts, dataset.modality)
        return {name for note in notes for name in note.removeprefix("check ").partition(":")[0].split(", ")}

    shares: dict[str, list[float]] = {"sound": [], "swapped": [], "offset": [], "third": [], "tenth": []}
    for _ in range(SAMPLES):
        names = rng.choice(list(cases), SAMPLE_CASES, replace=False).tolist()
        sample = {name: cases[name] for name in names}
        shares["sound"].append(len(named(sample)) / SAMPLE_CASES)
        shifted = {name: _shifted(cases[name]) for name in names[:3]}
        shares["offset"].append(len(named(sample | shifted) & set(shifted)) / len(shifted))
        key = rng.choice(sorted(cases[names[0]].structures))
        for kind, factor in (("third", 3), ("tenth", 10)):
            shares[kind].append(names[0] in named(sample | {names[0]: _shrunk(cases[names[0]], key, factor)}))
        if len(common := sorted(set.intersection(*(set(one.structures) for one in sample.values())))) > 1:
            pair = rng.choice(common, 2, replace=False).tolist()
            swapped = {name: _swapped(cases[name], *pair) for name in names[:2]}
            shares["swapped"].append(len(named(sample | swapped) & set(swapped)) / len(swapped))
    whole = {"cases": len(cases), "named_in_the_whole_set": len(named(cases))}
    return whole | {f"{kind}_named": float(np.mean(values)) for kind, values in shares.items() if values}


def _shifted(traits: Traits) -> Traits:
    rows = {key: row + OFFSET * (np.arange(len(row)) == GREY) for key, row in traits.structures.items()}
    return Traits(traits.darkest + OFFSET < FAT_HU, traits.darkest + OFFSET, traits.brightest + OFFSET, rows)


def _shrunk(traits: Traits, key: str, factor: float) -> Traits:
    row = traits.structures[key]
    return traits._replace(
        structures=traits.structures | {key: row - np.log(factor) * (np.arange(len(row)) == LOG_VOLUME)}
    )


def _swapped(traits: Traits, first: str, second: str) -> Traits:
    rows = traits.structures
    return traits._replace(structures=rows | {first: rows[second], second: rows[first]})
