import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import shortest_path

import graphdecant as gd
from graphdecant._ops.tensors import CPU
from graphdecant.denoisers import svd
from graphdecant.denoisers.jaccard import Jaccard
from graphdecant.denoisers.knn import KNN
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph


def cleaned(denoiser, graph):
    return denoiser.apply(denoiser.warm_up(Task.build(graph)), graph, CPU).adjacency.toarray()


def cosines(x):
    unit = x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
    return unit @ unit.T


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_jaccard_on_words(small_graph, form):
    words = np.random.default_rng(0).random((400, 300)) < 0.05
    words[:50] = False
    shared = words.astype(int) @ words.T
    similarity = shared / (words.sum(1)[:, None] + words.sum(1) - shared).clip(1)
    graph, given = small_graph.replace(x=form(words)), small_graph.adjacency.toarray()
    np.testing.assert_array_equal(cleaned(Jaccard(0.033), graph), given * (similarity >= 0.033))
    by_cosine = cleaned(Jaccard(0.0611, "cosine"), graph)
    np.testing.assert_array_equal(by_cosine, given * (cosines(words * 1.0) >= 0.0611))


def test_jaccard_turns_to_cosine_on_dense_features(small_graph):
    expected = small_graph.adjacency.toarray() * (cosines(small_graph.x) >= 0.2)
    np.testing.assert_array_equal(cleaned(Jaccard(0.2), small_graph), expected)


def test_knn_joins_the_nearest_and_keeps_the_given(small_graph):
    similarity = cosines(small_graph.x) - 9 * np.eye(400)
    near = similarity >= np.sort(similarity)[:, [-3]]
    expected = np.maximum(small_graph.adjacency.toarray(), near | near.T)
    np.testing.assert_array_equal(cleaned(KNN(3), small_graph), expected)


def test_svd_is_the_clipped_low_rank_matrix_within_two_hops(small_graph, monkeypatch):
    monkeypatch.setattr(svd, "REACH", 10**5)
    left, values, right = np.linalg.svd(small_graph.adjacency.toarray())
    low_rank = left[:, :5] * values[:5] @ right[:5]
    distance = shortest_path(small_graph.adjacency, unweighted=True)
    expected = low_rank.clip(0) * np.isin(distance, [1, 2])
    np.testing.assert_allclose(cleaned(svd.SVD(5, 400), small_graph), expected, atol=2e-3)
    assert np.count_nonzero(cleaned(svd.SVD(5, 2), small_graph)) <= 2 * (1600 + 2 * 400)


def test_validation_chooses_the_setting():
    def threshold(homophily, separation):
        graph = community_graph(600, 4000, 16, 4, homophily=homophily, separation=separation)
        result = gd.condense(graph, method="random", denoiser="jaccard")
        return result.info["denoising"]["threshold"]

    assert threshold(1.0, 1.0) < threshold(0.25, 3.0)
