"""Scorers of true labels against a model's scores, which have a row for each node.

They are written out because they run every few epochs, and scikit-learn's input checks take 20 to
100 times as long as the counting, about as long as an epoch.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

Scorer = Callable[[np.ndarray, np.ndarray], float]

RANKING = ("roc-auc", "average-precision")
ERRORS = ("rmse", "mae")
"""Lower is better, and they are in the labels' unit. All other metrics are 1 at best."""
MINORITY = 0.4


def accuracy(y: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean(_decisions(scores) == y))


def balanced_accuracy(y: np.ndarray, scores: np.ndarray) -> float:
    """The mean recall over the classes in `y`."""
    hits, true, _ = _counts(y, scores)
    return float(np.mean(hits[true > 0] / true[true > 0]))


def macro_f1(y: np.ndarray, scores: np.ndarray) -> float:
    """The mean F1 over the classes or tags that occur or are predicted."""
    hits, true, predicted = _counts(y, scores)
    either = true + predicted
    return float(np.mean(2 * hits[either > 0] / either[either > 0])) if either.any() else 1.0


def micro_f1(y: np.ndarray, scores: np.ndarray) -> float:
    hits, true, predicted = (count.sum() for count in _counts(y, scores))
    return float(2 * hits / (true + predicted)) if true + predicted else 1.0


def _decisions(scores: np.ndarray) -> np.ndarray:
    """Where the scores are too many to hold, a caller passes the decisions in their place."""
    return scores if scores.ndim == 1 else scores.argmax(1)


def _counts(y: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Each class's hits, members and predictions. `y` may hold classes that have no column."""
    if y.ndim == 2:
        return [marks.sum(0) for marks in ((y > 0.5) & (scores > 0.5), y > 0.5, scores > 0.5)]
    predicted = _decisions(scores)
    classes = max(predicted.max(), y.max()) + 1
    return [np.bincount(labels, minlength=classes) for labels in (y[y == predicted], y, predicted)]


def ranking_curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each distinct score from the highest down, and the positives and all nodes that reach it."""
    order = np.argsort(-scores)
    ordered = scores[order]
    last = np.flatnonzero(np.r_[ordered[1:] != ordered[:-1], True])
    return ordered[last], np.cumsum(is_positive[order])[last], last + 1


def positive_class(y: np.ndarray) -> int:
    """Of two classes, the one that is looked for: the second, unless the first is a minority."""
    return int(np.mean(y == 0) >= MINORITY)


def rankings(y: np.ndarray, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Who is positive, and the scores, for each class or tag that some nodes have and some lack.

    Two classes are one ranking, and their scores may be logits.
    """
    if y.ndim == 2:
        pairs = [(y[:, k] > 0.5, scores[:, k]) for k in range(y.shape[1])]
    elif scores.shape[1] == 2:
        k = positive_class(y)
        pairs = [(y == k, scores[:, k].astype(np.float64) - scores[:, 1 - k])]
    else:
        pairs = [(y == k, scores[:, k]) for k in range(scores.shape[1])]
    return [pair for pair in pairs if pair[0].any() and not pair[0].all()]


def _mean_area(area: Scorer, y: np.ndarray, scores: np.ndarray) -> float:
    """NaN if there is nothing to rank."""
    areas = [area(*ranking_curve(*pair)[1:]) for pair in rankings(y, scores)]
    return float(np.mean(areas)) if areas else np.nan


def _under_roc(hits: np.ndarray, flagged: np.ndarray) -> float:
    misses = flagged - hits
    return float(np.trapezoid(np.r_[0, hits / hits[-1]], np.r_[0, misses / misses[-1]]))


def _under_precision(hits: np.ndarray, flagged: np.ndarray) -> float:
    return np.diff(hits, prepend=0) @ (hits / flagged) / hits[-1]


roc_auc: Scorer = partial(_mean_area, _under_roc)
average_precision: Scorer = partial(_mean_area, _under_precision)


def rmse(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.square(predicted.ravel() - y, dtype=float).mean() ** 0.5)


def mae(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.abs(predicted.ravel() - y).mean(dtype=float))


def r2(y: np.ndarray, predicted: np.ndarray) -> float:
    """As in scikit-learn, a constant `y` gives 1 if it is met and else 0."""
    error = rmse(y, predicted)
    return 1 - (error / float(y.std(dtype=float))) ** 2 if np.ptp(y) else float(error == 0)


SCORERS: dict[str, Scorer] = {
    "accuracy": accuracy,
    "balanced-accuracy": balanced_accuracy,
    "macro-f1": macro_f1,
    "micro-f1": micro_f1,
    "roc-auc": roc_auc,
    "average-precision": average_precision,
    "r2": r2,
    "rmse": rmse,
    "mae": mae,
}
TASK_METRICS = {
    "classification": ("accuracy", "balanced-accuracy", "macro-f1", *RANKING),
    "regression": ("r2", *ERRORS),
    "multilabel": ("average-precision", "roc-auc", "macro-f1", "micro-f1"),
}
"""What `metric=` may name. The first is the default."""
