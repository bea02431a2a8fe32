"""Feature scaling that uses no labels, keeps the columns and keeps sparse features sparse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._ops.adjacency import matrix_blocks, revalued, rows_of, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import to_csr
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data import checks

KINDS = ("auto", "row-sum", "none")
MIN_WORDS = 64
ROW_NORM = 3.0


@dataclass(frozen=True)
class Scaling:
    """x ← (x − centre) · factor, after which each row's `words` columns get the norm `length`.

    Under "auto", columns that are mostly non-zero are standardised. Many non-negative, mostly
    zero columns are a bag of words, and get TF-IDF weights and a common row norm.
    """

    centre: np.ndarray
    factor: np.ndarray
    words: np.ndarray
    length: float
    norm_order: int

    @classmethod
    def fit(cls, x: Features, kind: str = "auto") -> Scaling:
        if kind not in KINDS:
            raise InputError(f"scaling is {kind!r}; choose from {', '.join(KINDS)}")
        width = x.shape[1]
        if kind != "auto":
            words = np.full(width, kind == "row-sum")
            return cls(np.zeros(width, np.float32), np.ones(width, np.float32), words, 1.0, 1)
        rows = x.shape[0]
        filled, sums, squares, negative = _column_sums(x)
        mostly_zero = filled <= rows / 2
        typical = np.sqrt(squares / np.maximum(filled, 1))
        words = (negative == 0) & mostly_zero
        if words.sum() < MIN_WORDS:
            words[:] = False
        elif (seen := words & (filled > 0)).any():
            # A mostly filled column is a common word only if its values are like the others'.
            alike = typical <= 1.25 * np.median(typical[seen])
            words |= (negative == 0) & (filled < 0.95 * rows) & alike
        centre = np.where(mostly_zero | words, 0, sums / rows)
        spread = np.sqrt(np.maximum(squares / rows - centre**2, 0))
        varies = spread > 1e-7 * typical
        spread = np.where(mostly_zero | words, typical, spread)
        rarity = np.where(words, np.log((1 + rows) / (1 + filled)) + 1, 1)
        factor = np.divide(rarity, spread, out=np.zeros(width), where=varies)
        # The words together weigh as much as up to 16 standardised columns.
        word_energy = min(filled[words].sum() / rows, 16.0)
        other_energy = np.where(mostly_zero, filled / rows, 1)[varies & ~words].sum()
        overall = ROW_NORM / np.sqrt(max(word_energy + other_energy, 1.0))
        factor = np.minimum(factor * overall, np.finfo(np.float32).max)
        length = float(overall * np.sqrt(word_energy))
        return cls(centre.astype(np.float32), factor.astype(np.float32), words, length, 2)

    def apply(self, x: Features) -> Features:
        if x.shape[1] != len(self.factor):
            raise InputError(f"x has {x.shape[1]} columns, but {len(self.factor)} were fitted")
        if not sp.issparse(x):
            scaled = map_blocks(
                lambda block: self._rows(x[block]), row_blocks(len(x), 2 * x.shape[1])
            )
        elif self.centre.any():
            scaled = map_csr_blocks(lambda block: self._rows(rows_of(x, block)), matrix_blocks(x))
        else:
            scaled = revalued(x, lambda block: self._rows(rows_of(x, block)).data)
        checks.require_finite(
            scaled, "it is too far from the values that the scaling was fitted to"
        )
        return scaled

    def _rows(self, x: Features) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            if sp.issparse(x):
                return self._sparse(x)
            if self.words.any():  # words take one path, so that both forms give the same bits
                return self._sparse(to_csr(x)).toarray()
            scaled = x - self.centre
            scaled *= self.factor
            return scaled

    def _sparse(self, x: sp.csr_array) -> sp.csr_array:
        if self.centre.any():  # only columns that were mostly filled already
            x = x - sp.csr_array(np.ones((x.shape[0], 1), np.float32)) @ sp.csr_array([self.centre])
            x.sort_indices()
        values = x.data * self.factor[x.indices]
        powers = with_values(x, np.abs(values, dtype=np.float64) ** self.norm_order)
        norms = (powers @ self.words) ** (1 / self.norm_order)
        stretch = np.repeat(self.length / np.where(norms > 0, norms, 1), np.diff(x.indptr))
        values *= np.where(self.words[x.indices], stretch, 1)
        return with_values(x, values)


def _column_sums(x: Features) -> np.ndarray:
    """For each column: its non-zero entries, their sum, their sum of squares, and those below 0."""
    count, width = x.shape

    def sparse_sums(block: slice) -> np.ndarray:
        part = rows_of(x, block)
        values = part.data.astype(np.float64)
        terms = (values != 0, values, values**2, values < 0)
        return np.array([np.bincount(part.indices, term, width) for term in terms], np.float64)

    def dense_sums(block: slice) -> np.ndarray:
        rows = x[block].astype(np.float64)
        filled, negative = (test.sum(0, np.int32) for test in (x[block] != 0, x[block] < 0))
        return np.array([filled, rows.sum(0), np.einsum("ij,ij->j", rows, rows), negative])

    if sp.issparse(x):
        return sum_blocks(sparse_sums, matrix_blocks(x), 4 * width)
    return sum_blocks(dense_sums, row_blocks(count, 8 * width), 4 * width)
