"""A small graph of typical nodes of every kind, with every relation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.vq import vq

from graphdecant._ops.adjacency import edge_list, row_sums
from graphdecant._ops.hops import ANY, Hops, Path
from graphdecant._ops.sparse import product
from graphdecant._ops.tensors import tensor
from graphdecant.condensers.partition.centres import cluster_centres
from graphdecant.condensers.partition.prototypes import POOL_NODES, typical_rows
from graphdecant.condensers.partition.relational.subspace import path_subspace
from graphdecant.condensers.partition.relational.wiring import Side, fit_path_features, herd_arcs
from graphdecant.condensers.partition.wiring import HOP_WEIGHT, herd_edges
from graphdecant.data.relations import EdgeSet, merged
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import features_of, hops_in
from graphdecant.teachers.mlp import HopFeatures
from graphdecant.teachers.path_features import Layout
from graphdecant.teachers.path_teacher import (
    column_groups,
    fit_path_teacher,
    labelled_kinds_nodes,
    path_features,
)
from graphdecant.teachers.validation import sample

CONTEXT_NODES = 2000
"""Of each kind without labels, in the pool."""
MEAN_DEGREE = 12
"""A relation with more edges a node gets this many, each standing for several."""
CONTEXT_WEIGHT = 1.0
"""Of the own row of a node without a label, beside 1 for that of a labelled one."""


@dataclass(frozen=True)
class SmallGraph:
    """The labelled nodes come first, and `logits` has their rows. `x` is in the pool's basis."""

    kinds: np.ndarray
    edge_sets: list[EdgeSet]
    x: torch.Tensor
    logits: torch.Tensor


