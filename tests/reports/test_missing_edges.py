import numpy as np

from graphdecant import perturb
from graphdecant.denoisers.posterior.trust import fit_task_trust
from graphdecant.preprocessing.task import Task
from graphdecant.reports.audit.missing_edges import FEW_NEIGHBOURS, missing_edges


def test_blocks_find_what_dense_matrices_find(small_graph, monkeypatch):
    graph = perturb(small_graph, "random", 0.3)
    trust, order = fit_task_trust(Task.build(graph)), np.random.default_rng(0).permutation(400)
    edges, known = trust.edges, trust.edges.log_odds.numpy()
    trusted = np.zeros((400, 400))
    trusted[*graph.edge_index] = known > 0
    trusted += trusted.T
    quiet = trusted[trusted.sum(1) <= FEW_NEIGHBOURS]
    near = quiet.T @ quiet + edges.feature_neighbours().toarray()
    ends = np.array(np.nonzero(np.triu(near, 1) * (graph.adjacency.toarray() == 0)))
    odds = edges.model.final.log_odds(trust.neighbourhoods.absent_signals(*ends)).numpy()
    ranks = (known < odds[:, None]).mean(1)
    best = np.argsort(-odds)[: len(known) // 2]
    best = best[(ranks[best] > 0.5) & (odds[best] > 0)]

    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 4000)
    pairs, scores = missing_edges(trust, order)
    assert len(best) > 200
    assert sorted(pairs.tolist()) == sorted(np.sort(order[ends[:, best]].T).tolist())
    np.testing.assert_allclose(scores, ranks[best], atol=2 / len(known))
