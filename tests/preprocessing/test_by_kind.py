import numpy as np
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.io.decant import dumps, loads
from graphdecant.pipeline.preparation import Preparation
from graphdecant.preprocessing.leakage import leaking_columns
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.preprocessing.task import Task


def arguments():
    rng = np.random.default_rng(0)
    is_user = np.arange(300) % 3 > 0
    x = np.c_[rng.normal(50, 5, (300, 3)) * is_user[:, None], rng.random((300, 400)) < 0.03]
    x[is_user, 3:] = 0
    nodes = {
        "x": x,
        "y": np.where(is_user, rng.integers(0, 2, 300), -1),
        "node_type": np.where(is_user, "user", "item"),
        "node_ids": np.arange(300) // 3 * 2 + (np.arange(300) % 3 == 2),
    }
    return rng.integers(0, 300, (2, 900)), rng.integers(0, 2, 900), nodes


@pytest.fixture(scope="module")
def shop():
    ends, types, nodes = arguments()
    return gd.Graph(ends, edge_type=types, directed=True, **nodes)


@pytest.fixture(scope="module")
def preparation(shop):
    fitted = Preparation.fit(shop, Task.build(shop))
    return Preparation.from_state(loads(dumps("preparation", fitted.state()))[1])


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_each_kind_is_scaled_as_if_it_were_alone(shop, preparation, form):
    scaled = preparation.apply(shop.replace(x=form(shop.x)))
    assert sp.issparse(scaled.x) == (form is sp.csr_array)
    assert list(scaled.relations) == list(shop.relations)
    expected = np.zeros_like(shop.x)
    for kind, columns in enumerate(shop.kind_columns):
        block = shop.x[shop.kinds == kind, columns]
        expected[shop.kinds == kind, columns] = Scaling.fit(block).apply(block)
    np.testing.assert_allclose(dense(scaled.x), expected, rtol=1e-4)
    assert preparation.schema.labelled_kinds == ("user",)


def test_the_order_of_rows_and_edges_changes_nothing(shop):
    ends, types, nodes = arguments()
    rows, edges = (np.random.default_rng(1).permutation(n) for n in (300, 900))
    nodes = {name: values[rows] for name, values in nodes.items()}
    other = gd.Graph(
        np.argsort(rows)[ends[:, edges]], edge_type=types[edges], directed=True, **nodes
    )
    first, second = (dumps("graph", Task.build(graph).graph.state()) for graph in (shop, other))
    assert first == second


def test_a_shift_is_judged_within_its_kind(shop, preparation, caplog):
    preparation.apply(shop.subgraph(shop.node_type == "item"))
    assert not caplog.records
    with pytest.raises(gd.InputError, match="among the kind 'user', column 0"):
        preparation.apply(shop.replace(x=shop.x * np.r_[1000, np.ones(402)]))


def test_a_kind_s_columns_are_no_leak_of_its_classes(shop):
    assert leaking_columns(shop.replace(y=shop.kinds)) == []
    assert leaking_columns(shop.replace(x=np.c_[shop.y.clip(0), shop.x])) == [0]


def test_an_inductive_task_keeps_the_kinds_without_labels(shop):
    graph = Task.build(shop, inductive=True).graph
    assert (graph.node_type == "item").sum() == 100
    assert graph.train_mask[graph.node_type == "user"].all()
