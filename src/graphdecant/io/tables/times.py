"""A table's column of times, as seconds since 1970 or as the numbers that it holds."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.times import as_time, is_date
from graphdecant.io.notices import examples
from graphdecant.io.options import Options
from graphdecant.io.tables.cells import filled
from graphdecant.io.tables.names import is_id_name, words
from graphdecant.io.tables.numbers import SERIAL_1970, days, numbers
from graphdecant.io.tables.table import Table

SAMPLE_ROWS = 1000
_SECONDS_A_DAY = 86_400
_EPOCH = (6e8, 4e9)
"""Seconds from 1989 to 2096. Milliseconds and finer units are told from them by their size."""
_NAMES = {"time", "timestamp", "ts", "date", "datetime", "epoch", "step", "timestep"}
_NAMES |= {"year", "day", "created", "when"}


def time_column(table: Table, taken: Collection[str | None], option: str) -> str | None:
    """The one column that holds times, for a split by time that was given none."""
    found = [n for n in table.frame.columns if n not in taken and _holds_times(table, n)]
    if found[1:]:
        raise InputError(
            f"{table.name} has times in {examples(found, 6)}, and the split by time needs one: "
            f"give `{option}={found[0]!r}`, or `{option}=''` for none"
        )
    return next(iter(found), None)


def _holds_times(table: Table, column: str) -> bool:
    dtype = table.dtypes[column]
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Categorical)):
        return dtype in (pl.Date, pl.Datetime)
    cells = filled(next(iter(table.parts(column))).drop_nulls().head(SAMPLE_ROWS)).drop_nulls()
    values = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
    if not len(cells) or values.has_nulls():
        return any(days(cells, kind).count() > len(cells) / 2 for kind in ("date-dmy", "date-mdy"))
    seconds = _in_seconds(values.to_numpy())
    is_epoch = ((seconds > _EPOCH[0]) & (seconds < _EPOCH[1])).all()
    is_named = column.casefold() == "t" or not _NAMES.isdisjoint(words(column)[-1:])
    return is_named or bool(is_epoch and not is_id_name(column))


def cut_in_seconds(cut: Any, option: str) -> Any:
    """A time of the split, which may be in milliseconds as a column may."""
    time = as_time(cut, option)
    return float(_in_seconds(np.array(time))) if time > 1e11 else cut


def _in_seconds(values: np.ndarray) -> np.ndarray:
    if not (np.abs(values) > 1e11).any():
        return values
    return values / 1000.0 ** np.digitize(np.abs(values), [1e11, 1e14, 1e17])


def _dates_in_seconds(values: np.ndarray) -> np.ndarray:
    """Numbers that stand for dates may also be years, as in 20240131, or a spreadsheet's days."""
    cells = pl.Series(values, nan_to_null=True).cast(pl.Float64)
    known = cells.drop_nulls()
    if not len(known):
        return values
    if known.is_between(1e4, 8e4).all():
        return ((values - SERIAL_1970) * _SECONDS_A_DAY).round()
    for low, high, suffix in ((1800, 2200, "0101"), (18e6, 22e6, "")):
        if known.is_between(low, high).all() and (known % 1 == 0).all():
            digits = cells.cast(pl.Int64).cast(pl.String) + suffix
            dates = digits.str.to_date("%Y%m%d", strict=False)
            if dates.count() == len(known):
                return dates.dt.epoch("s").cast(pl.Float64).to_numpy()
    return _in_seconds(values)


class Clock:
    """Reads one column's times, batch after batch, with one order of day and month."""

    def __init__(self, column: str, options: Options) -> None:
        """Of the kind "number", a column is taken as it is."""
        self.column, kind = column, (options.kinds or {}).get(column)
        cuts = options.val_from, options.test_from
        are_dates = (kind or "").startswith("date") or any(map(is_date, cuts))
        in_seconds = _dates_in_seconds if are_dates else _in_seconds
        self.in_seconds: Any = np.asarray if kind == "number" else in_seconds
        self.kinds = [kind] if kind in ("date-dmy", "date-mdy") else ["date-dmy", "date-mdy"]

    def read(self, table: Table) -> np.ndarray:
        """NaN for an empty cell."""
        cells = table.columns[self.column]
        if cells.dtype.is_numeric() or table.floats(self.column) is not None:
            return self.in_seconds(numbers(table, self.column).to_numpy())
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.dt.epoch("ms").to_numpy() / 1000
        values = cells.unique().drop_nulls()
        plain = filled(values).str.replace(",", ".").cast(pl.Float64, strict=False)
        if plain.count() == filled(values).count():
            return self.in_seconds(numbers(table, self.column).to_numpy())
        seconds = (self._days(table, values) * _SECONDS_A_DAY).round()
        return cells.replace_strict(values, seconds, default=None).to_numpy()

    def _days(self, table: Table, values: pl.Series) -> pl.Series:
        cells, is_iso = table.columns[self.column], filled(values).str.contains(r"^\d{4}\D").all()
        found = {kind: days(values, kind) for kind in self.kinds[: 1 if is_iso else 2]}
        best = min(found.values(), key=pl.Series.null_count)
        unread = values.filter(best.is_null() & filled(values).is_not_null())
        if len(unread):
            problem = "a time is a date or a number, written like the others"
            raise table.refuse(cells, cells.is_in(unread.implode()).fill_null(False), problem)
        if not is_iso:
            self.kinds = [kind for kind in found if found[kind].count() == best.count()]
            unclear = values.filter(found[self.kinds[0]] != found[self.kinds[-1]])
            if len(unclear):
                raise table.refuse(
                    cells,
                    cells.is_in(unclear.implode()).fill_null(False),
                    f"the day or the month may come first: give "
                    f"`kinds={ {self.column: 'date-dmy'} }` or date-mdy",
                )
        return best
