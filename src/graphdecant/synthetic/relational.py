"""Generated graphs whose classes lie in their directions, relations or kinds of node."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant.data.graph import Graph


def flow_graph(
    num_nodes: int = 4000, degree: int = 8, num_features: int = 8, *, seed: int = 0
) -> Graph:
    """Random directed edges. A node is positive if, along one direction in the features, the mean
    of its senders exceeds that of its receivers."""
    rng = np.random.default_rng(seed)
    ends = rng.integers(num_nodes, size=(2, degree * num_nodes))
    x = rng.standard_normal((num_nodes, num_features), np.float32)
    graph = Graph(ends, x, directed=True)
    senders, receivers = graph.relations.values()
    value = x @ rng.standard_normal(num_features)
    y = _mean(senders, value) > _mean(receivers, value)
    return Graph(ends, x, y.astype(int), directed=True, **_split(np.ones(num_nodes, bool), rng))


def bibliography_graph(
    num_authors: int = 4000, num_features: int = 32, num_classes: int = 4, *, seed: int = 0
) -> Graph:
    """Authors, papers, venues and terms. Only authors have labels and telling features, and those
    are faint, so the useful path is author - paper - venue - paper - author."""
    rng = np.random.default_rng(seed)
    counts = num_authors, 3 * num_authors, 10 * num_classes, num_authors // 2
    author, paper, venue, term = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    field = rng.integers(num_classes, size=num_authors)
    writer = np.r_[author, rng.choice(author, len(paper) - num_authors)]
    topic = np.where(
        rng.random(len(paper)) < 0.85, field[writer], rng.integers(num_classes, size=len(paper))
    )
    edges = {
        "writes": (writer, paper),
        "appears_in": (paper, venue[topic + num_classes * rng.integers(10, size=len(paper))]),
        "has": (paper.repeat(3), rng.choice(term, 3 * len(paper))),
    }
    means = rng.standard_normal((num_classes, num_features))
    words = rng.standard_normal((num_authors, num_features)) + means[field] / num_features**0.5
    blocks = [words, rng.standard_normal((len(paper), 8)), *(np.ones((n, 1)) for n in counts[2:])]
    y = np.r_[field, np.full(sum(counts[1:]), -1)]
    return Graph(
        np.hstack([np.stack(ends) for ends in edges.values()]),
        sp.block_diag(blocks).toarray(),
        y,
        directed=True,
        edge_type=np.repeat(list(edges), [len(ends[0]) for ends in edges.values()]),
        node_type=np.repeat(["author", "paper", "venue", "term"], counts),
        **_split(y >= 0, rng),
    )


def _mean(matrix: sp.csr_array, values: np.ndarray) -> np.ndarray:
    return matrix @ values / matrix.sum(1).clip(1)


def _split(labelled: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    role = np.where(labelled, np.searchsorted([0.6, 0.8], rng.random(len(labelled))), -1)
    return {"train_mask": role == 0, "val_mask": role == 1, "test_mask": role == 2}
