"""Numbers, booleans, dates and vectors. `Scaling` standardises them afterwards."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.base import MIN_NODES, Block, Encoder, Remarks
from graphdecant.io.limits import require_memory
from graphdecant.io.tables.cells import booleans, filled, lists
from graphdecant.io.tables.numbers import days, decimal_mark, hours, numbers, quantities
from graphdecant.io.tables.table import Table

HEAVY_TAIL = 2.0
"""The standard deviation, in interquartile ranges, from which a number is an amount."""


@dataclass(frozen=True)
class Scalar(Encoder):
    """One feature: value − offset, or asinh(value / unit) for a heavy-tailed amount.

    A missing cell takes the median, and sets a second feature if the fitted table had any. The
    offset is 0 unless float32 would blur the values, as it does timestamps. `symbol` is a unit
    that the cells spell out, such as "kg".
    """

    median: float
    offset: float
    unit: float
    flags_missing: bool
    decimal: str | None
    symbol: str | None = None

    @classmethod
    def fit(cls, table: Table, column: str, kind: str, may_be_amount: bool) -> Scalar:
        symbol = _symbol(table, column) if kind in ("number", "amount") else None
        values = _values(table, column, kind, None, symbol)
        known = np.sort(values.drop_nulls().to_numpy()) if values.count() else np.zeros(1)
        low, median, high = (float(known[len(known) * quarter // 4]) for quarter in (1, 2, 3))
        if np.count_nonzero(known == median) < MIN_NODES:
            median = _rounded(median, high - low or float(np.ptp(known)))
        if may_be_amount and high > low and known.std() > HEAVY_TAIL * (high - low):
            near_zero = abs(median) < 10 * (high - low)
            kind = "amount" if near_zero else kind
        unit = (abs(median) or _rounded(high - low, high - low) or 1.0) if kind == "amount" else 0.0
        blurred = abs(median) > max(1e3 * (known[-1] - known[0]), 0) > 0 or abs(median) > 2**24
        offset = median if blurred and not unit else 0.0
        written = table.dtypes[column] == pl.String and table.separator == ";"
        decimal = decimal_mark(table) if written else table.decimal
        return cls(column, kind, median, offset, unit, values.has_nulls(), decimal, symbol)

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    @property
    def is_fitted(self) -> bool:
        return bool(self.offset or self.unit or self.flags_missing)

    def summary(self) -> str:
        kind = f"{self.kind} in {self.symbol}" if self.symbol else self.kind
        return f"{kind} (heavy-tailed, so on a log scale)" if self.unit else kind

    def feature_names(self) -> list[str]:
        return [str(self.column), f"{self.column} missing"][: self.width]

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        given = _values(table, column, self.kind, self.decimal, self.symbol)
        values = (given.fill_null(self.median) if given.has_nulls() else given).to_numpy()
        block = np.empty((self.width, len(given)), np.float32)
        if self.unit:
            block[0] = np.arcsinh(values / self.unit)
        else:
            np.subtract(values, self.offset, out=block[0])
        block[1:] = given.is_null().to_numpy() if self.flags_missing else 0
        remarks.counts["missing"] += given.null_count()
        return block.T


def _rounded(value: float, spread: float) -> float:
    """Too coarse to be one node's own value, but within a twentieth of the spread."""
    step = spread / 10 or abs(value) or 1
    return round(value, -int(np.floor(np.log10(step))))


def _symbol(table: Table, column: str) -> str | None:
    """The unit beside most of a column's numbers."""
    cells = table.columns[column]
    if cells.dtype not in (pl.String, pl.Categorical) or table.floats(column) is not None:
        return None
    units = quantities(filled(cells.unique()).drop_nulls())[1]
    return units.drop_nulls().mode().sort()[0] if units.count() > len(units) / 2 else None


def _values(
    table: Table, column: str, kind: str, decimal: str | None, symbol: str | None
) -> pl.Series:
    if kind in ("number", "amount"):
        return numbers(table, column, decimal, symbol)
    cells = table.columns[column]
    read = {"boolean": booleans, "time": hours}.get(kind)
    values = read(cells) if read else days(cells, kind)
    if values.null_count() > cells.null_count():
        unread = values.is_null() & filled(cells).is_not_null()
        if unread.any():
            problem = f"the column's kind is {kind}: correct the cell, or give another in `kinds`"
            raise table.refuse(cells, unread, problem)
    return values


def list_lengths(table: Table, column: str) -> Counter[int]:
    """How many of a column's lists have each length. A missing one has none."""

    def count() -> Counter[int]:
        found: Counter[int] = Counter()
        for cells in table.parts(column):
            lengths = lists(cells, spaces_separate=True).list.len().fill_null(0)
            found.update(dict(lengths.alias("length").value_counts().rows()))
        return found

    return table.cached((column, "lengths"), count)


@dataclass(frozen=True)
class Vector(Encoder):
    """Lists of one length, such as embeddings, as they are. What is missing becomes 0."""

    length: int
    flags_missing: bool

    @classmethod
    def fit(cls, table: Table, column: str) -> Vector:
        lengths = list_lengths(table, column)
        usual = max((n for n in lengths if n), key=lambda n: (lengths[n], n), default=1)
        return cls(column, "vector", usual, 0 in lengths)

    @property
    def width(self) -> int:
        return self.length + self.flags_missing

    @property
    def is_fitted(self) -> bool:
        return self.flags_missing

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        cells = table.columns[column]
        require_memory(8 * len(cells) * self.width, f"the vectors in column {column!r}")
        vectors = lists(cells, spaces_separate=True)
        lengths = vectors.list.len().fill_null(0)
        uneven = (lengths > 0) & (lengths != self.length)
        if uneven.any():
            problem = (
                f"a vector has {self.length} numbers; for a set, give `kinds={ {column: 'tags'} }`"
            )
            raise table.refuse(cells, uneven, problem)
        present = (lengths > 0).to_numpy()
        items = vectors.filter(present).explode(empty_as_null=False)
        values = items.cast(pl.Float32, strict=False)
        if present.all() and not self.flags_missing and np.isfinite(values.to_numpy()).all():
            return values.to_numpy().reshape(-1, self.length)
        unread = (values.is_null() & items.is_not_null()) | values.is_infinite().fill_null(False)
        if unread.any():
            rows = np.flatnonzero(present)[unread.arg_true().to_numpy() // self.length]
            bad = pl.Series(np.isin(np.arange(len(cells)), rows))
            raise table.refuse(cells, bad, f"{items.filter(unread)[0]!r} is not a finite number")
        values = values.fill_nan(None)
        block = np.zeros((len(cells), self.width), np.float32)
        block[present, : self.length] = values.fill_null(0).to_numpy().reshape(-1, self.length)
        block[:, self.length :] = ~present[:, None]
        remarks.counts.update(missing=(~present).sum(), gaps=values.null_count())
        return block


@dataclass(frozen=True)
class Matrix(Encoder):
    """The matrix in a feature file, as it is."""

    length: int

    @property
    def width(self) -> int:
        return self.length

    @property
    def is_fitted(self) -> bool:
        return False

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        if table.matrix is None or table.matrix.shape[1] != self.length:
            found = "none" if table.matrix is None else f"one with {table.matrix.shape[1]}"
            raise InputError(
                f"the features were fitted with a `feature_file` of {self.length} columns, "
                f"but {table.name} came with {found}"
            )
        return table.matrix
