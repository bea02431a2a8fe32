"""Whether the direction that an edge table happens to have is worth keeping."""

from typing import Any

import numpy as np
import torch

from graphdecant._ops.hops import through
from graphdecant._ops.sparse import as_matrix
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.data.id_order import directed_by_ids, leaning_sets
from graphdecant.preprocessing.task import Task, require_graph
from graphdecant.teachers.path_features import hops_of
from graphdecant.teachers.path_teacher import fit_path_teacher, kind_components, projected
from graphdecant.teachers.paths import MAX_HOPS
from graphdecant.teachers.teacher import fit_teacher
from graphdecant.teachers.validation import Validator

ROWS, ENTRIES = 3000, 60_000
STRONGEST, OVERALL = 4.3, 4.0
"""In standard deviations: one contrast's link with one output, and that of all together."""


def build_task(graph: Graph, **options: Any) -> Task:
    """`Task.build`, without a direction that nobody stated unless validation gains clearly."""
    require_graph(graph)
    task = Task.build(graph, **options)
    if not graph.assumed_direction:
        return task
    undirected = task.map_graphs(Graph.undirected)
    if task.is_constant or not _direction_tells(task):
        return undirected
    if undirected.graph.is_relational:
        rival = fit_path_teacher(undirected).shares.validation_logits
    else:
        rival = fit_teacher(undirected).validation_logits
    logits = fit_path_teacher(task).shares.validation_logits
    if not Validator.of(task).is_clearly_better(logits, rival):
        return undirected
    if leaning := leaning_sets(task.graph):  # the gain must be more than the order of the ids gives
        by_ids = task.map_graphs(lambda own: directed_by_ids(own, leaning))
        rival = fit_path_teacher(by_ids).shares.validation_logits
        if not Validator.of(task).is_clearly_better(logits, rival):
            return undirected
    task.note("The edges' direction is used, because validation gains by it.")
    return task


def _direction_tells(task: Task) -> bool:
    """A quick test, by how a node's senders differ from its receivers. Under an arbitrary
    direction each such contrast is as likely to have either sign, whatever the labels."""
    graph, target = task.graph, task.target
    nodes = target.sample(graph.y, np.flatnonzero(graph.train_mask), ROWS, task.seed)
    truth = target.columns(tensor(graph.y[nodes]))
    truth = truth - truth.mean(0)
    hops, relations = hops_of(graph, truth.device), list(graph.relations)
    x = projected(as_matrix(graph.x), kind_components(graph, task.seed))
    own = x[nodes]
    for one in graph.edge_sets:
        if one.is_symmetric or one.relation.source != one.relation.target:
            continue
        pair = relations.index(one.relation), relations.index(one.reverse)
        paths = [(r,) * length for length in range(1, MAX_HOPS + 1) for r in pair]
        means = [
            through(factors, x[sources]) for factors, sources in hops.towards(paths, nodes, ENTRIES)
        ]
        contrasts = [
            senders - receivers for senders, receivers in zip(means[::2], means[1::2], strict=True)
        ]
        contrasts += [contrasts[0] * own, hops.log_degrees(nodes, pair).diff(dim=1)]
        contrasts.append(means[0].square() - means[1].square())
        if any(_is_linked(contrast, truth) for contrast in contrasts):
            return True
    return False


def _is_linked(contrast: torch.Tensor, truth: torch.Tensor) -> bool:
    scores = contrast.T @ truth / (contrast.square().T @ truth.square()).sqrt().clamp_min(1e-12)
    excess = (scores.square().sum() - scores.numel()) / (2 * scores.numel()) ** 0.5
    return bool(scores.abs().max() > STRONGEST or (scores.numel() > 8 and excess > OVERALL))
