"""Next month's table gets the columns that were fitted, however it was read."""

import numpy as np
import polars as pl
import pytest
from torch_geometric.transforms import Compose

import graphdecant as gd
from graphdecant._ops.tensors import dense


def tables(graph):
    rng = np.random.default_rng(0)
    ids, count = np.char.add("u", graph.node_ids.astype(str)), graph.num_nodes
    nodes = pl.DataFrame(
        {
            "user": ids,
            "spend": pl.Series(np.exp(2 * graph.x[:, 0])).scatter([3, 4], None),
            "joined": 1_700_000_000 + rng.integers(0, 100, count),
            "city": np.array(["Oslo", "Lima", "Pune", "Kiev"])[graph.y],
            "bio": [" ".join(f"w{w}" for w in rng.integers(0, 99, 6)) for _ in range(count)],
            "embedding": graph.x[:, 1:4],
            "segment": np.array(["a", "b", "c", "d"])[graph.y],
        }
    )
    return nodes, pl.DataFrame(dict(zip(("a", "b"), ids[graph.edge_index], strict=True)))


@pytest.fixture(scope="module")
def month(small_graph, tmp_path_factory):
    nodes, edges = tables(small_graph)
    graph = gd.read(nodes=nodes, edges=edges, id="user", label="segment")
    path = tmp_path_factory.mktemp("month") / "users.decant"
    gd.condense(graph, 20, method="random", denoiser=None).save(path)
    return nodes, edges, graph, gd.load(path), path


def later(nodes):
    """Other rows, columns in another order and case, a new node and city, and no labels."""
    new = nodes.head(1).with_columns(user=pl.lit("new"), city=pl.lit("Aden"))
    kept = pl.concat([new, nodes.filter(pl.col("city") != "Kiev").reverse()]).drop("segment")
    return kept.select(reversed(kept.columns)).rename(str.upper)


def rows(graph):
    return dict(zip(graph.node_ids.tolist(), dense(graph.x).tolist(), strict=True))


@pytest.mark.parametrize("with_like", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph,
        lambda graph: graph.subgraph(np.arange(50)[::-1]),
        lambda graph: gd.perturb(graph, "random", 0.5, seed=0),
        lambda graph: graph.replace(edge_index=[[0], [1]]),
    ],
)
def test_a_known_node_keeps_its_features(month, with_like, change, caplog):
    nodes, edges, graph, result, _ = month
    options = {"like": result} if with_like else {"id": "user"}
    new = gd.read(nodes=later(nodes), edges=edges, drop_unknown_edges=True, **options)
    before, after = rows(result.transform(graph)), rows(result.transform(change(new)))
    assert len(after.pop("new")) == graph.num_features
    assert np.allclose(list(after.values()), [before[id] for id in after], atol=1e-6)
    assert "'aden'" in caplog.text


def test_a_model_carries_the_encoding(month, tmp_path):
    nodes, edges, graph, result, _ = month
    gd.train(result, "mlp", epochs=30).save(tmp_path / "model.decant")
    model = gd.load(tmp_path / "model.decant")
    new = gd.read(nodes=later(nodes), edges=edges, id="user", drop_unknown_edges=True)
    before = dict(zip(graph.node_ids, model.predict(graph), strict=True))
    assert model.predict(new)[1:].tolist() == [before[id] for id in new.node_ids[1:]]
    assert set(before.values()) == {"a", "b", "c", "d"}


def test_a_missing_column_is_named(month):
    nodes, edges, _, result, _ = month
    with pytest.raises(gd.InputError, match=r"lacks 1 of the columns.*'city'"):
        gd.read(nodes=nodes.drop("city"), edges=edges, like=result)
    with pytest.raises(gd.InputError, match=r"lacks 1 of the columns.*'city'"):
        result.transform(gd.read(nodes=nodes.drop("city"), edges=edges))


def test_changed_ids_are_not_matched_to_the_wrong_rows(month):
    nodes, edges, _, result, _ = month
    new = gd.read(nodes=later(nodes), edges=edges, id="user", drop_unknown_edges=True)
    with pytest.raises(gd.InputError, match="like=result"):
        result.transform(new.replace(node_ids=new.node_ids[::-1]))


def test_encoded_columns_do_not_pass_for_plain_numbers(month):
    graph = month[2]
    result = gd.condense(graph.replace(x=graph.x), 20, method="random", denoiser=None)
    with pytest.raises(gd.InputError, match="fitted on plain numbers"):
        result.transform(graph)


def test_a_result_keeps_no_table(month):
    _, _, graph, _, path = month
    result = gd.condense(graph, 20, method="random", denoiser=None)
    assert result.preparation.encoding.source is None
    assert result.graph.encoding.source is None
    assert sum(f'\\"{id}\\"'.encode() in path.read_bytes() for id in graph.node_ids) <= 20


def test_transform_serves_as_a_pyg_transform(small_graph):
    result = gd.condense(small_graph, 20, method="random", denoiser=None)
    data = Compose([result.transform])(small_graph.to_pyg())
    assert np.array_equal(data.x, result.transform(small_graph).x)
    assert np.array_equal(data.y, small_graph.y)
