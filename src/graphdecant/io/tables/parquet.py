"""Parquet shards under one schema, read a few columns and a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from graphdecant._utils.errors import InputError
from graphdecant.io.files import reading
from graphdecant.io.tables.paths import Shard
from graphdecant.io.tables.table import SAVED_INDEXES, matched


@dataclass(frozen=True)
class ParquetPiece:
    """A Parquet file as a stretch of a table's rows.

    Attributes:
        own_names: the file's name for each of the table's columns that it holds.
        constants: the value of each other column.
        name: what messages call the file.
    """

    path: Path
    metadata: pq.FileMetaData
    schema: pl.Schema
    own_names: dict[str, str]
    constants: dict[str, str | None]
    name: str

    def __len__(self) -> int:
        return self.metadata.num_rows

    def frames(self, columns: Sequence[str], batch_bytes: int) -> Iterator[pl.DataFrame]:
        if not len(self):  # pyarrow 19 cannot iterate over a file without row groups
            return
        stored = [self.own_names[name] for name in columns if name in self.own_names]
        stored = stored or list(self.own_names.values())[:1]
        with (
            reading(self.path, "a table"),
            pq.ParquetFile(
                self.path, metadata=self.metadata, buffer_size=1 << 20, pre_buffer=False
            ) as file,
        ):
            rows = max(batch_bytes // max(sum(self._cell_bytes[name] for name in stored), 8), 1)
            for batch in file.iter_batches(rows, columns=stored, use_threads=False):
                yield self._conformed(pl.DataFrame(batch), columns)

    @cached_property
    def _cell_bytes(self) -> Counter[str]:
        """About what each column's cell takes in memory, in the row group where that is most."""
        most: Counter[str] = Counter()
        names = set(self.own_names.values())
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                path = chunk.path_in_schema
                name = path if path in names else path.rsplit(".", 2)[0]  # NAME.list.element
                size = max(chunk.total_uncompressed_size, 8 * chunk.num_values)
                most[name] = max(most[name], size // max(group.num_rows, 1))
        return most

    def _conformed(self, frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        def cells(name: str) -> pl.Series:
            if name in self.own_names:
                own = frame[self.own_names[name]]
                is_plain = own.dtype == self.schema[name]
                return own if is_plain else without_extensions(own.to_frame()).to_series()
            return pl.repeat(self.constants[name], len(frame), dtype=pl.String, eager=True)

        found = {name: cells(name) for name in columns}
        wrong = (name for name in columns if found[name].dtype != self.schema[name])
        return pl.DataFrame(found | {name: found[name].cast(self.schema[name]) for name in wrong})


def parquet_pieces(shards: Sequence[Shard]) -> list[ParquetPiece]:
    """The shards under one schema, with the narrowest type that holds each column of all."""
    pieces: list[ParquetPiece] = []
    joint = pl.DataFrame()
    headers = [_header(shard.path) for shard in shards]
    # pandas writes its index only in the shards whose rows were filtered or shuffled.
    patchy = [name for name in SAVED_INDEXES if any(name not in empty for _, empty in headers)]
    for (path, partition, _), (metadata, empty) in zip(shards, headers, strict=True):
        empty = empty.drop(patchy, strict=False)
        constants = {key: value for key, value in partition.items() if key not in empty.columns}
        empty = empty.hstack([pl.Series(key, dtype=pl.String) for key in constants])
        joint = joint if pieces else empty
        names = matched(joint.columns, empty.columns, str(path), str(shards[0].path))
        joint = _widened(joint, pl.DataFrame({name: empty[names[name]] for name in names}), path)
        own = {name: found for name, found in names.items() if found not in constants}
        given = {name: constants[found] for name, found in names.items() if found in constants}
        pieces.append(ParquetPiece(path, metadata, joint.schema, own, given, str(path)))
    schema = joint.schema
    return [replace(piece, schema=schema) for piece in pieces]


def _header(path: Path) -> tuple[pq.FileMetaData, pl.DataFrame]:
    with reading(path, "a table"):
        with pq.ParquetFile(path) as file:
            metadata, schema = file.metadata, file.schema_arrow
        empty = pl.DataFrame(pa.Table.from_batches([], schema))
        # With no rows to measure, only the file's own type tells a UUID from other bytes.
        uuids = {field.name for field in schema if field.type in (pa.uuid(), pa.binary(16))}
        blobs = [cells for cells in empty if cells.dtype == pl.Binary and cells.name not in uuids]
        return metadata, without_extensions(empty).with_columns(blobs)


def _widened(joint: pl.DataFrame, other: pl.DataFrame, path: Path) -> pl.DataFrame:
    if joint.schema == other.schema:
        return joint
    columns = []
    for known, found in zip(joint, other, strict=True):
        try:
            both = pl.concat([known.to_frame(), found.to_frame()], how="vertical_relaxed")
        except pl.exceptions.PolarsError:
            both = None
        kinds = {_family(cells.dtype) for cells in (known, found) if cells.dtype != pl.Null}
        if both is None or len(kinds) > 1:
            raise InputError(
                f"{path}: column {known.name!r} holds {found.dtype} values, "
                f"but {known.dtype} in the shards before it"
            )
        columns.append(both.to_series())
    return pl.DataFrame(columns)


def _family(dtype: pl.DataType) -> object:
    """Types that may differ between shards: pandas makes floats of integers that have a gap."""
    if dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Enum):
        return "plain"
    return "list" if dtype in (pl.List, pl.Array) else type(dtype)


def without_extensions(frame: pl.DataFrame) -> pl.DataFrame:
    """With Arrow's tensors as flat arrays, and UUIDs, which Polars holds as 16 bytes, as text."""
    for cells in frame.get_columns():
        if isinstance(cells.dtype, pl.BaseExtension):
            frame = frame.with_columns(cells := cells.ext.storage())
        if cells.dtype == pl.Binary and (cells.bin.size() == 16).all():
            digits = cells.bin.encode("hex").str
            parts = (digits.slice(*part) for part in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12)))
            frame = frame.with_columns(pl.concat_str(list(parts), separator="-"))
    return frame
