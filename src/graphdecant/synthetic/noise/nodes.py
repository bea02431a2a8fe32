"""Wrong training labels and wrong features."""

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.tensors import dense
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.by_kind import fit_scaling


def flip_labels(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    nodes, classes, codes = _training_labels(graph)
    wrong = (codes + rng.integers(1, len(classes), len(codes))) % len(classes)
    return _relabel(graph, nodes, classes[wrong], level, rng)


def flip_to_similar_labels(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    """Each flipped label goes to the class whose mean scaled features lie nearest to its own."""
    nodes, classes, codes = _training_labels(graph)
    shares = (1 / np.bincount(codes)[codes]).astype(np.float32)
    averaging = sp.csr_array((shares, (codes, nodes)), shape=(len(classes), graph.num_nodes))
    means = dense(averaging @ fit_scaling(graph).scale(graph))
    closeness = 2 * means @ means.T - (means**2).sum(1)
    np.fill_diagonal(closeness, -np.inf)
    return _relabel(graph, nodes, classes[closeness.argmax(1)[codes]], level, rng)


def _training_labels(graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    graph.require_classes("flipping labels")
    nodes = np.flatnonzero(graph.train_mask & (graph.y >= 0))
    classes, codes = np.unique(graph.y[nodes], return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y needs 2 classes among the training nodes; it has {len(classes)}")
    return nodes, classes, codes


def _relabel(
    graph: Graph, nodes: np.ndarray, wrong: np.ndarray, level: float, rng: np.random.Generator
) -> Graph:
    chosen = rng.choice(len(nodes), round(level * len(nodes)), replace=False)
    y = graph.y.copy()
    y[nodes[chosen]] = wrong[chosen]
    return graph.derive(y=y)


def replace_features(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    """Copy rows within a kind: each looks real by itself, and sparse features stay sparse."""
    source = np.arange(graph.num_nodes)
    for kind in range(len(graph.kind_names)):
        rows = np.flatnonzero(graph.kinds == kind)
        count = len(rows)
        chosen = rng.choice(count, round(level * count), replace=False)
        source[rows[chosen]] = rows[(chosen + rng.integers(1, max(count, 2), len(chosen))) % count]
    return graph.derive(x=graph.x[source])
