"""Noticing that a graph has more random edges than the fitted one had."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._blockwise.run import sum_blocks
from graphdecant._ops.blocks import row_blocks

MIN_RISE = 0.15
"""Fewer new random edges than this share cost little, and parts of one graph differ as much."""
STANDARD_ERRORS = 4
"""More than usual, because edges that share a node are not independent."""
MAX_RISE = 0.9
"""Some edges are always taken to be real."""


@dataclass(frozen=True)
class NoiseReference:
    """The `rate` of `count` fitted edges whose ends are less alike than the median random pair's.

    Each random edge adds a half to that rate. It reads only an edge's two nodes, so unlike the
    mixture's share it is the same on a subgraph, where edges have lost their common neighbours.
    """

    weights: np.ndarray
    median: float
    rate: float
    count: int

    @classmethod
    def fit(
        cls, weights: np.ndarray, edges: torch.Tensor, pairs: torch.Tensor
    ) -> NoiseReference | None:
        """From the likeness of edges and random pairs, one a row. None if it says too little."""
        if not len(edges) or not len(pairs):
            return None
        edge_scores, pair_scores = (part @ part.new_tensor(weights) for part in (edges, pairs))
        median = float(pair_scores.median())
        rate = float((edge_scores <= median).float().mean())
        return cls(weights, median, rate, len(edges)) if rate < 0.45 else None

    def count_unlike(self, likeness: torch.Tensor) -> int:
        """How many of these edges are less alike than the median random pair."""

        def below(block: slice) -> np.ndarray:
            scores = likeness[block] @ likeness.new_tensor(self.weights)
            return (scores <= self.median).sum().double().cpu().numpy()

        return int(sum_blocks(below, row_blocks(len(likeness), 4, likeness.device)))

    def added_share(self, unlike: int, count: int) -> float:
        """The share of `count` edges that is new noise, or 0 unless there clearly is some."""
        if not count:
            return 0.0
        rate, room = unlike / count, 0.5 - self.rate
        pooled = (rate + self.rate) / 2
        error = (pooled * (1 - pooled) * (1 / count + 1 / self.count)) ** 0.5
        if rate - self.rate <= MIN_RISE * room + STANDARD_ERRORS * error:
            return 0.0
        return min((rate - self.rate) / room, MAX_RISE)
