"""Names, origins, time series and one-hot labels, in every format that has a place for them."""

from dataclasses import replace
from xml.dom import minidom

import nibabel
import numpy as np
import pytest
from pydicom import dcmread

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Origin, Segmentation, Structure
from fastseg.core.volume import Volume
from tests.io.samples import OBLIQUE, SHAPE, assert_same, assert_same_masks, masks, refusal, scan, series_with_masks

ORIGIN = Origin("tête & cou", "0123456789abcdef" * 4, "1.2.3", "check")
LABEL_MAPS = [".nii", ".nii.gz", ".nrrd", ".mha", ".mhd"]
VALUES = np.random.default_rng(0).integers(0, 3, SHAPE).astype(np.uint8)


def apart(grid, values=VALUES):
    return masks(grid, **{"<L\\nerve> = é]]>": values == 1, "脳幹: 2": values == 2, "absent": values == 3})


@pytest.mark.parametrize("suffix", [*LABEL_MAPS, ".seg.nrrd"])
def test_names_values_and_origin_come_back(tmp_path, suffix):
    labels = replace(apart(scan().grid), origin=ORIGIN)
    path = io.write_labels(labels, tmp_path / f"a{suffix}")[0]
    assert_same_masks(found := io.read_labels(path, labels.grid), labels)
    assert (found.structures, found.origin) == (labels.structures, ORIGIN)
    assert io.read_legend(path) == io.Legend(dict(enumerate(labels, 1)), ORIGIN)
    assert ORIGIN.checksum in io.describe(path)


@pytest.mark.parametrize("format", ["rtstruct", "seg"])
@pytest.mark.parametrize("status", ["ok", "check"])
def test_dicom_carries_the_origin_and_shows_a_doubt(tmp_path, format, status):
    labels = replace(series_with_masks(tmp_path), origin=replace(ORIGIN, status=status))
    (path,) = io.write_labels(labels, tmp_path / "out", format=format)
    assert io.read_labels(path).origin == labels.origin
    dataset = dcmread(path)
    for text in (dataset.SeriesDescription, dataset.get("StructureSetDescription") or dataset.ContentDescription):
        assert ("status check" in text) == (status == "check")
    assert dataset.SeriesDescription.endswith("research only")


def test_meshes_and_objects_carry_what_they_can(tmp_path):
    labels = replace(apart(scan().grid), origin=ORIGIN)
    assert io.read_legend(io.write_labels(labels, tmp_path / "a.obj")[0]).origin == ORIGIN
    header = io.write_labels(labels, tmp_path / "a.stl")[0].read_bytes()[:80]
    assert header.rstrip() == b"fastseg 1.2.3 check 0123456789abcdef t?te & cou SPACE=LPS"
    assert_same_masks(io.as_segmentation(io.to_nibabel(labels)), labels)
    sitk = pytest.importorskip("SimpleITK")
    assert_same_masks(io.as_segmentation(io.to_simpleitk(labels)), labels)
    for suffix in (".nii.gz", ".nrrd", ".mha"):
        theirs = io.as_segmentation(sitk.ReadImage(io.write_labels(labels, tmp_path / f"a{suffix}")[0]))
        assert_same(theirs.labels, labels.labels)
        assert suffix == ".nii.gz" or (list(theirs), theirs.origin) == (list(labels), ORIGIN)


def test_the_table_is_where_totalsegmentator_looks_and_theirs_is_read(tmp_path):
    labels = apart(scan().grid)
    content = nibabel.load(io.write_labels(labels, tmp_path / "a.nii.gz")[0]).header.extensions[0].get_content()
    node = minidom.parseString(content)
    for tag in ("CaretExtension", "VolumeInformation", "LabelTable"):
        (node,) = (child for child in node.childNodes if child.nodeName == tag)
    assert {int(one.getAttribute("Key")): one.firstChild.data for one in node.childNodes} == dict(enumerate(labels, 1))

    table = "".join(f'<Label Key="{key}"><![CDATA[{name}]]></Label>\n' for key, name in enumerate(["?", "liver"]))
    xml = f"<CaretExtension><VolumeInformation><LabelTable>{table}</LabelTable></VolumeInformation></CaretExtension>\n "
    image = nibabel.Nifti1Image(VALUES, OBLIQUE)
    image.header.extensions += [nibabel.nifti1.Nifti1Extension(*one) for one in [(6, b"note"), (0, xml.encode())]]
    image.to_filename(tmp_path / "b.nii")
    assert list(io.read_labels(tmp_path / "b.nii")) == ["liver", "label_2"]


def test_a_name_in_the_file_is_never_replaced_by_that_of_its_number(tmp_path):
    (path,) = io.write_labels(masks(scan().grid, mandible=VALUES == 1, label_2=VALUES == 2), tmp_path / "a.nii")
    found = io.read_labels(path, names={1: "BODY", 2: "cord", 7: "Mandible"})
    assert found.structures == (Structure("Mandible", 7), Structure("cord", 2))
    assert io.read_labels(path, names={1: "BODY"}).structures == (Structure("mandible", 3), Structure("label_2", 2))


