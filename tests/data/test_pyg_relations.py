import pickle

import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCNConv, HeteroConv, RGCNConv, SAGEConv
from torch_geometric.transforms import ToSparseTensor, ToUndirected

import graphdecant as gd
from tests.relational import assert_same_edges, shop, shop_arguments


def hetero_data():
    given, data = shop_arguments(), HeteroData()
    x, ends = torch.tensor(given["x"]).float(), torch.tensor(given["edge_index"])
    data["user"].update({"x": x[:80, :2], "y": torch.tensor(given["y"][:80])})
    data["item"].x = x[80:, 2:]
    data["user", "buys", "item"].edge_index = ends[:, :500] - torch.tensor([[0], [80]])
    data["user", "follows", "user"].edge_index = ends[:, 500:]
    for store in data.edge_stores:
        store.edge_attr = store.edge_index.T + 1
    return data


@pytest.fixture(scope="module")
def result():
    return gd.condense(gd.Graph.from_pyg(hetero_data()), 30)


def test_hetero_data_is_the_graph_of_its_arrays():
    data = hetero_data()
    graph = gd.Graph.from_pyg(data)
    assert_same_edges(graph, shop())
    assert graph.node_ids.tolist() == shop().node_ids.tolist()
    assert graph.y.tolist() == shop().y.tolist()
    out = graph.to_pyg(hetero=True)
    assert out.validate()
    assert all(torch.equal(out[kind].x, data[kind].x) for kind in data.node_types)
    assert "y" not in out["item"]
    assert len(gd.Graph.from_pyg(ToUndirected()(data)).relations) == 3


@pytest.mark.parametrize("hetero", [False, True])
def test_a_round_trip_keeps_relations_and_what_was_done(result, hetero):
    for graph in (shop(), shop(directed=False), result.graph, result.transform(hetero_graph())):
        back = gd.Graph.from_pyg(graph.to_pyg(hetero=hetero))
        order = np.argsort(graph.kinds, kind="stable") if hetero else np.arange(graph.num_nodes)
        assert_same_edges(back, graph.subgraph(order))
        np.testing.assert_array_equal(back.x, graph.x[order])
        assert (back.is_scaled, back.is_denoised) == (graph.is_scaled, graph.is_denoised)


def hetero_graph():
    return gd.Graph.from_pyg(hetero_data())


def accuracy(network, logits, small, whole):
    optimiser = torch.optim.Adam(network.parameters(), 0.05, weight_decay=0.03)
    for _ in range(40):
        optimiser.zero_grad()
        output, nodes = logits(small)
        torch.nn.functional.cross_entropy(output, nodes.y_soft).backward()
        optimiser.step()
    output, nodes = logits(whole)
    return (output.argmax(1) == nodes.y)[nodes.y >= 0].float().mean()


def test_stock_layers_learn_from_the_condensed_graph(result):
    torch.manual_seed(0)
    small = result.graph.to_pyg()
    layer = RGCNConv(small.num_features, 2, small.num_relations)
    whole = result.transform(hetero_graph()).to_pyg()
    assert accuracy(layer, lambda d: (layer(d.x, d.edge_index, d.edge_type), d), small, whole) > 0.9
    small, whole = result.graph.to_pyg(hetero=True), result.transform(hetero_data())
    assert set(small.edge_types) == set(whole.edge_types)
    widths = small.num_node_features
    layer = HeteroConv({t: SAGEConv((widths[t[0]], widths[t[2]]), 2) for t in small.edge_types})

    def logits(data):
        return layer(data.x_dict, data.edge_index_dict)["user"], data["user"]

    assert accuracy(layer, logits, small, whole) > 0.9


def test_transform_keeps_the_attributes_of_hetero_data_in_step(result):
    clean = result.transform(hetero_data())
    assert clean.validate()
    for (_, name, _), store in clean.edge_items():
        ends = store.edge_index.flip(0) if name.startswith("rev_") else store.edge_index
        assert torch.equal(store.edge_attr, ends.T + 1)
    assert torch.equal(result.transform(clean)["user"].x, clean["user"].x)


@pytest.mark.parametrize("typed", [False, True])
def test_transform_keeps_the_attributes_of_data_in_step(small_graph, typed):
    ends = torch.tensor(small_graph.edge_index)
    data = Data(torch.tensor(small_graph.x), ends, ends.T + 1.0, torch.tensor(small_graph.y))
    data.update({"edge_type": 2 * (ends.sum(0) % 2), "time": ends.sum(0), "note": ends[0].tolist()})
    graph = gd.Graph.from_pyg(data)
    clean = gd.condense(graph if typed else graph.merged(), 10, denoiser="jaccard").transform(data)
    low, high = clean.edge_index.sort(0).values
    assert len(low) > 0 and torch.equal(clean.edge_attr, torch.stack([low, high], 1) + 1.0)
    assert torch.equal(clean.time, low + high) and clean.note == low.tolist()
    assert torch.equal(clean.edge_type % 3, 2 * ((low + high) % 2))
    assert data.edge_index is ends and len(data.time) == small_graph.num_edges


