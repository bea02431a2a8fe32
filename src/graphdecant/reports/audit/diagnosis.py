"""What the default denoiser sees in a graph, edge by edge and node by node."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import entry_rows, remap_columns, with_values
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.decomposition import l2_normalise
from graphdecant._ops.logistic import Linear
from graphdecant._ops.propagation import NO_HOPS, TWO_HOPS
from graphdecant._ops.sparse import SparseMatrix, product_blocks
from graphdecant._ops.tensors import auto_format, resolve_device, tensor
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.edges import EdgeScores, random_pairs
from graphdecant.denoisers.posterior.labels import class_probabilities, mend_labels, score_labels
from graphdecant.denoisers.posterior.selection import select_weighting
from graphdecant.denoisers.posterior.trust import Trust, fit_task_trust, fit_trust
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.preprocessing.task import Task, check_seed, require_graph
from graphdecant.reports.audit.missing_edges import missing_edges
from graphdecant.reports.audit.suspects import suspect_labels
from graphdecant.teachers.linear import fit_probe
from graphdecant.teachers.validation import Validator

MIN_EDGES = 100
MAX_OVERLAP = 0.8
"""The edges may look like random pairs to this extent before their share cannot be told."""


@dataclass(frozen=True)
class Diagnosis:
    """Findings in the graph's own order of nodes and of `edge_index`. They may be read-only.

    Attributes:
        trust: each edge's probability of being real.
        noise_share: the share of the edges that look like random pairs, or None with the reason
            in `noise_note`.
        missing_edges: M × 2 unlinked pairs that look more like edges than the median edge does.
        missing_scores: the share of the given edges that each of them outranks.
        feature_outlyingness: a robust z-score; ordinary nodes stay below about 3.5.
        predicted: each node's position in `classes`, by a fit that did not see its own label.
        label_suspicion: the probability that a training or validation label is wrong, else NaN.
        features_score, raw_score, denoised_score: the task's default metric on validation, of a
            linear model on the features alone, on the given edges and on the denoised graph.
        suspects: for numbers and tags, in place of the fields on classes: the nodes checked, and
            the columns of `Audit.labels`. With it, `guessing_score` is that of a constant.
    """

    trust: np.ndarray
    noise_share: float | None
    noise_note: str
    missing_edges: np.ndarray
    missing_scores: np.ndarray
    feature_outlyingness: np.ndarray
    classes: np.ndarray
    label_suspicion: np.ndarray
    predicted: np.ndarray | None = None
    features_score: float | None = None
    raw_score: float | None = None
    denoised_score: float | None = None
    suspects: tuple[np.ndarray, pl.DataFrame] | None = None
    guessing_score: float | None = None


def diagnose(graph: Graph, seed: int = 0, device: str | torch.device = "cpu") -> Diagnosis:
    """Examine the edges, the features and, if there are any, the training labels."""
    require_graph(graph)
    check_seed(seed)
    order = np.argsort(graph.node_ids, kind="stable")  # a task's own order
    if not (graph.train_mask & graph.labelled).any():
        return _without_labels(_blind_edges(graph.subgraph(order), seed, device), order, seed)
    task = Task.build(graph, allow_wild_labels=True, seed=seed, device=device)
    trust = fit_task_trust(task)
    found, model, edges = _without_labels(trust, order, seed), trust.model, trust.edges
    del trust  # each step's tables make room for the next one's
    reweighted = select_weighting(task, model, edges)[1]
    del edges

    def score(variant: Task, hops: tuple[float, ...] = TWO_HOPS) -> float:
        return Validator.of(variant).plain_score(fit_probe(variant, hops).validation_logits)

    found = replace(
        found,
        features_score=score(task, NO_HOPS),
        raw_score=score(task),
        denoised_score=score(reweighted),
    )
    if graph.task != "classification":
        nodes, columns = suspect_labels(reweighted, graph.y[order])
        rows = np.argsort(order[nodes])
        guess = Validator.of(task).plain_score(0 * fit_probe(task).validation_logits)
        suspects = order[nodes][rows], pl.DataFrame(columns)[rows]
        return replace(found, suspects=suspects, guessing_score=guess)
    clean, _ = mend_labels(reweighted)
    probabilities = class_probabilities(clean, fit_probe(clean))
    likeliest = map_blocks(
        lambda b: probabilities[b].cpu().numpy().argmax(1), product_blocks(probabilities, 1)
    )
    suspicion = np.full(graph.num_nodes, np.nan, np.float32)
    train_mask = task.graph.train_mask
    for part in (train_mask, task.graph.val_mask & ~train_mask):  # either may be the cleaner
        if len(nodes := np.flatnonzero(part)):
            right = score_labels(probabilities, nodes, task.graph.y[nodes]).right
            suspicion[order[nodes]] = (1 - right).clip(0, 1)
    return replace(
        found,
        classes=task.classes,
        label_suspicion=suspicion,
        predicted=_as_given(likeliest, order),
    )


def _blind_edges(graph: Graph, seed: int, device: str | torch.device) -> Trust:
    """The edges as judged with all nodes in one class."""
    scaled = graph.derive(
        y=np.full(graph.num_nodes, -1),
        x=auto_format(Scaling.fit(graph.x).apply(graph.x)),
        train_mask=np.zeros(graph.num_nodes, bool),
    )
    one_class = Linear(torch.zeros(graph.num_features, 1, 1), torch.zeros(1, 1))
    logits = torch.zeros(graph.num_nodes, 1, device=resolve_device(device))
    return fit_trust(scaled, one_class, logits, seed)


def _without_labels(trust: Trust, order: np.ndarray, seed: int) -> Diagnosis:
    note = _why_share_is_unknown(trust, seed)
    missing, scores = missing_edges(trust, order.astype(trust.edges.adjacency.indices.dtype))
    return Diagnosis(
        trust=_edge_trust(trust.edges, order),
        noise_share=None if note else trust.edges.model.final.share,
        noise_note=note,
        missing_edges=missing,
        missing_scores=scores,
        feature_outlyingness=_as_given(_outlyingness(trust), order),
        classes=np.empty(0, np.int64),
        label_suspicion=np.full(len(order), np.nan, np.float32),
    )


def _as_given(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """One value a node, from the order of the ids back into the graph's own."""
    given = np.empty_like(values)
    given[order] = values
    return given


