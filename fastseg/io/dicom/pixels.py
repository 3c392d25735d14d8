"""The stored pixel values of a DICOM file."""

from __future__ import annotations

import math
import struct

import numpy as np
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder, pixel_array

from fastseg.core.errors import InputError
from fastseg.core.extras import require
from fastseg.io.dicom.headers import Header, code, number, short
from fastseg.io.formats import voxels
from fastseg.io.source import reading

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)


def transfer_syntax(header: Header) -> uid.UID:
    """A file without meta information is given the syntax that it was read in."""
    meta = header.dataset.file_meta
    if "TransferSyntaxUID" not in meta:
        implicit, little = header.dataset.original_encoding
        meta.TransferSyntaxUID = _PLAIN[not implicit] if little else uid.ExplicitVRBigEndian
    return meta["TransferSyntaxUID"].value


def read_pixels(header: Header) -> np.ndarray:
    """(columns, rows, frames)."""
    dataset = header.dataset
    with reading(header.path, "DICOM image"):
        shape = (short(dataset, "Columns"), short(dataset, "Rows"), int(number(dataset, "NumberOfFrames", 1)))
        voxels.check_size(shape)
        if code(dataset, "PhotometricInterpretation").startswith(("RGB", "YBR")):
            raise InputError("its pixels are colours, not grey values")
        syntax, element = transfer_syntax(header), dataset.get_item("PixelData", keep_deferred=True)
        bits = short(dataset, "BitsAllocated")
        if syntax not in _PLAIN or bits not in (8, 16, 32) or not isinstance(element, RawDataElement):
            if (plugin := _plugin(syntax)) == "gdcm" and syntax not in uid.JPEG2000TransferSyntaxes:
                for frame in generate_frames(dataset.PixelData, number_of_frames=shape[2]):
                    _check_jpeg(frame, shape, bits)
            return pixel_array(dataset, decoding_plugin=plugin).reshape(shape[::-1]).T
        # Reading plain pixels straight from the file takes a third of the time of pydicom's general decoder.
        dtype = np.dtype(f"<{'ui'[short(dataset, 'PixelRepresentation')]}{bits // 8}")
        if element.length not in range(length := math.prod(shape) * dtype.itemsize, length + 2):
            raise InputError("the amount of pixel data does not match the image's size")
        with header.path.open("rb", buffering=0) as file:
            file.seek(element.value_tell)
            array = voxels.read_voxels(file, shape, dtype)
        if unused := bits - short(dataset, "BitsStored"):
            array <<= unused
            array >>= unused
        return array


def _plugin(syntax: uid.UID) -> str:
    """GDCM comes last, because it prints and may abort when pixels are damaged."""
    if not syntax.is_compressed:
        return ""
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"its pixels are compressed as {syntax.name}, which cannot be read") from None
    if not decoder.is_available:
        require("gdcm", "dicom")
    return min(decoder.available_plugins, key=lambda name: name == "gdcm", default="")


def _check_jpeg(frame: bytes, shape: tuple[int, int, int], bits: int) -> None:
    """GDCM aborts the process on a broken chain of markers, and pads a stream that is cut short."""
    at, marker, described = 2, 0, False
    while marker != 0xDA and frame[at : at + 1] == b"\xff":  # up to the start of the scan
        marker, length = struct.unpack_from(">BH", frame, at + 1)
        if marker in (0xC0, 0xC1, 0xC3, 0xF7):  # the starts of a frame
            precision, rows, columns, components = struct.unpack_from(">BHHB", frame, at + 4)
            described = (columns, rows, components) == (*shape[:2], 1) and 2 <= precision <= bits
        at += 1 if marker == 0xFF else 2 + length
    if not (frame[:2] == b"\xff\xd8" and marker == 0xDA and described and b"\xff\xd9" in frame[at:]):
        raise InputError("its JPEG pixel data is damaged or truncated")
