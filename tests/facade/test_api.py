import dataclasses

import numpy as np
import pytest

import fastseg
from fastseg import InputError, ModelError, OutputError, Volume, store
from fastseg.demo.examples import ANEURYSM
from fastseg.settings import parse_assignments, resolve
from fastseg.store import seal


def test_every_kind_of_image_gives_the_same_result(aam_model, head_case, tmp_path):
    image = head_case.image
    result = aam_model.segment(image)
    assert result.status == "ok" and result.labels.grid.matches(image.grid)
    assert result.masks.segment("mandible").dice(head_case.labels.segment("mandible")) > 0.7
    others = [
        aam_model.segment(image.array, affine=image.affine),
        aam_model.segment(fastseg.to_nibabel(image)),
        aam_model.segment(fastseg.to_simpleitk(image)),
    ]
    assert all(np.count_nonzero(other.labels.array != result.labels.array) < 3 for other in others)
    assert np.array_equal(result.to_nibabel().dataobj, result.labels)
    assert result.to_simpleitk().GetSize() == image.shape
    (path,) = result.save(tmp_path / "new" / "mask.nii.gz")
    assert np.array_equal(fastseg.read_image(path), result.labels)


def test_every_kind_of_start_gives_the_same_result(asm_model, aneurysm_case, workspace):
    start = ANEURYSM.start(aneurysm_case)
    starts = start, start.array, fastseg.to_nibabel(start), workspace / "start.nii.gz"
    first, *others = (asm_model.segment(aneurysm_case.image, start=start) for start in starts)
    assert first.contours["aneurysm"].shape[2] == 3
    assert all(np.array_equal(other.labels, first.labels) for other in others)


def test_a_correction_moves_the_boundary_to_the_point(asm_model, aneurysm_case):
    result = asm_model.segment(aneurysm_case.image, start=ANEURYSM.start(aneurysm_case))
    contour = result.contours["aneurysm"][len(result.contours["aneurysm"]) // 2]
    outward = contour[0] - contour.mean(axis=0)
    point = contour[0] + 5 * outward / np.linalg.norm(outward)
    corrected = asm_model.correct(result, point.tolist(), "Aneurysm")
    assert np.linalg.norm(corrected.contours["aneurysm"] - point, axis=-1).min() < 2.5
    assert corrected.volumes_ml["aneurysm"] > result.volumes_ml["aneurysm"]


def test_a_failed_result_is_saved_only_when_asked(aam_model, head_case, tmp_path):
    result = aam_model.segment(Volume(np.zeros_like(head_case.image.array), head_case.image.affine))
    assert result.status == "failed" and result.reason in repr(result)
    with pytest.raises(OutputError, match="keep_failed"):
        result.save(tmp_path / "mask.nii")
    assert result.save(tmp_path / "mask.nii", keep_failed=True) == list(tmp_path.iterdir())


def test_plots(aam_model, asm_model, head_case):
    figures = aam_model.segment(head_case.image).plot(head_case.labels), asm_model.plot_modes(1), aam_model.plot_parts()
    assert all(sum(axes.has_data() for axes in figure.axes) >= 3 for figure in figures)


def test_misuse_raises_input_errors(aam_model, asm_model, head_case):
    image = head_case.image
    result = aam_model.segment(image)
    for call, message in [
        (lambda: asm_model.segment(image), "needs a start"),
        (lambda: aam_model.segment(image, start=image), "takes no start"),
        (lambda: aam_model.segment(image.array), "needs an affine"),
        (lambda: aam_model.segment(image, threads=0), "at least 1"),
        (lambda: asm_model.segment(image, start=[[1, 2]]), r"shape \(n, 3\)"),
        (lambda: aam_model.correct(result, [[0, 0, np.nan]]), "finite"),
        (lambda: aam_model.correct(result, [[0, 0, 0]], "liver"), "no structure 'liver'"),
        (lambda: asm_model.correct(result, [[0, 0, 0]]), "another model"),
        (lambda: result.probability("liver"), "no structure"),
        (asm_model.plot_parts, "only an AAM"),
        (lambda: fastseg.train("unet", []), "unknown method"),
        (lambda: fastseg.train("aam", 3), "training data must be"),
        (lambda: fastseg.train("aam", [head_case], seed=-1), "seed"),
        (lambda: fastseg.train("aam", [head_case]), "cases"),
        (lambda: fastseg.train("asm", [head_case] * 5), "--labels"),
        (lambda: fastseg.segment_batch(aam_model, [image], "unused"), "must be paths"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_load_names_the_file_and_the_cause(aam_model, tmp_path):
    contents = {"empty": b"", "not a fastseg model": b"text", "cut short": aam_model.to_bytes()[:-1]}
    for message, content in contents.items():
        (tmp_path / "model.h5").write_bytes(content)
        with pytest.raises(ModelError, match=rf"model\.h5: .*{message}"):
            fastseg.load(tmp_path / "model.h5")
    with (tmp_path / "model.h5").open("r+b") as file:
        file.truncate(seal.MAX_FILE_BYTES + 1)
    for name, message in [("model.h5", "limit"), ("absent.h5", "no such file"), ("", "not a model file")]:
        with pytest.raises(ModelError, match=message):
            fastseg.load(tmp_path / name)
    unknown = store.encode(dataclasses.replace(aam_model.provenance, method="os"), aam_model.engine)
    with pytest.raises(ModelError, match="unknown method"):
        fastseg.Model.from_bytes(unknown)


def test_settings_from_text():
    changes = parse_assignments(["slices=12", "mode-limit = 2", "respace=YES", "appearance=linear"])
    settings = resolve("asm", "paper", changes)
    assert settings == dataclasses.replace(
        resolve("asm", "paper"), slices=12, mode_limit=2, respace=True, appearance="linear"
    )
    assert type(settings.mode_limit) is float


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("slices", "KEY=VALUE"),
        ("slice=3", "did you mean slices"),
        ("slices=3.5", "whole number"),
        ("slices=0", "from 3"),
        ("variance=nan", "finite"),
        ("respace=maybe", "true or false"),
    ],
)
def test_bad_settings(assignment, message):
    with pytest.raises(InputError, match=message):
        resolve("asm", "default", parse_assignments([assignment]))
