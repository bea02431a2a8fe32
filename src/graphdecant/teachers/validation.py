"""Scoring logits on the validation nodes."""

import numpy as np
import torch

from graphdecant._ops.calibration import fit_temperature
from graphdecant._ops.tensors import tensor
from graphdecant.preprocessing.task import Task

MAX_NODES = 8000
RESOLUTION = 0.04
OFFSET_PULL = 5.0
MIN_GAIN = 0.01
"""The share of the loss that a more complex model must save."""


class Validator:
    """Scores candidates on (a sample of) the validation nodes; higher is better.

    A few hundred labels measure accuracy to about two points, too coarse to tell close candidates
    apart. The score is therefore the Brier score, at each candidate's best temperature.
    """

    def __init__(self, task: Task, most_nodes: int = MAX_NODES) -> None:
        limit = affordable(MAX_NODES, task.num_classes)
        nodes = sample(np.flatnonzero(task.validation.val_mask), limit, task.seed)
        self.nodes = sample(nodes, most_nodes, task.seed)
        self.labels = tensor(task.validation.y[self.nodes], task.device)
        weights = task.target.sample_weight(self.labels)
        self.weights = weights / weights.sum()
        # About the sampling error of the gap between two similar candidates.
        self.resolution = RESOLUTION / len(self.nodes) ** 0.5

    @classmethod
    def of(cls, task: Task) -> "Validator":
        return task.cached(Validator, lambda: cls(task))

    def score(self, logits: torch.Tensor) -> float:
        """Roughly an accuracy, for logits of shape `nodes` × classes."""
        return 1 - float(self.weights @ self._brier(logits)) / 1.5

    def guessing_score(self) -> float:
        """The score of giving every node the classes' rates."""
        rates = self.weights.new_zeros(int(self.labels.max()) + 1)
        return 1 - float(1 - rates.index_add_(0, self.labels, self.weights).square().sum()) / 1.5

    def is_clearly_better(self, logits: torch.Tensor, rival: torch.Tensor) -> bool:
        """By two standard errors of the paired difference, and by enough to matter."""
        losses = self._brier(rival)
        gains = losses - self._brier(logits)
        gain = self.weights @ gains
        error = (self.weights * (gains - gain)).norm()
        return bool(gain > max(2 * error, MIN_GAIN * (self.weights @ losses)))

    def _brier(self, logits: torch.Tensor) -> torch.Tensor:
        probabilities = (logits.T.contiguous() * self.sharpness(logits)).softmax(0)
        right = probabilities.gather(0, self.labels[None])[0]
        return 1 - 2 * right + probabilities.square().sum(0)

    def accuracy(self, logits: torch.Tensor) -> float:
        """The share of right predictions, with classes weighted as the task's metric asks."""
        return float(self.weights @ (logits.argmax(1) == self.labels).float())

    def sharpness(self, logits: torch.Tensor) -> float:
        """The factor on `logits` with the least log loss: one over the temperature."""
        return 1 / fit_temperature(logits, self.labels, self.weights)

    def offsets(self, logits: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        """What to add to each class's logit so that it is predicted as often as it occurs.

        Training labels are often drawn evenly, and then say nothing of that. The offsets are
        pulled towards the `expected` log odds, which matters where validation nodes are few.
        """
        sharpness, weights = self.sharpness(logits), self.weights * len(self.nodes)
        logits = logits.T.contiguous() * sharpness
        occurs = torch.zeros_like(expected).index_add_(0, self.labels, weights)
        offsets = expected.clone()
        for _ in range(3):  # damped Newton steps on the log loss
            probabilities = (logits + offsets[:, None]).softmax(0)
            slope = occurs - probabilities @ weights - OFFSET_PULL * (offsets - expected)
            offsets += 0.7 * slope / ((probabilities * (1 - probabilities)) @ weights + OFFSET_PULL)
        return offsets / sharpness

    def sharpness_despite_flips(self, logits: torch.Tensor) -> float:
        """Like `sharpness`, allowing that a share of the validation labels is random.

        Labels that miss even where the logits are surest reveal that share.
        """
        plain = self.sharpness(logits)
        random_shares = torch.linspace(0, 0.6, 13, device=logits.device)[:, None]

        def likelihood(factor: float) -> float:
            chance = (logits * factor).softmax(1).gather(1, self.labels[:, None])[:, 0]
            mixed = (1 - random_shares) * chance + random_shares / logits.shape[1]
            return float((mixed.clamp_min(1e-9).log() @ self.weights).max())

        return max((plain * 1.25**step for step in range(9)), key=likelihood)


def affordable(rows: int, num_classes: int) -> int:
    """`rows`, or down to a quarter of them where there are so many classes that rows are dear."""
    return max(rows // 4, min(rows, rows * 64 // num_classes))


def sample(items: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """At most `limit` of the items, drawn at random and kept in order."""
    return items if len(items) <= limit else items[sample_below(len(items), limit, seed)]


def sample_below(count: int, limit: int, seed: int) -> np.ndarray:
    """`sample` of the numbers below `count`."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))
