"""Ridge regression, or a logistic regression for each tag, on a design known by its products."""

import numpy as np
import torch
from scipy.optimize import minimize

from graphdecant._ops.logistic import Design, Linear
from graphdecant.data.target import Target


def fit_glm(
    design: Design,
    y: torch.Tensor,
    target: Target,
    row_weights: torch.Tensor,
    penalty: float,
    start: Linear | None,
    steps: int,
) -> Linear:
    """For each row w of `row_weights`, minimise Σ_i w_i · loss_i + penalty · ‖W‖² / 2."""
    (rows, width), truth = design.shape, target.columns(y)
    weights, shape = row_weights.T[:, :, None], (width + 1, len(row_weights), target.num_outputs)
    mean = (design.T @ truth.new_full((rows, 1), 1 / rows))[:, 0]  # centring speeds the descent

    def model(flat: np.ndarray) -> Linear:
        found = truth.new_tensor(flat).view(shape)
        return Linear(found[:-1], found[-1] - torch.tensordot(mean, found[:-1], 1))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        linear = model(flat)
        outputs = linear.logits(design)
        losses = torch.stack([target.losses(own, y) for own in outputs.unbind(1)])
        loss = (losses * row_weights).sum(
            dtype=torch.float64
        ) + penalty * linear.weight.square().sum() / 2
        residuals = torch.stack([target.gradients(own, y) for own in outputs.unbind(1)], 1)
        residuals = (residuals * weights).flatten(1)
        total = residuals.sum(0, keepdim=True)
        gradient = design.T @ residuals - mean[:, None] * total + penalty * linear.weight.flatten(1)
        return float(loss), torch.cat([gradient, total]).cpu().double().numpy().ravel()

    first = truth.new_zeros(shape)
    if start is not None:
        first[:-1], first[-1] = start.weight, start.bias + torch.tensordot(mean, start.weight, 1)
    options = {"maxiter": steps, "ftol": 1e-6}
    flat = first.cpu().double().numpy().ravel()
    return model(minimize(objective, flat, jac=True, method="L-BFGS-B", options=options).x)
