"""The labels that the marked rows of a table settle."""

from dataclasses import replace

import numpy as np
import polars as pl

from graphdecant.data.graph import Graph
from graphdecant.data.labels import class_numbers
from graphdecant.io.review.marks import CORRECT_LABEL, Marked
from graphdecant.io.review.names import Names
from graphdecant.io.tables.cells import lists, text
from graphdecant.io.tables.numbers import numbers, readings
from graphdecant.io.tables.table import Table

UNKNOWN = "unknown"


def settled_labels(graph: Graph, marked: Marked, nodes: np.ndarray) -> np.ndarray:
    """A row of `y` for each marked row, whose node is given."""
    table, is_confirmed, y = marked.table, marked.is_confirmed, graph.y[nodes]
    column = table.find(CORRECT_LABEL)
    if column is None:
        column = CORRECT_LABEL
        table = table.with_column(pl.Series(column, [None] * len(table), pl.String))
    cells = text(table.columns[column])
    has_label = cells.is_not_null().to_numpy()
    if (lacking := ~is_confirmed & ~has_label).any():
        problem = f"a corrected row needs the right label there, or {UNKNOWN!r}"
        raise table.refuse(cells, pl.Series(lacking), problem)
    if has_label.any():
        y[has_label] = _read(graph, table.take(np.flatnonzero(has_label)), column)
    if (both := is_confirmed & ~same_labels(y, graph.y[nodes])).any():
        raise table.refuse(
            cells, pl.Series(both), "a confirmed row keeps its label: write corrected"
        )
    if shown := table.find("label"):
        differs = is_confirmed & ~_shows(graph, table.columns[shown], y)
        if differs.any():
            raise table.refuse(
                table.columns[shown],
                pl.Series(differs),
                "it is confirmed, but the graph has another label there: to change that, write "
                f"corrected and fill {CORRECT_LABEL!r}",
            )
    return y


def same_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return same.all(1) if same.ndim == 2 else same


def _read(graph: Graph, table: Table, column: str) -> np.ndarray:
    cells, (names, codes) = text(table.columns[column]), _classes(graph)
    is_known = (cells.str.to_lowercase() != UNKNOWN).to_numpy() | (names.find(cells) >= 0)
    y = np.full((len(table), *graph.y.shape[1:]), np.nan if graph.y.dtype.kind == "f" else -1)
    rows = np.flatnonzero(is_known)
    known = table.take(rows)
    if graph.task == "classification":
        y[rows] = codes[names.require(known, column, "class")]
    elif graph.task == "regression":
        values = numbers(known, column)
        if (wrong := ~values.is_finite().fill_null(False)).any():
            raise known.refuse(known.columns[column], wrong, f"expected a number or {UNKNOWN!r}")
        y[rows] = values
    else:
        owners, tags = _tags(known.columns[column])
        each = replace(known.take(owners), frame=tags.to_frame(column))
        y[rows] = 0
        y[rows[owners], names.require(each, column, "tag")] = 1
    return y


def _shows(graph: Graph, cells: pl.Series, y: np.ndarray) -> np.ndarray:
    """Whether each cell is blank or may be that label. A spreadsheet rounds a number."""
    names, codes = _classes(graph)
    if graph.task == "classification":
        agrees = np.r_[codes, -2][names.find(cells)] == y
    elif graph.task == "regression":
        digits = text(cells).str.extract(r"[.,](\d+)$").str.len_chars().fill_null(0).to_numpy()
        step = np.maximum(10.0 ** -digits.astype(float), 5e-3 * np.abs(y))
        agrees = np.any([abs(own.to_numpy() - y) < step for own in readings(cells).values()], 0)
    else:
        owners, tags = _tags(cells)
        shown = np.zeros((len(y), len(codes) + 1))  # the last is for -1
        shown[owners, names.find(tags)] = 1
        agrees = (shown[:, :-1] == y).all(1)
    return agrees | text(cells).is_null().to_numpy()


def _classes(graph: Graph) -> tuple[Names, np.ndarray]:
    """The classes or tags, and the number under which `y` holds each."""
    if graph.class_names is None:
        codes = class_numbers(graph.y)
        return Names(pl.Series(codes)), codes
    return Names(pl.Series(graph.class_names)), np.arange(len(graph.class_names))


def _tags(cells: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each tag of each cell, after its row."""
    tags = lists(cells, spaces_separate=False).to_frame("tag").with_row_index("row")
    tags = tags.filter(pl.col("tag").list.len() > 0).explode("tag")
    return tags["row"].to_numpy().astype(np.int64), tags["tag"]
