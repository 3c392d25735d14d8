import pickle
from dataclasses import replace

import numpy as np
import pytest

from fastseg.core import segmentation
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Volume
from tests.analysis.shapes import boxes


@pytest.mark.parametrize("seed", range(24))
def test_a_label_map_is_split_as_a_pass_for_each_value_would(seed, monkeypatch):
    monkeypatch.setattr(segmentation, "SLAB_VOXELS", 200)
    random = np.random.default_rng(seed)
    values = random.choice([0, 0, 1, 2, 7, 250, 70_000 if seed % 2 else 9], random.integers(1, 6, 3))
    array = np.kron(values, np.ones(random.integers(1, 4, 3), int)).astype(["u1", ">i4", "f4", "u4"][seed % 4])
    array = np.flip(array.transpose(random.permutation(3)), seed % 3)
    found = Segmentation.from_labels(Volume(array, np.eye(4))).segments
    twins = [Segment.from_mask(Structure(f"label_{v}", v), array == v) for v in map(int, np.unique(array[array > 0]))]
    assert [(one.structure, one.box) for one in found] == [(one.structure, one.box) for one in twins]
    assert all(np.array_equal(one.inside, twin.inside) for one, twin in zip(found, twins, strict=True))


def test_segmentations_are_equal_by_content():
    first, second = ((1, 1, 1), (4, 4, 4)), ((6, 6, 6), (9, 9, 9))
    labels = boxes(first, second)
    same = labels, pickle.loads(pickle.dumps(labels)), replace(labels, segments=labels.segments[::-1], notes=("a",))
    assert all(labels == other for other in same)
    others = [
        boxes(first, ((6, 6, 7), (9, 9, 10))),
        boxes(first),
        boxes(first, second, names="ab"),
        boxes(first, second, spacing=(1, 1, 3)),
        replace(labels, ignored=labels.segments[0]),
        dict(labels),
        None,
    ]
    assert all(labels != other for other in others)


def test_a_4d_array_is_split_into_volumes_and_joined_again():
    array = np.arange(120).reshape(2, 3, 4, 5)
    volume = Volume(array, np.eye(4))
    assert (volume.shape, len(volume.channels)) == ((2, 3, 4), 5)
    assert np.array_equal(Volume.stacked(volume.channels), array)
    with pytest.raises(InputError, match="one 3D volume"):
        Segmentation.from_labels(volume)
    with pytest.raises(InputError, match="one grid"):
        Volume.stacked([volume.channels[0], Volume(array[..., 0], 2 * np.eye(4))])
