"""How many condensed nodes there are, and of which classes."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from graphdecant._utils.errors import InputError

BUDGETS = ("proportional", "equal")


@dataclass(frozen=True)
class Allocation:
    """The user's wishes. Without a `size`, the condenser chooses one."""

    class_counts: np.ndarray
    size: int | None
    budget: str

    def __post_init__(self) -> None:
        if self.budget not in BUDGETS:
            raise InputError(f"budget is {self.budget!r}; choose from {', '.join(BUDGETS)}")

    def labels(self, size: int) -> np.ndarray:
        """The sorted classes of exactly `size` nodes. Each class gets one before any gets two."""
        counts, seats = self.class_counts, np.minimum(self.class_counts, size)
        classes = np.repeat(np.arange(len(counts)), seats)
        held = np.arange(len(classes)) - np.repeat(np.cumsum(seats) - seats, seats)
        # Sainte-Laguë's rule: the next node goes to the class with the highest claim.
        claim = (counts[classes] if self.budget == "proportional" else 1) / (held + 0.5)
        return np.sort(classes[np.lexsort((-counts[classes], -claim, held > 0))[:size]])


def condensed_size(
    size: int | None, ratio: float | None, labelled: int, num_classes: int
) -> int | None:
    """`size`, or `ratio` of the labelled training nodes, if either is given."""
    if size is not None and ratio is not None:
        raise InputError(f"give size or ratio, not both (size is {size}, ratio is {ratio})")
    asked = f"size is {size!r}"
    if ratio is not None:
        if not isinstance(ratio, Real) or not 0 < ratio <= 1:
            raise InputError(f"ratio is {ratio!r}; expected above 0 and at most 1")
        size = round(ratio * labelled)
        asked = f"ratio {ratio} of the labelled training nodes is size {size}"
    if size is None:
        return None
    if not isinstance(size, Integral) or not num_classes <= size <= labelled:
        raise InputError(
            f"{asked}; it must be a whole number from {num_classes} (the number of classes) "
            f"to {labelled} (the labelled training nodes)"
        )
    return int(size)
