"""The exact best labelling of a graph in which each node hangs from both ends of an earlier arc."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def solve_two_parents(unary: np.ndarray, pairwise: np.ndarray, arcs: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """The state of each node that maximises the sum of `unary` (N, M) and `pairwise` (arcs, M, M), in O(N M³).

    Arc 0 joins nodes 0 and 1. Node n > 1 hangs from arc `bases[n]`, whose first and second ends reach it by arcs
    2n - 3 and 2n - 2. `arcs` holds the ends of each. `pairwise` is used up.
    """
    nodes, states = unary.shape
    best_child = np.zeros((nodes, states, states), np.int64)
    for node in range(nodes - 1, 1, -1):
        for a in range(states):
            for b in range(states):
                best = -np.inf
                for state in range(states):
                    score = unary[node, state] + pairwise[2 * node - 3, a, state] + pairwise[2 * node - 2, b, state]
                    if score > best:
                        best, best_child[node, a, b] = score, state
                pairwise[bases[node], a, b] += best
    chosen = np.zeros(nodes, np.int64)
    best = -np.inf
    for a in range(states):
        for b in range(states):
            score = unary[0, a] + unary[1, b] + pairwise[0, a, b]
            if score > best:
                best, chosen[0], chosen[1] = score, a, b
    for node in range(2, nodes):
        chosen[node] = best_child[node, chosen[arcs[bases[node], 0]], chosen[arcs[bases[node], 1]]]
    return chosen
