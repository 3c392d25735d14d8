import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from pydicom import dcmread, uid

from benchmarks.files import orientations
from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.volume import Grid, Volume
from fastseg.geometry import polygons as contours
from fastseg.io.dicom.derived import decimals, item
from fastseg.phantoms.dicom import ct_slices, write_slices
from tests.io.samples import (
    GEOMETRIES,
    SHAPE,
    affine,
    assert_same,
    assert_same_masks,
    masks,
    refusal,
    scan,
    series,
    series_with_masks,
)
from tests.io.test_dicom_series import enhanced

both_formats = pytest.mark.parametrize("format", ["rtstruct", "seg"])


@both_formats
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_round_trip_is_exact(tmp_path, format, geometry):
    shapes = series_with_masks(tmp_path, GEOMETRIES[geometry])
    noise = masks(shapes.grid, noise=np.random.default_rng(0).random(SHAPE) < 0.5)
    for labels in (noise, shapes):
        (path,) = io.write_labels(labels, tmp_path / "out", format=format)
        assert_same_masks(io.read_labels(path, labels.grid), labels)
    assert_same_masks(io.read_labels(path), shapes)
    assert_same_masks(io.read_labels(tmp_path), shapes)


@both_formats
def test_labels_land_on_a_converted_image_in_any_orientation(tmp_path, format):
    labels = series_with_masks(tmp_path)
    (path,) = io.write_labels(labels, tmp_path / "out", format=format)
    for image in list(orientations(scan()))[::5]:
        assert_same_masks(io.read_labels(path, image.grid), labels)


@both_formats
def test_labels_fill_an_image_with_thinner_slices(tmp_path, format):
    labels = series_with_masks(tmp_path)
    (path,) = io.write_labels(labels, tmp_path / "out", format=format)
    thinner = labels.grid.affine @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1 / 3, -1 / 3], [0, 0, 0, 1]]
    found = io.read_labels(path, Grid((23, 18, 21), thinner))
    for name in labels:
        np.testing.assert_array_equal(found[name].array, labels[name].array.repeat(3, axis=2))


@both_formats
def test_planes_that_cut_across_the_image(tmp_path, format):
    def ball(grid):
        centre = scan(affine(spacing=(1, 1, 1))).grid.to_patient([12, 12, 12])
        return np.linalg.norm(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre, axis=-1) < 8

    drawn_on = io.read_image(series(tmp_path, scan(affine(spacing=(1, 1, 1)), shape=(25, 25, 25)))).grid
    (path,) = io.write_labels(masks(drawn_on, ball=ball(drawn_on)), tmp_path / "out", format=format)
    turned = affine((30, 20, 0), spacing=(1, 1, 1))
    turned[:3, 3] = drawn_on.to_patient([12, 12, 12]) - turned[:3, :3] @ [25, 25, 25]
    grid = Grid((50, 50, 50), turned)
    assert io.read_labels(path, grid).segment("ball").dice(masks(grid, ball=ball(grid)).segment("ball")) > 0.94


@both_formats
def test_a_gapped_series_gets_labels_on_its_original_slices(tmp_path, format):
    slices = ct_slices(scan())
    del slices[2]
    labels = masks(io.read_image(write_slices(slices, tmp_path)).grid)
    (path,) = io.write_labels(labels, tmp_path / "out", format=format)
    dataset = dcmread(path)
    if format == "seg":
        frames = dataset.PerFrameFunctionalGroupsSequence
        points = [frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames]
    else:
        points = [contour.ContourData[:3] for contour in dataset.ROIContourSequence[0].ContourSequence]
    depths = labels.grid.to_voxels(np.array(points, float) * (-1, -1, 1))[:, 2]
    assert {1, 3, 4, 5} <= set(depths.round(3)) <= {0, 1, 3, 4, 5, 6}
    assert_same_masks(io.read_labels(path, labels.grid), labels)


