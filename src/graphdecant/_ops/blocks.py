"""Row blocks: the shape of every step whose cost grows with the graph."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.workspace import IN_MEMORY, using

BLOCK_VALUES = 1 << 20
"""Values in one block of a pass. A block stays in cache, and its size changes no result."""
GPU_FACTOR = 256
"""A GPU wants few, large launches."""


def block_values(device: Any = None) -> int:
    return BLOCK_VALUES * (GPU_FACTOR if getattr(device, "type", None) == "cuda" else 1)


def row_blocks(num_rows: int, width: int, device: Any = None) -> Iterator[slice]:
    """Consecutive slices that cover the rows, for a pass that holds `width` values a row."""
    step = max(1, block_values(device) // max(width, 1))
    for start in range(0, num_rows, step):
        yield slice(start, min(start + step, num_rows))


def uneven_blocks(widths: np.ndarray) -> Iterator[slice]:
    """Like `row_blocks`, for rows that each hold their own number of values."""
    return entry_blocks(np.r_[0, np.cumsum(widths, dtype=np.int64)])


def entry_blocks(
    indptr: np.ndarray, entry_width: int = 1, row_width: int = 1, device: Any = None
) -> Iterator[slice]:
    """Like `row_blocks`, for the rows of a CSR matrix. A row is never split, however long."""
    count, limit = len(indptr) - 1, block_values(device)
    most_rows, most_entries = (max(limit // max(w, 1), 1) for w in (row_width, entry_width))
    start = 0
    while start < count:
        end = indptr.dtype.type(min(int(indptr[start]) + most_entries, int(indptr[-1])))
        stop = min(max(int(indptr.searchsorted(end, "right")) - 1, start + 1), start + most_rows)
        yield slice(start, stop)
        start = stop


def map_rows(
    compute: Callable[[slice], Any],
    num_rows: int,
    width: int,
    device: Any,
    *,
    working_width: int = 0,
) -> Any:
    """`compute(block)` of all blocks, in fresh memory of this process whatever the workspace.

    For steps inside a loop. `working_width` counts wider temporaries.
    """
    with using(IN_MEMORY):
        return map_blocks(compute, row_blocks(num_rows, max(width, working_width), device))
