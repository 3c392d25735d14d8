import copy
import pickle
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import gdcm
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.pixels import get_decoder

from benchmarks.files import orientations
from fastseg import io
from fastseg.core.volume import Volume
from fastseg.io.dicom.derived import decimals, item
from fastseg.phantoms.dicom import ct_slices, write_slices
from tests.io.samples import GEOMETRIES, OBLIQUE, affine, assert_same, refusal, scan, series


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_slices_in_any_file_order_keep_their_geometry(tmp_path, geometry):
    volume = scan(GEOMETRIES[geometry])
    slices = ct_slices(volume, InstanceNumber=1)
    found = io.read_image(write_slices([slices[i] for i in (3, 0, 6, 1, 5, 2, 4)], tmp_path))
    assert found.array.dtype == np.int16
    assert found.notes == ()
    assert_same(pickle.loads(pickle.dumps(found)), volume)


def test_feet_first_and_every_other_orientation(tmp_path):
    volume = scan(shape=(4, 3, 2))
    for number, turned in enumerate(orientations(volume)):
        assert_same(io.read_image(series(tmp_path / str(number), turned)), volume)


@pytest.mark.parametrize("kept", [[0, 10, 30, 40, 60], [0, 40, 80, 91, 160], [0, 150, 160]])
def test_missing_and_uneven_slices_are_resampled_from_their_true_places(tmp_path, kept):
    matrix = affine(spacing=(1, 1, 0.1), tilt=0.3)
    ramp = Volume(np.broadcast_to(10 * np.arange(161), (5, 4, 161)), matrix)
    slices = ct_slices(ramp)
    found = io.read_image(write_slices([slices[index] for index in kept], tmp_path))
    places = ramp.grid.to_voxels(found.grid.to_patient([[0, 0, index] for index in range(found.shape[2])]))
    np.testing.assert_allclose(places[:, :2], 0, atol=1e-4)
    np.testing.assert_allclose(places[[0, -1], 2], [0, kept[-1]], atol=1e-4)
    np.testing.assert_allclose(found.array[0, 0], 10 * places[:, 2], atol=0.51)
    assert np.diff(places[:, 2]).max() <= np.diff(kept).min() + 1e-3
    assert "missing or unevenly spaced" in found.notes[0]


def test_rounded_positions_are_not_taken_for_uneven_ones(tmp_path):
    slices = ct_slices(scan(affine(spacing=(1, 1, 0.625))))
    for image in slices:
        image.ImagePositionPatient = decimals(np.round(image.ImagePositionPatient, 1))
    found = io.read_image(write_slices(slices, tmp_path))
    assert found.notes == ()
    np.testing.assert_array_equal(found.array, scan().array)


def test_copies_and_strays_are_ignored(tmp_path):
    slices = ct_slices(scan())
    write_slices(slices, tmp_path / "DICOM" / "S1", "IM{}")
    shutil.copy(tmp_path / "DICOM/S1/IM2", tmp_path / "DICOM/S1/IM2 (copy)")
    slices[4].SOPInstanceUID = uid.generate_uid()
    write_slices([slices[4]], tmp_path, "again{}")
    sagittal = scan(affine((0, 90, 0)), shape=(9, 9, 2))
    write_slices(ct_slices(sagittal, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), tmp_path, "scout{}")
    write_slices(ct_slices(sagittal, SeriesInstanceUID=slices[0].SeriesInstanceUID)[:1], tmp_path, "planning{}")
    write_slices(ct_slices(sagittal, SOPClassUID=uid.RTDoseStorage), tmp_path, "dose{}")
    for name in ("DICOMDIR", ".DS_Store", "._IM1", "README.txt"):
        (tmp_path / name).write_bytes(bytes(128) + b"DICM" * (name != "README.txt"))
    assert_same(io.read_image(tmp_path), scan())
    assert io.find_images(tmp_path) == [(tmp_path.name, tmp_path)]


def test_several_series_are_listed_without_the_patient(tmp_path):
    series(tmp_path / "a", scan(seed=1), SeriesNumber=2, SeriesDescription="Head Phantom SYNTH-0417")
    series(tmp_path / "b", scan(seed=2), SeriesNumber=3, SeriesDescription="Bone", SeriesInstanceUID="1.2.3")
    for text in (refusal(io.read_image, tmp_path), io.describe(tmp_path)):
        assert "2 (CT Head … …, 7 slices)" in text
        assert "3 (CT Bone, 7 slices)" in text
    assert "--series" in refusal(io.read_image, tmp_path, series=9)
    for choice in (3, "3", "bone", "1.2.3"):
        assert_same(io.read_image(tmp_path, series=choice), scan(seed=2))
    assert "23 × 18 × 7" in io.describe(tmp_path, series=2)


