"""A small network that shows how well a set of condensed nodes teaches."""

import torch
from torch.nn.functional import one_hot

from graphdecant._ops.adam import Adam
from graphdecant._ops.logistic import Design

HIDDEN = 64
STEPS = 100
BATCH_ROWS = 512


def student_logits(
    x: torch.Tensor,
    labels: torch.Tensor,
    num_classes: int,
    held_out: Design,
    seed: int,
    effort: int = 1,
) -> torch.Tensor:
    """Logits on `held_out` of a two-layer perceptron trained on `x`.

    `effort` multiplies its width and its steps, for points that lie close to a boundary.
    """
    width = HIDDEN * effort
    basis = None
    if x.shape[1] > len(x):  # weight decay leaves nothing outside the rows' span
        basis = torch.linalg.qr(x.T).Q
        x = x @ basis
    generator = torch.Generator().manual_seed(seed)
    shapes = [(x.shape[1], width), (width,), (width, num_classes), (num_classes,)]
    weights = [0.05 * torch.randn(shape, generator=generator) for shape in shapes]
    optimiser = Adam.of(weights, x.device)
    first, first_bias, second, second_bias = optimiser.values
    stride = -(-len(x) // BATCH_ROWS)
    for step in range(STEPS * effort):
        rows, truth = x[step % stride :: stride], labels[step % stride :: stride]
        hidden = torch.addmm(first_bias, rows, first).relu_()
        probabilities = torch.addmm(second_bias, hidden, second).softmax(1)
        outer = probabilities.sub_(one_hot(truth, num_classes)).div_(len(rows))
        inner = (outer @ second.T).mul_(hidden > 0)
        gradients = [rows.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)]
        optimiser.step(gradients, learning_rate=0.025 / effort, weight_decay=5e-4)
    hidden = held_out @ (first if basis is None else basis @ first)
    return torch.addmm(second_bias, hidden.add_(first_bias).relu_(), second)
