"""Whether new features are like the fitted ones, judged on a sample of each.

A shift is gross only if no part of the fitted graph, such as one class or one node, could look
like that. Slow drift moves a column without stretching it; a change of unit does both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.types import Features

SAMPLE_ROWS = (256, 4096)
SAMPLE_VALUES = 1 << 17
FEW = 5
"""Each stored statistic averages at least this many nodes, so it gives none of them away."""
ENOUGH = 20
"""Fewer values than this say nothing of a column's distribution."""
MAX_MATCHED_COLUMNS = 1024
MANY_COLUMNS = 64


class Column(NamedTuple):
    """What messages call a feature. Its value as given is offset + x, or unit · sinh(x)."""

    name: str
    offset: float = 0.0
    unit: float = 0.0
    may_drift: bool = False


class Shift(NamedTuple):
    is_gross: bool
    message: str


Describe = Callable[[np.ndarray], Sequence[Column]]


def numbered(columns: np.ndarray) -> list[Column]:
    return [Column(f"column {column} of x") for column in columns]


@dataclass(frozen=True)
class FeatureStatistics:
    """A summary of unscaled features.

    Attributes:
        filled: each column's share of values other than 0.
        columns: those that hold measurements. A row of words is normalised, so has no unit.
        sizes: 5 × `columns`, of absolute values other than 0: the smallest, those around the
            5th, 50th and 95th percentile, and the largest.
        moments: 2 × `columns`, the mean and the standard deviation, with outliers clipped.
    """

    nodes: int
    filled: np.ndarray
    columns: np.ndarray
    sizes: np.ndarray
    moments: np.ndarray

    @classmethod
    def fit(
        cls, x: Features, rows: np.ndarray, measured: np.ndarray, describe: Describe
    ) -> FeatureStatistics:
        """From those `rows` of `x` that were fitted, whose `measured` columns have a unit."""
        sample = x[rows[_sample(x, len(rows))]]
        filled = _filled(sample)
        # The bound by width keeps a sparse sample small when it is made dense.
        least = max(ENOUGH / sample.shape[0], 0.05 * (np.count_nonzero(filled) > 256))
        columns = np.flatnonzero((filled >= least) & measured)
        _, sizes, moments = _measure(sample, columns, describe(columns), FEW)
        mantissas, exponents = np.frexp(sizes[[0, -1]])  # one node may still decide an end
        sizes[[0, -1]] = np.ldexp(np.ceil(8 * mantissas) / 8, exponents)
        return cls(len(rows), filled.astype(np.float32), columns, sizes, moments)

    def shifts(
        self, x: Features, describe: Describe, are_named: bool, rows: np.ndarray | None = None
    ) -> Iterator[Shift]:
        """How `x` differs, or its `rows`. Features that `are_named` were matched by name."""
        nodes = x.shape[0] if rows is None else len(rows)
        sample = x[_sample(x, nodes) if rows is None else rows[_sample(x, nodes)]]
        filled, described = _filled(sample), describe(self.columns)
        counts, sizes, moments = _measure(sample, self.columns, described, 1)
        if not are_named and nodes >= ENOUGH:
            yield from self._reordered(moments, described, nodes)
            yield from self._reordered_words(filled, nodes)
            yield from self._emptied(filled, nodes)
        rescaled = self._rescaled(counts, sizes, filled, nodes)
        (mean, deviation), (new_mean, new_deviation) = self.moments, moments
        known = np.maximum(counts, self.filled[self.columns] * sample.shape[0])
        moved = (known >= ENOUGH) & (
            (np.abs(new_mean - mean) > deviation * (1 + 3 / np.sqrt(known)))
            | (np.abs(np.log(new_deviation / deviation)) > np.log(2.5))
        )
        # One or two far values are outliers, which scaling clips.
        for k in np.flatnonzero(rescaled | moved).tolist():
            name = described[k].name
            if rescaled[k] and counts[k] > 2 and not described[k].may_drift:
                found = f"about {sizes[2, k]:.3g} in size, against {self.sizes[2, k]:.3g}"
                yield Shift(True, f"{name} has values of {found} when fitted, as if in other units")
            else:
                new, old = (
                    f"{both[0, k]:.4g} ± {both[1, k]:.2g}" for both in (moments, self.moments)
                )
                yield Shift(False, f"{name} is {new}, against {old} when fitted")

    def _rescaled(
        self, counts: np.ndarray, sizes: np.ndarray, filled: np.ndarray, nodes: int
    ) -> np.ndarray:
        share, new_share = self.filled[self.columns], filled[self.columns]
        # Half of so many nodes would not fit into a tail of the fitted ones.
        are_many = new_share * nodes > 0.2 * share * self.nodes + ENOUGH
        old_width, new_width = (each[3] - each[1] for each in (self.sizes, sizes))

        def grew(old: np.ndarray, new: np.ndarray, stretched: np.ndarray) -> np.ndarray:
            _, _, middle, high, top = old
            is_far = new[2] > np.maximum(1.5 * high * (high / middle) ** 2, FEW * top)
            is_beyond = (new[2] > np.maximum(high, 1.5 * middle)) & (
                stretched | (new[2] > high + 4 * (high - middle))
            )
            is_multiple = (new[1:4] > 4 * old[1:4]).all(0)
            is_evident = are_many | ((counts >= ENOUGH) & (new[3] > 1.5 * top))
            return is_far | (is_evident & (is_beyond | is_multiple))

        larger = grew(self.sizes, sizes, new_width > 1.4 * old_width)
        smaller = grew(1 / self.sizes[::-1], 1 / sizes[::-1], 1.4 * new_width < old_width)
        # Noise on what was 0 gives small values too, but no unit fills in zeros.
        return (larger & (counts > 0)) | (
            smaller & (counts >= FEW) & (new_share < 1.5 * share + 0.1)
        )

    def _reordered(
        self, moments: np.ndarray, described: Sequence[Column], nodes: int
    ) -> Iterator[Shift]:
        """Columns that are unlike their own fitted ones, and just like each other's."""

        def distance(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            return (new[0] - old[0]) ** 2 / (new[1] * old[1]) + np.log(new[1] / old[1]) ** 2

        own = distance(moments, self.moments)
        least = 0.25 if nodes > self.nodes / 2 else 4.0  # a part may be one class
        if own.max(initial=0) < least or len(own) > MAX_MATCHED_COLUMNS:
            return
        from scipy.optimize import linear_sum_assignment

        costs = distance(moments[:, :, None], self.moments[:, None])
        places, matches = linear_sum_assignment(np.sqrt(costs))
        far = (places != matches) & (own > least)
        noise = 10 / min(nodes, self.nodes, SAMPLE_ROWS[0])
        if far.sum() > 1 and costs[places, matches].mean() < min(noise, own.mean() / 20):
            k = int(np.argmax(own * far))
            found = f"{described[k].name} looks like the fitted {described[matches[k]].name}"
            yield Shift(True, f"the columns are in another order: {found}")

    def _reordered_words(self, filled: np.ndarray, nodes: int) -> Iterator[Shift]:
        """Many sparse columns, which are as common as the fitted ones, but in other places."""
        rows = min(nodes, self.nodes, SAMPLE_ROWS[0])
        noise = filled.mean() / rows
        if len(filled) < MANY_COLUMNS or min(filled.var(), self.filled.var()) <= noise:
            return
        excess = (filled - 3 * self.filled * max(self.nodes / nodes, 1) - 3 / rows).clip(0)
        is_evident = nodes > self.nodes / 2 or excess.sum() > 0.1 * filled.sum()
        in_place = np.abs(filled - self.filled).sum()
        in_order = np.abs(np.sort(filled) - np.sort(self.filled)).sum()
        is_alike = in_order < min(0.4 * in_place, 0.25 * filled.sum())
        if is_evident and is_alike and np.corrcoef(filled, self.filled)[0, 1] < 0.2:
            yield Shift(True, "the columns are in another order: rare ones have become common")

    def _emptied(self, filled: np.ndarray, nodes: int) -> Iterator[Shift]:
        """More zeros than the fitted graph had, where it mostly had values."""
        share = self.filled[self.columns]
        are_many = nodes > 1.5 * (1 - share) * self.nodes + ENOUGH / 2
        for column in numbered(
            self.columns[(filled[self.columns] == 0) & (share > 0.5) & are_many]
        ):
            yield Shift(True, f"{column.name} is all zeros, and was mostly filled when fitted")
        if not filled.any() and self.filled.sum() >= 1 and nodes > self.nodes / 10:
            yield Shift(True, "x is all zeros")


def _sample(x: Features, count: int) -> np.ndarray:
    width = x.size / x.shape[0]  # a sparse matrix's size is its entries
    size = min(int(np.clip(SAMPLE_VALUES / max(width, 1), *SAMPLE_ROWS)), count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def _filled(sample: Features) -> np.ndarray:
    return (sample != 0).sum(0) / sample.shape[0]


def _measure(
    sample: Features, columns: np.ndarray, described: Sequence[Column], least: int
) -> list[np.ndarray]:
    """Each column's count of values other than 0, their sizes and its moments."""
    blocks = list(row_blocks(len(columns), 16 * sample.shape[0])) or [slice(0, 0)]
    found = [_measure_block(sample[:, columns[b]], described[b], least) for b in blocks]
    return [np.concatenate(parts, -1) for parts in zip(*found, strict=True)]


def _measure_block(
    sample: Features, columns: Sequence[Column], least: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = np.array(
        (sample if isinstance(sample, np.ndarray) else sample.toarray()).T, np.float64, order="C"
    )
    for row, column in zip(values, columns, strict=True):
        if column.unit or column.offset:
            row[:] = column.offset + (column.unit * np.sinh(row) if column.unit else row)
    rows, counts = values.shape[1], np.count_nonzero(values, axis=1)
    ordered = np.sort(np.abs(values))
    sums = np.c_[np.zeros(len(values)), ordered.cumsum(1)]
    spans = np.maximum(np.outer([0, 0.04, 0.04, 0.04, 0], counts).astype(int), least)
    starts = np.outer([0, 0.05, 0.5, 0.95, 1], counts).astype(int) - spans // 2
    starts = (rows - counts + starts.clip(0, counts - spans)).clip(0)
    each = np.arange(len(values))
    sizes = ((sums[each, starts + spans] - sums[each, starts]) / spans).clip(1e-30)
    values = values.clip(-sizes[3, :, None], sizes[3, :, None])
    deviations = np.maximum(values.std(1), 1e-7 * sizes[2])
    return counts, sizes, np.array([values.mean(1), deviations])
