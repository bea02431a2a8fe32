import numpy as np
import pytest

import graphdecant as gd
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.sparse import gcn_adjacency
from graphdecant.elu.influence import label_influence, propagate_labels


@pytest.fixture
def path():
    """0 - 1 - 2 - 3 - 4 with both ends labelled, and node 5 alone."""
    labels = ["cat", "cat", "dog", "dog", "dog", "cat"]
    return gd.Graph(
        [[0, 1, 2, 3], [1, 2, 3, 4]], np.eye(6), labels, train_mask=np.isin(range(6), [0, 4])
    )


def test_groups_and_their_accuracy(path):
    found = label_influence(path, ["cat", "cat", "dog", "cat", "dog", "cat"])
    assert found.group.tolist() == [
        "agrees",
        "agrees",
        "agrees",
        "disagrees",
        "agrees",
        "unreached",
    ]
    assert found.label[:5].tolist() == ["cat", "cat", "dog", "dog", "dog"]
    assert found.share[[0, 2, 5]].tolist() == pytest.approx([1, 0.5, 0])
    assert [(row["nodes"], row["accuracy"]) for row in found.summary] == [(2, 1), (1, 0), (1, 1)]


def test_only_scored_nodes_count_and_an_unknown_prediction_disagrees(path):
    found = label_influence(path, ["emu"] * 6, scored=np.arange(6) == 1)
    assert [(row["nodes"], row["scored"], row["accuracy"]) for row in found.summary] == [
        (0, 0, None),
        (3, 1, 0),
        (1, 0, None),
    ]


def test_spreading_equals_the_dense_iteration(small_graph):
    y_train = np.where(small_graph.train_mask, small_graph.y, -1)
    mass = known = np.eye(4)[y_train] * (y_train >= 0)[:, None]
    for _ in range(3):
        mass = 0.9 * normalised(small_graph.adjacency).toarray() @ mass + 0.1 * mass
        mass = np.where(y_train[:, None] >= 0, known, mass.clip(0, 1))
    found = propagate_labels(gcn_adjacency(small_graph.adjacency), y_train, 4, 3)
    np.testing.assert_allclose(found, mass, atol=1e-5)


@pytest.mark.parametrize(("predicted", "message"), [(["cat"], "shape"), ([0] * 6, "holds 0")])
def test_predictions_that_do_not_fit_are_refused(path, predicted, message):
    with pytest.raises(gd.InputError, match=message):
        label_influence(path, predicted)
