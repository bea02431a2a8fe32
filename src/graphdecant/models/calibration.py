"""Temperature scaling (Guo et al. 2017, "On Calibration of Modern Neural Networks")."""

import numpy as np
import torch

LOG_RANGE = 7.0


def fit_temperature(logits: torch.Tensor, truth: np.ndarray) -> float:
    """The T for which softmax(logits / T) has the least cross-entropy.

    As in Platt scaling, n nodes vouch for a label only with (n + 1) / (n + 2), so that a few
    nodes, all predicted rightly, do not make the model certain.
    """
    values = logits.detach().cpu().double()
    own = values[np.arange(len(truth)), truth.astype(np.int64)]
    others = (values.sum(1) - own) / max(values.shape[1] - 1, 1)
    wanted = (own + (others - own) / (len(truth) + 2)).mean()
    low, high = -LOG_RANGE, LOG_RANGE
    for _ in range(24):  # the loss is convex in 1 / T, so bisect on its slope
        middle = (low + high) / 2
        expected = ((values * np.exp(-middle)).softmax(1) * values).sum(1).mean()
        low, high = (middle, high) if expected > wanted else (low, middle)
    return float(np.exp((low + high) / 2))
