import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from torch_geometric import datasets

import graphdecant as gd
from graphdecant._ops.tensors import dense

EDGES = np.array([[0, 0, 1], [1, 3, 2]])
X = np.array([[1.0, 0], [0, 2], [3, 0], [0, 0]])
Y = np.array([0, 1, -1, 1])
ADJACENCY = sp.csr_array((np.ones(3), EDGES), shape=(4, 4))
TRAIN = np.array([True, True, False, False])


def csr(name, matrix):
    parts = ("data", "indices", "indptr", "shape")
    return {name + part: getattr(sp.csr_array(matrix), part) for part in parts}


def assert_is_the_graph(graph):
    assert graph.edge_index.tolist() == EDGES.tolist()
    assert dense(graph.x).tolist() == X.tolist()
    assert graph.y.tolist() == Y.tolist()


@pytest.mark.parametrize(
    "arrays",
    [
        {"edge_index": EDGES, "x": X, "y": Y, "train_mask": np.stack([~TRAIN, TRAIN], 1)},
        {"edge_index": EDGES, **csr("x_", X), "y": Y, "train_mask": np.stack([TRAIN, TRAIN], 1)},
        {"edges": EDGES.T, "node_features": X, "node_labels": Y, "train_masks": [~TRAIN, TRAIN]},
    ],
)
def test_npz_layouts_with_several_splits(tmp_path, arrays):
    np.savez(tmp_path / "g.npz", **arrays)
    graph = gd.read(tmp_path / "g.npz", split=1)
    assert_is_the_graph(graph)
    assert graph.train_mask.tolist() == TRAIN.tolist()
    assert sp.issparse(graph.x) == ("x_data" in arrays)


def test_pickles_in_an_npz_file_are_passed_over(tmp_path, caplog):
    arrays = csr("adj_", ADJACENCY) | csr("attr_", X) | {"labels": Y, "idx_to_node": {0: "a"}}
    np.savez(tmp_path / "g.npz", **arrays)
    assert_is_the_graph(gd.read(tmp_path / "g.npz"))
    assert "'idx_to_node' holds pickled" in caplog.text


def test_matlab_with_one_hot_labels(tmp_path):
    one_hot = sp.csc_array(np.equal.outer(Y, [0, 1]).astype(float))
    scipy.io.savemat(tmp_path / "g.mat", {"Network": ADJACENCY, "F": X, "group": one_hot})
    assert_is_the_graph(gd.read(tmp_path / "g.mat", features="F"))


def test_matrices(tmp_path):
    scipy.io.mmwrite(tmp_path / "g.mtx", ADJACENCY)
    sp.save_npz(tmp_path / "g.npz", ADJACENCY)
    np.save(tmp_path / "x.npy", X)
    for data in (tmp_path / "g.mtx", tmp_path / "g.npz", ADJACENCY, ADJACENCY.toarray()):
        assert_is_the_graph(gd.read(data, feature_file=tmp_path / "x.npy").replace(y=Y))
    assert gd.read(tmp_path / "g.mtx").node_ids.tolist() == [1, 2, 3, 4]


def test_an_ogb_folder_and_its_archive_by_name(tmp_path, monkeypatch):
    served, cache, tmp_path = tmp_path, tmp_path / "cache", tmp_path / "arxiv"
    files = {
        "raw/edge": "0,1\n0,3\n1,2\n",
        "raw/num-node-list": "4\n",
        "raw/node-feat": "1.0,0\n0,2\n3,0\n0,0\n",
        "raw/node-label": "0\n1\nnan\n1\n",
        "split/time/train": "0\n",
        "split/time/valid": "1\n",
        "split/time/test": "3\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    graph = gd.read(tmp_path)
    assert_is_the_graph(graph)
    assert np.argmax([graph.train_mask, graph.val_mask, graph.test_mask], 1).tolist() == [0, 1, 3]

    monkeypatch.setattr("graphdecant.io.named.OGB_ARCHIVES", served.as_uri())
    with pytest.raises(gd.InputError, match="could not download"):
        gd.read("ogbn-arxiv", cache=cache)
    archive = shutil.make_archive(tmp_path, "zip", served, "arxiv")
    assert_is_the_graph(gd.read("ogbn-arxiv", cache=cache))
    Path(archive).unlink()
    assert_is_the_graph(gd.read("ogbn_arxiv", cache=cache))


def test_pyg_data(small_graph):
    graph = gd.read(small_graph.to_pyg())
    assert np.array_equal(graph.x, small_graph.x)
    assert np.array_equal(graph.val_mask, small_graph.val_mask)
    assert np.array_equal(graph.edge_index, small_graph.edge_index)


def test_networkx_attributes_are_columns():
    network = nx.MultiDiGraph()
    network.add_node("a", size=1, vector=np.array([1.0, 2]), club="x", name="Ann")
    network.add_node(("b", 1), size=2.5, vector=[3, 4], club="y", name="Bob")
    network.add_node(7, vector=(5, 6), name="Cy")
    network.add_edges_from([("a", 7, {"weight": 2}), ("a", 7, {"weight": 3}), (("b", 1), 7)])
    graph = gd.read(network, label="club", exclude="name")
    assert graph.node_ids.tolist() == ["a", "('b', 1)", "7"]
    assert graph.x.tolist() == [[1, 0, 1, 2], [2.5, 0, 3, 4], [2.5, 1, 5, 6]]
    assert (graph.y.tolist(), graph.edge_weight.tolist()) == ([0, 1, -1], [3, 1])
    assert graph.directed and not graph.assumed_direction
    assert gd.read(network, id="name").node_ids.tolist() == ["Ann", "Bob", "Cy"]


def test_networkx_without_attributes():
    graph = gd.read(nx.path_graph(3))
    assert (graph.edge_index.tolist(), graph.num_features) == ([[0, 1], [1, 2]], 132)
    assert gd.read(nx.empty_graph(3)).num_edges == 0


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": X}, {}, r"g.npz has no edges.*it has 'x'"),
        ({"edge_index": EDGES + 1, "x": X}, {}, r"g.npz: edge_index has node 4"),
        ({"edge_index": EDGES, "x": X, "y": Y[:3]}, {}, r"y has 3 values"),
        (
            {"edge_index": EDGES, "x": X, "y": np.ones((4, 2))},
            {"task": "classification"},
            r"2 labels at node 0",
        ),
        ({"edge_index": EDGES, "x_indptr": [0]}, {}, r"x_data"),
        ({"edge_index": EDGES, "x": X.astype(object)}, {}, r"'x'.*pickled"),
        ({"edge_index": EDGES, "x": X, "idx_train": [4]}, {}, r"include 4"),
        ({"edge_index": [[0], [10**13]]}, {}, r"would take"),
        ({"adj": X}, {}, r"square"),
        ({"edge_index": EDGES, "x": X}, {"label": "kind"}, r"no array 'kind'"),
        ({"edge_index": EDGES, "x": X}, {"id": "user"}, r"`id` is for tables"),
        ({"edge_index": EDGES, "x": X, "train_mask": TRAIN}, {"split": 1}, r"splits 0 to 0"),
    ],
)
def test_bad_npz_files(tmp_path, arrays, options, message):
    np.savez(tmp_path / "g.npz", **arrays)
    with pytest.raises(gd.InputError, match=message):
        gd.read(tmp_path / "g.npz", **options)


