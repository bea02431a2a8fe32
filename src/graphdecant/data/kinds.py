"""Kinds of node and types of edge as users give them, and the columns of each kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._ops.adjacency import entry_rows, matrix_blocks, row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data import checks
from graphdecant.data.relations import MAX_EDGE_SETS, MAX_KINDS

Columns = tuple[slice, ...]
"""For each kind, where its features lie in `x`."""

_SAMPLE = 4096


def type_codes(value: Any, field: str, length: int, unit: str) -> tuple[np.ndarray, list[str]]:
    """Each item's position among the sorted names of the types, and those names."""
    given = checks.vector(value, field, length, unit)
    if given.dtype.kind in "OT":
        items = given.tolist()
        if not all(map(checks.is_value, set(items))):
            place = list(map(checks.is_value, items)).index(False)
            raise InputError(f"{field} has no value at {unit} {place}")
        given = np.array(items)
    if given.dtype.kind in "bf":
        given = checks.integers(given, field, "a name or a whole number")
    limit = MAX_KINDS if unit == "node" else 2 * MAX_EDGE_SETS  # a reverse may have its own name
    names, others = given[:0], given[:: max(length // _SAMPLE, 1)]
    codes = np.zeros(length, np.int16)
    while len(others):  # few distinct values need no sort of them all
        names = np.union1d(names, others)
        if len(names) > limit:
            most = MAX_KINDS if unit == "node" else MAX_EDGE_SETS
            raise InputError(
                f"{field} has {len(names):,} distinct values or more; the limit is {most}"
            )
        codes = names.searchsorted(given).clip(max=len(names) - 1).astype(np.int16)
        others = given[names[codes] != given]
    return codes, names.astype(str).tolist()


def as_given(names: Sequence[str]) -> np.ndarray:
    """The names, as numbers if they all are."""
    are_numbers = all(name.isascii() and name.removeprefix("-").isdigit() for name in names)
    if are_numbers and all(len(name) < 19 and str(int(name)) == name for name in names):
        return np.array([int(name) for name in names], np.int64)
    return np.array(names)


def filled_columns(x: Features, kinds: np.ndarray, count: int) -> Columns:
    """From the first to the last column in which each kind has a value."""

    def filled(block: slice) -> np.ndarray:
        found, own = np.zeros((count, x.shape[1]), np.int32), kinds[block]
        if isinstance(x, np.ndarray):
            for kind in np.unique(own):
                found[kind] = x[block][own == kind].any(0)
        else:
            part = row_slice(x, block)
            found[own[entry_rows(part)], part.indices] = 1
        return found

    rows = sum_blocks(filled, feature_blocks(x), count * x.shape[1])
    places = [np.flatnonzero(row) for row in rows]
    return tuple(slice(int(p[0]), int(p[-1]) + 1) if len(p) else slice(0, 0) for p in places)


def feature_blocks(x: Features) -> list[slice]:
    return (
        list(row_blocks(len(x), 2 * x.shape[1])) if isinstance(x, np.ndarray) else matrix_blocks(x)
    )


def width_of(columns: slice) -> int:
    return columns.stop - columns.start


def rebuilt(x: Features, kinds: np.ndarray, columns: Columns, width: int, part_of: Any) -> Features:
    """A matrix of zeros like `x`, with `part_of(kind, its rows of x)` in each kind's columns."""

    def rows(block: slice) -> Any:
        own, whole = kinds[block], x[block] if isinstance(x, np.ndarray) else row_slice(x, block)
        members = {int(kind): np.flatnonzero(own == kind) for kind in np.unique(own)}
        parts = {kind: part_of(kind, whole[nodes]) for kind, nodes in members.items()}
        if isinstance(x, np.ndarray):
            found = np.zeros((len(own), width), np.float32)
            for kind, part in parts.items():
                found[members[kind], columns[kind]] = part
            return found
        placed = [placed_in(part, columns[kind].start, width) for kind, part in parts.items()]
        return sp.vstack(placed, format="csr")[np.argsort(np.concatenate(list(members.values())))]

    if isinstance(x, np.ndarray):
        return map_blocks(rows, row_blocks(len(x), 2 * max(width, x.shape[1])))
    return map_csr_blocks(rows, matrix_blocks(x))


def placed_in(part: sp.csr_array, start: int, width: int) -> sp.csr_array:
    """The same rows, from column `start` of a wider matrix."""
    return sp.csr_array((part.data, part.indices + start, part.indptr), (part.shape[0], width))
