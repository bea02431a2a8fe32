"""Training on sampled neighbourhoods (Hamilton, Ying and Leskovec 2017), for any network."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import row_sums
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.network import Network, Objective
from graphdecant.models.trainer import Trainer
from graphdecant.models.training_data import TrainingData

BATCH = 1024
FANOUTS = ((), (25,), (15, 5), (15, 2, 2), (10, 2, 2, 2))
"""The neighbours that a node keeps at each hop, for networks that read 0 to 4 hops.

For one cost, a wide first hop and a large batch train better than wide later hops.
"""
CHECKS = 8
AVERAGED = 0.9
"""The decay of the weights' running mean, in which the batches' noise cancels out."""


class Sample(NamedTuple):
    """A graph whose rows list each node's senders, and each node's distance from the seeds."""

    graph: Graph
    distances: np.ndarray

    @property
    def seeds(self) -> np.ndarray:
        return np.flatnonzero(self.distances == 0)


class Sampler:
    """Draws neighbourhoods in which every node keeps its weighted degree.

    The edges that a node keeps weigh as much as all of its own did. At the last hop a node has a
    loop of that weight in their place, so that a GCN scales its messages as in the whole graph.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.relations = graph, graph.relations
        empty = sp.csr_array(graph.adjacency.shape, dtype=np.float32)
        edgeless = graph.with_edge_sets(one.map(lambda _: empty) for one in graph.edge_sets)
        self._nodes = edgeless.derive(encoding=None, y_soft=None)
        self._degrees = {
            relation: row_sums(matrix.data, matrix.indptr).astype(np.float32)
            for relation, matrix in self.relations.items()
        }
        filled = (degrees > 0 for degrees in self._degrees.values())
        self._num_relations = sum(filled, np.zeros(graph.num_nodes, np.int16)).clip(1)

    def sample(
        self, seeds: np.ndarray, fanouts: tuple[int, ...], rng: np.random.Generator
    ) -> Sample:
        """A node's relations share its fanout, but each keeps two edges at least."""
        distances = np.full(self.graph.num_nodes, -1, np.int8)
        distances[seeds], frontier = 0, seeds
        entries: dict[Any, list[tuple[np.ndarray, ...]]] = {key: [] for key in self.relations}
        for hop, fanout in enumerate(fanouts, 1):
            limits = np.maximum(fanout // self._num_relations[frontier], 2)
            for relation, matrix in self.relations.items():
                entries[relation].append(found := _draw(matrix, frontier, limits, rng))
                distances[found[1][distances[found[1]] < 0]] = hop
            frontier = np.flatnonzero(distances == hop)
        nodes = np.flatnonzero(distances >= 0)
        places = np.empty(len(distances), np.int32)
        places[nodes] = np.arange(len(nodes))

        def kept(relation: Any) -> sp.csr_array:
            degrees = self._degrees[relation]
            loops = frontier[(degrees[frontier] > 0) & (relation.source == relation.target)]
            parts = zip(*entries[relation], (loops, loops, degrees[loops]), strict=True)
            rows, columns, weights = map(np.concatenate, parts)
            matrix = sp.csr_array((weights, (places[rows], places[columns])), (len(nodes),) * 2)
            sums = row_sums(matrix.data, matrix.indptr)
            matrix.data *= (degrees[nodes] / np.where(sums, sums, 1)).repeat(np.diff(matrix.indptr))
            return matrix

        sets = []
        for one in self.graph.edge_sets:
            incoming = kept(one.relation)
            outgoing = incoming if one.is_symmetric else kept(one.reverse)
            sets.append(replace(one, incoming=incoming, outgoing=outgoing))
        return Sample(self._nodes.subgraph(nodes).with_edge_sets(sets), distances[nodes])


def _draw(
    matrix: sp.csr_array, rows: np.ndarray, limits: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Rows, columns and weights of evenly spaced entries of each row, from a random start."""
    starts = matrix.indptr[rows].astype(np.int64)
    lengths = matrix.indptr[rows + 1] - starts
    taken = np.minimum(lengths, limits)
    row = np.repeat(np.arange(len(rows)), taken)
    steps = np.arange(len(row)) - (taken.cumsum() - taken)[row]
    places = starts[row] + (steps * lengths[row] + rng.integers(lengths.clip(1))[row]) // taken[row]
    return rows[row], matrix.indices[places], matrix.data[places]


class Neighbourhoods:
    """What the runs on one large graph share: its samplers, and one sample to validate on."""

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self._validation: dict[tuple[int, ...], Sample] = {}

    @cached_property
    def training(self) -> Sampler:
        return Sampler(self.data.graph)

    @cached_property
    def _validating(self) -> Sampler:
        graph = self.data.validation
        assert graph is not None
        return self.training if graph is self.data.graph else Sampler(graph)

    def validation(self, fanouts: tuple[int, ...]) -> Sample:
        if fanouts not in self._validation:
            rng = np.random.default_rng(self.data.seed)
            self._validation[fanouts] = self._validating.sample(self.data.val_idx, fanouts, rng)
        return self._validation[fanouts]

    @cached_property
    def _probe(self) -> Sample:
        rng = np.random.default_rng(self.data.seed)
        seeds = np.unique(rng.choice(self.data.val_idx, 16))
        return self._validating.sample(seeds, FANOUTS[-1], rng)

    @torch.no_grad()
    def depth(self, network: Network) -> int:
        """The farthest hop, up to four, at which other features change the network's output."""
        graph, distances = self._probe

        def logits(changed: np.ndarray) -> torch.Tensor:
            x = sp.diags_array(np.where(changed, -3, 1), dtype=np.float32) @ graph.x
            return network.eval().predict(graph.derive(x=x), self.data.device, self._probe.seeds)

        plain = logits(distances < 0)
        hops = range(len(FANOUTS) - 1, 0, -1)
        return next((hop for hop in hops if not logits(distances == hop).equal(plain)), 0)


def can_sample(architecture: Architecture) -> bool:
    """Not if its training reads more of the graph than its predictions do."""
    return architecture.network.objective is Network.objective


class SampledTrainer(Trainer):
    """An epoch is one step, on a fresh batch of training nodes. A condensed graph trains whole.

    Validation is on sampled neighbourhoods in both cases. After batches, what validates and is kept
    is the running mean of the weights.
    """

    def __init__(self, architecture: Architecture, neighbourhoods: Neighbourhoods) -> None:
        super().__init__(architecture, neighbourhoods.data)
        self.neighbourhoods = neighbourhoods
        self.fanouts = FANOUTS[neighbourhoods.depth(self.network)]
        self._means = [weight.detach().clone() for weight in self.network.parameters()]

    @cached_property
    def objective(self) -> Objective:
        data = self.data
        if data.condensed:
            return self.network.objective(data)
        weights, count = data.target.sample_weight(data.y_train), len(data.train_idx)

        def loss(rng: np.random.Generator) -> torch.Tensor:
            for mean, weight in zip(self._means, self.network.parameters(), strict=True):
                mean.lerp_(weight.detach(), max(1 - AVERAGED, 4 / (self.epoch + 3)))
            rows = np.sort(rng.choice(count, min(BATCH, count), replace=False))
            sample = self.neighbourhoods.training.sample(data.train_idx[rows], self.fanouts, rng)
            logits = self.network(self._batch(sample), rng)
            chosen = tensor(rows, data.device)
            return data.target.loss(logits, data.y_train[chosen], weights[chosen])

        return Objective(loss, BATCH)

    @cached_property
    def validation_batch(self) -> Any:
        return self._batch(self.neighbourhoods.validation(self.fanouts))

    @cached_property
    def checks(self) -> set[int]:
        return {-(-self.architecture.epochs * k // CHECKS) for k in range(1, CHECKS + 1)}

    def _improves(self) -> bool:
        if self.data.condensed:
            return super()._improves()
        self._swap_means()
        improves = super()._improves()
        self._swap_means()
        return improves

    def _swap_means(self) -> None:
        for mean, weight in zip(self._means, self.network.parameters(), strict=True):
            mean.data, weight.data = weight.data, mean.data

    def _batch(self, sample: Sample) -> Any:
        return self.network.prepare(sample.graph, sample.seeds, self.data.device)