@both_formats
@pytest.mark.parametrize("source", ["full", "bare", "multi-frame"])
def test_output_is_valid_and_belongs_to_the_source(tmp_path, format, source):
    slices = [enhanced(scan(), range(7))] if source == "multi-frame" else ct_slices(scan())
    for image in slices:
        image.update(item(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg"))
        if source == "bare":
            del image.PatientName, image.PatientID, image.FrameOfReferenceUID
    grid = io.read_image(write_slices(slices, tmp_path)).grid
    labels = masks(grid, brainstem=masks(grid)["Brain Stem"].array, absent=np.zeros(SHAPE, bool))
    (path,) = io.write_labels(labels, tmp_path / "out", format=format, names={"Brain_Stem": "Tronc cérébral"})
    assert io.read_labels(path, grid).segment("Tronc cérébral").voxels == labels.segment("brainstem").voxels
    dataset = dcmread(path)
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert keyword not in slices[0] or str(dataset[keyword].value) == str(slices[0][keyword].value)
    referenced = {element.value for element in dataset.iterall() if element.keyword == "ReferencedSOPInstanceUID"}
    assert {image.SOPInstanceUID for image in slices} <= referenced
    if format == "rtstruct":
        assert dataset.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
        assert (dataset.ApprovalStatus, dataset.StructureSetROISequence[0].ROIGenerationAlgorithm) == (
            "UNAPPROVED",
            "AUTOMATIC",
        )
    else:
        assert (dataset.ContentLabel, dataset.SegmentSequence[0].SegmentAlgorithmType) == (
            "AUTO_UNAPPROVED",
            "AUTOMATIC",
        )
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy is not installed")
    verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert [line for line in verdict.splitlines() if line.startswith("Error")] == []
    assert ("RTStructureSet" if format == "rtstruct" else "Segmentation") in verdict


def test_an_independent_fill_of_our_contours_gives_the_mask(tmp_path):
    grid = io.read_image(series(tmp_path)).grid
    labels = masks(grid, ring=masks(grid)["Brain Stem"].array, noise=np.random.default_rng(1).random(SHAPE) < 0.6)
    dataset = dcmread(io.write_labels(labels, tmp_path / "out.rtstruct.dcm")[0])
    for roi, name in zip(dataset.ROIContourSequence, labels, strict=True):
        mask = np.zeros(SHAPE, bool)
        for contour in roi.ContourSequence:
            points = grid.to_voxels(np.reshape(contour.ContourData, (-1, 3)).astype(float) * (-1, -1, 1))
            inside = Polygon(points[:, :2]).contains_points(np.argwhere(np.ones(SHAPE[:2])))
            mask[..., round(points[0, 2])] ^= inside.reshape(SHAPE[:2])
        np.testing.assert_array_equal(mask, labels[name].array)


def test_contours_are_smooth_and_keep_the_area():
    ((polygon,),) = contours.trace([np.hypot(*(np.indices((50, 50)) - 24.3)) < 20])
    edges = np.diff((polygon @ [1, 1j])[[*range(len(polygon)), 0, 1]])
    assert np.abs(np.angle(edges[1:] / edges[:-1], deg=True)).max() < 10  # a staircase turns by 45 or 90
    assert np.hypot(*(polygon - 24.3).T).mean() == pytest.approx(20, abs=0.05)


def test_highdicom_reads_our_seg(tmp_path):
    highdicom = pytest.importorskip("highdicom")
    labels = series_with_masks(tmp_path)
    volume = highdicom.seg.segread(io.write_labels(labels, tmp_path / "out.seg.dcm")[0]).get_volume()
    for index, name in enumerate(labels):
        assert_same(Volume(volume.array[..., index], np.diag([-1, -1, 1, 1]) @ volume.affine), labels[name])


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_that_omits_empty_frames_is_placed_on_the_source_grid(tmp_path, kind):
    highdicom = pytest.importorskip("highdicom")
    blank = dict.fromkeys(
        ["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"], ""
    )
    slices = ct_slices(scan(shape=(24, 18, 7)), **blank)
    grid = io.read_image(write_slices(slices, tmp_path)).grid
    mask = masks(grid)["Brain Stem"].array
    mask[..., 2:5] = False
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    description = highdicom.seg.SegmentDescription(1, "ring", tissue, tissue, "MANUAL")
    pixels = np.where(mask.T, 0.6, 0.3 * mask.T.any(axis=0)) if kind == "FRACTIONAL" else mask.T.astype(np.uint8)
    identity = uid.generate_uid(), 2, uid.generate_uid(), 1, "maker", "model", "1", "1"
    highdicom.seg.Segmentation(slices, pixels, kind, [description], *identity).save_as(tmp_path / "seg")
    for target in (grid, Grid(grid.shape, grid.affine)):
        assert_same_masks(io.read_labels(tmp_path / "seg", target), masks(grid, ring=mask))


def test_holes_keyholes_and_degenerate_rois(tmp_path):
    labels = series_with_masks(tmp_path)
    dataset = dcmread(io.write_labels(labels, tmp_path / "rs.rtstruct.dcm")[0])

    def contour(points, kind="CLOSED_PLANAR"):
        patient = labels.grid.to_patient([(x - 0.5, y - 0.5, 3) for x, y in points]) * (-1, -1, 1)
        return item(ContourGeometricType=kind, ContourData=decimals(patient.ravel()))

    outer, inner = [(2, 2), (12, 2), (12, 12), (2, 12)], [(5, 5), (5, 8), (8, 8), (8, 5)]
    rois = {
        9: ("hole", [contour(outer), contour(inner), contour(outer)]),
        4: ("keyhole", [contour([*outer, outer[0], *inner, inner[0]])]),
        7: ("empty", []),
        2: ("point", [contour(outer[:1], "POINT")]),
        5: ("two points", [contour(outer[:2])]),
    }
    dataset.StructureSetROISequence = [item(ROINumber=number, ROIName=name) for number, (name, _) in rois.items()]
    dataset.ROIContourSequence = [item(ReferencedROINumber=n, ContourSequence=rois[n][1]) for n in sorted(rois)]
    dataset.save_as(tmp_path / "rs.rtstruct.dcm")
    expected = np.zeros(SHAPE, bool)
    expected[2:12, 2:12, 3], expected[5:8, 5:8, 3] = True, False
    found = io.read_labels(tmp_path / "rs.rtstruct.dcm", labels.grid)
    assert_same_masks(found, masks(labels.grid, hole=expected, keyhole=expected))
    assert [note.split(" is skipped")[0] for note in found.notes] == ["empty", "point", "two points"]


def test_a_contour_longer_than_64_kb(tmp_path):
    comb = np.zeros((120, 120, 2), bool)
    comb[::2, :, 0] = comb[:, 0, 0] = True
    labels = masks(io.read_image(series(tmp_path, scan(shape=comb.shape))).grid, comb=comb)
    (path,) = io.write_labels(labels, tmp_path / "out.rtstruct.dcm")
    assert path.stat().st_size > 2**17
    assert_same_masks(io.read_labels(path, labels.grid), labels)


@both_formats
def test_wrong_pairings_and_truncation_are_refused(tmp_path, format):
    labels = series_with_masks(tmp_path / "ct")
    (path,) = io.write_labels(labels, tmp_path / "rt" / "out", format=format)
    assert_same_masks(io.read_labels(path), labels)
    assert "another scan" in refusal(io.read_labels, path, io.read_image(series(tmp_path / "other")).grid)
    assert "not an image" in refusal(io.read_image, path)
    assert "Brain Stem, Gl/Parótida" in io.describe(path)
    with pytest.raises(InputError, match="refers to a DICOM series"):
        io.write_labels(masks(scan().grid), path)
    data = path.read_bytes()
    for share in (0.3, 0.6, 0.9):
        path.write_bytes(data[: int(share * len(data))])
        assert "truncated" in refusal(io.read_labels, path, labels.grid)
    assert list(path.parent.iterdir()) == [path]


@both_formats
def test_a_start_of_two_slices_stays_two_slices(tmp_path, format):
    grid = io.read_image(series(tmp_path)).grid
    start = masks(grid)["Brain Stem"].array
    start[..., 2:5] = False
    (path,) = io.write_labels(masks(grid, start=start), tmp_path / "start", format=format)
    for target in (grid, scan().grid):
        np.testing.assert_array_equal(io.read_start(path, target).array, start)


@both_formats
def test_labels_on_much_thinner_slices_than_the_image(tmp_path, format):
    grid = io.read_image(series(tmp_path, scan(affine(spacing=(1, 1, 0.4)), shape=(8, 8, 46)))).grid
    x, _, z = np.indices(grid.shape)
    labels = masks(grid, wedge=(x <= z // 10) & (z > 3))
    (path,) = io.write_labels(labels, tmp_path / "out", format=format)
    found = io.read_labels(path, Grid((8, 8, 4), affine(spacing=(1, 1, 6))))
    np.testing.assert_array_equal(found["wedge"].array, labels["wedge"].array[..., ::15])


@both_formats
def test_a_source_with_invalid_tags_is_written_all_the_same(tmp_path, format):
    for path in series(tmp_path, StudyDate="20200131", StudyID="abcdefgh", PatientID="AxB").iterdir():
        path.write_bytes(path.read_bytes().replace(b"20200131", b"31.01.20").replace(b"AxB", b"A\\B"))
    labels = masks(io.read_image(tmp_path).grid)
    (path,) = io.write_labels(labels, tmp_path / "out", format=format)
    assert_same_masks(io.read_labels(path), labels)
    assert b"A\\B" in path.read_bytes()


def squares(path, *rois, kind="CLOSED_PLANAR"):
    """Replace a structure set's ROIs. Each is its tags, and squares (low, high) that it has on slice 3."""
    grid, dataset = io.read_labels(path).grid, dcmread(path)
    dataset.StructureSetROISequence, dataset.ROIContourSequence = [], []
    for number, (tags, ends) in enumerate(rois, 1):
        tags = {"ROINumber": number, "ROIName": str(number), **tags}
        outlines = [np.array([(a, a, 3.5), (b, a, 3.5), (b, b, 3.5), (a, b, 3.5)]) - 0.5 for a, b in ends]
        points = [decimals((grid.to_patient(outline) * (-1, -1, 1)).ravel()) for outline in outlines]
        drawn = [item(ContourGeometricType=kind, ContourData=data) for data in points]
        dataset.StructureSetROISequence.append(item(**tags))
        dataset.ROIContourSequence.append(item(ReferencedROINumber=tags["ROINumber"], ContourSequence=drawn))
    dataset.save_as(path)
    return path


@pytest.mark.parametrize(
    ("ends", "kind", "voxels"),
    [
        ([(0, 10), (7, 17)], "CLOSED_PLANAR", 191),
        ([(0, 10), (7, 17)], "CLOSEDPLANAR_XOR", 182),
        ([(0, 10), (0.01, 10.01)], "CLOSED_PLANAR", 100),  # a copy, rounded otherwise
        ([(0, 10), (0, 4)], "CLOSED_PLANAR", 84),  # a hole that touches the outline
        ([(4, 6), (0, 10), (2, 8)], "CLOSED_PLANAR", 68),  # an island in a hole
        ([(0, 10), (2, 8), (6, 12)], "CLOSED_PLANAR", 88),  # a third covers part of the hole
    ],
)
def test_contours_that_overlap_are_joined_unless_they_nest(tmp_path, ends, kind, voxels):
    (path,) = io.write_labels(series_with_masks(tmp_path), tmp_path / "a.rtstruct.dcm")
    assert io.read_labels(squares(path, ({}, ends), kind=kind)).segments[0].voxels == voxels


def test_an_roi_of_another_frame_of_reference_is_not_drawn(tmp_path):
    labels = series_with_masks(tmp_path)
    (path,) = io.write_labels(labels, tmp_path / "a.rtstruct.dcm")
    frames = labels.grid.source.tags["FrameOfReferenceUID"], "1.2.3"
    squares(path, *(({"ReferencedFrameOfReferenceUID": frame}, [(0, 5)]) for frame in frames))
    found = io.read_labels(path)
    assert (list(found), found.notes) == (["1"], ("2 is skipped: it is in another frame of reference",))
    assert "2 frames of reference" in refusal(io.read_labels, path, scan().grid)


def test_rois_that_share_a_number_are_told_apart_by_order(tmp_path):
    (path,) = io.write_labels(series_with_masks(tmp_path), tmp_path / "a.rtstruct.dcm")
    squares(path, ({"ROINumber": 1}, [(0, 5)]), ({"ROINumber": 1}, [(6, 8)]))
    assert [one.voxels for one in io.read_labels(path).segments] == [25, 4]


@pytest.mark.parametrize("folder", ["ct", "rt"])
def test_without_a_series_reference_the_frame_of_reference_finds_the_series(tmp_path, folder):
    labels = series_with_masks(tmp_path / "ct")
    dataset = dcmread(path := io.write_labels(labels, tmp_path / folder / "a.rtstruct.dcm")[0])
    del dataset.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    dataset.save_as(path)
    series(tmp_path / "another patient")
    assert_same_masks(io.read_labels(path), labels)
    series(tmp_path / "thin", FrameOfReferenceUID=dataset.FrameOfReferenceUID)
    assert folder == "ct" or "several share" in refusal(io.read_labels, path)


@pytest.mark.parametrize("planes", [[3], [2, 3], [2, 3, 4]])
@pytest.mark.parametrize("folder", ["ct", "far/away/rt"])
def test_few_planes_keep_their_volume_on_a_finer_grid(tmp_path, planes, folder):
    grid = io.read_image(series(tmp_path / "ct")).grid
    mask = masks(grid)["Brain Stem"].array & np.isin(np.arange(7), planes)
    (path,) = io.write_labels(masks(grid, a=mask), tmp_path / folder / "a.rtstruct.dcm")
    thinner = grid.affine @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1 / 5, -2 / 5], [0, 0, 0, 1]]
    np.testing.assert_array_equal(io.read_labels(path, Grid((23, 18, 35), thinner))["a"].array, mask.repeat(5, axis=2))


@pytest.mark.parametrize("thickness", [1.25, 5])
def test_a_segs_thickness_is_not_taken_for_its_step(tmp_path, thickness):
    labels = series_with_masks(tmp_path / "ct")
    dataset = dcmread(path := io.write_labels(labels, tmp_path / "far/away/a.seg.dcm")[0])
    (measures,) = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence
    measures.SliceThickness = thickness
    del measures.SpacingBetweenSlices
    dataset.save_as(path)
    for grid in (None, scan().grid):
        assert_same_masks(io.read_labels(path, grid), labels)


def test_a_label_maps_padding_value_is_no_structure(tmp_path):
    grid = io.read_image(series(tmp_path)).grid
    labels = masks(grid, a=np.indices(SHAPE)[0] < 9)
    dataset = dcmread(path := io.write_labels(labels, tmp_path / "a.seg.dcm")[0])
    pixels = np.where(dataset.pixel_array, 1, 255).astype(np.uint8)
    dataset.update(item(SegmentationType="LABELMAP", BitsAllocated=8, BitsStored=8))
    dataset.add_new("PixelData", "OB", pixels.tobytes())
    dataset.add_new("PixelPaddingValue", "US", 255)
    dataset.SegmentSequence.append(item(SegmentNumber=255, SegmentLabel="outside"))
    dataset.save_as(path)
    assert_same_masks(io.read_labels(path), labels)


def test_what_is_written_follows_the_conditional_parts_of_the_standard(tmp_path):
    lossy = {
        "LossyImageCompression": "01",
        "LossyImageCompressionRatio": 10,
        "LossyImageCompressionMethod": "ISO_10918_1",
    }
    grid = io.read_image(series(tmp_path, NumberOfFrames=1, **lossy)).grid
    labels = masks(grid, ring=masks(grid)["Brain Stem"].array & (np.arange(7) == 3))
    seg, rtstruct = (dcmread(io.write_labels(labels, tmp_path / "a", format=one)[0]) for one in ("seg", "rtstruct"))
    assert {keyword: seg.get(keyword) for keyword in lossy} == lossy
    assert [one.FrameContentSequence[0].DimensionIndexValues[1] for one in seg.PerFrameFunctionalGroupsSequence] == [
        1,
        2,
        3,
    ]
    assert "ReferencedFrameNumber" not in {element.keyword for element in rtstruct.iterall()}
    assert len(rtstruct.ROIContourSequence[0].ContourSequence) == 2  # the ring with a keyhole, and the island
