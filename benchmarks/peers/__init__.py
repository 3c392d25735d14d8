"""The segmenters that a user might pick in place of fastseg. They need the `peers` extra."""

from functools import partial

import numpy as np

import fastseg
from benchmarks.side_by_side import race, speed_ups


def _fastseg(path, threads):
    model = fastseg.load(path)
    return lambda scan: model.segment(scan, threads=threads).labels.array


def _multi_atlas(folder, threads):
    from benchmarks.peers.multi_atlas import ATLASES, MultiAtlas

    return MultiAtlas(fastseg.read_dataset(folder, cases=ATLASES), threads)


def _sliding_unet(folder, threads):
    from benchmarks.peers.sliding_unet import SlidingUnet

    return SlidingUnet(fastseg.read_dataset(folder), threads)


PEERS = {"multi_atlas": _multi_atlas, "sliding_unet": _sliding_unet}
UNTRAINED = ("sliding_unet",)


def _mean_dice(label_maps, cases):
    scores = []
    for found, case in zip(label_maps, cases, strict=True):
        true = case.labels.labels.array
        for value in np.unique(true[true > 0]):
            scores.append(2 * np.sum(found[true == value] == value) / (np.sum(found == value) + np.sum(true == value)))
    return float(np.mean(scores))


def beside_peers(folder, models, cases, peers=tuple(PEERS), cores=None):
    """Race model files (by name) and peers on labelled `cases`. The peers learn from the data set in `folder`.

    Every contestant gets `latency_seconds` and `scans_per_second`; a trained one its mean `dice`; and each model
    `times_faster`, by peer.
    """
    contestants = {name: partial(PEERS[name], folder) for name in peers}
    contestants |= {name: partial(_fastseg, path) for name, path in models.items()}
    figures = {}
    for name, contestant in contestants.items():
        figures[name], label_maps = race(contestant, [case.image for case in cases], cores)
        if name not in UNTRAINED:
            figures[name]["dice"] = _mean_dice(label_maps, cases)
        if name in models:
            figures[name]["times_faster"] = {peer: speed_ups(figures[name], figures[peer]) for peer in peers}
    return figures
