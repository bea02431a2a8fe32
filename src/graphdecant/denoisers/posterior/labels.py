"""Finding and mending wrong training labels."""

from typing import NamedTuple

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.propagation import TWO_HOPS
from graphdecant._ops.tensors import tensor
from graphdecant.data.review import confirmed_labels
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import Probe, Smoothing, cross_fitted_logits, fit_probe, relabelled
from graphdecant.teachers.paths import choose_layout
from graphdecant.teachers.validation import Validator, row_limit_for, sample_indices

ROUNDS = 2
"""The second round is fitted to mended labels, and finds flips that misled the first."""
MIN_SUSPECTS = 0.02
"""A smaller share of the labels is not worth another fit."""
MANY_SUSPECTS = 0.1
"""No clean graph that is easy to predict has this share of suspects."""
MIN_GAP_ERRORS = 4.5
"""Standard errors by which training labels must be missed more often than validation labels.
The latter have a small lead anyway: they chose the model, and its folds saw fewer labels."""
MIN_PLATEAU = 0.72
"""Under random flips, `_plateau` is 0.75 to 1. On outcomes that are hard to predict, 0.3 to 0.7."""
EM_ROWS = 30_000
"""Labels from which the rates of mistakes are estimated."""


def label_hops(task: Task) -> Smoothing:
    """What the probe reads that judges the labels."""
    return choose_layout(task) if task.graph.is_relational else TWO_HOPS


def class_probabilities(task: Task, probe: Probe, hops: Smoothing = TWO_HOPS) -> torch.Tensor:
    """Probabilities of each node's true class, none fitted to that node's own training label."""
    inverse_temperature = Validator.of(task).robust_inverse_temperature(probe.validation_logits)
    return cross_fitted_logits(task, probe, hops, inverse_temperature, lambda rows: rows.softmax(1))


class LabelScores(NamedTuple):
    """For each node asked about: its likeliest true class, the probability that its label is
    right, and the classifier's prediction and confidence before it saw that label."""

    likeliest: np.ndarray
    right: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray


