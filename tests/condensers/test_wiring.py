import numpy as np
import pytest

from graphdecant._ops.adjacency import normalised
from graphdecant.condensers.partition.wiring import (
    HOP_WEIGHT,
    fit_features,
    herd_edges,
    with_degrees,
)


def herded(count, seed=0):
    rng = np.random.default_rng(seed)
    x, degrees = rng.normal(size=(count, 2)), rng.integers(0, 9, count)
    return x, degrees, herd_edges(x, x, degrees, rng)


@pytest.mark.parametrize("count", [200, 1500])
def test_herding_keeps_the_degrees_and_meets_the_wanted_means(count):
    x, degrees, edges = herded(count)
    found = np.diff(edges.indptr)
    assert (found <= degrees).all()
    assert found.sum() > 0.95 * degrees.sum()
    mean = normalised(edges, 1, 0, self_loops=False) @ x
    assert np.square(mean - x)[found > 0].mean() < 0.1  # random edges give over 1


def test_weights_give_the_wanted_degrees():
    edges = herded(100)[2]
    scale = np.random.default_rng(1).uniform(0.5, 2, 100)
    wanted = scale * (edges @ scale)
    np.testing.assert_allclose(with_degrees(edges, wanted).sum(1), wanted, rtol=0.1)


def test_fitted_features_are_the_dense_least_squares_solution():
    edges, spreads = herded(60)[2], np.array([1.0, 0.8, 0.5])
    hops = np.random.default_rng(1).normal(size=(60, 3, 2))
    mean = normalised(edges, 1, 0, self_loops=False).toarray()
    roots = np.sqrt([1, HOP_WEIGHT, HOP_WEIGHT]) / spreads
    design = np.vstack([r * np.linalg.matrix_power(mean, k) for k, r in enumerate(roots)])
    wanted = np.vstack([r * hops[:, k] for k, r in enumerate(roots)])
    expected = np.linalg.lstsq(design, wanted)[0]
    np.testing.assert_allclose(fit_features(edges, hops, spreads), expected, atol=1e-3)
