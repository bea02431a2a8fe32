"""Delimited text to batches of strings. CleverCSV finds the separator; Arrow or Polars parses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import counted, logger
from graphdecant.io.tables.header import Expected, Header, Row, find_header
from graphdecant.io.tables.table import Table

SEPARATORS = ";|, "
"""Besides the tab, in the order that settles a tie."""
SAMPLE_LINES, SAMPLE_CHARACTERS = 60, 10_000
REGULAR_CHARACTERS = 1 << 16
LONGEST_ROW = 1 << 24
"""A quote that is open for more characters is taken never to close."""

_COMMENT = r"[ \t]*(?:[#%]+(?:[ \t].*)?|(?:```|~~~)[`~]*\w* *|[|+: ]*---[-|+: ]*)"
"""A whole line: a comment, or a fence or a rule of Markdown."""
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_GUARDED = r"""^'('*(?:\s*[=+\-@]|[\t\r]))"""
"""The apostrophe that keeps a spreadsheet from running a cell as a formula."""

_SPECIAL_STARTS = "\n\ufeffx(\x1f"
"""What Polars skips, or may take for the start of compressed data."""

Rows = tuple[np.ndarray, pl.DataFrame]
"""Rows of one width, and their numbers from 1."""


def read_delimited(
    file: IO[str], name: str, separator: str | None, expected: Expected, size: int
) -> Iterator[Table]:
    """The rows below the header, in at least one batch of about `size` characters."""
    chunks = iter(lambda: file.read(size) + file.readline(), "")
    top = next(chunks, "").removeprefix("\ufeff")
    if top[:100].count("\0") > len(top[:100]) / 4:
        raise InputError(f"{name} is not text, or needs `encoding='utf-16'`")
    separator = separator or _sniff(top)
    comments = re.findall(rf"\A(?:(?:{_comment(separator)}|[ \t]*)\n)*", top)[0]
    last = comments.strip().rpartition("\n")[2].lstrip("#% \t")
    comment = last.split(None if separator == " " else separator)
    top = "\n" * comments.count("\n") + top[len(comments) :]
    header, done, short = None, 0, 0
    for text, quoting in _whole_rows(chain([top], chunks), separator):
        if not quoting and separator != "\t":  # databases write TSV with no quoting
            raise InputError(f"{name}: a quote that opens in line {done + 1} never closes")
        text = _without_comments(text, separator)
        if header is None:
            header = find_header(_first_rows(text, separator, quoting), comment, expected, name)
        groups = _parse(text, separator, header.width, quoting)
        table, padded = _aligned(groups, header, done, name, separator)
        yield table
        done, short = done + sum(len(numbers) for numbers, _ in groups), short + padded
    if header and short:
        logger.warning(
            f"{name} has {counted(short, 'row')} with fewer than {len(header.names)} fields; "
            "the last ones are read as empty"
        )


def _sniff(text: str) -> str:
    """The separator that CleverCSV scores best, of those that the most lines in a row have.

    Left to itself, it would take the marks inside a column of vectors, which the header lacks.
    """
    text = text[: 20 * SAMPLE_CHARACTERS]
    text = re.sub(rf"(?<![^\s,;|]){_QUOTED}", "x", text) if '"' in text else text
    lines = [line[:SAMPLE_CHARACTERS] for line in text.split("\n", 500)[:500] if line.strip()]
    lines = [line.strip(" ") for line in lines if not re.fullmatch(_COMMENT, line)][:SAMPLE_LINES]

    def run(mark: str) -> int:
        return max(map(len, "".join("x" if mark in line else " " for line in lines).split(" ")))

    if run("\t") > len(lines) / 2 or run("\t") > max(map(run, SEPARATORS)):
        return "\t"
    lines = [" ".join(line.split()) for line in lines]
    longest = max(*map(run, SEPARATORS.strip()), min(len(lines) / 3, 3), 1)
    # A lone word above names such as "Ann Lee" heads a single column.
    marks = SEPARATORS.strip() if lines and lines[0].isidentifier() else SEPARATORS
    dialects = {mark: SimpleDialect(mark, "", "") for mark in marks if run(mark) >= longest}
    if len(dialects) < 2:
        return next(iter(dialects), ",")
    # Unlike `detect`, this leaves the library's global limit on fields alone.
    score = ConsistencyDetector().compute_consistency_scores
    scores = score("\n".join(lines), list(dialects.values()))
    return max(dialects, key=lambda mark: scores[dialects[mark]].Q or 0)


def _whole_rows(chunks: Iterator[str], separator: str) -> Iterator[tuple[str, bool]]:
    """The text, cut where no quote is open, and whether its quotes do close.

    Arrow would let a quote that never closes swallow the rows after it.
    """
    mark = f"\\x{ord(separator):02x}"
    after = rf'(?:[^"{mark}\n][^{mark}\n]*)?'
    cell = rf' *(?:{_QUOTED} *|"(?:[^"\n]|"")*"{after}|(?:[^ "{mark}\n][^{mark}\n]*)?)'
    rows = rf"\A(?:(?:{_comment(separator)}|{cell}(?:{mark}{cell})*)\n)*"
    rest = ""
    for chunk in chain(chunks, [None]):
        if chunk is not None:
            text = rest + (_single_spaced(chunk) if separator == " " else chunk)
            text += "\n" * (not text.endswith("\n"))
            rest = pl.Series([text]).str.replace(rows, "").item() if '"' in text else ""
            if text := text[: len(text) - len(rest)]:
                yield text, True
        if rest and (chunk is None or len(rest) > LONGEST_ROW):
            yield rest, False
            rest = ""


def _comment(separator: str) -> str:
    return rf"{_COMMENT}|[#%].*" if separator == " " else _COMMENT


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _without_comments(text: str, separator: str) -> str:
    """With blank lines for comments, and with no spaces before a quoted cell."""
    mark, comment = re.escape(separator), _comment(separator)
    may_have = any(sign in text for sign in "#%`~") or "---" in text[:SAMPLE_CHARACTERS]
    pads = separator != " " and '"' in text and ' "' in text and re.search(rf'[{mark}\n] +"', text)
    if pads or (may_have and re.search(rf"\n(?:{comment})\n", "\n" + text)):
        return re.sub(rf"(?m)^(?:{comment})$|(?:^|(?<={mark})) *({_QUOTED})", r"\1", text)
    return text


def _parse(text: str, separator: str, width: int, quoting: bool) -> list[Rows]:
    """The rows of `width` fields, and then those of each other width. Empty cells are null."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    def parse(text: str, width: int) -> pl.DataFrame:
        content, names = text.encode(), [str(place) for place in range(width)]
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(content) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quoting and '"',
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return _unguarded(pl.DataFrame(cells), text)

    usual = _regular(text, separator, width)
    usual = parse(text, width) if usual is None else usual
    groups = [
        (np.array(list(rows)), parse("\n".join(rows.values()) + "\n", fields))
        for fields, rows in others.items()
    ]
    numbers = np.arange(1, len(usual) + sum(map(len, others.values())) + 1)
    if groups:
        numbers = np.delete(numbers, np.concatenate([own for own, _ in groups]) - 1)
    return [(numbers, usual), *groups]


