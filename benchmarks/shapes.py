"""The generated graphs of the speed benchmarks, and how hard they are (docs/benchmarks.md).

python -m benchmarks.shapes [SHAPE ...] [--scale 1] [--device cpu]
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import torch

import graphdecant as gd
from benchmarks.records import markdown
from graphdecant._ops.tensors import csr_tensor
from graphdecant.synthetic import community_arrays

HUB_TAIL = 1.6


class Shape(NamedTuple):
    """`separation` is set so that a GCN on the whole graph scores 70 to 85%."""

    nodes: int
    edges: int
    features: int
    classes: int
    condensed: int
    separation: float

    def arrays(self, scale=1.0):
        sizes = round(self.nodes * scale), round(self.edges * scale), self.features, self.classes
        return community_arrays(*sizes, separation=self.separation, tail=HUB_TAIL)


SHAPES = {
    "arxiv": Shape(169_343, 1_170_000, 128, 40, 454, 0.9),
    "products": Shape(2_400_000, 62_000_000, 100, 47, 470, 0.22),
    "10M": Shape(10_000_000, 100_000_000, 128, 40, 454, 0.6),
}


def whole_graph_gcn(graph, epochs=200, device="cpu", sparse=False):
    """A stock GCN-256's test accuracy at its best epoch, and the median seconds of an epoch.

    `sparse` hands PyG a CSR adjacency and lets it keep Â, which is its fastest setting.
    """
    from benchmarks.protocol import Stock

    torch.manual_seed(0)
    network, data = Stock("gcn", graph.num_features, graph.num_classes), graph.to_pyg()
    if sparse:
        data.edge_index, data.edge_weight = csr_tensor(graph.adjacency), None
        network.first.cached = network.second.cached = True
    network, data = network.to(device), data.to(device)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    scores, seconds = [], []
    for _ in range(epochs):
        start = time.perf_counter()
        optimiser.zero_grad()
        logits = network(data)
        loss = torch.nn.functional.cross_entropy(logits[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimiser.step()
        seconds.append(time.perf_counter() - start)
        # Without dropout, the training pass already gives the logits to validate.
        right = (logits.argmax(1) == data.y).float()
        scores.append([100 * right[mask].mean().item() for mask in (data.val_mask, data.test_mask)])
    return max(scores, key=lambda pair: pair[0])[1], float(np.median(seconds))


def held_out_accuracy(graph, predicted):
    return 100 * (predicted == graph.y)[graph.test_mask].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["arxiv"], metavar="SHAPE")
    parser.add_argument("--scale", type=float, default=1, help="times the nodes and the edges")
    parser.add_argument("--device", default="cpu")
    options, rows = parser.parse_args(), []
    for name in options.shapes:
        graph, device = gd.Graph(**SHAPES[name].arrays(options.scale)), options.device
        result = gd.condense(graph, SHAPES[name].condensed, device=device)
        model = gd.train(result, "gcn", validation=graph, device=device)
        ours = held_out_accuracy(graph, model.predict(graph, device=device))
        whole = whole_graph_gcn(graph, device=device, sparse=True)[0]
        hub = np.diff(graph.adjacency.indptr).max()
        rows.append([name, f"{graph.num_nodes:,}", f"{hub:,}", f"{whole:.1f}", f"{ours:.1f}"])
    print(markdown(["shape", "nodes", "largest degree", "whole-graph GCN", "condensed"], rows))


if __name__ == "__main__":
    main()
