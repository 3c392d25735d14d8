"""Training examples, and the gradients of the losses by a network's logits."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastseg.core.logistic import logistic


class Example(NamedTuple):
    channels: np.ndarray  # (inputs, X, Y, Z)
    targets: np.ndarray  # (outputs, X, Y, Z), from 0 to 1
    weights: np.ndarray  # broadcasts to the targets: how much each counts


Loss = Callable[[np.ndarray, Example], np.ndarray]
"""From a network's logits for an example to the gradient of the loss by them."""


def cross_entropy(logits: np.ndarray, example: Example) -> np.ndarray:
    """Each output on its own, weighted, and averaged over the voxels."""
    return (logistic(logits) - example.targets) * example.weights / logits[0].size
