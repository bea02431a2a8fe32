"""What a node's neighbours are labelled, in words."""

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import dense
from graphdecant.data.graph import Graph
from graphdecant.reports.text import shortened

NAMED = 3


def neighbour_labels(graph: Graph, nodes: np.ndarray) -> list[str]:
    """A phrase for each node. Where no neighbour has a label, it speaks of their neighbours."""
    names = [shortened(name, 40) for name in graph.classes().tolist()]
    found = []
    for block in row_blocks(len(nodes), 16 * (len(names) + 2)):
        own = nodes[block]
        near = _ones(graph.adjacency[own])
        sums = _label_sums(graph, near)
        is_far = sums[:, -1] == 0
        if is_far.any():
            sums[is_far] = _two_steps(graph, own[is_far], near[is_far])
        is_backed = np.zeros(len(own), bool)
        if graph.task == "classification":
            is_backed = (_columns(graph, own)[:, :-1] * sums[:, :-1]).sum(1) > sums[:, -1] / 2
        found += [
            "its features despite " * backed + _phrase(row, names, far)
            for row, far, backed in zip(sums, is_far.tolist(), is_backed.tolist(), strict=True)
        ]
    return found


def _two_steps(graph: Graph, nodes: np.ndarray, near: sp.csr_array) -> np.ndarray:
    """For labelled nodes. Each neighbour has one say, or a hub would drown the others."""
    middle = np.unique(near.indices)
    sums, steps = _label_sums(graph, _ones(graph.adjacency[middle])), near[:, middle]
    says = (sums[:, -1] > 1) / (sums[:, -1] - 1).clip(1)
    own = dense(_columns(graph, nodes)) * (steps @ says)[:, None]
    return (steps @ (sums * says[:, None]) - own).round(9)


def _ones(matrix: sp.csr_array) -> sp.csr_array:
    return with_values(matrix, np.ones(matrix.nnz))


def _label_sums(graph: Graph, near: sp.csr_array) -> np.ndarray:
    entries = sp.csr_array((near.data, np.arange(near.nnz), near.indptr), (near.shape[0], near.nnz))
    return dense(entries @ _columns(graph, near.indices))


def _columns(graph: Graph, nodes: np.ndarray) -> sp.csr_array:
    """Each node's class, tags or number, and last whether it has a label."""
    y, is_known = graph.y[nodes], graph.labelled[nodes]
    if graph.task == "classification":
        rows, classes = np.flatnonzero(is_known), graph.classes()
        places = rows, graph.codes(classes)[nodes[rows]]
        labels = sp.csr_array((np.ones(len(rows)), places), (len(nodes), len(classes)))
    else:
        labels = sp.csr_array(np.nan_to_num(y[:, None] if y.ndim == 1 else y))
    return sp.hstack([labels, sp.csr_array(is_known[:, None])], "csr", float)


def _phrase(sums: np.ndarray, names: list[str], is_far: bool) -> str:
    count, whose = round(sums[-1]), "nodes two steps away" if is_far else "neighbours"
    if not count:
        return "its features alone: no label is within two steps"
    if not names:
        return f"{whose}: {sums[0] / count:.4g} on average"
    top = [place for place in np.argsort(-sums[:-1], kind="stable")[: NAMED + 1] if sums[place]]
    amounts = (f"{sums[place] / count:.0%}" if is_far else f"{sums[place]:.0f}" for place in top)
    parts = [f"{own} labelled {names[k]}" for own, k in zip(amounts, top[:NAMED], strict=False)]
    return f"{whose}: {' / '.join(parts + ['others'] * (len(top) > NAMED)) or 'no tags'}"
