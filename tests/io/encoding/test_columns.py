import datetime as dt
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.io import limits
from graphdecant.preprocessing.scaling import Scaling

EDGES = pl.DataFrame({"source": [0], "target": [1]})
PEOPLE = [
    f"{a} {b}"
    for a in ("Ada", "Bo", "Cy", "Di", "Émile")
    for b in ["Ng", "Oz", "Pym", "Quy", "Roe"]
]


def read(cells, name="c", **options):
    nodes = pl.DataFrame({"id": range(len(cells)), name: cells})
    return gd.read(nodes=nodes, edges=EDGES, **options)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([1, 2, 4], "number", [[1], [2], [4]]),
        ([1.0, float("nan"), 3, None, 2], "number", [[1, 0], [2, 1], [3, 0], [2, 1], [2, 0]]),
        (["50%", "−1", "(2)", "1 000"], "number", [[0.5], [-1], [-2], [1000]]),
        ([1_700_000_000, 1_700_000_001, 1_700_000_003], "number", [[-1], [0], [2]]),
        (["87 kg", "9.5 KG", "n/a"], "number", [[87, 0], [9.5, 0], [87, 1]]),
        (["900 sq ft", "75 sq ft"], "number", [[900], [75]]),
        (["1 708 kg", "12 kg"], "number", [[1708], [12]]),
        (["USD 5", "USD 20"], "number", [[5], [20]]),
        ([f"${n}k" for n in range(6)], "number", [[n] for n in range(6)]),
        ([f"~{n}" for n in range(6)], "number", [[n] for n in range(6)]),
        ([f"{n}/10" for n in range(6)], "number", [[n] for n in range(6)]),
        (["007", *map(str, range(30))], "number", [[7], *([n] for n in range(30))]),
        (["1970-01", "1970-02"], "date", [[0], [31]]),
        ([f"{n} days 01:30:00" for n in range(21)], "time", [[24 * n + 1.5] for n in range(21)]),
        ([f"{n}h 15m" for n in range(21)], "time", [[n + 0.25] for n in range(21)]),
        (["POINT (1.5 2)", "POINT (3 4.5)"], "vector", [[1.5, 2], [3, 4.5]]),
        (["1 year", "2 years"], "number", [[1], [2]]),
        (["EUR 1,200.50", "EUR 3.25"], "number", [[1200.5], [3.25]]),
        (["np.float64(0.5)", "tensor(2.)"], "number", [[0.5], [2]]),
        (["4G", "5G"], "category", [[1, 0], [0, 1]]),
        (["[np.float64(0.5), np.int64(-2)]", "[None, 1]"], "vector", [[0.5, -2], [0, 1]]),
        (["array([1., 2.], dtype=float32)", "tensor([[3., 4.]])"], "vector", [[1, 2], [3, 4]]),
        (["['0.5', '2']", "[Decimal('1.5'), 1]"], "vector", [[0.5, 2], [1.5, 1]]),
        (["[np.str_('a')]", "['a', 'b']"], "tags", [[1, 0], [1, 1]]),
        (["1970-01-03", "25600.5"], "date", [[2], [31.5]]),
        ([f"{hour}:30" for hour in range(24)], "time", [[hour + 0.5] for hour in range(24)]),
        ([True, False], "boolean", [[1], [0]]),
        (["Yes", "no", "TRUE", "n/a"], "boolean", [[1, 0], [0, 0], [1, 0], [1, 1]]),
        (["F", "F"], "category", [[1], [1]]),
        (["EU", "NA", None, " EU"], "category", [[1, 0], [0, 1], [0, 0], [1, 0]]),
        (["01", "10", "01"], "category", [[1, 0], [0, 1], [1, 0]]),
        ([[1.5, 2], None], "vector", [[1.5, 2, 0], [0, 0, 1]]),
        (["[1.5, 2]", "[3. 4e0]"], "vector", [[1.5, 2], [3, 4]]),
        (["0,1,0", "1,1,0"], "vector", [[0, 1, 0], [1, 1, 0]]),
        ([[4], [4, 9], []], "tags", [[1, 0], [1, 1], [0, 0]]),
        (["a|new york", "a"], "tags", [[1, 1], [1, 0]]),
        (["['a', 'b']", '["b"]', "[]"], "tags", [[1, 1], [0, 1], [0, 0]]),
        ([dt.date(1970, 1, 3), dt.date(1970, 2, 1)], "date", [[2], [31]]),
        (["1970-01-03", "1970-02-01T12:00:00Z"], "date", [[2], [31.5]]),
        (["3 Jan 1970", "February 1, 1970"], "date", [[2], [31]]),
        (["03.01.1970", "31/1/70 12:00"], "date-dmy", [[2], [30.5]]),
        (["1/3/1970", "1/31/1970"], "date-mdy", [[2], [30]]),
    ],
)
def test_what_a_column_becomes(cells, kind, expected):
    graph = read(pl.Series(cells, strict=False), "x0" if "50%" in cells else "c")
    assert [encoder.kind for encoder in graph.encoding.encoders] == [kind]
    assert graph.x.tolist() == expected


def test_text_is_what_scikit_learn_makes_of_it():
    rng = np.random.default_rng(0)
    cells = [" ".join(f"Wörd{n}," for n in rng.integers(0, 90, 8)) for _ in range(60)]
    expected = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(cells)
    assert np.allclose(dense(read(cells).x), expected.toarray(), atol=1e-6)


