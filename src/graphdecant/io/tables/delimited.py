"""A delimited text file to rows of strings, without its comments, titles and blank rows."""

import csv
import gzip
import io
import mmap
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.tables.table import Table

SEPARATORS = ("\t", ";", "|", ",", " ")
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 100_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")
_FENCE = r"^\s*(?:```|~~~)[`~]*\w*\s*$"
LONGEST_CELL_LINES = 10_000

Source = Path | bytes
"""A whole file, or some of its lines below the preamble."""


@dataclass(frozen=True)
class Layout:
    """How a text table is written, as its first lines show.

    Attributes:
        skipped: the number of lines above the table.
        comment: the fields of the last comment among them, which may name the columns.
        pads_quotes: a space comes before a quotation mark, which Polars does not allow.
        old_mac: lines end in a carriage return alone.
    """

    path: Path
    separator: str
    width: int
    skipped: int
    comment: list[str]
    pads_quotes: bool
    old_mac: bool

    @property
    def needs_decoding(self) -> bool:
        return self.old_mac or self.separator == " "


@contextmanager
def _as_utf8(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (it has the byte {error.object[error.start]:#x}): "
            "save it as UTF-8 CSV or as Parquet"
        ) from error


def find_layout(path: Path, separator: str | None) -> Layout:
    with _as_utf8(path):
        return _find_layout(path, _SEPARATOR_NAMES.get(separator or "", separator))


def read_cells(layout: Layout, decimal: str | None, batch_bytes: int = -1) -> Iterator[Table]:
    """The rows, header included, in at least one batch; by default in just one."""
    line, row, short = layout.skipped, layout.skipped + 1, 0
    # Polars maps a file that it opens itself, which spares a copy.
    as_it_is = batch_bytes < 0 and not layout.needs_decoding and not _is_gzip(layout.path)
    sources: Iterable[Source] = (
        [layout.path.absolute()] if as_it_is else _stretches(layout, batch_bytes)
    )
    with _as_utf8(layout.path):
        for content in sources:
            try:
                frame = _parse(content, layout, line)
            except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
                frame = _parse_leniently(content, layout, line)
            table = Table(frame, str(layout.path), layout.separator, decimal, row)
            table = _without_blank_rows(table)
            short += _short_rows(table, content, layout.separator)
            yield table
            row += len(frame)
            line += content.count(b"\n") if isinstance(content, bytes) else 0
    if short:
        logger.warning(
            f"{layout.path} has {counted(short, 'row')} with fewer than {layout.width} "
            "fields; the last ones are read as empty"
        )


def _stretches(layout: Layout, size: int) -> Iterator[bytes]:
    """The file below its preamble, cut after about `size` bytes where no quote is open."""
    as_text = layout.needs_decoding
    opener: Any = gzip.open if _is_gzip(layout.path) else open
    with _open(layout.path) if as_text else opener(layout.path, "rb") as file:
        encoded: Any = str.encode if as_text else bytes
        for _ in range(layout.skipped):
            file.readline()
        content = encoded(file.read(size)).removeprefix(b"\xef\xbb\xbf")
        while True:
            lines = [content, encoded(file.readline())]
            quotes = sum(line.count(b'"') for line in lines if lines[1] and b'"' in line)
            while quotes % 2 and lines[-1] and len(lines) < LONGEST_CELL_LINES:
                lines.append(encoded(file.readline()))
                quotes += lines[-1].count(b'"')
            yield b"".join(lines) if lines[1] else content
            if not (content := encoded(file.read(size))):
                return


def _find_layout(path: Path, separator: str | None) -> Layout:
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
    pads_quotes = any(re.search(f'{re.escape(separator)} +"', line) for line in sample)
    width = max(width, len(first))
    return Layout(path, separator, width, skipped, comment, pads_quotes, line_ends == "\r")


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path) -> IO[str]:
    opener = gzip.open if _is_gzip(path) else open
    return opener(path, "rt", encoding="utf-8-sig")


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line) and not re.match(_FENCE, line)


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
        if re.match(_FENCE, line):
            continue
        if _COMMENT.match(line) or (marked and (len(fields) != width or separator == " ")):
            comment = next(_split([line.lstrip("#% \t")], separator), [])
        elif len(fields) >= width or line.count('"') % 2:
            if filled:
                return number, comment, fields
        elif filled:
            logger.info(f"{path}: skipped line {number + 1}, {examples([line.strip()])}")
    return 0, [], []


def _parse(content: Source, layout: Layout, skipped: int) -> pl.DataFrame:
    if layout.pads_quotes:
        return _parse_leniently(content, layout, skipped)
    if isinstance(content, bytes) and layout.separator == " ":
        content = _single_spaced(content.decode()).encode()
    comment = "#" if layout.separator == " " else "# "
    return pl.read_csv(
        content,
        has_header=False,
        separator=layout.separator,
        skip_lines=0 if isinstance(content, bytes) else skipped,
        comment_prefix=comment if _may_have_comments(content) else None,
        schema={str(position): pl.String for position in range(layout.width)},
        raise_if_empty=False,
        glob=False,
    )


def _may_have_comments(content: Source) -> bool:
    """Looking out for comments nearly doubles the time that Polars takes."""
    if isinstance(content, bytes):
        return b"#" in content
    if not content.stat().st_size:
        return False
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
        return whole.find(b"#") >= 0


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _parse_leniently(content: Source, layout: Layout, skipped: int) -> pl.DataFrame:
    """The slow way, which allows a space before a quote or an inch mark, and names a bad line."""
    path, separator, width = layout.path, layout.separator, layout.width
    content = content if isinstance(content, bytes) else next(_stretches(layout, -1))
    text = io.StringIO(content.decode(), newline=None)
    lines = ["\n" if _COMMENT.match(line) else line for line in text]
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


def _short_rows(table: Table, content: Source, separator: str) -> int:
    """Polars fills a short row with nulls, as if it had ended in separators."""
    unfilled = table.frame[:, -1].null_count()
    if not 0 < unfilled < len(table) - 1:
        return 0
    lines = pl.read_lines(content, glob=False).to_series()
    padded = lines.str.contains(f'[{re.escape(separator)}] *(?:"")?\\s*$').sum()
    return max(unfilled - int(padded), 0)


def _without_blank_rows(table: Table) -> Table:
    """Drop rows with only a comment or a Markdown fence. A full row such as "#python,7" is data."""
    first, last = table.frame[:, 0], table.frame[:, -1]
    marked = first < "$"  # a space or "#" sorts before "$"
    if table.frame.width == 1:
        marked |= first.str.contains(_FENCE)
    if not last.has_nulls() and not marked.any():
        return table
    rest_blank = [
        pl.col(name).str.strip_chars().fill_null("") == "" for name in table.frame.columns
    ]
    suspects = (last.is_null() | marked).fill_null(False).arg_true().to_numpy()
    blank = table.frame[suspects].select(
        (rest_blank[0] | pl.first().str.contains(rf"^\s*#|{_FENCE}"))
        & pl.all_horizontal(True, *rest_blank[1:])
    )
    dropped = suspects[blank.to_series().to_numpy()]
    return table.take(np.delete(np.arange(len(table)), dropped)) if len(dropped) else table
