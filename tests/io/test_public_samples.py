"""The public sample files, against pydicom and the figures that come with them."""

import re

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.pixels import apply_rescale

from fastseg import io
from fastseg.core.errors import InputError
from tests.io.samples import assert_same


def test_each_sample_has_its_listed_geometry_or_says_why_not(shared_data):
    pattern = r"\*\*((?:dicom_[ms]\w+[se]|n\w+|meta\w+)/\S+?)\*\*.*\n  shape \((.*?)\), .*?origin \((.*?)\), axes (\w+)"
    entries = re.findall(pattern, (shared_data / "formats/SOURCES.md").read_text())
    assert len(entries) > 35
    for name, shape, origin, axes in entries:
        path = shared_data / "formats" / name
        if "localizer" in name:
            with pytest.raises(InputError, match="not a 3D volume"):
                io.read_image(path)
            continue
        volume = io.read_image(path)
        np.testing.assert_allclose(volume.affine[:3, 3] * (-1, -1, 1), np.array(origin.split(","), float), atol=0.01)
        sizes = tuple(map(int, shape.split(",")))
        assert volume.notes or volume.shape == (sizes[1:] if "Overlapping" in name else sizes[:3])
        assert ".seg." in name or f"axes point to: {axes}" in io.describe(path)


def test_each_slice_of_each_series_is_at_its_true_place(shared_data):
    for folder in (shared_data / "formats/dicom_series").iterdir():
        if "localizer" in folder.name:
            continue
        volume = io.read_image(folder)
        for image in map(dcmread, folder.iterdir()):
            x, y, z = volume.grid.to_voxels(np.array(image.ImagePositionPatient, float) * (-1, -1, 1))
            np.testing.assert_allclose([x, y], 0, atol=0.02)
            found, pixels = volume.array[..., round(z)].T, apply_rescale(image.pixel_array, image)
            if abs(z - round(z)) < 0.01:
                np.testing.assert_allclose(found, pixels, atol=1e-3)
            else:
                assert np.corrcoef(found.ravel(), pixels.ravel())[0, 1] > 0.995


def test_segs_agree_with_their_nrrd_twins(shared_data):
    folder = shared_data / "formats"
    grid = io.read_image(folder / "dicom_series/ct_3slice").grid
    liver = io.read_labels(folder / "dicom_seg/liver.dcm", grid)
    assert_same(liver.labels, io.read_image(folder / "nrrd/liver_seg.nrrd"))
    overlapping = io.read_labels(folder / "dicom_seg/partial_overlaps.dcm", grid)
    assert [one.voxels for one in overlapping.segments] == [9602, 11888, 10743, 6693, 4713]


def test_markups_twins_agree(shared_data):
    for name in ("ACPC", "midsag"):
        twins = [io.read_points(shared_data / f"formats/markups/{name}{suffix}") for suffix in (".fcsv", ".mrk.json")]
        np.testing.assert_allclose(*twins)
