"""A graph of made-up nodes on which a network predicts, on average, what it does on real ones.

The condensed nodes cannot serve: they are no fair sample, and the network has been fitted to them.
"""

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.tensors import dense, tensor
from graphdecant._utils.types import State
from graphdecant.condensers.partition.prototypes import Pool
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.validation import has_many_classes, sample

NODES = 600
FEWEST_NODES = 100
CANDIDATES = 3000
FAIR_ERRORS = 4.0
"""The standard errors by which a rate among fairly drawn training labels may miss validation's."""


def fair_sample(task: Task, pool: Pool) -> State | None:
    """It has no labels, and each node starts midway between two alike real ones.

    Returns:
        None if the task has no fair sample to show. Else the "coordinates" in the "basis", the
        "mean" and "spread" of each feature outside it, the weighted "edges", and the "drift" of
        the teacher's mean output from the real nodes whose labels have the known rates to these.
    """
    if has_many_classes(task):
        return None
    fair = _fair_rows(task, pool)
    rows = sample(np.arange(len(pool.nodes)), CANDIDATES, task.seed)
    count = min(NODES, len(rows) // 2)
    if count < FEWEST_NODES or not len(fair):
        return None
    hops, predicted = pool.hops[rows], task.target.link(pool.logits[rows]).cpu().numpy()
    # Even steps through the teacher's predictions leave less to chance than a random draw.
    order = np.lexsort((predicted.max(1), predicted.argmax(1)))
    first = order[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]
    said = predicted / (predicted.var(0).sum() ** 0.5 + 1e-6)
    points = torch.from_numpy(np.c_[(hops / pool.spreads[:, None]).reshape(len(rows), -1), said])
    distances = torch.cdist(points[first], points)
    distances[np.arange(count), first] = np.inf
    midpoints = (hops[first] + hops[distances.argmin(1).numpy()]) / 2
    midpoints -= midpoints.mean(0)
    midpoints *= hops.std(0) / midpoints.std(0).clip(1e-6)
    rng = np.random.default_rng(task.seed)
    adjacency, x = pool.wired(rows[first], midpoints + hops.mean(0), rng)
    edges = sp.triu(adjacency).tocoo()
    basis = pool.basis.cpu().numpy()
    outside = dense(task.graph.x[pool.nodes[rows[first]]])
    outside = outside - outside @ basis @ basis.T
    whole = x @ pool.basis.T + tensor(outside, task.device)
    logits = pool.teacher.guiding(task).small_graph_logits(adjacency, whole)
    means = [task.target.link(own).mean(0) for own in (logits, pool.logits[fair])]
    return {
        "basis": basis,
        "mean": outside.mean(0),
        "spread": outside.std(0),
        "drift": -task.target.inverse_link(torch.stack(means)).diff(dim=0)[0].cpu().numpy(),
        "coordinates": x.cpu().numpy(),
        "edges": np.stack(edges.coords).astype(np.int16),
        "weights": edges.data,
        "self_loops": bool(task.graph.self_loops),
    }


def _fair_rows(task: Task, pool: Pool) -> np.ndarray:
    """The pool's training nodes if they are many and fairly drawn, else all that could validate."""
    graph, validation = task.graph, task.validation
    trained = np.flatnonzero(graph.train_mask[pool.nodes])
    own, held_out = (
        task.target.columns(torch.from_numpy(y))
        for y in (graph.y[pool.nodes[trained]], validation.y[pool.validator.nodes])
    )
    rates = torch.cat([own, held_out]).mean(0)
    errors = (rates * (1 - rates) * (1 / len(own) + 1 / len(held_out))).sqrt()
    are_fair = ((own.mean(0) - held_out.mean(0)).abs() <= FAIR_ERRORS * errors).all()
    if are_fair and (task.inductive or len(trained) >= NODES):
        return trained
    return np.arange(0 if task.inductive else len(pool.nodes))
