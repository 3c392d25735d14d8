"""The stored pixel values of a DICOM file."""

from __future__ import annotations

import math
import struct

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_frames
from pydicom.pixels import as_pixel_options, get_decoder, pixel_array

from fastseg.core.errors import InputError
from fastseg.io.dicom.headers import COLOURS, Header, code, number, short, transfer_syntax
from fastseg.io.formats import voxels
from fastseg.io.source import reading

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
# pydicom asks for other plugins for these, but Pillow's OpenJPEG and GDCM decode them under a related syntax's name.
_DECODED_AS = {
    uid.HTJ2KLossless: uid.JPEG2000Lossless,
    uid.HTJ2KLosslessRPCL: uid.JPEG2000Lossless,
    uid.HTJ2K: uid.JPEG2000,
    uid.JPEGExtended12Bit: uid.JPEGLosslessSV1,
}


def read_pixels(header: Header) -> np.ndarray:
    """(columns, rows, frames). Unused high bits may still be set."""
    dataset = header.dataset
    with reading(header.path, "DICOM image"):
        shape = (short(dataset, "Columns"), short(dataset, "Rows"), int(number(dataset, "NumberOfFrames", 1)))
        voxels.check_size(shape)
        if code(dataset, "PhotometricInterpretation").startswith(COLOURS):
            raise InputError("its pixels are colours, not grey values")
        syntax, element = transfer_syntax(dataset), dataset.get_item("PixelData", keep_deferred=True)
        bits = short(dataset, "BitsAllocated")
        if syntax.is_transfer_syntax and not syntax.is_compressed:
            if syntax not in _PLAIN or bits not in (8, 16, 32) or not isinstance(element, RawDataElement):
                return pixel_array(dataset).reshape(shape[::-1]).T
            # Reading plain pixels straight from the file takes a third of the time of pydicom's general decoder.
            return _read_plain(header, element, shape, bits)
        return _decoded(dataset, syntax, shape, bits).reshape(shape[::-1]).T


def _read_plain(header: Header, element: RawDataElement, shape: tuple[int, int, int], bits: int) -> np.ndarray:
    dtype = np.dtype(f"<{'ui'[short(header.dataset, 'PixelRepresentation')]}{bits // 8}")
    if (surplus := element.length - math.prod(shape) * dtype.itemsize) < 0:
        raise InputError("it holds fewer pixels than its header says")
    with header.path.open("rb", buffering=0) as file:
        file.seek(element.value_tell)
        array = voxels.read_voxels(file, shape, dtype)
        voxels.check_padding(file.read(min(surplus, array.nbytes)), array.nbytes)
    return array


def _decoded(dataset: Dataset, stated: uid.UID, shape: tuple[int, int, int], bits: int) -> np.ndarray:
    unreadable = f"its pixels are compressed as {stated.name}, which cannot be decoded here: export it uncompressed"
    syntax = stated if bits == 8 and stated == uid.JPEGExtended12Bit else _DECODED_AS.get(stated, stated)
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(unreadable) from None
    if not decoder.is_available:
        raise InputError(unreadable)
    # GDCM comes last, because it prints and may abort when pixels are damaged.
    plugin = min(decoder.available_plugins, key=lambda name: name == "gdcm")
    if plugin == "gdcm" and syntax not in uid.JPEG2000TransferSyntaxes:
        for frame in generate_frames(dataset.PixelData, number_of_frames=shape[2]):
            _check_jpeg(frame, shape, bits)
    try:
        return decoder.as_array(dataset.PixelData, decoding_plugin=plugin, **as_pixel_options(dataset))[0]
    except RuntimeError:
        if syntax == stated:
            raise
        raise InputError(unreadable) from None  # the fault may be the borrowed decoder's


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
