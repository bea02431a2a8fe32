import numpy as np
import pytest

from graphdecant import Graph, InputError
from graphdecant.preprocessing.task import Task


def test_test_labels_are_out_of_reach(small_graph):
    task = Task.build(small_graph)
    assert task.validation is task.graph
    assert (task.graph.y[small_graph.test_mask] == -1).all()
    assert not task.graph.test_mask.any()
    assert task.holdout is None


def test_an_inductive_task_learns_and_scales_on_the_training_nodes_alone(small_graph):
    train, val = small_graph.train_mask, small_graph.val_mask
    task = Task.build(small_graph, inductive=True)
    np.testing.assert_array_equal(task.graph.node_ids, np.flatnonzero(train))
    np.testing.assert_array_equal(task.validation.node_ids, np.flatnonzero(train | val))
    shifted = small_graph.replace(x=small_graph.x + 50 * ~train[:, None])
    np.testing.assert_array_equal(Task.build(shifted, inductive=True).graph.x, task.graph.x)


@pytest.mark.parametrize("inductive", [False, True])
def test_row_order_changes_nothing(small_graph, inductive):
    graph = small_graph.replace(val_mask=None)
    shuffled = graph.subgraph(np.random.default_rng(0).permutation(graph.num_nodes))
    first, second = (Task.build(g, inductive=inductive).validation for g in (graph, shuffled))
    assert first.val_mask.any()
    for field in ("x", "y", "val_mask", "edge_index"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))


def test_labels_become_positions_among_the_training_classes():
    graph = Graph(None, np.eye(5), [40, 7, 7, 99, 40], val_mask=[0, 0, 1, 1, 1])
    task = Task.build(graph)
    assert task.classes.tolist() == [7, 40]
    assert task.graph.y.tolist() == [1, 0, 0, -1, 1]
    assert task.target.num_outputs == 2


def test_with_no_label_to_spare_the_training_nodes_validate():
    task = Task.build(Graph(None, np.eye(3), [0, 1, -1]))
    assert task.graph.train_mask.tolist() == task.graph.val_mask.tolist() == [True, True, False]


def test_changed_graphs_start_with_an_empty_cache(small_graph):
    task = Task.build(small_graph)
    assert [task.cached("key", lambda: 1), task.cached("key", lambda: 2)] == [1, 1]
    changed = task.map_graphs(lambda graph: graph.replace(edge_index=None))
    assert changed.cached("key", lambda: 2) == 2
    assert changed.validation is changed.graph
    assert changed.graph.num_edges == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "nothing labelled to learn from: y has no labels"),
        ({"train_mask": []}, "nothing labelled to learn from: train_mask"),
    ],
)
def test_nothing_to_learn_from_is_refused(small_graph, change, message):
    with pytest.raises(InputError, match=message):
        Task.build(small_graph.replace(**change))


@pytest.mark.parametrize(
    "option", [{"metric": "auc"}, {"seed": -1}, {"seed": 0.5}, {"device": "tpu9"}]
)
def test_a_bad_option_is_named(small_graph, option):
    [(name, value)] = option.items()
    with pytest.raises(InputError, match=f"{name} is {value!r}"):
        Task.build(small_graph, **option)


def test_something_else_than_a_graph_is_refused():
    with pytest.raises(InputError, match="graph must be a Graph, not str"):
        Task.build("cora.npz")
