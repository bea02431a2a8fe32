"""How many condensed nodes there are, and of which classes."""

from numbers import Integral, Real

import numpy as np

from graphdecant._utils.errors import InputError

BUDGETS = ("proportional", "equal")
NODES_PER_CLASS = 10


def condensed_size(size: int | None, ratio: float | None, labelled: int, num_classes: int) -> int:
    """`size`, or `ratio` of the labelled training nodes, or ten a class."""
    if size is not None and ratio is not None:
        raise InputError(f"give size or ratio, not both (size is {size}, ratio is {ratio})")
    asked = f"size is {size!r}"
    if ratio is not None:
        if not isinstance(ratio, Real) or not 0 < ratio <= 1:
            raise InputError(f"ratio is {ratio!r}; expected above 0 and at most 1")
        size = round(ratio * labelled)
        asked = f"ratio {ratio} of the labelled training nodes is size {size}"
    if size is None:
        return min(NODES_PER_CLASS * num_classes, labelled)
    if not isinstance(size, Integral) or not num_classes <= size <= labelled:
        raise InputError(
            f"{asked}; it must be a whole number from {num_classes} (the number of classes) "
            f"to {labelled} (the labelled training nodes)"
        )
    return int(size)


def condensed_labels(class_counts: np.ndarray, size: int, budget: str) -> np.ndarray:
    """The sorted classes of exactly `size` nodes. Each class gets one before any gets two."""
    if budget not in BUDGETS:
        raise InputError(f"budget is {budget!r}; choose from {', '.join(BUDGETS)}")
    seats = np.minimum(class_counts, size)
    classes = np.repeat(np.arange(len(class_counts)), seats)
    held = np.arange(len(classes)) - np.repeat(np.cumsum(seats) - seats, seats)
    # Sainte-Laguë's rule: the next node goes to the class with the highest claim.
    claim = (class_counts[classes] if budget == "proportional" else 1) / (held + 0.5)
    return np.sort(classes[np.lexsort((-class_counts[classes], -claim, held > 0))[:size]])