def test_a_heavy_tail_goes_on_a_log_scale_unless_told_otherwise():
    cells = [*range(1, 21), 10**6]
    assert np.allclose(read(cells).x[:, 0], np.arcsinh(np.array(cells) / 11))
    assert read(cells, kinds={"c": "number"}).x[:, 0].tolist() == cells


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("email", [f"u{n}@example.org" for n in range(30)]),
        ("accountId", list(range(30))),
        ("Unnamed: 0", list(range(5))),
        ("notes", [None] * 5),
        ("owner", PEOPLE),
        ("Display Name", [name.lower() for name in PEOPLE]),
        ("first_name", [f"n{n % 25}" for n in range(200)]),
        ("phone_number", list(range(5550100, 5550130))),
    ],
)
def test_a_column_that_says_nothing_is_left_out_aloud(name, cells, caplog):
    assert read(cells, name).encoding.columns == []
    assert f"{name}: left out" in caplog.text


def test_repeated_codes_are_a_category():
    assert read([3, 9, 3], "shop_id").x.tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*"1234567", "8 kg"], r"'8 kg' in row 7.*category"),
        ([f"{n} kg" for n in range(20)] + ["9 lb"], r"column 'c' has '9 lb'"),
        ([f"{n}.5K" for n in range(20)] + ["2M", "850"], r"column 'c' has '2M'"),
        (["[0.1 0.2 ... 0.9]"] * 2, r"column 'c'.*cut short"),
        (["01/02/2024", "03/04/2024"], r"'01/02/2024'.*date-dmy"),
        ([[1.5, 2], [1.5, 2], [1.5]], r"\[1.5\] in row 2.*a vector has 2 numbers"),
        ([[1.5, 2], [1.5, float("inf")]], r"in row 1.*not a finite number"),
        ([{"a": 1}, {"a": 2}], r"exclude"),
    ],
)
def test_unclear_cells_are_refused(cells, message):
    with pytest.raises(gd.InputError, match=message):
        read(pl.Series(cells, strict=False))


def test_pandas_types():
    nodes = pd.DataFrame(
        {
            "grade": pd.Categorical([2, 1]),
            "count": pd.array([3, None], "Int64"),
            "embedding": [np.array([1.0, 2]), np.array([3.0, 4])],
            "mixed": [1.5, "2.5"],
            "flag": [True, None],
        }
    )
    graph = gd.read(nodes=nodes, edges=EDGES.to_pandas(), id="index")
    assert graph.x.tolist() == [[0, 1, 3, 0, 1, 2, 1.5, 1, 0], [1, 0, 3, 1, 3, 4, 2.5, 1, 1]]


def test_the_run_says_what_it_made_of_each_column(caplog):
    caplog.set_level(logging.INFO, "graphdecant")
    nodes = pl.DataFrame({"id": [0, 1], "age": [3, None], "plan": ["a", "b"], "label": ["p", None]})
    gd.read(nodes=nodes, edges=EDGES)
    assert caplog.messages == [
        "id: ids of 2 nodes",
        "label: labels, 1 class, 1 unknown",
        "source, target: 1 undirected edge from 1 row",
        "age: number, 1 missing -> 2 features",
        "plan: category -> 2 features",
    ]


def test_limits(monkeypatch):
    with pytest.raises(gd.InputError, match="100,001 levels"):
        read(np.arange(100_001), kinds={"c": "category"})
    monkeypatch.setattr(limits, "available_memory", lambda: 1000)
    with pytest.raises(gd.InputError, match="dense features would take"):
        read(np.arange(300.0))


def test_seats_and_titles_are_not_taken_for_quantities_or_names():
    seats = [f"{row}{letter}" for row in range(9) for letter in "ACDF"] * 2
    assert read(seats).encoding.encoders[0].kind == "category"
    assert read(["2019-20", "2020-21", "2010-11"]).encoding.encoders[0].kind == "category"
    assert read(PEOPLE, "job_title").encoding.encoders[0].kind == "text"


def test_a_date_that_a_spreadsheet_saved_as_its_number_reads_the_same():
    dates = read(["2024-01-01", "2024-03-01"], "signup_date")
    assert read([45292, 45352], "signup_date").x.tolist() == dates.x.tolist()


def test_a_word_gets_its_inverse_frequency_once():
    rng = np.random.default_rng(0)
    holds = rng.random((2000, 100)) < np.linspace(0.02, 0.3, 100)
    x = read([" ".join(f"w{n:02}" for n in np.flatnonzero(row)) for row in holds]).x
    found, expected = (dense(Scaling.fit(each).apply(each)) for each in (x, holds * np.float32(1)))
    np.testing.assert_allclose(found, expected, rtol=0.1)


def test_no_value_of_a_few_nodes_is_stored_and_rare_levels_still_count(tmp_path):
    count = np.arange(300)
    nodes = pl.DataFrame(
        {
            "id": [f"secret{n}" for n in count],
            "label": count // 4 % 2,
            "email": [f"secret{n}@example.org" if n < 260 else "none given" for n in count],
            "household": [f"secret street {n // 4}" for n in count],
            "tags": [f"common|secret{n // 2}" for n in count],
            "bio": [f"my dear friend is secret{n // 3}" for n in count],
            "salary": [83412.17, 51234.56, 120987.65] + [None] * 297,
        }
    )
    edges = pl.DataFrame({"source": ["secret0"], "target": ["secret1"]})
    graph = gd.read(nodes=nodes, edges=edges, kinds={"household": "category"})
    assert [encoder.width for encoder in graph.encoding.encoders] == [1, 75, 151, 104, 2]
    result = gd.condense(graph)
    for fitted in (result, gd.train(result, epochs=2), gd.train(graph, epochs=2)):
        fitted.save(tmp_path / "a.decant")
        content = (tmp_path / "a.decant").read_bytes()
        assert b"secret" not in content
        assert b"83412" not in content
        again = gd.read(nodes=nodes, edges=edges, like=gd.load(tmp_path / "a.decant"))
        assert np.array_equal(dense(again.x), dense(graph.x))
