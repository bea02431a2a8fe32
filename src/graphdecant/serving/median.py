"""The median weight of edges that grow in number."""

import numpy as np

from graphdecant._ops.blocks import row_blocks
from graphdecant.preprocessing.edge_weights import median_weight

BAND = 1.05
"""The median is followed up to this factor from where it began."""


class RunningMedian:
    """`value` is `median_weight` of all weights, and 1 while there are none."""

    def __init__(self, weights: np.ndarray) -> None:
        self.count = len(weights)
        self.value = float(median_weight(weights)) if self.count else 1.0
        self.bounds = np.float32(self.value / BAND), np.float32(self.value * BAND)
        self.below, found = 0, [np.unique(weights[:0], return_counts=True)]
        for block in row_blocks(self.count, 1):
            self.below += int((weights[block] < self.bounds[0]).sum())
            found.append(np.unique(self._within(weights[block]), return_counts=True))
        values, counts = map(np.concatenate, zip(*found, strict=True))
        self.values, places = np.unique(values, return_inverse=True)
        self.counts = np.bincount(places, counts).astype(np.int64)

    def _within(self, weights: np.ndarray) -> np.ndarray:
        return weights[(weights >= self.bounds[0]) & (weights <= self.bounds[1])]

    def replace(self, old: np.ndarray, new: np.ndarray) -> bool:
        """False if the median has left its band, after which this object is of no use."""
        for weights, sign in ((new, 1), (old, -1)):
            self.count += sign * len(weights)
            self.below += sign * int((weights < self.bounds[0]).sum())
            values, counts = np.unique(self._within(weights), return_counts=True)
            is_new = self.values.searchsorted(values, "right") == self.values.searchsorted(values)
            at = self.values.searchsorted(values[is_new])
            self.values = np.insert(self.values, at, values[is_new])
            self.counts = np.insert(self.counts, at, 0)
            self.counts[self.values.searchsorted(values)] += sign * counts
        if not self.count:
            return True
        rank = self.count // 2 - self.below
        place = self.counts.cumsum().searchsorted(rank, "right")
        if rank < 0 or place == len(self.values):
            return False
        self.value = float(self.values[place])
        return True
