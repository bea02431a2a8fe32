"""An edge table's rows as node numbers and weights."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import MISSING, text
from graphdecant.io.tables.ids import Finder, as_written_or_whole, id_array, id_cells
from graphdecant.io.tables.numbers import marks_giving, numbers
from graphdecant.io.tables.roles import Roles, id_columns
from graphdecant.io.tables.table import Table

EdgeArrays = list[np.ndarray]
"""Sources, targets and, if there are any, weights."""


def mentioned_ids(batches: Iterable[Table], ends: tuple[str, str]) -> pl.Series:
    """The sorted ids in an edge table, for a graph that has no node table."""
    found: list[pl.Series] = []
    for edges in batches:
        sides = [id_cells(edges, column).unique() for column in ends]
        if edges.separator or sides[0].dtype != sides[1].dtype:
            integers = all(side.dtype.is_integer() and side.dtype != pl.UInt64 for side in sides)
            sides = [side.cast(pl.Int64) if integers else text(side) for side in sides]
        found += sides
        if sum(map(len, found)) > 2 * len(found[0]):
            found = [pl.concat(found).unique()]
    ids = pl.concat(found).drop_nulls().unique()
    if edges.separator:
        ids = as_written_or_whole(ids).unique()
        _refuse_strays(ids, edges)
    if not len(ids):
        raise InputError(f"{edges.name} has no edges, and there is no node table")
    return ids.gather(np.argsort(id_array(ids, bool(edges.separator)))).alias("id")


def _refuse_strays(ids: pl.Series, edges: Table) -> None:
    """Among integers, "NA" or "#REF!" is a lost id, which would become a hub."""
    others = ids.filter(ids.cast(pl.Int128, strict=False).is_null())
    if len(others) and len(others) <= len(ids) / 4:
        odd = others.str.to_lowercase().is_in(MISSING) | others.str.contains(
            r"^#|^\d.*E\+|^-?inf$|\s\d|[０-９]"
        )
        if odd.any():
            raise InputError(
                f"{edges.name}: its ids are integers, apart from {examples(others.filter(odd))}: "
                "correct those rows, or give `nodes` and `drop_unknown_edges=True`"
            )


def edge_arrays(
    batches: Iterable[Table], roles: Roles, nodes: Table, ids: pl.Series, drop_unknown: bool
) -> Iterator[EdgeArrays]:
    """The arrays of each batch, without the edges to unknown nodes.

    Those are refused after the last batch, unless they are to be dropped.
    """
    ends = str(roles.source), str(roles.target)
    finder, count, lost = Finder(ids), 0, 0
    first: tuple[Table, int] | None = None
    named: list[object] = []
    marks = {".", ","}
    for edges in batches:
        sources, targets = (finder.find(id_cells(edges, column)) for column in ends)
        arrays = [sources, targets]
        if roles.weight is not None:
            arrays.append(_weights(edges, roles.weight, marks))
        elif roles.repeated_edges == "sum":
            arrays.append(np.ones(len(edges), np.float32))
        count += len(edges)
        if min(sources.min(initial=0), targets.min(initial=0)) < 0:
            known = (sources >= 0) & (targets >= 0)
            rows = np.flatnonzero(~known)
            first, lost = first or (edges, int(rows[0])), lost + len(rows)
            for row in rows[: 100 - len(named)].tolist():
                cell = edges.frame[ends[int(sources[row] >= 0)]][row]
                named.append("" if cell is None else cell)
            arrays = [array[known] for array in arrays]
        yield arrays
    if first is None:
        return
    edges, row = first
    found = (
        f"{edges.name}: {lost:,} of {count:,} edges name nodes that are not in column "
        f"{ids.name!r} of {nodes.name}: {examples(dict.fromkeys(named))} "
        f"(first in row {edges.place(row)[1]})"
    )
    others = id_columns(nodes, edges, ends[:1]) if lost > count / 2 else {}
    if column := next((name for name in others if name != ids.name), None):
        raise InputError(f"{found}; they are in {column!r}: give `id={column!r}`")
    if lost == count:
        raise InputError(f"{found}; check `id`, `source` and `target`")
    if not drop_unknown:
        raise InputError(f"{found}; `drop_unknown_edges=True` drops them")
    logger.warning(f"{found}; they were dropped")


def _weights(edges: Table, column: str, marks: set[str]) -> np.ndarray:
    """`marks` are the decimal marks that fit all batches so far."""
    values = numbers(edges, column, next(iter(marks)) if len(marks) == 1 else None)
    if not edges.is_whole:
        marks &= marks_giving(edges, column, values)
        if not marks:
            raise InputError(
                f"{edges.name}: from row {edges.place(0)[1]}, column {column!r} has another "
                "decimal mark than the rows before it seemed to: give `decimal`, . or ,"
            )
    unusable = (values < 0).fill_null(True)
    if unusable.any():
        raise edges.refuse(edges.frame[column], unusable, "a weight is a number from 0")
    return values.to_numpy().astype(np.float32)
