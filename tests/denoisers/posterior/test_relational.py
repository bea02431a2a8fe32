"""The default denoiser on graphs with kinds of node, types of edge and direction."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from graphdecant._ops.tensors import CPU
from graphdecant.denoisers.posterior import Posterior
from graphdecant.denoisers.posterior.relational.cleaning import RelationalCleaner
from graphdecant.denoisers.posterior.relational.judged import JudgedSet
from graphdecant.denoisers.posterior.relational.profiles import Profiles
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic.relational import flow_graph

USERS, ITEMS = 900, 150
BUYS, FOLLOWS, PAYS = range(3)


def shop(noise=None, flipped=0.0):
    """Users buy items and follow users of their own class, and pay anyone. Gives the fake edges."""
    rng = np.random.default_rng(0)
    group, ranks = np.arange(USERS + ITEMS) % 3, np.arange(ITEMS // 3)
    users = np.arange(USERS).repeat(3)
    popular = rng.choice(ranks, len(users), p=(ranks + 3.0) ** -1 / ((ranks + 3.0) ** -1).sum())
    edges = {
        "buys": (users, USERS + 3 * popular + group[users]),
        "follows": (users, 3 * rng.integers(USERS // 3, size=len(users)) + group[users]),
        "pays": (users, rng.integers(USERS, size=len(users))),
    }
    blocks = [rng.standard_normal((n, w)) for n, w in ((USERS, 8), (ITEMS, 5))]
    blocks[0][np.arange(USERS), group[:USERS]] += 1.5
    blocks[1][np.arange(ITEMS), 4 - group[USERS:]] += 1.5
    role = np.r_[rng.integers(4, size=USERS), np.full(ITEMS, -1)]
    y = np.where(role < 0, -1, group)
    y = np.where((role > 1) & (rng.random(len(y)) < flipped), (y + 1 + role % 2) % 3, y)
    real = set(zip(*edges["buys"], strict=True))
    if noise == "uniform":
        fake = rng.integers(USERS, size=len(users)), USERS + rng.integers(ITEMS, size=len(users))
    else:
        fake = users, rng.permutation(edges["buys"][1])
    if noise:
        edges["buys"] = np.hstack([edges["buys"], fake])
    graph = gd.Graph(
        np.hstack([np.stack(ends) for ends in edges.values()]),
        sp.block_diag(blocks).toarray(),
        y,
        val_mask=role == 0,
        test_mask=role == 1,
        directed=True,
        edge_type=np.repeat(list(edges), [len(ends[0]) for ends in edges.values()]),
        node_type=["user"] * USERS + ["item"] * ITEMS,
    )
    listed = zip(*graph.edge_sets[BUYS].edge_list()[:2], strict=True)
    return graph, np.array([pair in real for pair in listed])


@pytest.fixture(scope="module", params=["uniform", "swapped"])
def fitted(request):
    graph, is_real = shop(request.param)
    task = Task.build(graph)
    return task, is_real, *RelationalCleaner.fit(task)


def odds_of(cleaner, graph):
    return cleaner.trust.log_odds(Profiles(graph, cleaner.trust.encoder, CPU))


def test_each_edge_set_has_its_own_share(fitted):
    task, is_real, cleaner, _ = fitted
    shares = [one["random_looking_share"] for one in cleaner.summary(task.graph)["relations"]]
    assert 0.3 < shares[BUYS] < 0.65
    assert shares[FOLLOWS] < 0.15
    assert shares[PAYS] is None
    assert roc_auc_score(is_real, odds_of(cleaner, task.graph)[BUYS]) > 0.75


def test_only_the_noisy_edge_set_changes(fitted):
    task, is_real, cleaner, _ = fitted
    graph = task.graph
    clean = RelationalCleaner(cleaner.trust, {BUYS: 0.0}).apply(graph, CPU)
    assert set(cleaner.cutoffs) <= {BUYS}
    assert list(clean.relations) == list(graph.relations) and clean.directed
    assert all(clean.edge_sets[k] is graph.edge_sets[k] for k in (FOLLOWS, PAYS))
    buys = clean.edge_sets[BUYS]
    weights = buys.outgoing[*graph.edge_sets[BUYS].edge_list()[:2]]
    assert weights[is_real].mean() > 1.5 * weights[~is_real].mean()
    assert (buys.incoming != buys.outgoing.T).nnz == 0


def test_signals_leave_the_edge_itself_out(fitted):
    task, _, cleaner, _ = fitted
    for place, model in cleaner.trust.sets.items():
        sets = list(task.graph.edge_sets)
        sources, targets, _ = sets[place].edge_list()
        joined = sum(matrix[sources, targets] for matrix in task.graph.relations.values())
        first = np.flatnonzero(joined == 1)[:1]
        sets[place] = sets[place].with_edges(np.delete(sources, first), np.delete(targets, first))
        found = []
        for graph in (task.graph, task.graph.with_edge_sets(sets)):
            judged = JudgedSet(Profiles(graph, cleaner.trust.encoder, CPU), place, model)
            found.append(judged.signals(sources[first], targets[first], graph is task.graph))
        torch.testing.assert_close(*found, atol=1e-4, rtol=0)
        assert len(judged.groups) == len(model.mixture.weights)


def test_row_order_changes_no_weight():
    graph = shop("uniform")[0].undirected()
    task = Task.build(graph)
    cleaner = RelationalCleaner(RelationalCleaner.fit(task)[0].trust, {BUYS: 0.0, FOLLOWS: 0.0})
    order = np.random.default_rng(0).permutation(graph.num_nodes)
    found = cleaner.apply(task.graph.subgraph(order), CPU).adjacency.toarray()
    expected = cleaner.apply(task.graph, CPU).subgraph(order).adjacency.toarray()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_saved_result_cleans_new_nodes_alike(tmp_path):
    graph = shop("uniform")[0]
    result = gd.condense(graph, 60, inductive=True)
    result.save(tmp_path / "shop.decant")
    first, second = (each.transform(graph) for each in (result, gd.load(tmp_path / "shop.decant")))
    assert (first.adjacency != second.adjacency).nnz == 0
    assert result.info["denoising"]["relations"][BUYS]["random_looking_share"] > 0.3
    assert list(result.transform(graph, weighted=False).relations) == list(graph.relations)


def test_recalibrating_weighs_an_edge_set_that_became_noisy():
    cleaner = RelationalCleaner.fit(Task.build(shop()[0]))[0]
    assert BUYS not in cleaner.cutoffs
    assert BUYS in cleaner.recalibrated(Task.build(shop("uniform")[0]).graph, CPU).cutoffs


def test_random_looking_edges_that_carry_the_class_stay_whole():
    task = Task.build(flow_graph(800))
    state = Posterior().warm_up(task)
    assert Posterior().apply(state, task.graph, CPU) is task.graph
    assert state["summary"]["mended_labels"] == 0


def test_flipped_labels_are_mended():
    task, truth = Task.build(shop(flipped=0.3)[0]), np.arange(USERS + ITEMS) % 3
    clean = Posterior().clean_task(Posterior().warm_up(task), task)
    wrong = [(each.graph.y != truth)[task.graph.train_mask].mean() for each in (task, clean)]
    assert wrong[1] < wrong[0] / 2
