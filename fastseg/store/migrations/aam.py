"""Migrations of an AAM's `/model` tree."""

import numpy as np

from fastseg.store.migrations import network
from fastseg.store.tree import Tree


def from_format_1(model: Tree) -> None:
    """Format 1 kept these numbers in the code. Its network drew within a band round the fit, on one channel."""
    model.update(trims_padding=False, negligible_logit=-3.8, absent_share=0.15, sliver=0.02)
    model["settings"].update(local_models=100_000, part_kinds=4)
    _locator_from_format_1(model["locator"])
    for regressors in model["regressors"]:
        regressors["surest"] = 0.02
    model["classifiers"] = model.pop("correctors")
    for classifier in model["classifiers"]:
        network.from_format_1(classifier["network"])
        band = classifier["band"]
        band.update(slots=np.arange(len(band["members"]), dtype=np.int32), slice_axis=2, reach=1.0, far=2.0)
        band.update(least_matches=[], lost_margin=2.0)
        inputs = {"window": np.full(3, 4.0), "dark_share": 0.01, "bright_share": 0.99, "contrast": 4.0}
        classifier.update(inputs=inputs | {"prior_gain": 1.5}, exclusive=False, surest=8.0, island_reach=0.5)
        classifier.update(follows=0.0, vote=1.5)
    quality = model["quality"] = model.pop("trust")
    count = len(quality["calibrations"])
    quality.update(check_below=np.full(count, quality["check_below"]), usually_cut=np.zeros((count, 3, 2), bool))


def _locator_from_format_1(locator: Tree) -> None:
    normalisation = locator.pop("tone")
    low, high, background = (-1000.0, 2000.0, -1000.0) if normalisation["ct"] else (-0.5, 4.0, 0.0)
    reading = {"finest_native": 0.7, "coarsest_native": 1.45, "taps": 3}
    normalisation.update(reading=reading | {"low": low, "high": high, "background": background})
    normalisation.update(dark_percentile=0.5, bright_percentile=99.0, flat_contrast=0.03, window_steps=4.0)
    normalisation.update(overview_window_steps=3.0, empty_share=0.02, empty_voxels_kept=5)
    locator.update(normalisations=[normalisation], poses=np.eye(3)[None], strayed=0.8)
    parts = locator["parts"]
    parts.update(match_slope=25.0, missing_share=0.6, best_share=1.2, pose_slack=0.3, weakest_vote=0.2)
    parts.update(mean_error=0.5, largest_error=1.5, fewest_kept=3, dropped_share=1.0, sure_share=1.0)
    parts["geometry"]["missing_arc"] = -2.0
    for detectors in parts["detectors"]:
        detectors.update(flat_variance=0.03, weakest_peak=0.15)
    _appearance_from_format_1(locator["whole"])
    for local in locator["locals"]:
        _appearance_from_format_1(local["appearance"])
        mesh, probability = local["appearance"]["mesh"], local.pop("probability")
        voxel_ml = np.prod((mesh["high"] - mesh["low"]) / np.maximum(np.array(probability.shape) - 1, 1)) / 1000
        local.update(volume_ml=float(probability.sum()) * float(voxel_ml))
        local.update(margin_steps=3.0, guide_nodes=60, guide_error=0.25, body_points=600)


def _appearance_from_format_1(appearance: Tree) -> None:
    appearance["mesh"]["least_volume_share"] = 0.15
    rules = {"prior_weight": 2e-3, "scale_deviation": 0.07, "turn_damping": 0.15, "shift_damping": 0.1}
    rules |= {"outlier": 1.2, "long_step": 1.5, "short_step": 0.6, "settled": 1e-2, "fewest_seen": 0.04}
    appearance["rules"] = rules | {"upright_weight": 0.03}
