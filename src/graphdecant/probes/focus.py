"""Concentrating a classifier on the features that matter most."""

import torch

from graphdecant.kernels.logistic import Linear
from graphdecant.probes.judge import Judge
from graphdecant.probes.linear import Probe, smoothed
from graphdecant.task import Task

DROPPED_SHARES = (0.5, 0.75, 0.88)
TOLERANCE = 0.004


def focused(task: Task, probe: Probe) -> Linear:
    """The classifier with its weakest features shrunk away, as far as validation allows.

    Adam moves all of a linear model's weights at one pace, so a model such as SGC learns faint
    weights as if they were strong. Weights of zero it leaves alone.
    """
    judge, best = Judge.of(task), probe.model
    held_out = smoothed(task, task.validation).rows(judge.nodes)
    weight = best.weight[:, 0] - best.weight[:, 0].mean(1, keepdim=True)
    strength = weight.norm(dim=1, keepdim=True).clamp_min(1e-12)
    wanted = probe.validation_logits
    for share in DROPPED_SHARES:
        shrunk = weight * (1 - strength.quantile(share) / strength).clamp_min(0)
        logits = held_out @ shrunk
        # Shrinking changes the classes' scales and offsets; least squares restores the probe's.
        centred = (logits - logits.mean(0)).double()
        inverse = torch.linalg.pinv(centred.T @ centred, rtol=1e-8, hermitian=True)
        mix = (inverse @ (centred.T @ wanted.double())).float()
        bias = wanted.mean(0) - logits.mean(0) @ mix
        if judge.score(logits @ mix + bias) < probe.score - TOLERANCE:
            break
        best = Linear((shrunk @ mix)[:, None], bias[None])
    return best
