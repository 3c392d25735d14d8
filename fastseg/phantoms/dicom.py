"""A volume as a synthetic CT series, for examples, tests and benchmarks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from fastseg.core.volume import Volume, transform
from fastseg.io.dicom.derived import decimals, item, save
from fastseg.io.source import FLIP_LPS

_INTERCEPT = -1024


def ct_slices(volume: Volume, **tags: Any) -> list[Dataset]:
    """One image for each index of the third axis, in whole Hounsfield units. `tags` are set on all of them."""
    affine = FLIP_LPS @ volume.affine
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "PatientName": "Synthetic^Phantom",
        "PatientID": "SYNTH-0417",
        **{name: uid.generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")},
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesNumber": 1,
        "ImageOrientationPatient": decimals((affine[:3, :2] / volume.spacing[:2]).T.ravel()),
        "PixelSpacing": decimals(volume.spacing[1::-1]),
        "SliceThickness": decimals(volume.spacing[2:])[0],
        "RescaleSlope": 1,
        "RescaleIntercept": _INTERCEPT,
    }
    slices = []
    for index in range(volume.shape[2]):
        image = item(
            **shared, InstanceNumber=index + 1, ImagePositionPatient=decimals(transform(affine, [0, 0, index]))
        )
        image.set_pixel_data(
            np.rint(volume.array[..., index].T - float(_INTERCEPT)).astype(np.int16), "MONOCHROME2", 16
        )
        image.update(item(**tags))
        slices.append(image)
    return slices


def write_slices(slices: list[Dataset], folder: Path, name: str = "{:04d}.dcm") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(slices):
        save(image, folder / name.format(index), image.file_meta.TransferSyntaxUID)
    return folder
