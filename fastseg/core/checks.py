"""Checks on settings and on loaded models.

Kernels trust shapes and indices, so each part of a model has a `check` method.
"""

from collections.abc import Mapping

import numpy as np

from fastseg.core.errors import InputError, ModelError

LARGEST = 1e12  # products of larger numbers overflow float32


def check_settings(
    settings: object, choices: Mapping[str, tuple[str, ...]], ranges: Mapping[str, tuple[float, float]]
) -> None:
    for name, allowed in choices.items():
        if getattr(settings, name) not in allowed:
            raise InputError(f"{name} must be one of {', '.join(allowed)}, not {getattr(settings, name)!r}")
    for name, (low, high) in ranges.items():
        if not low <= getattr(settings, name) <= high:
            raise InputError(f"{name} must be from {low} to {high}, not {getattr(settings, name)}")


def require(condition: object, what: str) -> None:
    """Refuse a model of which `what` is not as it must be."""
    if not condition:
        raise ModelError(f"the model is inconsistent: {what}")


def require_array(array: np.ndarray, shape: tuple[int | None, ...], dtype: type, what: str) -> None:
    """Require an array of this type and shape, of sane values; None stands for any length."""
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    require(fits and array.dtype == dtype and (np.abs(array) < LARGEST).all(), what)


def require_indices(array: np.ndarray, shape: tuple[int | None, ...], limit: int, what: str) -> None:
    """Require int32 indices from 0 to below `limit`."""
    require_array(array, shape, np.int32, what)
    require(((array >= 0) & (array < limit)).all(), what)
