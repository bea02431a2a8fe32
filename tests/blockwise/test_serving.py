"""`train`, `predict` and `audit` agree in memory, from files, resumed and on a cluster."""

import tracemalloc
from functools import cache

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from polars.testing import assert_frame_equal

import graphdecant as gd
from graphdecant._blockwise import run
from graphdecant._blockwise.files import location
from graphdecant._blockwise.workspace import open_workspace
from graphdecant._ops import blocks
from graphdecant.models.gcn import GCN
from graphdecant.synthetic import community_graph

pytestmark = pytest.mark.usefixtures("brief_fits")

TABLES = ("edges", "missing_edges", "labels", "nodes", "mixing")
BOUNDED = ["gcn", "sgc", "mlp", "sage", "appnp", "gin", "deep"]


@cache
def made(kind):
    graph = community_graph(2000, 5000, 200 if kind == "words" else 24, 4, separation=3.0)
    graph, rng = gd.perturb(graph, "random", 0.3), np.random.default_rng(0)
    if kind == "words":
        return graph.replace(x=sp.csr_array(graph.x > 1.2))
    return graph.replace(  # given weights, text labels, and long ids out of order
        y=np.array(["a", "b", "the third class", "d"])[graph.y],
        edge_weight=rng.lognormal(size=graph.num_edges),
        node_ids=np.char.add("user number ", rng.permutation(2000).astype(str)),
    )


@cache
def condensed(kind):
    return gd.condense(made(kind), denoiser=None)


def stored(graph, folder):
    gd.export(graph, folder / "a.graph")
    return gd.read(folder / "a.graph")


@pytest.fixture(params=["files", "cluster"])
def options(request):
    if request.param == "files":
        return {"memory": "1MB"}
    return {"client": request.getfixturevalue("dask_client")}


def in_one_block(call):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_VALUES", 1 << 24)
        return call()


def check_model(name, kind, folder, options):
    graph, result = made(kind), condensed(kind)
    on_disk, sizes = stored(graph, folder), {"epochs": 2, "hidden": 32}
    expected = in_one_block(lambda: gd.train(result, name, validation=graph, **sizes))
    wanted = in_one_block(lambda: expected.predict_proba(graph))
    model = gd.train(result, name, validation=on_disk, **sizes, **options)
    assert model.info["validation"] == expected.info["validation"]
    probabilities = model.predict_proba(on_disk, **options)
    np.testing.assert_allclose(probabilities, wanted, atol=1e-4)
    assert [path.name for path in folder.iterdir()] == ["a.graph"]
    return model, on_disk, probabilities


@pytest.mark.parametrize("kind", ["awkward", "words"])
@pytest.mark.parametrize(
    "name", [*BOUNDED, GCN(self_loops=False), "gprgnn", "pcnet", "gat", "gcn-lpa"], ids=str
)
def test_each_model_trains_and_predicts_alike_from_files(name, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 4000)
    model, graph, probabilities = check_model(name, kind, tmp_path, {"memory": "1MB"})
    assert location(probabilities)
    labels = model.predict(graph, scratch=tmp_path / "scratch")
    np.testing.assert_array_equal(labels, model.classes[probabilities.argmax(1)])


@pytest.mark.parametrize(
    ("name", "kind"),
    [("gcn", "awkward"), ("appnp", "awkward"), ("deep", "awkward"), ("sage", "words")],
)
def test_models_train_and_predict_alike_on_a_cluster(
    name, kind, tmp_path, dask_client, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 6000)
    check_model(name, kind, tmp_path, {"client": dask_client})


@pytest.mark.parametrize("name", ["gcn", "sage", "appnp", "elu-gcn"])
def test_a_whole_stored_graph_trains_as_in_memory(name, tmp_path):
    graph = made("awkward")
    model = gd.train(stored(graph, tmp_path), name, epochs=3, memory="1MB")
    for key, weight in gd.train(graph, name, epochs=3).weights.items():
        np.testing.assert_allclose(model.weights[key], weight, atol=1e-5)


