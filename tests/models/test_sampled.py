from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric.nn import GCN, GraphSAGE

import graphdecant as gd
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Custom
from graphdecant.models.sampled import Neighbourhoods, SampledTrainer, Sampler, can_sample
from graphdecant.models.trainer import Trainer, fit
from graphdecant.pipeline.train import TrainingRun
from graphdecant.synthetic import community_arrays, community_graph

SEEDS = np.array([3, 50, 51, 200])


@pytest.fixture(scope="module")
def sparse():
    return TrainingRun.of(community_graph(600, 900, 8, 3)).data


@pytest.fixture(scope="module")
def relational():
    rng = np.random.default_rng(0)
    types = {"node_type": rng.integers(2, size=600), "edge_type": rng.integers(2, size=900)}
    return TrainingRun.of(gd.Graph(**community_arrays(600, 900, 8, 3), **types)).data


@pytest.mark.parametrize(
    ("graph", "model", "depth"),
    [
        ("sparse", "mlp", 0),
        ("sparse", "gcn", 2),
        ("sparse", "sage", 2),
        ("sparse", "gat", 2),
        ("sparse", "gin", 2),
        ("sparse", "deep", 3),
        ("sparse", Custom(partial(GraphSAGE, hidden_channels=8, num_layers=3)), 3),
        ("relational", Architecture.resolve("rgcn", {"layers": 2}), 2),
    ],
)
def test_a_sample_that_drops_no_neighbour_gives_the_whole_graphs_logits(
    graph, model, depth, request
):
    data = request.getfixturevalue(graph)
    network = Trainer(Architecture.resolve(model), data).network.eval()
    assert Neighbourhoods(data).depth(network) == depth
    sample = Sampler(data.graph).sample(SEEDS, (5000,) * depth, np.random.default_rng(0))
    assert sample.graph.num_nodes < 500
    found = network.predict(sample.graph, data.device, sample.seeds)
    torch.testing.assert_close(found, network.predict(data.graph, data.device, SEEDS))


def test_samples_keep_to_the_fanout_and_the_degrees_and_favour_no_neighbour(small_graph):
    sampler, rng = Sampler(small_graph), np.random.default_rng(0)
    degrees = small_graph.adjacency.sum(1)
    hub, seen = np.array([degrees.argmax()]), np.zeros(small_graph.num_nodes)
    for _ in range(200):
        sample = sampler.sample(hub, (7, 2), rng)
        nodes, matrix = sample.graph.node_ids, sample.graph.adjacency
        assert (np.diff(matrix.indptr) <= np.array([7, 2, 1])[sample.distances]).all()
        np.testing.assert_allclose(matrix.sum(1), degrees[nodes], rtol=1e-5)
        seen[nodes[sample.distances == 1]] += 1
    neighbours = small_graph.adjacency[hub].indices
    assert seen.sum() == seen[neighbours].sum() == 200 * 7
    assert np.abs(seen[neighbours] / 200 - 7 / len(neighbours)).max() < 0.12


@pytest.mark.parametrize("model", ["gcn", Custom(partial(GCN, hidden_channels=16, num_layers=2))])
def test_sampled_training_learns_as_well_as_whole_training(model):
    data = TrainingRun.of(community_graph(1200, 9000, 16, 4, separation=0.8)).data
    architecture = replace(Architecture.resolve(model), epochs=30)
    trainer = SampledTrainer(architecture, Neighbourhoods(data))
    trainer.advance(30)
    logits = trainer.fitted().network.predict(data.graph, data.device, data.val_idx)
    assert data.target.score(logits, data.y_val) > fit(architecture, data).score - 0.04 > 0.6


def test_networks_that_learn_from_all_labels_at_once_are_not_sampled():
    assert not any(can_sample(Architecture.resolve(name)) for name in ("gcn-lpa", "elu-gcn"))
