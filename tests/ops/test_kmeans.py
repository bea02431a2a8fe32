import numpy as np
import pytest
import torch

from graphdecant._ops.kmeans import kmeans


def blobs(count, size):
    truth = torch.arange(size) % count
    noise = torch.randn(size, 5, generator=torch.Generator().manual_seed(size))
    return 30 * torch.eye(5)[truth] + noise, truth


@pytest.mark.parametrize("seed", range(3))
def test_separate_blobs_are_found_in_groups_of_any_size(seed):
    counts = [4, 2, 4, 1, 4]
    groups, truths = zip(*map(blobs, counts, [200, 31, 17, 5, 4]), strict=True)
    for cluster, truth in zip(kmeans(list(groups), counts, seed), truths, strict=True):
        assert torch.equal(cluster[:, None] == cluster, truth[:, None] == truth)


def test_identical_points_leave_no_cluster_empty():
    for cluster in kmeans([torch.ones(9, 3), torch.zeros(5, 3)], [5, 5], 0):
        assert np.unique(cluster).tolist() == [0, 1, 2, 3, 4]


def test_a_group_is_clustered_alike_in_any_batch(monkeypatch):
    groups = list(torch.randn(300, 4, generator=torch.Generator().manual_seed(0)).split([200, 100]))
    together = kmeans(groups, [6, 6], 1)
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 10)
    assert all(map(torch.equal, together, kmeans(groups, [6, 6], 1)))
