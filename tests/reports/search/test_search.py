import json
from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from torch_geometric.nn import GraphSAGE
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant.cli import app
from graphdecant.pipeline.train import TrainingRun
from graphdecant.reports.search.candidates import GRID, DefaultGrid, as_candidate
from graphdecant.reports.search.run import _default_sizes
from graphdecant.synthetic import community_arrays, community_graph

search = partial(gd.search, progress=False)


def short(model, **settings):
    return {"model": model, "epochs": 15} | settings


FEW = {name: short(name, hidden=16) for name in ("mlp", "gcn", "sage")}


class Scaled(torch.nn.Linear):
    def __init__(self, in_channels, out_channels, factor=1.0):
        super().__init__(in_channels, out_channels)
        self.factor = factor

    def forward(self, x):
        return super().forward(x) * self.factor


class Embedded(torch.nn.Module):
    """It works on the 400 real nodes and on no other graph."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.table = torch.nn.Parameter(torch.zeros(400, out_channels))
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x):
        return self.linear(x) + self.table


def broken(in_channels, out_channels):
    raise RuntimeError("<script>alert(1)</script>\nsecond line")


MIXED = FEW | {
    "pyg": short(GraphSAGE, hidden_channels=16, num_layers=2, learning_rate=0.02),
    "frozen": short("gcn", learning_rate=0.0),
    "frozen mlp": short("mlp", learning_rate=0.0),
    "embedded": short(Embedded),
    "diverges": short(Scaled, factor=float("inf")),
    "<b>broken</b>": broken,
}


@pytest.fixture(scope="module")
def found(small_graph):
    return search(small_graph, MIXED, sizes=[20, 60])


def row(found, name):
    return found.table.row(by_predicate=pl.col("name") == name, named=True)


def test_the_pick_is_the_exhaustive_winner_as_train_makes_it(found, small_graph):
    models = {name: gd.train(small_graph, as_candidate(MIXED[name])) for name in [*FEW, "pyg"]}
    scores = {name: model.info["validation"]["score"] for name, model in models.items()}
    assert found.table.row(0)[:3:2] == (found.best, "best")
    assert found.table["score"][0] == scores[found.best] == max(scores.values())
    expected = models[found.best].predict_proba(small_graph)
    np.testing.assert_array_equal(found.model.predict_proba(small_graph), expected)


def test_only_the_best_move_on(found):
    assert list(found.rounds) == ["condensed_20", "condensed_60", "whole"]
    assert row(found, "frozen mlp")["condensed_20"] and row(found, "gcn")["condensed_60"]
    assert row(found, "frozen mlp")["condensed_60"] is None
    assert found.trust.runs >= 4 and "The condensed ranking" in str(found)


def test_crashes_and_divergence_are_rows(found):
    assert set(found.table.filter(status="failed")["name"]) == {"diverges", "<b>broken</b>"}
    assert "not finite" in row(found, "diverges")["error"]
    assert row(found, "<b>broken</b>")["error"].startswith("RuntimeError: <script>")


def test_what_fails_only_on_a_condensed_graph_trains_on_the_real_one(found):
    embedded = row(found, "embedded")
    assert embedded["status"] == "finished" and embedded["condensed_20"] is None


def test_the_page_holds_every_candidate_as_text(found, tmp_path):
    found.to_html(tmp_path / "search.html")
    page = (tmp_path / "search.html").read_text(encoding="utf-8")
    assert "frozen mlp" in page and "&lt;b&gt;broken" in page and page.count("<img") == 2
    assert "<script>alert" not in page and "<b>" not in page and 'src="http' not in page


def test_test_labels_change_nothing(small_graph):
    other = small_graph.replace(y=np.where(small_graph.test_mask, 0, small_graph.y))
    tables = [
        search(graph, FEW, sizes=[20]).table.drop("seconds") for graph in (small_graph, other)
    ]
    assert tables[0].equals(tables[1])


def variant(kind):
    arrays, rng = community_arrays(300, 1200, 8, 3, homophily=0.9), np.random.default_rng(0)
    if kind == "numbers":
        arrays["y"] = 1000 * (arrays["x"][:, 0] + 0.5)
    elif kind == "tags":
        arrays["y"] = (arrays["x"][:, :3] > 0).astype(int)
    elif kind == "no split":
        arrays = {name: arrays[name] for name in ("edge_index", "x", "y")}
    elif kind == "relational":
        arrays |= {"edge_type": rng.integers(2, size=1200), "directed": True}
    return gd.Graph(**arrays)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("numbers", {"metric": "rmse"}),
        ("tags", {"sampled": True}),
        ("no split", {"metric": "macro-f1", "inductive": True, "sampled": True}),
        ("relational", {"sampled": True}),
    ],
)
def test_other_tasks_and_splits(kind, options):
    network = "rgcn" if kind == "relational" else "sage"
    candidates = {"idle": short(network, learning_rate=0.0), "learns": short(network)}
    found = search(variant(kind), candidates, sizes=[20], **options)
    assert found.best == "learns" and found.table["error"].is_null().all()
    assert found.table["score"][0] == pytest.approx(found.model.info["validation"]["score"])
    if kind == "numbers":  # in the labels' unit, where lower is better
        assert 10 < row(found, "learns")["condensed_20"] < row(found, "idle")["condensed_20"]
    else:
        assert list(found.rounds)[-2:] == ["sampled", "whole"]
        assert found.model.info["settings"]["epochs"] == 15


def test_by_default_a_direction_that_holds_the_class_is_read():
    rng, settings = np.random.default_rng(0), {key: values[-1:] for key, values in GRID.items()}
    edges, x = rng.integers(400, size=(2, 2000)), rng.normal(size=(400, 1))
    flow = np.bincount(edges[1], x[edges[0], 0], 400) - np.bincount(edges[0], x[edges[1], 0], 400)
    graph, default = gd.Graph(edges, x, flow > 0, directed=True), settings | {"epochs": [25]}
    found = search(graph, DefaultGrid(default))
    assert found.architecture.name in ("rgcn", "metapath") and found.table["score"][0] > 0.8
    assert len(DefaultGrid().suiting(graph.merged())) == 48


def test_models_that_train_in_their_own_way_take_part(small_graph):
    candidates = {"auto": short("auto", members=["perceptron"]), "lpa": short("gcn-lpa")}
    found = search(small_graph, candidates, sizes=[20], sampled=True)
    assert found.table["score"].min() > 0.5 and row(found, "auto")["condensed_20"] is None


def test_an_interrupted_search_resumes_to_the_same_result(found, small_graph, tmp_path):
    lines = []

    def interrupt(line):
        if line.startswith("whole #2"):
            raise KeyboardInterrupt

    again = partial(gd.search, small_graph, MIXED, sizes=[20, 60], checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        again(progress=interrupt)
    resumed = again(progress=lines.append)
    assert resumed.table.drop("seconds").equals(found.table.drop("seconds"))
    for start in ("condensed_20 #4: pyg", "whole #1:", "whole #2:"):
        assert next(line for line in lines if line.startswith(start)).endswith("(saved)")
    expected = found.model.predict_proba(small_graph)
    np.testing.assert_array_equal(resumed.model.predict_proba(small_graph), expected)


def test_a_checkpoint_knows_a_candidate_by_what_it_computes(small_graph, tmp_path):
    def is_saved(name, factor):
        lines, candidate = [], short(lambda **sizes: Scaled(**sizes, factor=factor))
        gd.search(small_graph, {name: candidate}, checkpoint=tmp_path, progress=lines.append)
        return lines[0].endswith("(saved)")

    assert [is_saved("a", 1), is_saved("b", 1), is_saved("a", 2)] == [False, True, False]
    with pytest.raises(gd.InputError, match="another seed"):
        search(small_graph, FEW, seed=1, checkpoint=tmp_path)
    with pytest.raises(gd.InputError, match="another graph"):
        search(gd.perturb(small_graph, "random", 0.01), FEW, checkpoint=tmp_path)
    (tmp_path / "search.json").unlink()
    with pytest.raises(gd.InputError, match="folder of an earlier search"):
        search(small_graph, FEW, checkpoint=tmp_path)


@pytest.mark.parametrize("sizes", [[], [20]])
def test_optuna_draws_the_candidates(small_graph, sizes):
    pytest.importorskip("optuna")

    def draw(trial):
        network = trial.suggest_categorical("network", ["gcn", "mlp"])
        network = "no such network" if trial.number == 3 else network
        return short(network, learning_rate=trial.suggest_float("rate", 0.01, 0.05, log=True))

    found = search(small_graph, draw, trials=8, sizes=sizes)
    assert len(found.table) == 8 and found.architecture.name == "gcn"
    assert "no such network" in found.table.filter(status="failed")["error"][0]


def test_a_graph_is_condensed_only_where_that_pays(small_graph):
    many = [as_candidate("gcn")] * 40
    assert _default_sizes(TrainingRun.of(small_graph).data, many) == []
    data = TrainingRun.of(community_graph(10_000, 40_000, 4)).data
    assert [_default_sizes(data, given) for given in (many[:5], many, many * 10)] == [
        [],
        [300],
        [300, 1200],
    ]


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        ({}, {}, "expected a dict"),
        (["gcn"], {}, "expected a dict"),
        ({"a": "gnc"}, {}, "candidate 'a': model is 'gnc'"),
        ({"a": {"model": "gcn", "lr": 0.1}}, {}, "no setting 'lr'"),
        ({"a": {"hidden": 4}}, {}, "needs a 'model'"),
        ({"a": broken}, {}, "every candidate failed, 'a' with: RuntimeError"),
        (FEW, {"trials": 3}, "Optuna"),
        (FEW, {"sizes": [1000]}, "size is 1000"),
    ],
)
def test_mistakes_are_refused(small_graph, candidates, options, message):
    with pytest.raises(gd.InputError, match=message):
        search(small_graph, candidates, **options)


def test_the_command(small_graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gd.export(small_graph, "graph.npz")
    line = "search graph.npz --model mlp --model gat --grid heads=1,2 --grid epochs=10 --json"
    line += " --grid dropout=0 --grid weight-decay=1e-4 -o best.decant -o table.csv"
    ran = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert json.loads(ran.stdout)["best"] == pl.read_csv("table.csv")["name"][0]
    assert len(pl.read_csv("table.csv")) == 6 and gd.load("best.decant").info["model"] == "gat"
    wrong = CliRunner().invoke(app, ["search", "graph.npz", "--grid", "width=4"])
    assert wrong.exit_code == 1 and "has the setting 'width'" in wrong.stderr
