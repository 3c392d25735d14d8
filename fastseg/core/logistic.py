"""From logits to probabilities, in float32."""

import numpy as np

from fastseg.kernels.softmax import softmax_columns


def softmax(logits: np.ndarray) -> np.ndarray:
    """The probabilities of outputs that exclude each other and a background, whose logit is zero."""
    rows = np.ascontiguousarray(logits, np.float32).reshape(len(logits), -1)
    out = np.empty_like(rows)
    softmax_columns(rows, out)
    return out.reshape(logits.shape)


def logistic(logits: np.ndarray) -> np.ndarray:
    """Each value's probability against the background alone."""
    return softmax(np.asarray(logits)[None])[0]
