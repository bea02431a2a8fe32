"""Each network, on a receptive field, gives the logits and gradients of PyG's stock layers."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import nn

from graphdecant.graph import Graph
from graphdecant.kernels.tensors import CPU
from graphdecant.models.base import Architecture
from graphdecant.models.lesson import Lesson

NODES, FEATURES, CLASSES = 60, 12, 3


def random_graph(sparse, self_loops):
    """Weighted, and the last five nodes are isolated."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((NODES, FEATURES))
    if sparse:
        x = sp.csr_array(x * (rng.random(x.shape) < 0.15))
    edges = rng.integers(0, NODES - 5, (2, 70))
    graph = Graph(edges, x, np.arange(NODES) % CLASSES, edge_weight=rng.uniform(0.1, 3, 70))
    return graph.derive(self_loops=self_loops)


def call(layer, parameters, *inputs):
    return torch.func.functional_call(layer, parameters, inputs)


def gcn(w, data):
    for name in ("first", "second"):
        layer = nn.GCNConv(*w[name].shape)
        own = {"lin.weight": w[name].T, "bias": w[f"{name}_bias"]}
        logits = call(layer, own, data.x, data.edge_index, data.edge_weight)
        data.x = logits.relu()
    return logits


def sage(w, data):
    for name in ("first", "second"):
        own = {
            "lin_l.weight": w[name].T,
            "lin_l.bias": w[f"{name}_bias"],
            "lin_r.weight": w[f"{name}_own"].T,
        }
        logits = call(nn.SAGEConv(*w[name].shape), own, data.x, data.edge_index)
        data.x = logits.relu()
    return logits


def sgc(w, data):
    own = {"lin.weight": w["weight"].T, "lin.bias": w["bias"]}
    return call(nn.SGConv(FEATURES, CLASSES, K=2), own, data.x, data.edge_index, data.edge_weight)


def mlp(w, data):
    return (data.x @ w["first"] + w["first_bias"]).relu() @ w["second"] + w["second_bias"]


def appnp(w, data):
    return nn.APPNP(K=10, alpha=0.1)(mlp(w, data), data.edge_index, data.edge_weight)


STOCK = {"gcn": gcn, "sage": sage, "sgc": sgc, "mlp": mlp, "appnp": appnp}


@pytest.mark.parametrize("nodes", [np.arange(NODES), np.array([2, 11, 30, 58])], ids=["all", "few"])
@pytest.mark.parametrize(("sparse", "self_loops"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("name", STOCK)
def test_equals_the_stock_layers(name, sparse, self_loops, nodes):
    graph = random_graph(sparse, self_loops)
    lesson = Lesson(graph, None, CLASSES, False, "accuracy", 0, CPU)
    architecture = Architecture.resolve(name, {"hidden": 16}).settled(lesson)
    rng = np.random.default_rng(1)
    weights = {
        key: torch.tensor(rng.normal(0, 0.4, start.shape), dtype=torch.float32, requires_grad=True)
        for key, start in architecture.initial(lesson, rng).items()
    }
    ours = architecture.bind(weights, graph, nodes, CPU).run(None)
    stock = STOCK[name](weights, graph.to_pyg())[nodes]
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    slopes = [torch.autograd.grad(z.sin().sum(), list(weights.values())) for z in (ours, stock)]
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)
