"""Dice and volume error of both ASM presets. No case is scored by a model that saw it, and none is left out."""

from benchmarks.asm_common import (
    SCORED_SEEDS,
    phantom_model,
    phantoms,
    score,
    scored,
    start_alone,
    summary,
    trained,
    ventricle_model,
    ventricles,
)
from fastseg import asm

FOLDS = 3


def _cross_validated(context, trials, preset):
    scores = []
    for fold in range(FOLDS):
        others = [trial for index, trial in enumerate(trials) if index % FOLDS != fold]
        model, _ = trained(context, f"ventricle-fold{fold}", others.copy, preset, calibration_fits=0)
        scores += [score(trial.fit(model), trial) for trial in trials[fold::FOLDS]]
    return summary(scores)


def run(context):
    trials = phantoms(context, SCORED_SEEDS)
    model, seconds = phantom_model(context, "default")
    results = {
        "phantoms": {
            "protocol": "held out: one model, trained on as many other phantoms as a leave-one-out fold has",
            "default": scored(model, trials) | {"training_seconds": seconds},
            "start_alone": scored(start_alone(model), trials),
        }
    }
    if not context.quick:
        training, test = ventricles(context, "Tr"), ventricles(context, "Ts")
        results["ventricle"] = {}
        for preset in asm.PRESETS:
            model, seconds = ventricle_model(context, preset)
            results["ventricle"][preset] = {
                "Ts": scored(model, test),
                f"Tr_{FOLDS}_fold": _cross_validated(context, training, preset),
                "training_seconds": seconds,
            }
        results["ventricle"]["start_alone"] = scored(start_alone(model), test)
    return results
