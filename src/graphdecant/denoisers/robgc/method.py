"""Gao et al. (2024), "RobGC: Towards Robust Graph Condensation"."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import to_undirected
from graphdecant._ops.lanes import WIDTH
from graphdecant._ops.tensors import tensor
from graphdecant._ops.walks import CandidatePairs, within_hops
from graphdecant._utils.settings import require_counts, require_flags
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.denoisers.neighbours import nearest_by_cosine, search_rows
from graphdecant.denoisers.robgc.edits import Candidates, Edits
from graphdecant.denoisers.robgc.reliability import Reliability, condensed_maps, l1_normalise
from graphdecant.denoisers.robgc.search import count_correct, grid
from graphdecant.preprocessing.task import Task

LARGE_GRAPH = 50_000
SHORTLIST = 32
"""Candidates for each node when `hops` is None, before their exact reliability ranks them."""
BEYOND_COSINE = 2.0
SEARCH_CLASSES = WIDTH
"""The search costs a propagation a class. Further classes share columns with the first ones."""


@dataclass(frozen=True)
class RobGC(Denoiser):
    """Delete the edges of reliability up to ε₁, and add nearby pairs of reliability above ε₂.

    The reliability of (i, j) is the cosine of [X ‖ E ‖ … ‖ E]_i and [X ‖ E ‖ EÂ' ‖ … ‖ EÂ'ᴷ]_j,
    averaged over both directions, where E = cos(X, X'). The thresholds are those under which half
    of the training labels, propagated, predict the most training labels.

    Attributes:
        neighbours: r, the most edges that a node proposes.
        hops: L, how far apart the ends of a new edge may be. None searches the whole graph.
        reach: the most edges that a node's walk reads, and so the most candidates it has.
        orders: K. 0 is the paper's "w/o propagation".
        period: τ, the condenser's steps between two rounds.
        grid: values of each threshold: 20, or 10 with over 50,000 nodes or 48 classes.
        correlation: False is "w/o E", in which the features alone decide.
        addition: False is "w/o addition".
        deletion: False is "w/o deletion".
    """

    name = "robgc"

    neighbours: int = 3
    hops: int | None = 3
    reach: int = 512
    orders: int = 2
    period: int = 50
    grid: int | None = None
    correlation: bool = True
    addition: bool = True
    deletion: bool = True

    def __post_init__(self) -> None:
        require_counts(self, "neighbours", "reach", "period")
        require_counts(self, "hops", "grid", least=2)
        require_counts(self, "orders", least=0)
        require_flags(self, "correlation", "addition", "deletion")

    def update_every(self) -> int | None:
        return self.period if self.correlation else None

    def warm_up(self, task: Task) -> State:
        task.graph.require_classes("denoiser 'robgc'")
        return self._search_thresholds(None, task)

    def update(self, state: State, task: Task, snapshot: Graph) -> State:
        return self._search_thresholds(condensed_maps(snapshot, self.orders), task)

    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        edits = self.edits(state["maps"], graph, device)
        return graph.derive(adjacency=edits.adjacency(*state["thresholds"]))

    def clean_task(self, state: State, task: Task) -> Task:
        def clean(graph: Graph) -> Graph:
            edits = self._cached_edits(state["maps"], graph, task)
            return graph.derive(adjacency=edits.adjacency(*state["thresholds"]))

        return task.map_graphs(clean)

    def edits(
        self, maps: State | None, graph: Graph, device: torch.device, cache: State | None = None
    ) -> Edits:
        """The graph's edges and proposed additions, scored. `cache` keeps the walks for reuse."""
        cache = {} if cache is None else cache
        known = cache.get("candidates")
        graph = known.graph if known else graph.derive(x=l1_normalise(graph.x))
        reliability = Reliability.of(graph.x, maps, device)
        if known is None or self.hops is None:
            cache["candidates"] = Candidates(graph, self._pairs(graph, reliability, device))
        return cache["candidates"].edits(reliability, self.neighbours)

    def _cached_edits(self, maps: State | None, graph: Graph, task: Task) -> Edits:
        cache: State = task.cached((self, graph is task.graph), dict)
        if "edits" not in cache or cache["maps"] is not maps:
            cache |= {"maps": maps, "edits": self.edits(maps, graph, task.device, cache)}
        return cache["edits"]

    def _pairs(
        self, graph: Graph, reliability: Reliability, device: torch.device
    ) -> CandidatePairs:
        count = graph.num_nodes
        if not self.addition or count < 2:
            return CandidatePairs.of(sp.csr_array((count, count)))
        if self.hops is not None:
            return within_hops(graph.adjacency, graph.x, self.hops, self.reach)
        rows = torch.cat([search_rows(graph.x, device), tensor(reliability.shared, device)], 1)
        nearest, _ = nearest_by_cosine(rows, SHORTLIST + self.neighbours)
        sources = np.repeat(np.arange(count), nearest.shape[1])
        shortlist = to_undirected(sources, nearest.ravel(), None, count)
        return CandidatePairs.of(shortlist > graph.adjacency.astype(bool))

    def _search_thresholds(self, maps: State | None, task: Task) -> State:
        graph = task.graph
        edits = self._cached_edits(maps, graph, task)
        is_large = graph.num_nodes > LARGE_GRAPH or task.num_classes > SEARCH_CLASSES
        size = self.grid or (10 if is_large else 20)
        beyond = np.array([BEYOND_COSINE], np.float32)
        keep_above = grid(edits.edges.scores, size) if self.deletion else -beyond
        add_above = grid(edits.additions.scores, size) if self.addition else beyond
        train_idx = np.random.default_rng(task.seed).permutation(np.flatnonzero(graph.train_mask))
        support = np.zeros(graph.num_nodes, bool)
        support[train_idx[::2]] = True
        y = np.where(graph.train_mask, graph.y % SEARCH_CLASSES, -1)
        correct = count_correct(edits, keep_above, add_above, y, support)
        row, column = np.unravel_index(correct.argmax(), correct.shape)
        thresholds = [float(keep_above[row]), float(add_above[column])]
        summary = {
            "keep_above": thresholds[0],
            "add_above": thresholds[1],
            "edges_deleted": int((edits.edges.scores <= keep_above[row]).sum()),
            "edges_added": int((edits.additions.scores > add_above[column]).sum()),
            "propagation_accuracy": float(correct.max() / len(train_idx)),
        }
        return {"maps": maps, "thresholds": thresholds, "summary": summary}
