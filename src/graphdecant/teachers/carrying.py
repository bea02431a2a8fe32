"""Placing a few labelled points so that training on them gives a chosen linear classifier."""

from typing import NamedTuple

import numpy as np
import torch

from graphdecant._ops.adam import Adam
from graphdecant._ops.logistic import Design, Linear
from graphdecant.teachers.validation import Validator

LEAN = 0.2
MAX_CONDITION = 1.6
MARGIN_CONDITION = 3.0
MAX_RADIUS = 0.5
TOLERANCE = 0.01
MAX_DIRECTIONS = 16
TRIAL_STEPS = 200
TRIAL_POINTS_A_CLASS = 5
MAX_TRIAL_WORK = 3_000_000


class Placement(NamedTuple):
    """`radius`: the distance of a class's points from where all classes meet. `variety`: how much
    of the data's other variation they show. `focus`: the power of a feature's weight by which they
    favour it, at some cost in exactness."""

    radius: float
    variety: float = 1.0
    focus: float = 0.0


PLACEMENTS = (Placement(0.4), Placement(1.0), Placement(0.15, 0.3), Placement(0.025, 0.01, 0.4))
"""In order of preference: strong weight decay flattens the near ones, so they must gain."""


class Anchors(NamedTuple):
    """`counts[k]` points go around `places[k]`, repeating after `periods[k]`. Anchors that face
    each other share a period: a network would take unlike offsets for a sign of the class."""

    places: torch.Tensor
    counts: np.ndarray
    periods: np.ndarray


