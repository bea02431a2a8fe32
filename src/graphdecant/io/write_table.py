"""The one writer of tables: CSV, TSV or Parquet by suffix."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from graphdecant.errors import InputError
from graphdecant.io.atomic import replacing

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
# Signed numbers, lone signs and handles such as @ada can call nothing.
_HARMLESS = r"^(?:[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?|[+-]|@\w+)$"

logger = logging.getLogger("graphdecant.io")

Columns = Mapping[str, Any]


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


def write_table(columns: Columns, path: str | os.PathLike[str]) -> None:
    """Write named columns atomically.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    Parquet keeps every value as it is.
    """
    write_tables({path: columns})


def write_tables(tables: Mapping[Any, Columns]) -> None:
    """`write_table` for several paths. No file is replaced until all have been written."""
    with ExitStack() as stack:
        for path, columns in tables.items():
            suffix, frame = check_table_path(path), pl.DataFrame(dict(columns))
            # An open file keeps Polars from reading a meaning into the name.
            with stack.enter_context(replacing(path)).open("wb") as file:
                if suffix == ".parquet":
                    frame.write_parquet(file)
                else:
                    _without_formulas(frame, path).write_csv(
                        file,
                        separator="\t" if suffix.startswith(".tsv") else ",",
                        compression="gzip" if suffix.endswith(".gz") else "uncompressed",
                        check_extension=False,
                    )


def _without_formulas(frame: pl.DataFrame, path: object) -> pl.DataFrame:
    names, escaped = _escape(pl.Series(frame.columns, dtype=pl.String))
    for name in frame.select(pl.col(pl.String)).columns:
        cells, count = _escape(frame[name])
        frame, escaped = frame.with_columns(cells), escaped + count
    if escaped:
        logger.warning(
            f"{path}: {escaped:,} cells that a spreadsheet would run as formulas got a leading "
            "apostrophe; a .parquet file keeps them as they are"
        )
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _escape(cells: pl.Series) -> tuple[pl.Series, int]:
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).fill_null(False)
    return cells.zip_with(~risky, "'" + cells), int(risky.sum())
