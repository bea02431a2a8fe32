import numpy as np
import polars as pl
import pytest

import graphdecant as gd
from graphdecant._blockwise.files import location
from graphdecant.data.relations import Edges
from graphdecant.io import decant
from tests.relational import assert_same, shop, shop_arguments


def timed(directed, typed):
    rng, given = np.random.default_rng(0), shop_arguments()
    nodes = shop(node_time=np.r_[np.arange(80), [np.nan] * 30])
    weights = rng.integers(1, 5, 625).astype(np.float32)
    types = ((given["edge_type"] == "follows") * 1, ["buys", "follows"]) if typed else ()
    edges = Edges(*given["edge_index"], weights, *types, times=rng.integers(0, 80, 625) * 1.0)
    nodes = nodes if typed else nodes.merged()
    return nodes.with_edges(edges, directed, sums_repeats=True).split_by_time(40, 60)


GRAPHS = {
    "kinds": shop,
    "undirected": lambda: shop(directed=False, edge_type=np.arange(625) % 2),
    "assumed": lambda: shop(directed=None, edge_type=None, node_type=None, node_ids=None),
    "row ids": lambda: shop(node_ids=None),
    "empty relation": lambda: shop().subgraph(np.r_[:1, 80:110]),
    "timed": lambda: timed(True, True),
    "timed and plain": lambda: timed(False, False),
    "milliseconds": lambda: shop(edge_time=1.7e12 + np.arange(625)).split_by_time(1.7e12 + 50),
    "timed and assumed": lambda: timed(None, False),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("format", ["graph", "npz", "pt", "csv", "parquet", "graphml"])
def test_an_export_reads_back_as_the_same_graph(name, format, tmp_path):
    graph, path = GRAPHS[name](), tmp_path / f"shop.{format}"
    gd.export(graph, path)
    assert_same(gd.read(path, format="pt" if format == "pt" else None), graph)


def test_tensors_keep_the_times_of_reweighted_edges(tmp_path):
    graph = timed(True, True)
    graph = graph.with_edge_sets(one.map(lambda edges: edges / 2) for one in graph.edge_sets)
    gd.export(graph, tmp_path / "shop.pt")
    assert_same(gd.read(tmp_path / "shop.pt", format="pt"), graph)


def test_stored_relations_stay_mapped(tmp_path):
    gd.export(shop(), tmp_path / "shop.graph")
    for matrix in gd.read(tmp_path / "shop.graph").relations.values():
        assert location(matrix.data) and location(matrix.indices) and location(matrix.indptr)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_a_result_with_unlabelled_kinds_is_saved(task, tmp_path):
    graph = shop()
    y = np.where(graph.labelled[:, None], graph.x[:, :2] > 0, np.nan)
    y = y if task == "multilabel" else y[:, 0] + graph.x[:, 1]
    result = gd.condense(shop(y=y, task=task), 12, denoiser=None)
    result.save(tmp_path / "shop.decant")
    opened = gd.load(tmp_path / "shop.decant")
    assert_same(opened.graph, result.graph)
    assert_same(opened.transform(graph), result.transform(graph))


def test_long_text_stays_out_of_the_header(monkeypatch):
    monkeypatch.setattr(decant, "MAX_LISTED_TEXT", 100)
    monkeypatch.setattr(decant, "MAX_HEADER", 500)
    texts = np.array(["", "é名", "\ud800", "plain"] * 100)
    for state in ({"ids": texts}, {"ids": texts.tolist()}):
        content = decant.dumps("graph", state)
        assert int.from_bytes(content[:8], "little") < 500
        assert list(decant.loads(content)[1]["ids"]) == texts.tolist()


def test_types_go_with_the_edge_list_of_their_length(tmp_path, caplog):
    arrays = {"x": np.eye(3), "edge_index": [[0], [1]], "edge_type": [0, 1]}
    np.savez(tmp_path / "stale.npz", **arrays)
    assert not gd.read(tmp_path / "stale.npz").is_relational
    assert "edge_type is not used" in caplog.text
    np.savez(tmp_path / "both.npz", **arrays, typed_edge_index=[[0, 2], [1, 1]])
    assert gd.read(tmp_path / "both.npz").edge_index.tolist() == [[0, 2], [1, 1]]


@pytest.mark.parametrize("options", [{}, {"directed": True}, {"edge_type": "way"}])
def test_the_user_s_own_tables_keep_their_direction_and_types(options, tmp_path):
    rng = np.random.default_rng(0)
    nodes = pl.DataFrame({"id": range(40), "age": rng.random(40), "label": np.arange(40) % 2})
    edges = pl.DataFrame(
        dict(zip(("source", "target"), rng.integers(0, 40, (2, 300)), strict=True))
    )
    edges = edges.with_columns(way=pl.Series(rng.choice(["card", "NA"], 300)))
    graph = gd.perturb(gd.read(nodes=nodes, edges=edges, label="label", **options))
    files = gd.export(graph, tmp_path / "paid.csv")
    back = gd.read(nodes=files[0], edges=files[1])
    assert graph.is_relational
    assert_same(back, graph)
    assert back.encoding.roles.edge_type == options.get("edge_type")
