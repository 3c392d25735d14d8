"""Section 2.6, first half: from a scan to a fitted mesh round each structure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance, State
from fastseg.aam.detectors import overview_plane
from fastseg.aam.finder import Finder
from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.aam.network_inputs import GREY_INPUTS
from fastseg.aam.parts import Parts
from fastseg.aam.scan import Normalisation, WorkingScan, upright
from fastseg.aam.search import Match, search
from fastseg.aam.settings import Settings
from fastseg.aam.template import Template
from fastseg.core.checks import require, require_array, require_indices
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.procrustes import Similarity

UPSIDE_DOWN = ((1, 1, -1), (-1, 1, -1), (1, -1, -1))  # reflected, or turned about either level axis
CLEARLY_BETTER = 1.1  # times the support; chosen on head CT and hippocampus MR


class Location(NamedTuple):
    """Where the structures lie in one scan."""

    start: State  # from the parts or the finder
    state: State  # after the global search
    correlation: float
    support: float
    found: list[np.ndarray]  # for each structure, the patient points at which the finder saw it, if any
    fits: list[LocalFit]

    @property
    def pose(self) -> Similarity:
        return self.state.pose


@dataclass(frozen=True, eq=False)
class Locator:
    """The stages before the last. But for the finder, they read the scan's first channel only."""

    normalisations: tuple[Normalisation, ...]  # one for each channel
    overview_mm: float
    poses: np.ndarray  # (cases, 3, 3): how the training scans are turned and scaled against the reference
    parts: Parts
    finder: Finder | None  # gives the starts in place of the parts, if these proved unreliable
    whole: Appearance
    locals: tuple[LocalModel, ...]
    template: Template | None  # fits the local meshes in place of their own searches
    strayed: float = 0.8  # a search that keeps less of its start's overlap with the finder's maps is undone

    def locate(self, scan: WorkingScan, overviews: Sequence[Volume], settings: Settings, watch: Stopwatch) -> Location:
        """`scan` is the first channel, and `overviews` are those of all."""
        location = self._search(overviews, settings, watch)
        given = scan, self.normalisations[0], self.whole.mesh, self.whole.nodes(location.state)
        if self.template is None:
            fits = parallel_map(lambda local: local.fit(*given, settings.iterations), self.locals)
        else:
            fits = self.template.fit(*given, self.locals)
        watch.lap("local AAMs")
        return location._replace(fits=fits)

    def prefers_upside_down(self, overviews: Sequence[Volume], location: Location, settings: Settings) -> bool:
        """Whether the global model fits clearly better with the scan's head and feet exchanged."""

        def fits_better(signs: tuple[int, ...]) -> bool:
            turned = [upright(Volume(one.array, np.diag([*signs, 1]) @ one.affine)) for one in overviews]
            other = self._search([Volume(one.array.copy(), one.affine) for one in turned], settings, Stopwatch())
            return other.correlation > location.correlation + 0.05 and other.support > CLEARLY_BETTER * location.support

        return any(parallel_map(fits_better, UPSIDE_DOWN))

    def turn_degrees(self, location: Location) -> float:
        """The angle between a fit's pose and the nearest of the training poses."""
        matrix = location.pose.matrix
        traces = np.einsum("nij,ij->n", self.poses, matrix) / np.linalg.norm(self.poses[:, 0], axis=1)
        return float(np.degrees(np.arccos(np.clip((traces.max() / np.linalg.norm(matrix[0]) - 1) / 2, -1, 1))))

    def _search(self, overviews: Sequence[Volume], settings: Settings, watch: Stopwatch) -> Location:
        plane = overview_plane(overviews[0], self.normalisations[0], self.overview_mm)
        watch.lap("overview")
        if self.finder is not None and (location := self._found(self.finder, overviews, plane, settings, watch)):
            return location
        candidates = self.parts.candidates(plane, self.overview_mm, settings.candidates)
        watch.lap("parts")
        starts = self.parts.starts(candidates, self.whole, self.overview_mm, settings.starts) or [self._centred(plane)]
        watch.lap("geometry")
        match = search(self.whole, plane, starts, settings.iterations)
        watch.lap("global AAM")
        return _location(starts[0], match, [np.zeros((0, 3))] * len(self.locals))

    def _found(
        self, finder: Finder, overviews: Sequence[Volume], plane: Volume, settings: Settings, watch: Stopwatch
    ) -> Location | None:
        maps = finder.maps(overviews, self.normalisations)
        starts = finder.best_starts(maps, self.locals, self.poses, self.whole.modes.shape[2])
        watch.lap("finder")
        if not starts:
            return None

        def overlap(state: State) -> float:
            nodes = self.whole.nodes(state)
            return float(finder.overlap(maps, [self.whole.mesh.carry(nodes, one.global_body) for one in self.locals]))

        match = search(self.whole, plane, starts, settings.iterations)
        if overlap(match.state) < self.strayed * overlap(starts[0]):
            match = match._replace(state=starts[0])
        watch.lap("global AAM")
        return _location(starts[0], match, finder.found(maps))

    def _centred(self, plane: Volume) -> State:
        """The start when no part is found."""
        middle = plane.grid.to_patient((np.array(plane.shape) - 1) / 2)
        return State(Similarity(np.eye(3), middle - self.whole.centre), np.zeros(self.whole.modes.shape[2]))

    def check(self) -> None:
        require(1e-4 < self.overview_mm < 1e4 and self.normalisations and self.whole.levels, "the overview")
        require_array(self.poses, (None, 3, 3), np.float64, "the training poses")
        require(len(self.poses) and (np.linalg.det(self.poses) > 1e-6).all(), "the training poses")
        require_indices(self.parts.nodes, (None,), len(self.whole.mean), "the parts' nodes")
        if self.finder is not None:
            ends = len(self.finder.slots), self.finder.network.inputs
            require(ends == (len(self.locals), GREY_INPUTS * len(self.normalisations)), "the finder")
        if self.template is None:
            require(all(local.appearance.levels for local in self.locals), "the local models")
        else:
            cells = np.array([local.mesh.cells for local in self.locals])
            require(cells.shape == self.template.corners.shape, "the template's blocks")
            require((self.template.corners + cells <= self.template.mesh.cells).all(), "the template's blocks")


def _location(start: State, match: Match, found: list[np.ndarray]) -> Location:
    return Location(start, match.state, match.correlation, match.support, found, [])
