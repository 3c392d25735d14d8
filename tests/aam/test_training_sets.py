"""Training sets as users have them: many structures, any pose, several channels, sparse labels, fine labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fastseg
from fastseg import aam
from fastseg.aam.training.poses import first_alignment
from fastseg.aam.training.training_set import prepare
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Volume
from fastseg.phantoms.organs import organs
from fastseg.phantoms.trunk import trunk

QUICK = aam.SMALL | {"network_patch": 14, "network_steps": 150, "calibration_fits": 8, "parts": 12, "mirror": "never"}


def train(cases, earlier=None, **settings):
    return fastseg.train("aam", cases, settings=QUICK | settings, earlier=earlier, threads=1)


def dice(masks, case):
    return np.array([masks.segment(truth.name).dice(truth) for truth in case.labels.segments])


def test_many_structures_share_a_template_and_the_slots_of_one_network():
    model, case = train([organs(seed, 14) for seed in range(4)], network_steps=200), organs(100, 14)
    (classifier,) = model.engine.classifiers
    assert model.engine.locator.template is not None and classifier.network.outputs < 14
    assert dice(model.segment(case.image).masks, case).min() > 0.75


def test_the_first_alignment_finds_any_turn():
    turns = [0, 0, 0, 95, -140, 180]
    cases = [organs(seed, 5, turn_degrees=turn) for seed, turn in enumerate(turns)]
    data = prepare(cases, [one.structure for one in cases[0].labels.segments], aam.Settings())
    found = Rotation.from_matrix(np.array(first_alignment(data))[:, :3, :3])
    true = Rotation.from_rotvec(np.outer(turns, [0, 0, 1]), degrees=True)
    assert np.degrees((found * true.inv()).magnitude()).max() < 30


def test_a_pose_that_training_showed_is_found_however_far_it_is_turned():
    turns = [0, 0, 0, 90, 90, 180, 180, 270]
    model = train([organs(seed, 3, turn_degrees=turn) for seed, turn in enumerate(turns)], network_steps=350)
    assert model.engine.locator.finder is not None
    for turn in (90, 180):
        case = organs(100, 3, turn_degrees=turn)
        result = model.segment(case.image)
        assert dice(result.masks, case).min() > 0.75 and "turned" not in result.reason


def two_channels(seed):
    """The structure is the half of a ball that the second channel, on another scale, marks. It lies any way."""
    case = organs(seed, 1)
    ball, rng = case.labels["organ_1"].array, np.random.default_rng(seed)
    offsets = np.moveaxis(np.indices(ball.shape), 0, -1) - np.argwhere(ball).mean(axis=0)
    marked = offsets @ rng.normal(size=3) > 0
    second = (marked + rng.normal(1, 0.1, ball.shape)) * 10.0 ** (seed % 4)
    labels = replace(case.labels, segments=(Segment.from_mask(Structure("half", 1), ball & marked),))
    return replace(case, image=replace(case.image, others=(second.astype(np.float32),)), labels=labels)


def test_a_structure_that_needs_both_channels():
    model, case = train([two_channels(seed) for seed in range(6)], network_steps=300), two_channels(101)
    assert model.channels == 2
    assert dice(model.segment(case.image).masks, case).min() > 0.8


def test_ignored_slices_are_not_learned_as_background():
    def sparse(case):
        known = np.arange(case.image.shape[2]) % 3 == 0
        drawn = tuple(
            Segment.from_mask(one.structure, case.labels[one.name].array & known) for one in case.labels.segments
        )
        ignored = Segment.from_mask(Structure("ignore", 9), np.broadcast_to(~known, case.image.shape))
        return replace(case, labels=replace(case.labels, segments=drawn, ignored=ignored))

    model, case = train([sparse(organs(seed)) for seed in range(5)]), organs(100)
    assert dice(model.segment(case.image).masks, case).min() > 0.85


def test_a_structure_that_is_found_coarsely_is_drawn_on_the_scans_own_voxels():
    cases, case = [trunk(seed, (64, 64, 56)) for seed in range(4)], trunk(100, (64, 64, 56))
    engine = train(cases, network_voxels=8000, frame_voxels=4000, network_steps=80).engine
    coarse = replace(engine, classifiers=tuple(replace(one, surface=None) for one in engine.classifiers))
    fine_error, coarse_error = (1 - dice(aam.fit(one, case.image).masks, case)[0] for one in (engine, coarse))
    assert fine_error < min(0.7 * coarse_error, 0.04)


def test_going_on_from_a_model_takes_a_fifth_of_the_steps_and_keeps_its_skill(aam_model, head_case):
    from fastseg.phantoms.head import head

    reports = []
    later = fastseg.train("aam", [head(seed) for seed in range(6, 11)], earlier=aam_model, progress=reports.append)
    assert sum(one.done > 0 for one in reports if one.stage == "Training the network") == aam.SMALL["network_steps"] / 5
    before, after = (model.segment(head_case.image) for model in (aam_model, later))
    assert dice(after.masks, head_case).mean() > dice(before.masks, head_case).mean() - 0.01
    assert later.checksum != aam_model.checksum and after.status == "ok"


@pytest.mark.parametrize("padded", [False, True])
def test_a_structure_that_is_cut_off_wants_a_look_even_if_air_pads_the_scan(aam_model, head_case, padded):
    stem, image = head_case.labels.segment("brainstem").box[2], head_case.image
    top = stem.stop - (stem.stop - stem.start) // 3
    kept = np.arange(image.shape[2]) < top
    result = aam_model.segment(
        Volume(np.where(kept, image.array, -1000) if padded else image.array[..., kept], image.affine)
    )
    assert (result.status, result.partial) == ("check", ("brainstem",))
    assert "cut off by the edge of the scan: brainstem" in result.reason


def test_a_cut_that_most_training_cases_share_is_usual():
    def halved(case):
        box = (*(slice(0, size) for size in case.image.shape[:2]), slice(case.labels.segments[0].box[2].start + 2, 99))
        image = case.image.crop(box)
        segments = tuple(
            Segment.from_mask(one.structure, case.labels[one.name].array[box]) for one in case.labels.segments
        )
        return replace(case, image=image, labels=replace(case.labels, grid=image.grid, segments=segments))

    result = train([halved(organs(seed, 1)) for seed in range(5)]).segment(halved(organs(100, 1)).image)
    assert result.partial == ("organ_1",) and "cut off" not in result.reason
