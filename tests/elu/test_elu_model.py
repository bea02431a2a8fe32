import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant import elu_graph
from graphdecant.elu.loss import mean_entropy, pair_contrast
from graphdecant.elu.model import EluBatch, EluGCN
from graphdecant.models.gcn import GCN


@pytest.fixture(scope="module")
def model(small_graph):
    return gd.train(small_graph, "elu-gcn", epochs=30)


def test_the_branch_equals_two_layers_on_the_whole_elu_graph(model, small_graph):
    learned, network = elu_graph(model, small_graph), model.network
    full = torch.tensor(learned @ np.eye(small_graph.num_nodes, dtype=np.float32))
    x = torch.tensor(model.preparation.apply(small_graph).x)
    expected = network.lin2(full @ network.lin1(full @ x).relu())
    branch = network.elu_branch(EluBatch(None, torch.tensor(learned.groups), 0), None)
    torch.testing.assert_close(branch, expected, atol=1e-5, rtol=1e-4)


def test_the_elu_graph_links_nodes_of_one_class(model, small_graph):
    learned = elu_graph(model, small_graph)
    assert learned.elu[small_graph.train_mask].all()
    assert not learned.elu.all()
    rows, columns = learned.top(10).nonzero()
    assert np.mean(small_graph.y[rows] == small_graph.y[columns]) > 0.7


def test_without_its_two_parts_it_is_a_gcn(small_graph):
    settings = {"epochs": 10, "weight_decay": 1e-3, "dropout": 0.0}
    plain, ablated, *others = (
        gd.train(small_graph, method).predict_proba(small_graph)
        for method in (
            GCN(**settings),
            EluGCN(fusion=0, contrast=0, **settings),
            EluGCN(fusion=0, **settings),
            EluGCN(contrast=0, **settings),
        )
    )
    np.testing.assert_allclose(ablated, plain, atol=1e-5)
    assert all(np.abs(other - plain).max() > 1e-4 for other in others)


def test_the_loss_terms_equal_their_formulas():
    first, second = torch.tensor(np.random.default_rng(0).standard_normal((2, 9, 4)))
    elu = torch.arange(9) < 6
    terms = (torch.cosine_similarity(first, second) / 0.3).exp()
    pos, neg = terms[elu].mean(), terms[~elu].mean()
    torch.testing.assert_close(pair_contrast(first, second, elu, 0.3), -(pos / (pos + neg)).log())
    assert pair_contrast(first, second, torch.ones(9, dtype=bool), 0.3) == 0
    entropy = torch.distributions.Categorical(logits=first).entropy().mean()
    torch.testing.assert_close(mean_entropy(first), entropy)


@pytest.mark.parametrize("setting", [{"fusion": 1.5}, {"ridge": 0}, {"keep": 0}, {"rounds": -1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(gd.InputError, match=f"{next(iter(setting))} is"):
        EluGCN(**setting)


def test_an_elu_graph_needs_its_model_and_labels(model, small_graph):
    with pytest.raises(gd.InputError, match="model is 'auto'"):
        elu_graph(gd.train(small_graph, epochs=1), small_graph)
    with pytest.raises(gd.InputError, match="needs labels"):
        elu_graph(model, small_graph.replace(y=None))


def test_few_labels_on_citeseer_go_further_than_in_a_gcn(shared_data):
    graph = gd.read(shared_data / "graphs/citeseer.npz")
    plain, elu = (gd.train(graph, name).info["validation"]["score"] for name in ("gcn", "elu-gcn"))
    assert elu > plain + 0.02


def test_too_many_nodes_for_the_classes_are_refused(model, small_graph, monkeypatch):
    monkeypatch.setattr("graphdecant.elu.model.LARGEST_VALUES", 4 * 399)
    for call in (lambda: gd.train(small_graph, "elu-gcn"), lambda: elu_graph(model, small_graph)):
        with pytest.raises(gd.InputError, match=r"400 nodes, but .* 4 classes takes at most 399"):
            call()
