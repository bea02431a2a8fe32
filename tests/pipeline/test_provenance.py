"""A graph knows what was done to it, in Python and in every format."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Batch, Data

import graphdecant as gd
from graphdecant._ops import blocks
from graphdecant._ops.tensors import dense
from graphdecant.data import provenance

pytestmark = pytest.mark.usefixtures("brief_fits")

FORMATS = ["npz", "csv", "tsv.gz", "parquet", "graphml", "pt", "graph"]


def tables(graph):
    ids = np.char.add("u", graph.node_ids.astype(str))
    nodes = {
        "user": ids,
        "segment": np.array(list("abcd"))[graph.y],
        "age": 45 + 10 * graph.x[:, 0],
        "score": graph.x[:, 1],
        "spend": 900 + 100 * graph.x[:, 2],
        "city": np.array(["Oslo", "Lima"])[(graph.x[:, 3] > 0).astype(int)],
    }
    edges = dict(zip(("follower", "followed"), ids[graph.edge_index], strict=True))
    return pl.DataFrame(nodes), pl.DataFrame(edges)


def read(nodes, edges, **options):
    return gd.read(nodes=nodes, edges=edges, id="user", label="segment", **options)


@pytest.fixture(scope="module")
def graph(small_graph):
    return read(*tables(gd.perturb(small_graph, "random", 0.5)))


@pytest.fixture(scope="module")
def result(graph):
    return gd.condense(graph, 20)


@pytest.fixture(scope="module")
def model(result):
    return gd.train(result, epochs=30)


def through(graph, way, folder):
    if way in FORMATS:
        written = gd.export(graph, folder / f"g.{way}")
        if len(written) > 1:
            return gd.read(nodes=written[0], edges=written[1])
        return gd.read(written[0], format=way)
    return {
        "nothing": lambda: graph,
        "pickle": lambda: pickle.loads(pickle.dumps(graph)),
        "replace": lambda: graph.replace(test_mask=graph.test_mask),
        "pyg": lambda: gd.Graph.from_pyg(graph.to_pyg().clone()),
        "pyg-dict": lambda: gd.read(Data(**graph.to_pyg(sparse=True).to_dict())),
        "pyg-batch": lambda: gd.Graph.from_pyg(Batch.from_data_list([graph.to_pyg()])[0]),
    }[way]()


WAYS = ["nothing", "pickle", "replace", "pyg", "pyg-dict", "pyg-batch", *FORMATS]


def assert_same(first, second):
    np.testing.assert_array_equal(dense(first.x), dense(second.x))
    assert (first.adjacency != second.adjacency).nnz == 0


@pytest.mark.parametrize("way", WAYS)
def test_a_transformed_graph_is_not_transformed_again(graph, result, model, way, tmp_path):
    clean = through(result.transform(graph), way, tmp_path)
    assert clean.is_scaled and clean.is_denoised
    assert_same(result.transform(clean), result.transform(graph))
    np.testing.assert_allclose(model.predict_proba(clean), model.predict_proba(graph), atol=1e-6)


@pytest.mark.parametrize("way", WAYS)
def test_a_model_of_the_condensed_graph_predicts_on_raw_ones(graph, result, way, tmp_path):
    small = through(result.graph, way, tmp_path)
    np.testing.assert_array_equal(small.y_soft, result.graph.y_soft)
    model = gd.train(small, epochs=30)
    model.save(tmp_path / "model.decant")
    expected = gd.train(result, epochs=30).predict_proba(graph)
    for found in (model, gd.load(tmp_path / "model.decant")):
        np.testing.assert_allclose(found.predict_proba(graph), expected, atol=1e-4)
    assert model.preparation.encoding.columns == ["age", "score", "spend", "city"]


@pytest.mark.parametrize("way", WAYS)
def test_columns_in_another_order_are_put_in_the_fitted_one(small_graph, result, way, tmp_path):
    nodes, edges = tables(small_graph)
    turned = through(read(nodes.select(reversed(nodes.columns)), edges), way, tmp_path)
    assert not turned.is_scaled
    expected = result.transform(read(nodes, edges)).x
    np.testing.assert_allclose(dense(result.transform(turned).x), expected, atol=1e-5)


@pytest.mark.parametrize("way", ["pyg", "npz", "graph"])
def test_other_columns_are_refused_without_their_table(small_graph, model, way, tmp_path):
    nodes, edges = tables(small_graph)
    other = through(read(nodes.rename({"score": "height"}), edges), way, tmp_path)
    with pytest.raises(gd.InputError, match="'score'"):
        model.predict(other)


def test_a_saved_result_knows_its_own_output(graph, result, tmp_path):
    result.save(tmp_path / "result.decant")
    opened = gd.load(tmp_path / "result.decant")
    assert opened.graph.is_scaled
    assert_same(opened.transform(result.transform(graph)), result.transform(graph))


def test_transform_marks_pyg_data(graph, result):
    once = result.transform(graph.to_pyg())
    twice = result.transform(once)
    assert torch.equal(once.x, twice.x) and torch.equal(once.edge_weight, twice.edge_weight)
    part = gd.Graph.from_pyg(once.subgraph(torch.arange(50)))
    np.testing.assert_array_equal(result.transform(part).x, once.x[:50])


def test_replaced_tensors_lose_their_mark(graph, result):
    clean, raw = result.transform(graph).to_pyg(), graph.to_pyg()
    new_x, new_edges = copy.copy(clean), copy.copy(clean)
    new_x.x = raw.x
    new_edges.edge_index, new_edges.edge_weight = raw.edge_index, raw.edge_weight
    for data in (new_x, new_edges):
        assert_same(gd.Graph.from_pyg(result.transform(data)), result.transform(graph))


def test_changes_undo_only_what_they_replace(graph, result):
    clean = result.transform(graph)

    def state(changed):
        return changed.is_scaled, changed.is_denoised

    assert state(clean.subgraph(np.arange(9))) == (True, True)
    assert state(clean.replace(x=clean.x.copy())) == (True, True)
    assert state(gd.perturb(clean, "labels")) == (True, True)
    assert state(gd.perturb(clean, "random")) == (True, False)
    assert state(clean.replace(edge_index=graph.edge_index)) == (True, False)
    assert state(clean.replace(x=graph.x)) == (False, True)
    assert_same(result.transform(graph.with_edges_of(clean)), clean)


def test_a_result_of_a_transformed_graph_serves_raw_ones(graph, result):
    again = gd.condense(result.transform(graph), 12, method="random")
    assert_same(again.transform(graph), result.transform(graph))
    scaled = {tuple(row) for row in result.transform(graph).x}
    assert all(tuple(row) in scaled for row in again.graph.x)
    with pytest.raises(gd.InputError, match="already denoised by 'posterior'"):
        gd.condense(result.transform(graph), 12, denoiser="jaccard")
    with pytest.raises(gd.InputError, match="already scaled"):
        gd.condense(result.transform(graph), 12, scaling="row-sum")


def test_another_scaling_is_refused_unless_it_changed_nothing(graph, model):
    def scaled(source, **options):
        return gd.condense(source, 8, method="random", denoiser=None, **options).transform(graph)

    with pytest.raises(gd.InputError, match="already scaled by another result"):
        model.predict(scaled(graph.subgraph(np.arange(200))))
    for same in (scaled(graph, seed=1), scaled(graph, scaling="none")):
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(graph))


def test_a_scaled_table_without_its_state_file_is_refused(graph, result, model, tmp_path):
    nodes, edges, state = gd.export(result.transform(graph), tmp_path / "clean.csv")
    state.unlink()
    with pytest.raises(gd.InputError, match="exported with scaled features"):
        gd.read(nodes=nodes, edges=edges, like=model)


@pytest.fixture(scope="module")
def featureless(small_graph):
    return read(*tables(small_graph), features=[])


def afresh(graph, like):
    """The features that reading gives for the same nodes and edges."""
    nodes = pl.DataFrame({"user": graph.node_ids})
    ends = dict(zip(("follower", "followed"), graph.node_ids[graph.edge_index], strict=True))
    return gd.read(nodes=nodes, edges=pl.DataFrame(ends), like=like).x


@pytest.mark.parametrize("way", ["nothing", "npz", "csv", "graph"])
@pytest.mark.parametrize(
    "change",
    [
        lambda graph: gd.perturb(graph, "random", 2.0),
        lambda graph: gd.perturb(graph, "delete", 0.5),
        lambda graph: graph.replace(edge_index=graph.edge_index[:, ::2]),
        lambda graph: graph.subgraph(np.arange(300)[::-1]),
    ],
)
def test_structural_features_follow_the_edges(featureless, way, change, tmp_path):
    like = gd.condense(featureless, 8, method="random", denoiser=None)
    changed = change(through(featureless, way, tmp_path))
    np.testing.assert_array_equal(changed.x, afresh(changed, like))


def test_inductive_learning_sees_no_edge_of_a_test_node(featureless):
    nodes = np.arange(featureless.num_nodes)
    graph = featureless.replace(test_mask=nodes % 3 == 0)
    among_known = ~graph.test_mask[graph.edge_index].any(0)
    other = graph.replace(edge_index=graph.edge_index[:, among_known])
    first, second = (gd.condense(each, 8, inductive=True) for each in (graph, other))
    np.testing.assert_array_equal(first.graph.x, second.graph.x)
    predicted = gd.train(first, epochs=100).predict(graph)
    assert np.mean((predicted == graph.class_names[graph.y])[graph.test_mask]) > 0.6


def test_structural_features_that_cannot_follow_noise_are_refused(featureless):
    clean = gd.condense(featureless, 8, method="random", denoiser=None).transform(featureless)
    for fixed in (clean, gd.Graph.from_pyg(featureless.to_pyg())):
        with pytest.raises(gd.InputError, match="perturb the graph before transform"):
            gd.perturb(fixed)


@pytest.fixture(scope="module")
def weighted(small_graph):
    weights = np.random.default_rng(0).lognormal(size=small_graph.num_edges)
    return small_graph.replace(edge_weight=weights)


@pytest.mark.parametrize(
    "fit",
    [
        lambda graph: graph,
        lambda graph: gd.condense(graph, 12),
        lambda graph: gd.condense(graph, 12, denoiser=None, inductive=True),
        lambda graph: gd.condense(graph, 12, method="random", denoiser="svd"),
        lambda graph: gd.condense(graph, 12, method="random", denoiser="knn"),
    ],
)
@pytest.mark.parametrize("has_features", [True, False])
def test_the_unit_of_edge_weights_does_not_matter(weighted, featureless, fit, has_features):
    def in_unit(unit):
        graph = weighted if has_features else featureless
        return graph.replace(edge_weight=weighted.edge_weight * unit)

    first, second = (gd.train(fit(in_unit(unit)), "gcn", epochs=10) for unit in (1, 1024))
    expected = first.predict_proba(in_unit(1))
    np.testing.assert_array_equal(second.predict_proba(in_unit(1 / 4096)), expected)


def test_all_of_it_holds_across_many_blocks(weighted, monkeypatch, tmp_path):
    nodes, edges = tables(weighted)
    edges = edges.with_columns(weight=weighted.edge_weight)
    graph, turned = (read(each, edges) for each in (nodes, nodes.select(reversed(nodes.columns))))
    result = gd.condense(graph, 8, method="random", denoiser="jaccard")
    expected = result.transform(graph)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 256)
    monkeypatch.setattr(provenance, "_CACHED_VALUES", 100)
    for x in (turned.x, sp.csr_array(turned.x)):
        clean = result.transform(through(turned.derive(x=x), "npz", tmp_path))
        assert_same(result.transform(through(clean, "pyg", tmp_path)), expected)
