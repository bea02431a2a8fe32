"""Several tables, kinds of node, types of edge, direction and time."""

import logging
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.cli import app

USERS, ITEMS, ROWS = 120, 40, 600


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphdecant.io.shards.build.BATCH_BYTES", 4000)
    monkeypatch.setattr("graphdecant.io.tables.source.MIN_TEXT_BYTES", 2000)
    users = {"user_id": range(USERS), "age": np.arange(USERS) + 0.5, "label": np.arange(USERS) % 2}
    write("users", **users)
    write("items", item_id=range(ITEMS), price=-np.arange(ITEMS) - 0.5)
    write("buys", user_id=some(USERS, 0), item_id=some(ITEMS, 1))
    write("follows", follower_id=some(USERS, 2), followee_id=some(USERS, 3))


@pytest.fixture(params=["read", "convert"])
def load(request):
    if request.param == "read":
        return gd.read
    return lambda **options: gd.convert(output="out.graph", **options)


def some(count, seed):
    return np.random.default_rng(seed).permutation(np.arange(ROWS) % count)


def write(name, **columns):
    pl.DataFrame({key: pl.Series(values) for key, values in columns.items()}).write_csv(
        f"{name}.csv"
    )
    return f"{name}.csv"


def listed(graph):
    """Each relation's pairs of ids."""
    found = {}
    for one in graph.edge_sets:
        ends = (graph.own_ids[end].tolist() for end in one.edge_list(both_ways=True)[:2])
        found[":".join(one.relation)] = set(zip(*ends, strict=True))
    return found


def pairs(name):
    return {row[:2] for row in pl.read_csv(f"{name}.csv").rows()}


def without_loops(found):
    return {pair for pair in found if pair[0] != pair[1]}


def like(graph):
    return gd.train(graph, "mlp", epochs=1)


SHOP = {"nodes": ["users.csv", "items.csv"], "edges": ["follows.csv", "buys.csv"]}


@pytest.mark.parametrize("step", [1, -1])
def test_each_table_has_its_own_ids_and_columns(load, step):
    graph = load(**{option: names[::step] for option, names in SHOP.items()})
    assert listed(graph) == {
        "user:buys:item": pairs("buys"),
        "user:follows:user": without_loops(pairs("follows")),
    }
    user, item = graph.rows([("user", 5), ("item", 5)])
    assert graph.x[[user, item]].tolist() == [[0, 5.5], [-5.5, 0]]
    assert graph.y[[user, item]].tolist() == [1, -1]
    assert graph.encoding.feature_names() == ["item.price", "user.age"]
    assert graph.kind_columns == (slice(0, 1), slice(1, 2))


def test_a_raw_column_follows_its_nodes():
    graph = gd.read(**SHOP, exclude="item.price")
    part = graph.subgraph(graph.rows([("item", 3), ("user", 7), ("item", 1)]))
    assert part.encoding.source_of(part).column("price").to_list() == ["-3.5", None, "-1.5"]


def test_a_kind_without_a_table_gets_features_that_follow_its_edges(load):
    graph = load(nodes="users.csv", edges="buys.csv")
    assert listed(graph) == {"user:buys:item": pairs("buys")}
    model = like(graph)
    with Path("buys.csv").open("a") as file:
        file.write("0,99\n1,99\n2,99\n")
    later = gd.read(nodes="users.csv", edges="buys.csv", like=model)
    new = dense(later.x[later.rows([("item", 99)])])[0]
    assert new[0] == pytest.approx(np.log(4)) and np.linalg.norm(new[4:132]) == pytest.approx(1)
    fewer = later.subgraph(np.arange(1, later.num_nodes))
    assert dense(fewer.x[fewer.rows([("item", 99)])])[0, 0] == pytest.approx(np.log(3))
    assert dense(fewer.x[:2])[:, -1].tolist() == [1.5, 2.5]
    unaware = gd.read(nodes="users.csv", edges="buys.csv")
    np.testing.assert_array_equal(model.predict_proba(unaware), model.predict_proba(later))