@pytest.mark.parametrize("suffix", ["npz", "mat", "mtx", "gml", "graphml", "parquet", "csv.gz"])
def test_a_missing_or_damaged_file_is_one_line(tmp_path, suffix):
    path = tmp_path / f"g.{suffix}"
    with pytest.raises(gd.InputError, match="no such file"):
        gd.read(path)
    path.write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(gd.InputError, match=r"^cannot read .* as [^\n]*$"):
        gd.read(path)


def test_npz_imports_no_heavy_library(tmp_path):
    np.savez(tmp_path / "g.npz", edge_index=EDGES, x=X)
    script = "import sys, graphdecant; graphdecant.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "g.npz"], text=True)
    heavy = {"polars", "pyarrow", "pandas", "sklearn", "torch_geometric", "networkx"}
    assert not heavy & set(loaded.split())


@pytest.fixture
def offline(monkeypatch):
    def download(self):
        raise OSError("no network")

    monkeypatch.setattr(datasets.Planetoid, "download", download)


def test_a_data_set_by_name_and_its_pickles_by_format(shared_data, tmp_path, offline):
    folder = shared_data / "raw/planetoid_cora"
    shutil.copytree(folder, tmp_path / "Planetoid/Cora/raw")
    with pytest.raises(gd.InputError, match="format='planetoid'"):
        gd.read(folder)
    expected = gd.read(shared_data / "graphs/cora.npz")
    for graph in (gd.read("Cora", cache=tmp_path), gd.read(folder, format="planetoid")):
        assert (graph.x != expected.x).nnz == (graph.adjacency != expected.adjacency).nnz == 0
        assert np.array_equal([graph.y, graph.test_mask], [expected.y, expected.test_mask])


def test_a_failed_download_is_one_line(tmp_path, offline):
    with pytest.raises(gd.InputError, match="could not download or open pubmed"):
        gd.read("pubmed", cache=tmp_path)


TWITCH = {"nodes": "PTBR_target.csv", "edges": "PTBR_edges.csv", "feature_file": "PTBR.json"}


@pytest.mark.parametrize(
    ("folder", "options", "sizes"),
    [
        ("linqs_cora", {"label": "-1"}, (2708, 5278, 1433, 7)),
        ("musae_twitch_ptbr", {"id": "new_id", "label": "mature"}, (1912, 31299, 1452, 2)),
        ("geomgcn_texas", {}, (183, 279, 1703, 5)),
        ("planetoid_cora", {"format": "planetoid"}, (2708, 5278, 1433, 7)),
        ("gnn_benchmark_cora", {}, (2708, 5278, 1433, 7)),
        ("yandex_chameleon_filtered", {}, (890, 8854, 2325, 5)),
        ("graphsaint_film", {}, (7600, 26659, 932, 5)),
        ("gml_polbooks", {"label": "value", "features": []}, (105, 441, 132, 3)),
        ("graphml_air_routes", {"label": "country", "features": ["lat"]}, (47, 1390, 2, 2)),
        ("mtx_polbooks", {}, (105, 441, 132, 0)),
        ("mat_cora", {}, (2708, 5278, 1433, 7)),
    ],
)
def test_published_files_go_through_the_main_job(shared_data, folder, options, sizes):
    folder = shared_data / "raw" / folder
    if "twitch" in folder.name:
        graph = gd.read(**{key: folder / name for key, name in TWITCH.items()}, **options)
    else:
        graph = gd.read(folder, **options)
    assert (graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes) == sizes
    if graph.num_classes:
        result = gd.condense(graph, 21, method="random", denoiser=None)
        predicted = gd.train(result, "sgc", epochs=5).predict(graph)
        assert len(predicted) == graph.num_nodes
        assert np.isin(predicted, graph.classes()).all()


def test_a_split_in_its_own_file(shared_data):
    folder = shared_data / "raw/geomgcn_texas"
    graph = gd.read(folder, split=folder / "texas_split_0.6_0.2_3.npz")
    expected = gd.read(shared_data / "graphs/texas.npz", split=3)
    assert np.array_equal(graph.val_mask, expected.val_mask)
    assert np.array_equal(dense(graph.x), dense(expected.x))
