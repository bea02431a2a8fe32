"""A delimited text file to rows of strings, without its comments, titles and blank rows."""

import csv
import gzip
import mmap
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from graphdecant.errors import InputError
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.tables.table import Table

SEPARATORS = ("\t", ";", "|", ",", " ")
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 100_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")


def read_cells(path: Path, separator: str | None, decimal: str | None) -> tuple[Table, list[str]]:
    """The rows, header included, and the last comment above them, which may name the columns."""
    try:
        return _read_cells(path, _SEPARATOR_NAMES.get(separator or "", separator), decimal)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (it has the byte {error.object[error.start]:#x}): "
            "save it as UTF-8 CSV or as Parquet"
        ) from error


def _read_cells(path: Path, separator: str | None, decimal: str | None) -> tuple[Table, list[str]]:
    if separator is not None and len(separator.encode()) != 1:
        raise InputError(f"separator is {separator!r}; expected one character, 'tab' or 'space'")
    with _open(path) as file:
        sample = list(islice(filter(_has_content, file), SAMPLE_LINES))
        sample = sample[: max(10, SAMPLE_CHARACTERS // max(map(len, sample), default=1))]
        line_ends = getattr(file, "newlines", None)
    separator = separator or _likeliest_separator(sample)
    rows = list(_split(sample, separator))
    width = _usual_width(rows)[0]
    # A header need not have the trailing separator that every other line has.
    trailing = width > 2 and not any(row[-1] for row in rows if len(row) == width)
    with _open(path) as file:
        skipped, comment, first = _preamble(file, separator, width - trailing, path)
    width = max(width, len(first))
    try:
        frame = _parse(path, separator, width, skipped, sample, line_ends == "\r")
    except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
        frame = _parse_leniently(path, separator, width, skipped)
    table = _without_blank_rows(Table(frame, str(path), separator, decimal, skipped + 1))
    _warn_of_short_rows(table, path, separator)
    return table, comment


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path) -> IO[str]:
    opener = gzip.open if _is_gzip(path) else open
    return opener(path, "rt", encoding="utf-8-sig")


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line)


def _split(lines: Iterator[str] | list[str], separator: str, quoting: bool = True) -> Any:
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    rule: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=rule)


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The most common number of fields, and the share of rows that have it."""
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda width: (counts[width], width), default=1)
    return width, counts[width] / max(len(rows), 1)


def _likeliest_separator(sample: list[str]) -> str:
    def evidence(separator: str) -> float:
        if not any(separator in line for line in sample):
            return 0
        rows = list(_split(sample, separator))
        width, share = _usual_width(rows)
        ends = Counter(cell[-1:] for row in rows for cell in row)
        pads_another = separator == " " and max(ends[","], ends[";"], ends["|"]) > len(rows) / 2
        just_words = separator == " " and (share < 0.7 or sample[0].strip().isidentifier())
        return 0 if width < 2 or pads_another or just_words else share

    best = max(SEPARATORS, key=evidence)
    return best if evidence(best) else ","


def _preamble(
    file: IO[str], separator: str, width: int, path: Path
) -> tuple[int, list[str], list[str]]:
    """The number of lines above the table, the fields of their last comment, and the first row."""
    comment: list[str] = []
    for number, line in enumerate(file):
        fields: list[str] = next(_split([line], separator), [])
        filled = sum(bool(field.strip()) for field in fields)
        marked = line.lstrip().startswith(("#", "%"))
        if _COMMENT.match(line) or (marked and (len(fields) != width or separator == " ")):
            comment = next(_split([line.lstrip("#% \t")], separator), [])
        elif len(fields) >= width or line.count('"') % 2:
            if filled:
                return number, comment, fields
        elif filled:
            logger.info(f"{path}: skipped line {number + 1}, {examples([line.strip()])}")
    return 0, [], []


def _parse(
    path: Path, separator: str, width: int, skipped: int, sample: list[str], old_mac: bool
) -> pl.DataFrame:
    if any(re.search(f'{re.escape(separator)} +"', line) for line in sample):
        return _parse_leniently(path, separator, width, skipped)
    source: Path | bytes = path.absolute()
    if separator == " " or old_mac:
        with _open(path) as file:
            text = file.read()
        source = (_single_spaced(text) if separator == " " else text).encode()
    comment = "#" if separator == " " else "# "
    return pl.read_csv(
        source,
        has_header=False,
        separator=separator,
        skip_lines=skipped,
        comment_prefix=comment if sample and _may_have_comments(path) else None,
        schema={str(position): pl.String for position in range(width)},
        raise_if_empty=False,
        glob=False,
    )


def _may_have_comments(path: Path) -> bool:
    """Looking out for comments nearly doubles the time that Polars takes."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _is_gzip(path) or content.find(b"#") >= 0


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _parse_leniently(path: Path, separator: str, width: int, skipped: int) -> pl.DataFrame:
    """The slow way, which allows a space before a quote or an inch mark, and names a bad line."""
    with _open(path) as file:
        lines = ["\n" if _COMMENT.match(line) else line for line in islice(file, skipped, None)]
    # Databases write TSV with no quoting, where a cell may well start with a quotation mark.
    reader, rows = _split([*lines, "\n"], separator, quoting=separator != "\t"), []
    start = 1
    for row in reader:
        if reader.line_num > len(lines) and row:
            raise InputError(f"{path}: a quote that opens in line {skipped + start} never closes")
        if any(row[width:]) and not row[0].startswith("#"):
            raise InputError(
                f"{path}: line {skipped + start} has {len(row)} fields separated by {separator!r}, "
                f"but the table has {width}; quote cells that contain it, or give --separator"
            )
        rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
        start = reader.line_num + 1
    schema = {str(position): pl.String for position in range(width)}
    return pl.DataFrame(rows[:-1], schema=schema, orient="row")


def _warn_of_short_rows(table: Table, path: Path, separator: str) -> None:
    """Polars fills a short row with nulls, as if it had ended in separators."""
    unfilled = table.frame[:, -1].null_count()
    if 0 < unfilled < len(table) - 1:
        lines = pl.read_lines(path.absolute(), glob=False).to_series()
        short = unfilled - lines.str.contains(f'[{re.escape(separator)}] *(?:"")?\\s*$').sum()
        if short > 0:
            logger.warning(
                f"{path} has {counted(int(short), 'row')} with fewer than {table.frame.width} "
                "fields; the last ones are read as empty"
            )


def _without_blank_rows(table: Table) -> Table:
    """Drop rows with nothing in them but a comment. A full row such as "#python,7" is data."""
    first, last = table.frame[:, 0], table.frame[:, -1]
    if not last.has_nulls() and not (first < "$").any():  # a space or "#" sorts before "$"
        return table
    rest_blank = [
        pl.col(name).str.strip_chars().fill_null("") == "" for name in table.frame.columns
    ]
    suspects = (last.is_null() | (first < "$")).fill_null(False).arg_true().to_numpy()
    blank = table.frame[suspects].select(
        (rest_blank[0] | pl.first().str.contains(r"^\s*#"))
        & pl.all_horizontal(True, *rest_blank[1:])
    )
    dropped = suspects[blank.to_series().to_numpy()]
    return table.take(np.delete(np.arange(len(table)), dropped)) if len(dropped) else table
