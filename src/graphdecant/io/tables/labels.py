"""A node table's labels and splits."""

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS
from graphdecant.io.limits import MAX_CLASSES
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import MISSING, booleans, distinct, filled, text
from graphdecant.io.tables.table import Table

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "tr"], 0),
    **dict.fromkeys(["val", "valid", "validation", "va", "dev"], 1),
    **dict.fromkeys(["test", "testing", "te"], 2),
}


def labels(nodes: Table, column: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Class numbers with -1 for unknown, and their names unless the labels are those numbers."""
    cells = nodes.columns[column]
    if cells.dtype.is_nested():
        raise InputError(f"{nodes.name}: column {column!r} holds lists, but a node has one label")
    values, places = distinct(cells)
    strings = text(values)
    if cells.dtype == pl.Boolean:
        strings = strings.str.to_titlecase()
    names = strings.drop_nulls().unique().sort()
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{nodes.name}: column {column!r} has {len(names):,} different labels, "
            f"above the limit of {MAX_CLASSES:,} classes; is it the right --label?"
        )
    codes = strings.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    codes = codes[places]
    absent = names.str.to_lowercase().is_in(MISSING)
    # A column of integers with gaps leaves pandas as "2.0" and R with "NA".
    whole = names.str.extract(r"^(-1|0|[1-9]\d{0,17})(?:[.,]0+)?$").cast(pl.Int64)
    if (whole.is_not_null() | absent).all():
        return np.append(whole.fill_null(-1).to_numpy(), -1)[codes], None
    _warn_of_likely_slips(nodes, column, names, absent)
    return codes, names.to_numpy().astype(str)


def _warn_of_likely_slips(nodes: Table, column: str, names: pl.Series, absent: pl.Series) -> None:
    if absent.any():
        logger.warning(
            f"{nodes.name}: column {column!r} has {examples(names.filter(absent))}, which is read "
            "as a class; leave the cell empty for an unknown label"
        )
    twins = names.filter(names.str.to_lowercase().is_duplicated())
    if len(twins):
        logger.warning(
            f"{nodes.name}: the labels {examples(twins, 4)} differ only in letter case "
            "and are read as different classes"
        )


def split_masks(nodes: Table, column: str) -> dict[str, np.ndarray | None]:
    """The masks of a column of words. If none says train, the other labelled nodes do."""
    words = filled(nodes.columns[column])
    parts = words.str.to_lowercase().replace_strict(SPLIT_WORDS, default=-1, return_dtype=pl.Int8)
    unknown = words.is_not_null() & (parts < 0)
    if unknown.any():
        raise nodes.refuse(words, unknown, "a split is train, val, test or empty (or --exclude it)")
    masks = {mask: (parts == part).to_numpy() for part, mask in enumerate(MASKS)}
    return {mask: chosen if chosen.any() else None for mask, chosen in masks.items()}


def boolean_mask(nodes: Table, column: str) -> np.ndarray:
    cells = nodes.columns[column]
    values = booleans(cells)
    unknown = values.is_null() & filled(cells).is_not_null()
    if unknown.any():
        raise nodes.refuse(cells, unknown, "a mask is true or false")
    return values.fill_null(0).to_numpy() > 0
