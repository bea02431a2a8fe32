import numpy as np
import polars as pl

import graphdecant as gd
from graphdecant.synthetic import community_graph


def read(graph, nodes):
    part = graph.subgraph(nodes)
    table = pl.DataFrame({"id": part.node_ids, "label": part.y})
    return gd.read(nodes=table, edges=pl.DataFrame(part.node_ids[part.edge_index].T))


def test_the_degree_profile_of_a_path():
    graph = gd.read(edges=pl.DataFrame({"a": [0, 1], "b": [1, 2]}))
    end, middle = np.log([2, 3])
    assert np.allclose(
        graph.x[:2, :4], [[end, middle, 0, end], [middle, end, 0, middle]], atol=1e-6
    )


def test_row_order_changes_no_bit(small_graph):
    order = np.random.default_rng(0).permutation(400)
    assert np.array_equal(read(small_graph, order).x, read(small_graph, np.arange(400)).x[order])


def test_a_graph_of_strangers_has_no_position(small_graph):
    result = gd.condense(read(small_graph, np.arange(400)), method="random", denoiser=None)
    strangers = gd.read(edges=pl.DataFrame({"a": ["p", "q"], "b": ["q", "r"]}), like=result)
    assert set(strangers.x.nonzero()[1]) <= {0, 1, 2, 3}


def test_structural_features_carry_over_to_new_nodes():
    graph = community_graph(600, 6000, 2, 3, homophily=0.9)
    model = gd.train(read(graph, np.arange(500)), "mlp", epochs=60)
    predicted = model.predict(read(graph, np.arange(600)))
    assert (predicted == graph.y)[500:].mean() > 0.85
