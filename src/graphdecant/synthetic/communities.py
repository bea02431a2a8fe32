"""Generated graphs, for the demo, the tests and benchmarks at sizes that no shipped data has."""

from typing import Any

import numpy as np

from graphdecant._ops.blocks import row_blocks
from graphdecant.data.graph import Graph


def community_arrays(
    num_nodes: int,
    num_edges: int,
    num_features: int,
    num_classes: int,
    *,
    homophily: float = 0.65,
    separation: float = 2.0,
    tail: float = 2.0,
    seed: int = 0,
) -> dict[str, Any]:
    """`Graph`'s arguments for a block model with hubs, uneven classes and Gaussian features.

    An edge stays inside its class with probability `homophily`, and otherwise leads to a nearby
    class. Class means lie `separation` standard deviations from the origin. Degrees follow a
    Pareto law of index `tail`: the lower, the larger the hubs. The nodes split
    54 / 18 / 28% into training, validation and test nodes.
    """
    rng = np.random.default_rng(seed)
    shares = 1 / (np.arange(num_classes) + 3.0)
    y = rng.choice(num_classes, num_nodes, p=shares / shares.sum())
    y[:num_classes] = np.arange(num_classes)
    by_class = np.argsort(y, kind="stable")
    cumulative_degree = np.cumsum(1 + rng.pareto(tail, num_nodes))
    bounds = np.r_[0, cumulative_degree[np.cumsum(np.bincount(y)) - 1]]
    edge_index = np.empty((2, num_edges), np.int64)
    for block in row_blocks(num_edges, 1):
        count = block.stop - block.start
        sources = by_class[
            np.searchsorted(cumulative_degree, rng.uniform(0, cumulative_degree[-1], count))
        ]
        shift = rng.choice([-2, -1, 1, 2], count) * (rng.random(count) > homophily)
        wanted = (y[sources] + shift) % num_classes
        targets = np.searchsorted(
            cumulative_degree, rng.uniform(bounds[wanted], bounds[wanted + 1])
        )
        edge_index[:, block] = sources, by_class[targets]
    means = rng.standard_normal((num_classes, num_features), np.float32)
    means *= separation / np.linalg.norm(means, axis=1, keepdims=True)
    x = rng.standard_normal((num_nodes, num_features), np.float32)
    for block in row_blocks(num_nodes, num_features):
        x[block] += means[y[block]]
    role = np.searchsorted([0.54, 0.72], rng.random(num_nodes))
    masks = {"train_mask": role == 0, "val_mask": role == 1, "test_mask": role == 2}
    return {"edge_index": edge_index, "x": x, "y": y, **masks}


def community_graph(
    num_nodes: int = 2000,
    num_edges: int = 8000,
    num_features: int = 32,
    num_classes: int = 5,
    *,
    homophily: float = 0.85,
    separation: float = 1.5,
    seed: int = 0,
) -> Graph:
    """The `Graph` of `community_arrays`, small and assortative by default."""
    sizes = (num_nodes, num_edges, num_features, num_classes)
    return Graph(
        task="classification",
        directed=False,
        **community_arrays(*sizes, homophily=homophily, separation=separation, seed=seed),
    )
