"""An edge table's rows as node numbers and weights."""

import numpy as np
import polars as pl

from graphdecant.errors import InputError
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import text
from graphdecant.io.tables.ids import id_array, id_cells, positions
from graphdecant.io.tables.numbers import numbers
from graphdecant.io.tables.roles import holds_ids
from graphdecant.io.tables.table import Table


def mentioned_ids(edges: Table, ends: tuple[str, str]) -> pl.Series:
    """The sorted ids in an edge table, for a graph that has no node table."""
    sides = [id_cells(edges, column).unique() for column in ends]
    if edges.separator or sides[0].dtype != sides[1].dtype:
        both_integers = all(side.dtype.is_integer() and side.dtype != pl.UInt64 for side in sides)
        sides = [side.cast(pl.Int64) if both_integers else text(side) for side in sides]
    ids = pl.concat(sides).drop_nulls().unique()
    if not len(ids):
        raise InputError(f"{edges.name} has no edges, and there is no node table")
    return ids.gather(np.argsort(id_array(ids, bool(edges.separator)))).alias("id")


def edge_arrays(
    edges: Table,
    ends: tuple[str, str],
    weight: str | None,
    nodes: Table,
    ids: pl.Series,
    drop_unknown: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Sources, targets and weights. Edges to unknown nodes are refused, or dropped on request."""
    sources, targets = positions(ids, *(id_cells(edges, column) for column in ends))
    weights = None if weight is None else _weights(edges, weight)
    if min(sources.min(initial=0), targets.min(initial=0)) >= 0:
        return sources, targets, weights
    unknown = (sources < 0) | (targets < 0)
    rows = np.flatnonzero(unknown)[:100]
    named = [edges.frame[ends[int(sources[row] >= 0)]][int(row)] or "" for row in rows]
    found = (
        f"{unknown.sum():,} of {len(edges):,} edges name nodes that are not in column "
        f"{ids.name!r} of {nodes.name}: {examples(dict.fromkeys(named))} "
        f"(first in row {edges.row_numbers()[rows[0]]})"
    )
    if unknown.mean() > 0.5:
        for column in nodes.frame.columns[:50]:
            cells = nodes.columns[column]
            if column == ids.name or cells.dtype.is_nested() or cells.n_unique() < len(cells):
                continue
            if holds_ids(edges, ends[0], cells):
                raise InputError(
                    f"{edges.name}: {found}; they are in {column!r}: give --id {column}"
                )
    if unknown.all():
        raise InputError(f"{edges.name}: {found}; check --id, --source and --target")
    if not drop_unknown:
        raise InputError(f"{edges.name}: {found}; --drop-unknown-edges drops them")
    logger.warning(f"{edges.name}: {found}; they were dropped")
    return sources[~unknown], targets[~unknown], None if weights is None else weights[~unknown]


def _weights(edges: Table, column: str) -> np.ndarray:
    values = numbers(edges, column)
    unusable = (values < 0).fill_null(True)
    if unusable.any():
        raise edges.refuse(edges.frame[column], unusable, "a weight is a number from 0")
    return values.to_numpy().astype(np.float32)
