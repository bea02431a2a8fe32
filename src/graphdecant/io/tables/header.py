"""Which row of a text table, if any, names its columns. CleverCSV tells what a cell holds."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import polars as pl
from clevercsv.detect_type import TypeDetector

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import MISSING
from graphdecant.io.tables.roles import EDGE_NAMES, NODE_NAMES
from graphdecant.io.tables.table import UNNAMED, is_position, plain_name

SEARCHED_ROWS = 20
SEARCHED_COLUMNS = 50

Row = list[str]

_VALUE_TYPES = {"number", "percentage", "currency", "date", "datetime", "time", "email", "url"}
_END_WORDS = re.compile(r"(?i)(?:\D*[\W_]|[a-z]{3,})id|.*(?:source|target|from|follow(?:er|ee))")
_types = TypeDetector()


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read.

    Attributes:
        what: "nodes" or "edges".
        names: columns that the user or a fitted encoding named.
        header: the user's word on whether tables have one.
        ids: for an edge table, the node ids, if there is a node table.
    """

    what: str
    names: Collection[str]
    header: bool | None
    ids: pl.Series | None = None

    def knows(self, cells: Row) -> bool:
        """Whether any of `cells` is a node id."""
        if self.ids is None:
            return False
        wanted = [*cells, *(cell.removesuffix(".0") for cell in cells)]
        return self.ids.is_in(pl.Series(wanted).cast(self.ids.dtype, strict=False).implode()).any()


class Header(NamedTuple):
    """How a text table's fields are named.

    Attributes:
        names: the column's name for each place in a row; other places must be blank.
        cells: the header as it was written.
        last_row: the number of the last row above the data.
        width: the usual number of fields.
    """

    names: dict[int, str]
    cells: Row
    last_row: int
    width: int

    @property
    def is_named(self) -> bool:
        return any(self.cells)


def find_header(numbered: dict[int, Row], comment: Row, expected: Expected, name: str) -> Header:
    """The header among a table's first rows, or in the `comment` above them.

    Without one, the columns are "0", "1" and so on.
    """
    rows, numbers = list(numbered.values()), [*numbered, max(numbered, default=0) + 1]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    # Node ids show whether the edges have a header, so the option may speak of the nodes alone.
    may_have = expected.header is not False or expected.ids is not None
    start = _named_row(rows, expected) if may_have else None
    named = start is not None
    if start is None:
        titles = (_is_title(row, rows[n + 1 :], width, expected) for n, row in enumerate(rows))
        start = next((n for n, is_title in enumerate(titles) if not is_title), 0)
        named = bool(rows) and _is_header(rows[start], rows[start + 1 :], expected, name)
    while start and not named and len(rows[start - 1]) == width:
        start -= 1  # with no header below it, a lone cell is a node with empty cells
    for row in rows[:start]:
        logger.info(f"{name}: skipped {examples([' '.join(row).strip()])} above the table")
    cells, body = rows[start] if named else [], rows[start + named :]
    last_row = numbers[start] - (not named)
    if named and body and cells[0] and _holds_units(body[0], body[1:]):
        logger.info(f"{name}: skipped the units {examples(filter(None, body[0]))}")
        last_row, body = numbers[start + 1], body[1:]
    if not named and may_have and len(comment) == width and _evidence(comment, expected):
        cells = [cell.strip() for cell in comment]
    if body and cells and all(len(row) == len(cells) + 1 and row[-1] for row in body):
        cells = ["", *cells]  # R gives its row names no cell in the header
    names = dict(enumerate(cells or map(str, range(max(width, len(body[0]) if body else 0)))))
    for place in (0, *range(len(names) - 1, 0, -1)):  # what leading and trailing separators make
        nameless = not cells[place] if cells else place and not any(map(all, body))
        if nameless and len(names) > 1 and not any(any(row[place : place + 1]) for row in body):
            del names[place]
        elif place:
            break
    names = {place: own or f"{UNNAMED}{place}" for place, own in names.items()}
    seen: set[str] = set()
    for place, own in names.items():
        if own in seen and expected.what == "nodes":  # a copy of the label must be no feature
            raise InputError(f"{name} has two columns named {own!r}: rename one")
        names[place] = f"{own} ({place})" if own in seen else own
        seen.add(own)
    return Header(names, cells or [""], last_row, width)


