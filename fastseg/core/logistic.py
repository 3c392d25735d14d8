"""From logits to probabilities."""

import numpy as np


def logistic(logits: np.ndarray) -> np.ndarray:
    """Through tanh, which cannot overflow; SciPy's would add its import to every start-up."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
