from pathlib import Path

import numpy as np
import pytest

from benchmarks.stand_in import StandIn
from fastseg import InputError, Scan
from fastseg.batch.naming import sources_of, unique_names
from fastseg.batch.scans import find_scans
from tests.fuzzing import mutations

CLEAN = "image,start,case\nscans/a.nii.gz,starts/a.nii.gz,007\nscans/b c.nii.gz,,Zoë\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",", " , "),
        "Cohort 2,,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN.replace("image,start,case", "Image,START,Case name"),
        'age,case,image,start\n61,"007",scans/a.nii.gz,starts/a.nii.gz\n58,Zoë,"scans/b c.nii.gz"\n',
        CLEAN + CLEAN,
    ],
)
def test_a_manifest_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    assert find_scans(tmp_path / "cases.csv") == [
        Scan(tmp_path / "scans/a.nii.gz", tmp_path / "starts/a.nii.gz", "007"),
        Scan(tmp_path / "scans/b c.nii.gz", None, "Zoë"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"image,case\n", "lists no images"),
        (b"a.nii.gz,b.nii.gz\n", "no header row has the columns image"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (b"image,case\na,b.nii.gz,c\n", "line 2"),
    ],
)
def test_an_unusable_manifest_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"cases.csv.*{message}"):
        find_scans(tmp_path / "cases.csv")


def test_a_row_without_an_image_is_a_failed_case(tmp_path):
    (tmp_path / "cases.csv").write_text("case,image\na,a.nii\nb,\n")
    assert [(scan.name, bool(scan.problem)) for scan in find_scans(tmp_path / "cases.csv")] == [("a", 0), ("b", 1)]


def test_fuzzed_manifests_give_scans_or_one_line(tmp_path):
    read = 0
    for content in mutations(CLEAN.encode(), np.random.default_rng(0), 300):
        (tmp_path / "cases.csv").write_bytes(content)
        try:
            scans = find_scans(tmp_path / "cases.csv")
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert len(set(unique_names(scans, sources_of(scans), {}))) == len(scans)
            assert all(Path(scan.image).is_absolute() for scan in scans)
            read += 1
    assert read


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["one/ct.nii", "two/ct.nii", "two/mr.nii"], ["one_ct", "two_ct", "mr"]),
        (["x.nii", "x.nii.gz", "x_2.nii"], ["x", "x_3", "x_2"]),
        (["a.nii", "A.nii"], ["a", "A_2"]),
        (["a:b.nii", "a?b.nii"], ["a:b", "a?b_2"]),
    ],
)
def test_namesakes_get_names_of_their_own(paths, names):
    scans = find_scans([Scan(path) for path in paths])
    assert unique_names(scans, sources_of(scans), {}) == names


def test_starts_are_matched_by_name_and_never_guessed(tmp_path):
    (tmp_path / "starts").mkdir()
    for name in ("a.mrk.json", "b.nii.gz", "b.fcsv", "d.nii"):
        (tmp_path / "starts" / name).touch()
    images = ["a.nii", "b.nii", "c.nii", "one/d.nii", "two/d.nii"]
    a, b, c, *d = find_scans([Scan(tmp_path / image) for image in images], start=tmp_path / "starts")
    assert a.start == tmp_path / "starts/a.mrk.json"
    assert "could be any of" in b.problem and "no start named c" in c.problem
    assert all("several scans" in scan.problem for scan in d)


@pytest.mark.parametrize(
    "table",
    [
        "click 1,click 2\n1.5 -2 3,4 5 6",
        'Clicks\n"(1.5, -2, 3), (4, 5, 6)"',
        'clicks\n"1.5,-2,3; 4,5,6"',
        'click_1,click_2,click_3\n"1,5 -2 3",4 5 6,',
        "click1_r,click1_a,click1_s,click2_r,click2_a,click2_s\n1.5,-2,3,4,5,6",
        "click_r1,click_a1,click_s1,click_r2,click_a2,click_s2\n1.5,-2,3,4,5,6",
        "R1,A1,S1,R2,A2,S2,A3\n1.5,-2,3,4,5,6,other",
        "start L,start P,start S,end L,end P,end S\n-1.5,2,3,-4,-5,6",
        "voxel1,voxel2\n1.5 -2 3,4 5 6",
        "i1,j1,k1,i2,j2,k2\n1.5,-2,3,4,5,6",
    ],
)
def test_clicks_in_a_manifest(tmp_path, table):
    (tmp_path / "cases.csv").write_text("image," + table.replace("\n", "\na.nii,"))
    (scan,) = find_scans(tmp_path / "cases.csv")
    assert (scan.voxels if table[0] in "vi" else scan.start) == ((1.5, -2, 3), (4, 5, 6))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("x1,y1,z1\n1,2,3", "name them R, A, S"),
        ("click1\n1 2", "three numbers"),
        ("r1,a1,s1\n1,,3", "missing"),
        ("click1,voxel2\n1 2 3,4 5 6", "mix"),
        ("start,clicks\ns.nii,1 2 3 4 5 6", "both"),
    ],
)
def test_unclear_clicks_fail_their_case_and_mean_nothing_to_a_model_without_starts(tmp_path, table, message):
    (tmp_path / "cases.csv").write_text("image," + table.replace("\n", "\na.nii,"))
    assert message in find_scans(tmp_path / "cases.csv")[0].problem
    assert not find_scans(tmp_path / "cases.csv", StandIn())[0].problem
