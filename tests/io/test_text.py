"""Names, tables, atomic writes and extras."""

import pytest

from fastseg.core.errors import MissingExtraError, OutputError
from fastseg.core.extras import require
from fastseg.io.atomic import replacing
from fastseg.io.names import match_key, safe_file_name
from fastseg.io.tables import read_csv, write_csv
from tests.io.samples import refusal


def test_names_match_across_spellings_but_not_meanings():
    assert len(set(map(match_key, ["Brain Stem", "brainstem", "BRAIN_STEM", "brain-stem", "Bráin.Stem"]))) == 1
    assert len(set(map(match_key, ["PTV+5", "PTV-5", "PTV 5.4", "PTV 54", "脳幹", "下顎", "-", "_"]))) == 8


def test_file_names_are_safe():
    names = ["../a/b", "NUL", "", "Parótida: L", "é" * 300]
    assert list(map(safe_file_name, names)) == ["_a_b", "_NUL", "_", "Parótida_ L", "é" * 90]


def test_text_stays_text_and_comes_back(tmp_path):
    names = ["=1+1", "-x", "@a", "'=kept", "a,b;c", 'q"', "é\nb"]
    write_csv(tmp_path / "a.csv", [{"case": name, "change": -1.5} for name in names])
    assert (tmp_path / "a.csv").read_text().splitlines()[:3] == ["case,change", "'=1+1,-1.5", "'-x,-1.5"]
    assert [row["case"] for row in read_csv(tmp_path / "a.csv")] == names


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffImage,Case Name\r\na.nii,é\r\n",
        "sep=;\nimage;case_name;\na.nii;é;\n;;\n",
        "My study, 2024\n\n image \tcase name\n\na.nii\t é",
        'image, case_name\r"a.nii", "é"\r',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read_csv(tmp_path / "a.csv", ["image"]) == [{"image": "a.nii", "case_name": "é"}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"image\n\xe9", "UTF-8"), (b"a,b", "image"), (b"image,Image", "twice"), (b"image,case\na,b,c", "line 2")],
)
def test_ambiguous_tables_are_refused(tmp_path, data, cause):
    (tmp_path / "a.csv").write_bytes(data)
    assert cause in refusal(read_csv, tmp_path / "a.csv", ["image"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(OutputError, match=r"a\.txt: No space"), replacing(path, "table") as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_missing_extra_gives_the_command():
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[itk\]"'):
        require("no_such_module", "itk")
