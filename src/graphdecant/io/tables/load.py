"""Open a node or an edge table, from a file or a frame."""

import os
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.files import reading
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.delimited import find_layout, read_cells
from graphdecant.io.tables.header import (
    GIVEN,
    USUAL,
    Row,
    Validator,
    heads_numbers,
    recurs,
    refuse_repeated_names,
    resembles,
    with_header,
)
from graphdecant.io.tables.roles import EDGE_NAMES, NODE_NAMES
from graphdecant.io.tables.table import SAVED_INDEXES, Table, plain_name

PARQUET_SUFFIXES = (".parquet", ".pq")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npz", ".npy", ".zip", ".pkl")
_FOOTER = re.compile(r"\s*(?:(?:Grand |GRAND )?(?:Totals?|TOTALS?):?|\(\d+ rows.*\))\s*")
_END_WORDS = re.compile(r"(?i)(?:\D*[\W_]|[a-z]{3,})id|.*(?:source|target|from|follow(?:er|ee))")


@dataclass(frozen=True)
class Dialect:
    """How a text table is written. What is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {self.decimal!r}; expected '.' or ','")


class Heading(NamedTuple):
    """How to find a table's header: the last arguments of `with_header`."""

    names: dict[str, int]
    header: bool | None
    judge: Validator


def node_heading(dialect: Dialect, names: Collection[str]) -> Heading:
    """For a node table, whose header should hold some of `names`."""

    def judge(row: Row, body: list[Row]) -> bool:
        verdict = heads_numbers(row, body)
        if not set(NODE_NAMES).isdisjoint(map(plain_name, row)) and not recurs(row[:1], body):
            return True
        return not recurs(row, body) if verdict is None else verdict

    return Heading(_expected(names, NODE_NAMES), dialect.header, judge)


def node_table(given: Any, dialect: Dialect, names: Collection[str]) -> Table:
    return checked_nodes(
        without_footer(load(given, "nodes", dialect, node_heading(dialect, names)))
    )


def without_footer(table: Table) -> Table:
    if table.separator and len(table) > 1 and _FOOTER.fullmatch(table.frame[-1, 0] or ""):
        logger.warning(f"{table.name}: its last row, {table.frame[-1, 0]!r}, is not read as a node")
        return table.take(np.arange(len(table) - 1))
    return table


def checked_nodes(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.name} has no rows, so there are no nodes")
    refuse_repeated_names(table)
    return table


def edge_heading(
    given: Any, dialect: Dialect, names: Collection[str], ids: pl.Series | None
) -> Heading:
    """For an edge table. Where the node `ids` are known, a row that holds one is no header."""

    def judge(row: Row, body: list[Row]) -> bool:
        if ids is not None and ids.cast(pl.String).is_in(row[:2]).any():
            # pandas names the columns of an array 0 and 1.
            return bool(dialect.header) and row[:2] == ["0", "1"]
        if dialect.header is not None:
            return dialect.header
        verdict = heads_numbers(row, body)
        if verdict is not None or resembles(row, body):
            return bool(verdict)
        if ids is not None or all(map(_END_WORDS.fullmatch, row[:2])):
            return True
        raise InputError(
            f"{given}: its first row, {examples(row)}, may be a header or an edge: "
            "give --header or --no-header"
        )

    header = dialect.header if ids is None else None
    return Heading(_expected(names, EDGE_NAMES), header, judge)


def _expected(given: Collection[str], usual: Collection[str]) -> dict[str, int]:
    return dict.fromkeys(usual, USUAL) | dict.fromkeys(given, GIVEN)


def load(given: Any, what: str, dialect: Dialect, heading: Heading) -> Table:
    if isinstance(given, Table):
        return replace(given, decimal=dialect.decimal)
    if not isinstance(given, str | os.PathLike):
        return Table(_frame(given, what, heading.names), what, decimal=dialect.decimal)
    path = Path(given).expanduser()
    if path.is_dir():
        raise InputError(
            f"{path}: {what} must be a regular file; graphdecant convert reads a folder of shards"
        )
    check_table_file(path, what)
    with reading(path, "a table"):
        if path.suffix.lower() in PARQUET_SUFFIXES:
            frame = without_row_numbers(pl.read_parquet(path.absolute(), glob=False), what)
            return Table(frame, str(path), decimal=dialect.decimal, rows=1)
        layout = find_layout(path, dialect.separator)
        (cells,) = read_cells(layout, dialect.decimal)
    return with_header(cells, layout.comment, *heading)


def check_table_file(path: Path, what: str) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path}: {what} must be a CSV, TSV, text or Parquet file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: {what} must be a regular file, not a folder or a pipe")


def without_row_numbers(frame: pl.DataFrame, what: str) -> pl.DataFrame:
    """pandas saves its index, which among nodes may be the ids."""
    return frame.drop(SAVED_INDEXES, strict=False) if what == "edges" else frame


def _frame(given: Any, what: str, names: dict[str, int]) -> pl.DataFrame:
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return given.lazy().collect()
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(given, pandas.DataFrame):
        raise InputError(
            f"{what} must be a path, or a pandas or Polars frame; got {type(given).__name__}"
        )
    named_index = any(name and name not in given.columns for name in given.index.names)
    holds_ids = given.index.dtype.kind not in "iu" or "index" in names
    if named_index or (what == "nodes" and holds_ids and "index" not in given.columns):
        given = given.reset_index(allow_duplicates=True)
    columns = [str(name) for name in given.columns]
    if len(set(columns)) < len(columns):
        repeated = next(name for name in columns if columns.count(name) > 1)
        raise InputError(f"{what} has two columns named {repeated!r}: rename one")
    return pl.DataFrame([_series(cells).alias(str(name)) for name, cells in given.items()])


def _series(cells: Any) -> Any:
    try:
        series = pl.from_pandas(cells)
        return series.cast(pl.String).cast(pl.Categorical) if cells.dtype == "category" else series
    except (TypeError, ValueError, OverflowError):  # Python objects of several types
        return pl.from_pandas(cells.map(str, na_action="ignore"))
