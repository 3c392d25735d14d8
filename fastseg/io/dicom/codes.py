"""The standard code for a structure's name, from the tables of the DICOM standard that come with pydicom."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from pydicom.sr.codedict import Collection, codes
from pydicom.sr.coding import Code

from fastseg.io.names import match_key

_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_SIDES |= {"l": _SIDES["left"], "lt": _SIDES["left"], "r": _SIDES["right"], "rt": _SIDES["right"]}
_SHORT_FORMS = {"glnd": "gland", "a": "artery", "v": "vein", "nrv": "nerve", "bladder": "urinary bladder"}
# Context groups, each with its category. A later one wins a name that two share.
_GROUPS = {
    4: codes.SCT.AnatomicalStructure,
    7192: codes.SCT.AnatomicalStructure,
    7191: codes.SCT.Tissue,
    7194: codes.SCT.MorphologicallyAbnormalStructure,
}


class Coding(NamedTuple):
    category: Code
    type: Code
    side: Code | None = None


def coding_of(name: str) -> Coding:
    """Matches whole names only, in either word order, with or without a side. Anything else is generic tissue."""
    given = re.findall(r"[^\W_]+", name.lower())
    sides = [_SIDES[word] for word in given if word in _SIDES]
    sideless = [word for word in given if word not in _SIDES]
    # "Left ventricle" has a code of its own, whereas "left kidney" is a kidney with a side.
    for words, side in [(given, None), *([(sideless, sides[0])] if len(sides) == 1 else [])]:
        full = [_SHORT_FORMS.get(word, word) for word in words]
        for spelling in (words, full, full[::-1], [*full, "gland"], full[1:] if full[:1] == ["bone"] else []):
            if found := _known().get(match_key("".join(spelling))):
                return found._replace(side=side)
    return Coding(codes.SCT.Tissue, codes.SCT.Tissue)


@cache
def _known() -> dict[str, Coding]:
    known = {
        match_key(word): Coding(category, code)
        for group, category in _GROUPS.items()
        for keyword, code in Collection(f"CID{group}").concepts.items()
        for word in (keyword, code.meaning)
    }
    del known["background"]  # readers take a segment with this code for no segment
    return known
