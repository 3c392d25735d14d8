"""One contract for NIfTI, NRRD and MetaImage, then what is particular to each."""

import gzip
import pickle
import subprocess
import sys

import nibabel
import nrrd
import numpy as np
import pytest

from benchmarks.files import orientations
from fastseg import io
from fastseg.core.errors import InputError, OutputError
from fastseg.core.volume import Volume
from tests.io.samples import GEOMETRIES, OBLIQUE, SHAPE, affine, assert_same, masks, refusal, scan

SUFFIXES = [".nii", ".nii.gz", ".NII.GZ", ".nrrd", ".mha", ".mhd"]


@pytest.fixture
def sitk():
    return pytest.importorskip("SimpleITK")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_orientation_and_shear_comes_back_on_its_own_grid(tmp_path, suffix):
    for volume in [*orientations(scan()), scan(GEOMETRIES["tilted"])]:
        found = pickle.loads(pickle.dumps(io.read_image(io.write_image(volume, tmp_path / f"a{suffix}")[0])))
        assert found.grid.matches(volume.grid)
        assert_same(found, volume)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2", "i4", "u4", "i8", "f4", "f8"])
def test_the_stored_type_is_kept(tmp_path, suffix, dtype):
    volume = Volume((scan().array % 100).astype(dtype), OBLIQUE)
    found = io.read_image(io.write_image(volume, tmp_path / f"a{suffix}")[0])
    assert found.array.dtype == np.dtype(dtype).newbyteorder("=")
    assert found.array.flags.writeable
    assert_same(found, volume)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".mhd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_simpleitk_agrees_both_ways(tmp_path, sitk, suffix, compressed):
    image = sitk.ReadImage(io.write_image(scan(), tmp_path / f"ours{suffix}")[0])
    assert_same(io.as_volume(image), scan())
    assert image.TransformIndexToPhysicalPoint((3, 4, 5)) == pytest.approx(
        scan().grid.to_patient([3, 4, 5]) * (-1, -1, 1), abs=1e-3
    )
    sitk.WriteImage(io.to_simpleitk(scan()), tmp_path / f"theirs{suffix}", compressed)
    assert_same(io.read_image(tmp_path / f"theirs{suffix}"), scan())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_empty_and_foreign_files_are_named(tmp_path, suffix):
    paths = io.write_image(scan(), tmp_path / f"a{suffix}")
    data = paths[-1].read_bytes()
    for length in (len(data) - 3, len(data) // 2, 100):
        paths[-1].write_bytes(data[:length])
        assert any(word in refusal(io.read_image, paths[0]) for word in ("truncated", "cut short"))
    paths[0].write_bytes(b"")
    assert "empty" in refusal(io.read_image, paths[0])
    paths[0].write_text("<html>" * 200)
    assert "not a" in refusal(io.read_image, paths[0])
    assert "no such file" in refusal(io.read_image, tmp_path / f"b{suffix}")


def test_a_header_past_the_limit_is_refused(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n")
    (tmp_path / "a.mha").write_text("DimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n")
    for path in tmp_path.iterdir():
        assert "more than the limit" in refusal(io.read_image, path)


def test_a_flipped_bit_in_gzip_is_caught(tmp_path):
    (path,) = io.write_image(scan(), tmp_path / "a.nii")
    data = bytearray(gzip.compress(path.read_bytes(), 0))
    data[2000] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(data)
    assert "damaged" in refusal(io.read_image, tmp_path / "a.nii.gz")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_4d_is_squeezed_or_gives_every_volume(tmp_path, sitk, suffix):
    images, path = [io.to_simpleitk(scan(seed=seed)) for seed in range(3)], tmp_path / f"a{suffix}"
    sitk.WriteImage(sitk.JoinSeries(images[:1]), path)
    assert_same(io.read_image(path), scan())
    for joined, axis in [(sitk.JoinSeries(images), None), (sitk.Compose(images), "channels")]:
        sitk.WriteImage(joined, path)
        for whole in (io.read_image(path), io.as_volume(joined)):
            assert whole.fourth_axis == axis
            for seed, volume in zip(range(3), whole.channels, strict=True):
                assert_same(volume, scan(seed=seed))
        assert "volumes: 3" in io.describe(path)
        assert io.read_image(path, channel=1).channel == 1
        assert "no channel 3" in refusal(io.read_image, path, channel=3)
        assert_same(io.read_image(path, channel=1), scan(seed=1))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_the_sform_wins_and_both_forms_are_carried(tmp_path, kind, order):
    skewed = OBLIQUE + np.diag([0.003, 0, 0], 1)
    image = kind(scan().array, None, kind.header_class(endianness=order), dtype=np.int16)
    image.set_sform(skewed, 2)
    image.set_qform(affine(), 1)
    image.header["descrip"] = "Jane Doe"
    image.to_filename(tmp_path / "a.nii")
    volume = io.read_image(tmp_path / "a.nii")
    assert_same(volume, scan(skewed))
    (path,) = io.write_labels(masks(volume.grid), tmp_path / "out.nii")
    for header in (nibabel.load(path).header, io.to_nibabel(volume).header):
        for form in ("get_sform", "get_qform"):
            np.testing.assert_equal(getattr(header, form)(coded=True), getattr(image.header, form)(coded=True))
    assert b"Jane" not in path.read_bytes()


def test_the_qform_and_a_bare_header_are_read_as_nibabel_reads_them(tmp_path):
    for volume in [*orientations(scan()), *orientations(scan(affine()))]:
        image = nibabel.load(io.write_image(volume, tmp_path / "a.nii")[0])
        np.testing.assert_allclose(image.header.get_qform(), volume.affine, atol=5e-3)
        image.set_sform(None, 0)
        image.to_filename(tmp_path / "b.nii")
        np.testing.assert_allclose(io.read_image(tmp_path / "b.nii").affine, image.header.get_qform(), atol=1e-4)
    nibabel.Nifti1Image(scan().array, None).to_filename(tmp_path / "c.nii")
    bare = io.read_image(tmp_path / "c.nii")
    np.testing.assert_allclose(bare.affine, nibabel.load(tmp_path / "c.nii").affine)
    assert "no orientation" in bare.notes[0]


@pytest.mark.parametrize(("unit", "millimetres"), [("meter", 1000), ("micron", 0.001)])
def test_other_units_become_millimetres(tmp_path, unit, millimetres):
    image = nibabel.Nifti1Image(scan().array, np.diag([1 / millimetres] * 3 + [1]) @ OBLIQUE)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "a.nii")
    for volume in (io.read_image(tmp_path / "a.nii"), io.as_volume(image)):
        assert_same(volume, scan())
        assert_same(io.read_image(io.write_image(volume, tmp_path / "b.nii")[0]), scan())
        assert_same(io.as_volume(io.to_nibabel(volume)), scan())


def test_the_named_file_is_read_when_its_twin_is_beside_it(tmp_path):
    io.write_image(scan(seed=1), tmp_path / "x.nii")
    io.write_image(scan(seed=2), tmp_path / "x.nii.gz")
    assert_same(io.read_image(tmp_path / "x.nii"), scan(seed=1))
    assert_same(io.read_image(tmp_path / "x.nii.gz"), scan(seed=2))


@pytest.mark.parametrize(("slope", "intercept", "dtype"), [(1, -1024, "i2"), (1, 32000, "f4"), (0.5, 3, "f4")])
def test_scaling_keeps_integers_where_it_can(tmp_path, slope, intercept, dtype):
    stored = (scan().array + 1000).astype(np.uint16)
    image = nibabel.Nifti1Image(stored, OBLIQUE)
    image.header.set_slope_inter(slope, intercept)
    image.to_filename(tmp_path / "a.nii")
    found = io.read_image(tmp_path / "a.nii").array
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, stored * float(slope) + intercept)


