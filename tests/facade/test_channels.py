"""Channels, time series, names, and going on from an earlier model."""

import dataclasses
import pickle

import numpy as np
import pytest

import fastseg
from fastseg import Cancelled, InputError, Model, ModelError, Volume, io, model, store
from fastseg.core.segmentation import Segment, Structure
from fastseg.demo.examples import ANEURYSM, HEAD
from fastseg.io.datasets.channels import frames_of, read_scan
from fastseg.methods import METHODS


def with_provenance(original, **changes):
    return Model.from_bytes(store.encode(dataclasses.replace(original.provenance, **changes), original.engine))


def blank(image):
    return Volume(np.zeros_like(image.array), image.affine)


def test_a_model_of_one_channel_takes_that_channel_and_refuses_another(aam_model, head_case, tmp_path):
    second, scan = with_provenance(aam_model, channel=1), Volume.stacked([blank(head_case.image), head_case.image])
    for name, image in {
        "4d": scan,
        "a_0000": scan.channels[0],
        "a_0001": scan.channels[1],
        "b_0000": scan.channels[1],
    }.items():
        io.write_image(image, tmp_path / f"{name}.nii")
    expected = aam_model.segment(head_case.image).masks
    assert all(
        second.segment(image).masks == expected for image in (scan, tmp_path / "4d.nii", tmp_path / "a_0001.nii")
    )
    assert second.read_image(tmp_path / "b_0000.nii", channel=1).shape == scan.shape
    for call in (
        lambda: second.segment(tmp_path / "a_0000.nii"),
        lambda: second.segment(tmp_path / "b_0000.nii"),
        lambda: second.segment(io.read_image(tmp_path / "4d.nii", channel=0)),
        lambda: second.read_image(tmp_path / "4d.nii", channel=0),
        lambda: second.read_image(tmp_path / "a_0000.nii", channel=1),
        lambda: aam_model.segment(dataclasses.replace(scan, fourth_axis="channels")),
    ):
        with pytest.raises(InputError, match="channel"):
            call()


def test_a_model_of_several_channels_gets_them_all_or_refuses(tmp_path):
    scan = Volume(np.random.default_rng(0).random((4, 5, 6, 2)), np.eye(4))
    for name, image in {
        "4d": scan,
        "a_0000": scan.channels[0],
        "a_0001": scan.channels[1],
        "b_0000": scan.channels[0],
    }.items():
        io.write_image(image, tmp_path / f"{name}.nii")
    for name in ("4d", "a_0000", "a_0001"):
        (whole,) = frames_of(read_scan(tmp_path / f"{name}.nii", 2, None), 2, None)
        assert np.array_equal(whole, scan)
    for name, count in (("b_0000", 2), ("a_0000", 3), ("4d", 3)):
        with pytest.raises(InputError, match="the model needs"):
            frames_of(read_scan(tmp_path / f"{name}.nii", count, None), count, None)


def test_a_time_series_is_segmented_frame_by_frame(aam_model, head_case, tmp_path):
    image = head_case.image
    frames = [image, Volume(np.roll(image.array, 2, axis=0), image.affine), blank(image)]
    result = aam_model.segment(io.write_image(Volume.stacked(frames), tmp_path / "cine.nii")[0])
    alone = [aam_model.segment(frame) for frame in frames]
    assert [frame.masks for frame in result.frames] == [one.masks for one in alone]
    assert result.status == "check" and result.reason.startswith("1 of 3 frames need a look (2); frame 2 failed")
    (path,) = result.save(tmp_path / "mask.nii.gz")
    assert np.array_equal(io.read_image(path), np.stack([one.labels for one in alone], axis=-1))
    assert io.labels.read_legend(path).origin == fastseg.Origin("aam", aam_model.checksum, fastseg.__version__, "check")
    assert np.shape(np.asarray(result.probability("mandible"))) == (*image.shape, 3)

    point = image.grid.to_patient(np.argwhere(alone[1].masks["mandible"].array)[0] - [2, 0, 0])
    with pytest.raises(InputError, match="`frame`"):
        aam_model.correct(result, point)
    corrected = aam_model.correct(result, point, frame=1)
    assert [new.masks == old.masks for new, old in zip(corrected.frames, alone, strict=True)] == [True, False, True]


