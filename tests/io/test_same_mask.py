"""A scan gives the same mask in patient space, however it was saved."""

import numpy as np
import pytest

from benchmarks.files import dice_by_file
from fastseg import io
from fastseg.core.volume import Volume


def test_every_format_and_orientation(tmp_path, aam_model, head_case):
    dice = dice_by_file(aam_model, head_case.image, tmp_path)
    assert len(dice) == 48 + 3
    assert min(dice.values()) >= 0.995


@pytest.mark.parametrize("padding", [np.nan, -2000, -3024])
def test_missing_voxels_and_padding_leave_the_fit_unchanged(tmp_path, aam_model, head_case, padding):
    image = head_case.image
    x, y, _ = np.indices(image.shape) / np.reshape(image.shape, (3, 1, 1, 1)) - 0.5
    outside = (np.hypot(x, y) > 0.5) & (image.array < -900)
    assert outside.mean() > 0.05
    clean, padded = (
        Volume(np.where(outside, np.float32(value), image.array), image.affine) for value in (-1000, padding)
    )
    expected, found = aam_model.segment(clean), aam_model.segment(io.write_image(padded, tmp_path / "a.nii")[0])
    assert found.status == expected.status
    for segment in expected.masks.segments:
        assert segment.voxels
        assert segment.dice(found.masks.segment(segment.name)) >= 0.995
