"""The model behind every choice: a linear probe, with a perceptron where that adds to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.propagation import TWO_HOPS
from graphdecant._ops.sparse import Matrix, gcn_adjacency, product
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import Probe, features_of, fit_probe, smoothed
from graphdecant.teachers.mlp import HopFeatures, HopMLP, fit_mlp, hop_features
from graphdecant.teachers.validation import (
    Validator,
    has_many_classes,
    row_limit_for,
    sample_indices,
)

MAX_WIDTH = 128
PRINCIPAL_WIDTH = 32
"""The perceptron reads wider features through this many principal components."""
TRAINING_ROWS = 30_000
STOPPING_VALUES = 800_000
"""Read at each of the perceptron's looks at validation."""
MLP_SHARES = (0.5, 0.75, 1.0)
FAR_FROM_LINEAR = 0.8
"""The probe's lead over guessing, as a share of the teacher's."""


@dataclass(frozen=True)
class Teacher:
    """Calibrated logits: `linear_share` of the probe's, and `mlp_share` of the perceptron's.

    Attributes:
        mlp: None, like `validation_features`, where there are too many classes to try one.
        components: features × k, through which the perceptron reads wide features.
        validation_features, validation_logits, score: on the validator's nodes.
    """

    probe: Probe
    mlp: HopMLP | None
    components: torch.Tensor | None
    linear_share: float
    mlp_share: float
    validation_features: HopFeatures | None
    validation_logits: torch.Tensor
    score: float
    is_far_from_linear: bool

    @property
    def is_linear(self) -> bool:
        return not self.mlp_share

    def blend(self, probe_logits: torch.Tensor, features: HopFeatures) -> torch.Tensor:
        logits = probe_logits * self.linear_share
        return (
            logits + self.mlp_share * self.mlp(features) if self.mlp and self.mlp_share else logits
        )

    def guiding(self, task: Task) -> Teacher:
        """What labels many real nodes: the probe alone if that comes close."""
        if self.is_far_from_linear:
            return self
        factor = Validator.of(task).inverse_temperature(self.probe.validation_logits)
        return replace(self, linear_share=factor, mlp_share=0)

    def logits(self, task: Task, nodes: np.ndarray) -> torch.Tensor:
        """Of the `guiding` teacher, for some nodes of the task's graph."""
        model, guiding = self.probe.model, self.guiding(task)
        logits = smoothed(task, task.graph).times(nodes, model.weight[:, 0]) + model.bias
        if guiding.is_linear:
            return logits * guiding.linear_share
        x = _narrow(features_of(task, task.graph), self.components)
        return self.blend(logits, hop_features(task.graph.adjacency, x, nodes))

    def small_graph_logits(self, adjacency: sp.csr_array, x: torch.Tensor) -> torch.Tensor:
        """For all nodes of a graph that is no part of the task."""
        step, model = gcn_adjacency(adjacency, x.device), self.probe.model
        features = hop_features(adjacency.sign(), _narrow(x, self.components), np.arange(len(x)))
        return self.blend(step @ (step @ (x @ model.weight[:, 0])) + model.bias, features)


def fit_teacher(task: Task) -> Teacher:
    return task.cached(Teacher, lambda: _fit(task))


def with_predictions(task: Task, predictions: np.ndarray) -> Task:
    """The task with a better model's predictions for every node as `y_soft`.

    Its teacher's perceptron learns those, and its probe is the same as before.
    """
    other = task.on(task.graph.derive(y_soft=predictions), task.validation)
    other.cached((Probe, TWO_HOPS), lambda: fit_probe(task))
    return other


