"""Real models, damaged behind a valid checksum: each is refused, or gives a result."""

import io
from itertools import product

import h5py
import numpy as np
import pytest

from fastseg import FastsegError, Model, ModelError
from fastseg.demo.examples import EXAMPLES
from fastseg.settings import PRESETS
from fastseg.store import seal
from tests.fuzzing import mutations, rounds


@pytest.fixture(scope="module", params=product(EXAMPLES, PRESETS), ids=lambda pair: f"{pair[0].method}-{pair[1]}")
def target(request):
    """A model's bytes, a case and its start."""
    example, preset = request.param
    *training, case = example.cases(range(6))
    if preset == "default":
        model = request.getfixturevalue(f"{example.method}_model")
    else:
        model = example.train(training, preset=preset, brief=True)
    return model.to_bytes(), case, example.start(case)


def is_refused(data, case, start):
    try:
        model = Model.from_bytes(seal.sealed(data))
    except ModelError as error:
        assert "\n" not in str(error)
        return True
    try:
        with np.errstate(all="ignore"):
            assert model.segment(case.image, start=start, threads=1).labels.shape == case.image.shape
    except FastsegError:
        return True
    return False


def spoiled(value, random):
    """An array or a number that has the wrong size, type or contents."""
    value = np.array(value)
    kind = random.integers(7)
    if value.ndim and kind < 2:
        axis = random.integers(value.ndim)
        return [np.take(value, range(value.shape[axis] // 2), axis), np.repeat(value, 2, axis)][kind]
    if kind == 2:
        return value[None] if random.integers(2) else value.astype("i2")
    extremes = [0, -1, 1e-30, 1e6, 1e30, np.nan] if value.dtype.kind == "f" else [0, -1, 1, 999, 2**31 - 1]
    chosen = random.random(value.shape) < random.choice([1, 0.1]) if value.ndim else True
    return np.where(chosen, np.array(random.choice(extremes)).astype(value.dtype), value)


def test_damaged_bytes(target):
    data, case, start = target
    damaged = mutations(data, np.random.default_rng(0), 15, within=12_000)
    assert sum(is_refused(data, case, start) for data in damaged) > 3


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_inconsistent_values(target):
    data, case, start = target
    random = np.random.default_rng(0)
    places = []

    def note(path, item):
        places.extend([(path, None)] if isinstance(item, h5py.Dataset) else [])
        places.extend((path, name) for name, value in item.attrs.items() if not isinstance(value, bytes))

    with h5py.File(io.BytesIO(data)) as file:
        file.visititems(note)
    refused = 0
    for _ in rounds(25):
        path, attribute = places[random.integers(len(places))]
        buffer = io.BytesIO(data)
        with h5py.File(buffer, "r+") as file, np.errstate(all="ignore"):
            holder, key = (file[path].attrs, attribute) if attribute else (file, path)
            value = spoiled(holder[key], random)
            del holder[key]
            holder[key] = value
        print(path, attribute, value.shape, value.ravel()[:3])  # shown if the test fails
        refused += is_refused(buffer.getvalue(), case, start)
    assert refused > 3
