import numpy as np
import pytest
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant.preprocessing.task import Task
from graphdecant.teachers import path_ridge
from graphdecant.teachers.linear import fit_probe
from graphdecant.teachers.paths import choose_layout


def test_left_out_predictions_are_those_of_refitting_without_each_row():
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, 1, (15, 40)), rng.normal(size=(15, 2))
    y -= y.mean(0)
    fits = path_ridge._ridges(torch.tensor(x @ x.T), torch.tensor(y))
    ridges = np.array(path_ridge.PENALTIES) * x.var(0).sum()
    for ridge, (dual, left_out) in zip(ridges, fits, strict=True):

        def weight(rows, ridge=ridge):
            centred = x[rows] - x[rows].mean(0)
            return np.linalg.solve(centred.T @ centred + ridge * np.eye(40), centred.T @ y[rows])

        np.testing.assert_allclose(x.T @ dual.numpy(), weight(np.arange(15)), atol=1e-8)
        for row in range(15):
            rest = np.delete(np.arange(15), row)
            expected = (x[row] - x[rest].mean(0)) @ weight(rest) + y[rest].mean(0)
            np.testing.assert_allclose(left_out[row], expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["classification", "regression", "multilabel"])
def test_ridge_reads_the_words_of_a_nodes_senders(kind):
    rng = np.random.default_rng(1)
    topic = np.arange(400) % 2
    x = rng.random((400, 600)) < np.where(np.arange(600) % 2 == topic[:, None], 0.02, 0.002)
    senders = rng.permutation(400)
    y = topic[senders]
    y = {"regression": 50.5 + 3 * y, "multilabel": np.c_[y, 1 - y, y]}.get(kind, y)
    train = np.arange(400) < 250
    edges, x = np.stack([senders, np.arange(400)]), sp.csr_array(x.astype(np.float32))
    graph = gd.Graph(edges, x, y, directed=True, task=kind, train_mask=train, val_mask=~train)
    task = Task.build(graph)
    layout = choose_layout(task)
    probe = path_ridge.path_probe(task, layout)
    assert probe is not fit_probe(task, layout)
    said = probe.validation_logits[:, -1].numpy()
    assert np.corrcoef(said, topic[senders][~train])[0, 1] > 0.8
