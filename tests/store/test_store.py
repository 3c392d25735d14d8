"""The store, on a toy model that has every kind of field."""

from __future__ import annotations

import dataclasses
import io
from dataclasses import dataclass

import h5py
import numpy as np
import pytest

from fastseg import ModelError, Structure, store
from fastseg.core.checks import require_indices
from fastseg.core.storage import HalfArray
from fastseg.store import seal


@dataclass(frozen=True)
class Leaf:
    indices: np.ndarray
    name: str

    def check(self):
        require_indices(self.indices, (None,), 10, "a leaf's indices")


@dataclass(frozen=True)
class Toy:
    structures: tuple[Structure, ...]
    leaves: tuple[Leaf, ...]
    arrays: tuple[np.ndarray | None, ...]
    spare: Leaf | None
    notes: tuple[str, ...]
    rate: float
    count: int
    flag: bool
    weights: tuple[HalfArray, ...]
    window: tuple[float, float]


PROVENANCE = store.Provenance("toy", "default", 3, 5, "Tête", None, "test")
TOY = Toy(
    structures=(Structure("jaw", 7),),
    leaves=tuple(Leaf(np.arange(size, dtype=np.int32), f"leaf {size}") for size in range(11)),
    arrays=(np.asfortranarray(np.arange(6.0).reshape(2, 3)), None, np.array([True, False]), np.zeros((0, 3), "f4")),
    spare=None,
    notes=("", "µ" * 70_000),
    rate=2,
    count=-(2**40),
    flag=True,
    weights=(),
    window=(-1.0, 2.0),
)
DATA = store.encode(PROVENANCE, TOY)


def decode(data):
    provenance, structures = store.outline(data)
    assert structures == TOY.structures
    return provenance, store.decode(data, Toy)


def edited(data, change):
    buffer = io.BytesIO(data)
    with h5py.File(buffer, "r+") as file:
        change(file)
    return buffer.getvalue()


def test_round_trip():
    provenance, toy = decode(DATA)
    assert provenance == PROVENANCE
    np.testing.assert_equal(dataclasses.asdict(toy), dataclasses.asdict(TOY))
    assert (type(toy.rate), type(toy.count), type(toy.flag)) == (float, int, bool)
    assert [array.dtype for array in toy.arrays if array is not None] == ["f8", "?", "f4"]
    assert toy.arrays[0].flags.c_contiguous and toy.arrays[0].flags.writeable
    assert store.encode(provenance, toy) == DATA


def test_marked_arrays_take_half_the_space_and_come_back_as_float32():
    weights = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
    too_large = np.float32([1e5, 0.1])
    data = store.encode(PROVENANCE, dataclasses.replace(TOY, weights=(weights, too_large)))
    toy = decode(data)[1]
    assert len(data) - len(DATA) < 0.52 * weights.nbytes
    assert [array.dtype for array in toy.weights] == [np.float32, np.float32]
    np.testing.assert_equal(toy.weights, (weights.astype(np.float16), too_large))
    assert store.encode(PROVENANCE, toy) == data


def test_a_field_that_cannot_be_stored_is_named_when_writing():
    with pytest.raises(TypeError, match="cannot store a field of type dict"):
        store.encode(PROVENANCE, dataclasses.make_dataclass("Odd", [("table", dict[str, int])])({}))


def test_the_file_is_plain_hdf5_and_holds_no_time():
    with h5py.File(io.BytesIO(DATA)) as file:
        assert file.attrs["format_version"] == seal.FORMAT_VERSION
        assert file["model/leaves/3/indices"][:].tolist() == [0, 1, 2]
        times = []
        file.visititems(lambda name, item: times.append(h5py.h5g.get_objinfo(item.id).mtime))
    assert set(times) == {0}


