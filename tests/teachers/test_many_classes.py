import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import graphdecant as gd
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
from graphdecant.teachers import many_classes


@pytest.fixture(scope="module")
def graph():
    return community_graph(4000, 12_000, 16, 320, separation=6.0)


def test_the_discriminant_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(many_classes, "SHRINKAGE", 0)
    rng, y = np.random.default_rng(0), np.arange(600) % 4
    x = (rng.normal(size=(600, 3)) @ rng.normal(size=(3, 3)) + np.eye(4, 3)[y] + 5).astype("f")
    rows = torch.tensor(x)
    found = many_classes.fit_discriminant(rows, torch.tensor(y), 4, torch.ones(1, 600))
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(x, y).predict_proba(x)
    np.testing.assert_allclose(found.logits(rows)[:, 0].softmax(1), expected, atol=5e-3)


def test_groups_hold_whole_classes_and_give_them_back(graph):
    task = Task.build(graph)
    grouped, known = many_classes.with_grouped_classes(task), task.graph.labelled
    assert 2 <= grouped.num_classes <= many_classes.GROUPS
    pairs = set(zip(task.graph.y[known], grouped.graph.y[known], strict=True))
    assert len(pairs) == task.num_classes
    assert np.array_equal(grouped.graph.labelled, known)
    assert np.array_equal(many_classes.with_classes_of(task, grouped).graph.y, task.graph.y)


def test_hundreds_of_classes_condense(graph):
    result = gd.condense(graph, 640, denoiser=None)
    predicted = gd.train(result, "sgc", epochs=60).predict(graph)
    assert np.mean((predicted == graph.y)[graph.test_mask]) > 0.7


def test_thousands_of_classes_are_refused():
    graph = gd.Graph(None, np.ones((16_000, 1)), np.arange(16_000) % 8000, task="classification")
    with pytest.raises(gd.InputError, match="at most 4,000"):
        gd.condense(graph)
