"""Which classes the edges join, before and after each edge is weighted by its trust."""

from typing import Any

import numpy as np
import polars as pl

from graphdecant.graph import Graph


def class_mixing(graph: Graph, trust: np.ndarray) -> tuple[pl.DataFrame, dict[str, Any] | None]:
    """The edge weight between each pair of classes, and the homophily if any edge shows it.

    Only edges with a label at both ends count. Homophily is the share of their weight that stays
    inside a class; "chance" is that share for the same edge ends paired at random.
    """
    classes = graph.classes()
    ends = np.sort(graph.codes(classes)[graph.edge_index], axis=0)
    known = ends[0] >= 0
    ends, weights = ends[:, known], graph.edge_weight[known].astype(np.float64)
    pairs, pair = np.unique(ends[0] * len(classes) + ends[1], return_inverse=True)
    first, second = np.divmod(pairs, max(len(classes), 1))
    before, after = np.bincount(pair, weights), np.bincount(pair, weights * trust[known])
    table = pl.DataFrame(
        {"first": classes[first], "second": classes[second], "before": before, "after": after}
    )
    if not known.any():
        return table, None
    shares = np.bincount(ends.ravel(), np.tile(weights, 2)) / (2 * weights.sum())
    inside = first == second
    return table, {
        "edges": int(known.sum()),
        "before": float(before[inside].sum() / before.sum()),
        "after": float(after[inside].sum() / after.sum()) if after.any() else None,
        "chance": float(shares @ shares),
    }
