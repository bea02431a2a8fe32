"""Logistic or ridge regression on smoothed features, with its penalty chosen on validation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.hops import Hops
from graphdecant._ops.logistic import Design, Linear, fit_logistic
from graphdecant._ops.propagation import NO_HOPS, TWO_HOPS, Filter, PropagatedFeatures
from graphdecant._ops.sparse import Matrix, SparseMatrix, as_matrix, gcn_adjacency
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.data.target import CLASS_WEIGHT_POWER
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.glm import fit_glm
from graphdecant.teachers.many_classes import MAX_WIDTH, fit_discriminant
from graphdecant.teachers.path_features import Layout, PathFeatures, hops_of
from graphdecant.teachers.validation import Validator, has_many_classes, row_limit_for, sample

PENALTIES = tuple(27 / 3.0**step for step in range(10))
SOFT_PENALTIES = 10.0, 1.0
MIN_GAIN = 3e-4
SEARCH_ROWS = 12_000
FINAL_ROWS = 100_000
SPARSE_FINAL_ROWS = 25_000
FOLDS = 4
STEPS = 20
RARE_CLASS = 5
PRIOR_SHARE = 0.6

Smoothing = Filter | Layout
"""A polynomial of the merged adjacency, or paths through the relations."""
Smoothed = PropagatedFeatures | PathFeatures


@dataclass(frozen=True)
class Probe:
    """A fitted linear model, with its logits on the validator's nodes and the validator's score.

    `shift` is the part of the bias that was calibrated after the fit.
    """

    model: Linear
    shift: torch.Tensor
    penalty: float
    validation_logits: torch.Tensor
    score: float

    def logits(self, design: Design) -> torch.Tensor:
        return self.model.logits(design)[:, 0]


def adjacency_of(task: Task, graph: Graph) -> SparseMatrix:
    """Â of one of the task's graphs."""
    key = ("Â", graph is task.graph)
    return task.cached(key, lambda: gcn_adjacency(graph.adjacency, task.device))


def features_of(task: Task, graph: Graph) -> Matrix:
    return task.cached(("X", graph is task.graph), lambda: as_matrix(graph.x, task.device))


def hops_in(task: Task, graph: Graph) -> Hops:
    return task.cached((Hops, graph is task.graph), lambda: hops_of(graph, task.device))


def smoothed(task: Task, graph: Graph, hops: Smoothing = TWO_HOPS) -> Smoothed:
    """The smoothed features of one of the task's graphs."""

    def build() -> Smoothed:
        if isinstance(hops, Layout):
            return PathFeatures(hops_in(task, graph), hops, features_of(task, graph))
        step = None if hops == NO_HOPS else adjacency_of(task, graph)
        return PropagatedFeatures(step, hops, features_of(task, graph))

    return task.cached((hops, graph is task.graph), build)


def relabelled(task: Task, labels: np.ndarray) -> Task:
    """The task with other training labels (-1 for none), sharing its smoothed features."""
    other = task.on(task.graph.derive(y=labels, train_mask=labels >= 0), task.validation)
    for graph, own in ((other.graph, task.graph), (other.validation, task.validation)):
        other.cached((TWO_HOPS, graph is other.graph), partial(smoothed, task, own))
    return other


def fit_probe(task: Task, hops: Smoothing = TWO_HOPS) -> Probe:
    """Weaken the penalty step by step, from warm starts, until validation stops gaining."""

    def search() -> Probe:
        fit = _Fitter(task, hops, SEARCH_ROWS)
        best = probe = fit(PENALTIES[0], None)
        for penalty in () if _is_closed_form(task, hops) else PENALTIES[1:]:
            probe = fit(penalty, probe)
            if probe.score > best.score + MIN_GAIN:
                best = probe
            elif penalty < 2:  # above that, the score of few labels can be flat before it rises
                break
        return best

    return task.cached((Probe, hops), search)


def final_probe(task: Task) -> Probe:
    """`fit_probe`, with some more steps on more rows if that one saw only a sample."""
    probe = fit_probe(task)
    features = smoothed(task, task.graph)
    if _is_closed_form(task, TWO_HOPS):
        return probe
    if not _is_sampled(features) or task.graph.train_mask.sum() <= row_limit_for(
        SEARCH_ROWS, task.num_classes
    ):
        return probe
    rows = FINAL_ROWS if features.is_dense else SPARSE_FINAL_ROWS
    return _Fitter(task, TWO_HOPS, rows)(probe.penalty, probe, steps=8)


def refitted_probe(
    task: Task, probe: Probe, hops: Smoothing, nodes: np.ndarray, predictions: torch.Tensor
) -> Probe:
    """The probe fitted to a better model's predictions for `nodes`, which are many more rows."""
    validator, design = Validator.of(task), smoothed(task, task.graph, hops).rows(nodes)
    held_out = smoothed(task, task.validation, hops).rows(validator.nodes)
    weights, model, found = predictions.new_ones(1, len(nodes)), probe.model, []
    for penalty in SOFT_PENALTIES:
        model = fit_glm(design, predictions, task.target, weights, penalty, model, 30)
        logits = model.logits(held_out)[:, 0]
        found.append(Probe(model, 0 * probe.shift, penalty, logits, validator.score(logits)))
    best = max(one.score for one in found)
    return next(one for one in found if one.score >= best - validator.resolution)


