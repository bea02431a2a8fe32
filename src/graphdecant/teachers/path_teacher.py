"""The teacher of a graph with several relations: a probe and a perceptron on means along paths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.hops import Hops, through
from graphdecant._ops.sparse import Matrix, product
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import Probe, features_of, hops_in, refitted_probe
from graphdecant.teachers.mlp import HopFeatures, HopMLP, fit_mlp
from graphdecant.teachers.path_features import Layout
from graphdecant.teachers.path_ridge import path_probe
from graphdecant.teachers.paths import choose_layout
from graphdecant.teachers.teacher import (
    MAX_WIDTH,
    PRINCIPAL_WIDTH,
    STOPPING_VALUES,
    Shares,
    fit_shares,
)
from graphdecant.teachers.validation import Validator, sample

TRAINING_VALUES = 12_000_000
SOFT_ROWS = 20_000


@dataclass(frozen=True)
class PathTeacher:
    """Its inputs are means of coordinates in some basis, so that it can judge a subspace.

    Attributes:
        components: features × k, through which the perceptron reads.
    """

    layout: Layout
    probe: Probe
    mlp: HopMLP
    components: torch.Tensor
    shares: Shares
    validation_features: HopFeatures

    def logits(self, features: HopFeatures, basis: torch.Tensor) -> torch.Tensor:
        weights, of_degrees = self.layout.split(self.probe.model.weight[:, 0])
        linear = features.hops.flatten(1) @ (basis.T @ weights).flatten(0, 1)
        logits = self.shares.linear_share * (
            linear + features.log_degree @ of_degrees + self.probe.model.bias
        )
        if not self.shares.mlp_share:
            return logits
        seen = features._replace(hops=features.hops @ (basis.T @ self.components))
        return logits + self.shares.mlp_share * self.mlp(seen)


def path_features(hops: Hops, layout: Layout, x: torch.Tensor, nodes: np.ndarray) -> HopFeatures:
    means = [
        through(factors, x.index_select(0, tensor(sources, x.device)))
        for factors, sources in hops.towards(layout.paths, nodes)
    ]
    return HopFeatures(torch.stack(means, 1), hops.log_degrees(nodes, layout.degrees))


def fit_path_teacher(task: Task, layout: Layout | None = None) -> PathTeacher:
    """On the paths that `choose_layout` finds, unless it is given others."""
    chosen = layout or choose_layout(task)
    return task.cached((PathTeacher, chosen), lambda: _fit(task, chosen))


def with_path_predictions(task: Task, predictions: np.ndarray) -> Task:
    """The task with a better model's predictions as `y_soft`, which its teacher then learns."""
    other, layout = (
        task.on(task.graph.derive(y_soft=predictions), task.validation),
        choose_layout(task),
    )
    other.cached(Layout, lambda: layout)
    other.cached((path_probe, layout), lambda: path_probe(task, layout))
    return other


def labelled_kinds_nodes(graph: Graph) -> np.ndarray:
    """The nodes of the kinds that have training labels."""
    return np.flatnonzero(np.isin(graph.kinds, graph.kinds[graph.train_mask]))


def _fit(task: Task, layout: Layout) -> PathTeacher:
    probe, validator, graph = path_probe(task, layout), Validator.of(task), task.graph
    components = kind_components(graph, task.seed).to(task.device)
    rows = max(TRAINING_VALUES // (len(layout.paths) * components.shape[1]), 4000)
    nodes = task.target.sample(graph.y, np.flatnonzero(graph.train_mask), rows, task.seed)
    y = tensor(graph.y[nodes], task.device)
    if graph.y_soft is not None:
        nodes = sample(labelled_kinds_nodes(graph), min(rows, SOFT_ROWS), task.seed)
        y = tensor(graph.y_soft[nodes], task.device)
        probe = refitted_probe(task, probe, layout, nodes, y)
    training, held_out = (
        path_features(hops_in(task, of), layout, projected(features_of(task, of), components), some)
        for of, some in ((graph, nodes), (task.validation, validator.nodes))
    )
    some = slice(None, None, 1 + held_out.hops.numel() // STOPPING_VALUES)
    start = torch.linalg.svd(
        (components.T @ layout.split(probe.model.weight[:, 0])[0]).transpose(0, 1).flatten(1), False
    ).U
    mlp = fit_mlp(
        (training, y),
        (held_out.take(some), validator.labels[some]),
        start[:, : len(layout.paths) * task.target.num_outputs],
        task.target,
        task.seed,
    )
    shares = fit_shares(task, probe, mlp(held_out))
    return PathTeacher(layout, probe, mlp, components, shares, held_out)


def projected(x: Matrix, components: torch.Tensor) -> torch.Tensor:
    """`x` in its `kind_components`, with no copy where those are all its columns."""
    is_whole = x.shape[1] <= MAX_WIDTH
    return x if is_whole and isinstance(x, torch.Tensor) else product(x, components)


def column_groups(graph: Graph) -> dict[tuple[int, int], list[int]]:
    """The kinds that have each span of columns: one span for all, if theirs overlap."""
    spans = [(columns.start, columns.stop) for columns in graph.kind_columns]
    if sum(stop - start for start, stop in set(spans)) > graph.num_features:
        spans = [(0, graph.num_features)] * len(spans)
    return {
        span: [kind for kind, own in enumerate(spans) if own == span]
        for span in spans
        if span[1] > span[0]
    }


def kind_components(graph: Graph, seed: int) -> torch.Tensor:
    """features × k: all columns if they are few, else each wide kind's principal directions."""
    if graph.num_features <= MAX_WIDTH:
        return torch.eye(graph.num_features)
    blocks = []
    for (start, stop), kinds in column_groups(graph).items():
        rows = np.flatnonzero(np.isin(graph.kinds, kinds))
        if stop - start <= PRINCIPAL_WIDTH:
            block = torch.eye(stop - start)
        elif len(rows):
            sample = graph.x[rows[:: 1 + len(rows) // 20_000]][:, start:stop]
            block = principal_directions(sample, PRINCIPAL_WIDTH, seed)
        else:
            continue
        blocks.append(torch.nn.functional.pad(block, (0, 0, start, graph.num_features - stop)))
    return torch.cat(blocks, 1)
