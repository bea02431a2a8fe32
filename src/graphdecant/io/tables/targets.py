"""A node table's label columns as classes, numbers or tags."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.labels import MANY_VALUES, ambiguous, tag_matrix
from graphdecant.io.limits import require_memory
from graphdecant.io.tables.cells import as_json, booleans, distinct, filled, lists, nulled, text
from graphdecant.io.tables.labels import NOT_KNOWN, labels
from graphdecant.io.tables.numbers import numbers, readings
from graphdecant.io.tables.table import Table

SAMPLE_CELLS = 2000


def target_fields(
    nodes: Table,
    label: str | Sequence[str],
    task: str | None,
    unknown: Sequence[str] | None,
    classes: np.ndarray | None,
    masks: list[np.ndarray],
) -> dict[str, Any]:
    """`Graph`'s y, class_names and task. `unknown` and `classes` are as for `labels`."""
    names: np.ndarray | None = None
    if not isinstance(label, str):
        if task not in (None, "multilabel"):
            raise InputError(
                f"`label` names {len(label)} columns, which is for tags, but task is {task!r}"
            )
        task, y, names = "multilabel", _tag_columns(nodes, label), np.array(label)
    elif (task := task or _inferred_task(nodes, label, unknown)) == "classification":
        y, names = labels(nodes, label, unknown, classes)
    elif task == "regression":
        y = _measurements(nodes, label, unknown).to_numpy()
    else:
        y, names = _tag_lists(nodes, label, unknown, classes)
        # In a split whose nodes were tagged, an empty cell says that a node has none.
        for mask in masks if unknown is None else ():
            if (y[mask] > 0).any():
                y[mask & filled(_cells(nodes, label)).is_null().to_numpy()] = 0
    return {"y": y, "class_names": names, "task": task}


def _cells(nodes: Table, column: str) -> pl.Series:
    """The column, with lists as JSON."""
    cells = nodes.columns[column]
    if not cells.dtype.is_nested():
        return cells
    if not isinstance(cells.dtype, pl.List | pl.Array):
        raise InputError(
            f"{nodes.name}: column {column!r} holds records, not labels or lists of tags"
        )
    return as_json(cells)


def _is_unknown(cells: pl.Series, unknown: Sequence[str] | None) -> pl.Series:
    words = NOT_KNOWN - {"-1"} if unknown is None else {word.lower() for word in unknown}
    return text(cells).str.to_lowercase().is_in(list(words)).fill_null(True)


def _inferred_task(nodes: Table, column: str, unknown: Sequence[str] | None) -> str:
    cells = nodes.columns[column]
    if cells.dtype.is_nested():
        return "multilabel"
    different = cells.unique(maintain_order=True)
    sample = text(different.head(SAMPLE_CELLS))
    sample = sample.filter(~_is_unknown(sample, unknown))
    are_few_digits = len(different) <= MANY_VALUES and sample.str.contains(r"^-?[0-9]+$").all()
    if not len(sample) or cells.dtype == pl.Boolean or are_few_digits:
        return "classification"
    if any(not found.has_nulls() for found in readings(sample).values()):
        values = _measurements(nodes, column, unknown).drop_nulls()
        if (values != values.round()).any():
            return "regression"
        if (count := values.filter(values != -1).n_unique()) > MANY_VALUES:
            raise InputError(f"{nodes.name}: {ambiguous(f'column {column!r}', count)}")
        return "classification"
    # Tags recur. So does a part of names such as "Paris, France", but the parts outnumber those.
    are_lists = sample.str.contains(r"^[\[{].*[\]}]$").all() and sample.str.contains(",").any()
    parts = [tag for tags in _split(sample) for tag in tags or ()]
    rivals = len(parts) if sample.str.contains("[|;]").any() else len(sample)
    do_recur = len(set(parts)) < rivals and sample.str.contains("[|;,]").any()
    return "multilabel" if are_lists or do_recur else "classification"


def _measurements(nodes: Table, column: str, unknown: Sequence[str] | None) -> pl.Series:
    cells = _cells(nodes, column)
    if cells.dtype == pl.String or unknown:
        cells = nulled(cells, _is_unknown(cells, unknown))
    if cells.dtype.is_temporal() or not cells.dtype.is_numeric():
        cells = cells if cells.dtype in (pl.Duration, pl.Boolean) else cells.cast(pl.String)
    name = f"{column} (label)"  # the table caches what it parsed under a column's name
    return numbers(nodes.with_column(cells.alias(name)), name)


def _split(cells: pl.Series) -> list[list[Any] | None]:
    """Each cell's tags. JSON keeps those whole that hold a separator."""

    def parsed(cell: str | None, parts: list[Any] | None) -> list[Any] | None:
        try:
            found = json.loads(cell) if cell and cell[0] == "[" else parts
        except ValueError:
            return parts
        return found and [tag for tag in found if tag is not None]

    return list(map(parsed, cells, lists(cells, False).to_list()))


def _tag_lists(
    nodes: Table, column: str, unknown: Sequence[str] | None, classes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    values, places = distinct(_cells(nodes, column))
    rows = _split(nulled(text(values), _is_unknown(values, unknown)))
    count = len({tag for tags in rows for tag in tags or ()})
    require_memory(12 * count * len(places), f"{count:,} tags for each of {len(places):,} nodes")
    y, names = tag_matrix(rows, classes)
    return y[places], names


def _tag_columns(nodes: Table, columns: Sequence[str]) -> np.ndarray:
    """A row with no cell filled is unknown. In any other, an empty cell is 0."""
    y = np.empty((len(nodes), len(columns)), np.float32)
    for place, column in enumerate(columns):
        cells = _cells(nodes, column)
        values = booleans(cells)
        wrong = values.is_null() & ~_is_unknown(cells, list(NOT_KNOWN))
        if wrong.any():
            raise nodes.refuse(cells, wrong, "each of several `label` columns is a tag: 0 or 1")
        y[:, place] = values.to_numpy()
    y[np.isnan(y) & ~np.isnan(y).all(1, keepdims=True)] = 0
    return y
