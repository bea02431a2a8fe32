"""Choosing the network that learns best from a condensed graph."""

from collections.abc import Sequence

import torch

from graphdecant.models.base import Architecture
from graphdecant.models.trainer import Fitted, fit
from graphdecant.models.training_data import TrainingData

CLOSER = 0.5
"""Without validation, the second network must cut the first one's misfit to this share."""
MIN_MISFIT = 0.01


def pick_network(candidates: Sequence[Architecture], data: TrainingData) -> Fitted:
    """The best on validation. Without it, the first that can reproduce the soft labels."""
    if data.validation is not None:
        fits = [fit(architecture, data) for architecture in candidates]
        members = [{"name": f.network.config.name, "score": f.score} for f in fits]
        return max(fits, key=lambda fitted: fitted.score or 0.0)._replace(info={"members": members})
    best = fit(candidates[0], data)
    if not data.condensed or not data.graph.adjacency.nnz:
        return best  # without edges, nothing teaches a network what to make of neighbours
    least = _misfit(best, data)
    for architecture in candidates[1:2] if least > MIN_MISFIT else ():
        if _misfit(fitted := fit(architecture, data), data) < CLOSER * least:
            best = fitted
    return best


@torch.no_grad()
def _misfit(fitted: Fitted, data: TrainingData) -> float:
    """The training loss beyond that of the labels themselves."""
    ideal = data.target.inverse_link(data.target.columns(data.y_train))
    outputs = fitted.network.predict(data.graph, data.device, data.train_idx)
    return float(data.loss(outputs) - data.loss(ideal))
