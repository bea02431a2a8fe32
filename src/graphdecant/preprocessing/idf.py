"""The weight of a word, for text columns and bags of words alike. Reading needs no torch."""

import numpy as np


def inverse_frequency(filled: np.ndarray, rows: int) -> np.ndarray:
    """The smoothed IDF of words that `filled` of the rows hold."""
    return np.log((1 + rows) / (1 + filled)) + 1
