import polars as pl

import graphdecant as gd
from examples import own_csvs, ratings, search, stock_pyg
from graphdecant.synthetic import community_graph


def test_own_csvs(tmp_path):
    assert own_csvs.main(tmp_path) > 0.8
    written = pl.read_parquet(tmp_path / "predictions.parquet")
    assert written["user_id"].to_list() == [f"{number:06}" for number in range(1500)]


def test_ratings(tmp_path):
    assert ratings.main(tmp_path) > 0.8


def test_search(tmp_path, small_graph):
    found = search.main(small_graph, tmp_path, epochs=8)
    assert found.table["error"].is_null().all() and found.table["score"][0] > 0.6
    assert found.best in (tmp_path / "search.html").read_text(encoding="utf-8")


def test_stock_pyg():
    assert stock_pyg.main(gd.perturb(community_graph(), "random", 1.0)) > 0.7
