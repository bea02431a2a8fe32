"""Temperature scaling (Guo et al. 2017, "On Calibration of Modern Neural Networks")."""

from collections.abc import Callable

import numpy as np
import torch

PRIOR_PRECISION = 0.5
MAX_STEPS = 12
TOLERANCE = 0.03
"""Of the last step, relative. Newton's error after it is about its square."""


def fit_temperature(
    logits: torch.Tensor, y: torch.Tensor, sample_weight: torch.Tensor | None = None
) -> float:
    """The T for which softmax(logits / T) has the least cross-entropy on the class numbers `y`.

    As in Platt scaling, n nodes vouch for a label only with (n + 1) / (n + 2), so that a few
    nodes, all predicted rightly, do not make the model certain.
    """
    count, classes = logits.shape
    weight = logits.new_ones(count) if sample_weight is None else sample_weight
    weight = weight / weight.sum()
    margins = logits.detach().T.contiguous()  # a softmax along few classes is not vectorised
    margins = margins - margins.gather(0, y[None])
    means = margins.mean(0)
    spread = float(weight @ (margins - means).square_().mean(0).sqrt_())
    if not spread > 0:
        return 1.0
    wanted = float(weight @ means) * classes / (classes - 1) / (count + 2)
    factor = 1 / spread
    for _ in range(MAX_STEPS):  # the loss is convex in 1 / T; steps are held to a factor of 3
        weighted = (margins * factor).softmax(0).mul_(margins)
        expected = weighted.sum(0)
        curvature = float(weight @ (weighted.mul_(margins).sum(0) - expected.square()))
        step = (float(weight @ expected) - wanted) / max(curvature, 1e-12 * spread**2)
        factor = min(max(factor - step, factor / 3), factor * 3)
        if abs(step) < TOLERANCE * factor:
            break
    return 1 / factor


@torch.enable_grad()
def fit_affine(
    outputs: torch.Tensor, loss: Callable[[torch.Tensor], torch.Tensor]
) -> tuple[float, torch.Tensor]:
    """The factor, and an offset for each column, with the least `loss(factor · outputs + offsets)`.

    The loss is a sum over rows. The offsets and the factor's logarithm have a normal prior, which
    matters where rows are few.
    """
    from scipy.optimize import minimize  # torch's L-BFGS would import its compiler

    outputs = outputs.detach()

    def objective(at: np.ndarray) -> tuple[float, np.ndarray]:
        point = outputs.new_tensor(at).requires_grad_()
        total = loss(outputs * point[0].exp() + point[1:]) + PRIOR_PRECISION * point @ point / 2
        (gradient,) = torch.autograd.grad(mean := total / len(outputs), point)
        return float(mean.detach()), gradient.cpu().double().numpy()

    start, options = np.zeros(1 + outputs.shape[1]), {"maxiter": 50, "gtol": 1e-7}
    found = minimize(objective, start, method="L-BFGS-B", jac=True, options=options).x
    return float(np.exp(found[0])), outputs.new_tensor(found[1:])
