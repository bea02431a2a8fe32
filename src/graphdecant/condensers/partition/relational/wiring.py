"""Directed edges and features under which a few nodes have the means along paths that they had."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import LinearOperator, cg

from graphdecant._ops.hops import Path
from graphdecant.condensers.partition.wiring import MATCHED_AT_ONCE

FIT_STEPS = 60


class Side(NamedTuple):
    """The nodes at one end of a relation.

    Attributes:
        offered: what each adds to the means of its neighbours at the other end.
        wanted: the mean that each should get from them.
    """

    nodes: np.ndarray
    offered: np.ndarray
    wanted: np.ndarray
    degrees: np.ndarray


def herd_arcs(first: Side, second: Side, rng: np.random.Generator) -> np.ndarray:
    """2 × edges between the sides, with about the first one's degrees, and the second one's in
    proportion.

    In each round, the first side's nodes that lack an edge are matched to the next free places on
    the second, so as to make up for what their earlier neighbours missed.
    """
    degrees, total = first.degrees, int(first.degrees.sum())
    capacity = np.cumsum(second.degrees + 1e-9)
    places = rng.permutation(capacity.searchsorted((np.arange(total) + 0.5) / total * capacity[-1]))
    takes_part = rng.permuted(np.arange(degrees.max()) < degrees[:, None], axis=1)
    partners, shortfall = np.full(takes_part.shape, -1), np.zeros_like(first.wanted)
    for turn, is_active in enumerate(takes_part.T):
        active = rng.permutation(np.flatnonzero(is_active))
        for left in np.array_split(active, 1 + len(active) // MATCHED_AT_ONCE):
            right, places = places[: len(left)], places[len(left) :]
            cost = _distances(shortfall[left] + first.wanted[left], second.offered[right])
            cost /= degrees[left, None]
            back = _distances(first.offered[left], second.wanted[right])
            is_barred = (partners[left, :turn, None] == right).any(1)
            is_barred |= first.nodes[left, None] == second.nodes[right]
            cost += back / second.degrees[right].clip(1) + 1e6 * is_barred
            rows, columns = linear_sum_assignment(cost)
            is_new = ~is_barred[rows, columns]
            left, right = left[rows[is_new]], right[columns[is_new]]
            partners[left, turn] = right
            shortfall[left] += first.wanted[left] - second.offered[right]
    return np.stack(
        [first.nodes[np.nonzero(partners >= 0)[0]], second.nodes[partners[partners >= 0]]]
    )


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.square(first).sum(1)[:, None] - 2 * first @ second.T + np.square(second).sum(1)


def fit_path_features(
    means: dict[int, sp.csr_array], aims: dict[Path, tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The x whose means along each path are nearest to its aim: (weight of each node, values)."""
    start = aims[()][1]

    def pulled_back(path: Path, values: np.ndarray) -> np.ndarray:
        values = aims[path][0][:, None] * values
        for relation in path:
            values = means[relation].T @ values
        return values.ravel()

    def normal_product(flat: np.ndarray) -> np.ndarray:
        total = np.zeros_like(flat)
        for path in aims:
            values = flat.reshape(start.shape)
            for relation in reversed(path):
                values = means[relation] @ values
            total += pulled_back(path, values)
        return total

    operator = LinearOperator((start.size,) * 2, normal_product, dtype=np.float64)
    wanted = sum(pulled_back(path, values) for path, (_, values) in aims.items())
    x = cg(operator, wanted, start.ravel().astype(np.float64), maxiter=FIT_STEPS)[0]
    return x.reshape(start.shape).astype(np.float32)
