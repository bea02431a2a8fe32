"""Finding and mending wrong training labels."""

import numpy as np
import torch

from graphdecant.kernels.tensors import tensor
from graphdecant.probes.judge import Judge
from graphdecant.probes.linear import Probe, cross_fitted_logits, fit_probe, relabelled
from graphdecant.task import Task

ROUNDS = 2
MIN_SUSPECTS = 0.02
MANY_SUSPECTS = 0.1
SURE = 0.7


def class_chances(task: Task, probe: Probe) -> torch.Tensor:
    """Probabilities of each node's true class, none fitted to that node's own training label."""
    sharpness = Judge.of(task).sharpness_despite_flips(probe.validation_logits)
    return (cross_fitted_logits(task, probe) * sharpness).softmax(1)


def label_posterior(chances: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """The chance of each true class once the `given` label is known too.

    The rates at which each class is labelled as each other one are estimated by EM.
    """
    classes = chances.shape[1]
    chances = 0.99 * chances + 0.01 / classes
    labelled_as = 0.1 / classes + 0.9 * torch.eye(classes, device=chances.device)
    for _ in range(12):
        posterior = chances * labelled_as[given]
        posterior /= posterior.sum(1, keepdim=True)
        counts = torch.zeros_like(labelled_as).index_add_(0, given, posterior)
        wrong_rate = 1 - counts.trace() / len(given)
        counts += wrong_rate * 10 / classes
        counts.diagonal().add_((1 - wrong_rate) * 10)
        labelled_as = counts / counts.sum(0)
    return posterior


def mend_labels(task: Task) -> tuple[Task, int]:
    """The task with its unlikely training labels replaced, and how many those were."""
    nodes = np.flatnonzero(task.graph.train_mask)
    given = task.graph.y[nodes]
    best, probe = task, fit_probe(task)
    for _ in range(ROUNDS):
        chances = class_chances(best, probe)[tensor(nodes, task.device)]
        likeliest = label_posterior(chances, tensor(given, task.device)).argmax(1).cpu().numpy()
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
        evident = np.mean(likeliest != given) > MANY_SUSPECTS and chances.amax(1).mean() > SURE
        if trial_probe.score < probe.score + (-1 if evident else 1) * Judge.of(task).resolution:
            break
        best, probe = trial, trial_probe
    return best, int((best.graph.y[nodes] != given).sum())
