"""Tables whose rows go stale when the graph changes near them, and are redone when asked for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from graphdecant._ops.growing import GrowingArray, sorted_set
from graphdecant.serving.view import GraphView


class Change:
    """`within(hops)` holds all rows that near to one whose edges changed, and perhaps others."""

    def __init__(self, view: GraphView, rows: np.ndarray, is_rescaled: bool) -> None:
        """`is_rescaled`: all given weights have changed by one factor."""
        self.view, self.is_rescaled = view, is_rescaled
        self._rings: list[np.ndarray | None] = [rows]

    def within(self, hops: int, reads_scale: bool) -> np.ndarray | slice:
        if hops < 0:
            return slice(0)
        if self.is_rescaled and reads_scale:
            return slice(None)
        while len(self._rings) <= hops:
            last = self._rings[-1]
            self._rings.append(None if last is None else self.view.around(last))
        ring = self._rings[hops]
        return slice(None) if ring is None else ring


class LazyRows:
    """A row for each node, which depends on the edges of the nodes up to `hops` away.

    Attributes:
        hops: -1 if it reads no edges.
        reads_scale: False if it stays the same when all weights are multiplied.
    """

    def __init__(self, values: torch.Tensor, hops: int, reads_scale: bool = True) -> None:
        self.table, self.hops, self.reads_scale = GrowingArray(values), hops, reads_scale
        self.is_stale = GrowingArray(np.zeros(len(values), bool))

    def expire(self, change: Change) -> None:
        count = len(change.view) - len(self.table)
        self.table.extend(count)
        self.is_stale.extend(count, True)
        self.is_stale.values[change.within(self.hops, self.reads_scale)] = True

    def stale(self, rows: np.ndarray) -> np.ndarray:
        """The stale ones, sorted and distinct."""
        return sorted_set(rows[self.is_stale.values.take(rows)], len(self.table))

    def store(self, rows: np.ndarray | slice, values: torch.Tensor) -> None:
        self.table.values[rows] = values
        self.is_stale.values[rows] = False

    def get(self, rows: np.ndarray, refresh: Callable[[np.ndarray], None]) -> torch.Tensor:
        if len(stale := self.stale(rows)):
            refresh(stale)
        return torch.from_numpy(self.table.values.take(rows, 0))
