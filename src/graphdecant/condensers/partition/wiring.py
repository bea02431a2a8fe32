"""Edges and features under which a few nodes have the neighbourhoods that they had."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import LinearOperator, cg

from graphdecant._ops.adjacency import entry_rows, normalised, to_undirected, with_values

SWEEPS = 3
SINKHORN_STEPS = 10
MATCHED_AT_ONCE = 768
"""Bounds the table of costs, whatever the size."""
HOP_WEIGHT = 3.0
"""A node's two neighbourhood means count this much more than its own row."""


def herd_edges(
    offered: np.ndarray, wanted: np.ndarray, degrees: np.ndarray, rng: np.random.Generator
) -> sp.csr_array:
    """A graph with about these degrees, in which the mean of `offered` over each node's
    neighbours is near its row of `wanted`.

    The graph is a union of matchings, of which a node takes part in as many as its degree. Each is
    solved exactly between two random halves, given the others, and again in every sweep.
    """
    count, rounds = len(degrees), int(degrees.max())
    takes_part = rng.permuted(np.arange(rounds) < degrees[:, None], axis=1)
    partners = np.full((count, rounds), -1)
    shortfall, lengths = np.zeros_like(wanted), np.square(offered).sum(1)

    def account(nodes: np.ndarray, turn: int, sign: int) -> None:
        nodes = nodes[partners[nodes, turn] >= 0]
        shortfall[nodes] += sign * (wanted[nodes] - offered[partners[nodes, turn]])

    def costs(nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        aims = shortfall[nodes] + wanted[nodes]
        return (lengths[others] - 2 * aims @ offered[others].T) / degrees[nodes, None]

    for turn in np.tile(np.arange(rounds), SWEEPS):
        active = rng.permutation(np.flatnonzero(takes_part[:, turn]))
        account(active, turn, -1)
        partners[:, turn] = -1
        for group in np.array_split(active, 1 + len(active) // MATCHED_AT_ONCE):
            left, right = np.array_split(group, 2)
            column = np.full(count + 1, len(right))
            column[right] = np.arange(len(right))
            joined = np.zeros((len(left), len(right) + 1), bool)
            joined[np.arange(len(left))[:, None], column[partners[left]]] = True
            cost = costs(left, right) + costs(right, left).T + 1e6 * joined[:, :-1]
            first, second = linear_sum_assignment(cost)
            is_new = ~joined[first, second]
            first, second = left[first[is_new]], right[second[is_new]]
            partners[first, turn], partners[second, turn] = second, first
        account(active, turn, 1)
    return to_undirected(np.nonzero(partners >= 0)[0], partners[partners >= 0], None, count)


def with_degrees(edges: sp.csr_array, degrees: np.ndarray) -> sp.csr_array:
    """Weights sᵢ · sⱼ under which the nodes have about these weighted degrees."""
    scale = np.ones(len(degrees))
    for _ in range(SINKHORN_STEPS):
        scale = np.sqrt(scale * degrees / (edges @ scale).clip(1e-12))
    return with_values(edges, (scale[entry_rows(edges)] * scale[edges.indices]).astype(np.float32))


def fit_features(adjacency: sp.csr_array, hops: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The x for which x, Mx and M²x are nearest to `hops`, each in units of its spread."""
    mean, shape = normalised(adjacency, 1, 0, self_loops=False), hops[:, 0].shape
    weights = np.array([1, HOP_WEIGHT, HOP_WEIGHT]) * (spreads[0] / spreads) ** 2

    def pulled_back(own: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (own + mean.T @ (weights[1] * first + weights[2] * (mean.T @ second))).ravel()

    def normal_product(flat: np.ndarray) -> np.ndarray:
        x = flat.reshape(shape)
        return pulled_back(x, first := mean @ x, mean @ first)

    operator = LinearOperator((hops[:, 0].size,) * 2, normal_product, dtype=np.float64)
    x = cg(operator, pulled_back(*hops.swapaxes(0, 1)), hops[:, 0].ravel(), maxiter=30)[0]
    return x.reshape(shape).astype(np.float32)
