import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.io.export import export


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


@pytest.mark.parametrize("suffix", ["npz", "csv", "tsv.gz", "parquet", "graphml", "pt"])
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
