"""Finding and mending wrong training labels."""

from typing import NamedTuple

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.propagation import TWO_HOPS
from graphdecant._ops.tensors import tensor
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import Probe, cross_fitted_logits, fit_probe, relabelled
from graphdecant.teachers.validation import Validator, affordable, sample_below

ROUNDS = 2
MIN_SUSPECTS = 0.02
MANY_SUSPECTS = 0.1
SURE = 0.7
EM_ROWS = 30_000


def class_probabilities(task: Task, probe: Probe) -> torch.Tensor:
    """Probabilities of each node's true class, none fitted to that node's own training label."""
    sharpness = Validator.of(task).sharpness_despite_flips(probe.validation_logits)
    return cross_fitted_logits(task, probe, TWO_HOPS, sharpness, lambda rows: rows.softmax(1))


class LabelVerdicts(NamedTuple):
    """For each node asked about: its likeliest true class, the chance that its label is right,
    and how sure the classifier was before it saw that label."""

    likeliest: np.ndarray
    right: np.ndarray
    sureness: np.ndarray


def score_labels(
    probabilities: torch.Tensor, nodes: np.ndarray, given: np.ndarray
) -> LabelVerdicts:
    """What the `given` labels of `nodes` are worth. `probabilities` has a row for every node."""
    classes, device = probabilities.shape[1], probabilities.device

    def read(chosen: slice | np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return probabilities[tensor(nodes[chosen], device)], tensor(given[chosen], device)

    labelled_as = _confusion(*read(sample_below(len(nodes), affordable(EM_ROWS, classes), 0)))

    def judged(block: slice) -> tuple[np.ndarray, ...]:
        own, labels = read(block)
        posterior = _posterior(own, labels, labelled_as)
        found = posterior.argmax(1), posterior.gather(1, labels[:, None])[:, 0], own.amax(1)
        return tuple(part.cpu().numpy() for part in found)

    return LabelVerdicts(*map_blocks(judged, row_blocks(len(nodes), 4 * classes, device)))


def _posterior(
    probabilities: torch.Tensor, given: torch.Tensor, labelled_as: torch.Tensor
) -> torch.Tensor:
    """The chance of each true class once the `given` label is known too."""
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
    """The task with its unlikely training labels replaced, and how many those were."""
    nodes = np.flatnonzero(task.graph.train_mask)
    given = task.graph.y[nodes]
    best, probe = task, fit_probe(task)
    for _ in range(ROUNDS):
        likeliest, _, sureness = score_labels(class_probabilities(best, probe), nodes, given)
        emptied = np.bincount(likeliest, minlength=task.num_classes) == 0
        while emptied.any():  # every class keeps its training nodes rather than none
            likeliest = np.where(emptied[given], given, likeliest)
            emptied = np.bincount(likeliest, minlength=task.num_classes) == 0
        if np.mean(likeliest != best.graph.y[nodes]) < MIN_SUSPECTS:
            break
        y = np.full(task.graph.num_nodes, -1)
        y[nodes] = likeliest
        trial = relabelled(task, y)
        trial_probe = fit_probe(trial)
        # A probe can shrug off wrong labels that other learners would not, so where it is sure of
        # many, it is enough that validation does not lose.
        evident = np.mean(likeliest != given) > MANY_SUSPECTS and sureness.mean() > SURE
        if trial_probe.score < probe.score + (-1 if evident else 1) * Validator.of(task).resolution:
            break
        best, probe = trial, trial_probe
    return best, int((best.graph.y[nodes] != given).sum())
