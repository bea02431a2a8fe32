"""Data that is grossly unlike the fitted data is refused, and ordinary data is not."""

import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant.io.npz import read_arrays
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.preprocessing.shift import FeatureStatistics, numbered

NO_EDGES = pl.DataFrame(schema={"source": pl.Int64, "target": pl.Int64})


def month(number, count=600):
    rng = np.random.default_rng(number)
    days, is_bot = 30 * number + rng.integers(0, 30, count), rng.random(count) < 0.1
    bio = [" ".join(f"w{word}" for word in rng.integers(0, 150, 6)) for _ in range(count)]
    return pl.DataFrame(
        {
            "id": np.arange(count),
            "label": np.where(is_bot, "bot", "person"),
            "age": rng.normal(45, 10, count).round(),
            "score": rng.normal(size=count),
            "spend": rng.lognormal(4, 1.5, count),
            "posts": np.where(is_bot, 5000, 10) * rng.uniform(1, 2, count),
            "joined": [date(2024, 1, 1) + timedelta(int(day)) for day in days],
            "seen": 1_700_000_000 + 86_400 * days,
            "city": rng.choice(["Oslo", "Lima", "Pune"], count),
            "bio": pl.Series(bio).scatter(np.flatnonzero(is_bot), None),
        }
    )


def fit(graph):
    return gd.condense(graph, 4, method="random", denoiser=None)


def read(nodes, **options):
    return gd.read(nodes=nodes, edges=NO_EDGES, **options)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("shift") / "result.decant"
    fit(read(month(0))).save(path)
    return gd.load(path)


@pytest.mark.parametrize("has_like", [True, False])
@pytest.mark.parametrize(
    ("column", "factor", "rows"),
    [
        ("age", 12, 600),
        ("age", 12, 5),
        ("age", 2.2, 600),
        ("age", 1 / 12, 50),
        ("score", 100, 50),
        ("score", 0.01, 600),
        ("spend", 100, 600),
        ("spend", 0.01, 600),
        ("seen", 1000, 5),
    ],
)
def test_other_units_are_refused(result, column, factor, rows, has_like, caplog):
    later = month(1).head(rows).with_columns(pl.col(column) * factor)
    graph = read(later, like=result if has_like else None)
    with pytest.raises(gd.InputError, match=rf"column '{column}'.*other units.*allow_shift=True"):
        result.transform(graph)
    assert result.transform(graph, allow_shift=True).num_nodes == rows
    assert "other units" in caplog.text


@pytest.mark.parametrize("column", ["age", "joined", "city", "bio"])
def test_a_blank_column_is_refused_also_without_its_table(result, column, tmp_path):
    graph = read(month(1).with_columns(pl.lit(None, pl.String).alias(column)), like=result)
    gd.export(graph, tmp_path / "later.npz")
    for given in (graph, graph.to_pyg(), gd.read(tmp_path / "later.npz")):
        with pytest.raises(gd.InputError, match=f"column '{column}' is blank in 600 of 600"):
            result.transform(given)


def test_ordinary_data_passes(result, caplog):
    first, later = month(0), month(0, 200)
    singles = [first.sort(column)[end] for column in ("spend", "posts") for end in (0, -1)]
    for nodes in (first, later, later.head(10), *singles):
        result.transform(read(nodes, like=result))
    assert "differs" not in caplog.text
    for nodes in (month(1), month(24), *first.partition_by("label")):
        assert result.transform(read(nodes, like=result)).num_nodes == len(nodes)


def test_a_mild_shift_is_reported(result, caplog):
    result.transform(read(month(0).with_columns(pl.col("age") + 15), like=result))
    assert "column 'age' is 59." in caplog.text or "column 'age' is 60." in caplog.text


def test_a_model_refuses_and_goes_on_alike(result):
    model = gd.train(result, "mlp", epochs=2)
    graph = read(month(1).with_columns(pl.col("age") * 12))
    for predict in (model.predict, model.predict_proba):
        with pytest.raises(gd.InputError, match="'age'"):
            predict(graph)
        assert len(predict(graph, allow_shift=True)) == 600


def test_plain_columns_that_were_swapped_or_zeroed_are_refused():
    rng = np.random.default_rng(0)
    first, later = rng.normal([0, 1, 2, 3], 1, (2, 500, 4))
    result = fit(gd.Graph(None, first, np.arange(500) % 2))
    result.transform(gd.Graph(None, later))
    with pytest.raises(gd.InputError, match=r"another order: column [12] of x looks like"):
        result.transform(gd.Graph(None, later[:, [0, 2, 1, 3]]))
    with pytest.raises(gd.InputError, match="column 3 of x is all zeros"):
        result.transform(gd.Graph(None, later * [1, 1, 1, 0]))


def test_words_in_another_order_are_refused_and_noisy_ones_are_not():
    rng = np.random.default_rng(0)
    first, later = rng.random((2, 500, 300)) < 0.5 / np.arange(1, 301)
    result = fit(gd.Graph(None, sp.csr_array(first), np.arange(500) % 2))
    flipped = later ^ (rng.random(later.shape) < 0.02)
    for x in (later, later[:1], 100 * later, flipped, later + rng.normal(0, 0.1, later.shape)):
        result.transform(gd.Graph(None, x))
    with pytest.raises(gd.InputError, match="another order"):
        result.transform(gd.Graph(None, later[:, rng.permutation(300)]))


def test_positions_need_shared_anchors(small_graph):
    def featureless(ids):
        edges = pl.DataFrame(ids[small_graph.edge_index].T, ["source", "target"])
        return gd.read(nodes=pl.DataFrame({"id": ids, "label": small_graph.y}), edges=edges)

    ids = small_graph.node_ids
    result = fit(featureless(ids))
    result.transform(featureless(np.where(ids % 2, ids, ids + 1000)))
    result.transform(featureless(ids).subgraph([3]))
    for strangers in (ids + 1000, np.where(ids == 7, ids, ids + 1000)):
        with pytest.raises(gd.InputError, match="hardly any of their ids"):
            result.transform(featureless(strangers))


def test_no_statistic_is_one_nodes_value():
    x = np.random.default_rng(0).lognormal(10, 2, (300, 3)).astype(np.float32)
    x[20:, 2] = 0
    x[4:, 1] = 0
    found = FeatureStatistics.fit(x, np.arange(300), Scaling.fit(x).measured("node"), numbered)
    assert found.columns.tolist() == [0, 2]
    assert not np.isin(np.r_[found.sizes, found.moments].astype(np.float32), x).any()


def test_no_part_of_a_public_graph_is_refused(shared_data):
    rng = np.random.default_rng(0)
    for path in sorted((shared_data / "graphs").glob("*.npz")):
        arrays = read_arrays(path)
        x, y = arrays["x"].astype(np.float32), arrays["y"]
        count = x.shape[0]
        found = FeatureStatistics.fit(
            x, np.arange(count), Scaling.fit(x).measured("node"), numbered
        )
        parts = [rng.choice(count, size, replace=False) for size in (1, 3, 30, count)]
        if y.ndim == 1 and y.dtype.kind == "i" and len(np.unique(y)) < 50:
            parts += [np.flatnonzero(y == label) for label in np.unique(y)]
        shifts = [shift for rows in parts for shift in found.shifts(x[rows], numbered, False)]
        assert not [shift for shift in shifts if shift.is_gross], path.name


def test_reading_tables_needs_no_torch():
    code = "import sys, graphdecant.io.convert; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
