import numpy as np
import pytest
import torch

from graphdecant.kernels.kmeans import kmeans


@pytest.mark.parametrize("seed", range(5))
def test_distant_blobs_are_recovered(seed):
    rng = np.random.default_rng(seed)
    blob = rng.integers(5, size=300)
    points = torch.tensor(50 * np.eye(5)[blob] + rng.normal(size=(300, 5))).float()
    cluster = kmeans(points, 5, rng).tolist()
    assert len(set(zip(blob, cluster, strict=True))) == len(set(cluster)) == 5


@pytest.mark.parametrize("count", [4, 9])
def test_identical_points_leave_no_cluster_empty(count):
    assert set(kmeans(torch.ones(count, 2), 4, np.random.default_rng(0)).tolist()) == {0, 1, 2, 3}
