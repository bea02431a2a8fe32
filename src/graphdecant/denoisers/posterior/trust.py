"""Learning which edges are real, and judging the edges of any graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.signals import Lens, Neighbourhoods, Nodes
from graphdecant.graph import Graph
from graphdecant.io.decant import State
from graphdecant.kernels.adjacency import edge_list, mirrored, undirected
from graphdecant.kernels.embedding import principal_directions
from graphdecant.kernels.logistic import Linear
from graphdecant.kernels.neighbours import nearest_neighbours
from graphdecant.kernels.tensors import tensor
from graphdecant.probes.judge import sample

EMBEDDING_WIDTH = 64
FITTED_EDGES = 20_000
MIN_RANDOM_PAIRS = 5_000
FEATURE_NEIGHBOURS = 8
EDGES_A_CLASS_PAIR = 20


@dataclass(frozen=True)
class TrustModel:
    """`first` judges a pair by its nodes. `final` adds their neighbours, as `first` trusts them."""

    lens: Lens
    first: Mixture
    final: Mixture

    def state(self) -> State:
        return {name: vars(part) for name, part in vars(self).items()}

    @classmethod
    def from_state(cls, state: State) -> TrustModel:
        return cls(Lens(**state["lens"]), Mixture(**state["first"]), Mixture(**state["final"]))


class Edges:
    """A graph's edges, each once, with what a trust model makes of them.

    Without `mixtures`, they are fitted to these very edges, against random pairs.

    Attributes:
        log_odds: that an edge is real.
        log_agreement: the log chance that its ends are of one class, judged without it.
    """

    def __init__(
        self,
        graph: Graph,
        nodes: Nodes,
        mixtures: tuple[Mixture, Mixture] | None = None,
        seed: int = 0,
    ) -> None:
        self.graph, self.nodes = graph, nodes
        self.rows, self.columns, self.weights = edge_list(graph.adjacency)
        self.is_weighted = bool((self.weights != 1).any())
        direct = nodes.signals(self.rows, self.columns, joined=True)
        if mixtures:
            first, final = mixtures
        else:
            chosen = tensor(sample(np.arange(graph.num_edges), FITTED_EDGES, seed), nodes.device)
            rows, columns = random_pairs(graph, max(len(chosen), MIN_RANDOM_PAIRS), seed)
            first = Mixture.fit(direct[:, chosen], nodes.signals(rows, columns, joined=False))
        own = first.log_odds(direct).sigmoid()
        trusted = mirrored(self.rows, self.columns, own.cpu().numpy(), graph.num_nodes)
        self.neighbourhoods = Neighbourhoods(nodes, trusted)
        signals = torch.cat([direct, self.neighbourhoods.signals(self.rows, self.columns, own)])
        if not mixtures:
            final = Mixture.fit(signals[:, chosen], self.absent_signals(rows, columns))
        self.first, self.final = first, final
        self.log_odds = final.log_odds(signals)
        self.log_agreement = signals[-1].clone()

    @classmethod
    def judged(cls, graph: Graph, model: TrustModel, device: torch.device) -> Edges:
        return cls(graph, Nodes(graph, model.lens, device), (model.first, model.final))

    def absent_signals(self, rows: np.ndarray, columns: np.ndarray) -> torch.Tensor:
        """All signals for pairs that have no edge."""
        direct = self.nodes.signals(rows, columns, joined=False)
        around = self.neighbourhoods.signals(rows, columns, direct.new_zeros(len(rows)))
        return torch.cat([direct, around])

    @cached_property
    def feature_neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs with no edge in which one node is among the other's nearest by features."""
        found, similarity = nearest_neighbours(self.nodes.embedding, FEATURE_NEIGHBOURS)
        described = self.nodes.lengths > 1e-6
        usable = (similarity > 0) & described[:, None] & described[found]
        sources, targets = usable.nonzero()[:, 0].cpu().numpy(), found[usable].cpu().numpy()
        near = undirected(sources, targets, None, self.graph.num_nodes)
        rows, columns, _ = edge_list(near > self.graph.adjacency.astype(bool))
        return rows, columns


def random_pairs(graph: Graph, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` uniformly drawn pairs of nodes that have no edge."""
    # A stream of its own: noise that was drawn with the same seed must not be drawn again here.
    rng = np.random.default_rng(seed).spawn(1)[0]
    rows, columns = rng.integers(graph.num_nodes, size=(2, count))
    absent = (rows != columns) & (graph.adjacency[rows, columns] == 0)
    return rows[absent], columns[absent]


def fit_trust(
    graph: Graph, classifier: Linear, logits: torch.Tensor, seed: int
) -> tuple[TrustModel, Edges]:
    """Fit to a graph, given a classifier of its features and that classifier's unseen logits."""
    device = logits.device
    directions = principal_directions(graph.x, EMBEDDING_WIDTH, seed)
    mean = torch.from_numpy(np.asarray(graph.x.mean(0), np.float32))
    labelled_edges = graph.num_edges * graph.train_mask.mean() ** 2
    enough = labelled_edges > EDGES_A_CLASS_PAIR * logits.shape[1] ** 2
    guesses = np.where(graph.train_mask, graph.y, -1 if enough else logits.argmax(1).cpu().numpy())
    lens = Lens(
        directions.numpy(),
        (mean @ directions).numpy(),
        classifier.weight[:, 0].cpu().numpy(),
        classifier.bias[0].cpu().numpy(),
        _mixing(graph, guesses, logits.shape[1]),
    )
    edges = Edges(graph, Nodes(graph, lens, device, logits), seed=seed)
    return TrustModel(lens, edges.first, edges.final), edges


def _mixing(graph: Graph, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Edges between each two classes, over those that the classes' degrees alone would give."""
    sources = np.repeat(labels, np.diff(graph.adjacency.indptr))
    targets = labels[graph.adjacency.indices]
    pairs = (sources * num_classes + targets)[(sources >= 0) & (targets >= 0)]
    counts = np.bincount(pairs, minlength=num_classes**2).reshape(num_classes, num_classes)
    by_chance = np.outer(counts.sum(0), counts.sum(0)) / max(counts.sum(), 1)
    return ((counts + 1) / (by_chance + 1)).astype(np.float32)
