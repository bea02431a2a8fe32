"""The rows of Parquet or text shards, in batches that all have the first shard's columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from graphdecant._utils.errors import InputError
from graphdecant.io.files import reading
from graphdecant.io.notices import examples
from graphdecant.io.shards.paths import Shard
from graphdecant.io.tables.delimited import find_layout, read_cells
from graphdecant.io.tables.header import GIVEN, with_header
from graphdecant.io.tables.load import Dialect, Heading, without_footer, without_row_numbers
from graphdecant.io.tables.table import SAVED_INDEXES, Table, plain_name

MIN_TEXT_BYTES = 1 << 20
"""A header is judged by the rows below it, so a batch must hold some."""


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
                return frame[self.own_names[name]]
            return pl.repeat(self.constants[name], len(frame), dtype=pl.String, eager=True)

        found = {name: cells(name) for name in columns}
        wrong = (name for name in columns if found[name].dtype != self.schema[name])
        return pl.DataFrame(found | {name: found[name].cast(self.schema[name]) for name in wrong})


def parquet_pieces(shards: Sequence[Shard], what: str) -> list[ParquetPiece]:
    """The shards under one schema, with the narrowest type that holds each column of all."""
    pieces: list[ParquetPiece] = []
    joint = pl.DataFrame()
    headers = [_header(shard.path) for shard in shards]
    # pandas writes its index only in the shards whose rows were filtered or shuffled.
    patchy = [name for name in SAVED_INDEXES if any(name not in empty for _, empty in headers)]
    for (path, partition), (metadata, empty) in zip(shards, headers, strict=True):
        empty = without_row_numbers(empty, what).drop(patchy, strict=False)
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
        metadata = pq.read_metadata(path)
        return metadata, pl.DataFrame(metadata.schema.to_arrow_schema().empty_table())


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


def matched(wanted: list[str], found: list[str], name: str, first: str) -> dict[str, str]:
    """A shard's own name for each of the first shard's columns, which it may have in any order."""
    if set(wanted) == set(found):
        return {column: column for column in wanted}
    own = {plain_name(column): column for column in found}
    absent = [column for column in wanted if plain_name(column) not in own]
    extra = [own[plain] for plain in own.keys() - set(map(plain_name, wanted))]
    if absent or extra or not len(wanted) == len(found) == len(own):
        problems = {"lacks": absent, "adds": sorted(extra)}
        said = " and ".join(f"{verb} {examples(own)}" for verb, own in problems.items() if own)
        raise InputError(f"{name} has other columns than {first}: it {said or 'repeats one'}")
    return {column: own[plain_name(column)] for column in wanted}


def parquet_batches(
    pieces: Sequence[ParquetPiece], decimal: str | None, batch_bytes: int
) -> Iterator[Table]:
    """At least one batch, even of no rows."""
    schema = pieces[0].schema
    if not any(map(len, pieces)):
        yield Table(pl.DataFrame(schema=schema), pieces[0].name, decimal=decimal)
    for piece in pieces:
        row = 1
        for frame in piece.frames(schema.names(), batch_bytes):
            whole = len(pieces) == 1 and len(frame) == len(piece)
            yield Table(frame, piece.name, None, decimal, row, is_whole=whole)
            row += len(frame)


def text_batches(
    shards: Sequence[Shard], what: str, dialect: Dialect, heading: Heading, batch_bytes: int
) -> Iterator[Table]:
    """At least one batch. The first shard names the columns; a later one may repeat its header."""
    first: Table | None = None
    filled = [shard for shard in shards if shard.path.stat().st_size] or shards[:1]
    size = max(batch_bytes // 4, MIN_TEXT_BYTES)  # a cell of a few letters takes 16 bytes
    for path, partition in filled:
        with reading(path, "a table"):
            layout = find_layout(path, dialect.separator)
            batches = read_cells(layout, dialect.decimal, size)
            cells = next(batches)
            while not len(cells) and (following := next(batches, None)) is not None:
                cells = following
            if not len(cells) and (first is not None or path != filled[-1].path):
                continue
            top = with_header(cells, layout.comment, *heading)
            own = top.frame.columns
            if first is None:
                first = _with_constants(top, partition)
                if not _is_nameless(own):
                    heading = heading._replace(names=heading.names | dict.fromkeys(own, GIVEN))
            elif _is_nameless(own):
                own = _names_by_position(first, len(partition), layout.width, top)
                top = cells if len(cells) == len(top) else top
            for batch, following in _with_next(chain([top], batches)):
                batch = _with_constants(_renamed(batch, own), partition)
                names = matched(first.frame.columns, batch.frame.columns, str(path), first.name)
                frame = pl.DataFrame([batch.frame[names[name]].alias(name) for name in names])
                whole = len(filled) == 1 and following is None and batch.rows is top.rows
                batch = replace(batch, frame=frame, is_whole=whole)
                yield without_footer(batch) if what == "nodes" and following is None else batch


def _with_next(batches: Iterator[Table]) -> Iterator[tuple[Table, Table | None]]:
    batch: Table | None = next(batches)
    while batch is not None:
        yield batch, (following := next(batches, None))
        batch = following


def _is_nameless(columns: list[str]) -> bool:
    return columns == [str(place) for place in range(len(columns))]


def _names_by_position(first: Table, constants: int, width: int, top: Table) -> list[str]:
    names = first.frame.columns[: first.frame.width - constants]
    if not top.frame.width <= len(names) <= width:
        raise InputError(
            f"{top.name} has no header and {width} fields a row, but {first.name} has {len(names)}"
        )
    return names


def _renamed(batch: Table, names: list[str]) -> Table:
    """Fields beyond the `names` come from trailing separators, and so must be empty."""
    series = batch.frame.get_columns()
    for cells in series[len(names) :]:
        if cells.count():
            raise batch.refuse(cells, cells.is_not_null(), "the rows above have no such column")
    return replace(batch, frame=pl.DataFrame(dict(zip(names, series, strict=False))))


def _with_constants(batch: Table, partition: dict[str, str | None]) -> Table:
    added = [
        pl.lit(value, pl.String).alias(key)
        for key, value in partition.items()
        if key not in batch.frame.columns
    ]
    return replace(batch, frame=batch.frame.with_columns(added)) if added else batch
