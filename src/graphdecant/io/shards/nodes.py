"""A node table that stays on the disk, and hands out one column or one batch of rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from graphdecant.io.tables.parquet import ParquetPiece
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.table import Stretch, Table, Value


@dataclass(frozen=True)
class _ArrowPiece:
    """A `ParquetPiece`'s counterpart in a mapped scratch file."""

    rows: pa.Table

    def __len__(self) -> int:
        return self.rows.num_rows

    def frames(self, columns: Sequence[str], batch_bytes: int) -> Iterator[pl.DataFrame]:
        chosen = self.rows.select(columns)
        step = max(len(self) * batch_bytes // max(chosen.nbytes, 1), 1)
        return (pl.DataFrame(chosen.slice(start, step)) for start in range(0, len(self), step))


@dataclass(frozen=True)
class _ChosenRows:
    """Some of a piece's rows, in order."""

    piece: Any
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def frames(self, columns: Sequence[str], batch_bytes: int) -> Iterator[pl.DataFrame]:
        start = 0
        for frame in self.piece.frames(columns, batch_bytes):
            first, last = self.rows.searchsorted([start, start + len(frame)])
            if first < last:
                yield frame[self.rows[first:last] - start]
            start += len(frame)


@dataclass(frozen=True, eq=False)
class ShardedTable(Table):
    """Its `frame` has the columns but no rows, so the readers' logic finds names as it always does.

    Attributes:
        pieces: the rows of each of the `stretches`.
        added: columns that are in memory.
    """

    pieces: Sequence[ParquetPiece | _ArrowPiece | _ChosenRows] = ()
    batch_bytes: int = 0
    added: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, path: Path) -> ShardedTable:
        """Text is parsed once, into a scratch file whose columns can be read singly."""
        pieces: list[Any] = list(source.pieces)
        if pieces:
            first = Table(pl.DataFrame(schema=pieces[0].schema), "", None, source.options.decimal)
            places: list[Any] = [(piece.name, 1) for piece in pieces]
        else:
            batches = iter(source)
            first, places, counts = next(batches), [], [0]
            schema = first.frame.to_arrow().schema
            with path.open("wb") as file, pa.ipc.new_file(file, schema) as writer:
                for batch in chain([first], batches):
                    writer.write_table(batch.frame.to_arrow())
                    places.append((batch.name, batch.rows))
                    counts.append(counts[-1] + len(batch))
            rows = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            pieces = [_ArrowPiece(rows[start:stop]) for start, stop in pairwise(counts)]
        starts = accumulate(map(len, pieces), initial=0)
        return cls(
            first.frame.clear(),
            source.name,
            first.separator,
            first.decimal,
            stretches=[Stretch(n, *place) for n, place in zip(starts, places, strict=False)],
            pieces=pieces,
            batch_bytes=source.batch_bytes,
        )

    @classmethod
    def of_frame(cls, table: Table, batch_bytes: int) -> ShardedTable:
        return cls(
            table.frame.clear(),
            table.name,
            table.separator,
            table.decimal,
            stretches=[Stretch(0, table.name, table.rows)],
            pieces=[_ArrowPiece(table.frame.to_arrow())],
            batch_bytes=batch_bytes,
        )

    def take(self, positions: Any) -> Table:
        """The rows at ascending positions."""
        pieces, stretches = [], []
        for piece, (start, name, numbers) in zip(self.pieces, self.stretches, strict=True):
            first, last = positions.searchsorted([start, start + len(piece)])
            if len(rows := positions[first:last] - start):
                pieces.append(_ChosenRows(piece, rows))
                own = numbers + rows if isinstance(numbers, int) else numbers[rows]
                stretches.append(Stretch(int(first), name, own))
        matrix = self.matrix
        if matrix is not None:
            matrix = matrix.of_rows(positions) if hasattr(matrix, "of_rows") else matrix[positions]
        added = {name: cells.gather(positions) for name, cells in self.added.items()}
        return replace(self, pieces=pieces, stretches=stretches, added=added, matrix=matrix)

    def __len__(self) -> int:
        return self.stretches[-1].start + len(self.pieces[-1])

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

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[int, Table]]:
        """Some of the columns, with the position of each batch's first row."""
        stored = [column for column in columns if column not in self.added]
        for piece, (first, name, numbers) in zip(self.pieces, self.stretches, strict=True):
            done = 0
            for frame in piece.frames(stored or list(self.dtypes)[:1], self.batch_bytes):
                start, count = first + done, len(frame)
                if stored != columns:
                    added = (cells.slice(start, count) for cells in self.added.values())
                    frame = pl.DataFrame([*frame, *added])[list(columns)]
                rows = numbers + done if isinstance(numbers, int) else numbers[done : done + count]
                whole = count == len(self)
                yield start, Table(frame, name, self.separator, self.decimal, rows, None, whole)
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
