import numpy as np
import pytest

from fastseg.core.padding import cut_sides, scanned_box
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Volume

RADII = np.linalg.norm(np.moveaxis(np.indices((30, 30, 30)), 0, -1) - 14.5, axis=-1)
BODY = np.where(RADII < 12, np.random.default_rng(0).normal(40, 20, RADII.shape), -1000)


@pytest.mark.parametrize("padding", [-1000, -3024, 0, np.nan])
@pytest.mark.parametrize("axis", range(3))
def test_slabs_of_padding_are_no_part_of_the_scan_but_the_air_round_a_body_is(padding, axis):
    padded = BODY.copy()
    np.moveaxis(padded, axis, 0)[:13] = padding
    box = scanned_box(Volume(padded, np.eye(4)))
    assert box[axis] == slice(13, 30)
    assert scanned_box(Volume(BODY, np.eye(4))) == (slice(0, 30),) * 3


@pytest.mark.parametrize(("sign", "side"), [(1, 0), (-1, 1)])
def test_the_side_of_a_cut_is_named_in_the_patient(sign, side):
    grid = Volume(BODY, np.diag([1, 1, sign, 1])).grid
    ball = Segment.from_mask(Structure("ball", 1), (RADII < 8) & (np.arange(30) >= 13))
    assert np.argwhere(cut_sides(ball, np.s_[0:30, 0:30, 13:30], grid)).tolist() == [[2, side]]
    assert not cut_sides(ball, np.s_[0:30, 0:30, 12:30], grid).any()


def test_one_hot_voxel_does_not_make_the_other_slabs_look_empty():
    values = np.random.default_rng(0).random((20, 20, 20))
    values[8, 9, 10] = 1e4
    assert scanned_box(Volume(values, np.eye(4))) == (slice(0, 20),) * 3


def test_a_cut_through_a_narrow_part_is_padding_though_wide_shoulders_lie_below():
    body = np.full((30, 30, 40), -1000.0)
    body[1:29, 1:29, :10] = body[11:19, 11:19, :30] = 40
    assert scanned_box(Volume(body, np.eye(4)))[2] == slice(0, 30)
