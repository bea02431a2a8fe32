"""A node or an edge table from files or frames, as batches that all have the same columns."""

import io
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa

from graphdecant._utils.errors import InputError
from graphdecant.io.files import reading
from graphdecant.io.notices import logger
from graphdecant.io.options import Options
from graphdecant.io.tables import workbook
from graphdecant.io.tables.delimited import read_delimited
from graphdecant.io.tables.header import Expected
from graphdecant.io.tables.parquet import ParquetPiece, parquet_pieces, without_extensions
from graphdecant.io.tables.paths import Shard, are_paths, find_shards
from graphdecant.io.tables.table import Table, matched

MIN_TEXT_BYTES = 1 << 20
"""A header is judged by the rows below it, so a batch must hold some."""

_FOOTER = re.compile(r"(?i)(?:grand )?(?:totals?|sum):?|\(\d+ rows.*\)")


class Source:
    """A table that can be gone through more than once, in at least one batch.

    Attributes:
        shards: its files; none if it was given as frames.
        pieces: those files, if they are Parquet.
        rows: how many rows the last pass has seen.
    """

    def __init__(self, given: Any, expected: Expected, options: Options, batch_bytes: int) -> None:
        self.given, self.expected, self.options = given, expected, options
        self.batch_bytes, self.rows = batch_bytes, 0
        self.name: str = given.name if isinstance(given, Table) else expected.what
        self.shards: list[Shard] = []
        self.pieces: list[ParquetPiece] = []
        if are_paths(given):
            self.name, self.shards = find_shards(given, expected.what)
            if self.shards[0].is_parquet:
                self.pieces = parquet_pieces(self.shards)

    def __iter__(self) -> Iterator[Table]:
        batches = (
            self._parquet() if self.pieces else self._text() if self.shards else self._frames()
        )
        self.rows, held = 0, next(batches)
        for batch in filter(len, batches):
            if len(held):
                self.rows += len(held)
                yield replace(held, is_whole=False)
            held = batch
        is_whole, self.rows = not self.rows, self.rows + len(held)
        yield replace(held, is_whole=is_whole)

    def peek(self) -> Table:
        """Its first rows."""
        return next(iter(Source(self.given, self.expected, self.options, MIN_TEXT_BYTES)))

    def _frames(self) -> Iterator[Table]:
        given = self.given if isinstance(self.given, list | tuple) else [self.given]
        frames = [_frame(item, self.expected) for item in given]
        frames = [_in_order(frame, frames[0].columns, "a frame", "the first") for frame in frames]
        yield Table(
            pl.concat(frames, how="vertical_relaxed"), self.name, None, self.options.decimal
        )

    def _parquet(self) -> Iterator[Table]:
        schema = self.pieces[0].schema
        yield Table(pl.DataFrame(schema=schema), self.name)
        for piece in self.pieces:
            row = 1
            for frame in piece.frames(schema.names(), self.batch_bytes):
                yield Table(frame, piece.name, None, self.options.decimal, row)
                row += len(frame)

    def _text(self) -> Iterator[Table]:
        """The first file names the columns. A later one may reorder them, or have no header."""
        first, expected = None, self.expected
        for shard in self.shards:
            for batch in self._without_footer(self._file(shard, expected)):
                frame, names = batch.frame, batch.frame.columns
                if batch.is_nameless and not len(batch):
                    continue
                if first is None:
                    first, own = batch, names
                    expected = replace(expected, names=[*expected.names, *names])
                elif batch.is_nameless and len(names) == len(own):
                    frame = frame.rename(dict(zip(names, own, strict=True)))
                added = {key: value for key, value in shard.partition.items() if key not in frame}
                frame = frame.with_columns(pl.lit(v, pl.String).alias(k) for k, v in added.items())
                if batch is first:
                    columns = frame.columns
                yield replace(batch, frame=_in_order(frame, columns, batch.name, first.name))
        if first is None:
            yield replace(batch, name=self.name)

    def _file(self, shard: Shard, expected: Expected) -> Iterator[Table]:
        path, options = shard.path, self.options
        size = max(self.batch_bytes // 4, MIN_TEXT_BYTES)  # a cell of a few letters takes 16 bytes
        with reading(path, "a table"):
            if path.suffix.lower() in workbook.SUFFIXES:
                sheet = workbook.sheet_as_text(path, shard.sheet, expected.what)
                yield from read_delimited(sheet, shard.name, ",", expected, size)
                return
            packing = "gzip" if path.suffix.lower() == ".gz" else "detect"
            with io.TextIOWrapper(
                pa.input_stream(path, packing), options.encoding or "utf-8"
            ) as file:
                try:
                    for batch in read_delimited(file, str(path), options.separator, expected, size):
                        yield replace(batch, decimal=options.decimal)
                except UnicodeDecodeError as error:
                    byte = error.object[error.start]
                    likely = "utf-16" if byte >= 0xFE and not error.start else "cp1252"
                    raise InputError(
                        f"{path} is not {options.encoding or 'UTF-8'} text (it has the byte "
                        f"{byte:#x}): give its encoding, such as `encoding={likely!r}`"
                    ) from error

    def _without_footer(self, batches: Iterator[Table]) -> Iterator[Table]:
        last = next(batches)
        for batch in filter(len, batches):
            yield last
            last = batch
        cells = [(cell or "").strip() for cell in last.frame.row(-1)] if len(last) > 1 else []
        word, *others = list(filter(None, cells)) or [""]
        is_node = self.expected.knows([word]) or (cells and word in last.frame[:-1, 0])
        # A total has sums beside it, where an edge to a firm of that name has another firm.
        if self.expected.what == "edges" and any(re.search(r"[^\W\d]", cell) for cell in others):
            is_node = True
        if _FOOTER.fullmatch(word) and word in cells[: 1 + (not cells[0])] and not is_node:
            logger.warning(f"{last.name}: its last row, {word!r}, is left out")
            last = last.take(slice(0, len(last) - 1))
        yield last


def _in_order(frame: pl.DataFrame, columns: list[str], name: str, first: str) -> pl.DataFrame:
    if frame.columns == columns:
        return frame
    names = matched(columns, frame.columns, name, first)
    return pl.DataFrame({column: frame[names[column]] for column in columns})


def _frame(given: Any, expected: Expected) -> pl.DataFrame:
    if isinstance(given, Table):
        return given.frame
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return without_extensions(given.lazy().collect())
    if isinstance(given, pa.Table):
        return without_extensions(pl.DataFrame(given))
    what, pandas = expected.what, sys.modules.get("pandas")
    if pandas is None or not isinstance(given, pandas.DataFrame):
        raise InputError(
            f"{what} must be a path, a pandas, Polars or Arrow table, or a list of paths or of "
            f"tables; got {type(given).__name__}"
        )
    named_index = any(name and name not in given.columns for name in given.index.names)
    holds_ids = given.index.dtype.kind not in "iu" or "index" in expected.names
    if named_index or (what == "nodes" and holds_ids and "index" not in given.columns):
        given = given.reset_index(allow_duplicates=True)
    columns = [str(name) for name in given.columns]
    if len(set(columns)) < len(columns):
        repeated = next(name for name in columns if columns.count(name) > 1)
        raise InputError(f"{what} has two columns named {repeated!r}: rename one")
    series = [_series(cells).alias(str(name)) for name, cells in given.items()]
    return without_extensions(pl.DataFrame(series))


def _series(cells: Any) -> Any:
    try:
        series = pl.from_pandas(cells)
        return series.cast(pl.String).cast(pl.Categorical) if cells.dtype == "category" else series
    except (TypeError, ValueError, OverflowError):  # Python objects of several types
        return pl.from_pandas(cells.map(str, na_action="ignore"))
