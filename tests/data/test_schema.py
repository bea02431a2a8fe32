import numpy as np
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant.data.schema import Schema

X = np.eye(4)
KINDS = ["user", "user", "item", "item"]


def entries(graph):
    return {key: sorted(zip(*m.T.nonzero(), strict=True)) for key, m in graph.relations.items()}


def shop(edges, types, directed=True, x=X, kinds=KINDS):
    return gd.Graph(edges, x, directed=directed, edge_type=types, node_type=kinds)


SCHEMA = Schema.of(shop([[0, 0], [2, 1]], ["buys", "follows"]))


def test_a_later_graph_gets_the_fitted_relations_in_order():
    later = SCHEMA.conform(shop([[0, 1], [1, 0]], ["follows"] * 2))
    assert list(entries(later).items()) == [
        (("user", "buys", "item"), []),
        (("item", "rev_buys", "user"), []),
        (("user", "follows", "user"), [(0, 1), (1, 0)]),
        (("user", "rev_follows", "user"), [(0, 1), (1, 0)]),
    ]


@pytest.mark.parametrize(
    "later",
    [
        shop([[1], [3]], ["buys"]),
        shop([[3], [1]], ["rev_buys"]),
        shop([[3], [1]], ["buys"], directed=False),
        shop([[3], [1]], ["buys"], directed=None),
        shop([[1], [3]], None),
    ],
)
def test_edges_are_found_however_they_are_written(later):
    found = entries(SCHEMA.conform(later))
    assert found["user", "buys", "item"] == [(1, 3)]
    assert found["item", "rev_buys", "user"] == [(3, 1)]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (shop([[0], [2]], ["likes"]), "has edges .'user', 'likes', 'item'"),
        (shop([[0], [1]], ["follows"], directed=False), "give `directed=True`"),
        (gd.Graph([[0], [1]], X), "no node_type"),
        (shop(None, None, kinds=["user", "shop"] * 2), "the kind 'shop'"),
        (shop(None, None, x=[[1.0]], kinds=["user"]), "'user' has 1 features, but 2"),
    ],
)
def test_what_cannot_be_matched_is_refused(later, message):
    with pytest.raises(gd.InputError, match=message):
        SCHEMA.conform(later)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_kind_on_its_own_moves_into_its_columns(form):
    items = shop(None, None, x=form([[1.0, 2.0]]), kinds=["item"])
    assert sp.csr_array(SCHEMA.conform(items).x).toarray().tolist() == [[0, 0, 1, 2]]


def test_a_plain_schema_merges_everything():
    merged = Schema().conform(shop([[0, 0], [2, 1]], ["buys", "follows"]))
    assert entries(merged) == {("node", "to", "node"): [(0, 1), (0, 2), (1, 0), (2, 0)]}


def test_a_direction_that_was_not_fitted_is_merged():
    fitted = Schema.from_state(SCHEMA.undirected().state())
    found = entries(fitted.conform(shop([[1], [0]], ["follows"])))
    assert found["user", "follows", "user"] == [(0, 1), (1, 0)]
    assert len(found) == 3