def test_types_that_are_numbers_stay_those_numbers():
    data = gd.Graph([[0, 1], [1, 2]], np.eye(3), directed=True, edge_type=[2, 0]).to_pyg()
    found = zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True)
    assert sorted(found) == [(0, 1, 2), (1, 0, 5), (1, 2, 0), (2, 1, 3)]
    assert data.num_relations == 6


def test_a_sparse_adjacency_gets_one_loop_from_a_gcn(small_graph):
    result, layer = gd.condense(small_graph, 10), GCNConv(small_graph.num_features, 2)
    clean = result.transform(small_graph)
    listed = clean.to_pyg()
    expected = layer(listed.x, listed.edge_index, listed.edge_weight)
    for data in (
        ToSparseTensor()(listed),
        ToSparseTensor(layout=torch.sparse_coo)(listed.clone()),
        ToSparseTensor()(result.transform(small_graph.to_pyg())),
        result.transform(ToSparseTensor()(small_graph.to_pyg())),
    ):
        torch.testing.assert_close(layer(data.x, data.adj_t), expected)

    listed.edge_attr = listed.edge_index.T
    sparse = ToSparseTensor()(listed)
    assert torch.equal(sparse.edge_attr.T.flip(0), sparse.adj_t.to_sparse_coo().indices())
    saved = pickle.dumps(listed)
    assert b"graphdecant.data" not in saved
    assert torch.equal(pickle.loads(saved).edge_index, listed.edge_index)
    assert listed.num_edges == 2 * clean.num_edges + clean.num_nodes


@pytest.mark.parametrize("hetero", [False, True])
def test_attributes_follow_the_entries_of_a_sparse_adjacency(hetero):
    # One matrix holds a pair once, so each pair has one type.
    graph = shop(directed=False, edge_type=shop_arguments()["edge_index"].sum(0) % 2)
    data = graph.to_pyg(hetero=hetero)
    for store in data.edge_stores:
        store.edge_attr = store.edge_index.T
    clean = gd.condense(graph, 12, denoiser=None).transform(ToSparseTensor()(data))
    for store in clean.edge_stores:
        assert torch.equal(store.edge_attr.T, store.edge_index)
        assert torch.equal(store.edge_attr.T.flip(0), store.adj_t.to_sparse_coo().indices())
    assert_same_edges(gd.Graph.from_pyg(clean), gd.Graph.from_pyg(data))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data["user", "buys", "item"].edge_index[1].add_(30), "has item 59, of 30"),
        (lambda data: data["item"].x.fill_(np.nan), "data.'item'.: x has NaN"),
        (lambda data: data["user"].update({"y": torch.zeros(3)}), "there are 80 such nodes"),
    ],
)
def test_faulty_hetero_data_is_refused_by_its_place(change, message):
    change(data := hetero_data())
    with pytest.raises(gd.InputError, match=message):
        gd.Graph.from_pyg(data)


def test_a_single_kind_and_relation_keep_their_names(small_graph):
    data = small_graph.to_pyg().to_heterogeneous(
        node_type_names=["paper"], edge_type_names=[("paper", "cites", "paper")]
    )
    result = gd.condense(gd.Graph.from_pyg(data), 10)
    hard = result.transform(data, weighted=False)
    for found in (result.graph.to_pyg(hetero=True), result.transform(data), hard):
        assert found.metadata() == data.metadata()


def test_a_method_that_merges_relations_still_gives_hetero_data_back():
    clean = gd.condense(hetero_graph(), 10, method="random", denoiser="jaccard").transform(
        hetero_data()
    )
    buys = clean["user", "buys", "item"]
    assert clean.validate() and torch.equal(buys.edge_attr, buys.edge_index.T + 1)


def test_a_kind_without_features_gets_them_from_its_edges():
    data = hetero_data()
    del data["item"].x
    data["item"].num_nodes = 30
    result = gd.condense(gd.Graph.from_pyg(data), 30)
    clean = result.transform(data)
    assert clean.num_node_features == result.graph.to_pyg(hetero=True).num_node_features
    assert torch.equal(result.transform(clean)["item"].x, clean["item"].x)
    similar = clean["item"].x @ clean["item"].x.T
    assert similar[::2, ::2].mean() > similar[::2, 1::2].mean()
