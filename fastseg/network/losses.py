"""Training examples, and the gradients of the losses by a network's logits."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastseg.core.logistic import logistic, softmax

DICE_SLACK = 0.003  # of an example's voxels: keeps the Dice of an output that is absent from being all or nothing


class Example(NamedTuple):
    channels: np.ndarray  # (inputs, X, Y, Z)
    targets: np.ndarray  # (outputs, X, Y, Z), from 0 to 1
    weights: np.ndarray  # broadcasts to the targets: how much each counts


Loss = Callable[[np.ndarray, Example], np.ndarray]
"""From a network's logits for an example to the gradient of the loss by them."""


def cross_entropy(logits: np.ndarray, example: Example) -> np.ndarray:
    """Each output on its own, weighted, and averaged over the voxels."""
    return (logistic(logits) - example.targets) * example.weights / logits[0].size


def overlap_loss(exclusive: bool, logits: np.ndarray, example: Example) -> np.ndarray:
    """Cross-entropy, plus one less the mean soft Dice of the outputs.

    If they are `exclusive`, an output that has no weight anywhere may take any voxel of the background.
    """
    targets, weights, voxels = example.targets, np.broadcast_to(example.weights, logits.shape), logits[0].size
    found = softmax(logits) if exclusive else logistic(logits)
    counted, flat = (weights * found).reshape(len(found), -1), targets.reshape(len(found), -1)
    wanted = np.einsum("kn,kn->k", weights.reshape(flat.shape), flat)
    sizes = counted.sum(axis=1) + wanted + DICE_SLACK * voxels
    dice = (2 * np.einsum("kn,kn->k", counted, flat) + DICE_SLACK * voxels) / sizes
    pull = (counted * (dice[:, None] - 2 * flat) / (len(found) * sizes[:, None])).reshape(found.shape)
    if not exclusive:
        return (found - targets) * weights / voxels + pull * (1 - found)
    unknown = np.flatnonzero(~weights.any(axis=(1, 2, 3)))
    if len(unknown):
        rest = np.maximum(1 - np.delete(found, unknown, axis=0).sum(axis=0), 1e-6)
        targets = targets.copy()
        targets[unknown] += np.maximum(1 - example.targets.sum(axis=0), 0) * np.minimum(found[unknown] / rest, 1)
    pull -= found * pull.sum(axis=0)
    pull += (found - targets) * (weights.max(axis=0) / voxels)
    return pull
