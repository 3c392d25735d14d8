"""The other ways in which NIfTI, NRRD and MetaImage files are written. Each gives the same volume, or is refused."""

import bz2
import gzip
import shutil

import nibabel
import numpy as np
import pytest

from fastseg import io
from fastseg.core.volume import Volume
from fastseg.io import folders
from tests.io.samples import OBLIQUE, affine, assert_same, masks, refusal, scan, series

ARRAY = np.arange(1, 121).reshape(4, 5, 6).astype("<i2")
RAW = ARRAY.tobytes(order="F")
EXPECTED = Volume(ARRAY, [[-1, 0, 0, -10], [0, -2, 0, -20], [0, 0, 3, 30], [0, 0, 0, 1]])
NAMES = "".join(f"s{index:02d}.raw\n" for index in range(6)).encode()
NRRD = {
    "type": "short",
    "dimension": 3,
    "sizes": "4 5 6",
    "space": "LPS",
    "space directions": "(1,0,0) (0,2,0) (0,0,3)",
    "space origin": "(10,20,30)",
    "endian": "little",
    "encoding": "raw",
}
NO_SPACE = dict.fromkeys(["space", "space directions", "space origin"])
IN_RAS = {"space directions": "(-1,0,0) (0,-2,0) (0,0,3)", "space origin": "(-10,-20,30)"}
META = {"NDims": 3, "Offset": "10 20 30", "ElementSpacing": "1 2 3", "DimSize": "4 5 6", "ElementType": "MET_SHORT"}


def written(folder, name, fields, data):
    for index in range(6):
        (folder / f"s{index:02d}.raw").write_bytes(ARRAY[..., index].tobytes(order="F"))
    if name == "a.nhdr":
        lines = ["NRRD0005", *(f"{key}: {value}" for key, value in (NRRD | fields).items() if value)]
        lines += [] if fields.get("data file") == "LIST" else [""]
    else:
        fields = META | fields | {"ElementDataFile": fields.get("ElementDataFile", "LOCAL")}
        lines = [f"{key} = {value}" for key, value in fields.items() if value]
    (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode() + data)
    return folder / name


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ({"space": "right anterior superior", **IN_RAS}, RAW),
        ({"space": "Right_Anterior_Superior", **IN_RAS}, RAW),
        ({"endian": "BIG", "encoding": "GZ", "type": "Signed Short"}, gzip.compress(ARRAY.byteswap().tobytes("F"))),
        (NO_SPACE | {"spacedirections": "( 1, 0, 0)(0, 2, 0) (0,0,3)", "Space Origin": "(10, 20, 30)"}, RAW),
        (NO_SPACE | {"spacings": "1 2 3", "axis mins": "10 20 30", "centers": "node node node"}, RAW),
        (NO_SPACE | {"axis mins": "9.5 19 28.5", "axis maxs": "13.5 29 46.5"}, RAW),
        (
            {"space units": '"cm" "mm" "Microns"', "space origin": "(1,20,3e4)"}
            | {"space directions": "(.1,0,0) (0,2,0) (0,0,3e3)"},
            RAW,
        ),
        ({"encoding": "gzip", "byte skip": 9}, gzip.compress(bytes(9) + RAW)),
        ({"encoding": "bz2", "byte skip": -1}, bz2.compress(bytes(9) + RAW)),
        ({"line skip": 2}, b"one\ntwo\n" + RAW + b"\r\n"),
        ({"encoding": "hex"}, RAW.hex("\n", 35).encode()),
        ({"encoding": "ASCII", "endian": None}, " ".join(map(str, ARRAY.ravel("F"))).encode()),
        ({"data file": "s%02d.raw 0 5 1"}, b""),
        ({"data file": "LIST"}, NAMES),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_nrrd_dialects(tmp_path, fields, data):
    assert_same(io.read_image(written(tmp_path, "a.nhdr", fields, data)), EXPECTED)


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ({"BinaryDataByteOrderMSB": "False", "ElementByteOrderMSB": "True"}, RAW),
        ({"ElementByteOrderMSB": "true"}, ARRAY.byteswap().tobytes("F")),
        ({"Position": "1 2 3", "TransformMatrix": "1 0 0 0 1 0 0 0 1", "Orientation": "0 1 0 1 0 0 0 0 1"}, RAW),
        ({"ElementSpacing": None, "elementspacing": "1 2 3", "ElementSize": "9 9 9"}, RAW),
        ({"BinaryData": "False"}, " ".join(map(str, ARRAY.ravel("F"))).encode()),
        ({"ElementDataFile": "LIST 2D"}, NAMES),
        ({"ElementDataFile": "s%02d.raw 0 5 1"}, b""),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_metaimage_dialects(tmp_path, fields, data):
    path = written(tmp_path, "a.mhd", fields, data)
    assert_same(io.read_image(path), EXPECTED)
    assert len(io.input_files(path)) == (7 if "ElementDataFile" in fields else 1)


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("a.nhdr", {"space": "RPI"}, "unknown space"),
        ("a.nhdr", {"endian": "middle"}, "unknown endian"),
        ("a.nhdr", {"endian": None}, "byte order"),
        ("a.nhdr", {"type": "half"}, "unknown type"),
        ("a.nhdr", {"type": "uchar"}, "more voxels"),
        ("a.nhdr", {"space units": '"in" "in" "in"'}, "unknown unit"),
        ("a.nhdr", {"space orign": "(0,0,0)"}, "unknown header field"),
        ("a.nhdr", {"data file": "s%02d.raw 0 999999999999 1"}, "s06.raw, which is missing"),
        ("a.nhdr", {"data file": "s%02d.raw 0 4 1"}, "truncated"),
        ("a.mhd", {"ElementByteOrderMSB": "yes"}, "unknown value"),
        ("a.mhd", {"ElementType": "MET_HALF"}, "unknown element type"),
        ("a.mhd", {"ElementType": "MET_UCHAR"}, "more voxels"),
    ],
)
def test_an_unknown_spelling_is_refused(tmp_path, name, fields, cause):
    assert cause in refusal(io.read_image, written(tmp_path, name, fields, RAW))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.AnalyzeImage])
