import numpy as np
import pytest

import fastseg
from fastseg.model import locate


@pytest.fixture(scope="module")
def headneck():
    return fastseg.load("headneck")


def test_it_is_small_and_says_what_it_learned_from(headneck):
    assert locate("headneck").stat().st_size <= 5e6
    assert [(one.name, one.value) for one in headneck.structures] == [("mandible", 1), ("brainstem", 2)]
    assert "OpenKBP" in headneck.describe() and "drafts" in headneck.describe()


def test_it_finds_the_jaw_of_a_synthetic_head(headneck, head_case):
    assert headneck.segment(head_case.image).masks.segment("mandible").dice(head_case.labels.segment("mandible")) > 0.5


def test_a_real_brainstem_that_padding_cuts_off_wants_a_look(headneck, shared_data):
    path = min((shared_data / "headneck/imagesTs").glob("*.nii.gz"))
    image, truth = fastseg.read_image(path), fastseg.read_labels(shared_data / "headneck/labelsTs" / path.name)
    whole, stem = headneck.segment(image), truth.segments[1].box[2]
    assert whole.status == "ok"
    assert min(ours.dice(true) for ours, true in zip(whole.masks.segments, truth.segments, strict=True)) > 0.8
    kept = np.arange(image.shape[2]) < (stem.start + stem.stop) // 2
    padded = headneck.segment(fastseg.Volume(np.where(kept, image.array, -1000), image.affine))
    assert padded.status == "check" and "brainstem" in padded.partial
