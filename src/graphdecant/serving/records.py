"""Records and dicts of columns as frames, which the table readers take."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.checks import is_value
from graphdecant.io.options import Options, as_list
from graphdecant.io.tables.storage import Storage
from graphdecant.io.tables.table import plain_name


def with_rows(given: Any, what: str, ids: Collection[str], options: Options) -> Any:
    """The tables that have rows, nested as they were; None if none has.

    `ids` are the columns of ids, which tell a record or a dict of columns from a dict of tables.
    A list of dicts is always records, so no text in it is ever taken for a path.
    """
    if isinstance(given, Mapping) and _are_tables(given, ids):
        named = {name: with_rows(own, what, ids, options) for name, own in given.items()}
        return {name: own for name, own in named.items() if own is not None} or None
    if isinstance(given, Mapping):
        is_record = any(
            isinstance(own, str) or not hasattr(own, "__len__") for own in given.values()
        )
        given = _frame([given] if is_record else given, what)
    elif isinstance(given, list | tuple):
        if not given or not all(isinstance(own, Mapping) for own in given):
            parts = (with_rows(own, what, ids, options) for own in given)
            return [own for own in parts if own is not None] or None
        given = _frame(given, what)
    if _is_frame(given) and hasattr(given, "__len__"):
        return given if len(given) else None
    if not _is_frame(given) and not isinstance(given, str | os.PathLike):
        raise InputError(
            f"{what} must be a path, a data frame, a dict of columns or a list of records; got "
            f"{type(given).__name__}"
        )
    return given if len(Storage().source(given, what, list(ids), options).peek()) else None


def _is_frame(given: Any) -> bool:
    return isinstance(given, pl.LazyFrame) or hasattr(given, "columns")


def _are_tables(given: Mapping[Any, Any], ids: Collection[str]) -> bool:
    has_ids = not {plain_name(str(name)) for name in given}.isdisjoint(map(plain_name, ids))
    return all(
        isinstance(own, Mapping | os.PathLike)
        or _is_frame(own)
        or (isinstance(own, str) and (not has_ids or os.path.isfile(own)))  # noqa: PTH113
        for tables in given.values()
        for own in as_list(tables)[:1]
    )


def _frame(given: Any, what: str) -> pl.DataFrame:
    if not isinstance(given, Mapping):
        names = dict.fromkeys(name for record in given for name in record)
        given = {name: [record.get(name) for record in given] for name in names}
    if len({len(own) for own in given.values()}) > 1:
        raise InputError(f"{what} has columns of different lengths")
    return pl.DataFrame([_series(str(name), own, what) for name, own in given.items()])


def _series(name: str, values: Any, what: str) -> pl.Series:
    """Mixed values become text, as in a file: Polars' own leniency would blank some of them."""
    if isinstance(values, pl.Series) or (isinstance(values, np.ndarray) and values.dtype != object):
        return pl.Series(name, values)
    values = [own.tolist() if isinstance(own, np.ndarray | np.number) else own for own in values]
    values = [own if is_value(own) else None for own in values]
    kinds = {type(own) for own in values if own is not None}
    try:
        if kinds and kinds <= {list, tuple}:
            return pl.Series(name, values, strict=False)
        if kinds == {int, float}:
            return pl.Series(name, values, pl.Float64)
        if len(kinds) == 1 and dict not in kinds:
            return pl.Series(name, values)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{what}: column {name!r} cannot be read: {error}") from None
    if kinds & {list, tuple, dict}:
        raise InputError(f"{what}: column {name!r} holds other things than values or lists")
    return pl.Series(name, [None if own is None else str(own) for own in values], pl.String)
