import numpy as np
import pytest

from fastseg.aam.band import View
from fastseg.aam.classifier import standardised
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
    view = View([Volume(values, np.eye(4))], prior[None], [], prior > -1, np.eye(4), np.ones(1, bool))
    (scaled,), _ = standardised(view, Inputs(np.ones(3)), [learn_normalisation(False, values)])
    assert scaled[16, 16, 16] == pytest.approx(0.5, abs=1e-4)