def _regular(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """The quicker way for a long text with no quotes, if each row has just `width` fields."""
    if len(text) < REGULAR_CHARACTERS or '"' in text or text[0] in _SPECIAL_STARTS:
        return None
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        frame = pl.read_csv(
            text.encode(), has_header=False, separator=separator, quote_char=None, schema=schema
        )
    except (pl.exceptions.PolarsError, OSError):  # a longer row
        return None
    return None if frame[:, -1].has_nulls() else _unguarded(frame, text)


def _unguarded(frame: pl.DataFrame, text: str) -> pl.DataFrame:
    is_guarded = "'" in text and re.search(r"'[\s=+\-@]", text)
    return frame.with_columns(pl.all().str.replace(_GUARDED, "$1")) if is_guarded else frame


def _first_rows(text: str, separator: str, quoting: bool) -> dict[int, Row]:
    """The filled rows at the top, by their numbers."""
    top = re.findall(rf"\A\n*(?:.*\n){{0,{SAMPLE_LINES}}}", text)[0]
    rows = {
        int(number): [(cell or "").strip() for cell in row]
        for numbers, frame in _parse(top, separator, 1, quoting)
        for number, row in zip(numbers, frame.rows(), strict=True)
    }
    return {number: rows[number] for number in sorted(rows) if any(rows[number])}


def _aligned(
    groups: list[Rows], header: Header, done: int, name: str, separator: str
) -> tuple[Table, int]:
    """Rows of any width under the header's names, and how many of them were short."""
    parts, short = [], 0
    for numbers, frame in groups:
        first = frame.to_series()
        keep = numbers > header.last_row - done
        # Few rows can be blank, a comment or the header again, so only those are looked at.
        suspects = ((first < "&") | (first == header.cells[0])).fill_null(True).arg_true()
        if len(suspects):
            cells = [pl.nth(n).str.strip_chars().fill_null("") for n in range(frame.width)]
            rest_blank = pl.all_horizontal(True, *(cell == "" for cell in cells[1:]))
            void = (cells[0] == "") & rest_blank
            if header.width > 1:  # a full row such as "#python,7" is data
                void |= cells[0].str.starts_with("#") & (rest_blank | (frame.width != header.width))
            if header.is_named:
                void |= pl.all_horizontal(a == b for a, b in zip(cells, header.cells, strict=False))
            keep[suspects.filter(frame[suspects].select(void).to_series())] = False
        if not keep.all():
            numbers, frame = numbers[keep], frame.filter(keep)
        for place in set(range(frame.width)) - header.names.keys():
            if (filled := frame[:, place].str.strip_chars() != "").any():
                raise InputError(
                    f"{name}: line {done + numbers[filled.arg_true()[0]]} has {frame.width} fields "
                    f"separated by {separator!r}, but the table has {len(header.names)}; "
                    "quote cells that contain it, or give `separator`"
                )
        short += len(frame) * (frame.width <= max(header.names))
        blank = pl.Series(dtype=pl.String).extend_constant(None, len(frame))
        columns = frame.get_columns()
        named = {own: columns[n] if n < frame.width else blank for n, own in header.names.items()}
        parts.append((numbers, pl.DataFrame(named)))
    numbers, frame = parts[0]
    if len(parts) > 1:
        numbers = np.concatenate([own for own, _ in parts])
        order = np.argsort(numbers)
        numbers, frame = numbers[order], pl.concat(part for _, part in parts)[order]
    in_a_row = len(numbers) and numbers[-1] - numbers[0] < len(numbers)
    rows = done + (int(numbers[0]) if in_a_row else numbers)
    return Table(frame, name, separator, rows=rows), short
