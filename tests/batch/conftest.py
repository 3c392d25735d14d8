from concurrent.futures import Executor, Future
from pathlib import Path

import nibabel
import numpy as np
import pytest

import fastseg
from benchmarks import stand_in
from fastseg import io


@pytest.fixture
def scans(tmp_path, head_case):
    """A folder of three good scans."""
    for name in "abc":
        io.write_image(head_case.image, tmp_path / "scans" / f"{name}.nii.gz")
    return tmp_path / "scans"


class Inline(Executor):
    """Runs each task as it is submitted, so that faults fall in a repeatable order."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """Runs a batch with a stand-in model, from within `tmp_path` into `out`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fastseg.batch.job._model_at", stand_in.load_shared)

    def run(inputs="in", model=None, **options):
        return fastseg.segment_batch(model or stand_in.StandIn(), inputs, "out", **{"executor": Inline()} | options)

    return run


def put(path, number):
    """Write the stand-in's scan of this number, as a user's program would."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    io.to_nibabel(stand_in.scan(number)).to_filename(path)
    return Path(path)


def made_from(path):
    """The numbers of the scan and of the model, from a mask or a probability map."""
    return tuple(int(np.any(io.read_image(path).array[:, :, 0], axis=axis).sum()) for axis in (1, 0))


def edit(path):
    """Paint one more voxel, and keep the header as an editor would."""
    image = nibabel.load(path)
    array = np.asarray(image.dataobj).copy()
    array[-1, -1, -1] = 1
    nibabel.Nifti1Image(array, image.affine, image.header).to_filename(path)
    return Path(path).read_bytes()
