"""A small graph of typical nodes, before any refinement."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from scipy.cluster.vq import vq

from graphdecant._ops.adjacency import row_sums, to_undirected
from graphdecant._ops.sparse import product
from graphdecant._ops.tensors import tensor
from graphdecant.condensers.partition.centres import cluster_centres
from graphdecant.condensers.partition.subspace import teacher_subspace
from graphdecant.condensers.partition.wiring import fit_features, herd_edges, with_degrees
from graphdecant.data.target import Target
from graphdecant.preprocessing.scaling import ROW_NORM
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import features_of, final_probe, smoothed
from graphdecant.teachers.mlp import hop_features
from graphdecant.teachers.students import ReceptiveField
from graphdecant.teachers.teacher import fit_teacher
from graphdecant.teachers.validation import Validator, sample_indices

POOL_NODES = 10_000
ROWS_A_CLUSTER = 40
EVENING = 0.5
"""The power of a class's rate that its probability is divided by. At 0 a rare class would get few
members; at 1 the hard labels would put the borders far from the teacher's."""
CONFIDENCE_WEIGHT = 2.0
"""Beside a weight of 1 for a hop, it spreads a class's nodes from its core to its borders."""
MAX_DEGREE = 32
"""With more neighbours among a few hundred nodes, all neighbourhoods would look alike."""
OUTPUT_WEIGHT = 2.0
"""In clustering, that of the teacher's numbers or tags, in units of their spread."""
EDGELESS_SHARE = 0.4
"""Of a mixed graph's nodes. More would leave too few to show what neighbours add."""
SMOOTH = 0.5
"""Of the features' variance, what may be left beside the neighbours' mean."""
STRAY = 0.3
"""How far a paired node lies towards its real row. Further, it would hide the class."""
PAIRED_TEMPERATURE = 2.0
"""Softer labels tell of more classes at once."""


@dataclass(frozen=True, eq=False)
class SmallGraph:
    """`x` is in the coordinates of the teacher's subspace.

    A network that learns these `logits` gives real nodes the probe's over `softening`, if any.
    """

    adjacency: sp.csr_array
    x: torch.Tensor
    logits: torch.Tensor
    softening: float | None = None


