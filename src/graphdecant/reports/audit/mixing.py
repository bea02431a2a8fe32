"""Which classes the edges join, before and after each edge is weighted by its trust."""

from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._blockwise.run import sum_blocks
from graphdecant._ops.adjacency import with_values
from graphdecant._ops.blocks import block_values
from graphdecant.data.graph import Graph
from graphdecant.data.relations import EdgeSet
from graphdecant.reports.audit.listing import edge_reader

Sums = tuple[int, np.ndarray, np.ndarray]
"""How many edges count, and their weight between classes without and with trust."""


def class_mixing(
    graph: Graph, one: EdgeSet, trust: np.ndarray
) -> tuple[pl.DataFrame, dict[str, Any] | None]:
    """The edge weight between each pair of classes, and the homophily if any edge shows it.

    Only edges with a label at both ends count. Where only one end's kind has labels, the two-step
    paths between labelled nodes stand in for them. Homophily is the share of the weight that stays
    inside a class; "chance" is that share for the same edge ends paired at random.
    """
    classes = graph.classes()[: None if graph.task == "classification" else 0]
    sums, steps = (0, np.zeros((0, 0)), np.zeros((0, 0))), 1
    if len(classes):
        codes = graph.codes(classes).astype(np.int32)
        labelled = {graph.kind_names[kind] for kind in np.unique(graph.kinds[codes >= 0])}
        steps += (one.relation.source in labelled) != (one.relation.target in labelled)
        sums = (_one_step if steps == 1 else _two_steps)(one, trust, codes, len(classes))
    count, weight, trusted = sums
    first, second = np.nonzero(weight)
    before, after = weight[first, second], trusted[first, second]
    table = pl.DataFrame(
        {"first": classes[first], "second": classes[second], "before": before, "after": after}
    )
    if not count:
        return table, None
    sending, receiving = weight.sum(1) / weight.sum(), weight.sum(0) / weight.sum()
    if one.is_symmetric or steps == 2:
        sending = receiving = (sending + receiving) / 2
    inside = first == second
    return table, {
        "edges": count,
        "steps": steps,
        "before": float(before[inside].sum() / before.sum()),
        "after": float(after[inside].sum() / after.sum()) if after.any() else None,
        "chance": float(sending @ receiving),
    }


def _one_step(one: EdgeSet, trust: np.ndarray, codes: np.ndarray, side: int) -> Sums:
    """From the source's class to the target's; upper triangular if the set is symmetric."""
    read, size, is_symmetric = edge_reader(one), side**2, one.is_symmetric

    def summed(block: slice) -> np.ndarray:
        sources, targets, weights = read(block)
        ends = codes.take(sources), codes.take(targets)
        known = np.flatnonzero(np.minimum(*ends) >= 0)
        first, second = (np.minimum(*ends), np.maximum(*ends)) if is_symmetric else ends
        pairs = first.take(known) * np.int64(side) + second.take(known)
        weights = weights.take(known).astype(np.float64)
        sums = (np.bincount(pairs, w, size) for w in (weights, weights * trust[block].take(known)))
        return np.concatenate([[len(known)], *sums], dtype=np.float64)  # no weights count as int

    step = max(block_values() // 8, size)  # a block must repay its table
    blocks = [slice(s, min(s + step, len(trust))) for s in range(0, len(trust), step)]
    sums = sum_blocks(summed, blocks, 2 * size)
    weight, trusted = sums[1:].reshape(2, side, side)
    return int(sums[0]), weight, trusted


def _two_steps(one: EdgeSet, trust: np.ndarray, codes: np.ndarray, side: int) -> Sums:
    """Each edge of a labelled node is shared among the other such edges at its far end."""
    nodes = np.flatnonzero(codes >= 0)
    one_hot = sp.csr_array((np.ones(len(nodes)), (nodes, codes[nodes])), (len(codes), side))

    def by_class(values: np.ndarray) -> sp.csr_array:
        edges = with_values(one.outgoing, values)
        return edges @ one_hot + edges.T @ one_hot

    others = by_class(np.ones(len(trust))).sum(1) - 1
    shares = np.divide(1, others, out=np.zeros_like(others), where=others > 0)

    def between(values: np.ndarray) -> np.ndarray:
        sums = by_class(values)
        pairs = (sums.T @ (sums * shares[:, None])).toarray() - np.diag(
            shares @ by_class(values**2)
        )
        pairs[pairs < 1e-9 * pairs.max()] = 0
        return np.triu(pairs) - np.diag(pairs.diagonal() / 2)

    weights = one.outgoing.data.astype(np.float64)
    return int((others + 1)[others > 0].sum()), between(weights), between(weights * trust)