def test_any_cut_or_flipped_bit_is_refused():
    random = np.random.default_rng(0)
    for place in [*range(seal.SIZE + 8), *random.integers(len(DATA), size=200)]:
        flipped = bytearray(DATA)
        flipped[place] ^= 1 << random.integers(8)
        for damaged in (bytes(flipped), DATA[:place]):
            with pytest.raises(ModelError):
                decode(damaged)


def test_an_edit_with_h5py_is_refused():
    with pytest.raises(ModelError, match="edited after it was saved"):
        decode(edited(DATA, lambda file: file["model"].attrs.modify("rate", 3.0)))


def test_a_copy_made_with_h5py_is_refused():
    buffer = io.BytesIO()
    with h5py.File(io.BytesIO(DATA)) as source, h5py.File(buffer, "w") as copy:
        source.copy("model", copy)
    with pytest.raises(ModelError, match="another program rewrote"):
        decode(buffer.getvalue())


def test_a_newer_format_is_named():
    inside = seal.sealed(edited(DATA, lambda file: file.attrs.modify("format_version", 9)))
    for data in (seal.sealed(DATA, 9), inside):
        with pytest.raises(ModelError, match=r"format 9.*upgrade fastseg"):
            decode(data)


def virtual(group, name):
    layout = h5py.VirtualLayout((3,), "i4")
    layout[:] = h5py.VirtualSource("other.h5", "x", (3,))
    group.create_virtual_dataset(name, layout)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda group, name: group.update({name: h5py.ExternalLink("other.h5", "x")}), "external link"),
        (lambda group, name: group.update({name: h5py.SoftLink("/model/leaves/2/indices")}), "soft"),
        (lambda group, name: group.create_dataset(name, (3,), "i4", external=[("other.bin", 0, 12)]), "external"),
        (virtual, "virtual"),
        (lambda group, name: group.create_dataset(name, (10**9,), "i4", compression="gzip"), "chunked"),
        (lambda group, name: group.create_dataset(name, (10**12,), "i4"), "more data than the file holds"),
        (lambda group, name: group.create_dataset(name, data=["text"]), "the type of model/leaves/3/indices"),
        (lambda group, name: group.create_dataset(name, data=np.int32([10])), "a leaf's indices"),
        (lambda group, name: group.create_dataset(name, data=h5py.Empty("i4")), "malformed"),
        (lambda group, name: group.update({name: group.parent}), "depth of model/leaves/3/indices"),
        (lambda group, name: None, "indices is missing"),
    ],
)
def test_a_bad_array_behind_a_valid_checksum_is_refused(make, message):
    def change(file):
        del file["model/leaves/3/indices"]
        make(file["model/leaves/3"], "indices")

    with pytest.raises(ModelError, match=message):
        decode(seal.sealed(edited(DATA, change)))


@pytest.mark.parametrize(
    ("group", "name", "value"),
    [
        ("model", "rate", np.nan),
        ("model", "count", 1.5),
        ("model", "count", [1, 2]),
        ("model", "count", np.uint8(1)),
        ("model", "unknown", 1),
        ("model", "leaves", 1),
        ("model/window", "length", 3),
        ("model/leaves", "011", 1),
        ("/", "format_version", 1),
        ("/", "extra", 1),
        ("model/leaves", "length", 2**62),
        ("model/leaves", "length", 3),
        ("model/leaves", "length", -1),
        ("model/arrays", "length", 2**62),
        ("model/leaves/0", "name", "of variable length"),
        ("model/leaves/0", "name", np.bytes_(b"\xff")),
    ],
)
def test_a_bad_scalar_behind_a_valid_checksum_is_refused(group, name, value):
    with pytest.raises(ModelError):
        decode(seal.sealed(edited(DATA, lambda file: file[group].attrs.create(name, value))))


def test_a_stray_external_link_is_refused():
    with pytest.raises(ModelError, match="link"):
        decode(seal.sealed(edited(DATA, lambda file: file.update({"extra": h5py.ExternalLink("other.h5", "x")}))))
