"""Rows of raw tables join a scorer's graph as they would if all were read again."""

import numpy as np
import polars as pl
import pytest

import graphdecant as gd
from graphdecant.reports.predictions import Predictions

USERS, ITEMS, OLD = 150, 30, 144
rng = np.random.default_rng(0)
users = pl.DataFrame(
    {
        "user_id": [f"{number:04}" for number in range(USERS)],
        "age": pl.Series(rng.normal(40, 9, USERS).round(1)).scatter([3, 9, 146], None),
        "country": rng.choice(["BR", "DE", "IN"], USERS),
        "label": rng.choice(["good", "bad"], USERS),
    }
)
items = pl.DataFrame({"item_id": range(ITEMS), "price": rng.lognormal(size=ITEMS)})


def some_users(count):
    return users["user_id"].gather(rng.integers(USERS, size=count))


follows = pl.DataFrame(
    {
        "source": some_users(900),
        "target": some_users(900),
        "weight": rng.choice([-2.0, 1.0, 1.0, 3.0], 900),
        "type": rng.choice(["friend", "work"], 900),
    }
)
buys = pl.DataFrame({"user_id": some_users(500), "item_id": rng.integers(ITEMS, size=500)})
is_old = pl.all_horizontal(pl.col("^(source|target|user_id)$") < f"{OLD:04}")


def old(table):
    return table.filter(is_old)


def new(table):
    return table.filter(~is_old).drop("label", strict=False)


def assert_as_batch(scorer, model, **tables):
    graph = gd.read(**tables, like=model)
    expected = model.predict_proba(graph)
    asked = ~np.isnan(expected[:, 0])
    found = scorer.predict_proba(graph.node_ids[asked])
    np.testing.assert_allclose(found, expected[asked], atol=1e-4, rtol=0)
    assert scorer.num_nodes == graph.num_nodes


@pytest.fixture(scope="module")
def plain():
    graph = gd.read(nodes=old(users), edges=old(follows)[:, :2], directed=False)
    return gd.train(gd.condense(graph, 8), "gcn", epochs=5), graph


@pytest.mark.parametrize("form", ["polars", "pandas", "records", "columns", "csv", "parquet"])
def test_each_form_of_table(plain, form, tmp_path, passes):
    def given(table, name):
        if form in ("csv", "parquet"):
            getattr(table, f"write_{form}")(path := tmp_path / f"{name}.{form}")
            return path
        forms = {"pandas": table.to_pandas, "records": table.to_dicts, "polars": table.lazy}
        return forms.get(form, lambda: table.to_dict(as_series=False))()

    model, graph = plain
    scorer = model.prepare(graph)
    scorer.add(given(new(users)[:0], "none"), given(follows[:0, :2], "no_edges"))
    scorer.add(given(new(users)[::-1, ::-1], "users"), given(new(follows)[:, :2], "follows"))
    assert_as_batch(scorer, model, nodes=users, edges=follows[:, :2])
    assert len(passes) == 1


def test_single_records_on_a_stored_graph(plain, tmp_path):
    model = plain[0]
    tables = {"nodes": old(users), "edges": old(follows)[:, :2]}
    scorer = model.prepare(
        gd.convert(**tables, output=tmp_path / "a.graph", like=model), memory="1MB"
    )
    for record in new(users).to_dicts():
        scorer.add(record)
    for record in new(follows)[:3, :2].to_dicts():
        scorer.add(edges=record)
    scorer.add(edges=new(follows)[:, :2])
    assert_as_batch(scorer, model, nodes=users, edges=follows[:, :2])
    assert [path.name for path in tmp_path.iterdir()] == ["a.graph"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (4, {"directed": True}),
        (4, {"weight": "", "edge_bins": "weight", "edge_type": ""}),
        (2, {"repeated_edges": "sum", "directed": False}),
        (3, {"repeated_edges": "sum"}),
    ],
)
def test_types_signs_bins_and_sums(columns, options):
    edges = pl.concat([follows, new(follows)])[:, :columns]
    graph = gd.read(nodes=old(users), edges=old(edges), **options)
    model = gd.train(graph, "rgcn", epochs=3)
    scorer = model.prepare(graph)
    scorer.add(new(users), new(edges)[:1])
    scorer.add(edges=new(edges)[1:])
    assert_as_batch(scorer, model, nodes=users, edges=edges)


@pytest.mark.parametrize("name", ["rgcn", "gcn"])
@pytest.mark.parametrize("has_items", [True, False])
def test_kinds_with_and_without_a_table(name, has_items):
    later = pl.DataFrame({"user_id": ["0001", "0149"], "item_id": [ITEMS, ITEMS]})
    item = pl.DataFrame({"item_id": [ITEMS], "price": [2.0]})

    def tables(users, items, *edges):
        nodes = {"user": users, "item": items} if has_items else {"user": users}
        return {"nodes": nodes, "edges": dict(zip(("follows", "buys"), edges, strict=True))}

    graph = gd.read(**tables(old(users), items, old(follows)[:, :2], old(buys)))
    model = gd.train(graph, name, epochs=3)
    scorer = model.prepare(graph)
    scorer.add(**tables(new(users), item, new(follows)[:, :2], pl.concat([new(buys), later])))
    whole = tables(users, pl.concat([items, item]), follows[:, :2], pl.concat([buys, later]))
    assert_as_batch(scorer, model, **whole)
    assert ("item", ITEMS) in scorer
    assert scorer.predict(("user", "0149")) == scorer.predict("0149")
    with pytest.raises(gd.InputError, match="kind that had no labels"):
        scorer.predict([("item", 3)])


