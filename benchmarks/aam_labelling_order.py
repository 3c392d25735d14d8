"""Whether labelling the scans of lowest quality first beats a random order, from five labelled cases."""

import numpy as np

import fastseg
from benchmarks.aam_common import data_sets, mean_dice, read_cases

FIRST, ADDED = 5, 5
TRIES = 3
SHORT = {"network_steps": 700, "calibration_fits": 40}


def _one_try(cases, test, seed):
    order = np.random.default_rng(seed).permutation(len(cases))
    first, rest = [cases[index] for index in order[:FIRST]], [cases[index] for index in order[FIRST:]]
    before = fastseg.train("aam", first, settings=SHORT, seed=seed)
    doubtful = sorted(rest, key=lambda case: min(before.segment(case.image).quality.values(), default=0))
    models = {"before": before}
    for name, ordered in (("lowest_quality", doubtful), ("random", rest)):
        models[name] = fastseg.train("aam", first + ordered[:ADDED], settings=SHORT, seed=seed)
    return {f"{name}_dice": np.mean(list(mean_dice(model, test).values())) for name, model in models.items()}


def run(context):
    if context.quick:
        return {}
    folder = data_sets(context)["heart"]
    cases, test = list(fastseg.read_dataset(folder)), read_cases(folder)
    return {f"try_{seed}": _one_try(cases, test, seed) for seed in range(TRIES)}
