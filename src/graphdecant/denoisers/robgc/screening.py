"""Ruling out, at a byte a value, the candidates that cannot be among a node's most reliable."""

import numpy as np

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.jit import compiled
from graphdecant._ops.lanes import LINE_BYTES, empty_table, prefetch
from graphdecant._ops.walks import CandidatePairs
from graphdecant._utils.types import Features
from graphdecant.denoisers.robgc.reliability import Reliability, squared_norms

LOOK_AHEAD = 32
ROUNDING = 1e-5
"""Widens the bounds by what float32 may lose."""


def screened(
    pairs: CandidatePairs, x: Features, reliability: Reliability, count: int
) -> CandidatePairs:
    """The pairs, in order, whose reliability may be among their node's `count` greatest.

    A reliability is the cosine of two rows of [X ‖ shared], times a factor. The weightier of the
    two parts is rounded to bytes, and Cauchy-Schwarz bounds what that and the other part change.
    """
    parts = [reliability.shared, x]
    squares = [squared_norms(part) for part in parts]
    is_x = bool(squares[1].sum() >= squares[0].sum())
    if not isinstance(rows := parts[is_x], np.ndarray):
        return pairs
    norms = np.sqrt(squares[0] + squares[1]).clip(1e-18)
    table = empty_table(len(rows), rows.shape[1], np.int8)
    steps, errors = _quantise(rows, table) / norms
    slack = errors + errors**2 / 2 + squares[not is_x] / norms**2 / 2 + ROUNDING
    scalars = np.c_[steps, slack, norms * reliability.left, norms * reliability.right]
    given = pairs.starts, pairs.columns, table, scalars.astype(np.float32), count
    blocks = list(entry_blocks(pairs.starts, 1))
    found = thread_map(lambda block: _screen(block.start, block.stop, *given), blocks)
    lengths, columns = map(np.concatenate, zip(*found, strict=True))
    return CandidatePairs(np.r_[0, np.cumsum(lengths)], columns)


@compiled(fastmath=True)
def _quantise(rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Fills `table`, and gives each row's step and the norm of its error."""
    found = np.zeros((2, len(rows)), np.float32)
    table[:] = 0
    for node, row in enumerate(rows):
        step, error = max(np.abs(row).max(), np.float32(1e-30)) / np.float32(127), np.float32(0)
        for k in range(len(row)):
            level = np.rint(row[k] / step)
            table[node, k] = level
            error += (row[k] - level * step) ** 2
        found[0, node], found[1, node] = step, np.sqrt(error)
    return found


@compiled(nogil=True)
def _screen(
    first: int,
    last: int,
    starts: np.ndarray,
    columns: np.ndarray,
    table: np.ndarray,
    scalars: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.zeros(last - first, np.int64)
    kept = np.empty(starts[last] - starts[first] + 1, np.uint32)
    highs, lows = np.empty(len(kept), np.float32), np.empty(count, np.float32)
    end, width = 0, table.shape[1]
    for row in range(first, last):
        step, slack, left, right = scalars[row]
        lows[:] = -np.inf  # the `count` greatest lower bounds, the least of them first
        start = end
        for pair in range(starts[row], starts[row + 1]):
            other, coming = columns[pair], columns[min(pair + LOOK_AHEAD, len(columns) - 1)]
            prefetch(scalars, coming, 0)
            for k in range(0, width, LINE_BYTES):
                prefetch(table, coming, k)
            dot = np.int32(0)
            for k in range(width):
                dot = np.int32(dot + np.int32(table[row, k]) * np.int32(table[other, k]))
            cosine, error = np.float32(dot) * step * scalars[other, 0], slack + scalars[other, 1]
            factor = left * scalars[other, 3] + right * scalars[other, 2]
            high, low = (cosine + error) * factor, (cosine - error) * factor
            if high >= lows[0]:
                kept[end], highs[end] = other, high
                end += 1
                lows[0] = max(lows[0], low)
                for k in range(1, count):
                    lows[k - 1], lows[k] = min(lows[k - 1], lows[k]), max(lows[k - 1], lows[k])
        listed, end = end, start
        for place in range(start, listed):
            kept[end] = kept[place]
            end += highs[place] >= lows[0]
        lengths[row - first] = end - start
    return lengths, kept[:end].copy()
