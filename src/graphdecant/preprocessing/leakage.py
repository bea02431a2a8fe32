"""Finding the columns that restate the label, and so promise an accuracy that will not last."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import dense, to_csr
from graphdecant.data.graph import Graph
from graphdecant.data.labels import only
from graphdecant.data.target import fit_target

SAMPLE_NODES = 600
MIN_AGREEMENT = 0.9
MOST_NAMED = 5


def leakage_notes(graph: Graph) -> list[str]:
    """A sentence that names the `leaking_columns`, if there are any."""
    return describe_leakage(leaking_columns(graph))


def describe_leakage(columns: list[str] | list[int]) -> list[str]:
    if not columns:
        return []
    names = ", ".join(map(repr, columns[:MOST_NAMED]))
    if len(columns) > MOST_NAMED:
        names += f" and {len(columns) - MOST_NAMED:,} more"
    return [
        f"The label can be read off column{'s' * (len(columns) > 1)} {names}"
        f"{' of x' * isinstance(columns[0], int)}. Leave out whatever restates the label, or is "
        "not known until the label is: scores that rest on it will not hold for new nodes."
    ]


def leaking_columns(graph: Graph) -> list[str] | list[int]:
    """The table's columns, or else the numbers of those of `x`, that give the label away.

    It is judged on a sample of the training and validation nodes, with every class alike.
    """
    if len(graph.kind_names) > 1:  # else a kind's columns would give its classes away
        known = graph.train_mask | graph.val_mask
        found: list[Any] = []
        for kind in np.unique(graph.kinds[known & graph.labelled]):
            found += leaking_columns(graph.merged().derive(y=only(graph.y, graph.kinds == kind)))
        return list(dict.fromkeys(found))
    if graph.task != "classification" and (graph.train_mask & graph.labelled).any():
        target, known = fit_target(graph, None), graph.labelled
        strata = np.full(graph.num_nodes, -1)
        strata[known] = target.strata(target.encode(graph, graph.classes())[known])
        graph = graph.derive(y=strata)
    nodes = _sample(graph)
    y = np.unique(graph.y[nodes], return_inverse=True)[1]
    if len(nodes) < 30 or not y.any():
        return []
    x = graph.x[nodes]
    encoders = graph.encoding.encoders if graph.encoding else []
    ends = np.cumsum([0, *(encoder.width for encoder in encoders)])
    # A column that tells the classes apart is filled for all of them but one.
    filled = np.flatnonzero((x != 0).sum(0) >= 0.8 * (len(y) - np.bincount(y).max()))
    leaks = np.zeros(x.shape[1], bool)
    for block in row_blocks(len(filled), len(y)):
        leaks[filled[block]] = _decides(dense(x[:, filled[block]]).T, y)
    leaks[_indicators(x, y)] = True
    if ends[-1] != x.shape[1]:
        return np.flatnonzero(leaks).tolist()
    names = []
    for encoder, start, stop in zip(encoders, ends, ends[1:], strict=False):
        if encoder.kind == "category":
            levels = x[:, start:stop] @ np.arange(1, stop - start + 1)
            known = levels > 0
            leaks[start] |= known.mean() > 0.3 and _decides(levels[None, known], y[known])[0]
        if leaks[start:stop].any() and encoder.kind != "structure":
            names.append(encoder.column or encoder.kind)
    return names


def _sample(graph: Graph) -> np.ndarray:
    """Labelled nodes in a random order, with a like number of each class that has enough."""
    rng = np.random.default_rng(0)
    nodes = np.flatnonzero((graph.train_mask | graph.val_mask) & graph.labelled)
    nodes = rng.choice(nodes, min(len(nodes), 50 * SAMPLE_NODES), replace=False)
    order = np.argsort(graph.y[nodes], kind="stable")
    counts = np.unique(graph.y[nodes], return_counts=True)[1]
    rank = np.arange(len(nodes)) - np.repeat(counts.cumsum() - counts, counts)
    most = max(SAMPLE_NODES // max(len(counts), 1), 5)
    return nodes[np.sort(order[rank < most])]


def _decides(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of values, whether neighbours in its order nearly always share their label."""
    changes = np.count_nonzero(np.diff(y[np.argsort(columns, axis=1)], axis=1), axis=1)
    counts = np.bincount(y)
    fewest, by_chance = np.count_nonzero(counts) - 1, len(y) - counts @ counts / len(y)
    room = by_chance - fewest
    return (room >= 10) & (changes - fewest <= (1 - MIN_AGREEMENT) * room)


def _indicators(x: np.ndarray | sp.csr_array, y: np.ndarray) -> np.ndarray:
    """The columns that are each filled for one class alone, if nearly all classes have one."""
    filled, counts = to_csr(x != 0).astype(np.float32), np.bincount(y)
    members = sp.csr_array((np.ones(len(y)), (y, np.arange(len(y)))))
    both = (members @ filled).tocoo()
    f1 = 2 * both.data / (counts[both.row] + filled.sum(0)[both.col])
    marks = (f1 > (1 + MIN_AGREEMENT) / 2) & (counts[both.row] >= 5)
    # One class may be marked by the absence of the others' marks.
    unmarked = np.sort(np.delete(counts, both.row[marks]))[:-1].sum()
    return both.col[marks & (unmarked <= (1 - MIN_AGREEMENT) * len(y))]
