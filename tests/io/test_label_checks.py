"""Training names the cases that look wrong, and no others."""

from dataclasses import replace

import numpy as np
import pytest

from fastseg import io
from fastseg.core.volume import Volume
from fastseg.demo.examples import HEAD


@pytest.fixture(scope="module")
def cases():
    return HEAD.cases(range(8))


def shifted(case, offset=1024):
    return replace(case, image=Volume(case.image.array.astype(np.float32) + offset, case.image.affine))


def relabelled(case, **arrays):
    return replace(case, labels={name: arrays.get(name, mask.array) for name, mask in case.labels.items()})


def swapped(case):
    return relabelled(case, mandible=case.labels["brainstem"].array, brainstem=case.labels["mandible"].array)


def shrunk(case):
    mask = case.labels["mandible"].array
    return relabelled(case, mandible=mask & (np.indices(mask.shape).sum(axis=0) % 8 == 0))


def moved(case):
    mask = case.labels["brainstem"].array
    return relabelled(case, brainstem=np.roll(mask, mask.shape[1] // 3, axis=1))


def notes(cases, change=None, count=0):
    return io.dataset_from_pairs([*map(change, cases[:count]), *cases[count:]]).notes


def test_sound_cases_get_no_note_whatever_their_scale_or_place(cases):
    def as_mr(case, scale):
        affine = case.image.affine + np.pad(np.full((3, 1), scale), ((0, 1), (3, 0)))
        labels = {name: mask.array for name, mask in case.labels.items()}
        return replace(case, image=Volume(np.maximum(case.image.array + 1000.0, 0) * scale, affine), labels=labels)

    assert notes(cases) == notes([as_mr(case, 4**n) for n, case in enumerate(cases)]) == ()


@pytest.mark.parametrize(
    ("change", "count", "words"),
    [
        (shifted, 3, "far higher"),
        (shifted, 5, "far higher"),
        (lambda case: shifted(case, -1024), 2, "far lower"),
        (swapped, 2, "seem to be swapped"),
        (shrunk, 1, "mandible is far smaller"),
        (moved, 1, "out of place"),
    ],
)
def test_bad_cases_are_named(cases, change, count, words):
    (note,) = notes(cases, change, count)
    assert note.startswith(f"check {', '.join(case.name for case in cases[:count])}: ") and words in note


@pytest.mark.parametrize("name", ["headneck", "abdomen"])
def test_real_sets_raise_no_alarm(name, shared_data):
    assert [note for note in io.read_dataset(shared_data / name, cases=10).notes if note.startswith("check")] == []
