import os
import shutil

import pytest

from fastseg import OutputError
from fastseg.io import atomic


@pytest.fixture(params=["attributes", "times"], autouse=True)
def file_system(request, monkeypatch):
    if request.param == "times":
        for name in ("getxattr", "setxattr"):
            monkeypatch.delattr(os, name, raising=False)


def write(path, content, kind="result", **options):
    with atomic.replacing(path, kind, **options) as temporary:
        temporary.write_bytes(content)


def test_an_output_replaces_its_own_kind_only(tmp_path):
    path = tmp_path / "new/x.nii"
    write(path, b"first")
    write(path, b"second")
    with pytest.raises(OutputError, match="not a fastseg image"):
        write(path, b"third", "image")
    assert path.read_bytes() == b"second" and list(path.parent.iterdir()) == [path]
    write(path, b"third", "image", overwrite=True)
    assert path.read_bytes() == b"third"


@pytest.mark.parametrize("history", ["foreign", "edited in place", "edited and renamed", "linked"])
def test_a_user_s_file_is_kept(tmp_path, history):
    path, other = tmp_path / "x.nii", tmp_path / "other"
    other.write_bytes(b"mine")
    if history.startswith("edited"):
        write(path, b"ours")
    {"linked": lambda: path.symlink_to(other), "edited and renamed": lambda: other.replace(path)}.get(
        history, lambda: shutil.copyfile(other, path)
    )()
    for attempt in (lambda: atomic.check(path, "result"), lambda: write(path, b"new")):
        with pytest.raises(OutputError, match="--overwrite"):
            attempt()
    assert path.read_bytes() == b"mine"


@pytest.mark.parametrize("content", [b"", b"new"])
def test_a_file_may_go_if_nothing_is_lost(tmp_path, content):
    (tmp_path / "x").write_bytes(content)
    write(tmp_path / "x", b"new")
    assert (tmp_path / "x").read_bytes() == b"new"


def test_an_input_is_never_replaced(tmp_path):
    write(tmp_path / "x", b"ours")
    (tmp_path / "link").symlink_to(tmp_path / "x")
    with pytest.raises(OutputError, match="is an input"):
        write(tmp_path / "x", b"new", overwrite=True, inputs=[tmp_path / "link"])


def test_files_that_belong_together_arrive_together(tmp_path):
    write(tmp_path / "a", b"ours")
    (tmp_path / "b").write_bytes(b"mine")
    with pytest.raises(OutputError), atomic.replacing_all([tmp_path / "a", tmp_path / "b"], "result") as temporaries:
        for temporary in temporaries:
            temporary.write_bytes(b"new")
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"ours", b"mine"}


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("model", b"fastseg model\nformat 1\nsha256 0"),
        ("report", b'<!doctype html>\n<head>\n<meta name="generator" content="fastseg 0.1.0">'),
        ("score table", b"case,structure,status,reason,dice,jaccard,hd95_mm,assd_mm\r\n"),
        ("measurement table", b"case,structure,scan,volume_ml,mean_intensity,tubular\r\n"),
        ("profile table", b"case,structure,along_mm,r_mm,a_mm,s_mm,diameter_mm,slice_diameter_mm\r\n"),
    ],
)
def test_unsigned_outputs_are_known_by_how_they_begin(tmp_path, kind, content):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(OutputError):
        write(tmp_path / "x", b"new", "result")
    write(tmp_path / "x", b"new", kind)
    (tmp_path / "own.csv").write_bytes(b"case,structure,volume_ml\r\n")
    with pytest.raises(OutputError):
        write(tmp_path / "own.csv", b"new", kind)
