"""Which signals speak against an edge, in one byte, so that any number of edges has a reason."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant.teachers.validation import sample_indices

OBJECTIONS = {
    "features": "unlike features",
    "classes": "classes that are seldom joined",
    "common": "few shared neighbours",
    "neighbourhoods": "unlike neighbourhoods",
    "degrees": "an end with unusually few edges",
    "hubs": "an end with unusually many edges",
}
"""For each group of signals, what it means that they lower an edge's odds."""
SAMPLE = 5000
SECOND_SHARE = 1 / 3
"""A second objection is named if it weighs this share of the first."""

_PHRASES = list(OBJECTIONS.values())
_TEXTS = [a if a == b else f"{a} and {b}" for a in _PHRASES for b in _PHRASES]
REASONS = pl.Enum([*_TEXTS, "confirmed by a review"])
CONFIRMED, NO_REASON = len(_TEXTS), 255


def doubted_reasons(
    odds: torch.Tensor,
    signals: Callable[[np.ndarray], torch.Tensor],
    weights: np.ndarray,
    groups: Sequence[str],
    blocks: Iterable[slice],
    seed: int,
) -> np.ndarray:
    """A code for each edge with negative log odds. `signals` gives those of chosen edges."""
    if not len(odds):
        return np.empty(0, np.uint8)
    sample = sample_indices(len(odds), SAMPLE, seed)
    usual = signals(sample) @ torch.nn.functional.logsigmoid(odds[sample]).softmax(0)

    def codes(block: slice) -> np.ndarray:
        found = np.full(block.stop - block.start, NO_REASON, np.uint8)
        if len(doubted := np.flatnonzero((odds[block] < 0).cpu().numpy())):
            found[doubted] = reason_codes(signals(doubted + block.start), usual, weights, groups)
        return found

    return map_blocks(codes, blocks)


def reason_codes(
    signals: torch.Tensor, usual: torch.Tensor, weights: np.ndarray, groups: Sequence[str]
) -> np.ndarray:
    """The one or two groups of signals that cost each edge the most log odds.

    Args:
        signals: signals × edges.
        usual: each signal's mean among the real edges.
        groups: each signal's key in `OBJECTIONS`.
    """
    gaps = (signals - usual[:, None]).cpu().numpy()
    is_in = np.array([[group == key for group in groups] for key in OBJECTIONS])
    costs = -(is_in * weights) @ gaps
    is_busy = is_in[-2] @ gaps > 0
    costs[-1], costs[-2] = np.where([is_busy, ~is_busy], costs[-2], -np.inf)
    order = np.argsort(-costs, 0, kind="stable")[:2]
    first, second = np.take_along_axis(costs, order, 0)
    other = np.where(second > SECOND_SHARE * abs(first), order[1], order[0])
    return (order[0] * len(OBJECTIONS) + other).astype(np.uint8)


def reason_column(codes: np.ndarray) -> pl.Series:
    """With a null for `NO_REASON`."""
    import pyarrow as pa

    def valid(block: slice) -> np.ndarray:
        return np.packbits(codes[8 * block.start : 8 * block.stop] != NO_REASON, bitorder="little")

    bits = map_blocks(valid, row_blocks(-(-len(codes) // 8), 8))
    array = pa.Array.from_buffers(pa.uint8(), len(codes), [pa.py_buffer(bits), pa.py_buffer(codes)])
    return pl.Series("reason", REASONS.categories, REASONS).gather(pl.Series(array))
