"""What RTSTRUCT and SEG files share: the source's patient and study, and references to its images."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Origin
from fastseg.core.version import VERSION
from fastseg.core.volume import Grid
from fastseg.io.dicom.series import INHERITED, LOSSY, DicomSource, dicom_source
from fastseg.io.legend import Legend
from fastseg.io.names import one_line


def description(origin: Origin | None) -> str:
    """What a viewer's list of series shows. A doubtful result says so first."""
    status = f"status {origin.status}; " if origin and origin.status != "ok" else ""
    return long_string(f"fastseg: {status}automatic, unapproved, for research only")


def account(origin: Origin | None) -> str:
    """The description, then the origin in lines that `Legend.from_text` reads."""
    return "\r\n".join([description(origin), *(line[:300] for line in Legend(origin=origin).as_text())])


def item(**elements: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values: Iterable[float]) -> list[str]:
    """Numbers that fit the 16 characters of a decimal string."""
    return [f"{value + 0:.9g}" for value in values]


def long_string(name: str) -> str:
    """A name that fits DICOM's type: 64 bytes, with no backslash or control character."""
    return " ".join(one_line(name).replace("\\", "/").split()).encode()[:64].decode(errors="ignore")


def required_source(grid: Grid, kind: str) -> DicomSource:
    if (source := dicom_source(grid)) is None:
        raise InputError(f"{kind} refers to a DICOM series, and this image is not one: choose another format")
    return source


def image_reference(sop_class: str, instance: str, frame: int = 0) -> Dataset:
    frames = {"ReferencedFrameNumber": frame} if frame else {}
    return item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=instance, **frames)


def instance_references(source: DicomSource) -> list[Dataset]:
    return [image_reference(*image) for image in dict.fromkeys(image[:2] for image in source.images)]


def new_instance(source: DicomSource, sop_class: str, modality: str, origin: Origin | None) -> Dataset:
    """The one instance of a new series in the source's study."""
    now = datetime.now()
    made_up = {  # a source that lacks these gets the same ones each time
        keyword: uid.generate_uid(entropy_srcs=[keyword, source.series])
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID")
    }
    return item(
        SpecificCharacterSet="ISO_IR 192",
        **{
            **dict.fromkeys(INHERITED, ""),
            **made_up,
            **{key: text for key, text in source.tags.items() if key not in LOSSY},
        },
        SOPClassUID=sop_class,
        SOPInstanceUID=uid.generate_uid(prefix=None),
        InstanceCreationDate=now.strftime("%Y%m%d"),
        InstanceCreationTime=now.strftime("%H%M%S"),
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=uid.generate_uid(prefix=None),
        SeriesNumber=900,
        SeriesDescription=description(origin),
        Manufacturer="fastseg",
        ManufacturerModelName="fastseg",
        DeviceSerialNumber="0",
        SoftwareVersions=VERSION,
    )


def save(dataset: Dataset, path: Path, syntax: uid.UID) -> None:
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
