"""The evaluation protocol that every accuracy benchmark shares (docs/benchmarks.md)."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.nn import APPNP, GCNConv, SAGEConv, SGConv

import graphdecant as gd
from graphdecant._ops.adjacency import normalised, with_values
from graphdecant._ops.sparse import SparseMatrix, as_matrix

_BESIDE = Path(__file__).parents[2] / "shared/data/graphs"  # where the tests look (CONTRIBUTING.md)
_DEFAULT = _BESIDE if _BESIDE.is_dir() else Path(__file__).parent / "cache/graphs"
DATA = Path(os.environ.get("GRAPHDECANT_DATA", _DEFAULT))
PAPER_SIZES = {"cora": 70, "citeseer": 60, "pubmed": 30}
HIDDEN = 256
PLAIN_PYG_NODES = 500


@cache
def published(name):
    """A graph with its publisher's first split, if it has one."""
    if not (path := DATA / f"{name}.npz").exists():
        raise SystemExit(f"{path} is missing; run python -m benchmarks.graphs {name}")
    return gd.read(path)


def protocol_graph(name, seed=0):
    """Public validation and test nodes (else a random 20% each); other labelled nodes train."""
    graph = published(name)
    val, test = graph.val_mask, graph.test_mask
    if not test.any():
        rank = np.random.default_rng(seed).permutation(graph.num_nodes) / graph.num_nodes
        val, test = rank < 0.2, rank >= 0.8
    return graph.replace(train_mask=None, val_mask=val, test_mask=test)


class Stock(torch.nn.Module):
    """A two-layer network of PyG's own layers, with no dropout."""

    def __init__(self, kind, features, classes):
        super().__init__()
        self.kind = kind
        if kind == "sgc":
            self.first = SGConv(features, classes, K=2)
        else:
            layer = {"gcn": GCNConv, "sage": SAGEConv, "appnp": torch.nn.Linear}[kind]
            self.first, self.second = layer(features, HIDDEN), layer(HIDDEN, classes)
            self.spread = APPNP(K=10, alpha=0.1)

    def forward(self, data):
        edges = (data.edge_index,) if self.kind == "sage" else (data.edge_index, data.edge_weight)
        if self.kind == "sgc":
            return self.first(data.x, *edges)
        if self.kind == "appnp":
            return self.spread(self.second(self.first(data.x).relu()), *edges)
        return self.second(self.first(data.x, *edges).relu(), *edges)


def stock_accuracy(train, validation, test, kind="gcn", seed=0):
    """Test accuracy in percent of a stock network at its best of 200 epochs on validation."""
    classes = int(max(train.y.max(), validation.y.max())) + 1
    torch.manual_seed(seed)
    network = Stock(kind, train.num_features, classes)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    taught = np.flatnonzero(train.train_mask & (train.y >= 0))
    truth = torch.tensor(train.y[taught])
    if train.y_soft is not None:
        truth = train.to_pyg().y_soft[taught]
        truth = torch.nn.functional.pad(truth, (0, classes - truth.shape[1]))
    if train.num_nodes <= PLAIN_PYG_NODES and len(taught) == train.num_nodes:
        forward = partial(network, train.to_pyg())
    else:
        forward = fast_forward(network, train, taught)
    validate = _scorer(network, validation, validation.val_mask)
    best, best_weights = -1.0, None
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(forward(), truth).backward()
        optimiser.step()
        if (score := validate()) > best:
            best, best_weights = score, {k: v.clone() for k, v in network.state_dict().items()}
    network.load_state_dict(best_weights)
    return _scorer(network, test, test.test_mask)()


def result_accuracy(result, graph, kind="gcn", seed=0, *, test_graph=None, recalibrate=False):
    """`stock_accuracy` on a condensed result, with the graphs that its setting lets it see."""
    inductive = result.info["inductive"]
    validation, test = (
        seen_graphs(graph, inductive)[1],
        seen_graphs(test_graph or graph, inductive)[2],
    )
    validation = result.transform(validation)
    test = result.transform(test, recalibrate=recalibrate)
    return stock_accuracy(result.graph, validation, test, kind, seed)


def seen_graphs(graph, inductive=True):
    """The graphs to train, to validate and to test on."""
    if not inductive:
        return graph, graph, graph
    train = graph.train_mask
    return tuple(
        graph.subgraph(train | extra) for extra in (train, graph.val_mask, graph.test_mask)
    )


def _scorer(network, graph, mask):
    forward = fast_forward(network, graph, np.flatnonzero(mask & (graph.y >= 0)))
    truth = torch.tensor(graph.y[mask & (graph.y >= 0)])
    return torch.no_grad()(lambda: 100 * (forward().argmax(1) == truth).float().mean().item())


def fast_forward(network, graph, nodes):
    """A function for the stock network's logits on `nodes`, by sparse products.

    Message passing over the whole graph after every epoch would take most of a benchmark's time.
    tests/test_protocol.py shows that both ways give the same logits.
    """
    first, second = network.first, getattr(network, "second", None)
    step = normalised(graph.adjacency)
    if network.kind == "appnp":
        x, whole = as_matrix(graph.x), SparseMatrix(step)

        def appnp():
            start = logits = second((x @ first.weight.T).add_(first.bias).relu_())
            for _ in range(10):
                logits = 0.9 * (whole @ logits) + 0.1 * start
            return logits[nodes]

        return appnp
    if network.kind == "sage":
        step = graph.adjacency + sp.eye_array(graph.num_nodes) * graph.self_loops
        step = sp.csr_array(step)
        step.eliminate_zeros()
        degree = np.diff(step.indptr)
        step = with_values(step, 1 / np.repeat(degree, degree))
    near = np.union1d(nodes, step[nodes].indices)
    far = np.union1d(near, step[near].indices)
    outer, inner = SparseMatrix(step[nodes][:, near]), SparseMatrix(step[near][:, far])
    x = as_matrix(graph.x[far])
    if network.kind == "sgc":
        return lambda: outer @ (inner @ (x @ first.lin.weight.T)) + first.lin.bias
    if network.kind == "gcn":

        def gcn():
            hidden = (inner @ (x @ first.lin.weight.T)).add_(first.bias).relu_()
            return outer @ second.lin(hidden) + second.bias

        return gcn
    own, own_rows = as_matrix(graph.x[near]), np.searchsorted(near, nodes)

    def sage():
        hidden = inner @ (x @ first.lin_l.weight.T) + own @ first.lin_r.weight.T
        hidden = hidden.add_(first.lin_l.bias).relu_()
        return second.lin_l(outer @ hidden) + second.lin_r(hidden[own_rows])

    return sage
