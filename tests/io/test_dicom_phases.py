"""Series that hold more than one volume, or come with other pictures, and pixel values that need more than a slope."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import dcmread, uid

from fastseg import io
from fastseg.core.volume import Volume
from fastseg.io.dicom.derived import item
from fastseg.phantoms.dicom import ct_slices, write_slices
from tests.io.samples import affine, assert_same, refusal, scan, series
from tests.io.test_dicom_series import enhanced


def stack_of(folder, value, first_mm=0.0, count=8, **tags):
    """Slices 2 mm apart, all of one grey level, in the folder's one series."""
    matrix = affine(spacing=(1, 1, 2))
    matrix[2, 3] = first_mm
    volume = Volume(np.full((6, 5, count), value), matrix)
    write_slices(ct_slices(volume, SeriesInstanceUID="1.2.3", **tags), folder, f"{-value}_{first_mm}_{{}}")
    return volume


@pytest.mark.parametrize(
    ("keyword", "values", "axis"),
    [
        ("TemporalPositionIdentifier", [9, 10, 11], "frames"),
        ("TriggerTime", [0, 90.5, 181], "frames"),
        ("EchoTime", [2.3, 4.6, 11.5], "channels"),
        ("ImageType", [["DERIVED", "PRIMARY", kind] for kind in "FIW"], "channels"),
        ("AcquisitionNumber", [1, 2, 3], None),
        ("AcquisitionTime", ["095959", "100030", "100200.5"], None),
    ],
)
def test_volumes_at_the_same_positions_are_all_read(tmp_path, keyword, values, axis):
    volumes = [stack_of(tmp_path, 100 * index, **{keyword: value}) for index, value in enumerate(values)]
    found = io.read_image(tmp_path)
    assert found.fourth_axis == axis
    for channel, expected in zip(found.channels, volumes, strict=True):
        assert_same(channel, expected)
    assert_same(io.read_image(tmp_path, channel=2), volumes[2])


