"""Blocks of features as one matrix: a column's beside another's, and a kind's below another's."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import entry_rows
from graphdecant._utils.types import Features
from graphdecant.data.kinds import placed_in
from graphdecant.io.encoding.base import Block
from graphdecant.io.limits import require_memory

DENSE_WIDTH = 64
DENSE_SHARE = 0.25
CACHED_ROWS = 4096


def is_sparse(entries: int, rows: int, width: int) -> bool:
    return width > DENSE_WIDTH and entries < DENSE_SHARE * rows * width


def count_entries(block: Block) -> int:
    return int(np.count_nonzero(block != 0)) if isinstance(block, np.ndarray) else block.nnz


def side_by_side(blocks: Sequence[Block], sparse: bool | None = None) -> Features:
    """The blocks as one matrix; by default a sparse one if they have few entries."""
    rows, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if is_sparse(sum(map(count_entries, blocks)), rows, width) if sparse is None else sparse:
        runs = [list(run) for _, run in groupby(blocks, sp.issparse)]
        parts = [
            sp.csr_array(part)
            for run in runs
            for part in (run if sp.issparse(run[0]) else [np.hstack(run)])
        ]
        return sp.hstack(parts, format="csr", dtype=np.float32)
    require_memory(4 * rows * width, f"{rows:,} nodes × {width:,} dense features")
    if len(blocks) == 1 and isinstance(blocks[0], np.ndarray):
        return np.ascontiguousarray(blocks[0])
    x = np.zeros((rows, width), np.float32)
    ends = np.cumsum([0, *(block.shape[1] for block in blocks)])
    placed = list(zip(blocks, ends, ends[1:], strict=False))
    for start in range(0, rows, CACHED_ROWS):
        for block, first, last in placed:
            if isinstance(block, np.ndarray):
                x[start : start + CACHED_ROWS, first:last] = block[start : start + CACHED_ROWS]
    for block, first, _ in placed:
        if not isinstance(block, np.ndarray):
            x[entry_rows(block), block.indices + first] = block.data
    return x


def by_kind(blocks: Sequence[Block], kinds: np.ndarray, sparse: bool | None = None) -> Features:
    """Each block in columns of its own, and in the rows at which `kinds` has its place."""
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
    rows, width = len(kinds), starts[-1]
    if is_sparse(sum(map(count_entries, blocks)), rows, width) if sparse is None else sparse:
        parts = [placed_in(sp.csr_array(b), s, width) for b, s in zip(blocks, starts, strict=False)]
        order = np.argsort(np.argsort(kinds, kind="stable"))
        return sp.vstack(parts, format="csr", dtype=np.float32)[order]
    require_memory(4 * rows * width, f"{rows:,} nodes × {width:,} dense features")
    x = np.zeros((rows, width), np.float32)
    for code, block in enumerate(blocks):
        values = block if isinstance(block, np.ndarray) else block.toarray()
        x[kinds == code, starts[code] : starts[code + 1]] = values
    return x
