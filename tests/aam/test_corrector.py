import numpy as np
import pytest

from fastseg.aam.corrector import View, standardised
from fastseg.aam.scan import learn_tone
from fastseg.volume import Volume


@pytest.mark.parametrize("cavity_voxels", [0, 5, 11])
def test_a_dark_cavity_beside_a_structure_does_not_shift_its_level_in_mr(cavity_voxels):
    radius = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0)
    values = np.where(radius < 6, 0.6, 0.9).astype(np.float32)
    values[:cavity_voxels][radius[:cavity_voxels] >= 6] = 0
    view = View(Volume(values, np.eye(4)), (6.5 - radius)[None] / 4, np.eye(4))
    assert standardised(view, learn_tone(False, values))[12, 12, 12] == pytest.approx(0.5)
