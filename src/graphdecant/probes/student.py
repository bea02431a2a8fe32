"""A small network that shows how well a set of condensed nodes teaches."""

import torch
from torch.nn.functional import one_hot
from torch.optim.adam import adam

from graphdecant.kernels.logistic import Design

HIDDEN = 64
STEPS = 80
BATCH_ROWS = 512


def student_logits(
    x: torch.Tensor, labels: torch.Tensor, num_classes: int, held_out: Design, seed: int
) -> torch.Tensor:
    """Logits on `held_out` of a two-layer perceptron trained on `x`."""
    basis = None
    if x.shape[1] > len(x):  # weight decay leaves nothing outside the rows' span
        basis = torch.linalg.qr(x.T).Q
        x = x @ basis
    generator = torch.Generator().manual_seed(seed)
    shapes = [(x.shape[1], HIDDEN), (HIDDEN,), (HIDDEN, num_classes), (num_classes,)]
    weights = [(0.05 * torch.randn(shape, generator=generator)).to(x.device) for shape in shapes]
    first, first_bias, second, second_bias = weights
    means, variances = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    stride = -(-len(x) // BATCH_ROWS)
    for step in range(STEPS):
        rows, truth = x[step % stride :: stride], labels[step % stride :: stride]
        hidden = torch.addmm(first_bias, rows, first).relu_()
        chances = torch.addmm(second_bias, hidden, second).softmax(1)
        outer = chances.sub_(one_hot(truth, num_classes)).div_(len(rows))
        inner = (outer @ second.T).mul_(hidden > 0)
        gradients = [rows.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)]
        # The functional form, because building an optimiser imports torch's compiler (2 s).
        adam(
            weights, gradients, means, variances, [], counts, fused=x.is_cpu, amsgrad=False,
            beta1=0.8, beta2=0.99, lr=0.04, weight_decay=5e-4, eps=1e-8, maximize=False,
        )  # fmt: skip
    hidden = held_out @ (first if basis is None else basis @ first)
    return torch.addmm(second_bias, hidden.add_(first_bias).relu_(), second)
