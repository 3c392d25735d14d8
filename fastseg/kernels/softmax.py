"""The softmax, with an exponential that the compiler can put on vector instructions."""

import math

import numpy as np

from fastseg.kernels.jit import inline, kernel

LARGEST_LOGIT = np.float32(80)  # the exponential of a larger one overflows float32
LOWEST_LOGIT = np.float32(-20)  # lower ones lead to denormal numbers, which are slow
RUN = 1024  # columns whose totals stay in the first-level cache
_TERMS = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in range(6, -1, -1))
_TO_BASE_TWO = np.float32(1 / math.log(2))


@inline
def _exp(value: np.float32) -> np.float32:
    """A whole power of two, written as a float's bits, times the series for the rest."""
    power = value * _TO_BASE_TWO
    whole, series = np.floor(power + np.float32(0.5)), np.float32(0)
    for term in _TERMS:
        series = series * (power - whole) + term
    return series * np.int32(np.int32(whole + np.float32(127)) << 23).view(np.float32)


@kernel
def softmax_columns(logits: np.ndarray, out: np.ndarray) -> None:
    """The probabilities of the rows of `logits` (outputs, n), beside a background whose logit is zero."""
    totals = np.empty(RUN, np.float32)
    for first in range(0, logits.shape[1], RUN):
        count = min(RUN, logits.shape[1] - first)
        for i in range(count):
            totals[i] = 1
        for row in range(len(logits)):
            for i in range(count):
                at = np.uint64(first + i)
                out[row, at] = odds = _exp(min(max(logits[row, at], LOWEST_LOGIT), LARGEST_LOGIT))
                totals[i] += odds
        for row in range(len(logits)):
            for i in range(count):
                out[row, np.uint64(first + i)] /= totals[i]
