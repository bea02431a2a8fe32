"""Files of each format version, kept as they were written, open and give the same answers."""

from pathlib import Path

import numpy as np
import pytest

import graphdecant as gd
from graphdecant.io.decant import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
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
