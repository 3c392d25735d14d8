"""Smoothing slices, and sampling them along lines. Planes are indexed [y, x], and their edges repeat outwards."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def smooth_and_thin(planes: np.ndarray, taps: np.ndarray, stride_x: int, stride_y: int) -> np.ndarray:
    """Convolve each plane with `taps` (x and y, odd length), keeping one pixel in each stride."""
    count, height, width = planes.shape
    length = taps.shape[1]
    reach = length // 2
    out = np.empty((count, (height - 1) // stride_y + 1, (width - 1) // stride_x + 1), np.float32)
    line, smooth = np.empty(width + 2 * reach, np.float32), np.empty(width, np.float32)
    middle = line[reach:]
    for index in range(count):
        for row in range(out.shape[1]):
            line[:] = 0
            for tap in range(length):
                source, weight = planes[index, min(max(row * stride_y + tap - reach, 0), height - 1)], taps[1, tap]
                for x in range(width):
                    middle[x] += weight * source[x]
            for x in range(reach):
                line[x], middle[width + x] = middle[0], middle[width - 1]
            smooth[:] = 0
            for tap in range(length):
                source, weight = line[tap:], taps[0, tap]
                for x in range(width):
                    smooth[x] += weight * source[x]
            for x in range(out.shape[2]):
                out[index, row, x] = smooth[np.uint64(x * stride_x)]
    return out


@kernel
def sample_lines(
    planes: np.ndarray, slices: np.ndarray, centres: np.ndarray, steps: np.ndarray, length: int
) -> np.ndarray:
    """Bilinear samples (slices, n, length) on lines centred at `centres` (slices, n, 2), `steps` apart, in pixels."""
    height, width = planes.shape[1:]
    out = np.empty((centres.shape[0], centres.shape[1], length), np.float32)
    for index in range(len(slices)):
        plane = planes[slices[index]]
        for point in range(centres.shape[1]):
            for sample in range(length):
                offset = sample - (length - 1) / 2
                x = centres[index, point, 0] + offset * steps[index, point, 0]
                y = centres[index, point, 1] + offset * steps[index, point, 1]
                x, y = min(x, width - 1.0) if x > 0 else 0.0, min(y, height - 1.0) if y > 0 else 0.0
                left, top = np.uint32(x), np.uint32(y)
                right, bottom = np.uint32(min(left + 1, width - 1)), np.uint32(min(top + 1, height - 1))
                upper = plane[top, left] + (x - left) * (plane[top, right] - plane[top, left])
                lower = plane[bottom, left] + (x - left) * (plane[bottom, right] - plane[bottom, left])
                out[index, point, sample] = upper + (y - top) * (lower - upper)
    return out
