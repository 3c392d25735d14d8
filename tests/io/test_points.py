"""Clicks and corrections from CSV files and markups."""

import json

import numpy as np
import pytest

from fastseg import io
from tests.io.samples import refusal, scan

POINT = [1.5, -2.0, 1030.0]


@pytest.mark.parametrize(
    "text",
    [
        "R,A,S\n1.5,-2,1030",
        "\ufeffMy clicks\r\n\r\nname;S (mm);L (mm);P (mm)\r\ntop;1.030,0;-1,5;2\r\n;;;\r\n",
        'Right\tAnterior\tSuperior\n+1.5\t−2\t"1,030"',
        "name,r,a,s\ntop,1.5,-2,1030\nTotal,1.5,-2,1030",
        "x_lps,y_lps,z_lps,i,j,k\n-1.5,2,1.03E+3,0,0,0",
        "label,l,p,s,defined,selected\nF-1,-1.5,2,1030,1,1\nF-2,0,0,0,0,1",
    ],
)
def test_points_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(io.read_points(tmp_path / "a.csv"), [POINT])


def test_voxel_columns_are_placed_by_the_grid(tmp_path):
    (path := tmp_path / "a.csv").write_text("Voxel X,Voxel Y,Voxel Z\n1,2,3\n4,5,6.5")
    np.testing.assert_allclose(scan().grid.to_voxels(io.read_start(path, scan().grid)), [[1, 2, 3], [4, 5, 6.5]])
    assert "grid" in refusal(io.read_points, path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3", "RAS, LPS or voxels"),
        ("1,2,3\n4,5,6", "name the columns"),
        ("R;A;S\n1,234;2;3", "1,234 may have"),
        ("R;A;S\n1,5;2.5;3", "mixes"),
        ("R,A,S\n1,,3", "missing"),
        ("R,A,S\n1,nan,3", "not a number"),
        ("R,A,S\n", "no points"),
        ("case,R,A,S\na,1,2,3\nb,1,2,3", "several cases"),
        ("R,A,S,kind\n1,2,3,inside\n1,2,3,outsde", "outsde"),
        ("R,A,S,kind\n1,2,3,inside or outside", "only one"),
    ],
)
def test_ambiguous_points_are_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    assert cause in refusal(io.read_corrections, tmp_path / "a.csv")


def test_corrections_are_sorted_by_their_labels(tmp_path):
    labels = list(enumerate(["Inside-1", "OUT", "F-3", "leak_outside", "boundary"]))
    controls = [{"label": label, "position": [x, 0, 0]} for x, label in labels]
    files = {
        "a.csv": "r,a,s,Type\n" + "".join(f"{x},0,0,{label}\n" for x, label in labels),
        "a.fcsv": "".join(f"id,{x},0,0,0,0,0,1,1,1,0,{label},,\n" for x, label in labels),
        "a.mrk.json": json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": [*controls, {}]}]}),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        found = io.read_corrections(tmp_path / name)
        assert [part[:, 0].tolist() for part in (found.inside, found.outside, found.boundary)] == [[0], [1, 3], [2, 4]]
    (tmp_path / "outside.csv").write_text("r,a,s\n1,2,3")
    assert io.read_corrections(tmp_path / "outside.csv").outside.tolist() == [[1, 2, 3]]