def test_time_points_in_one_enhanced_file(tmp_path):
    image, later = enhanced(scan(seed=0), range(7)), enhanced(scan(seed=1), range(7))
    image.NumberOfFrames, image.PixelData = 14, later.PixelData + image.PixelData
    image.PerFrameFunctionalGroupsSequence.extend(later.PerFrameFunctionalGroupsSequence)
    for index, frame in enumerate(image.PerFrameFunctionalGroupsSequence):
        frame.FrameContentSequence = [item(TemporalPositionIndex=2 - index // 7)]
    found = io.read_image(write_slices([image], tmp_path))
    assert found.fourth_axis == "frames"
    np.testing.assert_array_equal(found, np.stack([scan(seed=0).array, scan(seed=1).array], axis=-1))


@pytest.mark.parametrize("offset", [1, 0.3, 4])
@pytest.mark.parametrize("tags", [{"AcquisitionNumber": [1, 2]}, {"AcquisitionTime": ["101500", "101540"]}])
def test_phases_at_other_positions_are_never_interleaved(tmp_path, offset, tags):
    ((keyword, values),) = tags.items()
    volumes = [stack_of(tmp_path, 50 + 250 * n, n * offset, **{keyword: values[n]}) for n in range(2)]
    assert "--channel" in refusal(io.read_image, tmp_path)
    for channel, expected in enumerate(volumes):
        assert_same(io.read_image(tmp_path, channel=channel), expected)


def test_interleaved_phases_without_a_tag_are_seen_in_the_pixels(tmp_path):
    stack_of(tmp_path, 50)
    stack_of(tmp_path, 300, 1)
    assert "alternate" in refusal(io.read_image, tmp_path)


def test_odd_and_even_mr_slices_are_one_volume(tmp_path):
    for number in range(2):
        stack_of(tmp_path, 50 + number, number, Modality="MR", SliceThickness=1, AcquisitionNumber=number)
    assert io.read_image(tmp_path).array[0, 0].tolist() == [50, 51] * 8


@pytest.mark.parametrize(("second_mm", "numbered", "slices"), [(18, 1, 19), (18, 0, 19), (16, 1, 18), (20, 1, 20)])
def test_passes_that_meet_make_one_volume(tmp_path, second_mm, numbered, slices):
    stack_of(tmp_path, 40, 0, 10, AcquisitionNumber=1)
    stack_of(tmp_path, 42, second_mm, 10, AcquisitionNumber=1 + numbered)
    found = io.read_image(tmp_path)
    assert found.array[0, 0].tolist() == [40] * 9 + [found.array[0, 0, 9]] + [42] * (slices - 10)
    assert bool(found.notes) == (slices < 20)


def test_scouts_and_summaries_beside_a_scan_are_passed_over(tmp_path):
    series(tmp_path / "scan")
    write_slices(ct_slices(scan(), ImagePositionPatient=[0, 0, 9]), tmp_path / "monitoring")
    series(tmp_path / "screenshots", SOPClassUID=uid.SecondaryCaptureImageStorage)
    series(tmp_path / "scout", SeriesDescription="AAHead_Scout")
    for turn in ((0, 0, 0), (90, 0, 0), (0, 90, 0)):
        series(tmp_path / "planes" / str(turn), scan(affine(turn), 1), SeriesInstanceUID="1.2.3")
    assert_same(io.read_image(tmp_path), scan())
    series(tmp_path / "damaged", PixelSpacing=None)
    assert "2 series" in refusal(io.read_image, tmp_path)


@pytest.mark.parametrize("tags", [{"SpacingBetweenSlices": 2.5, "SliceThickness": 5}, {}, {"FrameTime": 40}])
def test_all_frames_in_one_classic_file(tmp_path, tags):
    slices = ct_slices(scan(), Modality="XA" if "FrameTime" in tags else "CT", NumberOfFrames=7, **tags)
    slices[0].PixelData = b"".join(image.PixelData for image in slices)
    if "FrameTime" in tags:
        assert "position" in refusal(io.read_image, write_slices(slices[:1], tmp_path))
    else:
        assert_same(io.read_image(write_slices(slices[:1], tmp_path)), scan())


def test_surplus_bytes_are_padding_unless_they_are_another_frame(tmp_path):
    slices = ct_slices(scan())
    slices[0].PixelData += bytes(196)
    assert_same(io.read_image(write_slices(slices, tmp_path)), scan())
    slices[1].PixelData *= 2
    assert "more voxels" in refusal(io.read_image, write_slices(slices, tmp_path))


def stored(folder, values, dtype, edit=lambda image: None, **tags):
    (image,) = ct_slices(scan(shape=(len(values), 1, 1)), PixelRepresentation=int(dtype == "<i2"), **tags)
    image.PixelData = np.array(values, dtype).tobytes()
    edit(image)
    return io.read_image(write_slices([image], folder)).array.ravel().tolist()


@pytest.mark.parametrize(
    ("values", "dtype", "padding", "tags", "expected"),
    [
        ([63536, 1024, 2096], "<u2", [63536], {}, [-1024, 0, 1072]),
        ([63536, 1024, 2096], "<u2", [63536], {"BitsStored": 12}, [-1024, 0, 1072]),
        ([4090, 4095, 1024], "<u2", [4095, 4090], {}, [-1024, -1024, 0]),
        ([-2000, 1024, 1064], "<i2", [-2000], {}, [-3024, 0, 40]),
        ([-1000, 0, 40], "<i2", [0], {"RescaleIntercept": 0}, [-1000, 0, 40]),
        ([32767, 5, 40], "<i2", [32767], {"RescaleIntercept": 0, "Modality": "MR"}, [0, 5, 40]),
    ],
)
def test_padding_is_never_bright(tmp_path, values, dtype, padding, tags, expected):
    def pad(image):
        for keyword, value in zip(["PixelPaddingValue", "PixelPaddingRangeLimit"], padding, strict=False):
            image.add_new(keyword, "SS" if dtype == "<i2" else "US", value)

    assert stored(tmp_path, values, dtype, pad, **tags) == expected


def test_a_modality_table_and_inverted_pixels(tmp_path):
    def tabulate(image):
        image.ModalityLUTSequence = [table := item(ModalityLUTType="US")]
        table.add_new("LUTDescriptor", "US", [4, 10, 16])
        table.add_new("LUTData", "OW", np.array([5, 50, 500, 5000], "<u2").tobytes())

    assert stored(tmp_path, [0, 11, 12, 99], "<u2", tabulate) == [5, 50, 500, 5000]
    inverted = {"PhotometricInterpretation": "MONOCHROME1", "RescaleIntercept": 0, "BitsStored": 12}
    assert stored(tmp_path, [0, 95, 4095], "<u2", **inverted) == [4095, 4000, 0]


def test_twelve_bit_jpeg(tmp_path, capfd):
    sitk = pytest.importorskip("SimpleITK")
    image = dcmread(Path(pydicom.__file__).parent / "data/test_files/JPGExtended.dcm")
    image.update(item(ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=[1, 0, 0, 0, 1, 0]))
    image.save_as(path := tmp_path / "a.dcm")
    np.testing.assert_array_equal(io.read_image(path).array, sitk.GetArrayFromImage(sitk.ReadImage(path)).T)
    capfd.readouterr()  # GDCM prints as it tries its decoders


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.MPEG2MPML, uid.UID("1.2.3.4")])
def test_a_missing_decoder_is_not_called_damage(tmp_path, syntax):
    (image,) = ct_slices(scan(shape=(4, 4, 1)))
    image.file_meta.TransferSyntaxUID = syntax
    image.add_new("PixelData", "OB", pydicom.encaps.encapsulate([bytes(100)]))
    image.save_as(tmp_path / "a.dcm", enforce_file_format=True, implicit_vr=False, little_endian=True)
    message = refusal(io.read_image, tmp_path)
    assert "cannot be decoded" in message
    assert "damaged" not in message
