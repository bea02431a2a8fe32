"""Accuracy on new nodes of graphs whose features are withheld, so that they get structural ones."""

import numpy as np
import polars as pl

import graphdecant as gd
from benchmarks.protocol import protocol_graph, seen_graphs
from benchmarks.records import Records, markdown

GRAPHS = ("cora", "citeseer", "amazon_photo")
SEEDS = 3
COLUMNS = ("condensed", "whole graph", "neighbour vote", "largest class")


def without_features(graph):
    """The graph as a user would read it from a table of ids and labels and a table of edges."""
    masks = {name: getattr(graph, name) for name in ("train_mask", "val_mask", "test_mask")}
    nodes = pl.DataFrame({"id": graph.node_ids, "label": graph.y, **masks})
    edges = pl.DataFrame(dict(zip("ab", graph.node_ids[graph.edge_index], strict=True)))
    return gd.read(nodes=nodes, edges=edges, label="label")


def accuracies(name, seed):
    _, known, later = map(without_features, seen_graphs(protocol_graph(name, seed)))
    result = gd.condense(known, seed=seed)
    taught = np.equal.outer(np.where(later.train_mask, later.y, -1), later.classes())
    shares = taught.sum(0) / (taught.sum() + 1)
    predictions = (
        gd.train(result, "gcn", validation=known, seed=seed).predict(later),
        gd.train(known, "gcn", seed=seed).predict(later),
        later.classes()[(later.adjacency @ taught + shares).argmax(1)],
        later.classes()[shares.argmax()],
    )
    scored = later.test_mask & (later.y >= 0)
    scores = [100 * float((predicted == later.y)[scored].mean()) for predicted in predictions]
    return dict(zip(COLUMNS, scores, strict=True))


def main():
    records = Records("structure")
    for name in GRAPHS:
        for seed in range(SEEDS):
            records.measure({"graph": name, "seed": seed}, lambda: accuracies(name, seed))  # noqa: B023
    rows = [[name, *(records.spread(column, graph=name) for column in COLUMNS)] for name in GRAPHS]
    print(markdown(["graph", *COLUMNS], rows))


if __name__ == "__main__":
    main()
