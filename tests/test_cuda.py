"""Every method on a GPU, against itself on the CPU. Skipped where there is none."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant._ops import blocks, neighbours
from graphdecant._ops import propagation as smoothing
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.synthetic import community_graph

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA GPU")

# Rounding differs between the devices, and training amplifies it.
ACCURACY_GAP = 0.06


@pytest.fixture(scope="module", params=["dense", "words"])
def graph(request):
    made = community_graph(1500, 5000, 16 if request.param == "dense" else 300, 4, separation=2.5)
    return made if request.param == "dense" else made.replace(x=sp.csr_array(made.x > 1.3))


def on_gpu(job):
    """The job's value, once it has been seen to use the GPU."""
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    value = job()
    assert torch.cuda.memory_stats().get("allocation.all.allocated", 0) > before
    return value


def accuracy(model, graph, device):
    return (model.predict(graph, device=device) == graph.y)[graph.test_mask].mean()


def check_condensing(graph, tmp_path, **options):
    on_gpu(lambda: gd.condense(graph, device="cuda", **options)).save(tmp_path / "a.decant")
    ours, reference = gd.load(tmp_path / "a.decant"), gd.condense(graph, **options)
    found = accuracy(gd.train(ours, validation=graph, device="cuda"), graph, "cuda")
    assert found > accuracy(gd.train(reference, validation=graph), graph, "cpu") - ACCURACY_GAP


@pytest.mark.parametrize("method", Condenser.built_in)
def test_condensers(graph, method, tmp_path):
    check_condensing(graph, tmp_path, method=method, inductive=True)


@pytest.mark.parametrize("denoiser", Denoiser.built_in)
def test_denoisers(graph, denoiser, tmp_path):
    check_condensing(graph, tmp_path, denoiser=denoiser)


def test_few_and_wrong_labels_on_weighted_edges(graph, tmp_path):
    weights = np.random.default_rng(0).lognormal(size=graph.num_edges)
    few = graph.train_mask & (np.arange(graph.num_nodes) < 300)
    check_condensing(graph.replace(train_mask=few, edge_weight=weights), tmp_path)
    check_condensing(gd.perturb(graph, "labels", 0.3), tmp_path)


def test_the_steps_for_large_graphs(graph, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 20_000)
    monkeypatch.setattr(blocks, "GPU_FACTOR", 1)
    monkeypatch.setattr(smoothing, "LARGE_GRAPH", 100)
    for name in ("EXACT_ROWS", "WHOLE_TREE_ROWS", "CELL_ROWS"):
        monkeypatch.setattr(neighbours, name, 600)
    check_condensing(graph, tmp_path, memory="1MB")


@pytest.mark.parametrize("name", Architecture.built_in)
def test_models(graph, name):
    model = on_gpu(lambda: gd.train(graph, name, epochs=60, device="cuda"))
    probabilities = on_gpu(lambda: model.predict_proba(graph, device="cuda"))
    np.testing.assert_allclose(probabilities, model.predict_proba(graph), atol=1e-3)
    reference = accuracy(gd.train(graph, name, epochs=60), graph, "cpu")
    assert accuracy(model, graph, "cuda") > reference - ACCURACY_GAP


@pytest.mark.parametrize("options", [{}, {"recalibrate": True}])
def test_transform(graph, options):
    result = gd.condense(graph)
    found = on_gpu(lambda: result.transform(graph, device="cuda", **options)).adjacency
    expected = result.transform(graph, **options).adjacency
    assert abs(found - expected).sum() <= 0.01 * expected.sum()


def test_audit(graph):
    for audited in (graph, graph.replace(y=None, train_mask=None)):
        found, expected = on_gpu(lambda g=audited: gd.audit(g, device="cuda")), gd.audit(audited)
        assert (found.edges["trust"] - expected.edges["trust"]).abs().mean() < 0.01


def test_a_checkpoint_resumes(graph, tmp_path):
    options = {"method": "gcdm", "denoiser": "robgc", "checkpoint": tmp_path / "c.decant"}
    first, again = (gd.condense(graph, device="cuda", **options) for _ in range(2))
    np.testing.assert_array_equal(first.graph.x, again.graph.x)
