import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant.preprocessing.leakage import leakage_notes, leaking_columns

rng = np.random.default_rng(0)
Y = rng.choice(4, 2000, p=[0.6, 0.25, 0.1, 0.05])
HONEST = Y + rng.normal(0, 0.5, len(Y))
NAMES = np.array(["ash", "elm", "oak", "yew"])
LEAKS = {
    "code": NAMES[::-1][Y],
    "finer code": np.strings.add(NAMES[Y], rng.integers(8, size=len(Y)).astype(str)),
    "often blank": np.where(rng.random(len(Y)) < 0.4, "", NAMES[Y]),
    "number": np.array([7, 0, 99, 3])[Y],
    "amount": np.exp(Y + rng.random(len(Y))),
    "nearly": np.where(rng.random(len(Y)) < 0.01, 0, Y),
    "text": [f"we moved {n % 50} to the {NAMES[y]} plan" for n, y in enumerate(Y)],
}


def read(**columns):
    nodes = {"id": range(len(Y)), "label": Y, "score": HONEST, "city": rng.choice(NAMES, len(Y))}
    edges = pl.DataFrame({"source": [0], "target": [1]})
    return gd.read(nodes=pl.DataFrame(nodes | columns), edges=edges)


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_restates_the_label_is_named(kind):
    assert leaking_columns(read(plan=LEAKS[kind])) == ["plan"]


def test_a_good_feature_and_a_table_sorted_by_label_are_not():
    assert leakage_notes(read(flag=Y == 3)) == []
    x = np.c_[np.ones(len(Y)), rng.integers(2, size=len(Y))]
    assert leaking_columns(gd.Graph([[0], [1]], x, np.sort(Y))) == []


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_plain_arrays(form):
    def leaks(*columns):
        return leaking_columns(gd.Graph([[0], [1]], form(np.column_stack(columns)), Y))

    assert leaks(HONEST, Y) == [1]
    assert leaks(HONEST, np.eye(4)[Y]) == [1, 2, 3, 4]
    assert leaks(np.eye(4)[Y][:, 1:], HONEST) == [0, 1, 2]


def test_test_labels_are_not_read():
    test = np.arange(len(Y)) >= 100
    graph = gd.Graph([[0], [1]], np.where(test, Y, 0)[:, None], Y, test_mask=test)
    assert leaking_columns(graph) == []


def test_the_audit_names_it():
    found = gd.audit(read(plan=LEAKS["code"]))
    assert found.summary["leaking_columns"] == ["plan"]
    assert "column 'plan'" in str(found)
