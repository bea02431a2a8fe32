"""Learning which edges are real."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import sum_blocks
from graphdecant._blockwise.threads import mostly_passes
from graphdecant._ops.adjacency import matrix_blocks, rows_of
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.logistic import Linear
from graphdecant._ops.propagation import NO_HOPS
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.edges import Edges, score_edges
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.signals import Neighbourhoods, NodeEncoder, Nodes
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import cross_fitted_logits, fit_probe
from graphdecant.teachers.validation import Validator

EMBEDDING_WIDTH = 64
EDGES_A_CLASS_PAIR = 20


@dataclass(frozen=True)
class TrustModel:
    """`first` judges a pair by its nodes. `final` adds their neighbours, as `first` trusts them."""

    lens: NodeEncoder
    first: Mixture
    final: Mixture

    @mostly_passes()
    def judge(self, graph: Graph, device: torch.device) -> Edges:
        nodes = Nodes(graph, self.lens, device)
        return score_edges(graph.adjacency, nodes, (self.first, self.final))[0]

    def state(self) -> State:
        return {name: vars(part) for name, part in vars(self).items()}

    @classmethod
    def from_state(cls, state: State) -> TrustModel:
        return cls(
            NodeEncoder(**state["lens"]), Mixture(**state["first"]), Mixture(**state["final"])
        )


class Trust(NamedTuple):
    """A model, with what it makes of the graph that it was fitted to."""

    model: TrustModel
    edges: Edges
    neighbourhoods: Neighbourhoods


def fit_task_trust(task: Task) -> Trust:
    """Fit to the task's graph, with a classifier of its features alone."""
    alone = fit_probe(task, NO_HOPS)
    sharpness = Validator.of(task).sharpness(alone.validation_logits)
    classifier = Linear(alone.model.weight * sharpness, alone.model.bias * sharpness)
    unseen_logits = cross_fitted_logits(task, alone, NO_HOPS, sharpness)
    return fit_trust(task.graph, classifier, unseen_logits, task.seed)


@mostly_passes()
def fit_trust(graph: Graph, classifier: Linear, logits: torch.Tensor, seed: int) -> Trust:
    """Fit to a graph, given a classifier of its features and that classifier's unseen logits."""
    directions = principal_directions(graph.x, EMBEDDING_WIDTH, seed)
    labelled_edges = graph.num_edges * graph.train_mask.mean() ** 2
    enough = labelled_edges > EDGES_A_CLASS_PAIR * logits.shape[1] ** 2
    guesses = np.where(graph.train_mask, graph.y, -1 if enough else logits.argmax(1).cpu().numpy())
    lens = NodeEncoder(
        directions.numpy(),
        (torch.from_numpy(_mean_row(graph.x)) @ directions).numpy(),
        classifier.weight[:, 0].cpu().numpy(),
        classifier.bias[0].cpu().numpy(),
        _mixing(graph.adjacency, guesses.astype(np.int32), logits.shape[1]),
    )
    nodes = Nodes(graph, lens, logits.device, logits)
    edges, neighbourhoods = score_edges(graph.adjacency, nodes, seed=seed)
    return Trust(TrustModel(lens, edges.first, edges.final), edges, neighbourhoods)


def _mean_row(x: Features) -> np.ndarray:
    count, width = x.shape
    blocks = matrix_blocks(x) if sp.issparse(x) else row_blocks(count, width)
    sums = sum_blocks(lambda block: x[block].sum(0, dtype=np.float64), blocks, width)
    return (sums / count).astype(np.float32)


def _mixing(adjacency: sp.csr_array, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Edges between each two classes, over those that the classes' degrees alone would give."""

    def counted(block: slice) -> np.ndarray:
        part = rows_of(adjacency, block)
        # Shifted by one, so that the unlabelled have a row and a column to be cut off.
        pairs = np.repeat((labels[block] + 1) * np.int64(num_classes + 1), np.diff(part.indptr))
        pairs += labels.take(part.indices) + 1
        return np.bincount(pairs, minlength=(num_classes + 1) ** 2)

    counts = sum_blocks(counted, matrix_blocks(adjacency), (num_classes + 1) ** 2)
    counts = counts.reshape(num_classes + 1, -1)[1:, 1:]
    by_chance = np.outer(counts.sum(0), counts.sum(0).astype(float)) / max(counts.sum(), 1)
    return ((counts + 1) / (by_chance + 1)).astype(np.float32)
