import numpy as np
import pytest
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant.denoisers.posterior import tuning
from graphdecant.denoisers.posterior.trust import fit_task_trust
from graphdecant.denoisers.posterior.weighting import EdgeWeighting
from graphdecant.preprocessing.task import Task

WEIGHTINGS = [
    EdgeWeighting(),
    EdgeWeighting(gain=0.0),
    EdgeWeighting(4.0, 0.5, -2.0, 0.07, 0.5),
    EdgeWeighting(0.1, 1.0, 2.0, 0.2, 0.0),
]


@pytest.fixture(scope="module", params=["unweighted", "weighted"])
def scored(request, small_graph):
    weights = np.random.default_rng(0).lognormal(size=small_graph.num_edges)
    graph = small_graph.replace(edge_weight=weights) if request.param == "weighted" else small_graph
    task = Task.build(graph)
    return task.graph.x, fit_task_trust(task).edges


def two_hops(x, edges, weighting, nodes):
    hops = tuning.TwoHops(edges, weighting.feature_neighbours(edges), nodes)
    step = normalised(weighting.calibrated(edges).adjacency(edges)).toarray()
    return hops.smooth(weighting, torch.tensor(x[hops.sources])).numpy(), (step @ step @ x)[nodes]


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("block", [200, 1 << 20])
def test_reweighted_hops_match_a_rebuilt_adjacency(scored, weighting, block, monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", block)
    found, expected = two_hops(*scored, weighting, np.array([3, 50, 399]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_sampled_neighbours_stand_for_all_of_them(scored, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_ENTRIES", 1600)
    x, edges = scored
    found, expected = two_hops(
        np.ones_like(x), edges, EdgeWeighting(cutoff=-30.0), np.arange(0, 400, 8)
    )
    assert not np.allclose(found, expected)
    assert found.mean() == pytest.approx(expected.mean(), rel=0.05)
