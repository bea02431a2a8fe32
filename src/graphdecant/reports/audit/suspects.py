"""Numbers and tags that a node's features and neighbours speak against."""

import numpy as np
import polars as pl
import torch
from scipy.optimize import minimize

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.propagation import NO_HOPS
from graphdecant._ops.sparse import SparseMatrix, product
from graphdecant._ops.tensors import tensor
from graphdecant.data.target import Regression
from graphdecant.denoisers.posterior.labels import label_hops
from graphdecant.preprocessing.task import Task
from graphdecant.reports.columns import tag_names
from graphdecant.teachers.linear import cross_fitted_logits, fit_probe
from graphdecant.teachers.validation import sample_indices

FAR = 5.0
"""In robust standard deviations: the residual with a suspicion of one half."""
TAG_ERROR_RATE = 0.1
"""The share of a tag's holders that are presumed to lack it, with as many given it wrongly."""
BLEND_ROWS = 20_000


def suspect_labels(task: Task, given: np.ndarray) -> tuple[np.ndarray, dict[str, pl.Series]]:
    """The labelled nodes, with their "label", "suggested" label, "suspicion" and "suspect".

    `given` is the user's `y` in the task's order of nodes.
    """
    nodes, target = np.flatnonzero(task.graph.labelled), task.target
    y = task.graph.y[nodes]
    if isinstance(target, Regression):
        # A value in the wrong unit must not bend the fit that is to expose it.
        low, high = np.quantile(y, [0.05, 0.95])
        reach = (high - low) / 2 or np.inf
        tamed = task.map_graphs(
            lambda g: g.derive(y=g.y.clip(low - reach, high + reach).astype(np.float32))
        )
        predicted = _unseen_predictions(tamed, nodes)[:, 0]
        misses = np.abs(y - predicted)
        spread = max(float(np.quantile(misses, 0.9)) / 1.645, 1e-6)
        suspicion = 1 - 1 / (1 + (misses / (FAR * spread)) ** 2)
        label, suggested = pl.Series(given[nodes]), pl.Series(target.decode(predicted))
    else:
        p = _unseen_predictions(task, nodes).clip(1e-6, 1 - 1e-6)
        odds = (y.sum(0) + 0.5) / ((1 - y).sum(0) + 0.5)
        added, dropped = TAG_ERROR_RATE * np.minimum([odds, 1 / odds], 1)
        wrong = np.where(
            y > 0, (1 - p) / p * added / (1 - dropped), p / (1 - p) * dropped / (1 - added)
        )
        suspicion = 1 - 1 / (1 + wrong.max(1))
        label, suggested = (tag_names(tags, task.classes) for tags in (y, (y > 0) ^ (wrong > 1)))
    columns = label, suggested, pl.Series(suspicion, dtype=pl.Float32), pl.Series(suspicion > 0.5)
    return nodes, dict(zip(("label", "suggested", "suspicion", "suspect"), columns, strict=True))


def _unseen_predictions(task: Task, nodes: np.ndarray) -> np.ndarray:
    """A blend of a linear model of own features, one of smoothed features, and the neighbours'
    training labels. None of the three reads the node's own label."""
    graph, target, device = task.graph, task.target, task.device
    parts = [
        cross_fitted_logits(task, fit_probe(task, hops), hops)
        for hops in (NO_HOPS, label_hops(task))
    ]
    guess = target.link(parts[0].new_zeros(1, target.num_outputs))
    known = target.columns(tensor(graph.training_labels, device))
    mean = SparseMatrix(normalised(graph.adjacency, 1, 0, self_loops=False), device)
    parts.append(target.inverse_link(guess + 0.9 * product(mean, (known - guess).nan_to_num())))
    stacked = torch.stack([part[tensor(nodes, device)] for part in parts], 2)
    rows = sample_indices(len(nodes), BLEND_ROWS, task.seed)
    y = target.columns(tensor(graph.y[nodes[rows]], device))
    shares, some = stacked.new_full((3,), 1 / 3), stacked[rows]

    def gradient(found: np.ndarray) -> tuple[float, np.ndarray]:
        outputs = some @ shares.new_tensor(found)
        slopes = torch.einsum("nk,nkp->p", target.link(outputs) - y, some)
        return float(target.losses(outputs, y).sum()), slopes.cpu().double().numpy()

    best = minimize(gradient, shares.cpu().numpy(), jac=True, method="L-BFGS-B").x
    return target.link(stacked @ shares.new_tensor(best)).cpu().numpy()
