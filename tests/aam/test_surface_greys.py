import numpy as np

from fastseg.aam import scan
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.surface import Greys
from fastseg.core.volume import Volume


def test_a_surface_of_any_size_reads_the_scan_and_its_edge_beyond(monkeypatch):
    monkeypatch.setattr(scan, "LARGEST_REGION", 10)
    values = np.random.default_rng(0).random((9, 10, 11), np.float32)
    channel = scan.WorkingScan(Volume(values, np.diag([1, 1, 2, 1])))
    greys = Greys([channel], [scan.plain_normalisation(False)], Inputs(np.ones(3)), [(0, 1)])
    (grey,) = greys.samplers(greys.grid.crop((slice(4, 9), slice(3, 6), slice(2, 5))), 2)
    found = grey(np.float32([[[0, -2, 6], [0, 4, 1], [0, 0.5, 2]]]))
    np.testing.assert_allclose(found[0], [values[4, 3, 2], values[2, 7, 2:4].mean(), values[8, 4, 4]], rtol=1e-5)