@pytest.mark.parametrize("name", ["a.hdr", "a.img.gz", "A.HDR"])
def test_pairs_are_read_by_either_name_and_listed_once(tmp_path, kind, name):
    array = scan().array
    array[0, 0, 0] = 0x8B1F - 2**16  # the bytes that begin gzip
    kind(array, OBLIQUE).to_filename(tmp_path / name)
    expected = Volume(array, nibabel.load(tmp_path / name).affine)
    header, voxels = sorted(tmp_path.iterdir())
    for path in (header, voxels):
        assert_same(found := io.read_image(path), expected)
        assert bool(found.notes) == (kind is nibabel.AnalyzeImage)
        assert sorted(io.input_files(path)) == [header, voxels]
    assert folders.volume_files(tmp_path) == [header]
    header.unlink()
    assert f"{header.name}, which is missing" in refusal(io.read_image, *folders.volume_files(tmp_path))


def test_dicom_files_may_be_named_img(tmp_path):
    for path in list(series(tmp_path).iterdir()):
        shutil.move(path, path.with_suffix(".img"))
    assert_same(io.read_image(tmp_path), scan())


@pytest.mark.parametrize("shift", [(0, 0, 2.5), (0.3, 0, 40)])
def test_labels_saved_in_the_qforms_space_lie_on_the_images_voxels(tmp_path, shift):
    image = nibabel.Nifti1Image(scan().array, None)
    image.set_qform(affine(), 1)
    image.set_sform(affine() + np.pad(np.c_[list(shift)], [(0, 1), (3, 0)]), 2)
    image.to_filename(tmp_path / "image.nii")
    grid, drawn = io.read_image(tmp_path / "image.nii").grid, masks(scan(affine()).grid).labels
    for name, volume in {
        "a.nii": drawn,
        "b.nrrd": drawn.aligned_to(np.eye(3)[::-1]),
        "c.nii": masks(grid).labels,
    }.items():
        (path,) = io.write_image(volume, tmp_path / name)
        np.testing.assert_array_equal(io.read_labels(path, grid).labels.array, drawn.array)
        np.testing.assert_array_equal(io.read_start(path, grid).array, drawn.array > 0)
    # A result keeps both forms, so it also lies on a reference that has only the qform.
    np.testing.assert_array_equal(io.read_labels(tmp_path / "c.nii", drawn.grid).labels.array, drawn.array)
