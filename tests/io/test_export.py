import errno
import pickle
from datetime import datetime
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.io.export import export

FILES = ["npz", "csv", "tsv.gz", "parquet", "graphml", "pt"]


def read_back(written, suffix):
    if len(written) == 1:
        return gd.read(written[0], format=suffix)
    return gd.read(nodes=written[0], edges=written[1])


@pytest.fixture(scope="module")
def graphs(small_graph):
    named = gd.Graph(
        [[0, 1], [1, 2]],
        sp.csr_array([[0.1, 0], [0, 1e-8], [3e9, 0], [0, 0]]),
        ["a b", "", 'é,"', "a b"],
        val_mask=[0, 0, 0, 1],
        edge_weight=[0.25, 3],
        node_ids=["007", "9999999999999999999", "x,y", "-1"],
    )
    return named, gd.condense(small_graph, 12, method="random", denoiser=None).graph


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize("which", [0, 1])
def test_an_export_reads_back(tmp_path, graphs, suffix, which):
    graph = graphs[which]
    written = export(graph, tmp_path / f"g.{suffix}")
    assert sorted(written) == sorted(tmp_path.iterdir())
    back = gd.read(written[0], format="pt") if suffix == "pt" else gd.read(tmp_path)
    assert back.node_ids.astype(str).tolist() == graph.node_ids.astype(str).tolist()
    assert np.allclose(dense(back.x), dense(graph.x), rtol=1e-6, atol=0)
    assert (back.adjacency != graph.adjacency).nnz == 0
    assert back.self_loops == graph.self_loops
    assert back.codes(graph.classes()).tolist() == graph.codes(graph.classes()).tolist()
    assert np.array_equal([back.train_mask, back.val_mask], [graph.train_mask, graph.val_mask])


def test_other_tools_read_an_export(tmp_path, small_graph):
    result = gd.condense(small_graph, 12, method="random", denoiser=None)
    export(result, tmp_path / "g.pt")
    data = Data(**torch.load(tmp_path / "g.pt", weights_only=True))
    assert data.validate()
    assert torch.equal(data.edge_index, result.graph.to_pyg().edge_index)
    export(result, tmp_path / "g.xml", format="graphml")
    assert len(nx.read_graphml(tmp_path / "g.xml")) == 12


