"""Principal component analysis of few, long vectors."""

from __future__ import annotations

import numpy as np


def principal_axes(rows: np.ndarray, variance: float, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal modes (t, d) of the uncentred `rows`, and the root sum of squares along each (t,).

    Keeps the fewest modes that explain the share `variance`, and at most `most`.
    """
    rows = rows.astype(np.float64)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    values, vectors = values[::-1], vectors[:, ::-1]
    rank = int(np.count_nonzero(values > max(values[0] * 1e-10, 1e-20)))
    needed = int(np.searchsorted(np.cumsum(values[:rank]), variance * values[:rank].sum())) + 1
    count = min(rank, needed, rank if most is None else most)
    lengths = np.sqrt(values[:count])
    return (vectors[:, :count] / lengths).T @ rows, lengths


def pca(samples: np.ndarray, variance: float, most: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean (d,), orthonormal modes (t, d) and standard deviations (t,) of `samples` (s, d)."""
    mean = samples.mean(axis=0, dtype=np.float64)
    modes, lengths = principal_axes(samples - mean, variance, most)
    return mean, modes, lengths / np.sqrt(max(len(samples) - 1, 1))
