"""The direction that the order of the ids alone would give a graph's edges.

A list of which only a part was sorted looks directed, and its direction gives that order away.
"""

import numpy as np

from graphdecant.data.graph import Graph
from graphdecant.data.relations import EdgeSet

SAMPLED_ENTRIES = 1 << 18
NEAREST = 0.1
"""The share of the edges that is looked at: those whose ends are closest in the order. Between ids
that are far apart, a real direction may lead from one block of nodes to another."""
LEAN, DEVIATIONS = 0.05, 4


def leaning_sets(graph: Graph) -> dict[int, int]:
    """The edge sets whose assumed direction leans with the ids, and with which of their orders.

    The nodes must be sorted by id, as a task's are.
    """
    orders = _orders(graph)
    found: dict[int, int] = {}
    for place, one in enumerate(graph.edge_sets):
        if one.directed is None and one.relation.source == one.relation.target:
            leans = [_lean(one, rank) for rank in orders]
            found |= {place: int(np.argmax(leans))} if any(leans) else {}
    return found


def directed_by_ids(graph: Graph, leaning: dict[int, int]) -> Graph:
    """With each edge of those `leaning_sets` from the earlier id to the later."""
    orders, sets = _orders(graph), list(graph.edge_sets)
    for place, order in leaning.items():
        sources, targets, weights = sets[place].edge_list()
        ascends = orders[order][sources] < orders[order][targets]
        ends = np.where(ascends, sources, targets), np.where(ascends, targets, sources)
        sets[place] = sets[place].with_edges(*ends, weights)
    return graph.with_edge_sets(sets)


def _orders(graph: Graph) -> list[np.ndarray]:
    """Each node's rank by its id, and for text also with "n9" before "n10"."""
    orders = [np.arange(graph.num_nodes)]
    if graph.node_ids.dtype.kind == "U":
        orders.append(np.argsort(np.argsort(np.strings.str_len(graph.node_ids), kind="stable")))
    return orders


def _lean(one: EdgeSet, rank: np.ndarray) -> float:
    """How far the share of ascending edges is from a half; 0 if that may be chance."""
    matrix = one.outgoing
    entries = np.arange(0, matrix.nnz, matrix.nnz // SAMPLED_ENTRIES + 1)
    gaps = rank[matrix.indices[entries]] - rank[matrix.indptr.searchsorted(entries, "right") - 1]
    if not len(gaps):
        return 0
    near = gaps[np.abs(gaps) <= np.quantile(np.abs(gaps), NEAREST)]
    lean = abs(float(np.mean(near > 0)) - 0.5)
    return lean if lean > max(LEAN, DEVIATIONS * 0.5 / len(near) ** 0.5) else 0
