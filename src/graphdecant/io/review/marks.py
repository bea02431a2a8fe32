"""The words that a reviewer may write, and the rows that have one."""

import os
from codecs import BOM_UTF16_LE
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples
from graphdecant.io.options import Options
from graphdecant.io.tables import workbook
from graphdecant.io.tables.cells import filled, text
from graphdecant.io.tables.header import Expected
from graphdecant.io.tables.paths import find_shards
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.table import Table, plain_name
from graphdecant.io.write_table import TABLE_SUFFIXES

CORRECT_LABEL = "correct_label"
MEANINGS = {
    "labels": {"confirmed": "label is right", "corrected": f"use {CORRECT_LABEL}"},
    "edges": {"confirmed": "keep this edge", "corrected": "remove this edge"},
    "missing_edges": {"confirmed": "add this edge", "rejected": "never add it"},
}
"""A word speaks of the row's label or edge, and never of the audit's doubt about it."""
BATCH_BYTES = 1 << 26
_COLUMNS = ("id", "label", "source", "target", "review", CORRECT_LABEL)


class Marked(NamedTuple):
    """The marked rows of one of the tables in `MEANINGS`, and which of them are confirmed.

    `keeps_zeros` is whether its ids, marked or not, show that they lost no leading zeros.
    """

    subject: str
    table: Table
    is_confirmed: np.ndarray
    keeps_zeros: bool


def mark_column(subject: str) -> str:
    """The header explains the words, as it is all that a reviewer sees in a spreadsheet."""
    return f"review ({_legend(subject)})"


def _legend(subject: str) -> str:
    return " / ".join(f"{word} = {meaning}" for word, meaning in MEANINGS[subject].items())


def review_tables(review: Any) -> Iterator[tuple[Any, bool]]:
    """Each file or frame, and whether it was named, as one that a pattern matches was not."""
    for given in review if isinstance(review, list | tuple) else [review]:
        if not isinstance(given, str | os.PathLike):
            yield given, True
            continue
        path = Path(given).expanduser()
        names = [] if path.exists() else [str(part) for part in _parts(path) if part.exists()]
        names = names or [shard.name for shard in find_shards(path, "review")[1]]
        yield from ((name, len(names) == 1) for name in names)


def _parts(path: Path) -> list[Path]:
    """The tables written under this name, and the workbooks that a reviewer may save them as."""
    for own in (*TABLE_SUFFIXES, *workbook.SUFFIXES):
        if path.name.lower().endswith(own):
            stem, suffixes = path.name[: -len(own)], [path.name[-len(own) :], *workbook.SUFFIXES]
            pairs = product(MEANINGS, dict.fromkeys(suffixes))
            return [path.with_name(f"{stem}.{subject}{suffix}") for subject, suffix in pairs]
    return []


def marked_rows(given: Any, is_named: bool) -> list[Marked]:
    """Excel also saves text as UTF-16 or in Windows' code page. A misread id is refused."""
    encoding = None
    while True:
        try:
            return list(_marked_rows(given, is_named, Options(encoding=encoding)))
        except InputError as error:
            if not isinstance(cause := error.__cause__, UnicodeDecodeError):
                raise
            if encoding:
                message = f"{given} is not UTF-8: save it as 'CSV UTF-8' or as .xlsx"
                raise InputError(message) from error
            encoding = "utf-16" if cause.object.startswith(BOM_UTF16_LE) else "cp1252"


def _marked_rows(given: Any, is_named: bool, options: Options) -> Iterator[Marked]:
    source = Source(given, Expected("review", _COLUMNS, True), options, BATCH_BYTES)
    for table in source:
        columns = [c for c in table.frame.columns if _is_mark_column(c)]
        if len(columns) > 1:
            raise InputError(f"{table.name} has several columns of marks: {examples(columns)}")
        # An audit's table whose marks went under another name must not pass for unmarked.
        if not columns and (table.find("suspicion") or not table.find(CORRECT_LABEL)):
            if not is_named and not table.first_of(["trust", "score", "suspicion"]):
                return
            raise InputError(
                f"{table.name} has no column 'review' to hold the marks; it has "
                f"{examples(table.frame.columns, 12)}"
            )
        yield _marked(table, next(iter(columns), None))


def _is_mark_column(column: str) -> bool:
    return plain_name(normalize("NFKC", column).partition("(")[0]) == "review"


def _marked(table: Table, column: str | None) -> Marked:
    subject = _subject(table, column or "")
    blank = pl.Series(dtype=pl.String).extend_constant(None, len(table))
    cells = (table.columns[column] if column else blank).alias("review")
    words = filled(cells).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".!")
    if subject == "labels" and (correct := table.find(CORRECT_LABEL)):
        has_label = text(table.columns[correct]).is_not_null()
        words = words.set(words.is_null() & has_label, "corrected")
    if (unknown := ~words.is_in(list(MEANINGS[subject])).fill_null(True)).any():
        raise table.refuse(cells, unknown, f"leave it empty, or write {_legend(subject)}")
    rows = words.is_not_null().arg_true().to_numpy().astype(np.int64)
    is_confirmed = (words.drop_nulls() == "confirmed").to_numpy()
    ids = (table.columns[own] for own in map(table.find, ("id", "source", "target")) if own)
    keeps_zeros = any(
        own.dtype == pl.String and (not table.separator or own.str.contains(r"^0\d+$").any())
        for own in ids
    )
    return Marked(subject, replace(table.take(rows), is_whole=True), is_confirmed, keeps_zeros)


def _subject(table: Table, column: str) -> str:
    if table.find("source") and table.find("target"):
        is_missing = table.find("score") or "rejected" in column.casefold()
        return "missing_edges" if is_missing else "edges"
    if table.find("id") and table.first_of(["label", CORRECT_LABEL]):
        return "labels"
    raise InputError(
        f"{table.name} needs the columns 'id' and 'label', or 'source' and 'target'; it has "
        f"{examples(table.frame.columns, 12)}"
    )
