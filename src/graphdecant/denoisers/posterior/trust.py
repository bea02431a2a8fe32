"""Learning which edges are real."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks, sum_blocks
from graphdecant._ops.adjacency import induced_subgraph, matrix_blocks, row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.logistic import Linear
from graphdecant._ops.propagation import NO_HOPS
from graphdecant._ops.sparse import as_matrix, matmul_rows, product_blocks
from graphdecant._utils.openmp import single_threaded
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.drift import NoiseReference
from graphdecant.denoisers.posterior.edges import EdgeScores, PairModel, score_edges
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.same_class import SameClassModel
from graphdecant.denoisers.posterior.signals import NeighbourhoodSignals, NodeEncoder, NodeSignals
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import cross_fitted_logits, fit_probe
from graphdecant.teachers.validation import Validator

EMBEDDING_WIDTH = 64
"""Principal components. Their cosine also sees related words that two texts do not share."""
EDGES_PER_CLASS_PAIR = 20
"""With fewer labelled edges, the classes that edges join are counted from predictions too."""
MISFIT = 0.25
"""The mean trust is 1 − share on the fitted graph, and somewhat less on its subgraphs.
This much less, and the signals have changed their meaning, as degrees do in a noisy lattice."""
MIN_REFIT_EDGES = 1000
"""Fewer do not determine a mixture."""
PREFIX_BITS = 5
MIN_PREFIX_EDGES = 0.85
"""The share of the edges that the nodes which a mixture is fitted again on must hold."""


@dataclass(frozen=True)
class TrustModel:
    """All that is needed to score the edges of any graph with the fitted features.

    Attributes:
        refits: whether the mixtures are fitted again on a graph that is noisier, or that they
            fail to describe.
    """

    encoder: NodeEncoder
    pairs: PairModel
    refits: bool = True

    def score(self, graph: Graph, device: torch.device) -> EdgeScores:
        return self.score_fully(graph, device)[0]

    @single_threaded()
    def score_fully(
        self, graph: Graph, device: torch.device, *, keep_signals: bool = False
    ) -> tuple[EdgeScores, NeighbourhoodSignals]:
        adjacency, nodes = graph.adjacency, NodeSignals(graph, self.encoder, device)
        edges, around = score_edges(adjacency, nodes, self.pairs, keep_signals=keep_signals)
        if self.stands(edges):
            return edges, around
        del edges, around
        pairs = replace(self._refitted(graph, nodes), same_class=self.pairs.same_class)
        pairs = replace(pairs, reference=None)
        return score_edges(adjacency, nodes, pairs, keep_signals=keep_signals)

    def stands(self, edges: EdgeScores) -> bool:
        """Whether its scores of these edges are final, with no need to fit the mixtures again."""
        if not self.may_refit(edges.numbering.count):
            return True
        is_diluted = edges.model.final.share != self.pairs.final.share
        return not is_diluted and self.describes(edges.mean_trust())

    def may_refit(self, num_edges: int) -> bool:
        return self.refits and num_edges >= MIN_REFIT_EDGES

    def describes(self, mean_trust: float) -> bool:
        return 1 - mean_trust < self.pairs.final.share + MISFIT

    def _refitted(self, graph: Graph, nodes: NodeSignals) -> PairModel:
        """On the first rows only, so that a few more nodes do not change every weight."""
        adjacency, count = graph.adjacency, prefix_rows(graph.num_nodes)
        if nodes.is_local and count < graph.num_nodes:
            prefix = induced_subgraph(adjacency, np.arange(count))
            if prefix.nnz >= MIN_PREFIX_EDGES * adjacency.nnz:
                return score_edges(prefix, nodes.among_first(prefix))[0].model
        return score_edges(adjacency, nodes)[0].model

    def state(self) -> State:
        parts = {"encoder": self.encoder, **vars(self.pairs)}
        return {name: vars(part) for name, part in parts.items() if part} | {"refits": self.refits}

    @classmethod
    def from_state(cls, state: State) -> TrustModel:
        pairs = PairModel(
            Mixture(**state["first"]),
            Mixture(**state["final"]),
            SameClassModel(**state["same_class"]) if "same_class" in state else None,
            NoiseReference(**state["reference"]) if "reference" in state else None,
        )
        return cls(NodeEncoder(**state["encoder"]), pairs, state["refits"])


def prefix_rows(count: int) -> int:
    """`count`, rounded down by at most a sixteenth."""
    shift = max(count.bit_length() - PREFIX_BITS, 0)
    return count >> shift << shift


class Trust(NamedTuple):
    """A model, with what it makes of the graph that it was fitted to."""

    model: TrustModel
    edges: EdgeScores
    neighbourhoods: NeighbourhoodSignals


def fit_task_trust(task: Task, *, cross_fit: bool = True) -> Trust:
    """Fit to the task's graph, with a classifier of its features alone, for classes or strata."""
    task = task.by_strata()
    classifier, logits = feature_classifier(task) if cross_fit else (_calibrated(task)[0], None)
    return fit_trust(task.graph, classifier, logits, task.seed)


