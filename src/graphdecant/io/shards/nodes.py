"""A node table that stays on the disk, and hands out one column or one batch of rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from graphdecant.io.shards.batches import ParquetPiece
from graphdecant.io.tables.table import Table, Value


@dataclass(frozen=True)
class _ArrowPiece:
    """A `ParquetPiece`'s counterpart in a mapped scratch file."""

    rows: pa.Table
    name: str

    def __len__(self) -> int:
        return self.rows.num_rows

    def frames(self, columns: Sequence[str], batch_bytes: int) -> Iterator[pl.DataFrame]:
        chosen = self.rows.select(columns)
        step = max(len(self) * batch_bytes // max(chosen.nbytes, 1), 1)
        return (pl.DataFrame(chosen.slice(start, step)) for start in range(0, len(self), step))


@dataclass(frozen=True, eq=False)
class ShardedTable(Table):
    """Its `frame` has the columns but no rows, so the readers' logic finds names as it always does.

    Attributes:
        pieces: the files, in order.
        numbers: for each, its rows' numbers in messages, or the first if they are consecutive.
        added: columns that are in memory.
    """

    pieces: Sequence[ParquetPiece | _ArrowPiece] = ()
    numbers: Sequence[np.ndarray | int] = ()
    batch_bytes: int = 0
    added: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def of_parquet(
        cls, name: str, pieces: Sequence[ParquetPiece], decimal: str | None, batch_bytes: int
    ) -> ShardedTable:
        frame, numbers = pl.DataFrame(schema=pieces[0].schema), [1] * len(pieces)
        return cls(
            frame, name, None, decimal, pieces=pieces, numbers=numbers, batch_bytes=batch_bytes
        )

    @classmethod
    def spilled(
        cls, name: str, batches: Iterable[Table], folder: Path, batch_bytes: int
    ) -> ShardedTable:
        """Text is parsed once, into a scratch file whose columns can be read singly."""
        path, batches = folder / "nodes.arrow", iter(batches)
        first = next(batches)
        stretches, numbers, start = [], [], 0
        with (
            path.open("wb") as file,
            pa.ipc.new_file(file, first.frame.to_arrow().schema) as writer,
        ):
            for batch in chain([first], batches):
                writer.write_table(batch.frame.to_arrow())
                stretches.append((start, len(batch), batch.name))
                numbers.append(batch.rows)
                start += len(batch)
        rows = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        pieces = [_ArrowPiece(rows.slice(start, count), own) for start, count, own in stretches]
        return cls(
            first.frame.clear(),
            name,
            first.separator,
            first.decimal,
            pieces=pieces,
            numbers=numbers,
            batch_bytes=batch_bytes,
        )

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.pieces)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def columns(self) -> Mapping[str, pl.Series]:
        return _Columns(self)

    def parts(self, column: str) -> Iterator[pl.Series]:
        return (batch.frame.to_series() for _, batch in self.batches([column]))

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Of the columns that were parsed as numbers, only the last is kept."""
        if isinstance(key, tuple) and key[1] is float and key not in self._cache:
            for old in [old for old in self._cache if isinstance(old, tuple) and old[1] is float]:
                del self._cache[old]
        return super().cached(key, compute)

    def with_column(self, cells: pl.Series) -> Table:
        frame = self.frame.with_columns(cells.clear())
        return replace(self, frame=frame, added={**self.added, cells.name: cells})

    def place(self, row: int) -> tuple[str, int]:
        piece = int(self._starts.searchsorted(row, "right")) - 1
        numbers, row = self.numbers[piece], row - int(self._starts[piece])
        return self.pieces[piece].name, numbers + row if isinstance(numbers, int) else numbers[row]

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[int, Table]]:
        """Some of the columns, with the position of each batch's first row."""
        stored = [column for column in columns if column not in self.added]
        for piece, numbers, first in zip(self.pieces, self.numbers, self._starts, strict=False):
            done = 0
            for frame in piece.frames(stored or list(self.dtypes)[:1], self.batch_bytes):
                start, count = int(first) + done, len(frame)
                if stored != columns:
                    added = (cells.slice(start, count) for cells in self.added.values())
                    frame = pl.DataFrame([*frame, *added])[list(columns)]
                rows = numbers + done if isinstance(numbers, int) else numbers[done : done + count]
                whole = count == len(self)
                yield (
                    start,
                    Table(frame, piece.name, self.separator, self.decimal, rows, None, whole),
                )
                done += count


class _Columns(Mapping[str, pl.Series]):
    """Reads a whole column on request, and remembers the last."""

    def __init__(self, table: ShardedTable) -> None:
        self.table = replace(table)  # no cycle, which would keep a column until a collection
        self.last: pl.Series | None = None

    def __getitem__(self, column: str) -> pl.Series:
        if self.last is None or self.last.name != column:
            self.last = None
            self.last = pl.concat(self.table.parts(column), rechunk=True)
        return self.last

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.frame.columns)

    def __len__(self) -> int:
        return self.table.frame.width
