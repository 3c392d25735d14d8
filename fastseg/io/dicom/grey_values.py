"""From stored pixels to values that only need their slope and intercept: padding, look-up tables and inversion."""

from __future__ import annotations

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from fastseg.io.dicom.headers import DicomFrame, code, has, short
from fastseg.io.dicom.pixels import read_pixels
from fastseg.io.source import reading

_AIR_HU = -1024


def read_grey_values(frame: DicomFrame) -> np.ndarray:
    """All frames of the frame's file, as (columns, rows, frames). Higher values are brighter."""
    dataset, array = frame.header.dataset, read_pixels(frame.header)
    with reading(frame.header.path, "DICOM image"):
        bits, inverted = short(dataset, "BitsStored"), is_inverted(dataset)
        padding = None if inverted else _padding(dataset, array)
        if (unused := 8 * array.itemsize - bits) > 0:
            array <<= unused
            array >>= unused
        if padding is not None:
            array[padding] = _darkest(frame, array, padding)
        if has(dataset, "ModalityLUTSequence") and dataset.ModalityLUTSequence:
            array, bits = apply_modality_lut(array, dataset), dataset.ModalityLUTSequence[0].LUTDescriptor[2]
        if inverted:  # within the range of the stored bits, as ITK does
            array = ~array if array.dtype.kind == "i" else 2**bits - 1 - array
    return array


def is_inverted(dataset: Dataset) -> bool:
    return code(dataset, "PhotometricInterpretation") == "MONOCHROME1"


def _padding(dataset: Dataset, array: np.ndarray) -> np.ndarray | None:
    """Where the pixels are padding that would pass for something bright.

    Padding that is already the darkest value is left alone, and so is a value among those of tissue: some scanners
    declare 0, which is water.
    """
    keywords = [keyword for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit") if has(dataset, keyword)]
    if not keywords or array.itemsize > 2:
        return None
    ends = np.array([short(dataset, keyword, 0) for keyword in keywords]).astype(array.dtype)
    low, high = int(ends.min()), int(ends.max())
    fits = 2 ** (short(dataset, "BitsStored") - 1)  # a more negative value would wrap when unused bits are dropped
    if (high > 0 and low <= array.max() <= high) or (low < -fits and array.min() <= high):
        return (array >= low) & (array <= high)
    return None


def _darkest(frame: DicomFrame, array: np.ndarray, padding: np.ndarray) -> int:
    """The stored value of air in CT, or else the lowest one."""
    if code(frame.header.dataset, "Modality") != "CT":
        return min(0, int(array.min(where=~padding, initial=0)))
    limits = np.iinfo(array.dtype)
    return int(np.clip(round((_AIR_HU - frame.intercept) / frame.slope), limits.min, limits.max))
