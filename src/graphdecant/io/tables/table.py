"""A table whose columns are found the way people name them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples

Value = TypeVar("Value")

UNNAMED = "unnamed "
"""The start of the name given to a column whose header cell is empty."""
SAVED_INDEXES = ("__index_level_0__", "__null_dask_index__")
"""The columns under which pandas and Dask write an index that has no name."""


_NEO4J_TYPE = re.compile(
    r"(?<=.):(?:ID|LABEL|TYPE|IGNORE|int|long|float|double|boolean|byte|short|char|string|point|"
    r"date|(?:local)?(?:date)?time|duration|vector)(?:\[])?(?:\(.*\))?(?:{.*})?$|(?<=ID)\(.*\)$"
)


def plain_name(name: str) -> str:
    """A column's name without its letter case, padding, word separators or Neo4j type."""
    name = _NEO4J_TYPE.sub("", name.lstrip("#% ").strip())
    return re.sub(r"[\s_-]+", "_", name.casefold())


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


def is_position(name: str) -> bool:
    return re.fullmatch(r"-?\d+", name) is not None


class Stretch(NamedTuple):
    """Consecutive rows of a table that came from one file, with `Table`'s name and rows."""

    start: int
    name: str
    rows: np.ndarray | int


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as they came. Those of a text file are all strings.

    Attributes:
        name: what messages call it.
        separator: the file's field separator; None if the table was not a text file.
        decimal: the decimal mark, if the user gave it.
        rows: each row's number in messages, or the first row's if they are consecutive.
        matrix: features from a separate file, one row for each row of `frame`.
        is_whole: False for one batch of a longer table.
        stretches: where the rows came from, if that was several batches.
    """

    frame: pl.DataFrame
    name: str
    separator: str | None = None
    decimal: str | None = None
    rows: np.ndarray | int = 0
    matrix: Any = None
    is_whole: bool = True
    stretches: Sequence[Stretch] = ()
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for column in self.frame.columns:
            if column.startswith("^") and column.endswith("$"):
                raise InputError(
                    f"{self.name}: rename the column {column!r}, which Polars takes for a pattern"
                )

    @classmethod
    def joined(cls, batches: Sequence[Table], name: str) -> Table:
        starts = np.cumsum([0, *map(len, batches)]).tolist()
        stretches = [
            Stretch(n, own.name, own.rows) for n, own in zip(starts, batches, strict=False)
        ]
        frame = pl.concat(batch.frame for batch in batches)
        return replace(batches[0], frame=frame, name=name, is_whole=True, stretches=stretches)

    def __len__(self) -> int:
        return self.frame.height

    @property
    def is_nameless(self) -> bool:
        """Whether the columns have their positions for names, as where a file has no header."""
        return self.frame.columns == [str(place) for place in range(self.frame.width)]

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.frame.columns:
            names.setdefault(plain_name(column), []).append(column)
        return names

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, once for this table. A copy starts afresh."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @cached_property
    def columns(self) -> Mapping[str, pl.Series]:
        return self.frame.to_dict()

    @cached_property
    def dtypes(self) -> pl.Schema:
        return self.frame.schema

    def parts(self, column: str) -> Iterable[pl.Series]:
        """A column in consecutive pieces, for one whose cells may be too large to hold at once."""
        return [self.columns[column]]

    def with_column(self, cells: pl.Series) -> Table:
        return replace(self, frame=self.frame.with_columns(cells))

    def floats(self, column: str) -> pl.Series | None:
        """A column of strings as float64, parsed once; None if a cell is not a plain number."""
        cells = self.columns[column]
        if cells.dtype != pl.String:
            return None
        values = self.cached(
            (column, float), lambda: cells.cast(pl.Float64, strict=False).rechunk()
        )
        return values if values.null_count() == cells.null_count() else None

    def find(self, name: str) -> str | None:
        """The column that has this name, give or take case and spaces."""
        matches = self._by_plain_name.get(plain_name(name), [])
        if name in matches:
            return name
        if len(matches) > 1:
            raise InputError(f"{self.name}: {name!r} could be any of {examples(matches)}")
        return matches[0] if matches else None

    def first_of(self, names: Iterable[str | None]) -> str | None:
        return next(filter(None, map(self.find, filter(None, names))), None)

    def require(self, name: str | int, option: str) -> str:
        """The column that an option names, by name or else by position from 0."""
        name, columns = str(name), self.frame.columns
        position = int(name) if is_position(name.strip()) else len(columns)
        found = self.find(name) if position >= 0 or name in columns else None
        if found is None and -len(columns) <= position < len(columns):
            return columns[position]
        if found is None:
            raise InputError(
                f"{self.name} has no column {name!r} (`{option}`); it has {examples(columns, 12)}"
            )
        return found

    def place(self, row: int) -> tuple[str, int]:
        """The file that a row came from, and its number there."""
        stretches = self.stretches or [Stretch(0, self.name, self.rows)]
        start, name, rows = [stretch for stretch in stretches if stretch.start <= row][-1]
        return name, rows + row - start if isinstance(rows, int) else rows[row - start]

    def take(self, positions: np.ndarray | slice) -> Table:
        matrix = None if self.matrix is None else self.matrix[positions]
        if isinstance(self.rows, int):
            rows = self.rows + (positions.start if isinstance(positions, slice) else positions)
        else:
            rows = self.rows[positions] if len(self.stretches) < 2 else 0
        return replace(self, frame=self.frame[positions], rows=rows, matrix=matrix, stretches=())

    def refuse(self, cells: pl.Series, bad: pl.Series, problem: str) -> InputError:
        """The error for the first of a column's cells that `bad` marks."""
        first = bad.arg_true()[0]
        value = cells.slice(first, 1).to_list()[0]
        found = "an empty cell" if value is None else examples([value])
        name, row = self.place(first)
        return InputError(
            f"{name}: column {cells.name!r} has {found} in row {row} "
            f"({bad.sum():,} in {'all' if self.is_whole else 'that part of it'}); {problem}"
        )