class Pool:
    """A sample of the nodes of every kind, with their means along every end of a useful path."""

    def __init__(self, task: Task) -> None:
        graph, self.task, self.teacher = task.graph, task, fit_path_teacher(task)
        layout, training = self.teacher.layout, np.flatnonzero(graph.train_mask)
        self.labelled_kinds = np.unique(graph.kinds[training])
        subjects = np.union1d(
            task.target.sample(graph.y, training, POOL_NODES // 2, task.seed),
            sample(labelled_kinds_nodes(graph), POOL_NODES // 2, task.seed),
        )
        self.other_kinds = np.setdiff1d(graph.kinds, self.labelled_kinds)
        context = [
            sample(np.flatnonzero(graph.kinds == kind), CONTEXT_NODES, task.seed)
            for kind in self.other_kinds
        ]
        self.nodes, self.num_subjects = np.concatenate([subjects, *context]), len(subjects)
        self.kinds = graph.kinds[self.nodes]
        self.basis = path_subspace(self.teacher, task, subjects)
        ends = [path[start:] for path in layout.paths for start in range(1, len(path))]
        self.paths = tuple(dict.fromkeys([*layout.paths, *ends]))
        coordinates = product(features_of(task, graph), self.basis)
        means, degrees = path_features(
            hops_in(task, graph), Layout(self.paths, (), layout.degrees), coordinates, self.nodes
        )
        self.log_degrees = degrees[: len(subjects)].cpu().numpy()
        read = HopFeatures(means[: len(subjects), : len(layout.paths)], degrees[: len(subjects)])
        self.logits = self.teacher.logits(read, self.basis)
        self.means = dict(zip(self.paths, means.transpose(0, 1).cpu().numpy(), strict=True))

    def spread(self, path: Path, rows: np.ndarray | slice) -> float:
        found = float(self.means[path][rows].var(0).sum()) ** 0.5
        return found if found > 1e-6 else 1.0

    def is_read(self, kind: int) -> bool:
        """Whether some useful path passes through this kind."""
        relations, name = list(self.task.graph.relations), self.task.graph.kind_names[kind]
        return any(relations[r].source == name for path in self.paths for r in path)

    def small_graph(self, class_counts: np.ndarray, kind_counts: np.ndarray) -> SmallGraph:
        """With so many labelled nodes of each class, and so many of each of `other_kinds`."""
        task, layout = self.task, self.teacher.layout
        rng, labelled = np.random.default_rng(task.seed), int(class_counts.sum())
        chosen = np.concatenate(
            [
                self._subjects(class_counts, rng),
                *(
                    self._context(*pair, rng)
                    for pair in zip(self.other_kinds, kind_counts, strict=True)
                ),
            ]
        )
        sets = [self._wired(one, chosen, rng) for one in task.graph.edge_sets]
        matrices = [matrix for one in sets for matrix in one.relations.values()]
        hops = Hops([*matrices, merged(sets, len(chosen))], task.device)
        x = tensor(self._features(hops, chosen, labelled), task.device)
        logits = self.teacher.logits(
            path_features(hops, layout, x, np.arange(labelled)), self.basis
        )
        return SmallGraph(self.kinds[chosen], sets, x, logits)

    def _points(self, paths: tuple[Path, ...], rows: np.ndarray | slice) -> np.ndarray:
        return np.hstack([self.means[path][rows] / self.spread(path, rows) for path in paths])

    def _subjects(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        degrees = 0.5 * self.log_degrees / (self.log_degrees.std(0) + 0.3)
        points = np.c_[self._points(self.teacher.layout.paths, slice(self.num_subjects)), degrees]
        chosen = typical_rows(self.task.target, self.logits, points, counts, rng)
        for place, kind in enumerate(np.setdiff1d(self.labelled_kinds, self.kinds[chosen])):
            chosen[place] = np.argmax(self.kinds == kind)
        return chosen

    def _context(self, kind: int, count: int, rng: np.random.Generator) -> np.ndarray:
        members = rng.permutation(np.flatnonzero(self.kinds == kind))
        points = self._points(self.paths, members)
        nearest = vq(cluster_centres(points, count), points)[0]
        return np.resize(members[list(dict.fromkeys([*nearest, *range(len(members))]))], count)

    def _wired(self, one: EdgeSet, chosen: np.ndarray, rng: np.random.Generator) -> EdgeSet:
        graph, relations = self.task.graph, list(self.task.graph.relations)
        forward, backward = relations.index(one.relation), relations.index(one.reverse)
        sides, strengths, priority = [], [], []
        for own, other, matrix in (
            (forward, backward, one.incoming),
            (backward, forward, one.outgoing),
        ):
            kind = graph.kind_names.index(relations[own].target)
            nodes = np.flatnonzero(self.kinds[chosen] == kind)
            rows, real = chosen[nodes], matrix[self.nodes[chosen[nodes]]]
            offered, wanted = self._messages(other, rows, 1), self._messages(own, rows, 0)
            sides.append(Side(nodes, offered, wanted, np.diff(real.indptr)))
            strengths.append(row_sums(real.data, real.indptr).sum())
            priority.append((kind in self.labelled_kinds, len(nodes)))
        # The labelled side's degrees are the ones that the teacher reads.
        lead = int(priority[1] > priority[0])
        first, second = sides[lead], sides[1 - lead]
        if not first.degrees.any() or not len(second.nodes):
            return one.of_size(first.nodes[:0], first.nodes[:0], None, len(chosen))
        most = max(len(second.nodes) // 2, 1)
        shrink = min(1, min(MEAN_DEGREE, max(most / 2, 1)) / first.degrees.mean())
        degrees = (
            np.rint(first.degrees * shrink)
            .astype(int)
            .clip(first.degrees > 0, min(most, 4 * MEAN_DEGREE))
        )
        if one.is_symmetric:
            ends = first.nodes[
                np.stack(edge_list(herd_edges(first.offered, first.wanted, degrees, rng))[:2])
            ]
        else:
            ends = herd_arcs(first._replace(degrees=degrees), second, rng)[:: 1 if lead else -1]
        # One weight for all leaves every mean as it is, and gives the real degrees back.
        weight = strengths[lead] / max(ends.shape[1] * (1 + one.is_symmetric), 1)
        return one.of_size(
            ends[0], ends[1], np.full(ends.shape[1], weight, np.float32), len(chosen)
        )

    def _messages(self, relation: int, rows: np.ndarray, skipped: int) -> np.ndarray:
        """The means that a relation carries, as its receivers get them or its senders have them."""
        graph = self.task.graph
        target = graph.kind_names.index(list(graph.relations)[relation].target)
        parts = [
            self.means[path[skipped:]][rows] / self.spread(path, self.kinds == target)
            for path in self.paths
            if path and path[0] in (relation, ANY) and (self.kinds == target).any()
        ]
        return np.hstack([np.zeros((len(rows), 1), np.float32), *parts])

    def _features(self, hops: Hops, chosen: np.ndarray, labelled: int) -> np.ndarray:
        is_subject, aims = np.arange(len(chosen)) < labelled, {}
        for path in self.teacher.layout.paths:
            weight = HOP_WEIGHT / self.spread(path, slice(self.num_subjects)) ** 2
            aims[path] = is_subject * weight, self.means[path][chosen]
        own = np.array([self.spread((), self.kinds == kind) for kind in self.kinds[chosen]]) ** -2
        aims[()] = own * np.where(is_subject, 1, CONTEXT_WEIGHT), aims[()][1]
        x = fit_path_features({r: hops[r].matrix for path in aims for r in path}, aims)
        for (start, stop), kinds in column_groups(self.task.graph).items():
            columns = self.basis[start:stop].any(0).cpu().numpy()
            x[np.ix_(~np.isin(self.kinds[chosen], kinds), columns)] = 0
        return x
