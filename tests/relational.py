"""Small graphs with kinds, types, direction and times."""

import numpy as np

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.data.graph import MASKS


def shop_arguments(users=80, items=30, edges=500, seed=0):
    """Users buy items of their class, and follow each other in one direction."""
    rng, count = np.random.default_rng(seed), users + items
    group, is_user = np.arange(count) % 2, np.arange(count) < users
    buyers, followers = rng.integers(0, users, edges), rng.integers(0, users, (2, edges // 4))
    bought = users + 2 * rng.integers(0, items // 2, edges) + (group[buyers] + users) % 2
    x = rng.normal(size=(count, 5)) + np.outer(group, [0, 0, 3, -3, 0])
    x[is_user, 2:] = x[~is_user, :2] = 0
    return {
        "edge_index": np.c_[np.stack([buyers, bought]), followers],
        "x": x,
        "y": np.where(is_user, group, -1),
        "directed": True,
        "edge_type": np.repeat(["buys", "follows"], [edges, edges // 4]),
        "node_type": np.where(is_user, "user", "item"),
        "node_ids": np.r_[np.arange(users), np.arange(items)],
    }


def shop(**changes):
    return gd.Graph(**shop_arguments() | changes)


def assert_same_edges(found, expected):
    assert list(found.relations) == list(expected.relations)
    for relation, matrix in expected.relations.items():
        np.testing.assert_allclose(found.relations[relation].toarray(), matrix.toarray(), rtol=1e-6)
    np.testing.assert_allclose(found.adjacency.toarray(), expected.adjacency.toarray(), rtol=1e-6)


def assert_same(found, expected):
    assert_same_edges(found, expected)
    assert (found.kind_names, found.cuts) == (expected.kind_names, expected.cuts)
    assert found.kind_columns == expected.kind_columns
    assert found.assumed_direction == expected.assumed_direction
    for field in ("x", "y", "kinds", "node_ids", "node_time", "edge_time", *MASKS):
        np.testing.assert_array_equal(dense(getattr(found, field)), getattr(expected, field), field)
    if expected.cuts:
        assert_same_edges(found.before(expected.cuts[0]), expected.before(expected.cuts[0]))
