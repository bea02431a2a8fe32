import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, r2_score
from torch_geometric.nn import GraphSAGE

import graphdecant as gd
from graphdecant.models.base import Architecture


def score(model, graph):
    tested = graph.test_mask
    if graph.task == "regression":
        return r2_score(graph.y[tested], model.predict(graph)[tested])
    return average_precision_score(graph.y[tested, :3], model.predict_proba(graph)[tested, :3])


@pytest.mark.parametrize("model", ["sage", partial(GraphSAGE, hidden_channels=16, num_layers=2)])
def test_a_model_learns_from_the_whole_and_the_condensed_graph(graph, result, model, tmp_path):
    for source, validation in ((graph, None), (result, graph), (result, None)):
        trained = gd.train(source, model, validation=validation, epochs=80)
        assert score(trained, graph) > 0.5
    trained.save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant", model=None if model == "sage" else model)
    assert np.array_equal(loaded.predict(graph), trained.predict(graph))


@pytest.mark.parametrize(
    "name", ["gcn", "sgc", "gin", "deep", "appnp", "mlp", "gat", "gprgnn", "pcnet"]
)
def test_every_network_takes_any_target(graph, name):
    assert score(gd.train(graph, name, epochs=40), graph) > 0.3


def test_the_result_has_labels_in_the_users_form(graph, result, tmp_path):
    result.save(tmp_path / "r.decant")
    small = gd.load(tmp_path / "r.decant").graph
    assert (small.num_nodes, small.task) == (60, graph.task)
    assert small.classes().tolist() == graph.classes().tolist()
    if graph.task == "regression":
        assert small.y_soft is None and abs(small.y.mean() - graph.y.mean()) < graph.y.std()
    else:
        assert small.y_soft.shape == small.y.shape and small.y_soft[:, 3].max() < 0.01


def test_test_labels_and_the_memory_budget_change_nothing(graph, result, tmp_path):
    y = graph.y.copy()
    y[graph.test_mask] = y[graph.test_mask][::-1]
    gd.export(graph.replace(y=y), tmp_path / "g.graph")
    stored = gd.read(tmp_path / "g.graph")
    again = gd.condense(stored, 60, memory="400MiB", scratch=tmp_path / "scratch")
    np.testing.assert_array_equal(again.graph.y, result.graph.y)


@pytest.mark.parametrize(
    "options", [{"method": "random"}, {"denoiser": "knn"}, {"inductive": True}]
)
def test_other_recipes_work_without_validation_nodes(graph, options):
    bare = graph.replace(val_mask=None)
    model = gd.train(gd.condense(bare, 200, **options), "mlp", validation=bare, epochs=50)
    assert score(model, graph) > 0.4


def test_what_needs_classes_says_so(graph):
    for call in (
        partial(gd.condense, method="gcond"),
        partial(gd.condense, denoiser="robgc"),
        partial(gd.train, model="elu-gcn"),
        partial(gd.train, model="gcn-lpa"),
        partial(gd.perturb, kind="labels"),
        partial(gd.perturb, kind="prbcd"),
    ):
        with pytest.raises(gd.InputError, match="for classes only"):
            call(graph)
    with pytest.raises(gd.InputError, match="does not fit"):
        gd.condense(graph, metric="accuracy")


def test_a_constant_target_is_predicted(graphs):
    graph = graphs["regression"].replace(y=np.full(1500, 2.5))
    for source in graph, gd.condense(graph):
        assert (gd.train(source, "gcn", validation=graph, epochs=3).predict(graph) == 2.5).all()


def test_an_error_metric_is_reported_in_the_users_unit(graphs):
    graph = graphs["regression"]
    model = gd.train(graph, "sage", metric="mae", epochs=30)
    error = np.abs(model.predict(graph) - graph.y)[graph.val_mask].mean()
    assert model.info["validation"]["score"] == pytest.approx(error, 1e-3)
    with pytest.raises(gd.InputError, match="no probabilities"):
        model.predict_proba(graph)


def test_the_audit_finds_planted_mistakes(graph, tmp_path):
    y, planted = graph.y.copy(), np.argsort(graph.x[::4, 0])[:5] * 4
    if graph.task == "regression":
        y[planted] += np.array([10, 20, 30, 40, 1000]) * y.std()
    else:
        y[planted, 0] = 1
    found = gd.audit(graph.replace(y=y))
    suspects = found.worst_first("labels", only=pl.col("suspect"))["id"]
    assert set(planted) <= set(suspects) and len(suspects) < 60
    found.to_html(tmp_path / "audit.html")
    found.to_tables(tmp_path / "audit.csv")


def test_evaluate_reports_the_tasks_metrics(graph, tmp_path):
    model = Architecture.resolve("sage", {"epochs": 30})
    found = gd.evaluate(
        graph, 60, seeds=1, model=model, method=["partition", "random"], panel=False
    )
    column = "r2" if graph.task == "regression" else "average_precision"
    scores = dict(found.table.select("trained_on", column).iter_rows())
    assert scores["condensed"] > max(scores["condensed by random"], 0.7)
    assert scores["boosted trees"] > scores["features alone"] + 0.1
    found.to_html(tmp_path / "page.html")
    assert "Calibration" in (tmp_path / "page.html").read_text()


def test_the_command_line_predicts_in_the_users_units_and_names(graph, tmp_path, run):
    tags = ["z", "b", "a"]
    labels = (
        {"price": graph.y.round()}
        if graph.y.ndim == 1
        else dict(zip(tags, graph.y.T.astype(int), strict=False))
    )
    pl.DataFrame({"id": range(1500), "f": graph.x[:, 0]} | labels).write_csv(tmp_path / "n.csv")
    pl.DataFrame(graph.edge_index.T, ["source", "target"]).write_csv(tmp_path / "e.csv")
    data = ["--nodes", tmp_path / "n.csv", "--edges", tmp_path / "e.csv"]
    named = [word for name in labels for word in ("--label", name)]
    small, model, table = (tmp_path / name for name in ("r.decant", "m.decant", "p.csv"))
    for words in (
        ["condense", *data, *named, "--task", graph.task, "--size", 40, "-o", small],
        ["train", small, *data, "--model", "sage", "--epochs", 40, "-o", model],
        ["predict", model, *data, "-o", table],
        ["info", model, "--json"],
    ):
        printed = run(words)
    assert json.loads(printed)["task"] == graph.task
    predicted = pl.read_csv(table)["prediction"]
    if graph.task == "regression":
        assert r2_score(graph.y, predicted) > 0.7
    else:
        assert (predicted.str.contains("z").to_numpy() == graph.y[:, 0]).mean() > 0.8


def test_the_mean_absolute_error_is_served_by_the_median():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))
    median = x[:, 0]
    graph = gd.Graph(None, x, median + 5 * (rng.random(1500) < 0.3) * (x[:, 1] > 0))
    for source, validation in ((graph, None), (gd.condense(graph, 40, metric="mae"), graph)):
        model = gd.train(source, "mlp", metric="mae", validation=validation)
        assert np.abs(model.predict(graph) - median).mean() < 0.2  # the mean is 0.75 away
