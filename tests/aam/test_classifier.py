from dataclasses import replace

import numpy as np
import pytest

from fastseg.aam.band import View
from fastseg.aam.classifier import standardised
from fastseg.aam.fitting import scans_of
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.scan import learn_normalisation
from fastseg.core.volume import Volume


@pytest.mark.parametrize(("cavity_voxels", "fit_centre"), [(8, 15.5), (15, 15.5), (15, 9.5)])
def test_neither_a_cavity_nor_a_stray_fit_shifts_a_structures_level_in_mr(cavity_voxels, fit_centre):
    def radius(x):
        return np.linalg.norm(np.moveaxis(np.indices((32, 32, 32)), 0, -1) - [x, 15.5, 15.5], axis=-1)

    values = np.where(radius(15.5) < 6, 0.6, 0.9).astype(np.float32)
    values[:cavity_voxels][radius(15.5)[:cavity_voxels] >= 6] = 0.3
    prior = (6 - radius(fit_centre)) / 4
    view = View([Volume(values, np.eye(4))], prior[None], [], prior, np.eye(4), np.ones(1, bool))
    (scaled,), _ = standardised(view, Inputs(np.ones(3)), [learn_normalisation(False, values)])
    assert scaled[16, 16, 16] == pytest.approx(0.5, abs=1e-4)


def test_the_grey_range_of_a_large_band_is_that_of_all_its_voxels():
    values = np.random.default_rng(0).normal(size=300_000).astype(np.float32)
    found = Inputs(np.ones(3)).grey_range(values, learn_normalisation(False, values))
    assert found == pytest.approx(np.quantile(values, [0.01, 0.99]), abs=1e-5)


@pytest.fixture(scope="module")
def located(aam_model, head_case):
    engine, trace = aam_model.engine, aam_model.segment(head_case.image).fit.state
    return (
        engine.classifiers[0].band,
        scans_of(engine, head_case.image, trace.scanned),
        engine.locator.locals,
        trace.location,
    )


def test_a_fit_that_matches_poorly_is_withheld_and_the_view_widens(located):
    band, *given = located
    usual, view = band.view(*given), replace(band, least_matches=(-1.0, 1.0)).view(*given)
    assert usual.shown.all() and usual.placing.any() and (usual.priors.max(axis=(1, 2, 3)) > 0).all()
    assert view.shown.tolist() == [True, False] and view.priors[0].max() > 0 and (view.priors[1] == -band.far).all()
    assert not view.placing.any() and view.nearest.size > usual.nearest.size


def test_a_fit_outside_the_scan_is_never_withheld(located):
    band, scans, models, location = located
    away = location._replace(fits=[location.fits[0], location.fits[1]._replace(nodes=location.fits[1].nodes + 900)])
    assert replace(band, least_matches=(-1.0, 1.0)).view(scans, models, away).shown.all()


def test_skipping_far_cells_changes_no_distance(located):
    _, scans, (local, _), location = located
    given = location.fits[0].nodes, scans[0].volume.grid
    expected = np.maximum(local.warp_to(local.distance, *given, -np.inf), -3)
    assert (local._cell_highs < -3).any()
    np.testing.assert_allclose(local.distances_on(*given, -3.0), expected, atol=1e-3)
