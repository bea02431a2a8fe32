"""What the default denoiser sees in a graph, edge by edge and node by node."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from graphdecant.denoisers.posterior.denoiser import reweigh
from graphdecant.denoisers.posterior.edges import random_pairs
from graphdecant.denoisers.posterior.labels import class_chances, judge_labels, mend_labels
from graphdecant.denoisers.posterior.trust import Trust, fit_task_trust, fit_trust
from graphdecant.graph import Graph
from graphdecant.kernels.adjacency import edge_list, mirrored
from graphdecant.kernels.embedding import unit_rows
from graphdecant.kernels.logistic import Linear
from graphdecant.kernels.smoothing import NO_HOPS, TWO_HOPS
from graphdecant.kernels.sparse import Sparse
from graphdecant.kernels.tensors import compact, resolve_device, tensor
from graphdecant.probes.judge import Judge
from graphdecant.probes.linear import fit_probe
from graphdecant.scaling import Scaling
from graphdecant.task import Task, check_run, require_graph

MIN_EDGES = 100
MAX_OVERLAP = 0.8
"""The edges may look like random pairs to this extent before their share cannot be told."""


@dataclass(frozen=True)
class Diagnosis:
    """Findings in the graph's own order of nodes and of `edge_index`.

    Attributes:
        trust: each edge's chance of being real.
        noise_share: the share of the edges that look like random pairs, or None with the reason
            in `noise_note`.
        missing_edges: 2 × M unlinked pairs that look more like edges than the median edge does.
        missing_scores: the share of the given edges that each of them outranks.
        feature_outlyingness: a robust z-score; ordinary nodes stay below about 3.5.
        probabilities: nodes × classes, none fitted to the node's own label.
        label_suspicion: the chance that a training or validation label is wrong, else NaN.
        features_score, raw_score, denoised_score: validation accuracy of a linear model on the
            features alone, on the given edges and on the denoised graph.
    """

    trust: np.ndarray
    noise_share: float | None
    noise_note: str
    missing_edges: np.ndarray
    missing_scores: np.ndarray
    feature_outlyingness: np.ndarray
    classes: np.ndarray
    label_suspicion: np.ndarray
    probabilities: np.ndarray | None = None
    features_score: float | None = None
    raw_score: float | None = None
    denoised_score: float | None = None


def diagnose(graph: Graph, seed: int = 0, device: str | torch.device = "cpu") -> Diagnosis:
    """Examine the edges, the features and, if there are any, the training labels."""
    require_graph(graph)
    check_run("accuracy", seed)
    order = np.argsort(graph.node_ids, kind="stable")  # a task's own order
    if not len(graph.classes(graph.train_mask)):
        return _without_labels(_blind_edges(graph.subgraph(order), seed, device), order, seed)
    task = Task.build(graph, seed=seed, device=device)
    trust = fit_task_trust(task)
    reweighted = reweigh(task, trust.model, trust.edges)[1]
    clean, _ = mend_labels(reweighted)
    chances = class_chances(clean, fit_probe(clean))
    suspicion = np.full(graph.num_nodes, np.nan, np.float32)
    taught = task.graph.train_mask
    for part in (taught, task.graph.val_mask & ~taught):  # either kind may be the cleaner one
        if len(nodes := np.flatnonzero(part)):
            right = judge_labels(chances, nodes, task.graph.y[nodes]).right
            suspicion[order[nodes]] = (1 - right).clip(0, 1)

    def accuracy(variant: Task, hops: tuple[float, ...] = TWO_HOPS) -> float:
        return Judge.of(variant).accuracy(fit_probe(variant, hops).validation_logits)

    return replace(
        _without_labels(trust, order, seed),
        classes=task.classes,
        label_suspicion=suspicion,
        probabilities=chances.cpu().numpy()[np.argsort(order)],
        features_score=accuracy(task, NO_HOPS),
        raw_score=accuracy(task),
        denoised_score=accuracy(reweighted),
    )


def _blind_edges(graph: Graph, seed: int, device: str | torch.device) -> Trust:
    """The edges as judged with all nodes in one class."""
    scaled = graph.derive(
        x=compact(Scaling.fit(graph.x).apply(graph.x)), train_mask=np.zeros(graph.num_nodes, bool)
    )
    one_class = Linear(torch.zeros(graph.num_features, 1, 1), torch.zeros(1, 1))
    logits = torch.zeros(graph.num_nodes, 1, device=resolve_device(device))
    return fit_trust(scaled, one_class, logits, seed)


def _without_labels(trust: Trust, order: np.ndarray, seed: int) -> Diagnosis:
    edges, count = trust.edges, len(order)
    first, second = (order[end] for end in edge_list(edges.adjacency)[:2])
    as_given = np.lexsort((np.maximum(first, second), np.minimum(first, second)))
    note = _why_share_is_unknown(trust, seed)
    missing, scores = _missing_edges(trust)
    return Diagnosis(
        trust=edges.log_odds.double().sigmoid().cpu().numpy()[as_given],
        noise_share=None if note else edges.final.share,
        noise_note=note,
        missing_edges=np.sort(order[missing], axis=0),
        missing_scores=scores,
        feature_outlyingness=_outlyingness(trust)[np.argsort(order)],
        classes=np.empty(0, np.int64),
        label_suspicion=np.full(count, np.nan, np.float32),
    )


def _why_share_is_unknown(trust: Trust, seed: int) -> str:
    edges = trust.edges
    if len(edges.log_odds) < MIN_EDGES:
        return f"there are fewer than {MIN_EDGES} edges"
    signals = trust.neighbourhoods.absent_signals(*random_pairs(edges.adjacency, 5000, seed))
    if not signals.shape[1]:
        return "nearly every pair of nodes has an edge"
    mixture = edges.final
    overlap = mixture.log_ratio(signals).clamp(max=0).exp().mean()
    if mixture.share + (1 - mixture.share) * overlap > MAX_OVERLAP:
        return "features and neighbours hardly tell any of its edges from random pairs"
    return ""


def _missing_edges(trust: Trust) -> tuple[np.ndarray, np.ndarray]:
    """Among feature neighbours and the ends of trusted two-step paths, best first."""
    edges = trust.edges
    if not len(edges.log_odds):
        return np.empty((2, 0), np.int64), np.empty(0)
    adjacency, count = edges.adjacency, edges.adjacency.shape[0]
    trusted = mirrored(*edge_list(adjacency)[:2], edges.log_odds.cpu().numpy() > 0, count)
    few = np.diff(trusted.indptr) <= 8  # paths through busier nodes say little, and are many
    candidates = trusted[few].T.tocsr() @ trusted[few]
    candidates = candidates + edges.feature_neighbours
    rows, columns, _ = edge_list(candidates.astype(bool) > adjacency.astype(bool))
    odds = edges.final.log_odds(trust.neighbourhoods.absent_signals(rows, columns)).cpu().numpy()
    rank = np.searchsorted(np.sort(edges.log_odds.cpu().numpy()), odds) / len(edges.log_odds)
    best = np.argsort(-odds, kind="stable")[: len(edges.log_odds) // 2]
    best = best[(rank[best] > 0.5) & (odds[best] > 0)]
    return np.stack([rows[best], columns[best]]), rank[best]


def _outlyingness(trust: Trust) -> np.ndarray:
    """How unusual a node's length is, or its fit to the main directions and to its neighbours."""
    nodes = trust.neighbourhoods.nodes
    around = unit_rows(Sparse(trust.edges.adjacency, nodes.device) @ nodes.embedding)
    linked = nodes.degree > 0
    strangeness = torch.zeros_like(nodes.degree)
    strangeness[linked] = _robust_z(-(around * nodes.embedding).sum(1)[linked])
    unexplained = _robust_z(-(nodes.embedded_lengths / nodes.lengths).clamp(1e-3, 1).log())
    size = _robust_z((nodes.lengths + nodes.lengths.median() / 10).log()).abs()
    return torch.maximum(size, (strangeness + unexplained) / 2**0.5).cpu().numpy()


def _robust_z(values: torch.Tensor) -> torch.Tensor:
    centred = values - values.median()
    return centred / (1.4826 * centred.abs().median()).clamp_min(0.05)
