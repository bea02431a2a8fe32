"""A few perceptrons on the table, trained as one batch and averaged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import silu

from graphdecant._ops.adam import Adam
from graphdecant._utils.types import State
from graphdecant.data.target import Target
from graphdecant.models.auto.examples import Examples

BATCH = 256
LEARNING_RATE = 0.006
WEIGHT_DECAY = 0.1
MAX_STEPS = 2000
MAX_COPIES = 4
MAX_WORK = 150_000
"""The weights of all copies together."""
CHECK_EVERY = 40
"""Steps between two looks at validation, and about how many the weights are averaged over."""
PATIENCE = 4
WITHOUT_LABELS = 0.3
"""The share of the rows that are shown with no label around them, as another graph's will be."""
MAX_DEVIATIONS = 6.0
COMPONENT_DROPOUT = 0.5


@dataclass(frozen=True)
class Perceptrons:
    """Two hidden layers and a linear skip. Each parameter's first axis runs over the copies."""

    centre: torch.Tensor
    factor: torch.Tensor
    parameters: list[torch.Tensor]

    def state(self) -> State:
        return {"tensors": [self.centre, self.factor, *self.parameters]}

    @classmethod
    def from_state(cls, state: State) -> Perceptrons:
        centre, factor, *parameters = map(torch.tensor, state["tensors"])
        return cls(centre, factor, parameters)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        """Columns that are missing at the end count as zeros."""
        rows = torch.nn.functional.pad(rows, (0, len(self.centre) - rows.shape[1]))
        return self.each(self.standardised(rows).expand(len(self.parameters[0]), -1, -1)).mean(0)

    def standardised(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows - self.centre).mul_(self.factor).clamp_(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def each(self, inputs: torch.Tensor) -> torch.Tensor:
        first, bias1, second, bias2, head, bias3, skip = self.parameters
        hidden = silu(bias2.baddbmm(silu(bias1.baddbmm(inputs, first)), second))
        return bias3.baddbmm(hidden, head).baddbmm(inputs, skip)


def fit_perceptrons(
    training: Examples,
    validation: Examples,
    label_columns: int,
    components: list[slice],
    target: Target,
    hidden: int,
    epochs: int,
    seed: int,
) -> tuple[Perceptrons, int]:
    """The running average of the weights at the least validation loss, and its epoch.

    Each of `components` is a block of principal components. It gets one scale, so that its faint
    directions stay faint, and dropout.
    """
    generator, (count, width) = torch.Generator().manual_seed(seed), training.rows.shape
    outputs, batch = target.num_outputs, min(BATCH, count)
    size = (width + outputs) * hidden + hidden**2 + width * outputs
    copies = int(np.clip(MAX_WORK // size, 1, MAX_COPIES))
    parameters = []
    for shape in ((width, hidden), (hidden, hidden), (hidden, outputs)):
        start = (2 * torch.rand(copies, *shape, generator=generator) - 1) * shape[0] ** -0.5
        parameters += [start, torch.zeros(copies, 1, shape[1])]
    parameters.append(torch.zeros(copies, width, outputs))
    spread, centre = torch.std_mean(training.rows, 0, correction=0)
    labels = slice(width - label_columns, None)
    own = width - sum(block.stop - block.start for block in components)
    size_of, rates = torch.full((width,), min(1.0, 6 / own**0.5)), torch.zeros(width)
    for block in components:
        spread[block] = spread[block].square().mean().sqrt()
        size_of[block], rates[block] = min(1, 6 / width**0.5), COMPONENT_DROPOUT
    factor = torch.where(spread > 1e-6, spread.reciprocal() * size_of, 0)
    average = Perceptrons(centre, factor, [p.clone() for p in parameters])
    current = Perceptrons(centre, factor, [p.requires_grad_() for p in parameters])
    optimiser = Adam(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, decoupled=True)
    inputs, weight = current.standardised(training.rows), target.sample_weight(training.y)
    unlabelled = current.standardised(torch.zeros(width))[labels]
    steps = min(MAX_STEPS, -(-epochs * count // batch))
    every = int(np.clip(2 * count // batch, 8, CHECK_EVERY))
    best, least, best_step = average, np.inf, 0
    for step in range(1, steps + 1):
        rows = torch.randint(count, (copies * batch,), generator=generator)
        shown = inputs.index_select(0, rows).view(copies, batch, width)
        if components:
            shown *= (torch.rand(batch, width, generator=generator) >= rates) / (1 - rates)
        shown[:, : int(WITHOUT_LABELS * batch), labels] = unlabelled
        loss = target.loss(current.each(shown).flatten(0, 1), training.y[rows], weight[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        for mean, parameter in zip(average.parameters, parameters, strict=True):
            mean.lerp_(parameter.data, max(0.5 / every, 4 / (step + 3)))
        if step % every and step < steps:
            continue
        if (held_out := float(target.loss(average(validation.rows), validation.y))) < least:
            best = Perceptrons(centre, factor, [p.clone() for p in average.parameters])
            least, best_step = held_out, step
        elif step - best_step >= PATIENCE * every:
            break
    return best, -(-best_step * batch // count)