def score_labels(probabilities: torch.Tensor, nodes: np.ndarray, given: np.ndarray) -> LabelScores:
    """What the `given` labels of `nodes` are worth. `probabilities` has a row for every node."""
    classes, device = probabilities.shape[1], probabilities.device

    def read(chosen: slice | np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return probabilities[tensor(nodes[chosen], device)], tensor(given[chosen], device)

    labelled_as = _confusion(*read(sample_indices(len(nodes), row_limit_for(EM_ROWS, classes), 0)))

    def scored(block: slice) -> tuple[np.ndarray, ...]:
        own, labels = read(block)
        posterior = _posterior(own, labels, labelled_as)
        right = posterior.gather(1, labels[:, None])[:, 0]
        found = posterior.argmax(1), right, own.argmax(1), own.amax(1)
        return tuple(part.cpu().numpy() for part in found)

    return LabelScores(*map_blocks(scored, row_blocks(len(nodes), 4 * classes, device)))


def _posterior(
    probabilities: torch.Tensor, given: torch.Tensor, labelled_as: torch.Tensor
) -> torch.Tensor:
    """The probability of each true class once the `given` label is known too."""
    posterior = (probabilities + 0.01 / probabilities.shape[1]).mul_(
        labelled_as.index_select(0, given)
    )
    return posterior.div_(posterior.sum(1, keepdim=True))


def _confusion(probabilities: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """The rate at which each class (a column) is labelled as each other one, by EM."""
    classes = probabilities.shape[1]
    labelled_as = 0.1 / classes + 0.9 * torch.eye(classes, device=probabilities.device)
    for _ in range(11):
        posterior = _posterior(probabilities, given, labelled_as)
        counts = torch.zeros_like(labelled_as).index_add_(0, given, posterior)
        wrong_rate = 1 - counts.trace() / len(given)
        counts += wrong_rate * 10 / classes
        counts.diagonal().add_((1 - wrong_rate) * 10)
        labelled_as = counts / counts.sum(0)
    return labelled_as


def mend_labels(task: Task) -> tuple[Task, int]:
    """The task with its flipped training labels replaced, and how many those were.

    A label that is merely unlikely stays. It takes a sign of flips, and validation's consent.
    """
    nodes, validator = np.flatnonzero(task.graph.train_mask), Validator.of(task)
    given, held_out = task.graph.y[nodes], validator.labels.cpu().numpy()
    hops = label_hops(task)
    best, probe = task, fit_probe(task, hops)
    scores = score_labels(class_probabilities(task, probe, hops), nodes, given)
    predicted = probe.validation_logits.argmax(1).cpu().numpy()
    is_flipped = _gap(given, scores.predicted, held_out, predicted) > MIN_GAP_ERRORS or (
        np.mean(scores.likeliest != given) > MANY_SUSPECTS and _plateau(scores, given) > MIN_PLATEAU
    )
    for turn in range(ROUNDS if is_flipped else 0):
        if turn:
            scores = score_labels(class_probabilities(best, probe, hops), nodes, given)
        # Validation cannot speak for a class that it lacks, and no class loses all its nodes.
        is_free = np.isin(given, held_out) & ~confirmed_labels(task.graph)[nodes]
        likeliest = np.where(is_free, scores.likeliest, given)
        while (emptied := np.bincount(likeliest, minlength=task.num_classes) == 0).any():
            likeliest = np.where(emptied[given], given, likeliest)
        if np.mean(likeliest != best.graph.y[nodes]) < MIN_SUSPECTS:
            break
        y = np.full(task.graph.num_nodes, -1)
        y[nodes] = likeliest
        trial = relabelled(task, y)
        trial_probe = fit_probe(trial, hops)
        # A probe can shrug off wrong labels that other learners would not, so where there are
        # many, it is enough that validation does not lose.
        are_many = np.mean(likeliest != given) > MANY_SUSPECTS
        if trial_probe.score < probe.score + (-1 if are_many else 1) * validator.resolution:
            break
        best, probe = trial, trial_probe
    return best, int((best.graph.y[nodes] != given).sum())


def _gap(
    train: np.ndarray, train_predicted: np.ndarray, val: np.ndarray, val_predicted: np.ndarray
) -> float:
    """By how many standard errors training labels are missed more often than validation labels.

    Class by class (the Cochran-Mantel-Haenszel test), since the two may hold other mixes.
    """
    classes = int(train.max()) + 1
    train_count, val_count = (np.bincount(y, minlength=classes) for y in (train, val))
    val_hits = np.bincount(val, val == val_predicted, classes)
    count = train_count + val_count
    rate = (np.bincount(train, train == train_predicted, classes) + val_hits) / count
    variance = (train_count / count * val_count * rate * (1 - rate)).sum()
    return float((val_hits - rate * val_count).sum() / np.sqrt(variance + 1))


def _plateau(scores: LabelScores, given: np.ndarray) -> float:
    """Accuracy above guessing on the third most confident quarter of each predicted class, over
    that on the most confident half, less its standard error.

    Flips cap accuracy at one level however confident the model is. This shows even where the
    validation labels are flipped too.
    """
    order = np.lexsort((-scores.confidence, scores.predicted))
    predicted, counts = scores.predicted[order], np.bincount(scores.predicted)
    rank = (np.arange(len(order)) - (counts.cumsum() - counts)[predicted]) / counts[predicted]
    hits = predicted == given[order]
    confident, missed = (np.bincount(predicted, part & (rank < 0.5)) for part in (True, ~hits))
    # Flips hit every class. Misses in only some are a risky group, whose outcomes are real.
    if (missed < confident * missed.sum() / confident.sum() / 4)[confident >= 50].any():
        return 0.0
    lead = hits - (np.bincount(given) / len(given))[predicted]
    top, middle = lead[rank < 0.5], lead[(rank >= 0.5) & (rank < 0.75)]
    if len(middle) < 50 or top.mean() <= 0:  # fewer give a plateau by accident
        return 0.0
    return float((middle.mean() - middle.std() / len(middle) ** 0.5) / top.mean())
