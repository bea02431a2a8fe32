"""Polars columns over the results of passes, which stay mapped where those are."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import sort

ROW_WIDTH = 8


class Names:
    """Ids or labels, numbers or text, from which long columns are drawn.

    Polars keeps a text as a view of 16 bytes, so a column of texts is a gather of such views.
    """

    def __init__(self, values: np.ndarray | pl.Series) -> None:
        """A Series holds text, and no null."""
        self._texts = None
        if isinstance(values, np.ndarray) and values.dtype.kind != "U":
            self._items = values
        else:
            parts = [pl.Series(values[block]) for block in row_blocks(len(values), ROW_WIDTH)]
            texts = pl.concat(parts, rechunk=True).to_arrow(compat_level=pl.CompatLevel.newest())
            self._items = np.frombuffer(texts.buffers()[1], "V16", len(values), 16 * texts.offset)
            self._texts = texts

    def columns(
        self, places: Callable[[slice], Iterable[np.ndarray]], count: int
    ) -> list[pl.Series]:
        """Columns of `count` rows. `places(block)` has, for each, the places of a block's names."""
        items = self._items
        found = map_blocks(
            lambda b: tuple(map(items.take, places(b))), row_blocks(count, ROW_WIDTH)
        )
        return list(map(self._series, found))

    def at(self, places: np.ndarray) -> pl.Series:
        return self.columns(lambda block: [places[block]], len(places))[0]

    def _series(self, items: np.ndarray) -> pl.Series:
        if self._texts is None:
            return pl.Series(items)
        import pyarrow as pa

        buffers = [None, pa.py_buffer(items), *self._texts.buffers()[2:]]
        return pl.Series(pa.Array.from_buffers(self._texts.type, len(items), buffers))


def tag_names(tags: np.ndarray, names: np.ndarray) -> pl.Series:
    """The rows of a 0/1 matrix as text, such as "a|c"."""
    sets, places = np.unique(tags > 0, return_inverse=True, axis=0)
    return Names(np.array(["|".join(names[own].astype(str)) for own in sets])).at(places.ravel())


def sorted_batches(frame: pl.DataFrame, column: str, descending: bool) -> Iterator[pl.DataFrame]:
    """At least one batch of the rows, in the order of a column of floats."""
    order = sort(frame[column].to_numpy(), descending=descending)[1]
    for block in row_blocks(max(len(frame), 1), ROW_WIDTH):
        yield frame[order[block]]


def first_rows(
    frame: pl.DataFrame, column: str, descending: bool, count: int, only: pl.Expr | bool
) -> pl.DataFrame:
    """The first `count` rows in that order among those that pass `only`, a block at a time."""
    key, best = pl.col(column) * (-1 if descending else 1), frame.clear()
    for block in row_blocks(len(frame), 1):
        leaders = frame[block].filter(only).filter(key <= key.bottom_k(count).max())
        best = pl.concat([best, leaders]).sort(key, maintain_order=True).head(count)
    return best
