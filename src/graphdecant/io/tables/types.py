"""A column of kinds of node or of types of edge."""

from collections.abc import Iterable

import numpy as np

from graphdecant._utils.errors import InputError
from graphdecant.io.tables.cells import distinct, text
from graphdecant.io.tables.labels import folded
from graphdecant.io.tables.table import Table


def type_codes(
    table: Table, column: str, option: str, limit: int, known: Iterable[str], is_exact: bool
) -> tuple[list[str], np.ndarray]:
    """A column's distinct names, with "" for an empty cell, and each row's place among them.

    Unless it `is_exact`, spellings that would be one label are one type, under its `known` name or
    else its commonest.
    """
    cells = table.columns[column]
    if (count := cells.head(100 * limit).n_unique()) <= 2 * limit:
        values, places = distinct(cells)
        written = text(values).fill_null("").to_list()[: None if cells.has_nulls() else -1]
        if not is_exact and len(written) <= 4 * limit:
            by_count = np.argsort(np.bincount(places, None, len(written)), kind="stable")
            known = list(known)
            spelling = {folded(name): name for name in (*(written[k] for k in by_count), *known)}
            written = [name if name in known else spelling[folded(name)] for name in written]
        names, codes = np.unique(np.array(written, str), return_inverse=True)
        if (count := len(names)) <= limit:
            return names.tolist(), codes.astype(np.int16)[places]
    raise too_many_types(table, column, option, count, limit)


def too_many_types(table: Table, column: str, option: str, count: int, limit: int) -> InputError:
    return InputError(
        f"{table.name}: column {column!r} has at least {count:,} different types, above the limit "
        f"of {limit}: name another with `{option}`, or give `{option}=''` for none"
    )
