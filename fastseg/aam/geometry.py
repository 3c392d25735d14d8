"""Section 2.2: the two-parent graph of parts, their pairwise geometry, and the best match to it (equation 2)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.checks import require, require_array, require_indices
from fastseg.kernels.two_parents import solve_two_parents

TURN_ALLOWANCE = 0.13  # radians: scans are posed more freely than a training set shows; chosen on head CT


def two_parent_graph(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Prim's algorithm, linking each new node to both ends of the arc with the least summed distance to it.

    Returns the order in which nodes joined; and the arcs and each node's base arc, both numbered in that order.
    """
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + np.diag(np.full(len(positions), np.inf))
    order = [int(index) for index in np.unravel_index(distances.argmin(), distances.shape)]
    arcs, bases = [(0, 1)], [0, 0]
    while len(order) < len(positions):
        sums = distances[:, np.array(order)[arcs]].sum(axis=2)
        sums[order] = np.inf
        node, base = np.unravel_index(sums.argmin(), sums.shape)
        arcs += [(end, len(order)) for end in arcs[base]]
        bases.append(int(base))
        order.append(int(node))
    return np.array(order, np.int32), np.array(arcs, np.int32), np.array(bases, np.int32)


@dataclass(frozen=True, eq=False)
class Geometry:
    order: np.ndarray
    arcs: np.ndarray
    bases: np.ndarray
    offsets: np.ndarray  # (arcs, 3): the mean from an arc's first end to its second
    precisions: np.ndarray  # (arcs, 3, 3)
    missing_arc: float = -2.0  # about the log probability of an ordinary arc

    def match(self, positions: np.ndarray, log_probabilities: np.ndarray) -> np.ndarray:
        """The best candidate for each part, or -1 for missing, which has log probability zero."""
        placed = positions[self.order]
        peaks = placed.shape[1]
        errors = placed[self.arcs[:, 1], None] - placed[self.arcs[:, 0], :, None] - self.offsets[:, None, None]
        pairwise = np.full((len(self.arcs), peaks + 1, peaks + 1), self.missing_arc)
        pairwise[:, :peaks, :peaks] = -0.5 * (errors @ self.precisions[:, None] * errors).sum(axis=3)
        unary = np.pad(log_probabilities[self.order].astype(np.float64), [(0, 0), (0, 1)])
        states = solve_two_parents(unary, pairwise, self.arcs, self.bases)[np.argsort(self.order)]
        return np.where(states < peaks, states, -1)

    def check(self) -> None:
        require_indices(self.order, (None,), self.order.size, "the order of parts")
        parts = len(self.order)
        require(2 <= parts <= 128 and len(set(self.order.tolist())) == parts, "the order of parts")
        require_indices(self.arcs, (2 * parts - 3, 2), parts, "the graph of parts")
        require_indices(self.bases, (parts,), len(self.arcs), "the graph of parts")
        require_array(self.offsets, (len(self.arcs), 3), np.float64, "the geometry of parts")
        require_array(self.precisions, (len(self.arcs), 3, 3), np.float64, "the geometry of parts")


def learn_geometry(reference: np.ndarray, examples: np.ndarray, error_mm: float) -> Geometry:
    """A Gaussian for each arc's offset, from the parts' positions in the training scans (cases, parts, 3)."""
    order, arcs, bases = two_parent_graph(reference)
    offsets = examples[:, order[arcs[:, 1]]] - examples[:, order[arcs[:, 0]]]
    mean = offsets.mean(axis=0)
    covariances = np.einsum("cai,caj->aij", offsets - mean, offsets - mean) / len(examples)
    slack = 2 * error_mm**2 + (TURN_ALLOWANCE * np.linalg.norm(mean, axis=1)) ** 2
    return Geometry(order, arcs, bases, mean, np.linalg.inv(covariances + slack[:, None, None] * np.eye(3)))
