import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from graphdecant.synthetic import community_graph
from graphdecant.synthetic.relational import flow_graph
from tests.relational import shop_arguments

USERS, ITEMS, REAL, RANDOM, FLIPPED = 400, 160, 2800, 900, 20
KEYS = ["source_kind", "source", "target_kind", "target", "relation"]


@pytest.fixture(scope="module")
def shop():
    """Users of four tastes buy items of their taste, apart from some random purchases, and follow
    anyone. Both kinds have the ids 0, 1, ..., against the order of the rows."""
    rng = np.random.default_rng(1)
    taste, is_user = np.arange(USERS + ITEMS) % 4, np.arange(USERS + ITEMS) < USERS
    buyers = rng.integers(USERS, size=REAL + RANDOM)
    liked = np.r_[taste[buyers[:REAL]], rng.integers(4, size=RANDOM)]
    bought = USERS + 4 * rng.integers(ITEMS // 4, size=len(buyers)) + liked
    x = rng.normal(size=(len(taste), 6)) + np.pad(4 * np.eye(4)[taste], [(0, 0), (2, 0)])
    x[is_user, 2:] = x[~is_user, :2] = 0
    y = np.where(is_user, taste, -1)
    y[:FLIPPED] = (y[:FLIPPED] + 1) % 4
    return gd.Graph(
        np.c_[np.stack([buyers, bought]), rng.integers(USERS, size=(2, 800))],
        x,
        y,
        directed=True,
        edge_type=np.repeat(["buys", "follows"], [len(buyers), 800]),
        node_type=np.where(is_user, "user", "item"),
        node_ids=np.r_[np.arange(USERS)[::-1], np.arange(ITEMS)[::-1]],
    )


@pytest.fixture(scope="module")
def found(shop):
    return gd.audit(shop)


def test_each_relation_has_its_own_figures(found, shop):
    buys, follows = found.relations.rows(named=True)
    assert [buys["edges"], follows["edges"]] == [one.num_edges for one in shop.edge_sets]
    assert buys["noise_share"] == pytest.approx(RANDOM / (REAL + RANDOM), abs=0.08)
    assert follows["noise_share"] is None and not follows["doubted_edges"]
    assert buys["homophily"] > 0.5 > follows["homophily"] == pytest.approx(0.25, abs=0.06)
    assert buys["score_alone"] > 0.85 > 0.5 > buys["score_without"]
    assert "clearly needs: user → item (buys)" in repr(found)
    assert json.dumps(found.summary, allow_nan=False)


def test_edges_are_listed_in_their_direction_under_the_users_own_ids(found, shop):
    ends = found.edges.select("source", "target").to_numpy().T
    np.testing.assert_array_equal(ends, shop.own_ids[shop.edge_index])
    is_real = pl.col("source") % 4 == pl.col("target") % 4
    buys = found.edges.filter(relation="buys", source_kind="user", target_kind="item")
    assert roc_auc_score(buys.select(is_real), buys["trust"]) > 0.95
    assert (buys["reason"].is_not_null() == (buys["trust"] < 0.5)).all()
    assert found.missing_edges.select(is_real.mean()).item() > 0.95
    assert found.missing_edges.join(found.edges, KEYS).is_empty()
    bought, followed = found.denoised(weighted=False).edge_sets
    assert bought.num_edges == (buys["trust"] >= 0.5).sum()
    assert followed.num_edges == shop.edge_sets[1].num_edges


def test_labels_are_judged_through_the_other_kind(found):
    suspects = found.labels.filter("suspect")
    is_flipped = suspects["id"] >= USERS - FLIPPED
    assert is_flipped.sum() >= 17 and is_flipped.mean() > 0.8
    assert set(suspects["kind"]) == {"user"}
    assert found.nodes.filter(kind="item")["prediction"].is_null().all()


def test_the_tables_come_back_as_a_review(found, shop, tmp_path):
    found.to_html(tmp_path / "a.html", condensed=False)
    assert "user → item (buys)" in (tmp_path / "a.html").read_text("utf-8")
    paths = found.to_tables(tmp_path / "a.csv")
    assert paths[-1].name == "a.relations.csv"
    lines = paths[0].read_text().splitlines()
    paths[0].write_text("\n".join([lines[0], lines[1] + "corrected", lines[2] + "confirmed"]))
    again, worst = gd.audit(shop, review=tmp_path / "a.csv"), found.worst_first("edges", 2)
    assert len(again.edges) == len(found.edges) - 1
    kept = again.edges.join(worst, KEYS, "semi")
    assert kept.select(*KEYS, "trust").rows() == [(*worst.select(KEYS).row(1), 1)]


def test_without_labels_or_edges_there_is_still_a_report(shop, tmp_path):
    assert gd.audit(shop.replace(y=None)).noise_share > 0.1
    bare = gd.audit(shop.with_edge_sets([]))
    bare.to_html(tmp_path / "a.html", condensed=False)
    assert "no edges" in repr(bare)


def test_an_assumed_direction_is_kept_only_where_it_helps():
    flow, plain = flow_graph(800, 6, 4), community_graph(400, 1600, 8, 3)
    found = gd.audit(gd.Graph(flow.edge_index, flow.x, flow.y, directed=None))
    assert found.edges["directed"].all() and found.summary["validation"]["raw"] > 0.85
    assumed = gd.audit(gd.Graph(plain.edge_index[::-1], plain.x, plain.y, directed=None))
    assert assumed.edges.equals(gd.audit(gd.Graph(plain.edge_index, plain.x, plain.y)).edges)


def test_a_relation_that_touches_no_label_has_no_mixing():
    given = shop_arguments()
    given["edge_index"][:, 500:] = 80 + given["edge_index"][:, 500:] % 30  # items follow items
    found = gd.audit(gd.Graph(**given))
    assert set(found.mixing["relation"]) == {"buys"}
    assert found.relations["homophily"].to_list() == [1, None]
