"""Feature scaling that uses no labels, keeps the columns and keeps sparse features sparse."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._ops.adjacency import map_values, matrix_blocks, row_slice, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import to_csr
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data import checks
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.idf import inverse_frequency
from graphdecant.preprocessing.squashing import Squashing

KINDS = ("auto", "row-sum", "none")
MIN_WORDS = 64
ROW_NORM = 3.0
HEAVY_TAIL = 1.5
"""A column is squashed if its standard deviation is this many times its robust scale."""
WILD_WORD = 8.0
"""The same for a word, whose counts are often skewed: its root mean square over its usual count."""
MAX_DEVIATIONS = 8.0


@dataclass(frozen=True)
class Scaling:
    """x ← (squashed x − centre) · factor, clipped to ±`limit` outside the `words` columns.

    Each row's `words` columns then get the norm `length`. Under "auto", columns with outliers or
    heavy tails are squashed, and those that are mostly non-zero are standardised. Many
    non-negative, mostly zero columns are a bag of words, and get TF-IDF weights.

    Attributes:
        squashing: the fields of a `Squashing`, so that all fields here can be stored as they are.
    """

    centre: np.ndarray
    factor: np.ndarray
    words: np.ndarray
    length: float
    norm_order: int
    limit: float | None = None
    squashing: dict[str, np.ndarray] | None = None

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
        if squashing := _fit_squashing(x, words, filled, sums, squares):
            _, sums, squares, _ = _column_sums(x, squashing.apply)
            typical = np.sqrt(squares / np.maximum(filled, 1))
        centre = np.where(mostly_zero | words, 0, sums / rows)
        spread = np.sqrt(np.maximum(squares / rows - centre**2, 0))
        varies = spread > 1e-7 * typical
        spread = np.where(mostly_zero | words, typical, spread)
        # Dividing by a word's typical value undoes any IDF that it came with.
        rarity = np.where(words, inverse_frequency(filled, rows), 1)
        factor = np.divide(rarity, spread, out=np.zeros(width), where=varies)
        # The words together weigh as much as up to 16 standardised columns.
        word_energy = min(filled[words].sum() / rows, 16.0)
        other_energy = np.where(mostly_zero, filled / rows, 1)[varies & ~words].sum()
        overall = ROW_NORM / np.sqrt(max(word_energy + other_energy, 1.0))
        factor = np.minimum(factor * overall, np.finfo(np.float32).max)
        length = float(overall * np.sqrt(word_energy))
        return cls(
            centre.astype(np.float32),
            factor.astype(np.float32),
            words,
            length,
            norm_order=2,
            limit=float(overall * MAX_DEVIATIONS),
            squashing=vars(squashing) if squashing else None,
        )

    def scale(self, graph: Graph) -> Features:
        return self.apply(graph.x)

    def measured(self, kind: str) -> np.ndarray:
        """The columns that hold measurements. A row of words is normalised, so has no unit."""
        return (self.factor != 0) & ~self.words

    def state(self) -> State:
        return vars(self)

    def apply(self, x: Features) -> Features:
        require_width(x, len(self.factor))
        if not sp.issparse(x):
            scaled = map_blocks(
                lambda block: self.apply_to_block(x[block]), row_blocks(len(x), 2 * x.shape[1])
            )
        elif self.centre.any():
            scaled = map_csr_blocks(
                lambda block: self.apply_to_block(row_slice(x, block)), matrix_blocks(x)
            )
        else:
            scaled = map_values(x, lambda block: self.apply_to_block(row_slice(x, block)).data)
        return self.checked(scaled)

    @staticmethod
    def checked(scaled: Features) -> Features:
        checks.require_finite(
            scaled, "it is too far from the values that the scaling was fitted to"
        )
        return scaled

    def apply_to_block(self, x: Features) -> Any:
        if self.squashing:
            x = Squashing(**self.squashing).apply(x)
        with np.errstate(over="ignore", invalid="ignore"):
            if sp.issparse(x):
                return self._sparse(x)
            if self.words.any():  # words take one path, so that both forms give the same bits
                return self._sparse(to_csr(x)).toarray()
            scaled = x - self.centre
            scaled *= self.factor
            return scaled.clip(-self.limit, self.limit, out=scaled) if self.limit else scaled

    def _sparse(self, x: sp.csr_array) -> sp.csr_array:
        if self.centre.any():  # only columns that were mostly filled already
            x = x - sp.csr_array(np.ones((x.shape[0], 1), np.float32)) @ sp.csr_array([self.centre])
            x.sort_indices()
        values = x.data * self.factor[x.indices]
        is_word = self.words[x.indices]
        if self.limit and not self.words.all():
            values = np.where(is_word, values, values.clip(-self.limit, self.limit))
        powers = with_values(x, np.abs(values, dtype=np.float64) ** self.norm_order)
        norms = (powers @ self.words) ** (1 / self.norm_order)
        stretch = np.repeat(self.length / np.where(norms > 0, norms, 1), np.diff(x.indptr))
        values *= np.where(is_word, stretch, 1)
        return with_values(x, values)


def require_width(x: Features, fitted: int) -> None:
    if x.shape[1] != fitted:
        raise InputError(f"x has {x.shape[1]} columns, but {fitted} were fitted")


def _fit_squashing(
    x: Features, words: np.ndarray, filled: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> Squashing | None:
    """The squashing of those columns whose spread is decided by a few of their values."""
    is_binary = (sums == filled) & (squares == filled)
    is_even = filled * squares < 1.9 * sums**2  # a wild count among n makes the ratio nearly n
    columns = np.flatnonzero(~is_binary & ~(words & is_even))
    if not len(columns):
        return None
    found = Squashing.fit(x, columns, filled)
    location, scale = found.location.astype(np.float64), found.scale.astype(np.float64)
    count, sums, squares = filled[columns], sums[columns], squares[columns]
    variance = squares / x.shape[0] - (sums / x.shape[0]) ** 2
    among_filled = (squares - 2 * location * sums) / count + location**2
    heavy = np.where(
        words[columns],
        squares / count > WILD_WORD**2 * (location**2 + scale**2),
        np.maximum(variance, among_filled) > (HEAVY_TAIL * scale) ** 2,
    )
    return found.subset(heavy) if heavy.any() else None


def _column_sums(x: Features, prepare: Callable[[Any], Any] = lambda rows: rows) -> np.ndarray:
    """For each column: its non-zero entries, their sum, their sum of squares, and those below 0."""
    count, width = x.shape

    def sparse_sums(block: slice) -> np.ndarray:
        part = prepare(row_slice(x, block))
        values = part.data.astype(np.float64)
        terms = (values != 0, values, values**2, values < 0)
        return np.array([np.bincount(part.indices, term, width) for term in terms], np.float64)

    def dense_sums(block: slice) -> np.ndarray:
        part = prepare(x[block])
        rows = part.astype(np.float64)
        filled, negative = (test.sum(0, np.int32) for test in (part != 0, part < 0))
        return np.array([filled, rows.sum(0), np.einsum("ij,ij->j", rows, rows), negative])

    if sp.issparse(x):
        return sum_blocks(sparse_sums, matrix_blocks(x), 4 * width)
    return sum_blocks(dense_sums, row_blocks(count, 8 * width), 4 * width)
