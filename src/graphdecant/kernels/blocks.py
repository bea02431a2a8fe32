"""Passes over row blocks: the shape of every step whose cost grows with the graph."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from graphdecant.kernels.tensors import empty

BLOCK_VALUES = 1 << 20
"""Values in one block of a pass. A block stays in cache, and its size changes no result."""


def row_blocks(num_rows: int, width: int) -> Iterator[slice]:
    """Consecutive slices that cover the rows, for a pass that holds `width` values a row."""
    step = max(1, BLOCK_VALUES // max(width, 1))
    for start in range(0, num_rows, step):
        yield slice(start, min(start + step, num_rows))


def map_rows(
    compute: Callable[[slice], torch.Tensor],
    num_rows: int,
    width: int,
    device: torch.device,
    *,
    working_width: int = 0,
) -> torch.Tensor:
    """Stack `compute(block)` over all blocks. `working_width` counts wider temporaries."""
    blocks = list(row_blocks(num_rows, max(width, working_width)))
    if len(blocks) == 1:
        return compute(blocks[0])
    out = empty(num_rows, width, device)
    for block in blocks:
        out[block] = compute(block)
    return out


def by_rows(change: Callable[[torch.Tensor], torch.Tensor], matrix: torch.Tensor) -> torch.Tensor:
    """`change(matrix)`, for a change that treats each row alone and keeps its width."""
    return map_rows(
        lambda block: change(matrix[block]), len(matrix), matrix.shape[1], matrix.device
    )


def uneven_blocks(widths: np.ndarray) -> Iterator[slice]:
    """Like `row_blocks`, for rows that each hold their own number of values."""
    filled = np.cumsum(widths, dtype=np.int64) // BLOCK_VALUES
    starts = np.flatnonzero(np.diff(filled, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(widths)])
