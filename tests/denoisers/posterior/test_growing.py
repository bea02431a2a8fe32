import numpy as np
import pytest

import graphdecant as gd
from graphdecant._ops.tensors import CPU
from graphdecant.denoisers.posterior import Posterior
from graphdecant.denoisers.posterior.trust import fit_task_trust
from graphdecant.denoisers.posterior.weighting import EdgeWeighting
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph


@pytest.fixture(scope="module")
def fitted():
    task = Task.build(community_graph(2100, 7000, 16, 4, homophily=0.95, separation=2.2))
    return task.graph, fit_task_trust(task).model


def _state(model, **weighting):
    return {"trust": model.state(), "weighting": vars(EdgeWeighting(**weighting))}


def _grow(growing, before, after):
    """Hand over what `after` has more."""
    known = before.adjacency.copy()
    known.resize(after.adjacency.shape)
    new = after.derive(adjacency=after.adjacency.multiply(after.adjacency != known).tocsr())
    rows = np.union1d(new.adjacency.indices, np.arange(before.num_nodes, after.num_nodes))
    return growing.add(rows, new.subgraph(rows))


@pytest.mark.parametrize(
    ("noise", "weighting"),
    [(0, {}), (0, {"neighbours": 0.1, "agreement": 1.0, "cutoff": 2.0}), (1.0, {})],
)
def test_added_nodes_are_cleaned_as_in_the_whole_graph(fitted, monkeypatch, noise, weighting):
    monkeypatch.setattr("graphdecant.denoisers.posterior.signals.BUSY_DEGREE", 9)
    monkeypatch.setattr("graphdecant._ops.buckets.EXACT_ROWS", 100)
    monkeypatch.setattr("graphdecant._ops.buckets.BUCKET_ROWS", 64)
    graph, state = gd.perturb(fitted[0], "random", noise), _state(fitted[1], **weighting)
    graph = graph.replace(edge_weight=np.random.default_rng(0).uniform(0.5, 2, graph.num_edges))
    before = graph.subgraph(np.arange(2050))
    cleaned, growing = Posterior().growing(state, before)
    for count in (2051, 2070, 2100):
        after = graph.subgraph(np.arange(count))
        changed, rows = _grow(growing, before, after), np.arange(count)
        earlier, cleaned = cleaned.adjacency, Posterior().apply(state, after, CPU)
        assert abs(growing.links[0][rows] - cleaned.adjacency).max() < 1e-4
        np.testing.assert_allclose(growing.sums(rows), cleaned.adjacency.sum(1), 1e-5, 1e-4)
        earlier.resize(count, count)
        assert np.isin((abs(earlier - cleaned.adjacency) > 1e-4).nonzero()[0], changed).all()
        assert count > 2051 or len(changed) < count / 2
        before = after


def test_much_noise_asks_for_a_fresh_start(fitted):
    graph, state = fitted[0], _state(fitted[1])
    growing = Posterior().growing(state, graph)[1]
    assert _grow(growing, graph, gd.perturb(graph, "random", 1.0)) is None