@pytest.mark.parametrize(("space", "signs"), [("RAS", [1, 1, 1]), ("left-anterior-superior", [-1, 1, 1])])
def test_nrrd_spaces_and_detached_headers(tmp_path, space, signs):
    matrix = np.diag([*signs, 1]) @ OBLIQUE
    header = {"space": space, "space directions": matrix[:3, :3].T, "space origin": matrix[:3, 3], "encoding": "raw"}
    nrrd.write(str(tmp_path / "a.nhdr"), scan().array, header)
    assert_same(io.read_image(tmp_path / "a.nhdr"), scan())
    assert io.input_files(tmp_path / "a.nhdr") == [tmp_path / "a.nhdr", tmp_path / "a.raw"]
    (tmp_path / "a.raw").unlink()
    assert "a.raw" in refusal(io.read_image, tmp_path / "a.nhdr")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mhd"])
def test_no_output_replaces_its_input_and_output_is_reproducible(tmp_path, suffix):
    paths = io.write_image(scan(), tmp_path / f"a{suffix}")
    before = [path.read_bytes() for path in paths]
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(OutputError, match="is an input"):
        io.write_labels(masks(io.read_image(paths[0]).grid), tmp_path / "link" / paths[0].name)
    assert [path.read_bytes() for path in paths] == before
    assert [path.read_bytes() for path in io.write_image(scan(), paths[0])] == before


def test_objects_in_memory():
    assert io.as_volume(scan().array, OBLIQUE).shape == SHAPE
    assert_same(io.as_volume(nibabel.Nifti1Image(scan().array[..., None], OBLIQUE)), scan())
    assert io.to_nibabel(masks(scan().grid)["Brain Stem"]).get_data_dtype() == np.uint8
    for wrong, cause in [((scan().array,), "needs an affine"), ((scan(), OBLIQUE), "its own"), ((3,), "image must be")]:
        with pytest.raises(InputError, match=cause):
            io.as_volume(*wrong)


def test_nifti_needs_no_heavy_library(tmp_path):
    (path,) = io.write_image(Volume(masks(scan().grid).labels.array, OBLIQUE), tmp_path / "a.nii.gz")
    code = (
        "import sys; from fastseg import io; from fastseg.core import lean_imports; lean_imports.install();"
        "((_, path),) = io.find_images(sys.argv[1]);"
        "io.read_start(path, io.read_image(path).grid); io.write_labels(io.read_labels(path), sys.argv[1] + '/b.nii');"
        "print({'pydicom', 'scipy.ndimage', 'numba', 'nrrd'} & set(sys.modules)); import pydicom"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path.parent], text=True) == "set()\n"
