"""Extending few labels to the unlabelled nodes that can be trusted."""

import numpy as np
import torch

from graphdecant._ops.label_propagation import propagate_labels
from graphdecant._ops.propagation import NO_HOPS, PAGERANK, TWO_HOPS
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import (
    Probe,
    adjacency_of,
    fit_probe,
    relabelled,
    smoothed,
)
from graphdecant.teachers.validation import Validator

ENOUGH_LABELS_A_CLASS = 500
CONFIDENT_SHARE = 0.6
ROUNDS = 2


def has_few_labels(task: Task) -> bool:
    few = min(task.graph.num_nodes / 3, ENOUGH_LABELS_A_CLASS * task.num_classes)
    return task.target.task == "classification" and task.graph.train_mask.sum() <= few


def extend_labels(task: Task) -> Task:
    """The task with labels on more nodes, if few are labelled and validation gains by it.

    A guide predicts every node from far-reaching propagation. Its predictions become labels on
    the ELU set (where label propagation agrees), on the most confident nodes, or on all nodes.
    """
    if not has_few_labels(task) or task.graph.y_soft is not None:  # `y_soft` has every node
        return task
    return task.cached(extend_labels, lambda: _extended(task)) or task


def _extended(task: Task) -> Task | None:
    """None without a gain: a task in its own cache would never be freed."""
    given, features = task.graph.training_labels, smoothed(task, task.graph)
    # Each step of a fit to sparse features would take all of PageRank's hops.
    filters = (TWO_HOPS, NO_HOPS, PAGERANK)[
        : 3 if features.is_dense or not features.is_large else 2
    ]
    best, guides = task, [fit_probe(task, hops) for hops in filters]
    for _ in range(ROUNDS):
        confidence, predicted = _best_guidance(task, guides)
        trials = [
            relabelled(task, np.where(trusted & (given < 0), predicted, given))
            for trusted in _trusted_sets(task, confidence, predicted)
        ]
        leader = max([best, *trials], key=lambda trial: fit_probe(trial).score)
        if leader is best:
            break
        best, guides = leader, [fit_probe(leader)]
    return None if best is task else best


def _best_guidance(task: Task, guides: list[Probe]) -> tuple[np.ndarray, np.ndarray]:
    """Each node's confidence and class, by the guide that validates best once propagated."""
    validator, features = Validator.of(task), smoothed(task, task.validation, PAGERANK)
    logits = [
        features.times(validator.nodes, guide.model.weight[:, 0]) + guide.model.bias
        for guide in guides
    ]
    best = max(range(len(guides)), key=lambda guide: validator.score(logits[guide]))
    model, inverse_temperature = guides[best].model, validator.inverse_temperature(logits[best])

    def likeliest(_: slice, rows: torch.Tensor) -> tuple[np.ndarray, ...]:
        found = rows.add_(model.bias).mul_(inverse_temperature).softmax(1).max(1)
        return tuple(part.cpu().numpy() for part in found)

    return smoothed(task, task.graph, PAGERANK).map(model.weight[:, 0], likeliest)


def _trusted_sets(task: Task, confidence: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    def reached() -> tuple[torch.Tensor, torch.Tensor]:
        given = task.graph.training_labels
        return propagate_labels(adjacency_of(task, task.graph), given, task.num_classes, 5).max(1)

    reach, label = task.cached(propagate_labels, reached)
    elu_set = (reach > 0).cpu().numpy() & (label.cpu().numpy() == predicted)
    counts = np.bincount(predicted)
    rank = np.empty_like(predicted)
    rank[np.lexsort((-confidence, predicted))] = np.arange(len(predicted))
    confident = rank - (np.cumsum(counts) - counts)[predicted] < CONFIDENT_SHARE * counts[predicted]
    return [elu_set, confident, np.ones_like(confident)]
