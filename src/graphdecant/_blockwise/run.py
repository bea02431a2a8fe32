"""Passes: a function of a block of rows, run on every block, with the results put together.

The function may run on another thread or machine, or twice. It therefore changes nothing, and
names only the arrays that it reads. What a pass returns may be mapped read-only: never write to it.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.cluster import on_cluster
from graphdecant._blockwise.files import ArrayFile, Piece
from graphdecant._blockwise.shipping import as_tensor, fingerprint, serialise
from graphdecant._blockwise.threads import thread_map
from graphdecant._blockwise.workspace import IN_MEMORY, Workspace, current, using
from graphdecant.progress import track

Compute = Callable[[slice], Any]

MAX_PARTIAL_SUMS = 64
PARTIAL_SUM_VALUES = 1 << 22
BLOCKS_PER_REPORT = 256
MAX_WAITING_BLOCKS = 128


def map_blocks(compute: Compute, blocks: Iterable[slice], starts: np.ndarray | None = None) -> Any:
    """`compute(block)` of consecutive blocks, end to end: an array, a tensor or a tuple of them.

    A block gives one row for each of its own, or rows `starts[block.start]` up to
    `starts[block.stop]`.
    """
    blocks = list(blocks) or [slice(0, 0)]
    workspace = current()
    if len(blocks) == 1:
        with using(IN_MEMORY):
            return compute(blocks[0])
    pending = _Outputs(compute, blocks[-1].stop if starts is None else int(starts[-1]), starts)
    if workspace.resumes:
        _resume(pending, blocks, workspace)
    else:
        pending.fill(blocks, workspace)
    return pending.result(workspace)


def sum_blocks(compute: Compute, blocks: Iterable[slice], size: int = 1) -> np.ndarray:
    """The sum of the arrays `compute(block)`, of `size` values each, in a fixed order."""
    parts = list(blocks) or [slice(0, 0)]
    count = min(len(parts), MAX_PARTIAL_SUMS, max(PARTIAL_SUM_VALUES // size, 2))

    def partial_sum(group: slice) -> np.ndarray:
        return np.asarray(sum(map(compute, parts[group.start :: count])))[None]

    return map_blocks(partial_sum, (slice(group, group + 1) for group in range(count))).sum(0)


def map_csr_blocks(compute: Compute, blocks: Iterable[slice]) -> sp.csr_array:
    """`map_blocks` for blocks of a CSR matrix, whose sizes are not known beforehand.

    Where they may not all wait in memory, each is computed twice: to be counted, and to be placed.
    """
    blocks = list(blocks) or [slice(0, 0)]
    if len(blocks) == 1:
        return map_blocks(compute, blocks)
    if len(blocks) <= MAX_WAITING_BLOCKS and np.isinf(current().allowance):
        waiting = dict(zip((b.start for b in blocks), thread_map(compute, blocks), strict=True))
        lengths = np.concatenate([np.diff(part.indptr) for part in waiting.values()])
        width = waiting[0].shape[1]
        return place_rows(lambda block: waiting.pop(block.start), blocks, lengths, width)
    lengths = map_blocks(lambda block: np.diff(compute(block).indptr), blocks)
    return place_rows(compute, blocks, lengths, map_blocks(compute, blocks[:1]).shape[1])


def place_rows(
    compute: Compute, blocks: Iterable[slice], lengths: np.ndarray, width: int
) -> sp.csr_array:
    """`map_csr_blocks`, where the number of entries in each row is known."""
    index_type = sp.get_index_dtype(maxval=max(int(lengths.sum()), len(lengths), width))
    indptr = np.zeros(len(lengths) + 1, index_type)
    np.cumsum(lengths, out=indptr[1:])

    def entries(block: slice) -> tuple[np.ndarray, np.ndarray]:
        part = compute(block)
        return part.data, part.indices.astype(index_type, copy=False)

    return sp.csr_array((*map_blocks(entries, blocks, indptr), indptr), shape=(len(lengths), width))


class _Outputs:
    """The outputs of one pass. The first block to finish tells what they must look like."""

    def __init__(self, compute: Compute, length: int, starts: np.ndarray | None) -> None:
        self.compute, self.length, self.starts = compute, length, starts
        self.outputs: list[Any] = []
        self.are_tensors: list[bool] = []
        self.is_tuple = False

    def fill(self, blocks: Sequence[slice], workspace: Workspace, name: str | None = None) -> None:
        lock = threading.Lock()

        def work(block: slice) -> None:
            parts = self.compute(block)
            with lock:
                if not self.outputs:
                    self._allocate(parts, workspace, name)
            _write(self.outputs, _rows(self.starts, block), parts)

        if workspace.client is not None:
            thread_map(work, blocks[:1])
            job = partial(_on_worker, self.compute, self.outputs, self.starts)
            for piece in on_cluster(workspace.client, serialise(job, workspace.share), blocks[1:]):
                piece.file.write_bytes(piece.position, piece.content)
        elif len(blocks) <= BLOCKS_PER_REPORT:
            thread_map(work, blocks)
        else:
            for first in track(range(0, len(blocks), BLOCKS_PER_REPORT), "Pass"):
                thread_map(work, blocks[first : first + BLOCKS_PER_REPORT])

    def describe(self, parts: Any) -> tuple[Any, ...]:
        self.is_tuple = isinstance(parts, tuple)
        parts = parts if self.is_tuple else (parts,)
        self.are_tensors = [not isinstance(part, np.ndarray) for part in parts]
        return parts

    def _allocate(self, parts: Any, workspace: Workspace, name: str | None) -> None:
        outputs = []
        for number, part in enumerate(self.describe(parts)):
            shape = (self.length, *part.shape[1:])
            if getattr(part, "is_cuda", False):
                outputs.append(part.new_empty(shape))
            else:
                dtype = np.asarray(part).dtype
                outputs.append(workspace.allocate(shape, dtype, name and f"{name}-{number}"))
        self.outputs = outputs

    def result(self, workspace: Workspace) -> Any:
        def finished(output: Any, is_tensor: bool) -> Any:
            if isinstance(output, ArrayFile | Path):
                output = workspace.opened(output if isinstance(output, Path) else output.path)
            return as_tensor(output) if is_tensor and isinstance(output, np.ndarray) else output

        found = tuple(map(finished, self.outputs, self.are_tensors))
        return found if self.is_tuple else found[0]


def _resume(pending: _Outputs, blocks: Sequence[slice], workspace: Workspace) -> None:
    """Take the outputs from an earlier run that finished this pass, or else fill and keep them."""
    name, scratch = fingerprint((pending.compute, pending.starts, blocks)), workspace.scratch
    if scratch.has_finished(name):
        parts = pending.describe(thread_map(pending.compute, blocks[:1])[0])
        kept = [scratch.path / f"{name}-{number}.npy" for number in range(len(parts))]
        if all(path.exists() for path in kept):
            pending.outputs = kept
            return
        scratch.forget(name)
    start = time.perf_counter()
    pending.fill(blocks, workspace, name)
    scratch.keep(name, [output.path for output in pending.outputs], time.perf_counter() - start)


def _on_worker(
    compute: Compute, outputs: list[ArrayFile], starts: np.ndarray | None, blocks: Sequence[slice]
) -> list[Piece]:
    """Fill in consecutive blocks, but for the pages that they share with others."""
    own, left = _rows(starts, slice(blocks[0].start, blocks[-1].stop)), []
    for block in blocks:
        rows = _rows(starts, block)
        for output, part in _paired(outputs, thread_map(compute, [block])[0], rows):
            left += output.write_own_pages(rows.start, np.asarray(part), own)
    return left


def _write(outputs: list[Any], rows: range, parts: Any) -> None:
    for output, part in _paired(outputs, parts, rows):
        if isinstance(output, ArrayFile):
            output.write(rows.start, np.asarray(part))
        else:
            is_array = isinstance(output, np.ndarray)
            output[rows.start : rows.stop] = np.asarray(part) if is_array else part


def _rows(starts: np.ndarray | None, block: slice) -> range:
    bounds = [block.start, block.stop]
    return range(*(bounds if starts is None else starts[bounds]))


def _paired(outputs: list[Any], parts: Any, rows: range) -> list[tuple[Any, Any]]:
    parts = parts if isinstance(parts, tuple) else (parts,)
    assert all(len(part) == len(rows) for part in parts), "a block's rows do not fit its place"
    return list(zip(outputs, parts, strict=True))
