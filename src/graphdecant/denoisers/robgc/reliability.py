"""The reliability of a pair of nodes, in the light of a condensed graph (RobGC, Eq. 7 to 9)."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import normalised, with_values
from graphdecant._ops.decomposition import l2_normalise
from graphdecant._ops.jit import compiled
from graphdecant._ops.sparse import as_matrix
from graphdecant._ops.tensors import auto_format, dense, tensor
from graphdecant._ops.walks import CandidatePairs
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph


def condensed_maps(condensed: Graph, orders: int) -> dict[str, np.ndarray]:
    """All that reliability needs of the condensed graph: three maps of a unit feature row.

    With e the row's cosines to the condensed nodes, the maps give vectors whose dot products are
    e·(Σ_k Â'ᵏ)e ("shared"), (K + 1)e·e ("plain") and Σ_k Â'ᵏe·Â'ᵏe ("spread"), for k = 0 … K.
    """
    cosines = l2_normalise(tensor(dense(condensed.x))).double().T
    if condensed.num_nodes > condensed.num_features:
        return _narrow_maps(cosines.T.numpy(), normalised(condensed.adjacency), orders)
    values, vectors = torch.linalg.eigh(tensor(normalised(condensed.adjacency).toarray()).double())
    powers = values[:, None] ** torch.arange(orders + 1)
    gains = {"shared": powers, "plain": torch.ones_like(powers), "spread": powers**2}
    maps = {}
    for name, gain in gains.items():
        factor = cosines @ vectors * gain.sum(1).clamp_min(0).sqrt()
        maps[name] = factor.float().contiguous().numpy()
    return maps


def _narrow_maps(rows: np.ndarray, adj_norm: sp.csr_array, orders: int) -> dict[str, np.ndarray]:
    """The same dot products in a column for each feature, from sparse products alone."""
    powers = list(accumulate(range(orders), lambda power, _: adj_norm @ power, initial=rows))
    grams = {
        "shared": rows.T @ sum(powers),
        "plain": rows.T @ rows * len(powers),
        "spread": sum(power.T @ power for power in powers),
    }
    maps = {}
    for name, gram in grams.items():
        values, vectors = np.linalg.eigh(gram)
        maps[name] = np.ascontiguousarray(vectors * np.sqrt(values.clip(0)), np.float32)
    return maps


def l1_normalise(x: Features) -> Features:
    """Rows with an absolute sum of 1, as the paper's features have.

    This sets the weight of X beside E, whose cosines are the same at every scale.
    """
    x = auto_format(x)
    sums = np.asarray(abs(x).sum(1), np.float32)
    sums[sums == 0] = 1
    if isinstance(x, np.ndarray):
        return x / sums[:, None]
    return with_values(x, x.data / np.repeat(sums, np.diff(x.indptr)))


@dataclass(frozen=True)
class Reliability:
    """The mean of cos(M_i, W_j) and cos(M_j, W_i), without forming M or W.

    Both have the numerator x_i·x_j + shared_i·shared_j. `left` is 1/‖M‖ and `right` is 1/‖W‖.
    """

    shared: np.ndarray
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(
        cls, x: Features, maps: dict[str, np.ndarray] | None, device: torch.device
    ) -> Reliability:
        """With no `maps`, it is the cosine of the features."""
        squares = squared_norms(x)
        if maps is None:
            return cls(np.zeros((len(squares), 0), np.float32), *[_inverse_root(squares)] * 2)
        rows, to_unit = as_matrix(x, device), _inverse_root(squares)[:, None]

        def mapped(name: str) -> np.ndarray:
            return (rows @ tensor(maps[name], device)).cpu().numpy() * to_unit

        left, right = (squares + squared_norms(mapped(name)) for name in ("plain", "spread"))
        return cls(mapped("shared"), _inverse_root(left), _inverse_root(right))

    def scores(self, pairs: CandidatePairs, feature_dots: np.ndarray) -> np.ndarray:
        out = pairs.dots(self.shared)
        _finish(pairs.starts, pairs.columns, out, feature_dots, self.left, self.right)
        return out


def squared_norms(x: Features) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else (x * x).sum(1)


def _inverse_root(squares: np.ndarray) -> np.ndarray:
    return np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)


@compiled()
def _finish(
    starts: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
    feature_dots: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    for row in range(len(starts) - 1):
        for pair in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            both_ways = left[row] * right[columns[pair]] + left[columns[pair]] * right[row]
            out[pair] = (out[pair] + feature_dots[pair]) * both_ways * np.float32(0.5)
