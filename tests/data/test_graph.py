import copy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from graphdecant import Graph, InputError
from graphdecant._ops.tensors import dense

X = np.array([[1.0, 0], [0, 2], [0, 0], [3, 4]])
PATH = [[0, 1, 2], [1, 2, 3]]


@pytest.mark.parametrize(
    "edges",
    [
        PATH,
        PATH[::-1],
        [[0, 1, 2, 1, 2, 3], [1, 2, 3, 0, 1, 2]],
        [[2, 0, 0, 1, 1, 3], [3, 1, 1, 1, 2, 3]],
        np.array(PATH, np.uint8),
        np.array(PATH, float),
        torch.tensor(PATH),
        sp.eye_array(4, k=1),
        torch.diag(torch.ones(3), -1).to_sparse(),
    ],
)
def test_every_way_to_list_a_path_gives_the_same_edges(edges):
    graph = Graph(edges, X)
    assert graph.edge_index.tolist() == PATH
    assert graph.edge_weight.tolist() == [1, 1, 1]
    assert graph.num_edges == 3
    assert not graph.self_loops


def test_a_repeated_edge_keeps_its_largest_weight_and_a_zero_weight_is_no_edge():
    graph = Graph([[0, 1, 0, 2], [1, 0, 1, 3]], X, edge_weight=[0.5, 2, 1, 0])
    assert graph.edge_index.tolist() == [[0], [1]]
    assert graph.edge_weight.tolist() == [2]


@pytest.mark.parametrize("edges", [None, [], [[], []], torch.empty(2, 0), sp.csr_array((4, 4))])
def test_a_graph_may_have_no_edges(edges):
    assert Graph(edges, X).edge_index.shape == (2, 0)


@pytest.mark.parametrize(
    ("x", "sparse"),
    [
        (X.tolist(), False),
        (np.asfortranarray(X), False),
        (X.astype(int), False),
        (torch.tensor(X, dtype=torch.bfloat16, requires_grad=True), False),
        (sp.coo_matrix(X), True),
        (sp.csc_array(X), True),
        (torch.tensor(X).to_sparse(), True),
    ],
)
def test_features_become_float32_and_sparse_ones_stay_sparse(x, sparse):
    graph = Graph(PATH, x)
    assert sp.issparse(graph.x) == sparse
    assert graph.x.dtype == np.float32
    np.testing.assert_array_equal(dense(graph.x), X)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_graph_neither_changes_nor_locks_what_it_was_given(form):
    x, y, train, ids = form(X.astype(np.float32)), np.arange(4), np.ones(4, bool), np.arange(4)
    graph = Graph(PATH, x, y, train_mask=train, node_ids=ids)
    x[0, 0], y[0], train[0], ids[0] = 9, 9, False, 9
    assert (graph.x[0, 0], graph.y[0], graph.train_mask[0], graph.node_ids[0]) == (1, 0, True, 0)


def test_a_graph_is_immutable():
    graph = Graph(PATH, X, [0, 1, 0, 1])
    with pytest.raises(AttributeError, match="replace"):
        graph.y = None
    for array in (graph.x, graph.y, graph.train_mask, graph.adjacency.data, graph.node_ids):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert repr(copy.deepcopy(graph)) == repr(graph)


def test_labelled_nodes_in_no_other_mask_train():
    graph = Graph(PATH, X, [0, -1, 1, 1], val_mask=[0, 0, 1, 0], test_mask=[])
    assert graph.train_mask.tolist() == [True, False, False, True]
    assert not graph.test_mask.any()


@pytest.mark.parametrize(
    ("y", "classes", "codes"),
    [
        ([7, -1, 100, 7], [7, 100], [0, -1, 1, 0]),
        ([[7], [-1], [100], [7]], [7, 100], [0, -1, 1, 0]),
        ([7, None, 100, 7], [7, 100], [0, -1, 1, 0]),
        (["b", "", "a", "b"], ["a", "b"], [1, -1, 0, 1]),
        (np.array(["b", np.nan, "a", None], object), ["a", "b"], [1, -1, 0, -1]),
        (["b", np.nan, "a", "b"], ["a", "b"], [1, -1, 0, 1]),
        (pd.Series(["b", pd.NA, "a", "b"], dtype="string"), ["a", "b"], [1, -1, 0, 1]),
        (None, [], [-1] * 4),
    ],
)
def test_labels_come_back_as_given(y, classes, codes):
    graph = Graph(PATH, X, y)
    assert graph.classes().tolist() == classes
    assert graph.codes(graph.classes()).tolist() == codes


def test_codes_follow_another_graphs_classes():
    graph = Graph(PATH, X, ["cat", "dog", "", "eel"])
    assert graph.codes(np.array(["eel", "ant", "cat"])).tolist() == [2, -1, -1, 0]


@pytest.mark.parametrize("ids", [["007", "7", "a b", "é"], [2**63 - 1, 2**63 - 2, -5, 0]])
def test_ids_stay_exactly_as_given(ids):
    assert Graph(PATH, X, node_ids=ids).node_ids.tolist() == ids
    assert Graph(PATH, X, node_ids=np.array(ids, object)).node_ids.tolist() == ids


def test_subgraph_follows_the_order_of_its_nodes():
    graph = Graph(PATH, X, [0, 1, 2, 3], edge_weight=[1, 2, 3], node_ids=list("abcd"))
    part = graph.subgraph([3, 0, 2])
    assert part.node_ids.tolist() == ["d", "a", "c"]
    assert part.y.tolist() == [3, 0, 2]
    assert (part.edge_index.tolist(), part.edge_weight.tolist()) == ([[0], [2]], [3])
    np.testing.assert_array_equal(part.x, X[[3, 0, 2]])
    assert graph.subgraph([False, True, True, False]).edge_weight.tolist() == [2]


def test_replace_checks_again_and_keeps_the_rest():
    graph = Graph(PATH, X, list("abab"), edge_weight=[1, 2, 3])
    changed = graph.replace(x=2 * X)
    assert changed.edge_weight.tolist() == [1, 2, 3]
    assert changed.classes().tolist() == ["a", "b"]
    np.testing.assert_array_equal(changed.x, 2 * graph.x)
    assert graph.replace(edge_index=[[0], [3]]).edge_weight.tolist() == [1]
    with pytest.raises(InputError, match="overlap"):
        graph.replace(train_mask=[1, 1, 0, 0], val_mask=[1, 0, 0, 0])


def test_an_implied_training_mask_follows_new_labels_and_masks():
    graph = Graph(PATH, X).replace(y=[0, 1, -1, 1])
    assert graph.train_mask.tolist() == [True, True, False, True]
    assert graph.replace(val_mask=[1, 0, 0, 0]).train_mask.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [([0, 7], "nodes has 7, out of range"), ([1, 1], "nodes has 1 twice"), ([], "at least one")],
)
def test_subgraph_refuses_nodes_that_make_no_graph(nodes, message):
    with pytest.raises(InputError, match=message):
        Graph(PATH, X).subgraph(nodes)


def test_nbytes_counts_features_edges_and_labels():
    assert Graph(PATH, X).nbytes == 8 * 4 + (6 * 4 + 6 * 4 + 5 * 4) + 4 * 8
