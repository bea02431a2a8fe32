import numpy as np
import pytest

import graphdecant as gd
from graphdecant.elu.graph import STEP, EluGraph, learn_rows
from graphdecant.elu.picture import class_ordered, save_picture

NODES, CLASSES = 50, 4


def problem(seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(CLASSES, 0.4), NODES), rng.integers(0, 2 * CLASSES + 1, NODES)


def literal(h, groups, ridge, rounds):
    """The published method's two steps, with the nodes × nodes inverse."""
    start = np.eye(CLASSES)[groups % CLASSES] * (groups < 2 * CLASSES)[:, None]
    inverse, q = np.linalg.inv(h @ h.T + ridge * np.eye(NODES)), start
    for _ in range(rounds):
        q = STEP * (q @ h.T @ inverse) @ q + (1 - STEP) * q
        q /= np.linalg.norm(q, axis=1, keepdims=True).clip(1e-300)
        q[groups >= CLASSES] = start[groups >= CLASSES]
    return q @ h.T @ inverse


def factored(h, groups, ridge=2.0, rounds=0, keep=1.0):
    return EluGraph(groups, learn_rows(h, groups, ridge, rounds, keep), np.arange(NODES))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("ridge", "rounds"), [(1000, 0), (0.1, 0), (1, 1), (5, 25)])
def test_the_woodbury_form_equals_the_literal_solve(ridge, rounds, seed):
    h, groups = problem(seed)
    learned, full = factored(h, groups, ridge, rounds), literal(h, groups, ridge, rounds)
    np.testing.assert_allclose(learned @ np.eye(NODES), full, rtol=1e-4, atol=1e-8)
    np.testing.assert_allclose(learned.left @ learned.right.T, full, rtol=1e-4, atol=1e-8)


def test_sparsifying_keeps_the_largest_magnitudes_of_each_row_with_their_signs():
    h, groups = problem()
    full = literal(h, groups, 2.0, 0)
    expected = np.where(np.abs(full) >= np.sort(np.abs(full))[:, [-30]], full, 0)
    assert (expected < 0).any()
    np.testing.assert_allclose(factored(h, groups, keep=0.6) @ np.eye(NODES), expected, atol=1e-6)
    np.testing.assert_allclose(factored(h, groups).top(30).toarray(), expected, atol=1e-6)


def test_it_saves_and_loads(tmp_path):
    learned = factored(*problem())
    learned.save(tmp_path / "s.decant")
    np.testing.assert_array_equal(
        gd.load(tmp_path / "s.decant") @ np.eye(NODES), learned @ np.eye(NODES)
    )


def test_the_picture_averages_the_class_ordered_matrix(tmp_path):
    h, groups = problem()
    labels = np.array([r"$\bad{$", "b", "c", ""])[np.arange(NODES) % 4]
    graph, learned = gd.Graph([[0], [1]], h, labels), factored(h, groups)
    order = np.argsort(np.arange(NODES) % 4, kind="stable")
    blocks = literal(h, groups, 2.0, 0)[order][:, order].reshape(10, 5, 10, 5)
    np.testing.assert_allclose(class_ordered(learned, graph, 10), blocks.mean((1, 3)), atol=1e-6)
    save_picture(learned, graph, tmp_path / "s.png")
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(gd.InputError, match="must end in"):
        save_picture(learned, graph, tmp_path / "s.txt")
    with pytest.raises(gd.InputError, match="other nodes"):
        class_ordered(learned, graph.subgraph(order))