def test_validation_leaves_no_files_of_its_epochs_in_the_scratch_folder(tmp_path):
    def kept(epochs):
        with open_workspace(None, scratch=tmp_path):
            gd.train(condensed("awkward"), "appnp", validation=made("awkward"), epochs=epochs)
            return len(list(tmp_path.rglob("*.npy")))

    assert kept(1) == kept(6)


def assert_same_audit(found, expected):
    assert found.verdict() == expected.verdict()
    for name in TABLES:
        assert_frame_equal(getattr(found, name), getattr(expected, name), abs_tol=1e-4)


@pytest.mark.parametrize("kind", ["awkward", "words"])
def test_an_audit_is_the_same_wherever_it_runs(kind, options, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 30_000)
    graph = made(kind)
    found, expected = gd.audit(stored(graph, tmp_path), **options), gd.audit(graph)
    assert_same_audit(found, expected)
    assert abs(found.denoised().adjacency - expected.denoised().adjacency).max() < 1e-4
    for name, path in zip(TABLES, found.to_tables(tmp_path / "a.parquet"), strict=True):
        assert pl.read_parquet(path).equals(found.worst_first(name))
        path.unlink()
    assert [path.name for path in tmp_path.iterdir()] == ["a.graph"]


def test_an_audit_in_many_blocks_lists_each_edge_with_its_own_trust(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 8000)
    graph = made("awkward")
    found = gd.audit(graph, memory="1MB")
    by_id = gd.audit(graph.subgraph(np.argsort(graph.node_ids)))
    ends = found.edges.select("source", "target").to_numpy().T
    np.testing.assert_array_equal(ends, graph.node_ids[graph.edge_index])
    assert location(found.edges["trust"].to_numpy())
    both = ("source", "target")
    turned = found.edges.with_columns(
        source=pl.min_horizontal(both), target=pl.max_horizontal(both)
    )
    assert_frame_equal(turned.sort(both), by_id.edges, rel_tol=1e-12, abs_tol=0)
    assert_frame_equal(found.mixing, by_id.mixing)
    for name in TABLES:
        assert found.worst_first(name, 9).equals(found.worst_first(name).head(9))


@pytest.mark.parametrize("job", ["predict", "audit"])
def test_an_interrupted_call_repeats_no_finished_pass(job, tmp_path, monkeypatch):
    graph, scratch = stored(made("awkward"), tmp_path), tmp_path / "scratch"
    model = gd.train(gd.condense(graph), "sage", epochs=2)
    call = model.predict_proba if job == "predict" else gd.audit
    names, fill, stops = [], run._Outputs.fill, []

    def counted(self, blocks, workspace, name=None):
        if name and [len(names)] == stops:
            stops.clear()
            raise KeyboardInterrupt
        names.extend([name] if name else [])
        fill(self, blocks, workspace, name)

    monkeypatch.setattr(run._Outputs, "fill", counted)
    expected, passes = call(graph, scratch=scratch), len(names)
    names.clear()
    stops.append(passes - 1)
    with pytest.raises(KeyboardInterrupt):
        call(graph, scratch=scratch)
    found = call(graph, scratch=scratch)
    assert len(names) == passes
    assert not list(scratch.iterdir())
    (np.testing.assert_array_equal if job == "predict" else assert_same_audit)(found, expected)


@pytest.mark.parametrize("name", BOUNDED)
def test_numpy_holds_less_than_one_matrix_of_logits_beyond_the_budget(name, tmp_path):
    graph = stored(community_graph(10_000, 200_000, 64, 60), tmp_path)
    result = gd.condense(graph, 60, method="random", denoiser=None)
    gd.train(result, name, epochs=1, hidden=8, validation=graph)  # imports
    tracemalloc.start()
    try:
        model = gd.train(result, name, validation=graph, epochs=1, hidden=8, memory="2MB")
        model.predict_proba(graph, memory="2MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < graph.num_nodes * graph.num_classes * 4
