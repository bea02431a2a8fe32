"""Every method takes a graph of read-only maps, also while passes give such maps themselves."""

import numpy as np
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant._blockwise.files import mapped
from graphdecant._blockwise.workspace import open_workspace
from graphdecant._ops.tensors import dense
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.synthetic import community_graph
from graphdecant.synthetic.noise import KINDS, prbcd

pytestmark = pytest.mark.usefixtures("brief_fits")


def condensed(method, settings):
    method = Condenser.resolve(method, {"epochs": 2} | settings)
    return lambda graph: [gd.condense(graph, 6, method=method, denoiser=None).graph.x]


def denoised(denoiser, settings):
    def job(graph):
        result = gd.condense(
            graph, 6, method="random", denoiser=Denoiser.resolve(denoiser, settings)
        )
        return [result.transform(graph).adjacency]

    return job


def predicted(name):
    def job(graph):
        network = Architecture.resolve(name, {"epochs": 2, "dropout": 0.0})
        model = gd.train(graph, network)
        learned = [gd.elu_graph(model, graph).rows] if name == "elu-gcn" else []
        return [model.predict_proba(graph), *learned]

    return job


def perturbed(kind):
    def job(graph):
        noisy = gd.perturb(graph, kind)
        return [noisy.adjacency, noisy.x, noisy.y]

    return job


def evaluated(graph):
    model = Architecture.resolve("gcn", {"epochs": 2})
    return [gd.evaluate(graph, 6, seeds=1, model=model, denoiser=None).runs["accuracy"].to_numpy()]


JOBS = {
    **{name: condensed(name, {}) for name in ("gcond", "gcdm", "gcem")},
    "gcond with a GCN": condensed("gcond", {"relay": "gcn"}),
    "robgc": denoised("robgc", {"grid": 3}),
    "robgc on all pairs": denoised("robgc", {"grid": 3, "hops": None}),
    "jaccard": denoised("jaccard", {}),
    "svd": denoised("svd", {"rank": 5}),
    "knn": denoised("knn", {"neighbours": 2}),
    **{name: predicted(name) for name in ("gat", "gprgnn", "pcnet", "gcn-lpa", "elu-gcn")},
    **{f"noise {kind}": perturbed(kind) for kind in KINDS},
    "evaluate": evaluated,
}


@pytest.fixture(scope="module", params=["dense", "sparse"])
def graphs(request, tmp_path_factory):
    """The same graph in memory and as maps."""
    folder = tmp_path_factory.mktemp("mapped") / "arrays"
    folder.mkdir()
    graph = community_graph(120, 400, 8 if request.param == "dense" else 140, 3)
    if request.param == "sparse":
        graph = graph.replace(x=sp.csr_array(graph.x * (graph.x > 1)))

    def as_maps(name, value):
        if sp.issparse(value):
            parts = (
                as_maps(f"{name}-{p}", getattr(value, p)) for p in ("data", "indices", "indptr")
            )
            return sp.csr_array(tuple(parts), shape=value.shape)
        np.save(folder / f"{name}.npy", value)
        return mapped(folder / f"{name}.npy")

    arrays = {k: v for k, v in vars(graph).items() if isinstance(v, np.ndarray) or sp.issparse(v)}
    return graph, graph.derive(**{name: as_maps(name, value) for name, value in arrays.items()})


@pytest.mark.parametrize("name", JOBS)
def test_maps_give_what_memory_gives(name, graphs, monkeypatch):
    monkeypatch.setattr(prbcd, "SMALLEST_BLOCK", 0)
    monkeypatch.setattr(prbcd, "TRAINING_EPOCHS", 5)
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 700)
    in_memory, stored = graphs
    expected = JOBS[name](in_memory)
    with open_workspace(stored, memory="1MiB"):
        found = JOBS[name](stored)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(dense(one), dense(other), atol=1e-5)
