"""Networks that keep kinds and relations apart: ours, and the user's own."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch import nn
from torch_geometric import nn as pyg

import graphdecant as gd
from graphdecant._ops import blocks
from graphdecant._ops.adjacency import entry_rows
from graphdecant._ops.tensors import CPU
from graphdecant.models.custom import Custom
from graphdecant.models.rgcn import RGCN
from graphdecant.models.trainer import Trainer
from graphdecant.models.training_data import TrainingData
from graphdecant.preprocessing.task import Task


@pytest.fixture(scope="module")
def shop():
    """A user's class is whether the items bought cost more than the items returned."""
    rng = np.random.default_rng(0)
    kinds = rng.permutation(np.repeat(["user", "item"], [240, 60]))
    users, items = np.flatnonzero(kinds == "user"), np.flatnonzero(kinds == "item")
    x, chosen = rng.normal(size=(300, 2)), rng.choice(items, (2, 240, 2))
    y, turn = np.full(300, -1), rng.permutation(300) % 5
    y[users] = x[chosen[0], 0].sum(1) > x[chosen[1], 0].sum(1)
    edges = np.c_[[np.tile(users.repeat(2), 2), chosen.ravel()], rng.choice(users, (2, 100))]
    types = np.repeat(["buys", "returns", "follows"], [480, 480, 100])
    masks = {"val_mask": (turn == 3) & (y >= 0), "test_mask": (turn == 4) & (y >= 0)}
    return gd.Graph(edges, x, y, directed=True, edge_type=types, node_type=kinds, **masks)


def accuracy(model, graph):
    return np.mean((model.predict(graph) == graph.y)[graph.test_mask])


def stock_rgcn(w, graph, layers, normalise):
    """A kind's root weight is a relation of self-loops, since `RGCNConv` has one root for all."""
    kinds, x = torch.tensor(graph.kinds).long(), torch.tensor(sp.csr_array(graph.x).toarray())
    loops = [sp.diags_array((graph.kinds == k) * 1.0).tocsr() for k in range(2)]
    matrices = [*loops, *graph.relations.values()]
    edges = torch.tensor(np.concatenate([[m.indices, entry_rows(m)] for m in matrices], 1)).long()
    types = torch.repeat_interleave(torch.tensor([m.nnz for m in matrices]))
    projections = w["projection"].view(2, 2, -1)
    h = torch.einsum("nf,nfh->nh", x, projections[kinds]) + w["kind_bias"][kinds]
    conv = pyg.RGCNConv(8, 8, len(matrices), root_weight=False, bias=False)
    sums = torch.tensor(np.stack([m.sum(1) for m in matrices], 1), dtype=torch.float32)
    has, pad = (sums > 0).float(), partial(nn.functional.pad, pad=(0, 0, 2, 0))
    for k in range(layers):
        weight, (bias, slope) = w[f"convs.{k}.weight"], w[f"convs.{k}.bias"].unbind(1)
        if normalise:  # the fixed standardisation folds into the weights
            weight = weight * pad((w[f"convs.{k}.variance"] + 1e-3).rsqrt(), value=1)[..., None]
            bias = bias - (pad(w[f"convs.{k}.centre"])[:, None] @ weight)[:, 0]
        sent = torch.func.functional_call(conv, {"weight": weight}, (h, edges, types))
        sent = sent + has @ bias + sums[:, 2:].log1p() @ slope[2:]
        if normalise:
            sent = nn.functional.layer_norm(sent, [8], w[f"norms.{k}.weight"], w[f"norms.{k}.bias"])
        h = h / 2 + sent.relu()
    return h @ w["head.weight"] + w["head.bias"]


@pytest.mark.parametrize(("layers", "normalise"), [(1, False), (4, True)])
def test_rgcn_has_the_logits_and_gradients_of_stock_layers(shop, layers, normalise, monkeypatch):
    data = TrainingData.from_task(Task.build(shop))
    trainer = Trainer(RGCN(hidden=8, layers=layers, normalise=normalise), data)
    trainer.advance(3)
    network, nodes = trainer.network, np.arange(0, 300, 37)
    weights = dict(network.named_parameters())
    expected = stock_rgcn(network.state_dict(keep_vars=True), data.graph, layers, normalise)
    found = network(network.prepare(data.graph, nodes, CPU))
    torch.testing.assert_close(found, expected[nodes], atol=1e-4, rtol=1e-4)
    ours, stock = (
        torch.autograd.grad(logits.square().sum(), list(weights.values()))
        for logits in (found, expected[nodes])
    )
    torch.testing.assert_close(ours, stock, atol=1e-3, rtol=1e-3)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 200)
    torch.testing.assert_close(network.predict(data.graph, CPU), expected, atol=1e-4, rtol=1e-4)


def test_rgcn_learns_what_a_merging_network_cannot_and_that_one_says_so(shop, tmp_path):
    model = gd.train(shop, "rgcn", epochs=40)
    assert accuracy(model, shop) > 0.85 and model.info["labelled_kinds"] == ["user"]
    assert not any("merged" in note for note in model.info["notes"])
    model.save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant")
    np.testing.assert_array_equal(loaded.predict_proba(shop), model.predict_proba(shop))
    for name in ("gcn", "gcn-lpa", "elu-gcn"):
        notes = gd.train(shop, name, epochs=2).info["notes"]
        assert sum("merged the graph's relations" in note for note in notes) == 1


def test_the_default_depth_reaches_the_farthest_kind_and_back(shop):
    chain = gd.Graph([[0, 1, 2], [2, 2, 3]], np.eye(4), [0, 1, -1, -1], node_type=[0, 0, 1, 2])
    depths = [gd.train(g, "rgcn", epochs=1).info["settings"]["layers"] for g in (shop, chain)]
    assert depths[0] < depths[1] == 4


class Typed(nn.Module):
    def __init__(self, in_channels, out_channels, num_relations):
        super().__init__()
        self.conv = pyg.RGCNConv(in_channels, out_channels, num_relations)

    def forward(self, data):
        return self.conv(data.x, data.edge_index, data.edge_type)


class ByHand(nn.Module):
    """Names its own relations, and returns the users' rows alone."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        keys = [("item", name, "user") for name in ("rev_buys", "rev_returns")]
        self.conv = pyg.HeteroConv({key: pyg.SAGEConv((-1, -1), out_channels) for key in keys})

    def forward(self, x_dict, edge_index_dict):
        return self.conv(x_dict, edge_index_dict)["user"]


class TakesHeteroData(ByHand):
    def forward(self, data):
        return self.conv(data.x_dict, data.edge_index_dict)


def converted(in_channels, out_channels, metadata):
    return pyg.to_hetero(pyg.GraphSAGE(in_channels, 8, 1, out_channels), metadata)


@pytest.mark.filterwarnings("ignore:There exist node types")
@pytest.mark.parametrize("factory", [pyg.RGCNConv, Typed, ByHand, TakesHeteroData, converted])
def test_the_users_relational_module_learns_and_loads(shop, factory, tmp_path):
    model = gd.train(shop, Custom(factory, learning_rate=0.1, epochs=25))
    assert accuracy(model, shop) > 0.85
    assert model.network.state()["fingerprint"] is not None
    model.save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant", model=factory)
    np.testing.assert_array_equal(loaded.predict_proba(shop), model.predict_proba(shop))


def test_a_layer_with_too_few_relations_is_refused(shop):
    with pytest.raises(gd.InputError, match="num_relations=3, but the graph has 6"):
        gd.train(shop, partial(pyg.RGCNConv, num_relations=3))