class Pool:
    """A sample of the nodes, labelled or not, as the teacher sees them.

    A task's cache holds its pool, so a pool must not hold the task: neither would be freed.
    """

    def __init__(self, task: Task, size: int) -> None:
        graph, self.teacher, self.validator = task.graph, fit_teacher(task), Validator.of(task)
        self.graph, self.target, self.seed, self.device = graph, task.target, task.seed, task.device
        labelled = task.target.sample(graph.y, np.flatnonzero(graph.train_mask), size, task.seed)
        self.nodes = np.union1d(labelled, sample_indices(graph.num_nodes, size, task.seed))
        self.basis = teacher_subspace(self.teacher, task)
        self.coordinates = product(features_of(task, graph), self.basis)
        self.logits = self.teacher.logits(task, self.nodes)
        self.hops = hop_features(graph.adjacency, self.coordinates, self.nodes).hops.cpu().numpy()
        self.degrees = np.diff(graph.adjacency.indptr)[self.nodes]
        self.spreads = np.sqrt(self.hops.var(0).sum(1))
        self.spreads[self.spreads < 1e-6] = 1

    @staticmethod
    def rows_for(size: int) -> int:
        return max(POOL_NODES, 3 * size)

    def real_sample(self, size: int, depth: int) -> tuple[ReceptiveField, torch.Tensor]:
        """Some real nodes as a student of `depth` layers reads them, and their predicted labels."""
        rows = sample_indices(len(self.nodes), size, self.seed)
        graph, nodes = self.graph, self.nodes[rows]
        field = ReceptiveField.around(graph.adjacency, self.coordinates, nodes, depth)
        if graph.y_soft is None or self.target.task == "classification":
            return field, self.target.link(self.logits[rows])
        return field, tensor(graph.y_soft[nodes], self.device)  # the teacher has only most of this

    def small_graph(self, counts: np.ndarray) -> SmallGraph:
        """With counts[k] nodes that stand for class k, class after class."""
        rng = np.random.default_rng(self.seed)
        chosen = self._prototypes(counts, rng)
        adjacency, x = self.wired(chosen, self.hops[chosen], rng)
        return SmallGraph(
            adjacency, x, self.teacher.small_graph_logits(adjacency, x @ self.basis.T)
        )

    def wired(
        self, chosen: np.ndarray, hops: np.ndarray, rng: np.random.Generator
    ) -> tuple[sp.csr_array, torch.Tensor]:
        """Edges and coordinates under which nodes have about these `hops`, and the degrees of the
        pool's `chosen` rows."""
        degrees = self.degrees[chosen].clip(max=min(len(chosen) // 2, MAX_DEGREE))
        # A neighbour's own row goes into the first mean, and its first mean into the second.
        offered, wanted = (
            (part / self.spreads[1:, None]).reshape(len(chosen), -1)
            for part in (hops[:, :2], hops[:, 1:])
        )
        real = self.graph.adjacency[self.nodes[chosen]]
        edges = herd_edges(offered, wanted, degrees, rng)
        x = tensor(fit_features(edges, hops, self.spreads), self.device)
        return with_degrees(edges, row_sums(real.data, real.indptr)), x

    @property
    def is_smooth(self) -> bool:
        """Whether a node's row is mostly that of its neighbours, as a position in the graph is."""
        own, around = (self.hops[self.degrees > 0, hop] for hop in (0, 1))
        return bool(np.square(own - around).sum() < SMOOTH * len(own) * self.spreads[0] ** 2)

    def edgeless_graph(self, counts: np.ndarray) -> SmallGraph:
        """Typical nodes alone, with the labels that they have among their real neighbours.

        Where features are smooth, a node stands for its neighbours better than any other few can.
        """
        chosen = self._prototypes(counts, np.random.default_rng(self.seed))
        x = tensor(self.hops[chosen, :2].mean(1), self.device)
        return SmallGraph(sp.csr_array((len(x), len(x)), dtype=np.float32), x, self.logits[chosen])

    def mixed_graph(self, counts: np.ndarray) -> SmallGraph:
        """A `small_graph` beside an `edgeless_graph`, for numbers and tags.

        A few hundred joined nodes mix faster than real ones, so a GCN sees too narrow a range of
        inputs among them alone, and learns too steep a slope.
        """
        alone = (EDGELESS_SHARE * counts).astype(int)
        parts = self.small_graph(counts - alone), self.edgeless_graph(alone)
        adjacency = sp.block_diag([part.adjacency for part in parts], "csr")
        x, logits = torch.cat([part.x for part in parts]), torch.cat([p.logits for p in parts])
        return SmallGraph(adjacency, x, logits)

    def paired_graph(self, task: Task, counts: np.ndarray) -> SmallGraph:
        """Smoothed features, labelled by the probe. Half of the nodes come in joined pairs that
        stray from their mean in opposite ways, which shows that a node's own row is noisy.

        With many classes and faint features, a few nodes that are as noisy as real ones teach
        mostly their noise. Weight decay would also flatten a network on rows as short as smoothed
        ones, so they are stretched to the length of real rows.
        """
        probe, pairs = final_probe(task), counts // 4
        chosen = self._prototypes(counts - pairs, np.random.default_rng(task.seed))
        own = tensor(self.hops[chosen, 0], task.device)
        smooth = smoothed(task, task.graph).times(self.nodes[chosen], self.basis)
        weight = self.basis.T @ probe.model.weight[:, 0]
        seen = torch.linalg.pinv(weight - weight.mean(1, keepdim=True), rtol=1e-4)
        seen = (weight - weight.mean(1, keepdim=True)) @ seen
        stretch = ROW_NORM / float(smooth.var(0, correction=0).sum().sqrt().clamp(1e-3, ROW_NORM))
        logits = smooth @ weight + probe.model.bias / stretch
        logits *= self.validator.inverse_temperature(probe.validation_logits) / PAIRED_TEMPERATURE

        place = np.concatenate([np.arange(count) for count in counts])
        is_second = (place < 2 * pairs.repeat(counts)) & (place % 2 == 1)
        seconds, rows = np.flatnonzero(is_second), np.cumsum(~is_second) - 1
        signs = np.zeros((len(rows), 1), np.float32)
        signs[seconds], signs[seconds - 1] = -STRAY, STRAY
        x = smooth[rows] + tensor(signs, task.device) * (own - smooth)[rows]
        adjacency = to_undirected(seconds - 1, seconds, None, len(rows))
        return SmallGraph(adjacency, stretch * x @ seen, logits[rows], stretch * PAIRED_TEMPERATURE)

    def _prototypes(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        log_degrees = np.log1p(self.degrees, dtype=np.float32)
        scales = np.array([1, 1, 0.5], np.float32) / self.spreads  # the second hop echoes the first
        hops = (self.hops * scales[:, None]).reshape(len(self.hops), -1)
        points = np.c_[hops, 0.5 * log_degrees / (log_degrees.std() + 0.3)]
        return typical_rows(self.target, self.logits, points, counts, rng)


def typical_rows(
    target: Target,
    logits: torch.Tensor,
    points: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The rows of `points` nearest to counts[k] k-means centres of each class k of `logits`."""
    probabilities, has_classes = target.link(logits).cpu().numpy(), target.task == "classification"
    if has_classes:
        likeliest = (probabilities / probabilities.mean(0).clip(1e-12) ** EVENING).argmax(1)
    else:  # one group, in which the predictions set nodes apart
        likeliest, outputs = np.zeros(len(points), int), logits.cpu().numpy()
        outputs = outputs * OUTPUT_WEIGHT / (outputs.var(0).sum() ** 0.5 + 1e-6)
    chosen = []
    for label, count in enumerate(counts):
        members = np.flatnonzero(likeliest == label)
        if len(members) < 2 * count:
            column = -probabilities[:, label]
            last = min(2 * count, len(column)) - 1
            members = np.flatnonzero(column <= np.partition(column, last)[last])
            members = members[np.argsort(column[members], kind="stable")[: 2 * count]]
        members = rng.permutation(members)[: ROWS_A_CLUSTER * count]
        said = (
            CONFIDENCE_WEIGHT * probabilities[members, label] if has_classes else outputs[members]
        )
        own = np.c_[points[members], said]
        # Slightly off centre, or rounding would choose between the members of a cluster of two.
        nearest = vq(0.999 * cluster_centres(own, count), own)[0]
        # Equal points give fewer clusters, and other members then fill up.
        order = np.array(list(dict.fromkeys([*nearest, *range(len(members))])))
        chosen.append(np.resize(members[order], count))
    return np.concatenate(chosen)
