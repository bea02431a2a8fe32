"""The user's own modules, in the forms in which people write them."""

import json
import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as pyg

import graphdecant as gd
from graphdecant.models.custom import Custom
from graphdecant.synthetic import community_graph

SIZES = {"hidden_channels": 16, "num_layers": 2}
SAGE = partial(pyg.GraphSAGE, **SIZES)


class Tutorial(nn.Module):
    """Takes a `Data`, caches its graph, drops out in place and returns log-probabilities."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv1 = pyg.GCNConv(in_channels, 16, cached=True)
        self.conv2 = pyg.GCNConv(16, out_channels, cached=True)

    def forward(self, data):
        assert data.y is None
        x = nn.functional.dropout(data.x, 0.2, self.training, inplace=True)
        return self.conv2(self.conv1(x, data.edge_index).relu(), data.edge_index).log_softmax(1)


class Lazy(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.head = pyg.SAGEConv(-1, 16), nn.LazyLinear(out_channels)

    def forward(self, features, adj_t):
        return self.head(self.conv(features, adj_t).relu())


class EdgeAttributes(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = pyg.TransformerConv(in_channels, out_channels, edge_dim=1)

    def forward(self, edge_index, edge_attr, x):
        return self.conv(x, edge_index, edge_attr)


def sequential(in_channels, out_channels):
    layers = [(pyg.GCNConv(in_channels, 16), "x, edge_index -> x"), nn.ReLU()]
    return pyg.Sequential("x, edge_index", [*layers, nn.Linear(16, out_channels)])


FACTORIES = {
    "partial": SAGE,
    "batch norm and dropout": partial(pyg.GCN, **SIZES, norm="batch_norm", dropout=0.3),
    "attention dropout": partial(pyg.GAT, **SIZES, heads=2, dropout=0.2),
    "a layer": pyg.GCNConv,
    "PyG's MLP": partial(pyg.MLP, **SIZES),
    "x alone": lambda in_channels, out_channels: nn.Sequential(
        nn.Linear(in_channels, 16), nn.RReLU(), nn.AlphaDropout(0.1), nn.Linear(16, out_channels)
    ),
    "PyG's Sequential": sequential,
    "a Data": Tutorial,
    "lazy": Lazy,
    "edge attributes": EdgeAttributes,
}


@pytest.fixture(scope="module")
def graph():
    return community_graph(300, 1500, 16, 3, homophily=0.9, separation=2.0)


@pytest.fixture(scope="module")
def result(graph):
    return gd.condense(graph, 30, denoiser=None)


@pytest.mark.parametrize("name", FACTORIES)
def test_a_module_learns_repeats_saves_and_loads(name, graph, result, tmp_path):
    factory, before = FACTORIES[name], torch.get_rng_state()
    model, again, other = (
        gd.train(result, factory, validation=graph, epochs=40, seed=seed) for seed in (0, 0, 1)
    )
    predicted = model.predict(graph)
    assert np.mean((predicted == graph.y)[graph.test_mask]) > 0.65
    assert model.info["validation"]["score"] == np.mean((predicted == graph.y)[graph.val_mask])
    probabilities = model.predict_proba(graph)
    np.testing.assert_array_equal(again.predict_proba(graph), probabilities)
    assert not np.array_equal(other.predict_proba(graph), probabilities)
    json.dumps(model.info, allow_nan=False)
    model.save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant", model=factory)
    np.testing.assert_array_equal(loaded.predict_proba(graph), probabilities)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_whole_graph_trains_it_under_given_settings_and_hands_it_back(graph):
    model = gd.train(graph, Custom(SAGE, learning_rate=0.02, weight_decay=0), epochs=30)
    assert model.info["model"] == "GraphSAGE"
    assert model.info["settings"].items() >= {("learning_rate", 0.02), ("epochs", 30)}
    data = model.preparation.apply(graph).to_pyg()
    own = model.network.module(data.x, data.edge_index).argmax(1).numpy()
    np.testing.assert_array_equal(own, model.predict(graph))
    assert np.mean((own == graph.y)[graph.test_mask]) > 0.85


@pytest.mark.parametrize(("factory", "reads"), [(partial(pyg.GCN, **SIZES), True), (SAGE, False)])
def test_edge_weights_reach_the_modules_that_read_them(factory, reads, graph):
    model = gd.train(graph, factory, epochs=3)
    weighted = graph.replace(edge_weight=np.random.default_rng(0).uniform(0.1, 1, graph.num_edges))
    assert np.allclose(model.predict_proba(weighted), model.predict_proba(graph)) != reads


def test_another_thread_draws_undisturbed_and_disturbs_nothing(graph):
    drawn = []

    class Interrupted(Tutorial):
        def forward(self, data):
            thread = threading.Thread(target=lambda: drawn.append(torch.rand(1).item()))
            thread.start()
            thread.join()
            return super().forward(data)

    with torch.random.fork_rng():
        torch.manual_seed(5)
        model = gd.train(graph, Interrupted, epochs=3)
        torch.manual_seed(5)
        assert drawn == [torch.rand(1).item() for _ in drawn]
    for name, weight in gd.train(graph, Tutorial, epochs=3).weights.items():
        np.testing.assert_array_equal(model.weights[name], weight)


def test_loading_needs_the_same_module_handed_back(graph, tmp_path):
    path = tmp_path / "m.decant"
    gd.train(graph, SAGE, epochs=2).save(path)
    for factory, message in [
        (None, r"weights of a torch_geometric\..*\.GraphSAGE, .* load\(path, model=...\)"),
        (partial(SAGE, hidden_channels=8), "does not fit the saved weights: size mismatch"),
        (Tutorial, "does not fit the saved weights: Missing key"),
        (partial(SAGE, aggr="max"), "computes other outputs"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.load(path, model=factory)
    gd.train(graph, "gcn", epochs=2).save(path)
    with pytest.raises(gd.InputError, match="built-in 'gcn'; leave model out"):
        gd.load(path, model=SAGE)


class NeedsPositions(pyg.GCNConv):
    def forward(self, x, edge_index, pos): ...


SHARED = nn.Linear(16, 3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SHARED, {}, "Linear that is already built; pass what builds one"),
        (pyg.GraphSAGE, {}, "missing a required argument: 'hidden_channels'"),
        (nn.Linear, {}, "callable with just in_channels= and out_channels="),
        (7, {}, "model is 7; choose from"),
        (lambda **sizes: None, {}, "returned a NoneType; expected an nn.Module"),
        (lambda **sizes: SHARED, {}, "the same module at each call"),
        (lambda **sizes: nn.ReLU(), {}, "no parameter to train"),
        (lambda **sizes: nn.Linear(16, 5), {}, r"\(300, 5\); expected logits of shape \(300, 3\)"),
        (lambda **sizes: nn.GRU(16, 3), {}, "returned a tuple"),
        (NeedsPositions, {}, "forward needs 'pos'"),
        (SAGE, {"hidden": 8}, "hidden is for built-in networks"),
    ],
)
def test_mistakes_are_named(model, options, message, graph):
    with pytest.raises(gd.InputError, match=message):
        gd.train(graph, model, **options)
