import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from graphdecant.reports.audit.outliers import OUTLYING, _unlike, find_outliers

COUNT = 1000
RING = np.c_[tuple([np.arange(COUNT), (np.arange(COUNT) + step) % COUNT] for step in (1, 2, 3))]


def smooth(columns):
    """Columns that change slowly along the ring."""
    rng, turns = np.random.default_rng(0), 2 * np.pi * np.arange(COUNT)[:, None] / COUNT
    waves = np.sin(turns * rng.integers(1, 9, columns) + rng.uniform(0, 6, columns))
    return waves + 0.2 * rng.standard_normal((COUNT, columns))


def words():
    chances = 0.3 * (smooth(300) > 1) + 0.005
    return sp.csr_array(np.random.default_rng(1).random(chances.shape) < chances, dtype="f")


def read(**columns):
    edges = pl.DataFrame({"source": RING[0], "target": RING[1]})
    return gd.read(nodes=pl.DataFrame({"id": np.arange(COUNT), **columns}), edges=edges)


@pytest.mark.parametrize("x", [smooth(5), words()], ids=["numbers", "words"])
def test_exchanged_rows_are_listed_and_hardly_any_others(x):
    rows, moved = np.arange(COUNT), np.random.default_rng(2).choice(COUNT, 80, replace=False)
    rows[moved] = np.roll(moved, 1)
    scores = find_outliers(gd.Graph(RING, x[rows]), 0).scores
    is_moved = rows != np.arange(COUNT)
    assert roc_auc_score(is_moved, scores) > 0.93
    assert is_moved[scores > OUTLYING].mean() > 0.85 and (scores[moved] > OUTLYING).mean() > 0.5
    assert (find_outliers(gd.Graph(RING, x), 0).scores > OUTLYING).sum() < 5


def test_where_neighbours_say_nothing_and_tails_are_long_none_is_listed():
    x = np.exp(np.random.default_rng(0).standard_normal((COUNT, 4)))
    found = find_outliers(gd.Graph(RING, x), 0)
    assert not found.shows_misfits and not found.scores.any()


@pytest.mark.parametrize("has_numbers", [False, True])
def test_names_with_no_known_word_are_no_outliers(has_numbers):
    names = [f"town{k // 50} street{k // 10}" if k % 7 else f"only{k}" for k in range(COUNT)]
    graph = read(name=names, **({"age": smooth(1)[:, 0]} if has_numbers else {}))
    found = find_outliers(graph, 0)
    assert found.shows_misfits and (found.scores[::7] > OUTLYING).sum() <= 2 * has_numbers


def test_the_reason_names_the_column():
    x = smooth(3)
    high = x[:, 1].argmax()
    x[high, 1], x[17, 2] = -2.5, 4000
    found = find_outliers(read(age=x[:, 0], posts=x[:, 1], weight=x[:, 2] + 70), 0)
    assert found.reasons[int(high)] == "unlike its neighbours: most of all in column 'posts'"
    assert found.reasons[17].startswith("column 'weight' is 4070 where most are from 68.")
    assert found.scores.argmax() == 17
    assert (found.reasons.is_not_null().to_numpy() == (found.scores > OUTLYING)).all()


def test_a_column_that_neighbours_do_not_share_is_not_blamed():
    x, nodes = np.c_[smooth(2), np.random.default_rng(3).standard_normal(COUNT)], np.arange(COUNT)
    high = x[:, 1].argmax(keepdims=True)
    x[high, 1:] = -0.5, 5
    graph = gd.Graph(RING, x)
    assert _unlike(graph, graph.x, nodes >= 0, high, nodes)[0].endswith("column 1 of x")