def test_the_sidecar_names_only_the_masks_that_it_lists(tmp_path):
    for name in ("edited.nrrd", "other.nii"):
        io.write_image(Volume(VALUES, OBLIQUE), tmp_path / name)
    io.write_sidecar(tmp_path, {1: "é", 2: "b"}, [tmp_path / "edited.nii.gz"])
    assert list(io.read_labels(tmp_path / "edited.nrrd")) == ["é", "b"]
    assert list(io.read_labels(tmp_path / "other.nii")) == ["label_1", "label_2"]


@pytest.mark.parametrize("suffix", LABEL_MAPS)
def test_a_time_series_of_masks(tmp_path, suffix):
    grid = scan().grid
    # Frames that add up to one everywhere would pass for one-hot labels, if the header did not say what they are.
    frames = [
        replace(masks(grid, ventricle=value == VALUES), origin=replace(ORIGIN, status=status))
        for value, status in enumerate(["ok", "check", "ok"])
    ]
    path = io.write_labels(frames, tmp_path / f"a{suffix}")[0]
    for found, frame in zip(io.read_label_frames(path, grid), frames, strict=True):
        assert_same_masks(found, frame)
        assert found.origin == ORIGIN
    assert "time series" in refusal(io.read_labels, path)
    assert "volumes: 3 (frames)" in io.describe(path)
    with pytest.raises(InputError, match="holds one frame"):
        io.write_labels(frames, tmp_path / "a.seg.nrrd")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("axis", [None, "channels", "frames"])
def test_images_keep_what_their_fourth_axis_is(tmp_path, suffix, axis):
    volume = Volume.stacked([scan(seed=seed) for seed in range(3)], axis)
    (path,) = io.write_image(volume, tmp_path / f"a{suffix}")
    for found in (io.read_image(path), io.as_volume(io.to_nibabel(volume))):
        assert found.fourth_axis == axis
        np.testing.assert_array_equal(found, volume)
    theirs = io.as_volume(pytest.importorskip("SimpleITK").ReadImage(path))
    np.testing.assert_array_equal(theirs, volume)
    assert theirs.grid.matches(volume.grid)


def test_one_hot_labels_and_probabilities(tmp_path):
    hot = np.eye(3, dtype=np.uint8)[VALUES]
    soft = 0.1 * hot + 0.3  # no winner reaches one half
    for number, array in enumerate([hot, hot[..., 1:], 255 * hot, soft, 0.9 * hot[..., 1:]]):
        found = io.read_labels(io.write_image(Volume(array, OBLIQUE), tmp_path / f"{number}.nii")[0], names={2: "b"})
        assert list(found) == ["label_1", "b"]
        np.testing.assert_array_equal(found.labels.array, VALUES)
    background_last = np.eye(2)[np.pad(np.zeros((2, 2, 2), int), 2, constant_values=1)]
    (path,) = io.write_image(Volume(background_last, OBLIQUE), tmp_path / "last.nii")
    assert "must come first" in refusal(io.read_labels, path)
    nested = np.stack([VALUES > 0, VALUES > 1], axis=-1)
    (path,) = io.write_image(Volume(nested, OBLIQUE), tmp_path / "nested.nii")
    assert len(io.read_label_frames(path)) == 2
    np.testing.assert_array_equal(io.read_labels(path, names={1: "whole", 2: "core"})["whole"].array, VALUES > 0)


@pytest.mark.parametrize("format", ["nifti", "seg.nrrd", "rtstruct"])
def test_segments_joined_by_hand_get_values_of_their_own(tmp_path, format):
    grid = series_with_masks(tmp_path).grid
    joined = Segmentation(grid, masks(grid, a=VALUES == 1).segments + masks(grid, b=VALUES == 2).segments)
    found = io.read_labels(io.write_labels(joined, tmp_path / "out", format=format)[0])
    assert_same_masks(found, joined)
    assert [structure.value for structure in found.structures] == [1, 2]
    with pytest.raises(InputError, match="name of its own"):
        io.write_labels(Segmentation(grid, joined.segments[:1] * 2), tmp_path / "twice", format=format)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda path: io.read_image(3), "path"),
        (lambda path: io.read_image(path, channel="1"), "channel"),
        (lambda path: io.read_image(path, series=[1]), "series"),
        (lambda path: io.read_labels(path, scan()), "grid"),
        (lambda path: io.read_labels(path, names=["a"]), "names"),
        (lambda path: io.read_start(path, None), "grid"),
        (lambda path: io.read_points(None), "path"),
        (lambda path: io.as_segmentation([1, 2]), "labels"),
        (lambda path: io.write_labels(scan(), path), "segmentation"),
        (lambda path: io.write_labels(masks(scan().grid), path, format=1), "format"),
        (lambda path: io.write_image(VALUES, path), "volume"),
        (lambda path: io.to_nibabel(VALUES), "volume"),
        (lambda path: io.merge([path], 3), "output"),
        (lambda path: io.merge(3), "labels"),
    ],
)
def test_a_wrong_type_is_refused_by_the_arguments_name(tmp_path, call, name):
    with pytest.raises(TypeError, match=f"^{name} must be") as caught:
        call(io.write_image(Volume(VALUES, OBLIQUE), tmp_path / "a.nii")[0])
    assert isinstance(caught.value, InputError)
