"""Edge tables that hold what a model must not see, or cannot read."""

import polars as pl
import pytest

import graphdecant as gd
from graphdecant.preprocessing.task import Task

NODES = pl.DataFrame({"id": range(6), "age": [1.5, 2, 3, 4, 5, 6], "label": [0, 1] * 3})
EDGES = pl.DataFrame({"source": [0, 1, 2, 3], "target": [1, 2, 3, 4]})


def test_edges_have_their_times_under_the_nodes_name_for_them(caplog):
    options = {"nodes": NODES.with_columns(month=pl.col("id")), "node_time": "month", "val_from": 4}
    edges = EDGES.with_columns(month=pl.Series([1, 9, 3, 4]))
    assert gd.read(edges=edges, **options).before(4).edge_time.tolist() == [1, 3]
    gd.read(edges=edges.rename({"month": "round"}), **options)
    assert "training sees even its later edges; if one of 'round' does" in caplog.text


def test_a_negative_edge_is_not_taken_for_a_positive_one():
    def read(last, **options):
        edges = EDGES.with_columns(weight=pl.Series([1, 1, 1, last]))
        return gd.read(nodes=NODES, edges=edges, **options)

    plain, signed = (gd.train(read(last), "gcn", epochs=1) for last in (1, -1))
    assert len(signed.predict(read(-2, like=signed))) == 6
    for later in (read(-1), read(-1, like=plain)):
        with pytest.raises(gd.InputError, match="'weight' has negative weights"):
            plain.predict(later)
    with pytest.raises(gd.InputError, match="'weight' has negative weights"):
        plain.prepare(read(1)).add(edges=[{"source": 0, "target": 5, "weight": -1}])


@pytest.mark.parametrize("options", [{"inductive": True}, {}])
def test_a_method_that_merges_relations_keeps_a_kind_without_a_table(options):
    users = NODES.rename({"id": "user_id"}).with_columns(day=pl.int_range(6))
    buys = pl.DataFrame({"user_id": range(6), "item_id": [7, 8] * 3, "day": range(6)})
    graph = gd.read(nodes=users, edges=buys, val_from=4)
    task = Task.build(graph, merge=True, **options)
    assert (task.graph.num_nodes, task.graph.num_edges, task.graph.is_relational) == (6, 4, False)
    result = gd.condense(graph, 2, method="random", denoiser=None, **options)
    assert result.transform(graph).num_edges == 6
