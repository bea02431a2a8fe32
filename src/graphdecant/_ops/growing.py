"""Tables and sparse matrices that take more rows and entries at the cost of those alone."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.files import raw
from graphdecant._blockwise.workspace import current
from graphdecant._ops.adjacency import entry_rows, row_sums
from graphdecant._ops.blocks import row_blocks, uneven_blocks
from graphdecant._ops.sorting import packed
from graphdecant._ops.tensors import tensor

SPARE = 0.25
"""The share of further rows that a table has room for. It is copied when they are used up."""
MIN_SPARE = 64


class GrowingArray:
    """A writable copy of `values`. Beyond the workspace's budget it is kept in a nameless file."""

    def __init__(self, values: np.ndarray | torch.Tensor, spare: float = SPARE) -> None:
        values, workspace = np.asarray(values), current()
        is_beyond = values.nbytes * (1 + spare) >= workspace.allowance
        self._folder: Path | None = workspace.scratch.parent if is_beyond else None
        self._spare = spare
        self._move(values, len(values))

    def _move(self, values: np.ndarray, needed: int) -> None:
        shape = (needed + int(needed * self._spare) + MIN_SPARE, *values.shape[1:])
        if self._folder is None:
            room = current().reserve(shape, values.dtype)
            room[: len(values)] = values
        else:
            self._folder.mkdir(exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder) as file:
                # Written in full, as a map on a full disk would kill the process.
                for block in row_blocks(shape[0], int(np.prod(shape[1:]))):
                    rows = np.zeros((block.stop - block.start, *shape[1:]), values.dtype)
                    rows[: len(values[block])] = values[block]
                    file.write(raw(rows))
                file.flush()
                room = np.memmap(file, values.dtype, "r+", shape=shape).view(np.ndarray)
        self._room, self.values = room, room[: len(values)]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def tensor(self) -> torch.Tensor:
        return tensor(self.values)

    def has_room(self, count: int) -> bool:
        return len(self) + count <= len(self._room)

    def extend(self, count: int, rows: np.ndarray | torch.Tensor | float = 0) -> None:
        """`count` more rows."""
        start = len(self)
        if not self.has_room(count):
            self._move(self.values, start + count)
        self._room[start : start + count] = np.asarray(rows)
        self.values = self._room[: start + count]

    def truncate(self, count: int) -> None:
        self.values = self._room[:count]


class GrowingMatrix:
    """A sparse matrix in which a row that gains entries is written again at the end.

    Attributes:
        lengths: the number of entries in each row.
        data: the values, with those of rows that have since moved.
    """

    def __init__(self, matrix: sp.csr_array) -> None:
        self.width = matrix.shape[1]
        self._starts = GrowingArray(matrix.indptr[:-1].astype(np.int64))
        self.lengths = GrowingArray(np.diff(matrix.indptr))
        self._indices = GrowingArray(matrix.indices, 1.0)
        self.data = GrowingArray(matrix.data, 1.0)
        self.nnz = int(matrix.nnz)

    def grow(self, size: int) -> None:
        """To `size` rows and columns."""
        self.width, count = size, size - len(self.lengths)
        self._starts.extend(count)
        self.lengths.extend(count)

    def append(self, part: sp.csr_array) -> None:
        """More rows, on the same columns."""
        self._starts.extend(part.shape[0])
        self.lengths.extend(part.shape[0])
        self._replace(np.arange(len(self.lengths) - part.shape[0], len(self.lengths)), part)

    def _places(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths = self.lengths.values[rows]
        indptr = np.r_[0, np.cumsum(lengths, dtype=np.int64)]
        places = np.repeat(self._starts.values[rows] - indptr[:-1], lengths)
        places += np.arange(len(places))
        index_type = sp.get_index_dtype(maxval=max(len(places), self.width))
        return places, indptr.astype(index_type)

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        places, indptr = self._places(rows)
        parts = self.data.values.take(places), self._indices.values.take(places), indptr
        return sp.csr_array(parts, shape=(len(rows), self.width))

    def sums(self, rows: np.ndarray) -> np.ndarray:
        places, indptr = self._places(rows)
        return row_sums(self.data.values.take(places), indptr)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where in `data` each entry is, or -1. All are searched for in step, by halving."""
        low = self._starts.values[rows]
        end = low + self.lengths.values[rows]
        high, indices = end.copy(), self._indices.values
        while len(open_ := np.flatnonzero(low < high)):
            middle = (low[open_] + high[open_]) // 2
            is_before = indices[middle] < columns[open_]
            low[open_[is_before]] = middle[is_before] + 1
            high[open_[~is_before]] = middle[~is_before]
        is_found = low < end
        is_found[is_found] = indices[low[is_found]] == columns[is_found]
        return np.where(is_found, low, -1)

    def get(self, rows: np.ndarray, columns: np.ndarray, absent: float = 0) -> np.ndarray:
        places = self.find(rows, columns)
        values = np.full(len(rows), absent, self.data.values.dtype)
        values[places >= 0] = self.data.values[places[places >= 0]]
        return values

    def set(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
        """Overwrite or insert distinct entries. One that is set to 0 stays stored."""
        places = self.find(rows, columns)
        self.data.values[places[places >= 0]] = values[places >= 0]
        if not len(new := np.flatnonzero(places < 0)):
            return
        new = new[np.lexsort((columns[new], rows[new]))]
        longer, local, counts = np.unique(rows[new], return_inverse=True, return_counts=True)
        part = self[longer]
        keys = packed(entry_rows(part), part.indices)
        at = keys.searchsorted(packed(local, columns[new]))
        entries = np.insert(part.data, at, values[new]), np.insert(part.indices, at, columns[new])
        indptr = part.indptr + np.r_[0, np.cumsum(counts)]
        self._replace(longer, sp.csr_array((*entries, indptr), shape=part.shape))

    def _replace(self, rows: np.ndarray, part: sp.csr_array) -> None:
        self.nnz -= int(self.lengths.values[rows].sum())
        self.lengths.values[rows] = 0
        if not self.data.has_room(part.nnz):
            self._compact()
        self._starts.values[rows] = len(self.data) + part.indptr[:-1].astype(np.int64)
        self.lengths.values[rows] = np.diff(part.indptr)
        self._indices.extend(part.nnz, part.indices)
        self.data.extend(part.nnz, part.data)
        self.nnz += int(part.nnz)

    def _compact(self) -> None:
        """Close the gaps in place: taken in their stored order, rows only move to the front."""
        order, used = np.argsort(self._starts.values, kind="stable"), 0
        for block in uneven_blocks(self.lengths.values[order]):
            places, indptr = self._places(order[block])
            for table in (self._indices, self.data):
                table.values[used : used + len(places)] = table.values[places]
            self._starts.values[order[block]] = used + indptr[:-1].astype(np.int64)
            used += len(places)
        for table in (self._indices, self.data):
            table.truncate(used)


def sorted_set(values: np.ndarray, size: int) -> np.ndarray:
    """The sorted, distinct ones among row numbers below `size`, by marking if they are many."""
    if len(values) < size // 16:
        values = np.sort(values)
        return values[np.r_[True, values[1:] != values[:-1]][: len(values)]].astype(np.int64)
    is_there = np.zeros(size, bool)
    is_there[values] = True
    return np.flatnonzero(is_there)