def _evidence(row: Row, expected: Expected) -> int:
    """2 for each name that was given, and 1 for each usual one, which might be a node."""
    cells = set(map(plain_name, row))
    given = {plain_name(name) for name in expected.names if not is_position(name)}
    usual = NODE_NAMES if expected.what == "nodes" else EDGE_NAMES
    return 2 * len(cells & given) + len(cells.intersection(usual) - given)


def _named_row(rows: list[Row], expected: Expected) -> int | None:
    for place, row in enumerate(rows[:SEARCHED_ROWS]):
        below = rows[place + 1 :]
        if _evidence(row, expected) > 1 and (any(row[1:]) or not any(any(r[1:]) for r in below)):
            return place
        # One row of values may be a title's date.
        if 0 == _words_above_values(row, below) == _words_above_values(below[0], below[1:]):
            break
    return None


def _is_title(row: Row, body: list[Row], width: int, expected: Expected) -> bool:
    if not body or expected.knows(row[:2]) or _resembles(row[:1], [r[:1] for r in body]):
        return False
    stands_alone = not any(row[1:]) and any(body[0][1:] or body[-1][1:])
    if stands_alone or len(row) < min(width, len(body[0])) - 1:
        return True
    # A title as wide as the table, as "Export, March, 2026" may be, has the header below it.
    below, rest = body[0], body[1:]
    if _evidence(row, expected) or expected.knows(below[:2]) or _resembles(below, rest):
        return False
    fits_better = sum(map(bool, below)) >= min(sum(map(bool, row)), width)
    return fits_better and _words_above_values(below, rest) == 1


def _holds_units(row: Row, body: list[Row]) -> bool:
    """Ids have no unit, and a unit is no value."""
    are_words = not any(map(_is_value, row)) and not _recurs(row, body)
    has_values = _words_above_values(["x"] * len(row), body) is not None
    return has_values and are_words and bool(re.fullmatch(r"-?|\(.*\)|\[.*]", row[0]))


def _is_header(row: Row, body: list[Row], expected: Expected, name: str) -> bool:
    numbering = [str(place) for place in range(len(row))]  # pandas' names for an array's columns
    has_corner = not row[0] or (len(row) > 4 and not _is_value(row[0]))
    if expected.header is not False and len(row) > 2 and has_corner and row[1:] == numbering[:-1]:
        return True
    if expected.knows(row[:2]):
        return bool(expected.header) and row == numbering
    if expected.header is not None:
        return expected.header
    words = _words_above_values(row, body)
    if expected.what == "nodes":
        if _evidence(row, expected) and not _recurs(row[:1], body):
            return True
        return not _recurs(row, body) if words is None else words > 0
    if words is not None or _resembles(row, body) or all(map(_is_value, row[:2])):
        return bool(words)
    if expected.ids is not None or all(map(_END_WORDS.fullmatch, row[:2])):
        return True
    raise InputError(
        f"{name}: its first row, {examples(row)}, may be a header or an edge: "
        "give `header=True` or `header=False`"
    )


def _is_value(cell: str) -> bool:
    return _has_value_type(re.sub(r"\d", "1", cell[:100]))


@lru_cache(1024)
def _has_value_type(cell: str) -> bool:
    is_typed = cell not in MISSING and _types.detect_type(cell) in _VALUE_TYPES
    return is_typed or bool(re.fullmatch(r"[\d.,]*\d", cell))


def _words_above_values(row: Row, body: list[Row]) -> float | None:
    """The share of the columns of numbers, dates and the like that `row` has a word above."""
    words = []
    for place, cell in enumerate(row[:SEARCHED_COLUMNS]):
        below = [
            own for other in body[:SEARCHED_ROWS] if (own := "".join(other[place : place + 1]))
        ]
        if cell.casefold() not in MISSING and 2 * sum(map(_is_value, below)) > len(below):
            words.append(not _is_value(cell))
    return sum(words) / len(words) if words else None


def _resembles(row: Row, body: list[Row]) -> bool:
    """Whether a cell of `row` differs from one below it only in its digits, as ids do."""
    masked = [
        [re.sub(r"\d+", "0", cell) for cell in cells[:SEARCHED_COLUMNS]] for cells in (row, *body)
    ]
    return _recurs(masked[0], masked[1:])


def _recurs(row: Row, body: list[Row]) -> bool:
    """Whether a cell of `row` comes again below it, as data does and a name does not."""
    return not {cell for below in body for cell in below if cell}.isdisjoint(row)
