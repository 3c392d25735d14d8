"""Which files belong to which case, and what a mask's file name says, by the names alone."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from fastseg.io.datasets.channels import CHANNEL_SUFFIX

_MASK_WORDS = "label(?:map)?s?|masks?|segs?|segmentations?|gt|truth|structures|pred|predictions?"
_LABEL_WORDS = f"{_MASK_WORDS}|outputs?|results?|trans"  # MONAI's names end in trans, but so may an organ's
_IMAGE_WORDS = "img|images?|imaging|vol|volumes?|scans?"
_MODALITY_WORDS = "ct|cta|cbct|mr|mri"
_SEPARATORS = "_-. "


def _words(*lists: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(lists)})(?![a-z])", re.IGNORECASE)


_LABEL_WORD, _IMAGE_WORD = _words(_LABEL_WORDS), _words(_IMAGE_WORDS)
_OUTER_MASK_WORD = re.compile(rf"^(?:{_MASK_WORDS})(?![a-z])|(?<![a-z])(?:{_MASK_WORDS})$", re.IGNORECASE)
_SCAN_WORD = _words(_IMAGE_WORDS, _MODALITY_WORDS)


def _key(name: str, *without: re.Pattern[str]) -> str:
    for words in without:
        name = words.sub("_", name)
    return "_".join(filter(None, re.split(r"[-_. ]+", name.casefold())))


def _image_keys(name: str) -> set[str]:
    """What a scan's labels may be called, less their word for labels: `img0001` goes with `label0001`."""
    return {_key(name), _key(name, _IMAGE_WORD), _key(name, _SCAN_WORD)} - {""}


def namesakes(names: Iterable[str], cases: Collection[str], *, labels_only: bool = False) -> dict[str, str]:
    """The case that each label file's name stands for: its own, or else the only one that differs just in role.

    `cases` are the names of scans or, if `labels_only`, of other label files. A name may also carry nnU-Net's `_0000`.
    """
    by_key: dict[str, set[str]] = defaultdict(set)
    for case in cases:
        for key in _image_keys(_key(case, _LABEL_WORD) if labels_only else case):
            by_key[key].add(case)
    names = list(names)
    exact = {name for name in names if name in cases}
    found = {name: name for name in exact}
    for name in names:
        own = _key(name, _LABEL_WORD)
        for key in (own, own.removesuffix("_0000"), *([_key(own, _IMAGE_WORD)] if labels_only else ())):
            if name not in found and len(free := by_key.get(key, set()) - exact) == 1:
                found[name] = min(free)
    return found


def label_owners(labels: Collection[str], cases: Collection[str]) -> dict[str, str]:
    """The case of each label file's name. A case with no namesake owns the masks that are called `CASE_NAME`."""
    owners = namesakes(labels, cases)
    free = set(cases) - set(owners.values())
    for name in set(labels) - set(owners):
        heads = (name[: found.start()] for found in re.finditer(r"[-_. ]+(?=[^\W\d_])", name))
        if owner := max((head for head in heads if head in free), key=len, default=None):
            owners[name] = owner
    return owners


def split_channels(images: Collection[str], labels: Collection[str]) -> dict[str, tuple[str, int | None]]:
    """Each image's case and channel. The labels' names tell a channel from a case that is merely numbered."""
    labelled, every = {key for name in labels for key in (_key(name), _key(name, _LABEL_WORD))}, set(images)
    split: dict[str, tuple[str, int | None]] = {name: (name, None) for name in images}
    for name in images:
        if (match := CHANNEL_SUFFIX.fullmatch(name)) and not _image_keys(name) & labelled:
            first = f"{match[1]}_0000"
            if _image_keys(match[1]) & labelled or (first in every and not _image_keys(first) & labelled):
                split[name] = match[1], int(match[2])
    return split


def mask_name(file: str, case: str) -> str:
    """The structure in a name such as `mask_Jaw` or `CASE_jaw_seg`; empty if only the case and the role are named."""
    starts = (at for at in range(len(file)) if file.startswith(case, at))
    apart = (at for at in starts if not (file[at - 1 : at].isalnum() or file[at + len(case) :][:1].isalnum()))
    at = next(apart, len(file))
    own = (file[:at] + file[at + len(case) :]).strip(_SEPARATORS)
    name = _OUTER_MASK_WORD.sub("", own).strip(_SEPARATORS)
    if not _SCAN_WORD.sub("", name).strip(_SEPARATORS):
        return ""
    return name if re.search(r"[^\W\d_]", name) else own


def names_a_scan(file: str) -> bool:
    """Whether a file is called `ct`, `image` or the like, and nothing else."""
    return not _SCAN_WORD.sub("", file).strip(_SEPARATORS)


def lone_structures(files: dict[str, str], known: Collection[str]) -> dict[str, str]:
    """For cases that have one label file, the structure that its name gives, where it can be believed.

    `mask_jaw` and `jaw` name a structure. `CASE_unet` and `seg_final` do so only if `known` from cases with several
    masks. Names that all differ are the patients'.
    """
    names = {case: mask_name(file, case) for case, file in files.items()}
    plain = {
        case: name
        for case, name in names.items()
        if re.search(r"[^\W\d_]", _LABEL_WORD.sub("", name))
        and (name == files[case] or re.search("(?i)mask", files[case]))
    }
    if len(plain) > 2 and max(Counter(plain.values()).values()) == 1:
        plain = {}
    return plain | {case: name for case, name in names.items() if name in known}
