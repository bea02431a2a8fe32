"""One batch pass over a graph, with all that is needed to follow additions to it."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import entry_rows, with_values
from graphdecant._ops.tensors import CPU
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.provenance import Provenance, has_structural_features
from graphdecant.data.relations import EdgeSet
from graphdecant.denoisers.base import Denoiser
from graphdecant.denoisers.growing import GivenEdges, GrowingEdges
from graphdecant.models.auto.ensemble import DENOISER, Ensemble, denoised
from graphdecant.preprocessing.edge_weights import is_unweighted, relative_weights
from graphdecant.serving.growth import Addition
from graphdecant.serving.index import GrowingIndex
from graphdecant.serving.median import RunningMedian
from graphdecant.serving.outputs import Budget, EnsembleOutputs, NetworkOutputs
from graphdecant.serving.served import Served
from graphdecant.serving.stale import Change
from graphdecant.serving.view import GraphView, with_matrices


class Engine:
    """Attributes:
    is_local: False if any addition needs a new engine.
    medians: of each edge set's weights, unless the model takes them in their own unit.
    """

    def __init__(
        self,
        model: Served,
        graph: Graph,
        index: GrowingIndex,
        budget: Budget,
        allow_shift: bool,
        hops: int | None,
    ) -> None:
        preparation, network = model.preparation, model.network
        self.reduce = np.add if graph.sums_repeats else np.maximum
        self.self_loops, self.medians = graph.self_loops, []
        self.given = GivenEdges(graph)
        own = network.denoising if isinstance(network, Ensemble) else None
        edges: GrowingEdges | None = None
        if _may_be_local(model, graph, own):
            clean = preparation.schema.conform(preparation.scaled(graph, allow_shift))
            if preparation.relative_weights:
                self.medians = [RunningMedian(one.incoming.data) for one in graph.edge_sets]
                self.given.rescale([1 / median.value for median in self.medians])
                clean = relative_weights(clean)
            clean, edges = clean.derive(encoding=None, provenance=Provenance()), self.given
            if own is not None:
                clean, edges = Denoiser.resolve(*DENOISER).growing(own, clean)
            elif preparation.denoiser is not None:
                clean, edges = preparation.denoiser.growing(preparation.denoiser_state, clean)
        else:
            clean = preparation.apply(graph, weighted=model.weighted, allow_shift=allow_shift)
            clean = denoised(clean, own, CPU)
        self.is_local, self.units = edges is not None, [median.value for median in self.medians]
        self.view = GraphView(clean, edges or GivenEdges(clean), self.given, index)
        self.outputs: EnsembleOutputs | NetworkOutputs = (
            EnsembleOutputs(network, clean, self.view, budget)
            if isinstance(network, Ensemble)
            else NetworkOutputs(network, clean, self.view, budget, hops)
        )

    def add(self, addition: Addition) -> bool:
        """After the index has its nodes. False if the engine cannot follow, and is spoiled."""
        if not self.is_local or (self.self_loops and not addition.are_looped):
            return False
        view, rows, before = self.view, addition.rows, [median.value for median in self.medians]
        if addition.scaled is not None:
            view.extend(addition.scaled)
        if (matrices := self._joined(addition)) is None:
            return False
        part = with_matrices(addition.edges, matrices, matrices[0])
        changed: np.ndarray | None = self.given.add(rows, part)
        units = [median.value for median in self.medians]
        if units:
            self.given.rescale([1 / unit for unit in units])
        if view.edges is not self.given:
            if units:  # the denoiser keeps the unit that it began with
                pairs = zip(part.edge_sets, self.units, strict=True)
                part = part.with_edge_sets(_over(*pair) for pair in pairs)
            nodes = view.nodes(rows)
            changed = view.edges.add(rows, part.derive(x=nodes.x, node_ids=nodes.node_ids))
            factors = [first / now for first, now in zip(self.units, units, strict=True)]
            if changed is None or (factors and not view.edges.rescale(factors)):
                return False
        assert changed is not None
        return self.outputs.expire(Change(view, changed, units != before))

    def _joined(self, addition: Addition) -> list[sp.csr_array] | None:
        """Each relation's added edges, with the weights that they have beside the earlier ones."""
        rows, matrices, counted = addition.rows, [], set()
        relations = zip(addition.edges.relations.values(), self.given.links, strict=True)
        for (part, links), place in zip(relations, self.given.sets, strict=True):
            links.matrix.grow(len(self.view))
            old = links.matrix.get(rows[entry_rows(part)], rows[part.indices])
            matrices.append(with_values(part, self.reduce(old, part.data)))
            if self.medians and place not in counted:
                counted.add(place)
                if not self.medians[place].replace(old[old > 0], matrices[-1].data):
                    return None
        return matrices


def _over(one: EdgeSet, unit: float) -> EdgeSet:
    return one.map(lambda part: with_values(part, (part.data / np.float64(unit)).astype("f4")))


def _may_be_local(model: Served, graph: Graph, own_denoiser: State | None) -> bool:
    """Whether the steps before the denoiser read only a node's own row and edges."""
    preparation, review = model.preparation, graph.provenance.review
    is_reviewed = preparation.review is not None or (review is not None and len(review.pairs))
    # Without weights in its relations, such a graph's adjacency still counts an edge both ways.
    counts_pairs = graph.sums_repeats and graph.is_relational and is_unweighted(graph)
    return not (
        graph.is_scaled
        or graph.is_denoised
        or has_structural_features(graph)
        or is_reviewed
        or counts_pairs
        or not graph.edge_sets
        or not model.weighted
        or (own_denoiser is not None and preparation.denoiser is not None)
    )
