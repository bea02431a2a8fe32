"""Concentrating a classifier on the features that matter most."""

import torch

from graphdecant.kernels.logistic import Linear
from graphdecant.probes.judge import Judge
from graphdecant.probes.linear import Probe, smoothed
from graphdecant.task import Task

DROPPED_SHARES = (0.0, 0.5, 0.75, 0.88, 0.94)
NODES_A_CLASS = 10
BLUNT_WEIGHT = 0.3
"""How much the model that learns only signs counts, beside one that learns the weights."""


def focused(task: Task, probe: Probe) -> Linear:
    """The classifier with its weakest features shrunk away, as far as that pays on validation.

    Adam moves all of a linear model's weights at one pace, so a model such as SGC learns faint
    weights as if they were strong. Weights of zero it leaves alone.
    """
    judge = Judge.of(task)
    held_out = smoothed(task, task.validation).rows(judge.nodes)
    wanted = probe.validation_logits

    def realigned(weight: torch.Tensor) -> tuple[float, Linear]:
        """`weight` with the probe's scales and offsets of the classes, by least squares."""
        logits = held_out @ weight
        centred = (logits - logits.mean(0)).double()
        inverse = torch.linalg.pinv(centred.T @ centred, rtol=1e-8, hermitian=True)
        mix = (inverse @ (centred.T @ wanted.double())).float()
        bias = wanted.mean(0) - logits.mean(0) @ mix
        return judge.score(logits @ mix + bias), Linear((weight @ mix)[:, None], bias[None])

    weight = probe.model.weight[:, 0] - probe.model.weight[:, 0].mean(1, keepdim=True)
    if len(judge.nodes) < NODES_A_CLASS * task.num_classes or len(weight) < 8 * task.num_classes:
        return probe.model  # too few nodes to realign on, or too few features to spare any
    strength = weight.norm(dim=1, keepdim=True).clamp_min(1e-12)
    best_merit, best = -torch.inf, probe.model
    for share in DROPPED_SHARES:
        shrunk = weight * (1 - strength.quantile(share) / strength).clamp_min(0)
        score, model = realigned(shrunk)
        merit = score + BLUNT_WEIGHT * realigned(shrunk.sign())[0]
        if merit <= best_merit:
            break
        best_merit, best = merit, model
    return best
