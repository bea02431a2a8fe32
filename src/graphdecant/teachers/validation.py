"""Scoring logits on the validation nodes."""

from dataclasses import replace

import numpy as np
import torch

from graphdecant._ops.calibration import fit_temperature
from graphdecant._ops.tensors import tensor
from graphdecant.data.metrics import RANKING, rankings
from graphdecant.data.target import CLASS_WEIGHT_POWER
from graphdecant.preprocessing.task import Task

MAX_NODES = 8000
MANY_CLASSES = 256
RARE, MIN_POSITIVES = 0.1, 10
RESOLUTION = 0.04
RANKING_RESOLUTION = {"roc-auc": 0.04, "average-precision": 0.08}
"""Over the root of the number of positives."""
ENOUGH_TO_COUNT = 100
"""With so many nodes in the smallest class, a metric that counts hits is half of the score."""
OFFSET_PULL = 5.0
MIN_GAIN = 0.01
"""The share of the loss that a more complex model must save."""


class Validator:
    """Scores candidates on (a sample of) the validation nodes; higher is better.

    A few hundred labels measure accuracy to about two points, too coarse to tell close candidates
    apart. The score is therefore the Brier score, at each candidate's best temperature. Macro-F1
    and balanced accuracy join it as far as the smallest class lets them be measured. Rankings and
    the errors of numbers are fine enough to be the score themselves.
    """

    def __init__(self, task: Task, most_nodes: int = MAX_NODES) -> None:
        self.target = target = task.target
        nodes, y = np.flatnonzero(task.validation.val_mask), task.validation.y
        for limit in (row_limit_for(MAX_NODES, target.num_outputs), most_nodes):
            if target.metric in RANKING:
                nodes = target.validation_sample(y, nodes, limit, task.seed)
            else:
                nodes = sample(nodes, limit, task.seed)
        self.nodes, self._has_classes = nodes, target.task == "classification"
        self.labels = tensor(task.validation.y[self.nodes], task.device)
        weights = task.target.sample_weight(self.labels)
        self.weights = weights / weights.sum()
        # About the sampling error of the gap between two similar candidates.
        self.resolution = RESOLUTION / len(self.nodes) ** 0.5
        self._metric_share = float(target.metric in RANKING or target.task == "multilabel")
        if target.metric in RANKING:
            ranked = rankings(y[nodes], np.zeros((len(nodes), target.num_outputs), np.int8))
            errors = [min(truth.sum(), (~truth).sum()) ** -0.5 for truth, _ in ranked]
            scale = RANKING_RESOLUTION[target.metric]
            self.resolution = scale * float(np.linalg.norm(errors)) / len(errors)
        elif self._has_classes and CLASS_WEIGHT_POWER[target.metric]:
            smallest = int(np.unique(y[nodes], return_counts=True)[1].min())
            self._metric_share = smallest / (smallest + ENOUGH_TO_COUNT)

    @classmethod
    def of(cls, task: Task) -> "Validator":
        return task.cached(Validator, lambda: cls(task))

    def score(self, logits: torch.Tensor) -> float:
        """At most 1, and roughly an accuracy, for logits of shape `nodes` × outputs."""
        share = self._metric_share
        smooth = 1 - float(self.weights @ self._losses(logits)) / 1.5 if share < 1 else 0.0
        return (
            smooth + share * (self.target.score(logits, self.labels) - smooth) if share else smooth
        )

    def baseline_score(self) -> float:
        """The score of giving every node the classes' rates, or the mean."""
        if self._metric_share or not self._has_classes:
            return self.score(self.weights.new_zeros(len(self.nodes), self.target.num_outputs))
        rates = self.weights.new_zeros(int(self.labels.max()) + 1)
        return 1 - float(1 - rates.index_add_(0, self.labels, self.weights).square().sum()) / 1.5

    def is_clearly_better(self, logits: torch.Tensor, rival: torch.Tensor) -> bool:
        """By two standard errors of the paired difference, and by enough to matter."""
        if self._metric_share == 1:
            return self.score(logits) > self.score(rival) + 2 * self.resolution
        losses = self._losses(rival)
        gains = losses - self._losses(logits)
        gain = self.weights @ gains
        error = (self.weights * (gains - gain)).norm()
        return bool(gain > max(2 * error, MIN_GAIN * (self.weights @ losses)))

    def _losses(self, logits: torch.Tensor) -> torch.Tensor:
        if not self._has_classes:
            misses = (logits[:, 0] * self.inverse_temperature(logits) - self.labels).abs()
            return misses if self.target.metric == "mae" else misses.square()
        probabilities = (logits.T.contiguous() * self.inverse_temperature(logits)).softmax(0)
        right = probabilities.gather(0, self.labels[None])[0]
        return 1 - 2 * right + probabilities.square().sum(0)

    def plain_score(self, logits: torch.Tensor) -> float:
        """The metric itself, for a report."""
        return self.target.score(logits * self.inverse_temperature(logits), self.labels)

    def inverse_temperature(self, logits: torch.Tensor) -> float:
        """The factor on `logits` with the least loss: one over the temperature."""
        if self._has_classes:
            return 1 / fit_temperature(logits, self.labels, self.weights)
        factor = 1.0

        def slope(at: float) -> float:
            return float((self.target.gradients(logits * at, self.labels) * logits).sum())

        for _ in range(4):  # Newton's steps, held to a factor of 3
            here = slope(factor)
            step = 0.05 * factor * here / max(slope(1.05 * factor) - here, 1e-12)
            factor = min(max(factor - step, factor / 3), factor * 3)
        return factor

    def offsets(self, logits: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        """What to add to each class's logit so that it is predicted as often as it occurs.

        Training labels are often drawn evenly, and then say nothing of that. The offsets are
        pulled towards the `expected` log odds, which matters where validation nodes are few.
        """
        inverse_temperature, weights = (
            self.inverse_temperature(logits),
            self.weights * len(self.nodes),
        )
        logits = logits.T.contiguous() * inverse_temperature
        occurs = torch.zeros_like(expected).index_add_(0, self.labels, weights)
        offsets = expected.clone()
        for _ in range(3):  # damped Newton steps on the log loss
            probabilities = (logits + offsets[:, None]).softmax(0)
            slope = occurs - probabilities @ weights - OFFSET_PULL * (offsets - expected)
            offsets += 0.7 * slope / ((probabilities * (1 - probabilities)) @ weights + OFFSET_PULL)
        return offsets / inverse_temperature

    def implied_rates(self, logits: torch.Tensor) -> list[float]:
        """The class rates under which these logits would be calibrated."""
        rows = slice(None, None, 1 + logits.numel() // 100_000)
        truth, logits = self.target.columns(self.labels[rows]), logits[rows].T.contiguous()
        counts, offsets = truth.sum(0) + 0.5, torch.zeros_like(truth[0])
        for _ in range(12):  # damped Newton steps on the logarithms of the predicted counts
            p = (logits + offsets[:, None]).softmax(0)
            found = p.sum(1) + 0.5
            offsets += 0.6 * (counts / found).log() * found / ((p * (1 - p)).sum(1) + 0.2 * found)
        return (counts.log() - offsets).softmax(0).tolist()

    def robust_inverse_temperature(self, logits: torch.Tensor) -> float:
        """Like `inverse_temperature`, allowing that a share of the validation labels is random.

        Labels that miss even where the logits are surest reveal that share.
        """
        plain = self.inverse_temperature(logits)
        random_shares = torch.linspace(0, 0.6, 13, device=logits.device)[:, None]

        def likelihood(factor: float) -> float:
            probability = (logits * factor).softmax(1).gather(1, self.labels[:, None])[:, 0]
            mixed = (1 - random_shares) * probability + random_shares / logits.shape[1]
            return float((mixed.clamp_min(1e-9).log() @ self.weights).max())

        return max((plain * 1.25**step for step in range(9)), key=likelihood)


def ranking_a_rare_class(task: Task) -> Task:
    """The task under "roc-auc" if one of its two classes is rare, where no metric was named.

    Nearly all of a Brier score is then the class's rate, and what helps to find it hardly shows.
    """
    if task.target.task != "classification" or task.num_classes != 2:
        return task
    counts = np.bincount(task.validation.y[task.validation.val_mask], minlength=2)
    if not MIN_POSITIVES <= counts.min() < RARE * counts.sum():
        return task
    return replace(task, target=replace(task.target, metric="roc-auc"))


def has_many_classes(task: Task) -> bool:
    """Whether a table of nodes × classes is too dear to compute hundreds of times."""
    return task.target.task == "classification" and task.num_classes > MANY_CLASSES


def row_limit_for(rows: int, num_classes: int) -> int:
    """`rows`, or down to a quarter of them where there are so many classes that rows are dear."""
    return max(rows // 4, min(rows, rows * 64 // max(num_classes, 1)))


def sample(items: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """At most `limit` of the items, drawn at random and kept in order."""
    return items if len(items) <= limit else items[sample_indices(len(items), limit, seed)]


def sample_indices(count: int, limit: int, seed: int) -> np.ndarray:
    """`sample` of the numbers below `count`."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))
