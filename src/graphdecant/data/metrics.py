"""Scores of predicted class numbers against true ones, each between 0 and 1."""

from collections.abc import Callable

import numpy as np


def accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(truth == predicted))


def class_recall(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The share of each true class, in sorted order, that was found."""
    _, codes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    return np.bincount(codes, truth == predicted) / counts


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(class_recall(truth, predicted).mean())


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean F1 over the classes that occur in either argument."""
    _, codes, counts = np.unique([truth, predicted], return_inverse=True, return_counts=True)
    hits = np.bincount(codes.ravel()[: len(truth)], truth == predicted, len(counts))
    return float(np.mean(2 * hits / counts))


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "accuracy": accuracy,
    "balanced-accuracy": balanced_accuracy,
    "macro-f1": macro_f1,
}
