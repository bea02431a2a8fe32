"""From a network's outputs to calibrated probabilities, and on to classes and tags."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import torch

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.metrics import MINORITY, RANKING, SCORERS, ranking_curve
from graphdecant.data.relations import NODE
from graphdecant.data.target import CLASS_WEIGHT_POWER, Regression, Target

NEARLY_ALL = 0.8


@dataclass(frozen=True)
class DecisionRule:
    """By default, the likeliest class.

    Attributes:
        weights: a factor on each class's probability, before the largest is taken.
        thresholds: the probability from which each tag is given, or the one class `positive`.
    """

    weights: list[float] | None = None
    thresholds: list[float] | None = None
    positive: int | None = None

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Class positions, or a 0/1 matrix of tags."""
        if self.thresholds is not None and self.positive is None:
            return (probabilities >= np.array(self.thresholds)).astype(np.int8)
        if self.weights is None and self.thresholds is None:
            return probabilities.argmax(1)
        scores = probabilities * np.array(self.weights or 1.0)
        if self.thresholds is not None:
            is_reached = probabilities[:, self.positive] >= np.float64(self.thresholds[0])
            scores[:, self.positive] = np.where(is_reached, np.inf, -np.inf)
        return scores.argmax(1)

    def with_thresholds(self, thresholds: list[float], positive: int | None) -> DecisionRule:
        return replace(self, thresholds=thresholds, positive=positive)


@dataclass(frozen=True, eq=False)
class Readout:
    """Attributes:
    kinds: those that had labels, if there were several. Nodes of the others get no answer.
    """

    target: Target
    classes: np.ndarray
    temperature: float
    offsets: list[float] | None
    rule: DecisionRule
    kinds: tuple[str, ...] | None

    def answers_for(self, graph: Graph) -> np.ndarray:
        """For each of the graph's kinds. A graph without kinds is taken to be of the right one."""
        return np.array([not self.kinds or k in (*self.kinds, NODE) for k in graph.kind_names])

    def require_probabilities(self) -> None:
        if self.target.task == "regression":
            raise InputError(
                "a regression has no probabilities or threshold: predict gives numbers"
            )

    def scores(self, outputs: torch.Tensor) -> np.ndarray:
        """Probabilities, or a regression's standardised values."""
        calibrated = outputs / self.temperature + outputs.new_tensor(self.offsets or 0.0)
        return self.target.link(calibrated).cpu().numpy()

    def decisions(self, scores: np.ndarray) -> np.ndarray:
        """Classes, numbers or tags. A row of NaN gives an unknown label, or no tags."""
        if isinstance(self.target, Regression):
            return self.target.decode(scores)
        if self.target.task == "multilabel":
            return self.rule(scores)
        labels = self.classes[self.rule(scores)]
        unknown = "" if labels.dtype.kind == "U" else np.int8(-1)
        return np.where(np.isnan(scores[:, 0]), unknown, labels) if self.kinds else labels


def default_rule(
    target: Target, rates: np.ndarray, validation: tuple[np.ndarray, np.ndarray] | None
) -> DecisionRule:
    """The rule that serves the metric. `validation` is labels and calibrated probabilities.

    A ranking metric asks for no rule. The rarer of two classes, or each tag, is then predicted
    about as often as it occurs, which makes its precision and recall about equal.
    """

    def at_its_rate(column: int) -> float:
        if validation is None:
            return min(2 * float(rates[column]), 0.5)
        scores = validation[1][:, column]
        count = round(float(scores.sum()))
        if (scores >= 0.5).sum() >= NEARLY_ALL * count or np.ptp(scores) == 0:
            return 0.5
        return threshold_for("share", count / len(scores), scores, scores > 0)

    if target.task == "multilabel":
        return DecisionRule(thresholds=list(map(at_its_rate, range(len(rates)))))
    positive = int(rates[0] >= MINORITY) if len(rates) == 2 else None
    if target.metric in RANKING and positive is not None:
        return DecisionRule(thresholds=[at_its_rate(positive)], positive=positive)
    if not (power := CLASS_WEIGHT_POWER[target.metric]):
        return DecisionRule(positive=positive)
    # The first is the best in theory for balanced accuracy, and near it for macro-F1.
    rules = [
        DecisionRule((rates**-p).tolist(), None, positive)
        for p in (power, 0.5, 0.75, 0.25, 1.0, 0.0)
    ]
    if validation is None:
        return rules[0]
    y, probabilities = validation
    return max(rules, key=lambda rule: SCORERS[target.metric](y, rule(probabilities)))


def wanted_figure(**figures: float | None) -> tuple[str, float]:
    """The name and value of the one that was given."""
    given = [(name, value) for name, value in figures.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"give exactly one of {', '.join(f'`{name}`' for name in figures)}")
    name, value = given[0]
    if not isinstance(value, Real) or not 0 < value <= 1:
        raise InputError(f"{name} is {value!r}; expected above 0 and at most 1")
    return name, float(value)


def threshold_for(figure: str, wanted: float, scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The lowest that keeps a "precision", the highest that reaches a "recall", or the nearest to
    a "share" of the nodes. It is infinite if no threshold has that precision."""
    levels, hits, flagged = ranking_curve(is_positive, scores)
    if figure == "share":
        place = int(np.abs(flagged - wanted * len(scores)).argmin())
    elif figure == "recall":
        place = int(np.argmax(hits / hits[-1] >= wanted))
    elif (is_precise := hits / flagged >= wanted).any():
        place = int(np.argmax(hits == hits[is_precise].max()))
    else:
        return np.inf
    return float(np.r_[levels, 0.0][place : place + 2].mean())  # halfway to the next score
