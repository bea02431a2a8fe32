"""Features and splits that come in a file of their own, lined up with the node table."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data import checks
from graphdecant.data.graph import MASKS
from graphdecant.io.files import reading
from graphdecant.io.notices import examples, logger
from graphdecant.io.npz import read_arrays, read_matrix
from graphdecant.io.tables.ids import positions
from graphdecant.io.tables.table import Table

FEATURE_FILE = "feature file"
"""The name of the column that a JSON feature file becomes."""


def with_feature_file(nodes: Table, ids: pl.Series, path: Path, order: str | None) -> Table:
    """The table with a JSON object of lists as one more column, or with a matrix beside it."""
    if path.suffix.lower() == ".json":
        with reading(path, "JSON features"):
            content = json.loads(path.read_bytes())
            if isinstance(content, dict):
                return nodes.with_column(_lists(content, ids, path))
    else:
        content = read_matrix(path)
    try:
        matrix: Any = checks.features(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return replace(nodes, matrix=matrix[file_rows(ids, matrix.shape[0], path, order)])


def split_file(ids: pl.Series, path: Path, order: str | None) -> dict[str, Any]:
    """The masks in an npz file."""
    arrays = read_arrays(path)
    if arrays.keys().isdisjoint(MASKS):
        raise InputError(f"{path} has none of {', '.join(MASKS)}; it has {examples(arrays, 12)}")
    masks = {name: arrays[name] for name in MASKS if name in arrays}
    return {name: mask[file_rows(ids, len(mask), path, order)] for name, mask in masks.items()}


def _lists(content: dict[str, Any], ids: pl.Series, path: Path) -> pl.Series:
    (places,) = positions(pl.Series(list(content), dtype=pl.String), ids)
    absent = ids.filter(places < 0)
    if len(absent) == len(ids):
        raise InputError(f"{path}: none of its keys ({examples(content)}) is a node id; check `id`")
    if len(absent):
        logger.warning(f"{path} has no features for {len(absent):,} nodes: {examples(absent)}")
    if unused := len(content) - len(ids) + len(absent):
        logger.warning(f"{path}: {unused:,} of its keys are not node ids and were not used")
    kinds = {type(item) for items in content.values() for item in items or ()}
    inner = pl.String if str in kinds else pl.Float64 if float in kinds else pl.Int64
    lists = pl.Series(FEATURE_FILE, [*content.values(), None], pl.List(inner), strict=False)
    return lists.gather(places)


def file_rows(ids: pl.Series, count: int, path: Path, order: str | None) -> np.ndarray | slice:
    """The file's row for each node."""
    numbers = ids.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    are_rows = bool(((numbers >= 0) & (numbers < count)).all())
    if order is None and are_rows and count == len(ids) and (np.diff(numbers) < 0).any():
        raise InputError(
            f"{path}: its rows may follow the node table's rows or the node ids, which are 0 to "
            f"{count - 1} in another order: give `feature_order='rows'` or `feature_order='ids'`"
        )
    if order == "ids":
        if not are_rows:
            raise InputError(f"{path} has {count:,} rows, but the ids are not 0 to {count - 1}")
        return numbers
    if count != len(ids):
        raise InputError(
            f"{path} has {count:,} rows, but there are {len(ids):,} nodes"
            + "; if a node's id is its row there, give `feature_order='ids'`" * are_rows
        )
    return slice(None)
