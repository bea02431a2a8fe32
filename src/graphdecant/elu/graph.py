"""The ELU graph S = Q Hᵀ (H Hᵀ + βI)⁻¹, which minimises ‖Q − S H‖² + β‖S‖².

By the Woodbury identity, Hᵀ (H Hᵀ + βI)⁻¹ = (Hᵀ H + βI)⁻¹ Hᵀ, a solve among the c classes. Nodes
that start with the same row of Q keep the same row, so S has at most 2c + 1 distinct rows.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.io.decant import write_state

STEP = 0.7
"""The share of S Q in each update of Q."""


@dataclass(frozen=True, eq=False)
class EluGraph:
    """A signed, asymmetric nodes × nodes operator, whose row i is `rows[groups[i]]`.

    Attributes:
        groups: k for a node predicted to be of class k on which the labels agree, c + k for a
            training node of class k, and 2c for the rest (the NELU set), whose row is empty.
    """

    groups: np.ndarray
    rows: np.ndarray
    node_ids: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.groups), len(self.groups)

    @property
    def nbytes(self) -> int:
        return self.groups.nbytes + self.rows.nbytes

    @property
    def elu(self) -> np.ndarray:
        """A mask of the training nodes and the nodes on which their labels agree."""
        return self.groups < len(self.rows) - 1

    @property
    def left(self) -> sp.csr_array:
        """With `right`, the factors of S = left @ right.T."""
        return _indicator(self.groups, len(self.rows))

    @property
    def right(self) -> np.ndarray:
        return self.rows.T

    def __matmul__(self, values: Any) -> np.ndarray:
        return (self.rows @ values)[self.groups]

    def top(self, count: int) -> sp.csr_array:
        """The `count` entries of each row that are largest in magnitude, with their signs."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"count is {count!r}; expected a whole number from 1")
        order = np.argsort(-np.abs(self.rows), axis=1, kind="stable")
        kept = self.rows.copy()
        np.put_along_axis(kept, order[:, count:], 0, axis=1)
        return sp.csr_array(kept)[self.groups]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.decant` file, atomically."""
        write_state(path, "elu-graph", vars(self))

    @classmethod
    def from_state(cls, state: State) -> EluGraph:
        return cls(**state)


def learn_rows(
    probabilities: np.ndarray, groups: np.ndarray, ridge: float, rounds: int, keep: float
) -> np.ndarray:
    """The distinct rows of S for H = `probabilities` and β = `ridge`, in O(nc² + rounds · c³).

    Each round moves Q towards S Q, gives its rows unit length and restores the training rows. Each
    row of S then keeps the share `keep` of its entries, the largest in magnitude, and any ties.
    """
    h = probabilities.astype(np.float64)
    count, classes = h.shape
    inverse = np.linalg.inv(h.T @ h + ridge * np.eye(classes))
    rows = np.zeros((2 * classes + 1, count), np.float32)
    predicted, trained = rows[:classes], rows[classes:-1]
    _fill(trained, inverse, h, keep)
    if not rounds:
        predicted[:] = trained
        return rows
    reach = inverse @ (_indicator(groups, 2 * classes + 1).T @ h).T
    q = np.vstack([np.eye(classes), np.eye(classes), np.zeros(classes)])
    for _ in range(rounds):
        moved = STEP * q[:classes] @ (reach @ q) + (1 - STEP) * q[:classes]
        q[:classes] = moved / np.linalg.norm(moved, axis=1, keepdims=True)
    _fill(predicted, q[:classes] @ inverse, h, keep)
    return rows


def _fill(rows: np.ndarray, factor: np.ndarray, h: np.ndarray, keep: float) -> None:
    """Write the largest entries of each row of factor · Hᵀ."""
    for block in row_blocks(len(h), len(factor)):
        rows[:, block] = factor @ h[block].T
    dropped = len(h) - max(round(keep * len(h)), 1)
    for row in rows:
        sizes = np.abs(row)
        row[sizes < np.partition(sizes, dropped)[dropped]] = 0


def _indicator(groups: np.ndarray, width: int) -> sp.csr_array:
    count = len(groups)
    return sp.csr_array((np.ones(count, np.float32), groups, np.arange(count + 1)), (count, width))
