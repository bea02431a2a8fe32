"""The one writer of tables: CSV, TSV or Parquet by suffix."""

import gzip
import io
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.atomic import replacing

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")
BATCH_CELLS = 1 << 22

_FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"  # reading takes one apostrophe off again
# Signed numbers, lone signs and handles such as @ada can call nothing.
_HARMLESS = r"^(?:[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?|[+-]|@\w+)$"

logger = logging.getLogger("graphdecant.io")

Columns = Mapping[str, Any]
Rows = Columns | pl.DataFrame | pl.LazyFrame | Iterable[Columns | pl.DataFrame]
"""A table: its columns, which may be mapped, a frame, or at least one batch of its rows."""


def check_table_path(path: str | os.PathLike[str]) -> str:
    """The suffix that selects the format of `path`. Refuses one that selects none."""
    for suffix in TABLE_SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise InputError(f"cannot write {path}: a table's name ends in {', '.join(TABLE_SUFFIXES)}")


def sibling(path: str | os.PathLike[str], part: str) -> Path:
    """STEM.PART.SUFFIX for STEM.SUFFIX: the name of one of several tables written together."""
    name, cut = Path(path).name, -len(check_table_path(path))
    return Path(path).with_name(f"{name[:cut]}.{part}{name[cut:]}")


def write_table(rows: Rows, path: str | os.PathLike[str]) -> None:
    """Write a table atomically, a batch at a time.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    Parquet keeps every value as it is.
    """
    write_tables({path: rows}, maker=None)


def write_tables(tables: Mapping[Any, Rows], maker: str | None = "export") -> None:
    """`write_table` for the `sibling`s of a name. None is replaced until all have been written.

    The user did not name these files, so they replace only what the same `maker` wrote.
    """
    with ExitStack() as stack:
        for path, rows in tables.items():
            suffix = check_table_path(path)
            with stack.enter_context(replacing(path, maker)).open("wb") as file:
                if suffix == ".parquet":
                    _write_parquet(_frames(rows), file)
                elif escaped := _write_text(_frames(rows), file, suffix):
                    logger.warning(
                        f"{path}: {escaped:,} cells that a spreadsheet would run as formulas got "
                        "a leading apostrophe; a .parquet file keeps them as they are"
                    )


def batch_rows(columns: int) -> int:
    """Each column of a batch has a fixed cost, so a very wide table gets larger batches."""
    return max(BATCH_CELLS * (8 if columns > 1024 else 1) // max(columns, 16), 1)


def _frames(rows: Rows) -> Iterator[pl.DataFrame]:
    """At least one frame, each of a bounded size."""
    if isinstance(rows, pl.LazyFrame):
        rows = chain([rows.clear().collect()], rows.collect_batches())
    for batch in [rows] if isinstance(rows, Mapping | pl.DataFrame) else rows:
        columns = batch.to_dict() if isinstance(batch, pl.DataFrame) else batch
        step = batch_rows(len(columns))
        # A list has no type of its own, and one slice of it may hold nothing but None.
        columns = {n: pl.Series(c) if isinstance(c, list) else c for n, c in columns.items()}
        for start in range(0, max([1, *map(len, columns.values())]), step):
            yield pl.DataFrame({name: c[start : start + step] for name, c in columns.items()})


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = next(frames)
    schema = first.clear().to_arrow().schema
    words = [name for name, dtype in first.schema.items() if not dtype.is_numeric()]
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=words) as writer:
        for frame in filter(len, chain([first], frames)):
            alike = frame if frame.dtypes == first.dtypes else frame.cast(first.schema)
            writer.write_table(alike.to_arrow())


def _write_text(frames: Iterator[pl.DataFrame], file: IO[bytes], suffix: str) -> int:
    """Returns the number of cells that were escaped."""
    escaped, separator = 0, "\t" if suffix.startswith(".tsv") else ","
    packs = suffix.endswith(".gz")
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if packs else nullcontext(file) as output:
        for number, frame in enumerate(frames):
            for name in frame.select(pl.col(pl.String, pl.Categorical, pl.Enum)).columns:
                cells, count = _escape(frame[name].cast(pl.String))
                frame, escaped = frame.with_columns(cells), escaped + count
            if not number:
                names, count = _escape(pl.Series(frame.columns, dtype=pl.String))
                frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
                escaped += count
            text = io.BytesIO()  # Python's own write reports a full disk with its errno
            frame.write_csv(text, separator=separator, include_header=not number)
            output.write(text.getbuffer())
    return escaped


def _escape(cells: pl.Series) -> tuple[pl.Series, int]:
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).fill_null(False)
    return cells.zip_with(~risky, "'" + cells), int(risky.sum())
