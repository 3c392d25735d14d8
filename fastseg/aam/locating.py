"""Section 2.6, first half: from a scan to a fitted mesh round each structure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance, State
from fastseg.aam.detectors import Candidates, overview_plane
from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.aam.parts import Parts
from fastseg.aam.scan import Scan, Tone, upright
from fastseg.aam.search import Match, search
from fastseg.aam.settings import Settings
from fastseg.core.checks import require, require_indices
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.procrustes import Similarity

UPSIDE_DOWN = ((1, 1, -1), (-1, 1, -1), (1, -1, -1))  # reflected, or turned about either level axis
CLEARLY_BETTER = 1.1


class Location(NamedTuple):
    candidates: Candidates
    start: State  # from the parts
    state: State  # after the global search
    correlation: float
    support: float
    fits: list[LocalFit]

    @property
    def pose(self) -> Similarity:
        return self.state.pose


@dataclass(frozen=True, eq=False)
class Locator:
    tone: Tone
    overview_mm: float
    parts: Parts
    whole: Appearance
    locals: tuple[LocalModel, ...]

    def locate(self, scan: Scan, overview: Volume, settings: Settings, watch: Stopwatch) -> Location:
        plane = overview_plane(overview, self.tone, self.overview_mm)
        watch.lap("overview")
        candidates, start, match = self._search(plane, settings, watch)
        nodes = self.whole.nodes(match.state)
        fits = parallel_map(
            lambda local: local.fit(scan, self.tone, self.whole.mesh, nodes, settings.iterations), self.locals
        )
        watch.lap("local AAMs")
        return Location(candidates, start, match.state, match.correlation, match.support, fits)

    def prefers_upside_down(self, overview: Volume, location: Location, settings: Settings) -> bool:
        """Whether the global model fits clearly better with the scan's head and feet exchanged."""
        plane = overview_plane(overview, self.tone, self.overview_mm)
        for signs in UPSIDE_DOWN:
            turned = upright(Volume(plane.array, np.diag([*signs, 1]) @ plane.affine))
            *_, match = self._search(Volume(np.ascontiguousarray(turned.array), turned.affine), settings, Stopwatch())
            if match.correlation > location.correlation + 0.05 and match.support > CLEARLY_BETTER * location.support:
                return True
        return False

    def _search(self, plane: Volume, settings: Settings, watch: Stopwatch) -> tuple[Candidates, State, Match]:
        candidates = self.parts.candidates(plane, self.overview_mm, settings.candidates)
        watch.lap("parts")
        starts = self.parts.starts(candidates, self.whole, self.overview_mm, settings.starts) or [self._centred(plane)]
        watch.lap("geometry")
        match = search(self.whole, plane, starts, settings.iterations)
        watch.lap("global AAM")
        return candidates, starts[0], match

    def _centred(self, plane: Volume) -> State:
        """The start when no part is found."""
        middle = plane.grid.to_patient((np.array(plane.shape) - 1) / 2)
        return State(Similarity(np.eye(3), middle - self.whole.centre), np.zeros(self.whole.modes.shape[2]))

    def check(self) -> None:
        require(1e-4 < self.overview_mm < 1e4, "the overview's spacing")
        require_indices(self.parts.nodes, (None,), len(self.whole.mean), "the parts' nodes")