@pytest.mark.parametrize("nodes", [None, "users.csv"])
@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        ("follower_id followee_id", 1),
        ("src dst", 1),
        ("from_account to_account", 1),
        ("paper cited", 1),
        ("user_id friend_id", 1),
        ("nameOrig nameDest", 1),
        ("liker liked", 1),
        ("txId1 txId2", 1),
        ("user_id item_id", 2),
        ("userId movieId", 2),
        ("customer product", 2),
        ("uid iid", 2),
        ("follower_id page_id", 2),
        ("user_id gizmo_id", 2),
    ],
)
def test_the_names_of_the_ends_tell_kinds_apart(nodes, names, kinds):
    edges = write(
        "edges", **dict(zip(names.split(), (some(USERS, 0), some(ITEMS, 1)), strict=True))
    )
    graph = gd.read(nodes=nodes, edges=edges)
    assert (len(graph.kind_names), graph.num_nodes) == (kinds, USERS + ITEMS * (kinds - 1))


@pytest.mark.parametrize("nodes", [None, "users.csv"])
def test_ends_that_may_be_either_are_refused_with_both_ways_on(nodes):
    edges = write("likes", user_id=some(USERS, 0), gizmo=2 * some(ITEMS, 1) + 9)
    with pytest.raises(gd.InputError, match=r"'user:likes:user'.*for one.*'user:likes:gizmo'"):
        gd.read(nodes=nodes, edges=edges)
    for key, count in (("user:likes:user", USERS), (("user", "likes", "gizmo"), USERS + ITEMS)):
        assert gd.read(nodes=nodes, edges={key: edges}).num_nodes == count


def test_the_same_range_is_one_kind_but_not_in_silence(caplog):
    edges = write("likes", user_id=some(USERS, 0), gizmo=some(USERS, 1))
    assert gd.read(nodes="users.csv", edges=edges).num_nodes == USERS
    assert "if they are two" in caplog.text