def feature_classifier(task: Task) -> tuple[Linear, torch.Tensor]:
    """A calibrated one, and its logits for each node without that node's own label."""
    classifier, factor = _calibrated(task)
    return classifier, cross_fitted_logits(task, fit_probe(task, NO_HOPS), NO_HOPS, factor)


def _calibrated(task: Task) -> tuple[Linear, float]:
    """The classifier of the features alone, and the factor that its logits took."""
    alone = fit_probe(task, NO_HOPS)
    factor = Validator.of(task).inverse_temperature(alone.validation_logits)
    return Linear(alone.model.weight * factor, alone.model.bias * factor), factor


@single_threaded()
def fit_trust(graph: Graph, classifier: Linear, logits: torch.Tensor | None, seed: int) -> Trust:
    """Fit to a graph, given a classifier of its features and perhaps its unseen logits."""
    directions = principal_directions(graph.x, EMBEDDING_WIDTH, seed)
    labelled_edges = graph.num_edges * graph.train_mask.mean() ** 2
    classes, device = classifier.bias.shape[1], classifier.bias.device
    guesses = labels = np.where(graph.train_mask, graph.y, -1)
    if labelled_edges <= EDGES_PER_CLASS_PAIR * classes**2:
        guesses = np.where(graph.train_mask, graph.y, _likeliest(graph.x, classifier, logits))
    encoder = NodeEncoder(
        directions.numpy(),
        (torch.from_numpy(_mean_row(graph.x)) @ directions).numpy(),
        classifier.weight[:, 0].cpu().numpy(),
        classifier.bias[0].cpu().numpy(),
        _mixing(graph.adjacency, guesses.astype(np.int32), classes),
        graph.adjacency.nnz / graph.num_nodes,
    )
    nodes = NodeSignals(graph, encoder, device, logits)
    edges, neighbourhoods = score_edges(graph.adjacency, nodes, labels=labels, seed=seed)
    return Trust(TrustModel(encoder, edges.model), edges, neighbourhoods)


def _likeliest(x: Features, classifier: Linear, logits: torch.Tensor | None) -> np.ndarray:
    if logits is not None:
        return logits.argmax(1).cpu().numpy()
    weight, bias = classifier.weight[:, 0].contiguous(), classifier.bias[0]
    rows = as_matrix(x, bias.device)
    return map_blocks(
        lambda block: matmul_rows(rows, block, weight).add_(bias).argmax(1).cpu().numpy(),
        product_blocks(rows, len(bias)),
    )


def _mean_row(x: Features) -> np.ndarray:
    count, width = x.shape
    blocks = matrix_blocks(x) if sp.issparse(x) else row_blocks(count, width)
    sums = sum_blocks(lambda block: x[block].sum(0, dtype=np.float64), blocks, width)
    return (sums / count).astype(np.float32)


def _mixing(adjacency: sp.csr_array, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Edges between each two classes, over those that the classes' degrees alone would give."""

    def counted(block: slice) -> np.ndarray:
        part = row_slice(adjacency, block)
        # Shifted by one, so that the unlabelled have a row and a column to be cut off.
        pairs = np.repeat((labels[block] + 1) * np.int64(num_classes + 1), np.diff(part.indptr))
        pairs += labels.take(part.indices) + 1
        return np.bincount(pairs, minlength=(num_classes + 1) ** 2)

    counts = sum_blocks(counted, matrix_blocks(adjacency), (num_classes + 1) ** 2)
    counts = counts.reshape(num_classes + 1, -1)[1:, 1:]
    expected = np.outer(counts.sum(0), counts.sum(0).astype(float)) / max(counts.sum(), 1)
    return ((counts + 1) / (expected + 1)).astype(np.float32)
