from dataclasses import replace

import numpy as np
import pytest

import fastseg
from fastseg import aam
from fastseg.aam.mesh import grid_points
from fastseg.aam.training.poses import first_alignment
from fastseg.aam.training.registration import register
from fastseg.aam.training.symmetry import mirror_partners
from fastseg.aam.training.training_set import prepare
from fastseg.core.segmentation import Case, Segment, Segmentation
from fastseg.core.volume import Volume
from fastseg.phantoms.head import head

SMALL = replace(aam.PRESETS["paper"], **aam.SMALL)


@pytest.fixture(scope="module")
def cases():
    return [head(seed, extras=True) for seed in range(8)]


def structures(cases, *names):
    return [cases[0].labels.segment(name).structure for name in names]


@pytest.mark.parametrize(("preset", "lowest"), [("paper", 0.65), ("default", 0.7)])
def test_nine_structures_with_pairs_overlaps_and_a_missing_label(cases, preset, lowest):
    first = replace(cases[0], labels=Segmentation(cases[0].labels.grid, cases[0].labels.segments[1:]))
    model = fastseg.train("aam", [first, *cases[1:]], preset=preset, settings=aam.SMALL | {"network_steps": 350})
    assert any(note.startswith("not mirrored") for note in model.notes)
    for seed in (100, 101):
        case = head(seed, extras=True)
        masks = model.segment(case.image).masks
        assert len(masks) == 9
        assert min(masks.segment(truth.name).dice(truth) for truth in case.labels.segments) > lowest
        assert (masks["midbrain"].array & masks["brainstem"].array).sum() > 0.8 * masks["midbrain"].array.sum()
        assert not (masks["cord"].array & masks["brainstem"].array).any()


def test_only_symmetric_sets_are_mirrored(cases):
    def partners(*names):
        return mirror_partners(prepare(cases, structures(cases, *names), SMALL))

    assert partners("eye_left", "mandible", "eye_right") == [2, 1, 0]
    assert partners("eye_left", "mandible") is None
    assert partners("mandible", "brainstem", "node") is None


def test_a_mirrored_model_never_swaps_sides(cases):
    model = aam.train(cases[:5], structures(cases, "eye_left", "eye_right", "mandible"), SMALL, seed=0)
    assert "eye_left swaps with eye_right" in model.notes[0]
    case = head(102, extras=True)
    for image in (case.image, case.image.aligned_to(-np.eye(3))):
        masks = aam.fit(model, image).masks
        for name in ("eye_left", "eye_right"):
            truth = case.labels[name].aligned_to(image.affine[:3, :3])
            assert masks.segment(name).dice(Segment.from_mask(masks.segment(name).structure, truth.array)) > 0.8


def test_registration_aligns_the_labels_and_does_not_fold(cases):
    data = prepare(cases, structures(cases, "mandible"), SMALL)
    mesh, nodes = register(
        data.subjects,
        [0],
        first_alignment(data),
        margin=16,
        spacing=data.sizes.voxel,
        normalisation=data.normalisations[0],
        stiffness=1,
    )
    embedding = mesh.embed(grid_points(mesh.grid_at(3.0)))
    masks = np.array([embedding.sample(s.masks[0], n, 0) > 0.5 for s, n in zip(data.subjects, nodes, strict=True)])
    mean = masks.mean(axis=0) >= 0.5
    assert (2 * (masks & mean).sum(axis=1) / (masks.sum(axis=1) + mean.sum())).min() > 0.88
    corners = nodes[:, mesh.tetrahedra]
    assert np.linalg.det(corners[:, :, 1:] - corners[:, :, :1]).min() > 0


def test_mr_needs_no_fixed_scale(cases):
    def as_mr(case, scale):
        return replace(case, image=Volume(np.abs(case.image.array + 1000.0) ** 0.7 * scale, case.image.affine))

    scans = [as_mr(case, 10.0 ** (index - 3)) for index, case in enumerate(cases[:5])]
    model = aam.train(scans, structures(cases, "mandible"), SMALL, seed=0)
    small, large = (aam.fit(model, as_mr(cases[7], scale).image).masks.segments[0] for scale in (1e-5, 1e6))
    assert model.modality == "mr"
    assert small.dice(large) > 0.999
    assert small.dice(cases[7].labels.segment("mandible")) > 0.85
    assert aam.fit(model, cases[7].image).status == "failed"


def test_too_few_cases_and_empty_masks_are_named(cases):
    wanted = structures(cases, "mandible")
    with pytest.raises(fastseg.InputError, match="too few cases"):
        aam.train(cases[:3], wanted, SMALL, seed=0)
    empty = Case("nothing", cases[0].image, Segmentation(cases[0].labels.grid, ()))
    with pytest.raises(fastseg.InputError, match="case nothing has an empty mask"):
        aam.train([*cases[:4], empty], wanted, SMALL, seed=0)
