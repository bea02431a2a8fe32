"""Random insertion and deletion of edges."""

import numpy as np

from graphdecant._ops.adjacency import edge_list, from_upper_triangle, to_undirected
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph


def insert_edges(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    """Add a uniform sample of the unconnected pairs. No pair is drawn twice or rejected."""
    nodes, count = graph.num_nodes, round(level * graph.num_edges)
    free = nodes * (nodes - 1) // 2 - graph.num_edges
    if count > free:
        raise InputError(
            f"level is {level:g}, or {count} new edges, but only {free} pairs are free"
        )
    # Pairs are numbered along the rows of the upper triangle, and free pairs among themselves.
    row_starts = np.r_[0, np.cumsum(np.arange(nodes - 1, 0, -1))]
    rows, columns, _ = edge_list(graph.adjacency)
    free_before_edge = row_starts[rows] + (columns - rows - 1) - np.arange(len(rows))
    drawn = np.sort(rng.choice(free, count, replace=False, shuffle=False))
    pairs = drawn + np.searchsorted(free_before_edge, drawn, "right")
    rows = np.searchsorted(row_starts, pairs, "right") - 1
    return with_new_edges(graph, rows, pairs - row_starts[rows] + rows + 1, rng)


def with_new_edges(
    graph: Graph, rows: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> Graph:
    """New edges draw their weights from the old ones, so that a weight gives none away."""
    weights = rng.choice(graph.adjacency.data, len(rows))
    new = to_undirected(rows, columns, weights, graph.num_nodes)
    return graph.derive(adjacency=graph.adjacency + new)


def delete_edges(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    rows, columns, weights = edge_list(graph.adjacency)
    kept = np.ones(len(rows), bool)
    kept[rng.choice(len(rows), round(level * len(rows)), replace=False)] = False
    return graph.derive(
        adjacency=from_upper_triangle(rows, columns, weights * kept, graph.num_nodes)
    )
