"""Categories, sets of tags and free text, as sparse features."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._ops.adjacency import entry_rows, row_sums
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.base import MIN_NODES, Block, Encoder, Remarks
from graphdecant.io.limits import MAX_LEVELS
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import distinct, lists, text
from graphdecant.io.tables.table import Table
from graphdecant.preprocessing.idf import inverse_frequency

MAX_WORDS = 5_000
FEW_LEVELS = 20
_HASHED = "HASH:"  # no level or word starts so, as they are in lower case
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"


@dataclass(frozen=True)
class Levels(Encoder):
    """A 0/1 feature for each level of a category, or each tag. An unseen one sets none.

    Attributes:
        levels: in lower case; only a hash of those that few nodes have.
        drops_unique: whether categories that a single node has were left out, there being many.
    """

    levels: list[str]
    drops_unique: bool = False

    @classmethod
    def fit(cls, table: Table, column: str, kind: str) -> Levels:
        spellings = _node_counts(table, column, kind, limit=10 * MAX_LEVELS).sort("item")
        folded = _folded(spellings["item"])
        levels = spellings.with_columns(folded).group_by("item").sum().sort("item")
        if len(levels) < len(spellings):
            twins = examples(spellings["item"].filter(folded.is_duplicated()), 4)
            logger.warning(f"{column}: letter case is ignored, which merges some of {twins}")
        shared = levels.filter(pl.col("nodes") > 1)
        drops_unique = kind == "category" and 0 < len(shared) < len(levels) - FEW_LEVELS
        levels = shared if drops_unique else levels
        if len(levels) > MAX_LEVELS or len(spellings) > 10 * MAX_LEVELS:
            raise InputError(
                f"{table.name}: column {column!r} has at least {len(spellings):,} levels, above "
                f"the limit of {MAX_LEVELS:,}: give `exclude={[column]}` or "
                f"`kinds={ {column: 'text'} }`"
            )
        return cls(column, kind, _anonymous(levels, column), drops_unique)

    @property
    def width(self) -> int:
        return len(self.levels)

    def feature_names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels]

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        cells, places = _cells(table, column, self.kind)
        items = _items(cells, self.kind)
        items = items.with_columns(_folded(items["item"]))
        counts, unseen = _counts(items, self.levels, str(self.column), len(cells))
        counts.data[:] = 1
        counts = counts[places]
        empty = np.diff(counts.indptr) == 0
        if self.drops_unique:
            filled = np.bincount(items["row"], minlength=len(cells))[places] > 0
            remarks.counts["with only rare values"] += (empty & filled).sum()
            empty = ~filled
        elif len(remarks.unseen) < MAX_LEVELS:
            remarks.unseen.update(unseen)
        remarks.counts["missing"] += empty.sum()
        return counts


@dataclass(frozen=True)
class Words(Encoder):
    """TF-IDF, with log counts, of the commonest words that two cells share; rare ones hashed."""

    words: list[str]
    rarity: list[float]

    @classmethod
    def fit(cls, table: Table, column: str) -> Words:
        shared = _node_counts(table, column, "text").filter(pl.col("nodes") > 1)
        common = shared.sort("nodes", "item", descending=[True, False]).head(MAX_WORDS).sort("item")
        rarity = inverse_frequency(common["nodes"].to_numpy(), len(table))
        return cls(column, "text", _anonymous(common, column), rarity.tolist())

    @property
    def width(self) -> int:
        return len(self.words)

    def summary(self) -> str:
        return "text (TF-IDF)"

    def feature_names(self) -> list[str]:
        return [f"{self.column}:{word}" for word in self.words]

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        items = _items(table.columns[column], "text")
        x, _ = _counts(items, self.words, str(self.column), len(table))
        x.data = (np.log(x.data) + 1) * np.array(self.rarity, np.float32)[x.indices]
        x.data /= np.sqrt(row_sums(x.data**2, x.indptr))[entry_rows(x)]
        remarks.counts["with no known word"] += (np.diff(x.indptr) == 0).sum()
        return x


def _node_counts(table: Table, column: str, kind: str, limit: float = np.inf) -> pl.DataFrame:
    """Each item and the number of nodes that have it. Counting stops beyond `limit` items."""
    counts = pl.DataFrame(schema={"item": pl.String, "nodes": pl.UInt32})
    for cells in table.parts(column):
        if kind == "category":
            tally = cells.alias("cell").value_counts()
            items = _items(tally["cell"].alias(column), kind)
            items = items.with_columns(nodes=tally["count"].gather(items["row"]))
        else:
            items = _items(cells, kind).unique().with_columns(nodes=pl.lit(1, pl.UInt32))
        counts = pl.concat([counts, items.drop("row")]).group_by("item").sum()
        if len(counts) > limit:
            break
    return counts


def _anonymous(counts: pl.DataFrame, column: str) -> list[str]:
    """The items, with a hash in the place of each that few nodes have."""
    rare = (counts["nodes"] < MIN_NODES).arg_true()
    return counts["item"].clone().scatter(rare, hashed(counts["item"][rare], column)).to_list()


def hashed(items: Iterable[str], column: str) -> pl.Series:
    digests = (blake2b(f"{column}={item}".encode(), digest_size=7).hexdigest() for item in items)
    return pl.Series([_HASHED + digest for digest in digests], dtype=pl.String)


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


def _counts(
    items: pl.DataFrame, known: list[str], column: str, rows: int
) -> tuple[sp.csr_array, pl.Series]:
    """How often each row has each known item, and the items that are not known."""
    vocabulary, found = pl.Series(known, dtype=pl.String), items["item"]
    codes = found.cast(pl.Enum(vocabulary), strict=False)
    if codes.has_nulls() and vocabulary.str.starts_with(_HASHED).any():
        others = found.filter(codes.is_null()).unique()
        vocabulary = vocabulary.replace(hashed(others, column), others)
        codes = found.cast(pl.Enum(vocabulary), strict=False)
    seen = codes.is_not_null()
    places = (items["row"].filter(seen), codes.to_physical().drop_nulls())
    entries = np.ones(len(places[0]), np.float32), [p.to_numpy().astype(np.int32) for p in places]
    return sp.csr_array(entries, shape=(rows, len(known))), found.filter(~seen).unique().sort()
