"""Scorers of true class numbers against scores, nodes × classes. Each gives 0 to 1, the best.

The three that count decisions are written out: they run every few epochs, and scikit-learn's
input checks take 20 to 100 times as long as the counting, about as long as an epoch.
"""

from collections.abc import Callable

import numpy as np

Scorer = Callable[[np.ndarray, np.ndarray], float]


def accuracy(y: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean(_decisions(scores) == y))


def balanced_accuracy(y: np.ndarray, scores: np.ndarray) -> float:
    """The mean recall over the classes in `y`."""
    hits, true, _ = _counts(y, scores)
    return float(np.mean(hits[true > 0] / true[true > 0]))


def macro_f1(y: np.ndarray, scores: np.ndarray) -> float:
    """The mean F1 over the classes that occur or are predicted."""
    hits, true, predicted = _counts(y, scores)
    either = true + predicted
    return float(np.mean(2 * hits[either > 0] / either[either > 0]))


def roc_auc(y: np.ndarray, scores: np.ndarray) -> float:
    """For two classes, both in `y`. The scores may be logits or probabilities."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(y == 1, scores[:, 1].astype(np.float64) - scores[:, 0]))


def _decisions(scores: np.ndarray) -> np.ndarray:
    """Where the scores are too many to hold, a caller passes the decisions in their place."""
    return scores if scores.ndim == 1 else scores.argmax(1)


def _counts(y: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Each class's hits, members and predictions. `y` may hold classes that have no column."""
    predicted = _decisions(scores)
    classes = max(predicted.max(), y.max()) + 1
    return [np.bincount(labels, minlength=classes) for labels in (y[y == predicted], y, predicted)]


METRICS: dict[str, Scorer] = {
    "accuracy": accuracy,
    "balanced-accuracy": balanced_accuracy,
    "macro-f1": macro_f1,
}
"""What `metric=` may name."""
SCORERS = METRICS | {"roc-auc": roc_auc}