def _is_sampled(features: Smoothed) -> bool:
    """The few columns of dense rows need no more than a sample, and a large graph allows none."""
    return features.is_dense or features.is_large


def _is_closed_form(task: Task, hops: Smoothing) -> bool:
    """Whether a discriminant stands in for the regression."""
    if not has_many_classes(task) or isinstance(hops, Layout):
        return False
    return smoothed(task, task.graph, hops).is_dense and task.graph.num_features <= MAX_WIDTH


class _Fitter:
    """Fits to the training nodes, or to a sample of them that has every class."""

    def __init__(self, task: Task, hops: Smoothing, row_limit: int) -> None:
        features, nodes = smoothed(task, task.graph, hops), np.flatnonzero(task.graph.train_mask)
        self.has_classes = task.target.task == "classification"
        self.is_closed_form = _is_closed_form(task, hops)
        row_limit = FINAL_ROWS if self.is_closed_form else row_limit
        if _is_sampled(features):
            first_of_class = np.full(task.num_classes * self.has_classes, nodes[-1])
            if self.has_classes:
                np.minimum.at(first_of_class, task.graph.y[nodes], nodes)
            nodes = np.union1d(
                sample(nodes, row_limit_for(row_limit, task.num_classes), task.seed), first_of_class
            )
        self.task, self.nodes, self.design = task, nodes, features.rows(nodes)
        self.labels = tensor(task.graph.y[nodes], task.device)
        self.held_out = smoothed(task, task.validation, hops).rows(Validator.of(task).nodes)
        if not self.has_classes:
            self.weights = task.target.sample_weight(self.labels)
            return
        counts = torch.bincount(self.labels).float()
        # A penalty starves small classes first, so fit as if classes were nearly even, and give
        # the prior that the metric asks for back afterwards.
        power = CLASS_WEIGHT_POWER[task.metric]
        evened = 1 / (counts + (1 - power) * RARE_CLASS)
        self.weights = evened[self.labels] / evened[self.labels].mean()
        self.prior = PRIOR_SHARE * (counts**-power / evened).log()
        self.prior -= self.prior.mean()

    def __call__(self, penalty: float, start: Probe | None, steps: int = STEPS) -> Probe:
        warm = Linear(start.model.weight, start.model.bias - start.shift) if start else None
        model = self.solve(self.weights[None], penalty, warm, steps)
        logits = model.logits(self.held_out)[:, 0]
        validator = Validator.of(self.task)
        shift = validator.offsets(logits, self.prior) if self.has_classes else 0 * model.bias[0]
        logits += shift
        model = Linear(model.weight, model.bias + shift)
        return Probe(model, shift, penalty, logits, validator.score(logits))

    def solve(
        self, weights: torch.Tensor, penalty: float, start: Linear | None, steps: int
    ) -> Linear:
        if not self.has_classes:
            target = self.task.target
            return fit_glm(self.design, self.labels, target, weights, penalty, start, 2 * steps)
        classes = self.task.num_classes
        if self.is_closed_form:
            assert isinstance(self.design, torch.Tensor)
            return fit_discriminant(self.design, self.labels, classes, weights)
        penalties = weights.new_full((len(weights),), penalty)
        return fit_logistic(
            self.design, self.labels, classes, weights, penalties, start=start, steps=steps
        )


def cross_fitted_logits(
    task: Task,
    probe: Probe,
    hops: Smoothing = TWO_HOPS,
    inverse_temperature: float = 1.0,
    finish: Callable[[torch.Tensor], torch.Tensor] = lambda rows: rows,
) -> torch.Tensor:
    """Logits for every node of the task's graph, none of them fitted to that node's own label.

    They are multiplied by `inverse_temperature`, and each block of them goes through `finish`.
    """
    fit = _Fitter(task, hops, SEARCH_ROWS)
    position = torch.arange(len(fit.nodes), device=task.device)
    strata = tensor(task.target.strata(task.graph.y[fit.nodes]), task.device)
    fold = torch.empty_like(position).index_copy_(0, strata.argsort(stable=True), position % FOLDS)
    kept = fold != torch.arange(FOLDS, device=task.device)[:, None]

    def held_out(folds: slice) -> torch.Tensor:
        """Logits for the rows of these folds, and zeros for the others."""
        logits = fit.solve(kept[folds] * fit.weights, probe.penalty, None, STEPS).logits(fit.design)
        return logits.mul_(~kept[folds].T[:, :, None]).sum(1)

    # As one batch while its logits are small enough to stay in cache.
    batches = list(row_blocks(FOLDS, len(fold) * task.target.num_outputs, task.device))
    unseen = sum(thread_map(held_out, batches, task.device), probe.shift)
    nodes, bias = fit.nodes, probe.model.bias

    def completed(block: slice, logits: torch.Tensor) -> torch.Tensor:
        own = slice(*nodes.searchsorted([block.start, block.stop]))
        logits.add_(bias)[tensor(nodes[own] - block.start, logits.device)] = unseen[own]
        return finish(logits.mul_(inverse_temperature))

    return smoothed(task, task.graph, hops).map(probe.model.weight[:, 0], completed)
