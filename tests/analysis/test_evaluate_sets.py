"""What `evaluate` makes of other tools' outputs, and of what dataset.json says."""

import json

import numpy as np
import pytest

import fastseg
from fastseg import Cancelled, InputError, OutputError, Volume, io
from fastseg.core import quality
from tests.analysis.shapes import boxes
from tests.analysis.test_evaluate import JAW, SHIFTED_JAW, STEM, dice

WANT, GOT = boxes(JAW, STEM).labels, boxes(SHIFTED_JAW, STEM).labels


def write(path, array):
    return io.write_image(Volume(np.asarray(array), WANT.affine), path)[0]


def described(folder, **content):
    (folder / "dataset.json").write_text(json.dumps(content))


@pytest.mark.parametrize("name", ["a/a_seg", "a/a_trans", "a/a_unet", "a/a", "a_0000/a_0000_seg", "a_pred", "a_0000"])
def test_predictions_as_other_tools_name_them(name, tmp_path):
    write(tmp_path / "want/a.nii.gz", WANT)
    write(tmp_path / f"got/{name}.nii.gz", np.float32(GOT))
    scores = fastseg.evaluate(tmp_path / "got", tmp_path / "want")
    assert (dice(scores), scores.notes) == ({"label_1": 0.75, "label_2": 1}, ())
    assert dice(fastseg.evaluate(tmp_path / "got", tmp_path / "want/a.nii.gz")) == dice(scores)


def test_two_predictions_for_one_case_fail_it(tmp_path):
    for name in ("want/a", "got/a_seg", "got/a_pred"):
        write(tmp_path / f"{name}.nii", WANT)
    assert "keep one" in fastseg.evaluate(tmp_path / "got", tmp_path / "want").failures[0]["reason"]


@pytest.mark.parametrize("kind", ["one-hot", "no background", "softmax"])
def test_one_hot_predictions(kind, tmp_path):
    hot = np.eye(3, dtype=np.float32)[GOT.array]
    got = write(tmp_path / "got.nii", {"one-hot": hot, "no background": hot[..., 1:], "softmax": 0.7 * hot + 0.1}[kind])
    assert dice(fastseg.evaluate(got, WANT)) == {"label_1": 0.75, "label_2": 1}


@pytest.mark.parametrize("form", ["values", "named", "volumes"])
def test_regions_are_scored_whole(form, tmp_path):
    core, wider = ((4, 4, 3), (6, 6, 5)), ((4, 4, 3), (8, 6, 5))
    write(tmp_path / "set/labelsTr/a.nii", boxes(JAW, core).labels)
    described(tmp_path / "set", labels={"whole": [1, 2], "core": 2}, regions_class_order=[1, 2])
    got = boxes(JAW, wider, names=["whole", "core"] if form == "named" else None)
    if form == "volumes":
        write(tmp_path / "got/a.nii", np.uint8(np.stack([got.labels.array > 0, got.labels.array == 2], axis=-1)))
    else:
        io.write_labels(got, tmp_path / "got/a.nii")
    assert dice(fastseg.evaluate(tmp_path / "got", tmp_path / "set/labelsTr")) == {"whole": 1, "core": 2 / 3}


def test_ignored_voxels_are_not_scored(tmp_path):
    sparse, got = WANT.array.copy(), WANT.array.copy()
    sparse[..., 1::2], got[..., 1] = 3, 1
    described(tmp_path, labels={"jaw": 1, "stem": 2, "ignore": 3}, name=write(tmp_path / "labels/a.nii", sparse).name)
    write(tmp_path / "got/a.nii", got)
    for predicted in ("got", "labels"):
        rows = fastseg.evaluate(tmp_path / predicted, tmp_path / "labels").rows
        assert [(row["structure"], row["dice"], row["hausdorff_mm"]) for row in rows] == [("jaw", 1, 0), ("stem", 1, 0)]


