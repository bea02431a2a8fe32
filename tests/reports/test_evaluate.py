import base64
import json
import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from torch_geometric.nn import GraphSAGE

import graphdecant as gd
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Custom
from graphdecant.reports.evaluation.panel import SETTINGS
from graphdecant.reports.evaluation.scores import Evaluation
from graphdecant.synthetic import community_graph

QUICK = {"model": Architecture.resolve("sgc", {"epochs": 25}), "denoiser": None, "panel": False}
NAMES = ["<script>alert(1)</script>", "_private", "$5 to $10", "日本"]


@pytest.fixture(scope="module")
def graph(small_graph):
    return small_graph.replace(y=np.array(NAMES)[small_graph.y])


@pytest.fixture(scope="module")
def evaluation(graph):
    return gd.evaluate(graph, [12, 4], seeds=2, inductive=True, **QUICK | {"panel": True})


def test_the_table_has_ours_beside_the_baselines(evaluation, graph):
    taught = graph.train_mask.sum()
    assert evaluation.table.select("trained_on", "nodes").rows() == [
        ("condensed", 4),
        ("condensed", 12),
        ("random sample", 4),
        ("random sample", 12),
        ("features alone", taught),
        ("boosted trees", taught),
        ("whole graph", taught),
    ]
    runs = evaluation.runs.filter(trained_on="random sample", nodes=4)["accuracy"].to_numpy()
    row = evaluation.table.row(2, named=True)
    assert (row["accuracy"], row["accuracy_std"]) == pytest.approx((runs.mean(), runs.std()))
    assert row["accuracy_std"] > 0
    first = evaluation.runs.filter(trained_on="condensed", nodes=12, seed=0)
    assert first["bytes"][0] == evaluation.results[12].graph.nbytes


def test_a_run_is_what_the_public_functions_give(evaluation, graph):
    result = gd.condense(graph, 12, denoiser=None, inductive=True, seed=1)
    model = gd.train(result, QUICK["model"], validation=graph, seed=1)
    seen = graph.subgraph(~graph.val_mask)
    right = (model.predict(seen) == seen.class_names[seen.y])[seen.test_mask]
    run = evaluation.runs.filter(trained_on="condensed", nodes=12, seed=1).row(0, named=True)
    assert run["accuracy"] == pytest.approx(right.mean())
    assert run["validation"] == model.info["validation"]["score"]


def test_the_report_states_its_split_seeds_and_baselines(evaluation, graph):
    text = repr(evaluation)
    assert f"{graph.val_mask.sum()} validation and {graph.test_mask.sum()} test nodes" in text
    for words in ("Inductive", "Seeds: 0, 1.", "whole graph", "random sample", "features alone"):
        assert words in text
    assert json.loads(json.dumps(evaluation.summary(), allow_nan=False))["cut"] == []


def test_test_labels_score_and_do_nothing_else(small_graph):
    wrong = np.where(small_graph.test_mask, 9, small_graph.y)
    first, second = (
        gd.evaluate(small_graph.replace(y=y), 8, seeds=1, **QUICK).table
        for y in (small_graph.y, wrong)
    )
    assert first["validation"].equals(second["validation"])
    assert first["accuracy"].min() > 0.3
    assert second["accuracy"].max() == 0


def test_the_size_is_chosen_on_validation(evaluation):
    small = pl.col("nodes") == 4
    for gap, expected in ((0.005, 4), (0.02, 12)):
        runs = evaluation.runs.with_columns(
            validation=0.9 - gap * small, accuracy=0.5 + 0.4 * small
        )
        changed = Evaluation(runs, evaluation.setup, evaluation.graph, evaluation.results)
        assert changed.suggested_size == expected


