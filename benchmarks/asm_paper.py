"""The ASM paper's experiments (section 5), on synthetic aneurysms."""

from dataclasses import replace

import numpy as np

from benchmarks.asm_common import SCORED_SEEDS, TRAINING_SEEDS, leave_one_out, phantoms, scored, settings_for
from fastseg.asm.training.examples import read_tubes
from fastseg.asm.training.pipeline import prepare_case, train_on_tubes, true_probe
from fastseg.core.threads import budget
from fastseg.phantoms.aneurysm import WALL

RANGES_MM = (2, 4, 8, 12, 16)
SHAPE_MODELS = {
    "plain": {"shape_model": "plain"},
    "tubular": {"shape_model": "tubular"},
    "extended_at_finest_level": {},
    "extended_at_all_levels": {"synthetic_everywhere": True},
}


def _error_by_range(model, tubes):
    """Figure 1: the RMS distance in mm from the true landmark to the best position within a range, at each level."""
    cases, curves = [prepare_case(model, tube) for tube in tubes], {}
    for level, step in enumerate(model.steps):
        settings = replace(model.settings, search_positions=min(int(max(RANGES_MM) / step), 20))
        probes = [true_probe(case, 0, level, 4, settings.points) for case in cases]
        costs = np.concatenate([model.boundaries[0].appearance.respond(probe, settings).costs for probe in probes])
        costs += np.random.default_rng(0).uniform(0, 1e-6, costs.shape)  # ties favour no position
        offsets = step * (np.arange(costs.shape[2]) - settings.search_positions)
        curves[f"level_{level}"] = {
            f"{reach}_mm": np.sqrt(np.mean(offsets[np.where(abs(offsets) <= reach, costs, np.inf).argmin(axis=2)] ** 2))
            for reach in RANGES_MM
            if step <= reach < offsets[-1] + step
        }
    return curves


def run(context):
    trials, paper = phantoms(context, SCORED_SEEDS), settings_for(context, "paper", calibration_fits=0)
    results = {"leave_one_out": {}, "error_by_search_range_mm": {}, "shape_models_held_out": {}}
    with budget():
        tubes, direction, _ = read_tubes([trial.case for trial in trials], [WALL], paper)
        others = read_tubes([trial.case for trial in phantoms(context, TRAINING_SEEDS)], [WALL], paper)[0]

        def held_out(**changes):
            return train_on_tubes(others, (WALL,), direction, replace(paper, **changes), 0)

        for name in ("knn", "linear"):
            results["leave_one_out"][name] = leave_one_out(trials, tubes, direction, replace(paper, appearance=name))
            results["error_by_search_range_mm"][name] = _error_by_range(held_out(appearance=name), tubes)
        for name, changes in SHAPE_MODELS.items():
            results["shape_models_held_out"][name] = scored(held_out(**changes), trials)
    return results
