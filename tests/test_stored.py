"""Files of each format version, kept as they were written, open and give the same answers."""

from pathlib import Path

import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant.io.decant import read_state
from tests.relational import assert_same

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_result_and_model_still_serve(version):
    with np.load(STORED / f"expected-{version}.npz") as file:
        expected = dict(file)
    graph = gd.Graph(expected["edge_index"], expected["x"])
    result, model = (gd.load(STORED / f"{kind}-{version}.decant") for kind in ("result", "model"))
    assert np.array_equal(result.graph.x, expected["condensed"])
    assert model.classes.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(result.transform(graph).edge_weight, expected["weights"], atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(graph), expected["chances"], atol=1e-3)


def test_a_version_1_stored_graph_opens_whole():
    graph = gd.read(Path(__file__).parent / "stored" / "graph-1.graph")
    assert graph.node_ids.tolist() == ["a", "b", "c", "d"]
    assert graph.x.tolist() == [[31, 1, 0], [45, 0, 1], [28, 0, 1], [52, 1, 0]]
    assert graph.edge_index.tolist() == [[0, 0, 1], [1, 3, 2]]
    assert graph.edge_weight.tolist() == [0.5, 1.5, 2]
    assert (graph.y.tolist(), graph.class_names.tolist()) == ([0, 1, -1, 0], ["x", "y"])
    masks = graph.train_mask, graph.val_mask, graph.test_mask
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0], [1], [3]]
    assert graph.encoding.roles.id == "id"


@pytest.fixture(scope="module")
def released():
    """The graph that the files `KIND-1-NAME.decant` were fitted on, and what 0.1.0 made of it."""
    with np.load(STORED / "expected-1-all.npz") as file:
        return dict(file)


def _names(kind):
    return sorted(path.stem.split("-", 2)[2] for path in STORED.glob(f"{kind}-1-*.decant"))


def _graph_for(name, fitted, released):
    if name in ("tables", "structure"):
        return gd.read(nodes=STORED / "nodes-1.csv", edges=STORED / "edges-1.csv", like=fitted)
    return gd.Graph(
        released["edge_index"],
        np.abs(released["x"]) if name == "row-sum" else released["x"],
        released["y"],
        train_mask=released["train_mask"],
        edge_weight=released["edge_weight"] if name.startswith("weighted") else None,
    )


@pytest.mark.parametrize("name", _names("model"))
def test_a_released_model_predicts_the_same_also_when_saved_again(name, released, tmp_path):
    model = gd.load(STORED / f"model-1-{name}.decant")
    model.save(tmp_path / "again.decant")
    for opened in (model, gd.load(tmp_path / "again.decant")):
        found = opened.predict_proba(_graph_for(name, opened, released))
        np.testing.assert_allclose(found, released[f"model-{name}"], atol=1e-3)


@pytest.mark.parametrize("name", _names("result"))
def test_a_released_result_transforms_the_same_and_still_trains(name, released):
    def expected(part):
        return released[f"result-{name}-{part}"]

    result = gd.load(STORED / f"result-1-{name}.decant")
    assert np.array_equal(result.graph.x, expected("x"))
    assert np.array_equal(result.graph.y, expected("y"))
    assert np.array_equal(result.graph.edge_weight, expected("condensed_weight"))
    graph = _graph_for(name, result, released)
    clean = result.transform(graph)
    assert np.array_equal(clean.edge_index, expected("edge_index"))
    np.testing.assert_allclose(clean.edge_weight, expected("edge_weight"), atol=1e-4)
    assert np.array_equal(result.transform(graph, weighted=False).edge_index, expected("hard"))
    predicted = gd.train(result, "gcn", epochs=50).predict(graph)
    assert np.mean(predicted == graph.classes()[graph.y]) > 0.5


def test_a_released_elu_graph_is_the_same_opened_or_made_from_its_model(released):
    model = gd.load(STORED / "model-1-elu-gcn.decant")
    graph = _graph_for("elu-gcn", model, released)
    for learned in (gd.load(STORED / "elu-graph-1.decant"), gd.elu_graph(model, graph)):
        np.testing.assert_allclose(learned @ graph.x, released["elu-product"], atol=1e-5)


def test_a_released_model_of_a_subclass_opens_with_a_module_of_the_same_weights(released):
    class Own(torch.nn.Module):
        def __init__(self, in_channels, out_channels):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.empty(in_channels, out_channels))

        def forward(self, x):
            return x @ self.weight

    model = gd.load(STORED / "subclass-1.decant", model=Own)
    found = model.predict_proba(_graph_for("own", model, released))
    np.testing.assert_allclose(found, np.load(STORED / "expected-1-subclass.npy"), atol=1e-5)


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
def test_a_released_result_trains_the_model_that_it_did(name, released):
    result = gd.load(STORED / "result-1-posterior.decant")
    graph = _graph_for(name, result, released)
    expected = gd.load(STORED / f"model-1-condensed-{name}.decant")
    model = gd.train(result, expected.architecture, epochs=expected.info["epoch"])
    assert model.weighted == (name == "gcn")
    assert np.mean(model.predict(graph) == expected.predict(graph)) > 0.99


def test_version_2_keeps_soft_labels_and_the_auto_model():
    with np.load(STORED / "expected-2.npz") as expected:
        graph = gd.Graph(expected["edge_index"], expected["x"])
        assert np.array_equal(gd.load(STORED / "result-2.decant").graph.y_soft, expected["y_soft"])
        found = gd.load(STORED / "auto-2.decant").predict_proba(graph)
        np.testing.assert_allclose(found, expected["auto"], atol=1e-3)


def test_version_2_keeps_kinds_relations_and_times():
    graph = gd.read(STORED / "relations-2.graph")
    assert (graph.kind_names, graph.cuts) == (("item", "user"), (40, 60))
    assert [relation.name for relation in graph.relations][::2] == ["buys", "follows"]
    result, model = (gd.load(STORED / f"relations-2-{kind}.decant") for kind in ("result", "model"))
    assert list(result.graph.relations) == list(graph.relations)
    with np.load(STORED / "expected-2-relations.npz") as expected:
        assert np.array_equal(graph.before(40).edge_weight, expected["early"])
        np.testing.assert_allclose(result.transform(graph).x, expected["x"], atol=1e-5)
        wanted = np.where((graph.node_type == "user")[:, None], expected["chances"], np.nan)
        np.testing.assert_allclose(model.predict_proba(graph), wanted, atol=1e-3)


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_version_2_exports_open_as_the_graph_that_was_written(suffix):
    assert_same(gd.read(STORED / f"relations-2.{suffix}"), gd.read(STORED / "relations-2.graph"))


def test_version_2_reads_text_and_a_tree_from_outside_the_header():
    assert read_state(STORED / "long-text-2.decant")[1]["ids"].tolist() == ["é名", "", "plain"]