def test_missing_splits_are_cut_by_id_and_said_to_be(small_graph):
    bare = gd.Graph(small_graph.edge_index, small_graph.x, small_graph.y)
    first, second = (
        gd.evaluate(graph, "sweep", seeds=1, method="random", **QUICK)
        for graph in (bare, bare.subgraph(np.arange(400)[::-1]))
    )
    assert list(first.setup["split"].values()) == pytest.approx([256, 64, 80], abs=2)
    assert "test and validation nodes were cut" in repr(first)
    assert list(first.results) == [4, 12, 40, 120]
    assert first.table["accuracy"].equals(second.table["accuracy"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 0}, "seeds is 0"),
        ({"size": [8, 2]}, "size is 2"),
        ({"size": "big"}, "size is 'big'"),
        ({"model": "resnet"}, "model is 'resnet'"),
    ],
)
def test_bad_options_are_refused(small_graph, options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.evaluate(small_graph, **options)


@pytest.mark.parametrize(("y", "message"), [(None, "nothing labelled"), ([0, 1], "too few labels")])
def test_a_graph_with_nothing_to_score_is_refused(y, message):
    with pytest.raises(gd.InputError, match=message):
        gd.evaluate(gd.Graph(None, np.eye(2), y))


def test_the_page_stands_alone_and_shows_labels_as_text(evaluation, tmp_path):
    evaluation.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    panel, curve, _, _, node_map = (
        base64.b64decode(image).decode() for image in re.findall(r'src="[^"]*base64,([^"]+)', page)
    )
    assert "Seeds: 0, 1." in page
    assert not re.search(r"<script>alert|href=|src=\"(?!data:)", page)
    assert "whole graph" in curve
    assert "deep" in panel
    assert "cost of condensing" in page
    for text in ("&lt;script&gt;", "_private", "$5 to $10", "日本"):
        assert text in node_map


@pytest.mark.parametrize("inductive", [False, True])
def test_denoising_and_condensing_are_seen_apart(inductive):
    graph = gd.perturb(community_graph(600, 2400, 16, 4, separation=2.0), "random", 2.0)
    model = Architecture.resolve("gcn", {"epochs": 30})
    found = gd.evaluate(graph, seeds=1, model=model, inductive=inductive)
    scores = dict(found.table.select("trained_on", "accuracy").iter_rows())
    assert scores["whole graph, denoised"] > scores["whole graph"] + 0.03
    assert "denoising gains" in found.verdict()[1]
    assert list(found.results) == [gd.condense(graph, inductive=inductive).graph.num_nodes]
    rows = {row["network"]: row for row in json.loads(json.dumps(found.summary()))["panel"]}
    assert list(rows) == ["gcn", "sage", "gat", "gin", "deep", "mlp"]
    gcn = rows["gcn"]
    assert gcn["denoising_gain"] == gcn["denoised"] - gcn["whole"] > 0.03
    assert gcn["condensing_cost"] == gcn["denoised"] - gcn["condensed"]
    assert rows["mlp"]["denoising_gain"] == 0
    assert "gain from denoising" in repr(found)


def test_a_panel_score_is_what_the_public_functions_give(evaluation, graph):
    network = Architecture.resolve("gin", SETTINGS | {"epochs": 25})
    seen, row = graph.subgraph(~graph.val_mask), evaluation.panel.row(3, named=True)
    result = evaluation.results[evaluation.suggested_size]
    for column, model in {
        "whole": gd.train(graph, network, inductive=True),
        "condensed": gd.train(result, network, validation=graph),
    }.items():
        right = (model.predict(seen) == seen.class_names[seen.y])[seen.test_mask]
        assert row[column] == pytest.approx(right.mean())


def test_the_panel_ranks_two_classes(small_graph):
    graph, model = (
        small_graph.replace(y=small_graph.y == 0),
        Architecture.resolve("mlp", {"epochs": 1}),
    )
    found = gd.evaluate(graph, 8, seeds=1, model=model, denoiser=None)
    mlp = gd.train(graph, Architecture.resolve("mlp", SETTINGS), epochs=1)
    expected = roc_auc_score(graph.y[graph.test_mask], mlp.predict_proba(graph)[graph.test_mask, 1])
    assert found.panel["whole"][-1] == pytest.approx(expected)
    assert "test ROC-AUC" in repr(found)


def test_the_users_own_module_is_evaluated(small_graph):
    own = Custom(partial(GraphSAGE, hidden_channels=16, num_layers=2), epochs=20)
    found = gd.evaluate(small_graph, 20, seeds=1, **QUICK | {"model": own})
    assert found.table["accuracy"].min() > 0.5
    assert "Model: GraphSAGE." in repr(found)
    assert json.loads(json.dumps(found.summary()))["panel"] is None