def test_masks_say_which_model_made_them_and_no_other_may_correct_them(aam_model, head_case, tmp_path):
    aam_model.save(tmp_path / "organs.h5")
    loaded = pickle.loads(pickle.dumps(fastseg.load(tmp_path / "organs.h5")))
    result = loaded.segment(head_case.image)
    assert result.masks.origin == fastseg.Origin("organs", aam_model.checksum, fastseg.__version__, "ok")
    middle = head_case.image.grid.to_patient(np.array(head_case.image.shape) / 2)
    with pytest.raises(InputError, match="another model"):
        with_provenance(aam_model, seed=1).correct(result, middle)
    for points, message in [
        ({}, "at least one point"),
        ({"inside": middle + 1e4}, "inside has a point outside the scan"),
    ]:
        with pytest.raises(InputError, match=message):
            loaded.correct(result, **points)


def test_a_file_wins_over_a_built_in_name_but_a_folder_does_not(aam_model, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "BUILTIN", tmp_path / "builtin")
    monkeypatch.chdir(tmp_path)
    aam_model.save(tmp_path / "builtin/organs.h5")
    (tmp_path / "organs").mkdir()
    assert fastseg.load("organs").checksum == aam_model.checksum
    (tmp_path / "organs").rmdir()
    with_provenance(aam_model, seed=5).save("organs")
    assert fastseg.load("organs").provenance.seed == 5
    with pytest.raises(ModelError, match="the built-in ones are organs"):
        fastseg.load("organ")


@pytest.fixture(scope="module")
def heads():
    return HEAD.cases(range(2))


def test_going_on_hands_the_method_the_earlier_engine_settings_and_structures(aam_model, heads, monkeypatch):
    calls = []

    def train(cases, structures, settings, *, seed, earlier):
        calls.append((structures, cases[0].labels, settings, earlier))
        return earlier

    monkeypatch.setattr(METHODS["aam"].load(), "train", train)
    unnamed = [(case.image, case.labels.labels) for case in heads]
    reordered = [(case.image, {name.upper(): case.labels[name] for name in sorted(case.labels)}) for case in heads]
    for data in (unnamed, reordered):
        later = fastseg.train("aam", data, earlier=aam_model, description="Synthetic heads.")
        assert calls.pop() == (aam_model.structures, heads[0].labels, aam_model.settings, aam_model.engine)
    assert later.provenance.earlier == aam_model.checksum and "Synthetic heads." in later.describe()


def test_going_on_needs_the_same_method_preset_structures_and_channels(aam_model, heads):
    case = heads[0]
    for method, data, options, message in [
        ("asm", heads, {}, "is an AAM"),
        ("aam", heads, {"preset": "paper"}, "preset default"),
        ("aam", heads, {"labels": ["mandible"]}, "the data has mandible: train afresh"),
        ("aam", [(case.image, {**case.labels, "tongue": case.labels["mandible"]})], {}, "--labels"),
        ("aam", [(Volume.stacked([case.image] * 2), case.labels)], {}, "number of channels is 1"),
    ]:
        with pytest.raises(InputError, match=message):
            fastseg.train(method, data, earlier=aam_model, **options)


def test_a_tube_is_not_learned_from_sparse_labels_or_several_channels(aneurysm_case):
    image, labels = aneurysm_case.image, aneurysm_case.labels
    sparse = dataclasses.replace(labels, ignored=Segment.from_mask(Structure("ignore", 0), np.ones((2, 2, 2))))
    for pair, message in (((image, sparse), "marked ignore"), ((Volume.stacked([image] * 2), labels), "--channel")):
        for call in (fastseg.train, fastseg.crossval):
            with pytest.raises(InputError, match=message):
                call("asm", [pair] * 2, settings=ANEURYSM.settings)


@pytest.mark.parametrize("call", [fastseg.train, fastseg.crossval])
def test_a_progress_function_can_cancel(call, heads):
    seen = []

    def report(progress):
        seen.append(progress)
        if progress.stage != "checking cases":
            raise Cancelled

    with pytest.raises(Cancelled):
        call("aam", heads * 2, progress=report)
    assert seen[4] == fastseg.Progress("checking cases", 4, 4)
