"""Train a stock PyG model on the condensed graph, and run it on the whole noisy one.

python examples/stock_pyg.py [GRAPH] uses a generated graph unless a file with a split is given.
"""

import sys

import torch
from torch_geometric.nn import GCN

import graphdecant as gd
from graphdecant.synthetic import community_graph


def main(graph):
    result = gd.condense(graph)
    small = result.graph.to_pyg()
    # The network must see graphs that are scaled and denoised as its training graph was.
    whole = result.transform(graph.to_pyg())

    torch.manual_seed(0)
    network = GCN(small.num_features, 256, num_layers=2, out_channels=small.y_soft.shape[1])
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(200):
        optimiser.zero_grad()
        logits = network(small.x, small.edge_index, small.edge_weight)
        torch.nn.functional.cross_entropy(logits, small.y_soft).backward()
        optimiser.step()

    with torch.no_grad():
        predicted = network(whole.x, whole.edge_index, whole.edge_weight).argmax(1)
    accuracy = float((predicted == whole.y)[whole.test_mask].float().mean())
    print(f"trained on {small.num_nodes} nodes of {whole.num_nodes}: test accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main(
        gd.read(sys.argv[1]) if len(sys.argv) > 1 else gd.perturb(community_graph(), "random", 1.0)
    )
