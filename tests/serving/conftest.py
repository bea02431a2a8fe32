from itertools import pairwise

import numpy as np
import pytest

import graphdecant as gd
from graphdecant.serving.engine import Engine
from graphdecant.synthetic import community_graph


@pytest.fixture(scope="session")
def whole():
    return community_graph(700, 2400, 12, 3, homophily=0.9, seed=1)


@pytest.fixture(scope="session")
def gcn(whole):
    return gd.train(gd.condense(whole, 30), "gcn", validation=whole, epochs=30)


@pytest.fixture
def passes(monkeypatch):
    """The sizes of the graphs that a scorer has gone through as a whole."""
    sizes, build = [], Engine.__init__

    def counted(self, model, graph, **others):
        sizes.append(graph.num_nodes)
        build(self, model, graph, **others)

    monkeypatch.setattr(Engine, "__init__", counted)
    return sizes


@pytest.fixture(scope="session")
def follows():
    """Checks that a scorer agrees with the batch as the last nodes of a graph arrive."""

    def check(model, graph, steps=(12, 11, 5, 0), scorer=None):
        counts = [graph.num_nodes - step for step in steps]
        scorer = scorer or model.prepare(graph.subgraph(np.arange(counts[0])))
        name = "predict" if model.task == "regression" else "predict_proba"
        ends, types, kinds = graph.edge_index, graph.edge_type, graph.node_type
        for start, stop in pairwise(counts):
            new, own = slice(start, stop), (ends.max(0) >= start) & (ends.max(0) < stop)
            nodes = {"x": graph.x[new], "node_type": None if kinds is None else kinds[new]}
            edges = {"edge_index": ends[:, own], "edge_weight": graph.edge_weight[own]}
            scorer.add(nodes, edges | {"edge_type": None if types is None else types[own]})
            expected = getattr(model, name)(graph.subgraph(np.arange(stop)))
            asked = np.flatnonzero(~np.isnan(expected.reshape(stop, -1)[:, 0]))
            for some in (asked[-3:], asked[:40:4], asked)[: 2 + (stop != counts[1])]:
                found = getattr(scorer, name)(some)
                np.testing.assert_allclose(found, expected[some], atol=1e-4, rtol=0)
        return scorer

    return check
