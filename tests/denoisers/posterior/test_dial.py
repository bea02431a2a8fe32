import numpy as np
import torch

from graphdecant.denoisers.posterior.dial import _TwoHops
from graphdecant.kernels.adjacency import edge_list, mirrored, normalised


def test_reweighted_hops_match_a_rebuilt_adjacency(small_graph):
    rng, nodes = np.random.default_rng(0), np.array([3, 50, 399])
    rows, columns, _ = edge_list(small_graph.adjacency)
    weights = (rng.random(len(rows)) * (rng.random(len(rows)) > 0.3)).astype(np.float32)
    step = normalised(mirrored(rows, columns, weights, 400)).toarray()
    found = _TwoHops(rows, columns, 400, nodes).smooth(weights, torch.tensor(small_graph.x))
    np.testing.assert_allclose(found, (step @ step @ small_graph.x)[nodes], atol=1e-5)
