import numpy as np
import pytest

import graphdecant as gd
from graphdecant.data.graph import Graph
from graphdecant.data.relations import Edges
from graphdecant.io.decant import dumps, loads

X = np.eye(4)


def entries(graph):
    return {key: sorted(zip(*m.T.nonzero(), strict=True)) for key, m in graph.relations.items()}


def test_a_plain_graph_is_one_relation():
    graph = gd.Graph([[0], [1]], X)
    assert entries(graph) == {("node", "to", "node"): [(0, 1), (1, 0)]}
    assert not graph.is_relational


def test_a_direction_is_two_relations():
    assert entries(gd.Graph([[0, 2], [1, 1]], X, directed=True)) == {
        ("node", "to", "node"): [(0, 1), (2, 1)],
        ("node", "rev_to", "node"): [(1, 0), (1, 2)],
    }


def test_a_type_that_reverses_another_adds_no_relation():
    kinds = ["user", "user", "item", "item"]
    graph = gd.Graph(
        [[0, 2], [2, 0]], X, directed=True, edge_type=["buys", "sold"], node_type=kinds
    )
    assert entries(graph) == {
        ("user", "buys", "item"): [(0, 2)],
        ("item", "sold", "user"): [(2, 0)],
    }
    assert entries(Graph.from_state(loads(dumps("graph", graph.state()))[1])) == entries(graph)
    assert entries(graph.subgraph([2, 0]))["user", "buys", "item"] == [(1, 0)]


def test_too_many_types_are_refused():
    with pytest.raises(gd.InputError, match="limit is 256"):
        gd.Graph([[0] * 300, range(1, 301)], np.ones((301, 1)), edge_type=np.arange(300))


def test_too_many_kinds_are_refused():
    with pytest.raises(gd.InputError, match="limit is 64"):
        gd.Graph(None, np.ones((65, 1)), node_type=np.arange(65))


def test_many_relations_hold_each_edge_under_its_type():
    rng = np.random.default_rng(0)
    ends, types = rng.integers(0, 50, (2, 9000)), rng.integers(0, 200, 9000)
    types[1] = 200  # which a sample of the types misses
    graph = gd.Graph(ends, np.ones((50, 1)), directed=True, edge_type=types)
    expected = sorted({(t, a, b) for t, a, b in zip(types, *ends, strict=True) if a != b})
    assert list(zip(graph.edge_type, *graph.edge_index, strict=True)) == expected
    assert graph.num_edges == len(expected)
    assert not (graph.adjacency != gd.Graph(ends, graph.x).adjacency).nnz


def test_reverses_that_are_listed_only_in_part_share_a_set():
    graph = gd.Graph([[0, 3], [1, 2]], X, directed=True, edge_type=["pays", "rev_pays"])
    assert entries(graph)["node", "pays", "node"] == [(0, 1), (2, 3)]
    assert len(graph.edge_sets) == 1


@pytest.mark.parametrize("sums", [False, True])
def test_an_assumed_direction_shows_as_the_undirected_graph(sums):
    edges = Edges(np.array([1, 0, 3]), np.array([0, 1, 2]), np.array([2, 3, 4], np.float32))
    assumed, plain = (gd.Graph(None, X).with_edges(edges, way, sums) for way in (None, False))
    assert assumed.assumed_direction
    assert len(assumed.relations) == 2
    for graph in (assumed, assumed.undirected(), assumed.replace(y=[0, 1, 0, 1])):
        assert graph.edge_index.tolist() == plain.edge_index.tolist() == [[0, 2], [1, 3]]
        assert graph.edge_weight.tolist() == plain.edge_weight.tolist() == [5 if sums else 3, 4]
        assert graph.num_edges == 2
    assert (repr(assumed), assumed.nbytes) == (repr(plain), plain.nbytes)
    assert assumed.replace(directed=True).edge_index.tolist() == [[0, 1, 3], [1, 0, 2]]


def test_stating_a_direction_makes_none_from_the_order_of_the_nodes():
    assert not gd.Graph([[1], [0]], X).replace(directed=True).is_relational


@pytest.fixture
def shop():
    return gd.Graph(
        [[0, 1, 1], [2, 3, 0]],
        np.array([[1, 0, 0], [2, 0, 0], [0, 1, 2], [0, 3, 0]]),
        [0, 1, -1, -1],
        y_soft=[[1, 0], [0.5, 0.5], [0, 0], [0, 0]],
        directed=True,
        edge_type=["buys", "buys", "follows"],
        node_type=["user", "user", "item", "item"],
        node_ids=[5, 6, 5, 7],
    )


def test_replace_keeps_what_it_is_not_given(shop):
    for same in (shop.replace(y=[1, 0, -1, -1]), shop.replace(edge_weight=[1, 2, 3])):
        assert entries(same) == entries(shop)
        assert same.node_ids.tolist() == shop.node_ids.tolist()
    fewer = shop.replace(edge_index=shop.edge_index[:, :1], edge_type=shop.edge_type[:1])
    assert list(fewer.relations) == list(shop.relations)
    assert fewer.num_edges == 1
    assert len(shop.replace(directed=False).relations) == 3
    assert shop.replace(node_type=list("aabb")).node_ids[0] == "a:5"
    with pytest.raises(gd.InputError, match="give edge_type"):
        shop.replace(edge_index=[[0], [1]])


def test_kinds_have_their_own_ids_and_columns(shop):
    assert shop.node_ids.tolist() == ["user:5", "user:6", "item:5", "item:7"]
    assert shop.own_ids.tolist() == [5, 6, 5, 7]
    assert shop.rows([("item", 5), "user:5", 7, "6"]).tolist() == [2, 0, 3, 1]
    assert dict(zip(shop.kind_names, shop.kind_columns, strict=True)) == {
        "user": slice(0, 1),
        "item": slice(1, 3),
    }
    with pytest.raises(gd.InputError, match="of the kinds item, user"):
        shop.rows([5])
    with pytest.raises(gd.InputError, match="no node 'user:55'"):
        shop.rows(["user:55"])


def test_only_unlabelled_nodes_have_soft_labels_of_zero(shop):
    assert shop.subgraph([1, 2]).y_soft.tolist() == [[1], [0]]
    with pytest.raises(gd.InputError, match="row 0"):
        shop.replace(y_soft=np.zeros((4, 2)))


def test_named_reverses_do_not_count_towards_the_limit():
    ends = np.stack([np.zeros(200, int), np.arange(1, 201)])
    both = np.c_[ends, ends[::-1]]
    graph = gd.Graph(both, np.ones((201, 1)), directed=True, edge_type=np.arange(400))
    assert len(graph.edge_sets) == 200
