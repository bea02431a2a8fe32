"""RobGC's kernels beside the paper's equations, written out densely."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import shortest_path

import graphdecant as gd
from graphdecant._ops.tensors import CPU, dense
from graphdecant._ops.walks import CandidatePairs
from graphdecant.condensers import condensed_graph
from graphdecant.denoisers.robgc import RobGC, search
from graphdecant.denoisers.robgc.reliability import Reliability, condensed_maps, l1_normalise
from graphdecant.denoisers.robgc.screening import screened
from graphdecant.synthetic import community_graph


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)


def normalised(adjacency):
    looped = adjacency + np.eye(len(adjacency))
    return looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))


def literal_reliability(x, condensed, orders):
    x = dense(x).astype(float)
    x = x / np.abs(x).sum(1, keepdims=True).clip(1e-30)
    if condensed is None:
        return unit(x) @ unit(x).T
    correlation = unit(x) @ unit(condensed.x).T
    spread = [correlation.T]
    for _ in range(orders):
        spread.append(normalised(condensed.adjacency.toarray()) @ spread[-1])
    left = np.hstack([x, *[correlation] * (orders + 1)])
    right = np.hstack([x, *(part.T for part in spread)])
    cosines = unit(left) @ unit(right).T
    return (cosines + cosines.T) / 2


def example(features, sparse=False):
    rng = np.random.default_rng(features)
    graph = community_graph(90, 200, features, 3)
    x = graph.x * (rng.random(graph.x.shape) < 0.3 if sparse else 1)
    x[0] = 0
    weights = rng.random((9, 9)) * (rng.random((9, 9)) < 0.3)
    condensed = condensed_graph(rng.standard_normal((9, features)), np.arange(9) // 3, weights)
    return graph.replace(x=sp.csr_array(x) if sparse else x), condensed


@pytest.mark.parametrize(("features", "sparse"), [(5, False), (30, False), (400, True)])
@pytest.mark.parametrize("orders", [None, 0, 1, 2])
def test_reliability_is_equation_9(features, sparse, orders):
    graph, condensed = example(features, sparse)
    maps = None if orders is None else condensed_maps(condensed, orders)
    expected = literal_reliability(graph.x, maps and condensed, orders)
    edits = RobGC().edits(maps, graph, CPU)
    for pairs in (edits.edges, edits.additions):
        assert len(pairs.scores) > 100
        np.testing.assert_allclose(pairs.scores, expected[pairs.rows, pairs.columns], atol=1e-5)


@pytest.mark.parametrize("hops", [2, 3, None])
def test_denoising_is_equations_10_and_11(hops):
    graph, condensed = example(30)
    scores = literal_reliability(graph.x, condensed, 2)
    distance = shortest_path(graph.adjacency, unweighted=True)
    allowed = np.where((distance >= 2) & (distance <= (hops or np.inf)), scores, -2)
    proposed = allowed >= np.sort(allowed)[:, [-2]]
    expected = ((distance == 1) & (scores > 0.1)) | (proposed & (allowed > 0.4))
    state = {"maps": condensed_maps(condensed, 2), "thresholds": [0.1, 0.4]}
    clean = RobGC(neighbours=2, hops=hops, reach=10**4).apply(state, graph, CPU)
    np.testing.assert_array_equal(clean.adjacency.toarray(), expected | expected.T)


@pytest.mark.parametrize(("features", "sparse"), [(5, False), (70, False), (400, True)])
@pytest.mark.parametrize("orders", [None, 2])
def test_screening_keeps_the_most_reliable_pairs(features, sparse, orders):
    graph, condensed = example(features, sparse)
    x = l1_normalise(graph.x)
    reliability = Reliability.of(x, orders and condensed_maps(condensed, orders), CPU)
    pairs = CandidatePairs.of(sp.csr_array(1 - np.eye(90)))
    few = screened(pairs, x, reliability, 3)
    found, expected = (p.best(reliability.scores(p, p.dots(x)), 3) for p in (few, pairs))
    np.testing.assert_array_equal(found, expected)
    assert sparse or len(few.columns) < len(pairs.columns) / 2


@pytest.mark.parametrize("classes", [3, 20, 48])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_search_is_equations_12_and_13(request, classes, threads):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(threads)
    graph, condensed = example(30)
    rng = np.random.default_rng(0)
    graph = graph.replace(edge_weight=rng.uniform(0.5, 2, graph.num_edges))
    edits = RobGC().edits(condensed_maps(condensed, 2), graph, CPU)
    y = np.where(graph.train_mask, graph.y * (classes - 1) // 2, -1)
    support = graph.train_mask & (rng.random(90) < 0.5)
    grids = search.grid(edits.edges.scores, 5), search.grid(edits.additions.scores, 7)

    def literal(keep_above, add_above):
        step = normalised(edits.adjacency(keep_above, add_above).toarray())
        start = labels = np.eye(classes)[y] * support[:, None]
        for _ in range(10):
            labels = 0.9 * step @ labels + 0.1 * start
        return ((labels.argmax(1) == y) & labels.any(1)).sum()

    expected = [[literal(first, second) for second in grids[1]] for first in grids[0]]
    assert len(np.unique(expected)) > 5
    np.testing.assert_array_equal(search.count_correct(edits, *grids, y, support), expected)


@pytest.fixture(scope="module")
def noisy():
    return gd.perturb(community_graph(400, 1200, 16, 4, separation=3.0), level=1.0)


def edge_set(graph):
    return set(map(tuple, graph.edge_index.T.tolist()))


def test_unseen_nodes_get_cleaner_edges(noisy):
    result = gd.condense(noisy, 20, method="random", denoiser="robgc", inductive=True)

    def homophily(graph):
        first, second = graph.edge_index[:, graph.test_mask[graph.edge_index].any(0)]
        return np.mean(graph.y[first] == graph.y[second])

    assert homophily(result.transform(noisy)) > homophily(noisy) + 0.15


def test_each_ablation_removes_its_part(noisy):
    def edges(seed=0, size=20, **settings):
        result = gd.condense(noisy, size, method="random", denoiser=RobGC(**settings), seed=seed)
        return edge_set(result.transform(noisy))

    given, full = edge_set(noisy), edges()
    assert full - given and given - full
    assert edges(addition=False) < given < edges(deletion=False)
    assert edges(orders=0, size=60) != edges(size=60)
    assert edges(correlation=False) == edges(correlation=False, size=8) != full


def test_given_weights_stay_and_new_edges_weigh_like_them(noisy):
    heavy = noisy.replace(edge_weight=np.resize([10.0, 40.0, 40.0, 80.0], noisy.num_edges))
    result = gd.condense(heavy, 20, method="random", denoiser=RobGC(deletion=False))
    added = result.transform(heavy).adjacency - heavy.adjacency / 40  # in units of the median
    assert added.nnz > 0 and set(added.data) == {1}


def test_classes_that_share_columns_in_the_search_still_get_cleaner_edges(monkeypatch):
    monkeypatch.setattr("graphdecant.denoisers.robgc.method.SEARCH_CLASSES", 4)
    graph = gd.perturb(community_graph(600, 3000, 16, 12, separation=4.0), "random", 1.0)
    clean = gd.condense(graph, method="random", denoiser="robgc").transform(graph)
    before, after = (np.equal(*graph.y[g.edge_index]).mean() for g in (graph, clean))
    assert after > before + 0.2
