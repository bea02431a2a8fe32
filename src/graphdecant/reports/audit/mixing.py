"""Which classes the edges join, before and after each edge is weighted by its trust."""

from typing import Any

import numpy as np
import polars as pl

from graphdecant._blockwise.run import sum_blocks
from graphdecant._ops.blocks import block_values
from graphdecant._ops.numbering import EdgeIndexer
from graphdecant.data.graph import Graph


def class_mixing(graph: Graph, trust: np.ndarray) -> tuple[pl.DataFrame, dict[str, Any] | None]:
    """The edge weight between each pair of classes, and the homophily if any edge shows it.

    Only edges with a label at both ends count. Homophily is the share of their weight that stays
    inside a class; "chance" is that share for the same edge ends paired at random.
    """
    classes = graph.classes()[: None if graph.task == "classification" else 0]
    count, weight, trusted = _between_classes(graph, trust, classes)
    first, second = np.nonzero(weight)
    before, after = weight[first, second], trusted[first, second]
    table = pl.DataFrame(
        {"first": classes[first], "second": classes[second], "before": before, "after": after}
    )
    if not count:
        return table, None
    shares = (weight.sum(0) + weight.sum(1)) / (2 * weight.sum())
    inside = first == second
    return table, {
        "edges": count,
        "before": float(before[inside].sum() / before.sum()),
        "after": float(after[inside].sum() / after.sum()) if after.any() else None,
        "chance": float(shares @ shares),
    }


def _between_classes(
    graph: Graph, trust: np.ndarray, classes: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """The edges with two labels, and their upper triangular weight without and with trust."""
    side, size = len(classes), len(classes) ** 2
    if not side:
        return 0, np.zeros((0, 0)), np.zeros((0, 0))
    numbering, codes = EdgeIndexer(graph.adjacency), graph.codes(classes).astype(np.int32)

    def summed(block: slice) -> np.ndarray:
        rows, columns, positions = numbering.ends(block)
        ends = codes.take(rows), codes.take(columns)
        low, high = np.minimum(*ends), np.maximum(*ends)
        known = np.flatnonzero(low >= 0)
        pairs = low.take(known) * np.int64(side) + high.take(known)
        weights = numbering.adjacency.data.take(positions.take(known)).astype(np.float64)
        sums = (np.bincount(pairs, w, size) for w in (weights, weights * trust[block].take(known)))
        return np.concatenate([[len(known)], *sums])

    step = max(block_values() // 8, size)  # a block must repay its table
    blocks = [slice(s, min(s + step, len(trust))) for s in range(0, len(trust), step)]
    sums = sum_blocks(summed, blocks, 2 * size)
    weight, trusted = sums[1:].reshape(2, side, side)
    return int(sums[0]), weight, trusted
