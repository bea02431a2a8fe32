"""Extending few labels to the unlabelled nodes that can be trusted."""

import numpy as np
import torch

from graphdecant.elu.influence import spread_labels
from graphdecant.kernels.smoothing import NO_HOPS, PAGERANK, TWO_HOPS
from graphdecant.probes.judge import Judge
from graphdecant.probes.linear import (
    Probe,
    fit_probe,
    relabelled,
    smoothed,
    step_of,
)
from graphdecant.task import Task

ENOUGH_LABELS_A_CLASS = 500
CONFIDENT_SHARE = 0.6
ROUNDS = 2


def extend_labels(task: Task) -> Task:
    """The task with labels on more nodes, if few are labelled and validation gains by it.

    A guide predicts every node from far-reaching propagation. Its predictions become labels on
    the ELU set (where label propagation agrees), on the most confident nodes, or on all nodes.
    """
    taught = task.graph.training_labels
    few = min(task.graph.num_nodes / 3, ENOUGH_LABELS_A_CLASS * task.num_classes)
    if task.graph.train_mask.sum() > few:
        return task
    best, guides = task, [fit_probe(task, hops) for hops in (TWO_HOPS, NO_HOPS, PAGERANK)]
    for _ in range(ROUNDS):
        guidance = _best_guidance(task, guides).softmax(1).max(1)
        confidence, predicted = (part.cpu().numpy() for part in guidance)
        trials = [
            relabelled(task, np.where(trusted & (taught < 0), predicted, taught))
            for trusted in _trusted_sets(task, confidence, predicted)
        ]
        leader = max([best, *trials], key=lambda trial: fit_probe(trial).score)
        if leader is best:
            break
        best, guides = leader, [fit_probe(leader)]
    return best


def _best_guidance(task: Task, guides: list[Probe]) -> torch.Tensor:
    """Calibrated logits for all nodes, from the guide that validates best once propagated."""
    judge = Judge.of(task)
    held_out = smoothed(task, task.validation, PAGERANK).rows(judge.nodes)
    guide = max(guides, key=lambda guide: judge.score(guide.logits(held_out)))
    everywhere = smoothed(task, task.graph, PAGERANK).rows()
    return guide.logits(everywhere) * judge.sharpness(guide.logits(held_out))


def _trusted_sets(task: Task, confidence: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    taught = task.graph.training_labels
    reach, label = spread_labels(step_of(task, task.graph), taught, task.num_classes, 5).max(1)
    elu_set = (reach > 0).cpu().numpy() & (label.cpu().numpy() == predicted)
    counts = np.bincount(predicted)
    rank = np.empty_like(predicted)
    rank[np.lexsort((-confidence, predicted))] = np.arange(len(predicted))
    confident = rank - (np.cumsum(counts) - counts)[predicted] < CONFIDENT_SHARE * counts[predicted]
    return [elu_set, confident, np.ones_like(confident)]