def test_plain_names_leave_it_to_the_ids():
    nodes = write("nodes", id=range(ITEMS), v=range(ITEMS))
    graph = gd.read(nodes=nodes, edges="buys.csv")
    assert graph.encoding.columns_of("item") == ["v"] and graph.num_nodes == USERS + ITEMS
    edges = write("edges", source=some(USERS, 0), target=some(ITEMS, 1))
    assert ("user", "edges", "item") in gd.read(nodes=SHOP["nodes"], edges=edges).relations
    write("edges", source=some(USERS, 0), target=some(ITEMS // 2, 1))
    with pytest.raises(gd.InputError, match=r"'user:edges:user'.* or .*'user:edges:item'"):
        gd.read(nodes=SHOP["nodes"], edges=edges)
    write("nodes", id=range(USERS + ITEMS), v=range(USERS + ITEMS))
    write("edges", user_id=some(USERS, 0), item_id=USERS + some(ITEMS, 1))
    assert gd.read(nodes=nodes, edges=edges).node_ids.tolist() == list(range(USERS + ITEMS))


def test_which_files_are_one_table():
    ends = {"source": some(USERS, 0), "target": some(USERS, 1)}
    for names, relations in (
        ("jan feb", "to"),
        ("a_2023 a_2024", "to"),
        ("pays owes", "owes pays"),
    ):
        graph = gd.read(nodes="users.csv", edges=[write(name, **ends) for name in names.split()])
        assert [one.relation.name for one in graph.edge_sets] == relations.split()


@pytest.mark.parametrize("id", ["user_id", "id"])
def test_labels_in_a_table_of_their_own(load, id):
    write("people", **{id: range(USERS), "age": range(USERS)})
    write("labels", **{id: [7, 3], "label": ["b", "a"]})
    graph = load(nodes=["labels.csv", "people.csv"], edges="follows.csv")
    assert graph.y[[3, 7, 8]].tolist() == [0, 1, -1] and graph.x[:, 0].tolist() == [*range(USERS)]


def test_a_list_of_labels_needs_no_other_nodes(load):
    graph = load(nodes=write("few", id=[7, 3], label=["b", "a"]), edges="follows.csv")
    assert graph.num_nodes == USERS and graph.node_ids[graph.labelled].tolist() == [7, 3]


def test_any_table_may_have_the_labels():
    write("items", item_id=range(ITEMS), price=range(ITEMS), label=np.arange(ITEMS) % 3)
    with pytest.raises(gd.InputError, match=r"both have labels.*`label='user.label'`"):
        gd.read(**SHOP)
    graph = gd.read(**SHOP, label="item.label")
    assert set(graph.node_type[graph.labelled]) == {"item"} and graph.num_classes == 3
    with pytest.raises(gd.InputError, match="no table of nodes has a column 'cost'"):
        gd.read(**SHOP, label="item.label", exclude="cost")


@pytest.mark.parametrize("shift", [0, 1000])
def test_a_type_column_gives_what_separate_tables_give(load, shift):
    users = pl.read_csv("users.csv").rename({"user_id": "id"}).with_columns(type=pl.lit("user"))
    items = pl.read_csv("items.csv").select(
        "price", id=pl.col("item_id") + shift, type=pl.lit("item")
    )
    pl.concat([users, items], how="diagonal").sample(fraction=1, shuffle=True, seed=0).write_csv(
        "n.csv"
    )
    ends = {"source": some(USERS, 0), "target": some(ITEMS, 1) + shift, "type": ["buys"] * ROWS}
    if not shift:
        ends |= {"source_type": ["user"] * ROWS, "target_type": ["item"] * ROWS}
    graph = load(nodes="n.csv", edges=write("e", **ends))
    assert listed(graph) == {"user:buys:item": {(u, i + shift) for u, i in pairs("buys")}}
    assert graph.own_ids.tolist() == pl.read_csv("n.csv")["id"].to_list()
    rows = graph.rows([("user", 5), ("item", 5 + shift)])
    assert graph.x[rows].tolist() == [[0, 5.5], [-5.5, 0]] and graph.y[rows].tolist() == [1, -1]
    again = gd.read(nodes="n.csv", edges="e.csv", like=like(graph))
    assert listed(again) == listed(graph) and np.array_equal(again.node_ids, graph.node_ids)


def test_later_tables_may_have_other_names_and_lack_a_kind(load):
    model = like(graph := gd.read(**SHOP))
    frames = {key: [pl.read_csv(name) for name in names[::-1]] for key, names in SHOP.items()}
    frames["nodes"][1] = frames["nodes"][1].drop("label")
    assert listed(load(**frames, like=model)) == listed(graph)
    later = load(nodes="users.csv", edges="follows.csv", like=model)
    assert later.kind_names == ("item", "user")
    assert np.array_equal(model.predict(later), model.predict(graph)[:USERS])
    with pytest.raises(gd.InputError, match=r"kind 'item'.*'price'"):
        load(nodes="users.csv", edges="buys.csv", like=model)


def test_signs_and_bins_are_relations_and_the_bins_are_saved(load):
    ends = {"source": np.arange(100), "target": np.arange(100) + 1}
    graph = load(nodes="users.csv", edges=write("e", **ends, weight=np.arange(100) - 10))
    assert {one.relation.name: one.incoming.sum() / 2 for one in graph.edge_sets} == {
        "negative": 55,
        "to": 89 * 45,
    }
    model = like(load(nodes="users.csv", edges=write("e", **ends, sum=range(100)), edge_bins="sum"))
    model.save("m.decant")
    write("e", **ends, sum=np.arange(100) + 50)
    later = load(nodes="users.csv", edges="e.csv", like=gd.load("m.decant"))
    assert {one.relation.name: one.num_edges for one in later.edge_sets} == {"q3": 25, "q4": 75}
    unaware = gd.read(nodes="users.csv", edges="e.csv", edge_bins="sum")
    assert listed(model.preparation.encoding.conform(unaware)) == listed(later)
    with pytest.raises(gd.InputError, match=r"fitted bins.*like"):
        model.predict(gd.read(nodes="users.csv", edges="e.csv"))


def orientations():
    rng = np.random.default_rng(0)
    ends = np.array(sorted(without_loops(pairs("follows"))))
    ends = np.unique(np.sort(ends, 1), axis=0)[rng.permutation(ROWS)[:500] % 500]
    network = nx.Graph()
    network.add_nodes_from(rng.permutation(USERS))
    network.add_edges_from(ends)
    first = {node: rank for rank, node in enumerate(dict.fromkeys(rng.permuted(ends, axis=1).flat))}
    return {
        "numbers": ends,
        "descending": ends[:, ::-1],
        "text": np.array([sorted(pair, key=str) for pair in ends]),
        "rows": np.array([sorted(pair, key=lambda node: node * 7 % USERS) for pair in ends]),
        "appearance": np.array([sorted(pair, key=first.get) for pair in ends]),
        "networkx": np.array(network.edges),
        "both ways": np.r_[ends, ends[:, ::-1]],
        "nearly": np.r_[ends[:480], ends[480:, ::-1]],
        "random": rng.permuted(ends, axis=1),
    }


def test_an_order_of_the_ids_is_no_direction():
    nodes = pl.read_csv("users.csv").sort(pl.col("user_id") * 7 % USERS).select("user_id")
    graphs = {
        name: gd.read(nodes=nodes, edges=pl.DataFrame(ends, ["src", "dst"]))
        for name, ends in orientations().items()
    }
    assert [name for name, graph in graphs.items() if graph.is_relational] == ["random"]
    assert graphs["random"].assumed_direction
    for graph in graphs.values():
        assert np.array_equal(graph.edge_index, graphs["numbers"].edge_index)
        assert np.array_equal(dense(graph.x), dense(graphs["numbers"].x))


def test_customers_before_their_shops_are_a_direction():
    ids = np.random.default_rng(0).permutation(USERS)
    edges = pl.DataFrame({"src": ids[5 + some(USERS - 5, 0)], "dst": ids[some(5, 1)]})
    assert gd.read(nodes="users.csv", edges=edges).assumed_direction


def test_each_type_has_its_own_direction_and_the_fitted_one_decides(load):
    ways = orientations()
    ends = np.r_[ways["numbers"], ways["random"]].T
    edges = write("e", src=ends[0], dst=ends[1], type=["near"] * 500 + ["pays"] * 500)
    graph = load(nodes="users.csv", edges=edges)
    assert [one.directed for one in graph.edge_sets] == [False, None]
    model = like(gd.read(nodes="users.csv", edges=edges, directed=True))
    write("e", src=[1, 2], dst=[2, 3], type=["pays"] * 2)
    unaware = model.preparation.encoding.conform(gd.read(nodes="users.csv", edges=edges))
    for later in (load(nodes="users.csv", edges=edges, like=model), unaware):
        assert listed(later) == {"node:pays:node": {(1, 2), (2, 3)}}
    assert not load(nodes="users.csv", edges="follows.csv", directed=False).is_relational


@pytest.mark.parametrize("form", ["date", "seconds", "milliseconds", "day first"])
def test_a_split_by_time_finds_the_times_and_fits_nothing_on_later_edges(load, form):
    def read(seed):
        days = np.datetime64("2024-01-01") + np.arange(ROWS) * 120 // ROWS
        late = days >= np.datetime64("2024-03-01")
        other = np.random.default_rng(seed).integers(1, 50, ROWS) * late
        seconds = days.astype("M8[s]").astype(int)
        times = {"date": days, "seconds": seconds, "milliseconds": 1000 * seconds}.get(form)
        times = pl.Series(days).dt.strftime("%d/%m/%Y") if times is None else times
        columns = {"item_id": some(ITEMS, 1) + other, "paid": np.arange(ROWS) % 50 + other}
        edges = write("buys", user_id=np.arange(ROWS) // 5, **columns, at=times)
        cuts = {"val_from": "2024-03-01", "test_from": "2024-04-01"}
        cuts |= {"val_from": 1_709_251_200_000} if form == "milliseconds" else {}
        return load(nodes="users.csv", edges=edges, edge_bins="paid", **cuts)

    joined = np.datetime64("2024-01-01") + np.arange(USERS)
    plan = ["free", "pro"] * 30 + ["new"] * 60
    write("users", user_id=range(USERS), plan=plan, joined=joined, label=np.arange(USERS) % 2)
    first = read(0)
    masks = first.train_mask, first.val_mask, first.test_mask
    assert [mask.sum() for mask in masks] == [60, 31, 29]
    assert first.encoding.feature_names()[-2:] == ["user.plan=free", "user.plan=pro"]
    assert "joined" not in first.encoding.columns
    state, past = first.encoding.state(), dense(first.before("2024-03-01").x).copy()
    second = read(1)
    assert all(second.encoding.state()[key] == state[key] for key in ("encoders", "layout"))
    assert np.array_equal(dense(second.before("2024-03-01").x), past)


def test_an_edge_without_a_time_does_not_make_a_label_early(load):
    write("follows", follower_id=range(USERS), followee_id=range(USERS), day=range(USERS))
    graph = load(nodes="users.csv", edges=["follows.csv", "buys.csv"], test_from=100)
    assert graph.own_ids[graph.test_mask].tolist() == [*range(100, USERS)]
    assert graph.before(1).num_nodes == 1 + ITEMS
    gd.export(graph, "again.csv")
    np.testing.assert_array_equal(gd.read("again.csv").node_time, graph.node_time)


@pytest.mark.parametrize(
    "days", [[45_292, 45_658.5], [2024, 2025], [20240101, 20250101], [1_704_067_200, 1.74e9]]
)
def test_numbers_stand_for_dates_where_the_split_is_at_one(days):
    write("n", id=range(4), joined=["2024-01-01", "2025-01-01"] * 2, label=[0, 0, 1, 1])
    edges = write("e", src=[0, 2], dst=[2, 0], type=["a", "b"], date=np.array(days))
    graph = gd.read(nodes="n.csv", edges=edges, test_from="2024-06-01")
    assert graph.edge_time[0] == 1_704_067_200 and graph.before("2024-06-01").num_edges == 1
    write("e", src=[0, 2], dst=[2, 0], step=[1, 2])
    with pytest.raises(gd.InputError, match="times are 1 to 2"):
        gd.read(nodes="n.csv", edges=edges, test_from="2024-06-01")


def test_a_type_is_one_however_it_is_spelled(load):
    kinds = {"source_type": ["User", "user."] * 2, "target_type": ["ITEM"] * 4}
    edges = write("e", src=range(4), dst=range(4), **kinds, type=["Buys", "buys", "buys", "ｂuys"])
    graph = load(nodes=SHOP["nodes"], edges=edges)
    assert listed(graph) == {"user:buys:item": {(n, n) for n in range(4)}}
    apart = gd.Graph([[0], [1]], np.eye(2), node_type=["Shop", "shop"])
    gd.export(apart.replace(edge_index=[[0, 0], [1, 1]], edge_type=["Buys", "sells"]), "two.csv")
    assert gd.read("two.csv").kind_names == ("Shop", "shop")


@pytest.mark.parametrize("edges", [["follows.csv"], SHOP["edges"]])
def test_columns_in_another_order_keep_the_fitted_direction(edges):
    tables = {"nodes": SHOP["nodes"][: len(edges)], "edges": edges}
    graph = gd.read(**tables)
    for name in ("users.csv", *edges):
        frame = pl.read_csv(name)
        frame.select(frame.columns[::-1]).write_csv(name)
    assert listed(graph.encoding.conform(gd.read(**tables))) == listed(graph)


def test_a_review_may_name_nodes_with_their_kinds():
    marks = pl.DataFrame({"id": ["user:4"], "correct_label": [1]})
    graph = gd.apply_review(gd.read(**SHOP), marks)
    assert graph.y[graph.rows(["user:4"])] == 1


def test_times_that_are_unclear_are_refused():
    ends = {"src": [1, 2], "dst": [2, 3]}
    for columns, message in [
        ({}, "needs times"),
        ({"sent": ["2024-01-01"] * 2, "paid": ["2024-01-02"] * 2}, "`edge_time='sent'`"),
        ({"day": ["01/02/2024", "03/02/2024"]}, "day or the month"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.read(nodes="users.csv", edges=write("e", **ends, **columns), val_from="2024-02-02")


def test_thousands_of_types_are_refused(load):
    edges = write("e", src=[0] * 3000, dst=[1] * 3000, type=range(3000))
    with pytest.raises(gd.InputError, match=r"limit of 256.*`edge_type=''`"):
        load(nodes="users.csv", edges=edges)
    assert load(nodes="users.csv", edges=edges, edge_type="").num_edges == 1
    with pytest.raises(gd.InputError, match=r"limit of 64.*`node_type=''`"):
        load(nodes=write("n", id=range(3000), node_type=range(3000)), edges="follows.csv")


def test_the_flags(caplog):
    caplog.set_level(logging.INFO)
    write("likes", user_id=some(USERS, 0), gizmo=2 * some(ITEMS, 1) + 9)
    given = "info --nodes users.csv --nodes thing=items.csv --edges follows.csv --edges "
    done = CliRunner().invoke(app, given + "likes.csv")
    assert "--edges 'user:likes:gizmo=likes.csv'" in done.output
    done = CliRunner().invoke(app, given + "user:gets:thing=buys.csv --undirected")
    assert "Kinds: thing (40), user (120)" in done.output and "directed" not in done.stdout


def test_the_published_ratings(shared_data):
    stem = shared_data / "raw/rev2_bitcoin_alpha/alpha"
    tables = {"nodes": f"{stem}_gt4rev.csv", "edges": f"{stem}_network4rev.csv"}
    graph = gd.read(**tables, label=1, weight=2, directed=True, val_from="2012-06-01")
    assert [one.num_edges for one in graph.edge_sets] == [1535, 22639]
    assert (graph.num_nodes, graph.labelled.sum(), graph.encoding.roles.edge_time) == (
        7017,
        214,
        "3",
    )
