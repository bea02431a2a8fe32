"""Node ids, exactly as given, and the row that each one names."""

import numpy as np
import polars as pl

from graphdecant.errors import InputError
from graphdecant.io.limits import require_memory
from graphdecant.io.notices import examples
from graphdecant.io.tables.cells import text
from graphdecant.io.tables.table import Table

BLOCK = 1 << 16


def id_cells(table: Table, column: str) -> pl.Series:
    """A column of integers or strings. Floats pass only where they cannot have been rounded."""
    cells = table.frame[column]
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        exact = 2**53 if cells.dtype == pl.Float64 else 2**24
        inexact = (cells != cells.round()) | (cells.abs() >= exact)
        if inexact.any():
            raise table.refuse(cells, inexact, "floats lose digits: store ids as integers or text")
        return cells.cast(pl.Int64)
    if cells.dtype == pl.String or (cells.dtype.is_integer() and cells.dtype != pl.Int128):
        return cells
    return text(cells)


def node_ids(nodes: Table, column: str) -> pl.Series:
    """The distinct, filled ids of a node table."""
    ids = id_cells(nodes, column)
    ids = text(ids) if nodes.separator else ids
    if ids.has_nulls():
        raise nodes.refuse(ids, ids.is_null(), "every node needs an id (--id names the column)")
    hashes = np.sort(ids.hash().to_numpy())
    if (hashes[1:] == hashes[:-1]).any():
        repeated = ids.filter(~ids.is_first_distinct())
        rounded = text(repeated).str.contains(r"^\d[.,]\d+E\+\d+$").any()
        if len(repeated):
            raise InputError(
                f"{nodes.name}: column {column!r} has {len(repeated):,} duplicate node ids: "
                f"{examples(repeated.unique(maintain_order=True))}; "
                + ("a spreadsheet rounded them" if rounded else "--id names the id column")
            )
    return ids


def id_array(ids: pl.Series, from_text: bool) -> np.ndarray:
    """Integers if they were stored as such, or if text loses nothing by it; else strings."""
    if from_text and ids.head(1).cast(pl.Int64, strict=False).null_count() == 0:
        integers = ids.cast(pl.Int64, strict=False)
        if integers.cast(pl.String).eq_missing(ids).all():
            ids = integers
    if ids.dtype.is_integer():
        return ids.to_numpy().astype(np.uint64 if ids.dtype == pl.UInt64 else np.int64)
    longest = max(int(ids.str.len_chars().to_numpy().max()), 1)
    require_memory(4 * longest * len(ids), f"{len(ids):,} ids of up to {longest:,} characters")
    return ids.to_numpy().astype(f"U{longest}")


def positions(ids: pl.Series, *wanted: pl.Series) -> list[np.ndarray]:
    """For each series, the position of its cells among the distinct `ids`; -1 if not there."""
    if any(cells.dtype != ids.dtype for cells in wanted):
        ids, wanted = ids.cast(pl.String), tuple(cells.cast(pl.String) for cells in wanted)
    index = _Index(ids)
    found = [index.find(cells) for cells in wanted]
    for cells, places in zip(wanted, found, strict=True):
        if cells.dtype == pl.String and places.min(initial=0) < 0:
            missed = np.flatnonzero(places < 0)
            places[missed] = index.find(cells.gather(missed).str.strip_chars())
    return found


class _Index:
    """A table of 64-bit hashes, sorted into buckets by their leading bits.

    A cell is matched by its hash alone, which spares a join its comparison of strings. No two ids
    share a hash, and an unknown id takes a known one's with odds of len(ids) in 2^64.
    """

    def __init__(self, ids: pl.Series) -> None:
        self.seed = 0
        while True:
            hashes = ids.hash(self.seed).to_numpy()
            order = np.argsort(hashes)
            self.hashes = np.append(hashes[order], np.uint64(2**64 - 1))
            if (self.hashes[1:] != self.hashes[:-1]).all():
                break
            self.seed += 1
        self.rows = np.append(order, -1).astype(np.int32)
        bits = len(ids).bit_length() + 1
        self.shift = np.uint64(64 - bits)
        sizes = np.bincount((self.hashes[:-1] >> self.shift).view(np.int64), minlength=1 << bits)
        self.starts = (np.cumsum(sizes) - sizes).astype(np.int32)

    def find(self, cells: pl.Series) -> np.ndarray:
        found = np.empty(len(cells), np.int32)
        for start in range(0, len(cells), BLOCK):
            wanted = cells.slice(start, BLOCK).hash(self.seed).to_numpy()
            places = self.starts.take((wanted >> self.shift).view(np.int64)).astype(np.intp)
            seen = self.hashes.take(places)
            behind = np.flatnonzero(seen < wanted)
            while len(behind):
                places[behind] += 1
                seen[behind] = ahead = self.hashes.take(places[behind])
                behind = behind[ahead < wanted[behind]]
            rows = self.rows.take(places, out=found[start : start + BLOCK])
            rows[seen != wanted] = -1
        return found
