"""The stored pixel values of a DICOM file."""

from __future__ import annotations

import numpy as np
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.pixels import get_decoder, pixel_array

from fastseg.errors import InputError
from fastseg.extras import require
from fastseg.io import voxels
from fastseg.io.dicom.headers import Header, code, number
from fastseg.io.source import reading

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)


def transfer_syntax(header: Header) -> uid.UID:
    """A file without meta information is given the syntax that it was read in."""
    meta = header.dataset.file_meta
    if "TransferSyntaxUID" not in meta:
        implicit, little = header.dataset.original_encoding
        meta.TransferSyntaxUID = _PLAIN[not implicit] if little else uid.ExplicitVRBigEndian
    return meta.TransferSyntaxUID


def read_pixels(header: Header) -> np.ndarray:
    """(columns, rows, frames)."""
    dataset = header.dataset
    with reading(header.path, "DICOM image"):
        shape = (dataset.Columns, dataset.Rows, int(number(dataset, "NumberOfFrames", 1)))
        voxels.check_size(shape)
        if code(dataset, "PhotometricInterpretation").startswith(("RGB", "YBR")):
            raise InputError("its pixels are colours, not grey values")
        syntax, element = transfer_syntax(header), dataset.get_item("PixelData", keep_deferred=True)
        if syntax not in _PLAIN or dataset.BitsAllocated not in (8, 16, 32) or not isinstance(element, RawDataElement):
            return pixel_array(dataset, decoding_plugin=_plugin(syntax)).reshape(shape[::-1]).T
        # Reading plain pixels straight from the file takes a third of the time of pydicom's general decoder.
        dtype = np.dtype(f"<{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}")
        if element.length not in range(length := int(np.prod(shape)) * dtype.itemsize, length + 2):
            raise InputError("the amount of pixel data does not match the image's size")
        with header.path.open("rb", buffering=0) as file:
            file.seek(element.value_tell)
            array = voxels.read_voxels(file, shape, dtype)
        if unused := dataset.BitsAllocated - dataset.BitsStored:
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
