import numpy as np

from graphdecant._ops.propagation import NO_HOPS
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import cross_fitted_logits, fit_probe, smoothed


def test_cross_fitted_logits_cannot_memorise_random_labels():
    rng = np.random.default_rng(0)
    task = Task.build(Graph(None, rng.normal(size=(300, 900)), rng.integers(2, size=300)))
    probe, train = fit_probe(task, NO_HOPS), task.graph.train_mask

    def accuracy(logits):
        lead = (logits[:, 1] - logits[:, 0]).numpy()[train]
        return np.mean((lead > np.median(lead)) == task.graph.y[train])

    assert accuracy(probe.logits(smoothed(task, task.graph, NO_HOPS).rows(np.arange(300)))) > 0.85
    assert accuracy(cross_fitted_logits(task, probe, NO_HOPS)) < 0.62
