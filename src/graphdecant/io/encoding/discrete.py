"""Categories, sets of tags and free text, as sparse features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.base import Block, Encoder, Remarks
from graphdecant.io.limits import MAX_LEVELS
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import distinct, lists, text
from graphdecant.io.tables.table import Table

MAX_WORDS = 5_000
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"


@dataclass(frozen=True)
class Levels(Encoder):
    """A 0/1 feature for each level of a category, or each tag. An unseen one sets none."""

    levels: list[str]

    @classmethod
    def fit(cls, table: Table, column: str, kind: str) -> Levels:
        spellings = pl.Series("item", dtype=pl.String)
        for cells in table.parts(column):
            found = _items(cells if kind == "tags" else cells.unique(), kind)["item"]
            spellings = pl.concat([spellings, found]).unique()
            if len(spellings) > 10 * MAX_LEVELS:  # hopeless, whatever letter case merges
                break
        spellings = spellings.sort()
        levels = _folded(spellings).unique()
        if len(levels) < len(spellings):
            twins = examples(spellings.filter(_folded(spellings).is_duplicated()), 4)
            logger.warning(f"{column}: letter case is ignored, which merges some of {twins}")
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{table.name}: column {column!r} has at least {len(levels):,} levels, above the "
                f"limit of {MAX_LEVELS:,}: --exclude it, or give --kind '{column}=text'"
            )
        return cls(column, kind, levels.sort().to_list())

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        cells, places = _cells(table, column, self.kind)
        items = _items(cells, self.kind)
        items = items.with_columns(_folded(items["item"]))
        counts, unseen = _counts(items, self.levels, len(cells))
        counts.data[:] = 1
        counts = counts[places]
        if len(remarks.unseen) < MAX_LEVELS:
            remarks.unseen.update(unseen)
        remarks.counts["missing"] += (np.diff(counts.indptr) == 0).sum()
        return counts


@dataclass(frozen=True)
class Words(Encoder):
    """scikit-learn's TF-IDF, with log counts, of the commonest words that two cells share."""

    words: list[str]
    rarity: list[float]

    @classmethod
    def fit(cls, table: Table, column: str) -> Words:
        cells = pl.DataFrame(schema={"item": pl.String, "len": pl.UInt32})
        for part in table.parts(column):
            found = _items(part, "text").unique().group_by("item").len()
            cells = pl.concat([cells, found]).group_by("item").sum()
        shared = cells.filter(pl.col("len") > 1).sort("len", "item", descending=[True, False])
        common = shared.head(MAX_WORDS).sort("item")
        rarity = np.log((1 + len(table)) / (1.0 + common["len"].to_numpy())) + 1
        return cls(column, "text", common["item"].to_list(), rarity.tolist())

    @property
    def width(self) -> int:
        return len(self.words)

    def summary(self) -> str:
        return "text (TF-IDF)"

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        from sklearn.feature_extraction.text import TfidfTransformer

        counts, _ = _counts(_items(table.columns[column], "text"), self.words, len(table))
        weighting = TfidfTransformer(sublinear_tf=True)
        weighting.idf_ = np.array(self.rarity, np.float32)
        remarks.counts["with no known word"] += (np.diff(counts.indptr) == 0).sum()
        return sp.csr_array(weighting.transform(counts))


def _cells(table: Table, column: str, kind: str) -> tuple[pl.Series, np.ndarray | slice]:
    """The cells worth encoding, and the one that stands for each row."""
    if kind == "tags":
        return table.columns[column], slice(None)
    return distinct(table.columns[column])


def _folded(strings: pl.Series) -> pl.Series:
    return strings.str.normalize("NFKC").str.to_lowercase()


def _items(cells: pl.Series, kind: str) -> pl.DataFrame:
    """A row number and an item for each level, tag or word in a column."""
    if kind == "text":
        cells = _folded(text(cells)).str.extract_all(_WORD)
    elif kind == "tags":
        cells = lists(cells, spaces_separate=False)
    frame = cells.to_frame("item").with_row_index("row")
    if kind != "category":
        frame = frame.explode("item", empty_as_null=False)
    if kind != "text":
        # A gap in a column of codes makes pandas write 3 as "3.0".
        items = text(frame["item"].alias(cells.name))
        if items.str.ends_with(".0").any():
            items = items.str.replace(r"^(-?\d+)\.0$", "$1")
        frame = frame.with_columns(item=items)
    return frame.drop_nulls()


def _counts(items: pl.DataFrame, known: list[str], rows: int) -> tuple[sp.csr_array, pl.Series]:
    """How often each row has each known item, and the items that are not known."""
    codes = items["item"].cast(pl.Enum(known), strict=False).to_physical()
    seen = codes.is_not_null()
    places = (items["row"].filter(seen), codes.drop_nulls())
    entries = np.ones(len(places[0]), np.float32), [p.to_numpy().astype(np.int32) for p in places]
    return sp.csr_array(entries, shape=(rows, len(known))), items["item"].filter(
        ~seen
    ).unique().sort()
