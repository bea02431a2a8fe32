import numpy as np
import polars as pl
import pytest

import graphdecant as gd

EDGES = pl.DataFrame({"source": [0], "target": [1]})


def graph_of(y, **options):
    return gd.Graph(None, np.ones((len(y), 1)), y, **options)


def read(options=None, **columns):
    count = len(next(iter(columns.values())))
    nodes = pl.DataFrame({"id": range(count), "f": np.arange(count) % 3 + 0.5} | columns)
    return gd.read(nodes=nodes, edges=EDGES, **({"label": "y"} | (options or {})))


@pytest.mark.parametrize(
    ("y", "task", "expected"),
    [
        ([0.5, None, 2], "regression", [0.5, np.nan, 2]),
        ([1.0, 0.0, 2.0], "classification", [1, 0, 2]),
        ([1, None, 2], "classification", [1, -1, 2]),
        ([[0, 1], [1, 0], [0, 0]], "classification", [1, 0, -1]),
        ([[1, 1], [0, 0], [-1, -1]], "multilabel", [[1, 1], [0, 0], [np.nan] * 2]),
        ([["b", "a"], [], None], "multilabel", [[1, 1], [0, 0], [np.nan] * 2]),
    ],
)
def test_the_labels_show_their_task(y, task, expected):
    graph = graph_of(y)
    assert graph.task == task
    np.testing.assert_array_equal(graph.y, expected)
    assert graph.train_mask.tolist() == graph.labelled.tolist()


def test_a_given_task_outlives_copies():
    for graph in graph_of([3, -1, 7], task="regression"), graph_of(np.eye(3), task="multilabel"):
        copies = graph.replace(y=graph.y), graph.subgraph([2, 0]), gd.Graph.from_pyg(graph.to_pyg())
        assert {copy.task for copy in copies} == {graph.task}
    assert graph_of([3, 1, 7]).replace(task="regression").y.tolist() == [3.0, 1.0, 7.0]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0.5, np.inf], {}, "inf at node 1"),
        (["a", "b"], {"task": "regression"}, "must hold numbers"),
        ([0.5, 1], {"task": "classification"}, "task='regression'"),
        ([[1, 1], [0, 1]], {"task": "classification"}, "task='multilabel'"),
        ([[0.5, 2], [0, 1]], {}, "one number a node"),
        ([0, 1], {"task": "ranking"}, "choose from"),
        (np.arange(0, 600, 2), {}, "300 different whole numbers"),
    ],
)
def test_labels_that_do_not_fit_are_refused(y, options, message):
    with pytest.raises(gd.InputError, match=message):
        graph_of(y, **options)


def test_hundreds_of_whole_numbers_are_not_silently_classes(caplog):
    assert graph_of(np.arange(300)).num_classes == 300
    assert "task='regression'" in caplog.text
    with pytest.raises(gd.InputError, match="300 different whole numbers"):
        graph_of(np.zeros(300, int)).replace(y=np.arange(300) * 7)
    with pytest.raises(gd.InputError, match="column 'y' has 300 different whole numbers"):
        read(y=range(300))
    assert read({"task": "regression"}, y=range(300)).y.tolist() == list(range(300))
    assert read({"task": "classification"}, y=range(300)).num_classes == 300


@pytest.mark.parametrize(
    "cells", [[1.5, None, -1.0], ["1.5", "unknown", "-1"], ["$1.50", "", "-1"]]
)
def test_a_column_of_fractions_is_a_regression(cells):
    graph = read(y=cells)
    np.testing.assert_array_equal(graph.y, [1.5, np.nan, -1])
    assert graph.num_features == 1


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, {"y": ["a|b", "b", "a", None]}),
        ({}, {"y": ["b; a", "b", "a", "?"]}),
        ({}, {"y": ["['a', 'b']", "['b']", "['a']", ""]}),
        ({}, {"y": [["a", "b"], ["b"], ["a"], None]}),
        ({"label": ["a", "b"]}, {"a": [1, 0, 1, None], "b": ["yes", "yes", None, None]}),
    ],
)
def test_tags_come_from_a_column_of_lists_or_from_several_columns(options, columns):
    graph = read(options, **columns)
    np.testing.assert_array_equal(graph.y, [[1, 1], [0, 1], [1, 0], [np.nan] * 2])
    assert (graph.classes().tolist(), graph.num_features) == (["a", "b"], 1)


def test_names_with_commas_stay_classes_and_a_split_says_that_no_tag_is_known():
    assert read(y=["Paris, France", "Rome, Italy", "Nice, France"]).task == "classification"
    assert read(y=["a|b", "a", "c"]).task == "multilabel"
    graph = read(y=["a|b", "a", "b", None, None], split=["train"] * 4 + ["test"])
    assert graph.labelled.tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("suffix", ["graph", "npz", "csv", "parquet", "graphml", "pt"])
def test_every_export_reads_back(graph, result, suffix, tmp_path):
    y = graph.y[:40].round() % 1000
    y[::7] = np.nan
    for given in (graph.subgraph(np.arange(40)).replace(y=y), result.graph):
        files = gd.export(given, tmp_path / f"{given.num_nodes}.{suffix}")
        where = {"nodes": files[0], "edges": files[1]} if len(files) > 1 else {"data": files[0]}
        where |= {"format": "pt"} if suffix == "pt" else {}
        for back in gd.read(**where), gd.convert(**where, output=tmp_path / "converted.graph"):
            assert (back.task, back.classes().tolist()) == (given.task, given.classes().tolist())
            np.testing.assert_allclose(back.y, given.y, 1e-7 if suffix == "pt" else 0)
            np.testing.assert_array_equal(back.y_soft, given.y_soft)