def test_one_table_with_a_column_of_kinds():
    nodes = users.with_columns(node_type=pl.Series(["shop", "user", "user"] * 50))
    graph = gd.read(nodes=old(nodes), edges=old(follows)[:, :2])
    model = gd.train(graph, "rgcn", epochs=3)
    scorer = model.prepare(graph)
    scorer.add(new(nodes)[:1])
    scorer.add(new(nodes)[1:], new(follows)[:, :2])
    assert_as_batch(scorer, model, nodes=nodes, edges=follows[:, :2])


ROW = {"user_id": "x", "age": 30, "country": "DE"}


@pytest.mark.parametrize(
    ("nodes", "edges", "problem"),
    [
        (None, None, "nothing to add"),
        (ROW | {"user_id": "0003"}, None, "already has: '0003'"),
        ([ROW, ROW], None, "duplicate"),
        (ROW | {"user_id": None}, None, "needs an id"),
        ({"user_id": "x", "age": 30}, None, "lacks 1 .* 'country'"),
        ([ROW | {"user_id": "y"}, ROW | {"age": "old"}], None, "'age' has 'old'"),
        ({"user_id": ["x", "y"], "age": [1]}, None, "different lengths"),
        (ROW | {"age": {"years": 3}}, None, "'age' holds other things"),
        (np.zeros((1, 5)), None, "give a table"),
        ("absent.csv", None, "absent.csv"),
        (5, None, "must be a path"),
        (ROW, [{"source": "x", "target": "y"}], "'target' has 'y' .* no such node"),
        (ROW, [{"source": "x", "target": None}], "an empty cell"),
        (ROW, [("x", "0001"), ("x", "0002")], "2 × E"),
        (ROW, [["x"], ["y"]], "no node 'y'"),
    ],
)
def test_a_bad_table_is_refused_and_changes_nothing(plain, nodes, edges, problem):
    model, graph = plain
    scorer = model.prepare(graph)
    with pytest.raises(gd.InputError, match=problem):
        scorer.add(nodes, edges)
    assert (scorer.num_nodes, "x" in scorer) == (OLD, False)
    scorer.add(ROW, {"source": "x", "target": "0001"})
    assert scorer.graph.num_edges == graph.num_edges + 1


def test_the_commands_table_joins_to_that_of_the_labelled_kind():
    graph = gd.read(nodes={"user": users, "item": items}, edges=buys)
    columns = Predictions(gd.train(graph, "rgcn", epochs=1), graph).columns(False)
    assert columns["user_id"].tolist() == users["user_id"].to_list()


@pytest.mark.parametrize("form", ["records", "single", "arrays"])
def test_dates_words_tags_and_gaps_in_records(form):
    rng = np.random.default_rng(0)
    nodes = users.with_columns(
        joined=np.datetime64("2020-01-01", "ns") + rng.integers(900, size=USERS) * 86_400 * 10**9,
        bio=pl.Series([" ".join(own) for own in rng.choice(["aa", "bb", "cc", "dd"], (USERS, 6))]),
        tags=pl.Series(rng.choice(["x", "y", "z"], (USERS, 2)).tolist()),
        country=users["country"].clone().scatter([5, 147], None),
        member=rng.random(USERS) < 0.5,
    )
    graph = gd.read(nodes=old(nodes), edges=old(follows)[:, :2], directed=False)
    model = gd.train(graph, "sage", epochs=3)
    scorer, frame = model.prepare(graph), new(nodes).to_pandas()
    records = frame.to_dict("records")
    columns = {name: frame[name].to_numpy() for name in frame}
    for part in {"records": [records], "single": records, "arrays": [columns]}[form]:
        scorer.add(part)
    scorer.add(edges=new(follows)[:, :2])
    assert_as_batch(scorer, model, nodes=nodes, edges=follows[:, :2])


@pytest.mark.parametrize("name", ["grown.graph", "grown.csv"])
def test_the_grown_graph_is_exported_and_served_again(plain, tmp_path, name):
    model, graph = plain
    scorer = model.prepare(graph)
    scorer.add(new(users), new(follows)[:, :2])
    gd.export(scorer.graph, tmp_path / name)
    tables = {part: tmp_path / f"grown.{part}.csv" for part in ("nodes", "edges")}
    again = gd.read(**tables if name.endswith("csv") else {"data": tmp_path / name}, like=model)
    assert_as_batch(model.prepare(again), model, nodes=users, edges=follows[:, :2])


def test_a_graph_of_edges_alone():
    edges = follows[:, :2]
    graph = gd.read(nodes=old(users)["user_id", "label"], edges=old(edges), directed=False)
    model = gd.train(graph, "gcn", epochs=3)
    scorer = model.prepare(graph)
    scorer.add(edges=new(edges))
    assert_as_batch(scorer, model, nodes=users["user_id", "label"], edges=edges)


def test_a_reviewed_edge_stays_as_it_was_settled(tmp_path):
    edges, path = follows[:, :2], tmp_path / "review.csv"
    old(edges)[:9].with_columns(review=pl.lit("corrected")).write_csv(path)
    graph = gd.read(nodes=old(users), edges=old(edges), directed=False)
    model = gd.train(reviewed := gd.apply_review(graph, path), "gcn", epochs=3)
    for scorer in map(model.prepare, (graph, reviewed)):
        scorer.add(new(users), pl.concat([new(edges), old(edges)[:9]]))
        assert_as_batch(scorer, model, nodes=users, edges=edges)
