"""What every condenser must do with every denoiser."""

import random
from dataclasses import fields

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser
from graphdecant.synthetic import community_graph

pytestmark = pytest.mark.usefixtures("brief_fits")

SHORT = {
    "gcond": {"epochs": 14},
    "gcdm": {"epochs": 14},
    "gcem": {"epochs": 8},
    "robgc": {"period": 7, "grid": 4},
}


def condense(graph, method, denoiser, size=9, inductive=True):
    return gd.condense(
        graph,
        size,
        method=Condenser.resolve(method, SHORT.get(method)),
        denoiser=denoiser and Denoiser.resolve(denoiser, SHORT.get(denoiser)),
        inductive=inductive,
    )


def assert_same(first, second, tolerance=0.0):
    for part in ("x", "adjacency"):
        arrays = (dense(getattr(graph, part)) for graph in (first, second))
        np.testing.assert_allclose(*arrays, atol=tolerance, rtol=0)


def global_random_state():
    legacy = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()


@pytest.fixture(scope="module")
def graph():
    return gd.perturb(community_graph(150, 500, 8, 3, separation=3.0), level=0.3)


@pytest.mark.parametrize("denoiser", [*Denoiser.built_in, None])
@pytest.mark.parametrize("method", Condenser.built_in)
def test_pair(graph, method, denoiser, tmp_path):
    before = global_random_state()
    result = condense(graph, method, denoiser)
    clean = result.transform(graph)
    assert global_random_state() == before
    assert (result.graph.num_nodes, result.graph.num_features) == (9, 8)
    assert set(result.graph.y) == {0, 1, 2} and result.graph.self_loops
    for made in (result.graph, clean):
        assert np.isfinite(dense(made.x)).all() and (made.adjacency.data > 0).all()
        assert (made.adjacency != made.adjacency.T).nnz == 0 and not made.adjacency.diagonal().any()
    assert set(result.transform(graph, weighted=False).edge_weight) <= {1}

    order = np.random.default_rng(0).permutation(graph.num_nodes)
    other_tests = graph.replace(y=np.where(graph.test_mask, (graph.y + 1) % 3, graph.y))
    again = condense(other_tests.subgraph(order), method, denoiser)
    assert_same(again.graph, result.graph)

    again.save(tmp_path / "result.decant")
    assert_same(
        gd.load(tmp_path / "result.decant").transform(gd.Graph(graph.adjacency, graph.x)), clean
    )

    model = gd.train(result, epochs=30, hidden=32)
    assert np.mean(model.predict(graph) == graph.y) > 0.6


@pytest.mark.parametrize("denoiser", ["robgc", "jaccard", "svd", "knn"])
def test_transform_ignores_row_order_and_storage(graph, denoiser):
    result, order = condense(graph, "random", denoiser), np.arange(graph.num_nodes)[::-1]
    clean = result.transform(graph)
    assert_same(result.transform(graph.subgraph(order)), clean.subgraph(order), 2e-3)
    assert_same(result.transform(graph.replace(x=sp.csr_array(graph.x))), clean, 2e-3)
    assert result.transform(graph.subgraph([0])).num_nodes == 1


def awkward_graphs():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((90, 4)), np.r_[np.arange(89) % 2 * 3, 7]
    return {
        "no edges": gd.Graph(None, x, y),
        "a star of zero rows": gd.Graph([[0] * 89, range(1, 90)], 0 * x, y),
        "complete": gd.Graph(np.triu_indices(90), sp.csr_array(x), y),
        "three nodes": gd.Graph([[0], [1]], x[:3], [0, 1, 2]),
        "one class": gd.Graph([[0, 1], [1, 2]], x[:9], [0] * 9),
    }


@pytest.mark.parametrize("name", awkward_graphs())
@pytest.mark.parametrize(
    ("method", "denoiser"),
    [("gcond", "robgc"), ("gcdm", "knn"), ("gcem", "svd"), ("gcem", "jaccard")],
)
def test_awkward_graphs_just_work(name, method, denoiser):
    graph = awkward_graphs()[name]
    result = condense(graph, method, denoiser, size=graph.num_classes, inductive=False)
    assert result.graph.classes().tolist() == graph.classes().tolist()
    assert np.isfinite(result.transform(graph).adjacency.data).all()


@pytest.mark.parametrize("name", ["gcond", "gcdm", "gcem", "robgc", "jaccard", "svd", "knn"])
def test_every_setting_is_checked(name):
    family = Condenser if name in Condenser.built_in else Denoiser
    for setting in fields(family.resolve(name)):
        for bad in (-1, "many", float("nan")):
            with pytest.raises(gd.InputError, match=f"{setting.name} is"):
                family.resolve(name, {setting.name: bad})
