import numpy as np
import pytest
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant.cli import app


def _graph(kind, nodes=1500, rate=0.06):
    """Labels follow a node's first features and its neighbours'."""
    rng = np.random.default_rng(0)
    x, edges = rng.normal(size=(nodes, 6)), rng.integers(0, nodes, (2, 2 * nodes))
    adjacency = gd.Graph(edges, x).adjacency
    signal = x + adjacency @ x / adjacency.sum(1).clip(1)[:, None]
    noisy = signal + 0.3 * rng.normal(size=x.shape)
    fields = {
        "regression": {"y": 1e9 + 500.5 * noisy[:, 0]},
        "multilabel": {
            "y": noisy[:, :4] > [0, 1, 1.5, 99],
            "class_names": ["z", "b, c", "a", "never"],
        },
        "rare": {
            "y": np.where(
                noisy[:, 0] + rng.normal(size=nodes) > np.quantile(noisy[:, 0], 1 - rate) + 0.5,
                "fraud",
                "ok",
            )
        },
    }[kind]
    part = np.arange(nodes) % 4
    return gd.Graph(edges, x, val_mask=part == 2, test_mask=part == 3, **fields)


@pytest.fixture(scope="session")
def graphs():
    return {kind: _graph(kind) for kind in ("regression", "multilabel", "rare")}


@pytest.fixture(scope="session", params=["regression", "multilabel"])
def graph(request, graphs):
    return graphs[request.param]


@pytest.fixture(scope="session")
def result(graph):
    return gd.condense(graph, 60)


@pytest.fixture
def run():
    def printed(words):
        ran = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
        return ran.stdout

    return printed