class Carrier:
    """Points at which one class leads all others, under the teacher, by one common margin.

    If the teacher's weights span classes − 1 dimensions, the widest-margin classifier of such
    points is the teacher. A network agrees with it if the weights are about as strong in each of
    these (`is_round`), and strays far if they differ widely (`is_skewed`). Outside that span, every
    class gets the same offsets: the data's mean and main directions, at their real size, which a
    model thus learns to ignore.
    """

    def __init__(self, teacher: Linear, data: Design, seed: int) -> None:
        self.weight = teacher.weight[:, 0] - teacher.weight[:, 0].mean(1, keepdim=True)
        self.bias = teacher.bias
        self.inverse = torch.linalg.pinv(self.weight, rtol=1e-4)
        spreads = torch.linalg.svdvals(self.weight)[: self.weight.shape[1] - 1]
        spans = len(spreads) == self.weight.shape[1] - 1 and bool(
            (spreads > 1e-4 * spreads[:1]).all()
        )
        self.is_round = spans and bool((spreads * MAX_CONDITION >= spreads[:1]).all())
        self.is_skewed = not spans or bool((spreads * MARGIN_CONDITION < spreads[:1]).any())
        self.generator = torch.Generator().manual_seed(seed)
        count = data.shape[0]
        self.mean = self._outside(data.T @ self.bias.new_full((count, 1), 1 / count)).T
        self.directions = self._main_directions(data)

    def _outside(self, columns: torch.Tensor) -> torch.Tensor:
        return columns - self.weight @ (self.inverse @ columns)

    def _main_directions(self, data: Design) -> torch.Tensor:
        """Principal directions unseen by the teacher, as rows as long as the data's spread."""
        count, width = data.shape
        basis = torch.randn(width, min(MAX_DIRECTIONS, width, count), generator=self.generator)
        basis = start = basis.to(self.bias.device)
        for _ in range(3):
            scores = data @ self._outside(basis)
            scores = torch.linalg.qr(scores - scores.mean(0)).Q
            basis = self._outside(data.T @ (scores - scores.mean(0)))
        directions, spreads, _ = torch.linalg.svd(basis, full_matrices=False)
        # The sign that an SVD gives can turn on the last bit, and so on the number of threads.
        spreads = spreads.copysign(start[:, 0] @ directions)
        return (directions * spreads).T / count**0.5

    def points(self, counts: np.ndarray, placement: Placement) -> torch.Tensor:
        """counts[k] points for each class k, class after class."""
        inverse = self.inverse
        if placement.focus:
            root = self.weight.norm(dim=1) ** (placement.focus / 2)
            inverse = torch.linalg.pinv(root[:, None] * self.weight, rtol=1e-4) * root
        # A model leans towards a class with more points by about the log of their number.
        logits = np.eye(len(counts)) + LEAN * (np.log(counts) - np.log(counts).mean())
        margin = placement.radius / inverse.norm(dim=1).median().clamp_min(1e-12)
        anchors = (margin * inverse.new_tensor(logits) - self.bias) @ inverse
        return self._around_classes(anchors, counts, placement.variety)

    def templates(self, counts: np.ndarray, data: Design) -> torch.Tensor:
        """Points near the direction of their class's weights, for a skewed teacher.

        A ReLU network gives each class a unit that points at that class's points, turned a little
        away from the others'. Taking the root of the weights' singular values allows for the turn.
        """
        left, spreads, right = torch.linalg.svd(self.weight, full_matrices=False)
        spanned = spreads > 1e-4 * spreads[0]
        rays = ((left * (spreads.sqrt() * spanned)) @ right).T
        rays /= (rays * self.weight.T).sum(1, keepdim=True).clamp_min(1e-12)
        seen = data @ (left * spanned)
        radius = (seen - seen.mean(0)).norm(dim=1).median().clamp(max=MAX_RADIUS)
        rays *= radius / rays.norm(dim=1).median().clamp_min(1e-12)
        return self._around_classes(rays - self.bias @ self.inverse, counts, 1.0)

    def _around_classes(
        self, anchors: torch.Tensor, counts: np.ndarray, variety: float
    ) -> torch.Tensor:
        periods = np.minimum(counts, int(np.median(counts)))
        return self.around(Anchors(anchors + variety * self.mean, counts, periods), variety)

    def around(self, anchors: Anchors, variety: float) -> torch.Tensor:
        """Points that differ from their anchor only in what the teacher does not see."""
        places, counts, periods = anchors
        anchor = np.repeat(np.arange(len(counts)), counts)
        turn = (np.arange(len(anchor)) - (np.cumsum(counts) - counts)[anchor]) % periods[anchor]
        # Cosines of rising frequency: uncorrelated, with mean 0 and variance 1 over a period.
        frequency = np.arange(1, len(self.directions) + 1)
        waves = 2**0.5 * np.cos(np.pi * ((turn + 0.5) / periods[anchor])[:, None] * frequency)
        waves *= frequency < periods[anchor, None]
        return places[anchor] + variety * places.new_tensor(waves) @ self.directions

    def best_placement(
        self, counts: np.ndarray, held_out: Design, validator: Validator
    ) -> Placement:
        """The placement from which a linear model, trained the usual way, validates best.

        A short run of Adam does not reach the widest margin. Far points are separated before the
        weights take shape, and near ones need a larger bias than it can learn.
        """
        width, classes = self.weight.shape
        if width * classes**2 > MAX_TRIAL_WORK:
            return PLACEMENTS[0]
        counts = np.ceil(counts * min(1, TRIAL_POINTS_A_CLASS / counts.mean())).astype(int)
        points = torch.cat([self.points(counts, placement) for placement in PLACEMENTS])
        points = points.view(len(PLACEMENTS), -1, width)
        start = (2 * torch.rand(classes, width, generator=self.generator) - 1) / width**0.5
        starts = [start.repeat(len(points), 1, 1), torch.zeros(len(points), classes, 1)]
        optimiser = Adam.of(starts, points.device)
        weight, bias = optimiser.values
        truth, transposed = (
            points.new_tensor(np.eye(classes).repeat(counts, 1)),
            points.mT.contiguous(),
        )
        for _ in range(TRIAL_STEPS):
            errors = (
                torch.baddbmm(bias, weight, transposed).softmax(1).sub_(truth).div_(counts.sum())
            )
            optimiser.step([errors @ points, errors.sum(2, keepdim=True)], 0.01, 5e-4)
        logits = (held_out @ weight.flatten(0, 1).T + bias.flatten()).chunk(len(points), 1)
        scores = np.array([validator.score(part) for part in logits])
        return PLACEMENTS[np.argmax(scores >= scores.max() - TOLERANCE - validator.resolution)]
