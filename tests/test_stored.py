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
