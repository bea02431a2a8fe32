"""Arrays in .npy files: written in pieces, read through a memory map."""

from __future__ import annotations

import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

PAGE_BYTES = 1 << 16
"""The largest page of a common system."""


class Location(NamedTuple):
    """Where an array starts among a file's values, and when that file was last written."""

    path: Path
    written: int
    first_byte: int = 0

    def is_current(self) -> bool:
        """False once the file has been removed or replaced, which a map outlives."""
        return self.path.exists() and self.path.stat().st_mtime_ns == self.written


_maps: dict[tuple[int, int], Location] = {}
"""The file behind each mapped range of addresses."""


def write_header(file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def raw(rows: np.ndarray, dtype: Any = None) -> memoryview:
    return np.ascontiguousarray(rows, dtype).reshape(-1).view(np.uint8).data


@dataclass(frozen=True)
class ArrayFile:
    """A .npy file whose rows any thread or process may write, in any order.

    Plain writes report a full disk as an error, where writing to a map would kill the process.
    """

    path: Path
    offset: int
    row_bytes: int
    dtype: np.dtype

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], dtype: np.dtype) -> ArrayFile:
        shape, dtype = tuple(map(int, shape)), np.dtype(dtype)
        row_bytes = dtype.itemsize * int(np.prod(shape[1:]))
        with path.open("wb") as file:
            write_header(file, shape, dtype)
            offset = file.tell()
            file.truncate(offset + shape[0] * row_bytes)
        return cls(path, offset, row_bytes, dtype)

    def write(self, first_row: int, rows: np.ndarray) -> None:
        self.write_bytes(self._position(first_row), raw(rows, self.dtype))

    def write_bytes(self, position: int, content: bytes | memoryview) -> None:
        with self.path.open("rb+") as file:
            file.seek(position)
            file.write(content)

    def write_own_pages(self, first_row: int, rows: np.ndarray, own: range) -> list[Piece]:
        """Write what falls in pages that lie wholly within the rows `own`, and return the rest.

        Over NFS, two machines that write parts of one page may undo each other's work.
        """
        content, start = raw(rows, self.dtype), self._position(first_row)
        low = -(-self._position(own.start) // PAGE_BYTES) * PAGE_BYTES
        high = max(self._position(own.stop) // PAGE_BYTES * PAGE_BYTES, low)
        head, tail = (min(max(bound - start, 0), len(content)) for bound in (low, high))
        if head < tail:
            self.write_bytes(start + head, content[head:tail])
        ends = (start, content[:head]), (start + tail, content[tail:])
        return [Piece(self, position, bytes(part)) for position, part in ends if len(part)]

    def _position(self, row: int) -> int:
        return self.offset + int(row) * self.row_bytes


class Piece(NamedTuple):
    """Bytes that have yet to be written."""

    file: ArrayFile
    position: int
    content: bytes


def mapped(path: str | os.PathLike[str]) -> np.ndarray:
    """A .npy file as a read-only array that takes no memory of the process's own."""
    whole = np.load(path, mmap_mode="r")
    bounds = byte_bounds(whole)
    _maps[bounds] = Location(Path(path).resolve(), Path(path).stat().st_mtime_ns)
    weakref.finalize(whole, _maps.pop, bounds, None)
    return whole.view(np.ndarray)


def location(array: np.ndarray) -> Location | None:
    """Where `mapped` took this array, or the one that it is a view of, from."""
    address = array.ctypes.data
    for (low, high), found in _maps.copy().items():
        if low <= address < high:
            return found._replace(first_byte=address - low)
    return None
