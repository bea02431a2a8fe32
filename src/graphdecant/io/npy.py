"""A .npy file written from first row to last, with no need to know its length."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphdecant._blockwise.files import raw, write_header
from graphdecant._ops.blocks import row_blocks


def pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    width = int(np.prod(array.shape[1:])) * max(array.itemsize // 4, 1)
    return (array[block] for block in row_blocks(len(array), width))


class GrowingArray:
    """Rows are appended. NumPy pads a header so that any length can be filled in afterwards."""

    def __init__(self, path: Path, dtype: Any, row_shape: tuple[int, ...] = ()) -> None:
        self.path, self.dtype, self.row_shape = path, np.dtype(dtype), row_shape
        self.length = self.crc = 0
        with path.open("wb") as file:
            write_header(file, (0, *row_shape), dtype)

    def append(self, rows: np.ndarray) -> None:
        assert rows.shape[1:] == self.row_shape
        with self.path.open("ab") as file:
            for piece in pieces(rows):
                content = raw(piece, self.dtype)
                file.write(content)
                self.crc = zlib.crc32(content, self.crc)
        self.length += len(rows)

    def finish(self, *, durably: bool = True) -> dict[str, Any]:
        """Complete the header, and describe the file for a manifest."""
        shape = (self.length, *self.row_shape)
        with self.path.open("rb+") as file:
            write_header(file, shape, self.dtype)
            file.flush()
            if durably:
                os.fsync(file.fileno())
        written = self.path.stat().st_mtime_ns
        return {
            "dtype": self.dtype.str,
            "shape": list(shape),
            "crc32": self.crc,
            "written": written,
        }
