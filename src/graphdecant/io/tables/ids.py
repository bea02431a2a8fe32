"""Node ids, exactly as given, and the row that each one names."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.limits import require_memory
from graphdecant.io.notices import examples
from graphdecant.io.tables.cells import text
from graphdecant.io.tables.table import Table

BLOCK = 1 << 16

# From E+11, a spreadsheet has dropped digits.
_POWER = r"^(\d(?:\.\d+)?(?:e\+(?:0?\d|1[0-4])|E\+(?:0?\d|10)))$"


def id_cells(table: Table, column: str) -> pl.Series:
    """A column of integers or strings. Floats pass only where they cannot have been rounded."""
    cells = table.columns[column]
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


def without_float_marks(ids: pl.Series) -> pl.Series:
    """Text, with integers that went through floats, as "2.0" and R's "1e+05" did, as they were."""
    ids = ids.str.replace(r"^(0|-?[1-9]\d*)[.,]0+$", "$1")
    powers = ids.str.extract(_POWER).cast(pl.Float64)
    whole = powers.round().cast(pl.Int64)
    return whole.cast(pl.String).zip_with((whole == powers).fill_null(False), ids)


def as_written_or_whole(ids: pl.Series) -> pl.Series:
    """A text file's ids. "2.0" is 2 among integers, but stays as it is beside "2.1" or "a"."""
    values = ids.head(1).str.replace(",", ".").cast(pl.Float64, strict=False)
    if values.has_nulls() or not ids.str.contains("[.,+]").any():
        return ids
    whole = without_float_marks(ids)
    return whole if whole.str.contains(r"^-?\d+$").all() else ids


def filled_ids(nodes: Table, column: str) -> pl.Series:
    ids = id_cells(nodes, column)
    ids = as_written_or_whole(text(ids)) if nodes.separator else ids
    if ids.has_nulls():
        raise nodes.refuse(ids, ids.is_null(), "every node needs an id (`id` names the column)")
    return ids


def require_distinct(nodes: Table, ids: pl.Series) -> None:
    hashes = np.sort(ids.hash().to_numpy())
    if (hashes[1:] == hashes[:-1]).any():
        repeated = ids.filter(~ids.is_first_distinct())
        rounded = text(repeated).str.contains(r"^\d[.,]\d+E\+\d+$").any()
        if len(repeated):
            raise InputError(
                f"{nodes.name}: column {ids.name!r} has {len(repeated):,} duplicate node ids: "
                f"{examples(repeated.unique(maintain_order=True))}; "
                + ("a spreadsheet rounded them" if rounded else "`id` names the id column")
                + ", and `node_type` or a dict of `nodes` tells kinds of node apart" * (not rounded)
            )


def all_ids(parts: Sequence[pl.Series]) -> pl.Series:
    """Several kinds' ids as one column, which is text if their types differ."""
    is_mixed = len({part.dtype for part in parts}) > 1
    return pl.concat(part.cast(pl.String) if is_mixed else part for part in parts)


def id_array(ids: pl.Series, from_text: bool) -> np.ndarray:
    """Integers if they were stored as such, or if text loses nothing by it; else strings."""
    return next(id_blocks(ids, from_text, len(ids)))


def id_blocks(ids: pl.Series, from_text: bool, rows: int) -> Iterator[np.ndarray]:
    """`id_array` in pieces, as NumPy's strings take four bytes for each letter of the longest."""
    if from_text and ids.head(1).cast(pl.Int64, strict=False).null_count() == 0:
        integers = ids.cast(pl.Int64, strict=False)
        if integers.cast(pl.String).eq_missing(ids).all():
            ids = integers
    blocks = (ids.slice(start, rows) for start in range(0, len(ids), rows))
    if ids.dtype.is_integer():
        dtype = np.uint64 if ids.dtype == pl.UInt64 else np.int64
        return (block.to_numpy().astype(dtype) for block in blocks)
    longest = max(int(ids.str.len_chars().to_numpy().max()), 1)
    require_memory(4 * longest * rows, f"{len(ids):,} ids of up to {longest:,} characters")
    return (_strings(block, longest) for block in blocks)


def _strings(ids: pl.Series, longest: int) -> np.ndarray:
    if ids.str.len_bytes().sum() > ids.str.len_chars().sum():
        return ids.to_numpy().astype(f"U{longest}")
    # ASCII bytes are their own code points, which spares making a Python string of each id.
    padded = ids.str.pad_end(longest, "\0").cast(pl.Binary)
    letters = padded.bin.reinterpret(dtype=pl.Array(pl.UInt8, longest)).to_numpy()
    return letters.astype(np.uint32, order="C").view(f"U{longest}")[:, 0]


def positions(ids: pl.Series, *wanted: pl.Series) -> list[np.ndarray]:
    """For each series, the position of its cells among the distinct `ids`; -1 if not there."""
    return list(map(Finder(ids).find, wanted))


