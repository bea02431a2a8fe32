"""The ids and labels that a review's cells stand for, whatever a spreadsheet made of them."""

from functools import cached_property

import numpy as np
import polars as pl

from graphdecant.io.tables.cells import text
from graphdecant.io.tables.ids import without_float_marks
from graphdecant.io.tables.table import Table


class Names:
    """Distinct names, each in a group: ids in their kinds, or classes in none."""

    def __init__(self, names: pl.Series, groups: np.ndarray | None = None) -> None:
        groups = np.zeros(len(names), np.int64) if groups is None else groups
        self._rows = pl.DataFrame(
            {"name": names.cast(pl.String), "group": groups.astype(np.int64)}
        ).with_row_index("place")

    @cached_property
    def _loose(self) -> pl.DataFrame:
        return self._rows.with_columns(name=_loose(self._rows["name"]))

    def find(self, cells: pl.Series, groups: np.ndarray | None = None) -> np.ndarray:
        """Each cell's place among the names; -1 if it is none of them, or could be several."""
        cells = cells if cells.dtype == pl.String else text(cells)
        exact = _places(self._rows, cells, groups)
        if exact.min(initial=0) >= 0:
            return exact
        return np.where(exact >= 0, exact, _places(self._loose, _loose(cells), groups))

    def require(
        self, table: Table, column: str, what: str, groups: np.ndarray | None = None
    ) -> np.ndarray:
        cells = table.columns[column]
        places = self.find(cells, groups)
        if (places < 0).any():
            problem = f"that is no {what} of this graph, or could be several"
            if text(cells).str.contains(r"^\d[.,]?\d*E\+\d+$").any():
                problem = "a spreadsheet rounded it: open the column as text"
            raise table.refuse(cells, pl.Series(places < 0), problem)
        return places

    def have_padded_twins(self, places: np.ndarray) -> np.ndarray:
        """Whether each is what another name, such as "007", becomes without its leading zeros."""
        padded = self._rows.filter(pl.col("name").str.contains(r"^0\d+$"))
        own = self._rows[places]
        twins = padded.with_columns(name=_loose(padded["name"])).unique(["name", "group"])
        return _places(twins, own["name"], own["group"].to_numpy()) >= 0


def _places(rows: pl.DataFrame, names: pl.Series, groups: np.ndarray | None) -> np.ndarray:
    wanted, keys = pl.DataFrame({"name": names}), ["name"]
    if groups is not None:
        wanted, keys = wanted.with_columns(group=groups.astype(np.int64)), ["name", "group"]
    single = rows.join(wanted, keys, "semi").unique(keys, keep="none")
    found = wanted.join(single, keys, "left", maintain_order="left")["place"]
    return found.cast(pl.Int64).fill_null(-1).to_numpy()


def _loose(names: pl.Series) -> pl.Series:
    """Without what a spreadsheet may add or drop: a guard, case, zeros, a plus, a decimal comma."""
    names = names.str.normalize("NFKC").str.strip_chars().str.strip_chars_start("'")
    names = names.str.replace(r'^="(.*)"$', "$1").str.replace(r"^\+?(-?)0*(\d[\d.,]*)$", "$1$2")
    names = without_float_marks(names).str.replace(r"^(-?\d+)[.,](\d*[1-9])0*$", "$1.$2")
    return names.str.to_lowercase().str.strip_suffix(".")
