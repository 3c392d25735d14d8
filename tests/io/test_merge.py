"""Joining label files, and adding to a clinic's structure set."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread, uid

from fastseg import io
from fastseg.cli import main
from fastseg.core.errors import InputError, OutputError
from fastseg.core.segmentation import Origin
from fastseg.io.dicom.codes import coding_of
from fastseg.io.dicom.derived import item, save
from tests.io.samples import SHAPE, assert_same, assert_same_masks, masks, scan, series, series_with_masks

X = np.indices(SHAPE)[0]
LEFT, MIDDLE, RIGHT = X < 5, (X > 8) & (X < 12), X > 18
LISTS = ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")


def clinic_file(folder, syntax=uid.ImplicitVRLittleEndian):
    """Approved, in Latin-1, with a private element, and with a point ROI that has no mask."""
    labels = series_with_masks(folder / "ct")
    dataset = dcmread(io.write_labels(labels, folder / "RS.dcm", format="rtstruct")[0])
    dataset.decode()
    dataset.update(item(SpecificCharacterSet="ISO_IR 100", ApprovalStatus="APPROVED", ReviewerName="Ö"))
    dataset.private_block(0x3007, "Planner", create=True).add_new(1, "UN", b"kept")
    dataset.StructureSetROISequence.append(item(ROINumber=40, ROIName="Iso"))
    point = item(ContourGeometricType="POINT", ContourData=["1.50", "2", "3"])
    dataset.ROIContourSequence.append(item(ReferencedROINumber=40, ContourSequence=[point]))
    dataset.RTROIObservationsSequence.append(item(ObservationNumber=41, ReferencedROINumber=40))
    save(dataset, folder / "RS.dcm", syntax)
    return folder / "RS.dcm", labels


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("name", ["mâchoire", "下顎"])
def test_a_clinics_structure_set_is_copied_untouched(tmp_path, syntax, name):
    path, own = clinic_file(tmp_path, syntax)
    origin = Origin("model", "f" * 64, "1", "check")
    io.write_labels(replace(masks(scan().grid, **{name: LEFT}), origin=origin), tmp_path / "a.nii.gz")
    before = path.read_bytes()
    merged = io.merge([tmp_path / "a.nii.gz", path, masks(own.grid, cord=RIGHT)], tmp_path / "out.rtstruct.dcm")
    assert path.read_bytes() == before
    old, new = dcmread(path), dcmread(tmp_path / "out.rtstruct.dcm")
    changed = {element.keyword for element in old if new.get(element.tag) != element}
    recoded = {"SpecificCharacterSet"} if name == "下顎" else set()
    assert changed == {*LISTS, "SOPInstanceUID", "ApprovalStatus", "ReviewerName", *recoded}
    for keyword in LISTS:
        assert list(new[keyword].value)[:3] == list(old[keyword].value)
    assert [roi.ROINumber for roi in new.StructureSetROISequence] == [1, 2, 40, 42, 43]
    assert len({tuple(roi.get("ROIDisplayColor", ())) for roi in new.ROIContourSequence}) == 5
    assert "status check" in new.StructureSetROISequence[3].ROIDescription
    expected = masks(own.grid, **{key: own[key].array for key in own}, **{name: LEFT}, cord=RIGHT)
    assert_same_masks(io.read_labels(tmp_path / "out.rtstruct.dcm"), expected)
    assert_same_masks(merged, expected)


def test_clashing_names_stop_it_unless_they_are_renamed(tmp_path):
    path, own = clinic_file(tmp_path)
    output = tmp_path / "out.rtstruct.dcm"
    for name in ("brainstem", "ISO"):
        with pytest.raises(InputError, match=f"{name} is in both"):
            io.merge([path, masks(own.grid, **{name: LEFT})], output)
    with pytest.raises(InputError, match="cannot rename Iso"):
        io.merge([path, masks(own.grid, a=LEFT)], output, names={"Iso": "b"})
    with pytest.raises(OutputError, match="is an input"):
        io.merge([path, masks(own.grid, a=LEFT)], path, format="rtstruct", overwrite=True)
    with pytest.raises(InputError, match="another scan"):
        io.merge([path, masks(own.grid, a=LEFT)], output, image=series(tmp_path / "other"))
    assert not output.exists()
    io.merge([masks(own.grid, brainstem=LEFT), path], output, names={"brainstem": "auto"})
    assert list(io.read_labels(output)) == [*own, "auto"]


def test_the_command_joins_any_formats(tmp_path, capfd):
    grid = io.read_image(series(tmp_path / "ct")).grid
    origins = [Origin(name, name * 4, "1", status) for name, status in [("m", "check"), ("n", "ok")]]
    io.write_labels(replace(masks(grid, a=LEFT, absent=X < 0), origin=origins[0]), tmp_path / "one.nrrd")
    io.write_labels(replace(masks(grid, a=MIDDLE), origin=origins[1]), tmp_path / "two.seg.dcm")
    io.write_image(masks(grid, a=RIGHT).labels, tmp_path / "liver.mha")
    inputs = [str(tmp_path / name) for name in ("one.nrrd", "two.seg.dcm", "liver.mha")]
    for rename, names in [("a=b", ["a", "b"]), ("one.nrrd:a=b", ["b", "a"])]:
        for suffix in (".nii.gz", ".rtstruct.dcm"):
            output = tmp_path / f"out{suffix}"
            assert main(["merge", *inputs, "--image", str(tmp_path / "ct"), "-o", str(output), "--rename", rename]) == 0
            found = io.read_labels(output, grid)
            assert_same_masks(found, masks(grid, **{names[0]: LEFT, names[1]: MIDDLE}, liver=RIGHT))
            assert found.origin == Origin("m + n", "mmmm + nnnn", "1", "check")
    assert main(["merge", inputs[0], "-o", str(tmp_path / "a.seg.dcm")]) == 2
    assert "--image" in capfd.readouterr().err


def test_differently_cropped_files_lose_no_voxel(tmp_path):
    labels = masks(scan().grid, a=LEFT, b=RIGHT)
    for segment in labels.segments:
        io.write_image(labels[segment.name].crop(segment.box), tmp_path / f"{segment.name}.nrrd")
    for found in (io.merge(sorted(tmp_path.iterdir())), io.read_labels(tmp_path)):
        assert_same(found.labels, labels.labels)


def test_a_label_map_says_which_overlaps_it_lost(tmp_path):
    merged = io.merge([masks(scan().grid, wide=X < 9), masks(scan().grid, narrow=LEFT)], tmp_path / "a.nii")
    assert "cover part of wide" in merged.notes[0]


@pytest.mark.parametrize(
    ("name", "value", "side"),
    [
        ("BRAIN_STEM", "119238007", None),
        ("Bone_Mandible", "91609006", None),
        ("kidney_left", "64033007", "Left"),
        ("Parotid_R", "45289007", "Right"),
        ("left ventricle", "87878005", None),
        ("liver tumour margin", "85756007", None),
        ("background", "85756007", None),
    ],
)
def test_a_seg_takes_the_standard_code_of_a_name(tmp_path, name, value, side):
    assert (coding_of(name).type.value, coding_of(name).side and coding_of(name).side.meaning) == (value, side)
    labels = masks(io.read_image(series(tmp_path)).grid, **{name: LEFT})
    (segment,) = dcmread(io.write_labels(labels, tmp_path / "a.seg.dcm")[0]).SegmentSequence
    assert segment.SegmentedPropertyTypeCodeSequence[0].CodeValue == value
    assert ("SegmentedPropertyTypeModifierCodeSequence" in segment.SegmentedPropertyTypeCodeSequence[0]) == bool(side)
