"""A monotone map that pulls in a column's outliers and heavy tails, and leaves 0 at 0."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_csr_blocks
from graphdecant._ops.adjacency import entry_rows, with_values
from graphdecant._ops.blocks import row_blocks, uneven_blocks
from graphdecant._ops.tensors import to_csr
from graphdecant._utils.types import Features

SAMPLE_VALUES = 1 << 15
"""Values sampled from all columns together, though 128 to 2,048 from each."""
MAX_GAP = 2.0
"""An empty stretch of this length on the asinh scale sets outliers apart from the rest."""


@dataclass(frozen=True)
class Squashing:
    """x ← u(x) − u(0) in `columns`, where u(x) = clip(asinh((x − location) / scale), low, high)."""

    columns: np.ndarray
    location: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, x: Features, columns: np.ndarray, filled: np.ndarray) -> Squashing:
        """From a sample of each column. `filled` counts the non-zero entries of all columns."""
        sample = _sample(x, columns, filled[columns])
        sample.sort(axis=1)
        fitted = [_robust_fit(sample[block]) for block in row_blocks(*sample.shape)]
        return cls(columns, *np.hstack(fitted).astype(np.float32))

    def subset(self, keep: np.ndarray) -> Squashing:
        return Squashing(*(part[keep] for part in vars(self).values()))

    def apply(self, x: Features) -> Features:
        """A squashed copy of a block of rows."""
        at_zero = self._squashed(np.float32(0), slice(None))
        if isinstance(x, np.ndarray):
            x = np.array(x)
            x[:, self.columns] = self._squashed(x[:, self.columns], slice(None)) - at_zero
            return x
        places = np.full(x.shape[1], -1)
        places[self.columns] = np.arange(len(self.columns))
        entries = np.flatnonzero(places[x.indices] >= 0)
        places, values = places[x.indices[entries]], np.array(x.data)
        values[entries] = self._squashed(values[entries], places) - at_zero[places]
        return with_values(x, values)

    def _squashed(self, values: np.ndarray | np.float32, places: np.ndarray | slice) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = np.arcsinh((values - self.location[places]) / self.scale[places])
        return np.clip(values, self.low[places], self.high[places])


def _sample(x: Features, columns: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """A row of values for each column. A rare column is sought in more rows, and padded with 0."""
    count = x.shape[0]
    size = min(count, int(np.clip(SAMPLE_VALUES // len(columns), 128, 2048)))
    sample = np.zeros((len(columns), size), np.float32)
    effort = 8 ** (np.log2(count / filled) // 3).astype(np.int64)
    wanted = np.minimum(size * effort, count)
    for number in np.unique(wanted):
        group = np.flatnonzero(wanted == number)
        # Not evenly spaced, which would miss half of a table whose rows alternate.
        rows = np.sort(np.random.default_rng(0).choice(count, number, replace=False))
        found = _submatrix(x, rows, columns[group]).T.tocsr()
        owners = entry_rows(found)
        places = np.arange(found.nnz) - found.indptr[owners]
        fits = places < size
        sample[group[owners[fits]], places[fits]] = found.data[fits]
    return sample


def _submatrix(x: Features, rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
    widths = (
        np.full(len(rows), x.shape[1]) if isinstance(x, np.ndarray) else np.diff(x.indptr)[rows]
    )
    part = map_csr_blocks(lambda block: to_csr(x[rows[block]][:, columns]), uneven_blocks(widths))
    return part.multiply(part != 0)  # without stored zeros


def _robust_fit(sample: np.ndarray) -> np.ndarray:
    """The location, scale and bounds of each sorted row. All are means, or whole numbers."""
    values, places = sample.astype(np.float64), np.arange(sample.shape[1])
    # No value gets more than a small share of the votes, be it 0 or a code such as -999.
    is_new = np.diff(values, prepend=-np.inf) > 0
    repeat = places - np.maximum.accumulate(places * is_new, axis=1)
    votes = repeat <= (places[-1] - repeat.max(1, keepdims=True)) // 5
    median = _median(values, votes)
    distance = np.abs(values - median)
    usual = _median(distance, votes & (distance > 0))
    usual[np.isinf(usual)] = 0
    near = np.clip(values - median, -3 * usual, 3 * usual)
    location = median + (near / 3).mean(1, where=votes, keepdims=True)
    scale = 1.3 * np.abs(near).mean(1, where=votes, keepdims=True)  # σ, if they are normal
    scale = np.where(scale > 0, np.maximum(scale, usual), np.abs(median))
    scale = np.clip(scale, np.finfo(np.float32).tiny, np.finfo(np.float32).max)
    squashed = np.arcsinh((values - location) / scale)
    return np.hstack([location, scale, -_bound(-squashed[:, ::-1]), _bound(squashed)]).T


def _median(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    middle = (where.sum(1, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(np.where(where, values, np.inf)), middle, 1)


def _bound(ordered: np.ndarray) -> np.ndarray:
    """A little beyond the last value of each row that no gap parts from those around 0."""
    ordered = np.maximum(np.pad(ordered, [(0, 0), (1, 0)]), 0)
    is_last = np.diff(ordered, append=np.inf) > MAX_GAP
    return np.round(ordered.min(1, where=is_last, initial=np.inf, keepdims=True)) + MAX_GAP