def test_what_is_no_single_volume_says_why(tmp_path):
    for seed in range(2):
        series(tmp_path / "phases" / str(seed), scan(seed=seed), SeriesInstanceUID="1.2.3")
        series(tmp_path / "planes" / str(seed), scan(affine((90 * seed, 0, 0))), SeriesInstanceUID="1.2.3")
    series(tmp_path / "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    series(tmp_path / "mosaic", ImageType=["ORIGINAL", "PRIMARY", "MOSAIC"])
    series(tmp_path / "unplaced", PixelSpacing=None)
    series(tmp_path / "huge", Rows=60000, Columns=60000)
    (tmp_path / "nothing").mkdir()
    causes = {"phases": "share one position", "planes": "2 orientations", "scout": "localizer", "mosaic": "mosaic"}
    causes |= {"unplaced": "pixel spacing", "huge": "more than the limit", "nothing": "no DICOM image"}
    for name, cause in causes.items():
        assert cause in refusal(io.read_image, tmp_path / name)


@pytest.mark.parametrize("length", [140, 400, 800, -10])
def test_a_truncated_slice_is_an_error(tmp_path, length):
    path = series(tmp_path) / "0006.dcm"
    path.write_bytes(path.read_bytes()[:length])
    message = refusal(io.read_image, tmp_path)
    assert "0006.dcm" in message
    assert "truncated" in message


def test_rescale_is_applied_slice_by_slice(tmp_path):
    for slopes in (np.ones(7), np.linspace(0.5, 2, 7)):
        slices = ct_slices(scan())
        for index, image in enumerate(slices):
            image.RescaleSlope, image.RescaleIntercept = slopes[index], -index
        expected = (scan().array + 1024) * slopes - np.arange(7)
        np.testing.assert_array_equal(io.read_image(write_slices(slices, tmp_path)).array, expected)


def test_unused_bits_are_dropped_and_the_sign_extended(tmp_path):
    slices = ct_slices(scan(), BitsStored=12, HighBit=11, RescaleIntercept=0)
    for index, image in enumerate(slices):
        image.PixelData = (scan().array[..., index].T & 0x0FFF | 0x4000).tobytes()
    assert_same(io.read_image(write_slices(slices, tmp_path)), scan())


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_pixels(tmp_path, syntax, monkeypatch):
    decoder = get_decoder(uid.JPEGLSLossless)  # as installed: the test extra brings another plugin
    monkeypatch.setattr(decoder, "_available", {"gdcm": decoder._available["gdcm"]})
    volume = Volume(scan(shape=(40, 36, 3)).array // 16, OBLIQUE)
    for path in series(tmp_path, volume).iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        writer.Write()
        assert dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_same(io.read_image(tmp_path), volume)
    data = path.read_bytes()
    path.write_bytes(data[:-200])
    assert "truncated" in refusal(io.read_image, tmp_path)
    if syntax == "JPEGLosslessProcess14_1":  # a lost marker would make GDCM abort
        path.write_bytes(data.replace(b"\xff\xc3\x00\x0b", b"\x00\xc3\x00\x0b"))
        assert "damaged" in refusal(io.read_image, tmp_path)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, None])
def test_other_encodings_and_files_without_a_preamble(tmp_path, syntax):
    volume = scan(shape=(60, 50, 2))
    for index, image in enumerate(ct_slices(volume)):
        if syntax:
            image.file_meta.TransferSyntaxUID = syntax
        else:
            del image.file_meta
        image.save_as(tmp_path / str(index), enforce_file_format=bool(syntax), implicit_vr=None if syntax else True)
    assert_same(io.read_image(tmp_path), volume)


def enhanced(volume, order):
    slices = ct_slices(volume)
    image = copy.deepcopy(slices[0])
    image.SOPClassUID, image.NumberOfFrames = uid.EnhancedCTImageStorage, len(order)
    image.PixelData = b"".join(slices[index].PixelData for index in order)
    image.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=image.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=image.PixelSpacing)],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=image.RescaleIntercept)],
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=slices[index].ImagePositionPatient)]) for index in order
    ]
    del image.ImagePositionPatient, image.ImageOrientationPatient, image.PixelSpacing, image.RescaleIntercept
    return image


def test_multi_frame_files_in_any_frame_order_are_each_a_case(tmp_path):
    write_slices([enhanced(scan(seed=seed), [5, 0, 3, 6, 1, 4, 2]) for seed in range(2)], tmp_path, "scan{}.dcm")
    found = io.find_images(tmp_path)
    assert [name for name, _ in found] == ["scan0", "scan1"]
    for seed, (_, path) in enumerate(found):
        assert_same(io.read_image(path), scan(seed=seed))


def test_odd_headers_are_read_quietly_from_many_threads(tmp_path):
    for path in series(tmp_path, SpecificCharacterSet="ISO_IR 100").iterdir():
        path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", b"ISO IR 100"))
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        for volume in pool.map(io.read_image, [tmp_path] * 8):
            assert_same(volume, scan())
    assert warnings.filters == filters


def test_a_folder_of_empty_slices_is_a_case_that_fails(tmp_path):
    series(tmp_path / "good")
    for path in series(tmp_path / "lost").iterdir():
        path.write_bytes(b"")
    assert [name for name, _ in io.find_images(tmp_path)] == ["good", "lost"]
    assert "no DICOM image" in refusal(io.read_image, tmp_path / "lost")
    assert "7 slices) in good" in io.describe(tmp_path)
