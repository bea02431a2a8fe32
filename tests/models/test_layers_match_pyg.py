"""Each network, on a receptive field, gives the logits and gradients of PyG's stock layers.

Where PyG has no layer, the dense formula stands in.
"""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import nn
from torch_geometric.utils import softmax, to_dense_adj

from graphdecant._ops.tensors import CPU
from graphdecant.data.graph import Graph
from graphdecant.data.target import Classification
from graphdecant.models.base import Architecture
from graphdecant.models.gcn_lpa import edge_keys
from graphdecant.models.trainer import fit
from graphdecant.models.training_data import TrainingData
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


def linear(w, name, prefix="lin."):
    return {f"{prefix}weight": w[f"{name}.weight"].T, f"{prefix}bias": w[f"{name}.bias"]}


def gcn_conv(w, name, *inputs, **options):
    weight = w[f"{name}.weight"]
    own = {"lin.weight": weight.T, "bias": w[f"{name}.bias"]}
    return call(nn.GCNConv(*weight.shape, **options), own, *inputs)


def affine(w, name, x):
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def gcn(w, data):
    edges = data.edge_index, data.edge_weight
    return gcn_conv(w, "lin2", gcn_conv(w, "lin1", data.x, *edges).relu(), *edges)


def deep(w, data):
    x = data.x
    for name in ("layers.0", "layers.1", "layers.2"):
        mixed = gcn_conv(w, f"{name}.conv", x, data.edge_index, data.edge_weight)
        norm = w[f"{name}.norm.weight"], w[f"{name}.norm.bias"]
        x = torch.layer_norm(mixed + affine(w, f"{name}.skip", x), norm[0].shape, *norm).relu()
    return affine(w, "head", x)


def gin(w, data):
    def layer(first, second, x):
        conv = nn.GINConv(lambda rows: affine(w, second, affine(w, first, rows).relu()))
        return conv(x, data.edge_index)

    return layer("lin3", "lin4", layer("lin1", "lin2", data.x).relu())


def sage(w, data):
    for k in (1, 2):
        own = linear(w, f"lin{k}", "lin_l.") | {"lin_r.weight": w[f"root{k}"].T}
        logits = call(nn.SAGEConv(*w[f"root{k}"].shape), own, data.x, data.edge_index)
        data.x = logits.relu()
    return logits


def sgc(w, data):
    layer = nn.SGConv(FEATURES, CLASSES, K=2)
    return call(layer, linear(w, "lin"), data.x, data.edge_index, data.edge_weight)


def mlp(w, data):
    return affine(w, "lin2", affine(w, "lin1", data.x).relu())


def appnp(w, data):
    return nn.APPNP(K=10, alpha=0.1)(mlp(w, data), data.edge_index, data.edge_weight)


def gat(w, data):
    for name in ("conv1", "conv2"):
        _, heads, width = w[f"{name}.att_src"].shape
        own = {key: w[f"{name}.{key}"] for key in ("att_src", "att_dst")}
        own |= {"lin.weight": w[f"{name}.lin.weight"].T, "bias": w[f"{name}.lin.bias"]}
        logits = call(nn.GATConv(data.num_features, width, heads), own, data.x, data.edge_index)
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
    z = affine(w, "lin2", affine(w, "lin1", data.x))
    eye = torch.eye(NODES)
    laplacian = 1.3 * eye - scaled(data, 0.45)
    heat = torch.matrix_exp(SETTINGS["pcnet"]["heat"] * laplacian)
    terms = (w["filter"][k] * (eye - laplacian).matrix_power(k) @ heat for k in range(1, 7))
    return w["filter"][0] * z + sum(terms) @ z


SETTINGS = {"pcnet": {"heat": 0.2, "terms": 14}}
STOCK = {f.__name__: f for f in (gcn, sage, sgc, mlp, appnp, gat, gin, deep, gprgnn, pcnet)}


@pytest.mark.parametrize("nodes", [np.arange(NODES), np.array([2, 11, 30, 58])], ids=["all", "few"])
@pytest.mark.parametrize(("sparse", "self_loops"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("name", "hidden"), [*((name, 16) for name in STOCK), ("appnp", 2), ("gprgnn", 2), ("pcnet", 2)]
)
def test_equals_the_stock_layers(name, hidden, sparse, self_loops, nodes):
    graph = random_graph(sparse, self_loops)
    settings = {"hidden": hidden, "dropout": 0.0, "input_dropout": 0.0} | SETTINGS.get(name, {})
    rng = np.random.default_rng(1)
    network = Architecture.resolve(name, settings).build(FEATURES, CLASSES, rng)
    weights = dict(network.named_parameters())
    for weight in weights.values():
        weight.data = torch.tensor(rng.normal(0, 0.4, weight.shape), dtype=torch.float32)
    ours = network(network.prepare(graph, nodes, CPU))
    stock = STOCK[name](weights, graph.to_pyg())[nodes]
    torch.testing.assert_close(network.predict(graph, CPU, nodes), stock, atol=1e-4, rtol=1e-4)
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
    training = TrainingData(graph, None, Classification(CLASSES), False, 0, CPU)
    architecture = Architecture.resolve("gcn-lpa", {"epochs": 20})
    network = fit(architecture, training).network.requires_grad_()
    w = network.state_dict(keep_vars=True)
    assert w["edge_logits"].std() > 0.01
    moved = [w["edge_logits"], w["lin1.weight"]]
    ours = network(network.prepare(graph, np.arange(NODES), CPU))

    data = graph.to_pyg()
    keys = torch.tensor(edge_keys(architecture.links(graph), graph.x))
    logits = w["edge_logits"][torch.searchsorted(w["edge_keys"], keys)] + data.edge_weight.log()
    shares, x = softmax(logits, data.edge_index[0]), data.x
    for name in ("lin1", "lin2"):
        stock = gcn_conv(w, name, x, data.edge_index.flip(0), shares, normalize=False)
        x = stock.relu()
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(z.sin().sum(), moved) for z in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
