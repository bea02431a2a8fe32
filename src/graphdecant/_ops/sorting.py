"""Gathering, counting and sorting the values of vectors that may be longer than memory."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, sum_blocks
from graphdecant._ops.blocks import block_values, row_blocks

MAX_RUNS = 256
DROPPED = np.iinfo(np.int64).max
"""A key that no merge collects."""
LOW_HALF = 0xFFFFFFFF

Keyed = tuple[np.ndarray, ...]
"""int64 keys, and perhaps a value for each."""


def take(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`values[indices]` for a matrix, or for a vector, whose items may be long texts."""
    blocks = row_blocks(len(indices), values[:1].nbytes // 4)
    return map_blocks(lambda block: values.take(indices[block], axis=0), blocks)


def count_where(test: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> int:
    return int(sum_blocks(lambda b: np.count_nonzero(test(values[b])), row_blocks(len(values), 1)))


def packed(high_half: np.ndarray, low_half: np.ndarray) -> np.ndarray:
    """Keys that sort by `high_half` first."""
    return high_half.astype(np.int64) << 32 | low_half


class SortedRuns:
    """An external merge sort of the keys that `keyed(block)` gives for `count` items.

    Runs are sorted one by one. A range of keys is then merged from its part of every run.
    """

    def __init__(self, keyed: Callable[[slice], Keyed], count: int, keys_per_item: int) -> None:
        step = max(block_values() // (4 * keys_per_item), -(-count // MAX_RUNS), 1)
        self.run_length = keys_per_item * step
        self.bounds = keys_per_item * np.r_[np.arange(0, max(count, 1), step), count]

        def sorted_run(run: slice) -> Keyed:
            return _sorted(*keyed(slice(run.start * step, min(run.stop * step, count))))

        self.columns: Keyed = map_blocks(sorted_run, _singly(len(self.bounds) - 1), self.bounds)

    def pivots(self) -> np.ndarray:
        """Keys with about a run's length of others between each two, by an even sample."""
        stride = max(self.run_length // 1024, 1)
        return np.sort(self.columns[0][::stride])[:: self.run_length // stride][1:]

    def positions(self, keys: np.ndarray) -> np.ndarray:
        """runs × keys: where each of `keys` would go in each run."""
        stored = self.columns[0]
        return np.stack([a + stored[a:b].searchsorted(keys) for a, b in pairwise(self.bounds)])

    def between(self, low: int, high: int) -> Keyed:
        """The keys from `low` and below `high` in order, and their values."""
        parts = [slice(*ends) for ends in self.positions(np.array([low, high], np.int64))]
        found = tuple(np.concatenate([whole[part] for part in parts]) for whole in self.columns)
        return _sorted(*found) if len(parts) > 1 else found

    def row_blocks(self, num_rows: int) -> list[slice]:
        """Blocks of the rows that are the keys' high halves, with about a run's keys each."""
        cuts = np.unique(np.r_[0, (self.pivots() >> 32).clip(max=num_rows), num_rows]).tolist()
        return list(map(slice, cuts[:-1], cuts[1:]))

    def of_rows(self, block: slice) -> Keyed:
        return self.between(block.start << 32, block.stop << 32)


def sort(values: np.ndarray, *, descending: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Up to 2³² floats in order, and their indices. The sort is stable, with NaN last."""

    def bits(block: slice) -> np.ndarray:
        """Integers in the floats' order. Adding to zero makes -0.0 equal to 0.0."""
        part = 0 - values[block] if descending else 0 + values[block]
        part = np.where(np.isnan(part), np.nan, part).view(f"i{values.itemsize}")
        return np.where(part < 0, part ^ np.iinfo(part.dtype).max, part)

    count = len(values)
    if values.itemsize <= 4:
        order = _argsort(bits, count)
    else:  # a radix sort of two digits
        low = _argsort(lambda block: (bits(block) & LOW_HALF) - 2**31, count)
        high = take(map_blocks(lambda block: bits(block) >> 32, row_blocks(count, 4)), low)
        order = take(low, _argsort(lambda block: high[block], count))
    return take(values, order), order


def _argsort(digits: Callable[[slice], np.ndarray], count: int) -> np.ndarray:
    """By 32-bit `digits`. With its index packed in, each key differs: ties are stable and split."""
    runs = SortedRuns(lambda b: (packed(digits(b), np.arange(b.start, b.stop)),), count, 1)
    cuts, index_type = np.r_[-DROPPED - 1, runs.pivots(), DROPPED], sp.get_index_dtype(maxval=count)

    def merged(part: slice) -> np.ndarray:
        return (runs.between(cuts[part.start], cuts[part.stop])[0] & LOW_HALF).astype(index_type)

    starts = runs.positions(cuts).sum(0) - runs.bounds[:-1].sum()
    return map_blocks(merged, _singly(len(cuts) - 1), starts)


def _singly(count: int) -> list[slice]:
    return [slice(index, index + 1) for index in range(count)]


def _sorted(keys: np.ndarray, values: np.ndarray | None = None) -> Keyed:
    if values is None:
        keys.sort()
        return (keys,)
    order = np.argsort(keys)
    return keys[order], values[order]