def _fit(task: Task) -> Teacher:
    probe, validator, graph = fit_probe(task), Validator.of(task), task.graph
    if has_many_classes(task):
        logits = probe.validation_logits
        factor = validator.inverse_temperature(logits)
        return Teacher(probe, None, None, factor, 0, None, factor * logits, probe.score, False)
    components, directions = None, probe_directions(probe, task)
    limit = row_limit_for(TRAINING_ROWS, task.num_classes)
    if graph.y_soft is None:
        nodes = task.target.sample(graph.y, np.flatnonzero(graph.train_mask), limit, task.seed)
        y, width = graph.y[nodes], PRINCIPAL_WIDTH
    else:
        nodes = sample_indices(graph.num_nodes, limit, task.seed)
        y, width = graph.y_soft[nodes], MAX_WIDTH
    if graph.num_features > MAX_WIDTH:
        components = principal_directions(graph.x, width, task.seed).to(task.device)
        directions = directions[: components.shape[1], :0]

    def features(of: Graph, rows: np.ndarray) -> HopFeatures:
        return hop_features(of.adjacency, _narrow(features_of(task, of), components), rows)

    if task.validation.adjacency is graph.adjacency:
        both = features(graph, np.r_[nodes, validator.nodes])
        training, held_out = both.take(slice(len(nodes))), both.take(slice(len(nodes), None))
    else:
        training, held_out = features(graph, nodes), features(task.validation, validator.nodes)
    some = slice(None, None, 1 + held_out.hops.numel() // STOPPING_VALUES)
    stopping = held_out.take(some), validator.labels[some]
    examples = training, tensor(y, task.device)
    mlp = fit_mlp(examples, stopping, directions, task.target, task.seed, graph.y_soft is not None)
    linear_share, mlp_share, logits, score, is_far = fit_shares(task, probe, mlp(held_out))
    return Teacher(probe, mlp, components, linear_share, mlp_share, held_out, logits, score, is_far)


class Shares(NamedTuple):
    """The fields of a `Teacher` that say how its two models are blended, and how well."""

    linear_share: float
    mlp_share: float
    validation_logits: torch.Tensor
    score: float
    is_far_from_linear: bool


def fit_shares(task: Task, probe: Probe, mlp_logits: torch.Tensor) -> Shares:
    """The probe alone, unless a blend with these validation logits is clearly better."""
    validator, own = Validator.of(task), (probe.validation_logits, mlp_logits)
    factors = [validator.inverse_temperature(logits) for logits in own]

    def blended(share: float) -> torch.Tensor:
        return (1 - share) * factors[0] * own[0] + share * factors[1] * own[1]

    share = max(MLP_SHARES, key=lambda share: validator.score(blended(share)))
    if not validator.is_clearly_better(blended(share), blended(0)):
        share = 0
    factor = validator.inverse_temperature(blended(share))
    shares = factor * (1 - share) * factors[0], factor * share * factors[1]
    logits = factor * blended(share)
    score, guess = validator.score(logits), validator.baseline_score()
    # An argmax forgives small errors that a number or a ranking of tags does not.
    limit = FAR_FROM_LINEAR if task.target.task == "classification" else 1
    is_far = share == 1 or (share > 0 and probe.score - guess < limit * (score - guess))
    return Shares(*shares, logits, score, is_far)


def probe_directions(probe: Probe, task: Task) -> torch.Tensor:
    """features × k: orthonormal columns that span all that the probe reads, strongest first."""
    weight = probe.model.weight[:, 0]
    if task.target.task == "classification":  # a softmax reads only differences
        weight = weight - weight.mean(1, keepdim=True)
    directions, strengths, _ = torch.linalg.svd(weight, False)
    return with_fixed_signs(directions[:, : max(int((strengths > 1e-4 * strengths[0]).sum()), 1)])


def with_fixed_signs(directions: torch.Tensor) -> torch.Tensor:
    """The sign that a decomposition gives can turn on the last bit, and so on the threads."""
    return directions * directions.pow(3).sum(0).add(1e-4).sign()


def _narrow(x: Matrix, components: torch.Tensor | None) -> torch.Tensor:
    if components is None:
        assert isinstance(x, torch.Tensor)
        return x
    return product(x, components)
