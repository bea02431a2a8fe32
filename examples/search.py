"""Search over PyG's networks, a module of your own and their training settings.

python examples/search.py [GRAPH] uses a generated graph unless a file is given. It writes
search.html, and keeps its runs in the folder search-runs, from which a second call resumes.
"""

import sys
from itertools import product
from pathlib import Path

import torch
from torch_geometric.nn import GAT, GCN, GraphSAGE, SAGEConv

import graphdecant as gd
from graphdecant.synthetic import community_graph


class Residual(torch.nn.Module):
    def __init__(self, in_channels, out_channels, hidden_channels, num_layers, dropout):
        super().__init__()
        self.first = torch.nn.Linear(in_channels, hidden_channels)
        layers = [SAGEConv(hidden_channels, hidden_channels) for _ in range(num_layers)]
        self.layers, self.dropout = torch.nn.ModuleList(layers), torch.nn.Dropout(dropout)
        self.head = torch.nn.Linear(hidden_channels, out_channels)

    def forward(self, x, edge_index):
        x = self.first(x)
        for layer in self.layers:
            x = x + self.dropout(layer(x, edge_index).relu())
        return self.head(x)


def main(graph, folder=Path(), epochs=150):
    candidates = {
        f"{module.__name__}, rate {rate}, dropout {dropout}": {
            "model": module,
            "hidden_channels": 32,  # these three go to the module
            "num_layers": 2,
            "dropout": dropout,
            "learning_rate": rate,
            "epochs": epochs,
            "patience": 30,
        }
        for module, rate, dropout in product(
            (GCN, GraphSAGE, GAT, Residual), (0.005, 0.02), (0, 0.3)
        )
    }
    candidates["built-in deep"] = {"model": "deep", "epochs": epochs}
    found = gd.search(graph, candidates, checkpoint=folder / "search-runs")
    found.to_html(folder / "search.html")
    print(found)
    return found


if __name__ == "__main__":
    main(gd.read(sys.argv[1]) if len(sys.argv) > 1 else community_graph(5000, 20000))
