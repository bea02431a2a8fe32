"""Ridge regression along paths, for few labels and wide features, where it is the steadier fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from graphdecant._ops.logistic import Linear
from graphdecant._ops.tensors import tensor
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.glm import fit_glm
from graphdecant.teachers.linear import Probe, fit_probe, smoothed
from graphdecant.teachers.path_features import Layout, SideBySide
from graphdecant.teachers.validation import Validator

MIN_ROWS, MAX_ROWS = 50, 2000
MAX_CELLS = 40_000_000
"""Of rows × features and of rows × nodes, which pass through each path once."""
PENALTIES = 0.1, 0.3, 1.0, 3.0, 10.0
"""In units of the rows' mean squared length."""
LINK_STEPS = 25


def path_probe(task: Task, layout: Layout) -> Probe:
    """`fit_probe`, or a ridge regression where its dual is cheap and validation is no worse."""

    def choose() -> Probe:
        probe, graph = fit_probe(task, layout), task.graph
        nodes = np.flatnonzero(graph.train_mask)
        cells = len(nodes) * max(graph.x.shape)
        if task.is_constant or not MIN_ROWS <= len(nodes) <= MAX_ROWS or cells > MAX_CELLS:
            return probe
        if not isinstance(design := smoothed(task, graph, layout).rows(nodes), SideBySide):
            return probe
        validator, model = (
            Validator.of(task),
            _fit(task, design, tensor(graph.y[nodes], task.device)),
        )
        logits = model.logits(smoothed(task, task.validation, layout).rows(validator.nodes))[:, 0]
        if validator.is_clearly_better(probe.validation_logits, logits):
            return probe
        return Probe(model, 0 * probe.shift, probe.penalty, logits, validator.score(logits))

    return task.cached((path_probe, layout), choose)


def _fit(task: Task, design: SideBySide, y: torch.Tensor) -> Linear:
    """A small regression on the leave-one-out predictions turns them into logits. Its loss chooses
    the penalty, and whether the paths are evened: squared errors would favour low penalties."""
    target, truth = task.target, task.target.columns(y)
    truth, eye = truth - truth.mean(0), torch.eye(len(y), device=y.device)
    grams = torch.stack([block @ (block.T @ eye) for block in design.blocks])
    scales, weights, found = grams.new_tensor(design.scales), target.sample_weight(y)[None], []
    for factors in (torch.ones_like(scales), scales.square()):
        for dual, left_out in _ridges(torch.tensordot(factors, grams, 1), truth):
            spread = left_out.std().clamp_min(1e-6)
            link = fit_glm(left_out / spread, y, target, weights, 1.0, None, LINK_STEPS)
            loss = float(target.loss(link.logits(left_out / spread)[:, 0], y))
            found.append((loss, factors, dual @ link.weight[:, 0] / spread, link.bias))
    _, factors, dual, bias = min(found, key=lambda one: one[0])
    weight = replace(design, scales=tuple((factors / scales).tolist())).T @ dual
    return Linear(weight[:, None], bias - (design @ weight).mean(0))


def _ridges(gram: torch.Tensor, truth: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """For each penalty, the dual weights and the leave-one-out predictions of centred `truth`."""
    values, vectors = torch.linalg.eigh(gram - gram.mean(0) - gram.mean(1, True) + gram.mean())
    values, projected = values.clamp_min(0), vectors.T @ truth
    for penalty in PENALTIES:
        inverse = 1 / (values + penalty * values.mean().clamp_min(1e-12))
        dual, kept = vectors @ (inverse[:, None] * projected), values * inverse
        leverage = vectors.square() @ kept + 1 / len(truth)
        misses = (truth - vectors @ (kept[:, None] * projected)) / (1 - leverage)[:, None]
        yield dual - dual.mean(0), truth - misses
