import numpy as np
import pytest

from graphdecant.synthetic import community_arrays, community_graph


@pytest.mark.parametrize("homophily", [0.2, 0.9])
def test_the_graph_has_the_stated_shape(homophily):
    arrays = community_arrays(5000, 20000, 8, 6, homophily=homophily, separation=3.0)
    x, y, (sources, targets) = arrays["x"], arrays["y"], arrays["edge_index"]
    assert (x.shape, len(sources)) == ((5000, 8), 20000)
    assert np.mean(y[sources] == y[targets]) == pytest.approx(homophily, abs=0.02)
    assert np.linalg.norm(x[y == 0].mean(0)) == pytest.approx(3.0, abs=0.15)
    assert np.bincount(y)[0] > 2 * np.bincount(y)[5]
    shares = [arrays[f"{name}_mask"].mean() for name in ("train", "val", "test")]
    assert shares == pytest.approx([0.54, 0.18, 0.28], abs=0.02)


def test_the_seed_decides_the_graph():
    first, again, other = (community_graph(50, 100, 4, 3, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.x, again.x)
    np.testing.assert_array_equal(first.edge_index, again.edge_index)
    assert not np.array_equal(first.x, other.x)
