from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant import Graph, InputError, perturb
from graphdecant.synthetic.noise import KINDS, prbcd
from tests.relational import shop


def pairs(graph):
    return set(map(tuple, graph.edge_index.T.tolist()))


@pytest.mark.parametrize("level", [0, 0.001, 0.4, 2.5])
def test_random_adds_exactly_that_many_new_edges(small_graph, level):
    noisy = perturb(small_graph, "random", level)
    assert pairs(small_graph) <= pairs(noisy)
    assert noisy.num_edges == small_graph.num_edges + round(level * small_graph.num_edges)
    assert (noisy.edge_weight == 1).all() and not noisy.adjacency.diagonal().any()


def test_random_is_uniform_and_can_fill_the_graph():
    path = Graph([[0, 1, 2, 3], [1, 2, 3, 4]], np.eye(5))
    drawn = Counter(
        pair for seed in range(600) for pair in pairs(perturb(path, level=0.25, seed=seed))
    )
    new = [count for pair, count in drawn.items() if pair not in pairs(path)]
    assert len(new) == 6 and min(new) > 70
    assert perturb(path, level=1.5).num_edges == 10
    with pytest.raises(InputError, match="only 6 pairs are free"):
        perturb(path, level=2)


def test_new_edges_weigh_like_the_old(small_graph):
    weights = 2 + np.arange(small_graph.num_edges) % 3
    noisy = perturb(small_graph.replace(edge_weight=weights), level=1)
    assert set(noisy.edge_weight) == {2, 3, 4}


def test_delete_removes_exactly_that_many(small_graph):
    noisy = perturb(small_graph, "delete", 0.3)
    assert pairs(noisy) < pairs(small_graph)
    assert small_graph.num_edges - noisy.num_edges == round(0.3 * small_graph.num_edges)


@pytest.mark.parametrize("kind", ["labels", "similar-labels"])
def test_only_training_labels_flip(small_graph, kind):
    changed = perturb(small_graph, kind, 0.3).y != small_graph.y
    assert changed.sum() == round(0.3 * small_graph.train_mask.sum())
    assert not changed[~small_graph.train_mask].any()


def test_similar_labels_go_to_the_nearest_class():
    graph = Graph(None, [[0.0], [1.0], [10.0], [12.0]], [0, 3, 5, 9])
    assert perturb(graph, "similar-labels", 1).y.tolist() == [3, 0, 9, 5]


def test_features_change_in_that_many_rows_and_stay_sparse(small_graph):
    noisy = perturb(small_graph.replace(x=sp.csr_array(small_graph.x)), "features", 0.25)
    assert (noisy.x.toarray() != small_graph.x).any(1).sum() == 100


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"prbcd"}))
def test_the_seed_decides(small_graph, kind):
    def draw(seed):
        noisy = perturb(small_graph, kind, 0.2, seed)
        return pairs(noisy), noisy.y.tolist(), noisy.x.tolist()

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.parametrize("listed_values", [0, prbcd.LISTED_VALUES])
def test_prbcd_joins_classes_within_its_budget(small_graph, monkeypatch, listed_values):
    monkeypatch.setattr(prbcd, "LISTED_VALUES", listed_values)
    monkeypatch.setattr(prbcd, "SMALLEST_BLOCK", 0)
    before = torch.get_rng_state()
    noisy = perturb(small_graph, "prbcd", 0.1)
    assert torch.equal(before, torch.get_rng_state())
    budget = int(0.1 * small_graph.num_edges)
    assert 0.8 * budget < len(pairs(noisy) ^ pairs(small_graph)) <= budget
    added = small_graph.y[np.array(list(pairs(noisy) - pairs(small_graph)))]
    assert (added[:, 0] != added[:, 1]).mean() > 0.9
    assert (noisy.edge_weight == 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "shake"}, "kind is 'shake'"),
        ({"level": -0.1}, "level is -0.1"),
        ({"level": float("nan")}, "level is nan"),
        ({"kind": "delete", "level": 20}, "0.2 for 20%"),
        ({"seed": -1}, "seed is -1"),
        ({"kind": "labels"}, "needs 2 classes"),
        ({"kind": "prbcd"}, "needs 2 classes"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        perturb(Graph([[0], [1]], np.eye(3)), **arguments)


@pytest.mark.parametrize("classes", [3, 40])
def test_a_victim_with_fixed_edges_equals_a_gcn_on_the_flipped_graph(small_graph, classes):
    count, adjacency = small_graph.num_nodes, small_graph.adjacency
    flipped = np.hstack([small_graph.edge_index[:, :20], [range(20), range(200, 220)]])
    ends = torch.tensor(np.hstack([flipped, flipped[::-1]]))
    shares = torch.linspace(0.1, 1, 40, requires_grad=True)
    victim = prbcd.Victim(4, classes, adjacency)
    projected = torch.randn(count, prbcd.HIDDEN, generator=torch.Generator().manual_seed(0))

    given = torch.tensor(adjacency.toarray())
    flips = torch.zeros(count, count).index_put(tuple(ends), shares.repeat(2))
    links = given + flips * (1 - 2 * given) + torch.eye(count)
    step = links * links.sum(1).rsqrt() * links.sum(1).rsqrt()[:, None]
    expected = victim.second(step @ (step @ projected + victim.first.bias).relu())

    found = victim(projected, ends, shares.repeat(2))
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(z.sin().sum(), shares) for z in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("directed", [True, False, None])
def test_each_relation_gets_its_share_of_noise_between_its_kinds(directed):
    graph = shop(directed=directed)
    for kind, level, factor in (("random", 1.0, 2), ("delete", 0.5, 0.5)):
        noisy = perturb(graph, kind, level)
        assert list(noisy.relations) == list(graph.relations)
        for old, new in zip(graph.as_stated().edge_sets, noisy.as_stated().edge_sets, strict=True):
            assert abs(new.num_edges - factor * old.num_edges) < 1
            assert (new.incoming.data == 1).all()
            ends = [set(noisy.node_type[side]) for side in new.edge_list()[:2]]
            assert ends == [{old.relation.source}, {old.relation.target}]


def test_wrong_features_come_from_the_same_kind():
    graph = shop()
    assert np.array_equal(perturb(graph, "features", 1.0).x != 0, graph.x != 0)


def test_prbcd_spends_its_budget_on_kinds_that_a_relation_joins():
    graph = shop()
    noisy = perturb(graph, "prbcd", 0.1)
    assert list(noisy.relations) == list(graph.relations)
    assert 40 < (noisy.adjacency != graph.adjacency).nnz // 2 <= 52