def _edge_trust(edges: EdgeScores, order: np.ndarray) -> np.ndarray:
    odds = edges.log_odds.cpu().numpy()

    def probabilities(chosen: slice | np.ndarray) -> np.ndarray:
        return tensor(odds[chosen]).double().sigmoid_().numpy()

    if (order[1:] > order[:-1]).all():
        return map_blocks(probabilities, row_blocks(len(odds), 2))
    numbers = with_values(edges.adjacency, edges.entry_edges)
    order = order.astype(numbers.indices.dtype)
    places = _as_given(np.arange(len(order), dtype=order.dtype), order)

    def upper(block: slice) -> sp.csr_array:
        """The numbers of the edges that the given graph lists under these rows."""
        part = numbers[places[block]]
        columns = order.take(part.indices)
        return remap_columns(part, columns, columns > entry_rows(part) + block.start, len(order))

    blocks = list(entry_blocks(np.r_[0, np.cumsum(np.diff(numbers.indptr)[places])], 4, 4))
    starts = np.r_[0, np.cumsum(map_blocks(lambda block: np.diff(upper(block).indptr), blocks))]
    return map_blocks(
        lambda block: probabilities(upper(block).sorted_indices().data), blocks, starts
    )


def _why_share_is_unknown(trust: Trust, seed: int) -> str:
    edges = trust.edges
    if len(edges.log_odds) < MIN_EDGES:
        return f"there are fewer than {MIN_EDGES} edges"
    signals = trust.neighbourhoods.absent_signals(*random_pairs(edges.adjacency, 5000, seed))
    if not signals.shape[1]:
        return "nearly every pair of nodes has an edge"
    mixture = edges.model.final
    overlap = mixture.log_ratio(signals).clamp(max=0).exp().mean()
    if mixture.share + (1 - mixture.share) * overlap > MAX_OVERLAP:
        return "features and neighbours hardly tell any of its edges from random pairs"
    return ""


def _outlyingness(trust: Trust) -> np.ndarray:
    """How unusual a node's length is, or its fit to the main directions and to its neighbours."""
    nodes = trust.neighbourhoods.nodes
    step, embedding = SparseMatrix(trust.edges.adjacency, nodes.device), nodes.embedding

    def likeness(block: slice) -> torch.Tensor:
        return l2_normalise(step.matmul_rows(block, embedding)).mul_(embedding[block]).sum(1)

    linked = nodes.degree > 0
    strangeness = torch.zeros_like(nodes.degree)
    strangeness[linked] = _robust_z(-map_blocks(likeness, step.blocks(embedding.shape[1]))[linked])
    unexplained = _robust_z(-(nodes.embedded_norms / nodes.norms).clamp(1e-3, 1).log())
    size = _robust_z((nodes.norms + nodes.norms.median() / 10).log()).abs()
    return torch.maximum(size, (strangeness + unexplained) / 2**0.5).cpu().numpy()


def _robust_z(values: torch.Tensor) -> torch.Tensor:
    centred = values - values.median()
    return centred / (1.4826 * centred.abs().median()).clamp_min(0.05)
