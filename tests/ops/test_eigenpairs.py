import numpy as np
import pytest
import scipy.sparse as sp

from graphdecant._ops.decomposition import eigenpairs


@pytest.mark.parametrize("nodes", [30, 400])
@pytest.mark.parametrize("which", ["LA", "SA", "LM"])
def test_eigenpairs_match_the_dense_solver(small_graph, nodes, which):
    matrix = small_graph.subgraph(np.arange(nodes)).adjacency
    every = np.linalg.eigvalsh(matrix.toarray())
    values, vectors = eigenpairs(matrix, 6, which)
    if which == "LM":
        np.testing.assert_allclose(abs(values), np.sort(abs(every))[::-1][:6], atol=1e-3)
    else:
        np.testing.assert_allclose(values, (every if which == "SA" else every[::-1])[:6], atol=1e-3)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-3)


def test_repeated_eigenvalues_give_the_same_answer_twice():
    matrix = sp.csr_array(sp.eye_array(200, dtype=np.float32))
    first, second = (eigenpairs(matrix, 5, "LA")[1] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first.T @ first, np.eye(5), atol=1e-4)
