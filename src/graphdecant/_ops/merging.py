"""A merge sort in two passes, for more keys than memory holds."""

from collections.abc import Callable

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import block_values

MAX_RUNS = 256
DROPPED = np.iinfo(np.int64).max
"""A key that no row collects."""

Keyed = tuple[np.ndarray, ...]
"""int64 keys, and perhaps a value for each."""


def packed(rows: np.ndarray, low_half: np.ndarray) -> np.ndarray:
    """Keys that sort by row first."""
    return rows.astype(np.int64) << 32 | low_half


class SortedRuns:
    """Two keys for each of `count` edges, from `keyed(block)`, sorted run by run.

    A block of rows then collects its stretch of every run.
    """

    def __init__(self, keyed: Callable[[slice], Keyed], count: int) -> None:
        step = self.step = max(block_values() // 8, -(-count // MAX_RUNS), 1)
        self.bounds = 2 * np.r_[np.arange(0, max(count, 1), step), count]

        def sorted_run(run: slice) -> Keyed:
            return _sorted(*keyed(slice(run.start * step, min(run.stop * step, count))))

        runs = (slice(run, run + 1) for run in range(len(self.bounds) - 1))
        self.columns: Keyed = map_blocks(sorted_run, runs, self.bounds)

    def row_blocks(self, num_rows: int) -> list[slice]:
        """Blocks with about a run's keys each, by an even sample of the runs."""
        stride = max(self.step // 512, 1)
        cuts = (np.sort(self.columns[0][::stride]) >> 32)[:: 2 * self.step // stride]
        cuts = np.unique(np.r_[0, cuts[1:].clip(max=num_rows), num_rows]).tolist()
        return list(map(slice, cuts[:-1], cuts[1:]))

    def of_rows(self, block: slice) -> Keyed:
        """The keys of a block of rows in order, and their values."""
        keys, limits = self.columns[0], np.array([block.start, block.stop], np.int64) << 32
        stretches = [
            slice(*(start + keys[start:stop].searchsorted(limits)))
            for start, stop in zip(self.bounds[:-1], self.bounds[1:], strict=True)
        ]
        found = tuple(np.concatenate([whole[part] for part in stretches]) for whole in self.columns)
        return _sorted(*found) if len(stretches) > 1 else found


def _sorted(keys: np.ndarray, values: np.ndarray | None = None) -> Keyed:
    if values is None:
        keys.sort()
        return (keys,)
    order = np.argsort(keys)
    return keys[order], values[order]
