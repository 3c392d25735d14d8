"""The label table that Caret defined as a NIfTI extension, and that TotalSegmentator writes and reads."""

from __future__ import annotations

from xml.etree import ElementTree

from fastseg.core.palette import colour
from fastseg.io.legend import Legend
from fastseg.io.names import one_line

EXTENSION_CODE = 0  # as TotalSegmentator writes it: its reader fails on the code that Caret was given
ROOT = "CaretExtension"


def to_xml(legend: Legend) -> bytes:
    root = ElementTree.Element(ROOT)
    volume = ElementTree.SubElement(root, "VolumeInformation", Index="0")
    table = ElementTree.SubElement(volume, "LabelTable")
    for value, name in legend.names.items():
        shares = {part: f"{share:.3f}" for part, share in zip(("Red", "Green", "Blue"), colour(value), strict=True)}
        ElementTree.SubElement(table, "Label", {"Key": str(value), **shares, "Alpha": "1"}).text = one_line(name)
    ElementTree.SubElement(volume, "VolumeType").text = "Label"
    metadata = ElementTree.SubElement(volume, "MetaData")
    for key, text in Legend(origin=legend.origin).as_keys().items():
        entry = ElementTree.SubElement(metadata, "MD")
        ElementTree.SubElement(entry, "Name").text = key
        ElementTree.SubElement(entry, "Value").text = text
    return ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True)


def from_xml(content: bytes) -> Legend:
    root = ElementTree.fromstring(content.strip(b"\0 \r\n"))
    names = {int(label.attrib["Key"]): (label.text or "").strip() for label in root.iterfind("*/LabelTable/Label")}
    keys = {entry.findtext("Name", ""): entry.findtext("Value", "") for entry in root.iter("MD")}
    return Legend({value: name for value, name in names.items() if value > 0 and name}, Legend.from_keys(keys).origin)
