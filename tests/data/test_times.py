from datetime import date

import numpy as np
import polars as pl
import pytest

import graphdecant as gd
from graphdecant.data.relations import Edges
from graphdecant.io.decant import dumps
from graphdecant.preprocessing.task import Task
from tests.relational import assert_same_edges, shop_arguments

X = np.eye(4)


def test_dates_in_any_form_split_the_labelled_nodes():
    days = ["2024-01-05", date(2024, 2, 1), "2024-03-01T01:00+02:00", None]
    for times in (days, np.array(["2024-01-05", "2024-02-01", "2024-02-29", "NaT"], "M8[ns]")):
        graph = gd.Graph(None, X, [0, 1, 0, 1], node_time=times)
        split = graph.split_by_time(np.datetime64("2024-02"), "2024-02-15")
        masks = split.train_mask, split.val_mask, split.test_mask
        assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0], [1], [2]]


def test_without_node_times_a_node_arrives_with_its_first_edge():
    graph = gd.Graph([[0, 1, 2], [1, 2, 3]], X, [0, 1, 0, 1], edge_time=[1, 5, 9])
    assert graph.split_by_time(test_from=5).test_mask.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ((), "needs `val_from`"),
        ((3, 2), "not before test_from"),
        ((0,), "no labelled node in train_mask: their times are 1 to 4"),
        (("2024-01-01",), "no labelled node in val_mask"),
        (("soon",), "val_from has 'soon'"),
    ],
)
def test_a_split_that_cannot_work_is_refused(cuts, message):
    with pytest.raises(gd.InputError, match=message):
        gd.Graph(None, X, [0, 1, 0, 1], node_time=[1, 2, 3, 4]).split_by_time(*cuts)


@pytest.mark.parametrize("sums", [False, True])
@pytest.mark.parametrize("directed", [False, True, None])
def test_before_is_the_graph_of_the_earlier_rows(directed, sums):
    rng = np.random.default_rng(0)
    nodes = gd.Graph(None, np.ones((12, 1)), node_type=np.arange(12) % 2)
    weights, types = rng.integers(1, 9, 600).astype(np.float32), rng.integers(0, 2, 600)
    edges = Edges(*rng.integers(0, 12, (2, 600)), weights, types, ["a", "b"], rng.random(600))
    graph = nodes.with_edges(edges, directed, sums)
    early = nodes.with_edges(edges.take(np.flatnonzero(edges.times < 0.4)), directed, sums)
    for view in (lambda g: g, gd.Graph.undirected, lambda g: g.subgraph(np.arange(11, 2, -1))):
        assert_same_edges(view(graph).before(0.4), view(early))
    assert_same_edges(graph.merged().before(0.4), early.merged())
    assert early.edge_time.max() < 0.4 < graph.edge_time.max()


def test_changed_edges_keep_their_times():
    graph = gd.Graph([[0, 1, 2], [1, 2, 3]], X, edge_time=[1, 5, 9])
    changed = graph.replace(edge_index=[[0, 0, 3], [1, 2, 2]], edge_weight=[7, 1, 1])
    np.testing.assert_array_equal(changed.edge_time, [1, np.nan, 9])
    assert changed.before(6).edge_weight.tolist() == [7, 1]


def timed(typed, first_later, seed):
    """A graph whose edges from `first_later` on depend on the seed, as do their types."""
    arguments, rng = shop_arguments(), np.random.default_rng(0)
    ends, types = arguments.pop("edge_index"), arguments.pop("edge_type") == "follows"
    nodes = gd.Graph(None, **arguments, node_time=np.r_[rng.random(80), [np.nan] * 30])
    rows = [*ends, rng.integers(1, 9, len(types)), types, rng.random(len(types))]
    rows = [values[rows[-1] < first_later] for values in rows]
    rng = np.random.default_rng(seed)
    repeats = [values[rng.integers(0, len(values), 99)] for values in rows[:4]]
    others = [*rng.integers(0, 110, (3, 99)), rng.integers(0, 3, 99)]
    later = [*map(np.concatenate, zip(repeats, others, strict=True)), first_later + rng.random(198)]
    sources, targets, weights, types, times = map(np.concatenate, zip(rows, later, strict=True))
    edges = Edges(sources, targets, weights.astype(np.float32), times=times)
    if typed:
        edges = Edges(**vars(edges) | {"types": types, "names": ["buys", "follows", "new"]})
    graph = (nodes if typed else nodes.merged()).with_edges(edges, typed, sums_repeats=True)
    return graph.split_by_time(0.6, 0.8)


@pytest.mark.parametrize("typed", [False, True])
def test_training_sees_no_edge_after_the_first_cut(typed):
    first, second = (Task.build(timed(typed, 0.6, seed)) for seed in (1, 2))
    assert dumps("graph", first.graph.state()) == dumps("graph", second.graph.state())
    assert first.validation.num_nodes > first.graph.num_nodes
    assert not first.graph.val_mask.any()


@pytest.mark.parametrize("typed", [False, True])
def test_edges_after_the_second_cut_change_nothing_that_is_learned(typed):
    graphs, found = [timed(typed, 0.8, seed) for seed in (1, 2)], []
    for graph in graphs:
        result = gd.condense(graph, 12)
        models = gd.train(result, "sage", validation=graph, epochs=5), gd.train(graph, epochs=5)
        learned = [result.graph.state(), result.preparation.denoiser_state]
        predicted = [model.predict_proba(graphs[0]).tobytes() for model in models]
        found.append([dumps("all", learned), *predicted])
    assert found[0] == found[1]


def test_a_training_node_after_the_cut_is_refused():
    graph = timed(False, 0.8, 1)
    with pytest.raises(gd.InputError, match="split it by time again"):
        Task.build(graph.replace(train_mask=graph.test_mask, test_mask=None))


@pytest.mark.parametrize("kinds", [("source", "target"), ("user", "item")])
def test_features_from_the_edges_owe_nothing_to_later_ones(kinds):
    def rows(seed, count, nodes, start):
        rng = np.random.default_rng(seed)
        ends = (
            rng.integers(0, 60, count),
            rng.integers(0, 60 if kinds[1] == "target" else nodes, count),
        )
        return pl.DataFrame([*ends, start + rng.random(count)], [*kinds, "time"])

    users = pl.DataFrame({"user": range(60), "label": np.arange(60) % 2})
    users = users.with_columns(time=pl.col("user") / 40)
    graphs, found = [], []
    for seed in (1, 2):
        edges = pl.concat([rows(0, 300, 20, 0), rows(seed, 200, 30 * seed, 1)])
        options = {"id": "user", "label": "label", "repeated_edges": "sum", "test_from": 1}
        graphs.append(gd.read(nodes=users, edges=edges, **options))
        result = gd.condense(graphs[-1], 8)
        found.append(dumps("all", [result.graph.state(), result.transform(graphs[0]).state()]))
    assert found[0] == found[1]


@pytest.mark.parametrize("cuts", [(0.6, 0.8), (None, 0.8), (0.6, None)])
def test_a_result_splits_its_validation_graph_as_its_own_was(cuts):
    whole = gd.Graph(**shop_arguments(), node_time=np.r_[np.arange(80) / 80, [np.nan] * 30])
    result = gd.condense(dated := whole.split_by_time(*cuts), 8, method="random", denoiser=None)
    found, expected = (gd.train(result, "mlp", validation=g, epochs=2) for g in (whole, dated))
    assert found.info == expected.info
    with pytest.raises(gd.InputError, match="split by time, but validation has no times"):
        gd.train(result, "mlp", validation=gd.Graph(**shop_arguments()))
