"""From logits to probabilities."""

import numpy as np

LARGEST_LOGIT = 80.0  # the exponential of a larger one overflows float32
LOWEST_LOGIT = -20.0  # lower ones lead to denormal numbers, which are slow


def logistic(logits: np.ndarray) -> np.ndarray:
    """Through tanh, which cannot overflow; SciPy's would add its import to every start-up."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def softmax(logits: np.ndarray) -> np.ndarray:
    """The probabilities of outputs that exclude each other and a background, whose logit is zero."""
    odds = np.exp(np.clip(logits, LOWEST_LOGIT, LARGEST_LOGIT))
    odds /= odds.sum(axis=0) + 1
    return odds