class Finder:
    """`positions`, for many look-ups among the same ids."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        self._indexes: dict[pl.DataType, _Index] = {}
        self._are_rows = ids.dtype.is_integer() and np.array_equal(ids, np.arange(len(ids)))

    @cached_property
    def _rows_by_number(self) -> np.ndarray | None:
        """For text that counts the nodes with few gaps. The last place is for larger numbers."""
        numbers = _counting_numbers(self.ids)
        if numbers is None or numbers.max() > 8 * len(numbers):
            return None
        rows = np.full(numbers.max() + 2, -1, np.int32)
        rows[numbers] = np.arange(len(numbers))
        return rows

    def _by_number(self, cells: pl.Series) -> np.ndarray | None:
        """Parsing takes half the time of hashing and probing."""
        if (rows := self._rows_by_number) is None or (numbers := _counting_numbers(cells)) is None:
            return None
        return rows.take(numbers, mode="clip")

    def find(self, cells: pl.Series) -> np.ndarray:
        ids = self.ids
        if (rows := self._by_number(cells)) is not None:
            return rows
        if cells.dtype.is_integer() and ids.dtype.is_integer():
            if self._are_rows:
                rows = cells.cast(pl.Int32, strict=False).fill_null(-1).to_numpy()
                return np.where(rows.view(np.uint32) < len(ids), rows, np.int32(-1))
            cells = cells.cast(ids.dtype, strict=False)
        elif cells.dtype != ids.dtype:
            cells = cells.cast(pl.String)
        if cells.dtype not in self._indexes:
            self._indexes[cells.dtype] = _Index(ids.cast(cells.dtype))
        index = self._indexes[cells.dtype]
        places = index.find(cells)
        for mend in (lambda own: own.str.strip_chars(), lambda own: without_float_marks(text(own))):
            if cells.dtype == pl.String and places.min(initial=0) < 0:
                missed = np.flatnonzero(places < 0)
                places[missed] = index.find(mend(cells.gather(missed)))
        return places


def _counting_numbers(cells: pl.Series) -> np.ndarray | None:
    """Text as int32, if each cell is just the digits of a number: not "007" or "+7"."""
    if cells.dtype != pl.String or not cells.head(1).cast(pl.Int32, strict=False).count():
        return None
    parsed = cells.cast(pl.Int32, strict=False)
    if parsed.has_nulls():
        return None
    numbers = parsed.to_numpy()
    powers = range(1, len(str(numbers.max())))
    digits = len(numbers) + sum(np.count_nonzero(numbers >= 10**power) for power in powers)
    return numbers if digits == cells.str.len_bytes().to_numpy().sum(dtype=np.int64) else None


class _Index:
    """A hash table with linear probing, in which a look-up usually reads one 64-bit word.

    A hash's leading bits choose the slot; the word holds its other bits and the row. Matching by
    hash alone spares a join its comparison of strings. Each id finds its own row, and an unknown
    id takes a known one's with odds of about len(ids) in 2^64.
    """

    def __init__(self, ids: pl.Series) -> None:
        bits = len(ids).bit_length()
        self.row_bits, self.slot_shift = np.uint64(bits), np.uint64(62 - bits)
        self.empty = np.uint64(2**bits - 1)
        for seed in range(8):  # a second seed is needed only if two ids share a hash
            self.seed, hashes = seed, ids.hash(seed).to_numpy()
            rows, rank = np.argsort(hashes), np.arange(len(ids))
            hashes = hashes[rows]
            slots = np.maximum.accumulate((hashes >> self.slot_shift).view(np.int64) - rank) + rank
            self.words = np.full(max(4 << bits, slots.max(initial=0)) + 2, self.empty)
            self.words[slots] = hashes << self.row_bits | rows.view(np.uint64)
            if np.array_equal(self._rows(hashes), rows):
                return
        raise InputError(f"column {ids.name!r} has duplicate node ids")

    def find(self, cells: pl.Series) -> np.ndarray:
        found = np.empty(len(cells), np.int32)
        for start in range(0, len(cells), BLOCK):
            hashes = cells.slice(start, BLOCK).hash(self.seed).to_numpy()
            found[start : start + BLOCK] = self._rows(hashes)
        return found

    def _rows(self, hashes: np.ndarray) -> np.ndarray:
        slots, marks = (hashes >> self.slot_shift).view(np.int64), hashes << self.row_bits
        rows = self.words.take(slots) ^ marks  # just the row is left where the hash matches
        missed = np.flatnonzero(rows >= self.empty)
        while len(missed):
            absent = rows[missed] ^ marks[missed] == self.empty
            rows.view(np.int64)[missed[absent]] = -1
            missed = missed[~absent]
            slots[missed] = further = slots[missed] + 1
            rows[missed] = probed = self.words.take(further) ^ marks[missed]
            missed = missed[probed >= self.empty]
        return rows.view(np.int64)
