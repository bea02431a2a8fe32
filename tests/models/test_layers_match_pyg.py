"""Each network, on a receptive field, gives the logits and gradients of PyG's stock layers.

Where PyG has no layer, the dense formula stands in.
"""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import nn
from torch_geometric.utils import softmax, to_dense_adj

from graphdecant._ops.tensors import CPU
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.fit import fit
from graphdecant.models.gcn_lpa import edge_keys
from graphdecant.models.lesson import Lesson
from graphdecant.pipeline.train import train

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


def gat(w, data):
    for name in ("first", "second"):
        _, heads, width = w[f"{name}_att_src"].shape
        own = {key: w[f"{name}_{key}"] for key in ("att_src", "att_dst", "bias")}
        layer = nn.GATConv(len(w[name]), width, heads)
        logits = call(layer, own | {"lin.weight": w[name].T}, data.x, data.edge_index)
        data.x = torch.nn.functional.elu(logits)
    return logits


def looped(data):
    return to_dense_adj(data.edge_index, None, data.edge_weight, NODES)[0].fill_diagonal_(1)


def scaled(data, power):
    scale = looped(data).sum(1) ** -power
    return scale[:, None] * looped(data) * scale


def gprgnn(w, data):
    powers = (scaled(data, 0.5).matrix_power(k) for k in range(11))
    return sum(share * power for share, power in zip(w["hop_weights"], powers, strict=True)) @ mlp(
        w, data
    )


def pcnet(w, data):
    """The Poisson-Charlier series sums to (I − L)ᵏ exp(tL)."""
    z = (data.x @ w["first"] + w["first_bias"]) @ w["second"] + w["second_bias"]
    eye = torch.eye(NODES)
    laplacian = 1.3 * eye - scaled(data, 0.45)
    heat = torch.matrix_exp(SETTINGS["pcnet"]["heat"] * laplacian)
    terms = (w["filter"][k] * (eye - laplacian).matrix_power(k) @ heat for k in range(1, 7))
    return w["filter"][0] * z + sum(terms) @ z


SETTINGS = {"pcnet": {"heat": 0.2, "terms": 14}}
STOCK = {f.__name__: f for f in (gcn, sage, sgc, mlp, appnp, gat, gprgnn, pcnet)}


@pytest.mark.parametrize("nodes", [np.arange(NODES), np.array([2, 11, 30, 58])], ids=["all", "few"])
@pytest.mark.parametrize(("sparse", "self_loops"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("name", "hidden"), [*((name, 16) for name in STOCK), ("appnp", 2), ("gprgnn", 2)]
)
def test_equals_the_stock_layers(name, hidden, sparse, self_loops, nodes):
    graph = random_graph(sparse, self_loops)
    lesson = Lesson(graph, None, CLASSES, False, "accuracy", 0, CPU)
    architecture = Architecture.resolve(name, {"hidden": hidden} | SETTINGS.get(name, {})).settled(
        lesson
    )
    rng = np.random.default_rng(1)
    weights = {
        key: torch.tensor(rng.normal(0, 0.4, start.shape), dtype=torch.float32, requires_grad=True)
        for key, start in architecture.initial(lesson, rng).items()
    }
    ours = architecture.bind(weights, graph, nodes, CPU).run(None)
    stock = STOCK[name](weights, graph.to_pyg())[nodes]
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(z.sin().sum(), list(weights.values())) for z in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_gat_in_blocks_equals_gat_at_once(monkeypatch):
    graph = random_graph(False, False)
    model = train(graph, "gat", epochs=3)
    whole = model.predict_proba(graph)
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 50)
    np.testing.assert_allclose(model.predict_proba(graph), whole, atol=1e-5)


def test_gcn_without_self_loops_keeps_them_on_isolated_nodes_only():
    graph = random_graph(False, False)
    links = Architecture.resolve("gcn", {"self_loops": False}).links(graph).toarray()
    lonely = graph.adjacency.sum(1) == 0
    np.testing.assert_array_equal(links, graph.adjacency.toarray() + np.diag(lonely))


def test_gcn_lpa_equals_pyg_on_the_softmax_of_its_edge_logits():
    graph = random_graph(False, True)
    lesson = Lesson(graph, None, CLASSES, False, "accuracy", 0, CPU)
    architecture = Architecture.resolve("gcn-lpa").settled(lesson)
    w = fit(dataclasses.replace(architecture, epochs=20), lesson).weights
    assert w["edge_logits"].std() > 0.01
    moved = [w[name].requires_grad_() for name in ("edge_logits", "first")]
    ours = architecture.bind(w, graph, np.arange(NODES), CPU).run(None)

    data = graph.to_pyg()
    keys = torch.tensor(edge_keys(architecture.links(graph), graph.x))
    logits = w["edge_logits"][torch.searchsorted(w["edge_keys"], keys)] + data.edge_weight.log()
    shares, x = softmax(logits, data.edge_index[0]), data.x
    for name in ("first", "second"):
        layer = nn.GCNConv(*w[name].shape, normalize=False)
        own = {"lin.weight": w[name].T, "bias": w[f"{name}_bias"]}
        stock = call(layer, own, x, data.edge_index.flip(0), shares)
        x = stock.relu()
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(z.sin().sum(), moved) for z in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
