"""What the default denoiser and its models see in a graph, edge by edge and node by node."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.logistic import Linear
from graphdecant._ops.sparse import product_blocks
from graphdecant._ops.tensors import auto_format, resolve_device
from graphdecant.data.graph import Graph
from graphdecant.data.relations import EDGE, EdgeSet, Relation
from graphdecant.data.review import settled_pairs
from graphdecant.denoisers.posterior.labels import (
    class_probabilities,
    label_hops,
    mend_labels,
    score_labels,
)
from graphdecant.denoisers.posterior.relational.selection import select_cutoffs
from graphdecant.denoisers.posterior.relational.trust import fit_relational_trust
from graphdecant.denoisers.posterior.selection import select_weighting
from graphdecant.denoisers.posterior.trust import feature_classifier, fit_task_trust, fit_trust
from graphdecant.pipeline.direction import build_task
from graphdecant.pipeline.review import restore_task
from graphdecant.preprocessing.by_kind import fit_scaling
from graphdecant.preprocessing.task import Task, check_seed, require_graph
from graphdecant.reports.audit.edges import EdgeFindings, judge_edges
from graphdecant.reports.audit.outliers import Outliers, find_outliers
from graphdecant.reports.audit.relational_edges import judge_sets
from graphdecant.reports.audit.settled import without_settled
from graphdecant.reports.audit.suspects import suspect_labels
from graphdecant.reports.audit.usefulness import scores_by_set, usefulness
from graphdecant.teachers.linear import fit_probe


@dataclass(frozen=True)
class Diagnosis:
    """Findings in the graph's own order of nodes and of edges. They may be read-only.

    Attributes:
        graph: the graph without any direction that was only assumed, and is of no use.
        edges: on each of its edge sets.
        label_suspicion: the probability that a training or validation label is wrong, else NaN.
        predicted: each node's position in `classes`, by a fit that did not see its own label.
        suspects: for numbers and tags, in place of the fields on classes: the nodes checked, and
            the columns of `Audit.labels`.
        scores, scores_by_set: from `usefulness.py`.
    """

    graph: Graph
    edges: list[EdgeFindings]
    outliers: Outliers
    classes: np.ndarray
    label_suspicion: np.ndarray
    predicted: np.ndarray | None = None
    suspects: tuple[np.ndarray, pl.DataFrame] | None = None
    scores: dict[str, float] = field(default_factory=dict)
    scores_by_set: dict[int, dict[str, float]] = field(default_factory=dict)


def diagnose(graph: Graph, seed: int = 0, device: str | torch.device = "cpu") -> Diagnosis:
    """Examine the edges, the features and, if there are any, the training labels."""
    require_graph(graph)
    check_seed(seed)
    if not graph.edge_sets:
        nothing = Relation(graph.kind_names[0], EDGE, graph.kind_names[0])
        graph = graph.with_edge_sets([EdgeSet(nothing, graph.adjacency, graph.adjacency)])
    order = np.argsort(graph.node_ids, kind="stable")  # a task's own order
    if not (graph.train_mask & graph.labelled).any():
        graph = graph.as_stated()
        return _without_labels(graph, _blind_edges(graph, order, seed, device), order, seed)
    # Every node is judged, so a split by time hides none.
    task = build_task(graph.derive(cuts=None), allow_wild_labels=True, seed=seed, device=device)
    graph = graph if task.graph.directed else graph.undirected()
    edges, reweighted = _task_edges(task, order)
    reweighted = restore_task(reweighted, task)
    found = _without_labels(graph, edges, order, seed)
    found = replace(found, scores=usefulness(task, reweighted), scores_by_set=scores_by_set(task))
    if graph.task != "classification":
        nodes, columns = suspect_labels(reweighted, graph.y[order])
        rows = np.argsort(order[nodes])
        return replace(found, suspects=(order[nodes][rows], pl.DataFrame(columns)[rows]))
    clean, _ = mend_labels(reweighted)
    hops = label_hops(reweighted)
    probabilities = class_probabilities(clean, fit_probe(clean, hops), hops)
    likeliest = map_blocks(
        lambda b: probabilities[b].cpu().numpy().argmax(1), product_blocks(probabilities, 1)
    )
    suspicion = np.full(graph.num_nodes, np.nan, np.float32)
    train_mask = task.graph.train_mask
    for part in (train_mask, task.graph.val_mask & ~train_mask):  # either may be the cleaner
        if len(nodes := np.flatnonzero(part)):
            right = score_labels(probabilities, nodes, task.graph.y[nodes]).right
            suspicion[order[nodes]] = (1 - right).clip(0, 1)
    predicted = likeliest[np.argsort(order)]
    return replace(found, classes=task.classes, label_suspicion=suspicion, predicted=predicted)


def _task_edges(task: Task, order: np.ndarray) -> tuple[list[EdgeFindings], Task]:
    """With the task as the default denoiser would weigh it."""
    if task.graph.is_relational:
        strata = task.by_strata()
        fitted = fit_relational_trust(strata.graph, *feature_classifier(strata), task.seed)
        return judge_sets(*fitted, order, task.seed), select_cutoffs(task, *fitted)[1]
    trust = fit_task_trust(task)
    found, model, edges = judge_edges(trust, order, task.seed), trust.model, trust.edges
    del trust  # each step's tables make room for the next one's
    return [found], select_weighting(task, model, edges)[1]


def _blind_edges(
    graph: Graph, order: np.ndarray, seed: int, device: str | torch.device
) -> list[EdgeFindings]:
    """The edges as judged with all nodes in one class."""
    graph = graph.subgraph(order)
    scaled = graph.derive(
        y=np.full(graph.num_nodes, -1),
        x=auto_format(fit_scaling(graph).scale(graph)),
        train_mask=np.zeros(graph.num_nodes, bool),
    )
    one_class = Linear(torch.zeros(graph.num_features, 1, 1), torch.zeros(1, 1))
    logits = torch.zeros(graph.num_nodes, 1, device=resolve_device(device))
    if graph.is_relational:
        scaled = scaled.derive(train_mask=~scaled.train_mask)  # so that each kind has the class
        return judge_sets(*fit_relational_trust(scaled, one_class, logits, seed), order, seed)
    return [judge_edges(fit_trust(scaled, one_class, logits, seed), order, seed)]


def _without_labels(
    graph: Graph, edges: list[EdgeFindings], order: np.ndarray, seed: int
) -> Diagnosis:
    scores, reasons, shows_misfits = find_outliers(graph.subgraph(order), seed)
    places = np.argsort(order)
    return Diagnosis(
        graph,
        list(map(without_settled, edges, graph.edge_sets, settled_pairs(graph))),
        Outliers(scores[places], reasons[places], shows_misfits),
        classes=np.empty(0, np.int64),
        label_suspicion=np.full(len(order), np.nan, np.float32),
    )