def test_a_name_is_never_paired_with_a_running_number(tmp_path):
    for name, value in (("body", 2), ("jaw", 1)):  # a folder numbers them the other way
        write(tmp_path / f"want/a/{name}.nii", WANT.array == value)
    write(tmp_path / "got/a.nii", GOT)
    folders = tmp_path / "got", tmp_path / "want"
    for scores in (fastseg.evaluate(*folders), fastseg.evaluate(*folders[::-1])):
        assert [row["status"] for row in scores.rows] == ["failed"] * 2 and "--match" in scores.notes[-1]
    assert dice(fastseg.evaluate(*folders, match={"jaw": "1"})) == {"body": 0, "jaw": 0.75}
    assert fastseg.evaluate(*folders, match={"body": "label_2"}).failures[0]["structure"] == "jaw"


@pytest.mark.parametrize(("match", "side"), [({"liver": "1"}, "reference"), ({"1": "liver"}, "predicted")])
def test_a_match_that_names_nothing_is_refused_before_anything_is_written(match, side, tmp_path):
    for name in ("got/a", "got/b", "want/a", "want/b"):
        write(tmp_path / f"{name}.nii", WANT)
    with pytest.raises(InputError, match=f"names liver, but the {side} structures are: label_1, label_2"):
        fastseg.evaluate(tmp_path / "got", tmp_path / "want", match=match, report=tmp_path / "page.html")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["got", "want"]


def test_of_a_data_set_only_the_predicted_split_is_scored(tmp_path):
    for name in ("set/labelsTr/a", "set/labelsTs/b", "set/labelsTs/c", "got/b"):
        write(tmp_path / f"{name}.nii", WANT)
    scores = fastseg.evaluate(tmp_path / "got", tmp_path / "set")
    assert {row["case"]: row["dice"] for row in scores.rows} == {"b": 1, "c": 0} and "labelsTr" in scores.notes[0]


def test_a_time_series_is_scored_frame_by_frame(tmp_path):
    got, want = (
        write(tmp_path / f"{name}/a.nii", np.stack([WANT, last], axis=-1))
        for name, last in (("got", GOT), ("want", WANT))
    )
    rows = fastseg.evaluate(got, want).rows
    assert [(row["case"], row["dice"]) for row in rows[::2]] == [("a frame 0", 1), ("a frame 1", 0.75)]
    with pytest.raises(InputError, match="time series"):
        fastseg.evaluate(got, WANT)


def test_the_status_does_not_follow_a_model_s_limit():
    row = fastseg.evaluate(boxes(((2, 2, 2), (20, 3, 3))), boxes(((2, 2, 2), (12, 3, 3)))).rows[0]
    assert row["dice"] < quality.CHECK_BELOW and row["status"] == "ok"
    assert fastseg.evaluate(boxes(((5, 2, 2), (13, 10, 6))), boxes(JAW)).rows[0]["status"] == "check"


def test_progress_is_reported_and_can_cancel(tmp_path):
    for name in "abc":
        write(tmp_path / f"labels/{name}.nii", WANT)
    seen = []
    fastseg.evaluate(tmp_path / "labels", tmp_path / "labels", progress=seen.append)
    assert [(one.done, one.total) for one in seen if one.stage == "scoring"] == [(done, 3) for done in range(4)]

    def cancel(progress):
        raise Cancelled

    with pytest.raises(Cancelled):
        fastseg.evaluate(tmp_path / "labels", tmp_path / "labels", progress=cancel, report=tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()


def test_outputs_replace_only_their_own_kind(tmp_path):
    scores, mine = fastseg.evaluate(GOT, WANT), tmp_path / "mine.csv"
    mine.write_text("mine")
    for write_over in (scores.save, lambda path: fastseg.evaluate(GOT, WANT, report=path)):
        with pytest.raises(OutputError, match="overwrite"):
            write_over(mine)
    assert mine.read_text() == "mine"
    scores.save(mine, overwrite=True)
    assert len(io.tables.read_csv(mine)) == 2
