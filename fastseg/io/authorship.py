"""Telling fastseg's own, unchanged outputs from every other file.

Each output is signed with its kind and its digest, outside its contents. An editor that keeps a mask's header
therefore does not keep the signature valid, and the edited mask becomes the user's.
"""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

_ATTRIBUTE = "user.fastseg.output"
_FIRST_ATTRIBUTE = "user.fastseg.sha256"  # version 0.1 put the digest alone on what `segment -o FILE` wrote
_FIRST_KINDS = ("result", "image", "report", "picture file")

# Without extended attributes (macOS, Windows, many network drives), the signature is the last digits of the file's
# time: one of a million ticks, each as fine as NTFS keeps, within a tenth of a second.
_TICKS, _TICK_NS = 10**6, 100

_OPENINGS = {
    "model": rb"fastseg model\nformat ",
    "report": rb'.{,200}<meta name="generator" content="fastseg',
    "picture file": rb'receiveCase\("[0-9a-f]{20}",',
    "score table": rb"case,structure,status,reason,dice,jaccard,hd95_mm[,\r]",
    "measurement table": rb"case,structure,(scan,)?(reason,)?(scan,)?volume_ml,mean_intensity[,\r]",
    "profile table": rb"case,structure,(scan,)?along_mm,r_mm,a_mm,s_mm,diameter_mm,slice_diameter_mm\r\n",
    "result": rb"(# )?fastseg surface in millimetres|.{128}DICM.*fastseg.*\x18\x00\x20\x10.{4}0\.1\.0",
}
"""How a file of each kind begins, for those with no signature: copies, and the outputs of version 0.1."""
_OPENING_BYTES = 4096


def digest_of(path: Path) -> str:
    """The SHA-256 of a file; empty if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sign(path: Path, kind: str) -> str:
    """Mark a finished file as fastseg's output of this kind, and give its digest."""
    digest = digest_of(path)
    try:
        os.setxattr(path, _ATTRIBUTE, f"{digest} {kind}".encode())
    except (OSError, AttributeError):
        state = path.stat()
        rounded = state.st_mtime_ns - state.st_mtime_ns % (_TICKS * _TICK_NS)
        with suppress(OSError):  # an unsigned file is still a good one; replacing it takes `overwrite`
            os.utime(path, ns=(state.st_atime_ns, rounded + _tick(digest, kind) * _TICK_NS))
    return digest


def wrote(path: Path, kind: str) -> bool:
    """Whether a file is an output of this kind, as fastseg left it."""
    if not path.is_file():
        return False
    if kind != "model":  # which carries a checksum of its own
        digest = digest_of(path)
        if signature := _attribute(path, _ATTRIBUTE):
            return signature == f"{digest} {kind}"
        if signature := _attribute(path, _FIRST_ATTRIBUTE):
            return signature == digest and kind in _FIRST_KINDS
        if path.stat().st_mtime_ns // _TICK_NS % _TICKS == _tick(digest, kind):
            return True
    with path.open("rb") as file:
        return kind in _OPENINGS and re.match(_OPENINGS[kind], file.read(_OPENING_BYTES), re.DOTALL) is not None


def _attribute(path: Path, name: str) -> str:
    try:
        return os.getxattr(path, name).decode(errors="replace")
    except (OSError, AttributeError):
        return ""


def _tick(digest: str, kind: str) -> int:
    """Never 0, which is what a file system with coarse times gives every file."""
    return 1 + int(hashlib.sha256(f"{digest} {kind}".encode()).hexdigest(), 16) % (_TICKS - 1)