def test_a_failed_export_leaves_the_old_files(tmp_path, graphs):
    (tmp_path / "g.nodes.csv").write_text("old")
    (tmp_path / "g.edges.csv").mkdir()
    with pytest.raises(gd.InputError, match="it exists"):
        export(graphs[0], tmp_path / "g.csv")
    with pytest.raises(gd.InputError, match="npz, graphml"):
        export(graphs[0], tmp_path / "g.xlsx")
    assert (tmp_path / "g.nodes.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("suffix", [*FILES, "graph"])
@pytest.mark.parametrize("classes", [["unknown", "NA", "=1"], ["10", "2", "-1"], None])
def test_awkward_names_and_soft_labels_come_back_exactly(tmp_path, suffix, classes):
    graph = gd.Graph(
        [[0, 1], [1, 2]],
        [[1e9 + 64, 0.1], [1e9, 0], [1e9 + 128, -3], [1e9, 0]],
        [2, 0, 0, 2],
        test_mask=[0, 1, 0, 0],
        node_ids=["1", "22", "-3", "4"] if classes else [9, -1, 3, 2**60],
        class_names=classes,
        y_soft=[[0.25, 0.75], [1, 0], [0.9, 0.1], [1 / 3, 2 / 3]],
    )
    back = read_back(export(graph, tmp_path / f"g.{suffix}"), suffix)
    for name in ("x", "y", "y_soft", "node_ids", "class_names", "train_mask", "test_mask"):
        np.testing.assert_array_equal(getattr(back, name), getattr(graph, name), name, strict=False)


def test_soft_labels_are_no_features_even_without_the_state_file(tmp_path, graphs):
    nodes, edges, state = export(graphs[1], tmp_path / "g.csv")
    assert [name for name in pl.read_csv(nodes).columns if "soft" in name] == [
        f"y_soft_{label}" for label in range(4)
    ]
    state.unlink()
    assert gd.read(nodes=nodes, edges=edges).num_features == graphs[1].num_features


@pytest.fixture
def users():
    rng = np.random.default_rng(0)
    nodes = pl.DataFrame(
        {
            "User": [f"u{row}" for row in range(60)],
            "age": [None, *rng.integers(20, 70, 59).tolist()],
            "Segment": ["pro", "basic", None] * 20,
            "city": ["Oslo", "=Lima"] * 30,
            "joined": [datetime(2024, 1, 1 + row % 28, 12) for row in range(60)],
            "likes": [["a", "b c"], ["b c"], None] * 20,
            "embedding": rng.random((60, 3)).round(3).tolist(),
            "note": ["kept, though it is no feature"] * 60,
        }
    )
    edges = pl.DataFrame({"a": nodes["User"][:-1], "b": nodes["User"][1:], "calls": 2.0})
    options = {"id": "User", "label": "Segment", "weight": "calls", "exclude": ["note"]}
    return nodes, gd.read(nodes=nodes, edges=edges, **options)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_keeps_the_users_columns_and_values(tmp_path, users, suffix):
    nodes, graph = users
    part = gd.perturb(graph, "delete", 0.5).subgraph(np.arange(40)[::-1])
    written = export(part, tmp_path / f"g.{suffix}")
    table, edges = (getattr(pl, f"read_{suffix}")(path) for path in written[:2])
    assert (table.columns, edges.columns) == (nodes.columns, ["a", "b", "calls"])
    same = nodes.columns if suffix == "parquet" else ["User", "age", "Segment", "note"]
    assert table[same].equals(nodes[same].head(40).reverse())
    back = read_back(written, suffix)
    np.testing.assert_array_equal(back.x, part.x)
    np.testing.assert_array_equal(back.y, part.y)
    np.testing.assert_array_equal(back.edge_weight, part.edge_weight)


def test_changed_labels_splits_and_features_are_written(tmp_path, users):
    graph = gd.perturb(users[1], "labels", 0.5).replace(test_mask=np.arange(60) < 9)
    for changed in (graph, gd.perturb(graph, "features", 0.5)):
        back = read_back(export(changed, tmp_path / "g.csv"), "csv")
        for name in ("x", "y", "train_mask", "test_mask"):
            np.testing.assert_array_equal(getattr(back, name), getattr(changed, name), name)


def test_scaled_features_are_named_after_the_users_columns(tmp_path, users):
    result = gd.condense(users[1], 4, method="random", denoiser=None)
    columns = pl.read_csv(export(result, tmp_path / "g.csv")[0]).columns
    assert columns[:5] == ["User", "Segment", "split", "age", "age missing"]
    assert {"city=oslo", "embedding_2", "y_soft_pro"} < set(columns)


def test_an_edited_table_is_read_as_it_now_is(tmp_path, users):
    nodes, edges, _ = export(users[1], tmp_path / "g.parquet")
    pl.read_parquet(nodes).select("User", "age").write_parquet(nodes)
    assert gd.read(nodes=nodes, edges=edges, id="User").encoding.columns == ["age"]


@pytest.mark.parametrize("suffix", [*FILES, "graph"])
def test_what_a_graph_was_read_from_is_not_replaced(tmp_path, small_graph, suffix):
    path = tmp_path / f"g.{suffix}"
    graph = read_back(export(small_graph, path), suffix)
    result = gd.condense(graph, 8, method="random", denoiser=None)
    for derived in (graph, gd.perturb(graph).subgraph([1, 2]), result, result.transform(graph)):
        with pytest.raises(gd.InputError, match="one of the inputs"):
            export(derived, path)
    with pytest.raises(gd.InputError, match="one of the inputs"):
        result.save(graph.provenance.sources[0])


@pytest.mark.parametrize("suffix", [*FILES, "graph"])
def test_a_full_disk_is_one_line_that_names_the_file(tmp_path, small_graph, suffix):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            export(small_graph, tmp_path / f"g.{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert Path(raised.value.filename).name in (f"g.{suffix}", f"g.nodes.{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_edges_keep_their_own_rows_and_columns(tmp_path, suffix):
    (tmp_path / "pays.csv").write_text("payer,payee,note\n3,1,rent\n1,2,gift\n2,1,back\n4,3,cut\n")
    graph = gd.read(edges=tmp_path / "pays.csv", source="payer", target="payee")
    changed = graph.replace(edge_index=[[0, 0, 1], [1, 2, 3]], edge_weight=[0.5, 2, 1])
    written = export(pickle.loads(pickle.dumps(changed)), tmp_path / f"g.{suffix}")
    rows = [(3, 1, "rent", 2), (1, 2, "gift", 0.5), (2, 1, "back", 0.5), (2, 4, None, 1)]
    assert getattr(pl, f"read_{suffix}")(written[1]).rows() == rows
    assert (read_back(written, suffix).adjacency != changed.adjacency).nnz == 0
    (tmp_path / "pays.csv").unlink()
    written = export(changed.subgraph([0, 1]), tmp_path / f"g.{suffix}")
    assert read_back(written, suffix).edge_weight.tolist() == [0.5]


@pytest.mark.parametrize("suffix", FILES)
def test_a_lone_unlabelled_node_reads_back(tmp_path, suffix):
    back = read_back(export(gd.Graph(None, [[1.5]]), tmp_path / f"g.{suffix}"), suffix)
    assert (back.x.tolist(), back.y.tolist(), back.num_edges) == ([[1.5]], [-1], 0)
